"""Each outcome's odds by plain back-off, from the evidence on a sheet. An untrained blend is no more."""

from nextpage.compiled import hot_kernel
from nextpage.counting.store import NONE, ROOT, Store
from nextpage.models.blend import sheet as at
from nextpage.models.blend.counts import ORDER
from nextpage.models.blend.sheet import EXIT, FIRST_PAGE, OTHER, PER_MILLE, PERCENT, Sheet

_DOUBT_OF_LONG_CONTEXTS = 5.0
_EXIT_DOUBT = 8.0
_GONE_AFTER = 100.0
"""A page that has missed this many of its usual views has its prior halved, and then fades fast."""


@hot_kernel
def back_off(store: Store, sheet: Sheet, width: int) -> None:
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
def back_off_exit(store: Store, sheet: Sheet, views: int) -> None:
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
