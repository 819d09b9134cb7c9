"""Choosing the candidates for the next page, and reading the evidence for each from counts and history."""

import numpy as np

from nextpage.compiled import hot_kernel
from nextpage.counting.contexts import Ids, find
from nextpage.counting.store import ENTRY, LEAD, NONE, ROOT, Store, child, edge_of
from nextpage.models.blend import counts
from nextpage.models.blend import sheet as at
from nextpage.models.blend.counts import ORDER, last_taken
from nextpage.models.blend.kin import Kin, nominate_neighbours, read_kinship
from nextpage.models.blend.sheet import (
    EXIT,
    FIRST_PAGE,
    OTHER,
    PER_MILLE,
    PERCENT,
    YES,
    Sheet,
    admit,
    clear,
    column_of,
    compress,
)

_NOMINATIONS = (
    (at.LAST_3, 4),
    (at.LAST_2, 6),
    (at.RETURNED, 3),
    (at.LAST_1, 18),
    (at.BEFORE_LAST, 6),
    (at.CAME_FROM, 4),
)
"""How many of its commonest followers each context puts forward. Vaguer ones fill what room is left."""
_RECENT_PAGES = 7

_DOUBT_OF_LONG_CONTEXTS = 5.0
_EXIT_DOUBT = 8.0
_GONE_AFTER = 100.0
"""A page that has missed this many of its usual views has its prior halved, and then fades fast."""


@hot_kernel
def gather(store: Store, kin: Kin, history: Ids, sheet: Sheet) -> int:
    """Fill a sheet for a history, and give the number of columns in use."""
    clear(sheet)
    _find_contexts(store, history, sheet.contexts)
    width = _nominate_likeliest(store, history, sheet)
    known = len(history) > 0 and sheet.contexts[at.LAST_1] != NONE
    if known:
        width = nominate_neighbours(store, kin, history[-1], sheet, width)
    width = _nominate(store, sheet, at.SOON_AFTER, LEAD, width)
    width = _nominate(store, sheet, at.ANYWHERE, LEAD, width)
    if known:
        previous = history[-2] if sheet.contexts[at.BEFORE_LAST] != NONE else history[-1]
        read_kinship(kin, history[-1], previous, sheet, width)
    _read_shares(store, history, sheet)
    _read_pages(store, sheet, width)
    _read_links(store, sheet, width)
    _read_session(history, sheet)
    _back_off(store, sheet, width)
    _back_off_exit(store, sheet, len(history))
    compress(sheet)
    return width


@hot_kernel
def _find_contexts(store: Store, history: Ids, contexts: Ids) -> None:
    contexts[at.ANYWHERE] = ROOT
    if len(history) == 0:
        contexts[at.LAST_1] = ENTRY
        return
    for length in range(1, min(ORDER, len(history)) + 1):
        contexts[at.LAST_1 + length - 1] = find(store, history[-length:])
    contexts[at.RETURNED] = child(store, child(store, counts.AGAIN, history[-1]), last_taken(history))
    contexts[at.CAME_FROM] = child(store, counts.BACKWARD, history[-1])
    contexts[at.SOON_AFTER] = child(store, counts.WINDOW, history[-1])
    if len(history) > 1:
        contexts[at.BEFORE_LAST] = child(store, counts.SKIP, history[-2])


@hot_kernel
def _nominate_likeliest(store: Store, history: Ids, sheet: Sheet) -> int:
    width, current = FIRST_PAGE, sheet.contexts[at.LAST_1]
    for page in history[-_RECENT_PAGES:-1]:
        if child(store, ROOT, page) != NONE:
            width = admit(sheet, width, page)
    if current != NONE and store.nodes[current].latest:
        width = admit(sheet, width, store.nodes[store.nodes[current].latest].page)
    for context, quota in _NOMINATIONS:
        width = _nominate(store, sheet, context, quota, width)
    return width


@hot_kernel
def _nominate(store: Store, sheet: Sheet, context: int, quota: int, width: int) -> int:
    if sheet.contexts[context] != NONE:
        node = store.nodes[sheet.contexts[context]]
        for edge in store.edges[node.start : node.start + min(node.width, quota)]:
            if width == at.COLUMNS or edge.count == 0:
                break
            width = admit(sheet, width, edge.page)
    return width


