"""Pages that keep the same company are alike, which speaks for a page where counts say nothing.

Each page has a direction, which is drawn again and again toward those of the pages viewed near it. So that
all do not end up as one, they are first spread out evenly. This is subspace iteration, much as for a
spectral embedding, and it follows the counts as they grow.
"""

import numpy as np

from nextpage.compiled import hot_kernel, kernel
from nextpage.counting.contexts import Ids
from nextpage.counting.store import Store
from nextpage.models.blend import sheet as at
from nextpage.models.blend.counts import WINDOW
from nextpage.models.blend.lanes import LANES, add_product, add_scaled, dot
from nextpage.models.blend.sheet import FIRST_PAGE, Sheet, Singles
from nextpage.models.blend.vectors import AS_COMPANY, PAGES_HEARD, Vectors

_FLATTEST, _TINY = np.float32(1e-4), np.float32(1e-9)


def refresh(store: Store, vectors: Vectors) -> None:
    """Take one more turn. A page's direction is kept as a unit vector, followed by its length."""
    kept = vectors.table[:, AS_COMPANY]
    places = kept[:, :LANES] * kept[:, LANES:]
    places -= places.mean(axis=0)
    spreads, axes = np.linalg.eigh(_product(places.T, places))
    evening = axes / np.sqrt(np.maximum(spreads, _FLATTEST * spreads[-1]) + _TINY)
    even, _ = _split(_product(places, np.ascontiguousarray(evening)))
    drawn = even / np.float32(100)  # A page with no company keeps its direction.
    _draw(store, vectors.row, even, drawn)
    kept[:, :LANES], kept[:, LANES:] = _split(drawn)


def _split(places: Singles) -> tuple[Singles, Singles]:
    lengths = np.linalg.norm(places, axis=1, keepdims=True)
    return places / (lengths + _TINY), lengths


@kernel
def _product(factors: Singles, rows: Singles) -> Singles:
    """NumPy's would leave threads spinning on the other cores."""
    totals = np.zeros((len(factors), LANES), np.float32)
    add_product(totals, factors, rows)
    return totals


@hot_kernel
def _draw(store: Store, row: Ids, directions: Singles, drawn: Singles) -> None:
    root = store.nodes[WINDOW]
    for earlier in store.edges[root.start : root.start + root.width]:
        node, here = store.nodes[earlier.node], row[earlier.page]
        for later in store.edges[node.start : node.start + node.width]:
            there, pull = row[later.page], np.log(np.float32(1 + later.count))
            add_scaled(drawn[here], pull, directions[there])
            add_scaled(drawn[there], pull, directions[here])


@hot_kernel
def read_likeness(vectors: Vectors, history: Ids, sheet: Sheet, width: int, earlier: Singles) -> None:
    """Likeness is the cosine between directions. `earlier` is room for the mean of the earlier pages'."""
    kept, row, heard = vectors.table[:, AS_COMPANY], vectors.row, history[-PAGES_HEARD:]
    for lane in range(len(earlier)):
        earlier[lane] = 0
    for page in heard[:-1]:
        if 0 <= page < len(row):
            add_scaled(earlier, np.float32(1 / (len(heard) - 1)), kept[row[page]])
    known = len(heard) > 0 and 0 <= heard[-1] < len(row)
    for column in range(FIRST_PAGE, width):
        direction = kept[row[sheet.candidates[column]]]
        sheet.evidence[at.ALIKE, column] = dot(kept[row[heard[-1]]], direction) if known else 0
        sheet.evidence[at.ALIKE_EARLIER, column] = dot(earlier, direction)
        sheet.evidence[at.COMPANY, column] = direction[LANES]
