"""Choosing the few pages that are worth scoring after a history."""

from nextpage.compiled import hot_kernel
from nextpage.counting.contexts import Ids, find
from nextpage.counting.store import ENTRY, LEAD, NONE, ROOT, Store, child
from nextpage.models.blend import counts
from nextpage.models.blend import sheet as at
from nextpage.models.blend.counts import ORDER, last_taken
from nextpage.models.blend.kin import Kin, nominate_neighbours
from nextpage.models.blend.sheet import FIRST_PAGE, Sheet, admit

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


@hot_kernel
def choose(store: Store, kin: Kin, history: Ids, sheet: Sheet) -> int:
    """Find a history's contexts, give each candidate a column, and give the number of columns in use."""
    _find_contexts(store, history, sheet.contexts)
    width = _nominate_likeliest(store, history, sheet)
    if len(history) > 0 and sheet.contexts[at.LAST_1] != NONE:
        width = nominate_neighbours(store, kin, history[-1], sheet, width)
    width = _nominate(store, sheet, at.SOON_AFTER, LEAD, width)
    return _nominate(store, sheet, at.ANYWHERE, LEAD, width)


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
