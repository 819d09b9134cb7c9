"""Choosing the candidates for the next page, and reading the evidence for each from counts and history."""

import numpy as np

from nextpage.compiled import hot_kernel
from nextpage.counting.contexts import Ids, find
from nextpage.counting.store import ENTRY, LEAD, NONE, ROOT, Store, child, edge_of
from nextpage.models.blend import counts
from nextpage.models.blend import sheet as at
from nextpage.models.blend.counts import ORDER, last_taken
from nextpage.models.blend.sheet import EXIT, FIRST_PAGE, OTHER, Sheet, admit, clear, column_of, compress

_NOMINATIONS = (
    (at.LAST_3, 4),
    (at.LAST_2, 6),
    (at.RETURNED, 3),
    (at.LAST_1, 18),
    (at.BEFORE_LAST, 6),
    (at.CAME_FROM, 4),
    (at.SOON_AFTER, LEAD),
    (at.ANYWHERE, LEAD),
)
"""How many of its commonest followers each context puts forward, while there is room."""
_RECENT_PAGES = 7

# Evidence is scaled so that its logarithm tells apart the values that matter.
_PERCENT, _PER_MILLE, _YES = 100.0, 1000.0, 7.0

_DOUBT_OF_LONG_CONTEXTS = 5.0
_EXIT_DOUBT = 8.0
_GONE_AFTER = 100.0
"""A page that has missed this many of its usual views has its prior halved, and then fades fast."""


@hot_kernel
def gather(store: Store, history: Ids, sheet: Sheet) -> int:
    """Fill a sheet for a history, and give the number of columns in use."""
    clear(sheet)
    _find_contexts(store, history, sheet.contexts)
    width = _nominate(store, history, sheet)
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
def _nominate(store: Store, history: Ids, sheet: Sheet) -> int:
    width, current = FIRST_PAGE, sheet.contexts[at.LAST_1]
    for page in history[-_RECENT_PAGES:-1]:
        if child(store, ROOT, page) != NONE:
            width = admit(sheet, width, page)
    if current != NONE and store.nodes[current].latest:
        width = admit(sheet, width, store.nodes[store.nodes[current].latest].page)
    for context, quota in _NOMINATIONS:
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
        scale = weight * _PERCENT / (context.total + 1)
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
            sheet.evidence[at.ANYWHERE, column] = _PER_MILLE * share
            sheet.evidence[at.OVERDUE, column] = share * (now - edge.seen)
            sheet.evidence[at.PAGE_HEAT, column] = max(0, edge.heat - now / counts.PAGE_HALF_LIFE + 2) / 4


@hot_kernel
def _read_links(store: Store, sheet: Sheet, width: int) -> None:
    current, now = sheet.contexts[at.LAST_1], store.nodes[ROOT].total
    for column in range(FIRST_PAGE, width):
        node = child(store, current, sheet.candidates[column])
        if node != NONE:
            edge, total = store.edges[edge_of(store, node)], store.nodes[current].total
            sheet.evidence[at.LAST_1, column] = _PERCENT * edge.count / (total + 1)
            sheet.evidence[at.COUNT_1, column] = edge.count
            sheet.evidence[at.LINK_FRESHNESS, column] = _PERCENT * (edge.seen / (now + 1)) ** 8
            sheet.evidence[at.LINK_HEAT, column] = max(0, edge.heat - total / counts.LINK_HALF_LIFE + 4) / 4


@hot_kernel
def _read_session(history: Ids, sheet: Sheet) -> None:
    evidence, facts, views = sheet.evidence, sheet.facts, len(history)
    evidence[at.IS_EXIT, EXIT] = evidence[at.IS_OTHER, OTHER] = facts[at.CONSTANT] = _YES
    facts[at.POSITION] = views * views
    for view in range(views):
        column = column_of(sheet, history[view])
        if column != OTHER:
            facts[at.REPEATS] += _PERCENT / views * (evidence[at.VISITS, column] > 0)
            evidence[at.VISITS, column] += _YES
            evidence[at.RECENCY, column] = counts.MEMORY / (views - view)
        if view >= views - 2:
            evidence[at.IS_CURRENT if view == views - 1 else at.IS_PREVIOUS, column] = _YES
        if history[view] == history[-1]:
            if view > 0 and facts[at.REVISITS] == 0:
                evidence[at.PARENT, column_of(sheet, history[view - 1])] = _YES
            if view + 1 < views:
                facts[at.REVISITS] += _YES
                facts[at.WENT_BACK] = _YES * (view == views - 3)
                evidence[at.TAKEN, column_of(sheet, history[view + 1])] += _YES


@hot_kernel
def _back_off(store: Store, sheet: Sheet, width: int) -> None:
    """Witten-Bell smoothing: from popularity up, trust each longer context by its count per follower."""
    evidence, prior = sheet.evidence, sheet.prior
    for column in range(FIRST_PAGE, width):
        popular, soon = evidence[at.ANYWHERE, column] / _PER_MILLE, evidence[at.SOON_AFTER, column] / _PERCENT
        prior[column] = (popular + soon) / 2 + 1e-6
    for context in range(at.LAST_1, at.LAST_1 + ORDER):
        if sheet.contexts[context] == NONE:
            break
        node = store.nodes[sheet.contexts[context]]
        doubt = (1 + node.width) * (1.0 if context == at.LAST_1 else _DOUBT_OF_LONG_CONTEXTS)
        for column in range(FIRST_PAGE, width):
            count = evidence[context, column] * ((node.total + 1) / _PERCENT)
            prior[column] = (count + doubt * prior[column]) * (1 / (node.total + doubt))
            if context == at.LAST_2:
                evidence[at.COUNT_2, column] = count
        if context <= at.LAST_2:
            sheet.facts[at.FOLLOWERS_1 + context] = node.width
    rest = 1.0
    for column in range(FIRST_PAGE, width):
        rest -= prior[column]
        prior[column] /= 1 + (evidence[at.OVERDUE, column] / _GONE_AFTER) ** 2
        evidence[at.PRIOR, column] = _PER_MILLE * prior[column]
    prior[OTHER] = max(rest, 1 / _PER_MILLE)
    evidence[at.PRIOR, OTHER] = _PER_MILLE * prior[OTHER]


@hot_kernel
def _back_off_exit(store: Store, sheet: Sheet, views: int) -> None:
    root = store.nodes[ROOT]
    leaving = (root.exits + 0.5) / (max(root.total, root.exits) + 1)
    sheet.evidence[at.ANYWHERE, EXIT] = _PERCENT * leaving
    for context in range(at.LAST_1, at.LAST_1 + ORDER):
        if sheet.contexts[context] != NONE:
            node = store.nodes[sheet.contexts[context]]
            leaving = (node.exits + _EXIT_DOUBT * leaving) / (node.exits + node.total + _EXIT_DOUBT)
            sheet.evidence[context, EXIT] = _PERCENT * leaving
    sheet.prior[EXIT] = leaving / (1 - leaving + 1e-6) if views else 0.0
    sheet.evidence[at.PRIOR, EXIT] = _PER_MILLE * sheet.prior[EXIT]