@hot_kernel
def _read_shares(store: Store, history: Ids, sheet: Sheet) -> None:
    for context in range(at.ANYWHERE):
        if sheet.contexts[context] != NONE:
            sheet.facts[context] = store.nodes[sheet.contexts[context]].total
            if context != at.LAST_1:
                _add_shares(store, sheet.contexts[context], sheet, context, 1.0)
    for back in range(2, min(len(history), _RECENT_PAGES + 1) + 1):
        row = at.AFTER_RECENT if back <= 3 else at.AFTER_EARLIER
        _add_shares(store, child(store, counts.WINDOW, history[-back]), sheet, row, 1.0)
        if back <= 4:
            _add_shares(store, child(store, ROOT, history[-back]), sheet, at.LINKED_RECENT, 2 / back)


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
    current, now = sheet.contexts[at.LAST_1], store.nodes[ROOT].total
    for column in range(FIRST_PAGE, width):
        node = child(store, current, sheet.candidates[column])
        if node != NONE:
            edge, total = store.edges[edge_of(store, node)], store.nodes[current].total
            sheet.evidence[at.LAST_1, column] = PERCENT * edge.count / (total + 1)
            sheet.evidence[at.COUNT_1, column] = edge.count
            sheet.evidence[at.LINK_FRESHNESS, column] = PERCENT * (edge.seen / (now + 1)) ** 8
            sheet.evidence[at.LINK_HEAT, column] = max(0, edge.heat - total / counts.LINK_HALF_LIFE + 4) / 4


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


@hot_kernel
def _back_off(store: Store, sheet: Sheet, width: int) -> None:
    """Witten-Bell smoothing: from popularity up, trust each longer context by its count per follower."""
    evidence, prior = sheet.evidence, sheet.prior
    for column in range(FIRST_PAGE, width):
        popular, soon = evidence[at.ANYWHERE, column] / PER_MILLE, evidence[at.SOON_AFTER, column] / PERCENT
        prior[column] = (popular + soon) / 2 + 1e-6
    for context in range(at.LAST_1, at.LAST_1 + ORDER):
        if sheet.contexts[context] == NONE:
            break
        node = store.nodes[sheet.contexts[context]]
        doubt = (1 + node.width) * (1.0 if context == at.LAST_1 else _DOUBT_OF_LONG_CONTEXTS)
        for column in range(FIRST_PAGE, width):
            count = evidence[context, column] * ((node.total + 1) / PERCENT)
            prior[column] = (count + doubt * prior[column]) * (1 / (node.total + doubt))
            if context == at.LAST_2:
                evidence[at.COUNT_2, column] = count
        if context <= at.LAST_2:
            sheet.facts[at.FOLLOWERS_1 + context] = node.width
    rest = 1.0
    for column in range(FIRST_PAGE, width):
        rest -= prior[column]
        prior[column] /= 1 + (evidence[at.OVERDUE, column] / _GONE_AFTER) ** 2
        evidence[at.PRIOR, column] = PER_MILLE * prior[column]
    prior[OTHER] = max(rest, 1 / PER_MILLE)
    evidence[at.PRIOR, OTHER] = PER_MILLE * prior[OTHER]


@hot_kernel
def _back_off_exit(store: Store, sheet: Sheet, views: int) -> None:
    root = store.nodes[ROOT]
    leaving = (root.exits + 0.5) / (max(root.total, root.exits) + 1)
    sheet.evidence[at.ANYWHERE, EXIT] = PERCENT * leaving
    for context in range(at.LAST_1, at.LAST_1 + ORDER):
        if sheet.contexts[context] != NONE:
            node = store.nodes[sheet.contexts[context]]
            leaving = (node.exits + _EXIT_DOUBT * leaving) / (node.exits + node.total + _EXIT_DOUBT)
            sheet.evidence[context, EXIT] = PERCENT * leaving
    sheet.prior[EXIT] = leaving / (1 - leaving + 1e-6) if views else 0.0
    sheet.evidence[at.PRIOR, EXIT] = PER_MILLE * sheet.prior[EXIT]
