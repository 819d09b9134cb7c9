"""Reading the evidence for each candidate from the counts and the history."""

from typing import Any

import numpy as np

from nextpage.compiled import hot_kernel
from nextpage.counting.contexts import Ids
from nextpage.counting.store import LEAD, NONE, ROOT, Store, child, edge_of
from nextpage.models.blend import counts
from nextpage.models.blend import sheet as at
from nextpage.models.blend.kin import Kin, read_habits, read_kinship
from nextpage.models.blend.sheet import (
    EXIT,
    FIRST_PAGE,
    OTHER,
    PER_MILLE,
    PERCENT,
    YES,
    Sheet,
    Singles,
    column_of,
)

_PAGES_READ = 8
_STEPPING_STONES = 3
_QUICKER_TO_SCAN = 256  # Links. Beyond that, each candidate is looked up.


@hot_kernel
def read_evidence(store: Store, kin: Kin, history: Ids, sheet: Sheet, width: int) -> None:
    if len(history) > 0 and sheet.contexts[at.LAST_1] != NONE:
        previous = history[-2] if sheet.contexts[at.BEFORE_LAST] != NONE else history[-1]
        read_kinship(kin, history[-1], previous, sheet, width)
    read_habits(kin, history, sheet, width)
    _read_shares(store, history, sheet)
    _read_pages(store, sheet, width)
    _read_links(store, sheet, width)
    _read_session(history, sheet)


@hot_kernel
def _read_shares(store: Store, history: Ids, sheet: Sheet) -> None:
    for context in range(at.ANYWHERE):
        if sheet.contexts[context] != NONE:
            sheet.facts[context] = store.nodes[sheet.contexts[context]].total
            if context != at.LAST_1:
                _add_shares(store, sheet.contexts[context], sheet, context, 1.0)
    for back in range(2, min(len(history), _PAGES_READ) + 1):
        row = at.AFTER_RECENT if back <= 3 else at.AFTER_EARLIER
        _add_shares(store, child(store, counts.WINDOW, history[-back]), sheet, row, 1.0)
        if back <= 4:
            _add_shares(store, child(store, ROOT, history[-back]), sheet, at.LINKED_RECENT, 2 / back)
    _add_onward_shares(store, sheet.contexts[at.CAME_FROM], sheet, at.SIBLING)
    _add_onward_shares(store, sheet.contexts[at.LAST_1], sheet, at.FURTHER)


@hot_kernel
def _add_onward_shares(store: Store, node: int, sheet: Sheet, row: int) -> None:
    """Go two steps: to the commonest pages of a context, and on by their links."""
    if node != NONE:
        context = store.nodes[node]
        for edge in store.edges[context.start : context.start + min(context.width, _STEPPING_STONES)]:
            _add_shares(store, child(store, ROOT, edge.page), sheet, row, edge.count / (context.total + 1))


@hot_kernel
def _add_shares(store: Store, node: int, sheet: Sheet, row: int, weight: float) -> None:
    if node != NONE:
        context, shares = store.nodes[node], sheet.evidence[row]
        scale = weight * PERCENT / (context.total + 1)
        for edge in store.edges[context.start : context.start + min(context.width, LEAD)]:
            column = column_of(sheet, edge.page)
            shares[np.uint32(column)] += np.float32(scale * edge.count)


@hot_kernel
def _read_pages(store: Store, sheet: Sheet, width: int) -> None:
    now = store.nodes[ROOT].total
    for column in range(FIRST_PAGE, width):
        node = child(store, ROOT, sheet.candidates[column])
        if node != NONE:
            edge = store.edges[edge_of(store, node)]
            share = edge.count / (now + 1)
            sheet.evidence[at.ANYWHERE, column] = PER_MILLE * share
            sheet.evidence[at.OVERDUE, column] = share * (now - edge.seen)
            sheet.evidence[at.PAGE_HEAT, column] = max(0, edge.heat - now / counts.PAGE_HALF_LIFE + 2) / 4


@hot_kernel
def _read_links(store: Store, sheet: Sheet, width: int) -> None:
    if sheet.contexts[at.LAST_1] == NONE:
        return
    current, now = store.nodes[sheet.contexts[at.LAST_1]], store.nodes[ROOT].total
    if current.width <= _QUICKER_TO_SCAN:
        for edge in store.edges[current.start : current.start + current.width]:
            column = column_of(sheet, edge.page)
            if column != OTHER:
                _read_link(edge, current.total, now, sheet.evidence[:, column])
    else:
        for column in range(FIRST_PAGE, width):
            node = child(store, sheet.contexts[at.LAST_1], sheet.candidates[column])
            if node != NONE:
                _read_link(store.edges[edge_of(store, node)], current.total, now, sheet.evidence[:, column])


@hot_kernel
def _read_link(edge: Any, clicks: float, now: float, evidence: Singles) -> None:
    evidence[at.LAST_1] = PERCENT * edge.count / (clicks + 1)
    evidence[at.COUNT_1] = edge.count
    evidence[at.LINK_FRESHNESS] = PERCENT * (edge.seen / (now + 1)) ** 8
    evidence[at.LINK_HEAT] = max(0, edge.heat - clicks / counts.LINK_HALF_LIFE + 4) / 4


@hot_kernel
def _read_session(history: Ids, sheet: Sheet) -> None:
    evidence, facts, views = sheet.evidence, sheet.facts, len(history)
    evidence[at.IS_EXIT, EXIT] = evidence[at.IS_OTHER, OTHER] = facts[at.CONSTANT] = YES
    facts[at.POSITION] = views * views
    for view in range(views):
        column = column_of(sheet, history[view])
        if column != OTHER:
            facts[at.REPEATS] += PERCENT / views * (evidence[at.VISITS, column] > 0)
            evidence[at.VISITS, column] += YES
            evidence[at.RECENCY, column] = counts.MEMORY / (views - view)
        if view >= views - 2:
            evidence[at.IS_CURRENT if view == views - 1 else at.IS_PREVIOUS, column] = YES
        if history[view] == history[-1]:
            if view > 0 and facts[at.REVISITS] == 0:
                evidence[at.PARENT, column_of(sheet, history[view - 1])] = YES
            if view + 1 < views:
                facts[at.REVISITS] += YES
                facts[at.WENT_BACK] = YES * (view == views - 3)
                evidence[at.TAKEN, column_of(sheet, history[view + 1])] += YES
