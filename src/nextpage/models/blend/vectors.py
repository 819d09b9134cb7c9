"""Learned page vectors: what the pages of a history together say of a candidate, where counts are too thin.

A history's vector is the sum of its pages'. Its product with a candidate's adds to that candidate's score.
Each candidate also biases the network's hidden layer, so that evidence can count differently page by page.
"""

from typing import NamedTuple

import numpy as np

from nextpage.compiled import hot_kernel
from nextpage.counting.contexts import Ids
from nextpage.models.blend.lanes import LANES, add_product
from nextpage.models.blend.sheet import FIRST_PAGE, Singles

AS_CURRENT, AS_EARLIER, AS_NEXT, AS_BIAS = range(4)
_EFFORT = LANES  # Kept after each vector: the fading sum of its squared gradients, which slows it (AdaGrad).
_MOST = 1 << 14
_PAGES_HEARD = 12
_RATE, _FADING = 0.3, 0.9999


class Vectors(NamedTuple):
    table: Singles
    """A row for each outcome that is no page, and then for each page, with a vector for each role."""
    row: Ids
    """Each page's row. On a very large site pages share rows, and the busiest of them shapes it."""

    @classmethod
    def empty(cls) -> "Vectors":
        return cls(np.zeros((0, AS_BIAS + 1, LANES + 1), np.float32), np.zeros(0, np.int32))

    def covering(self, pages: int, random: np.random.Generator) -> "Vectors":
        """These vectors, with new ones for any pages that have none."""
        first = int(self.row[-1]) - FIRST_PAGE + 1 if len(self.row) else 0
        rows = FIRST_PAGE + np.arange(first, first + pages - len(self.row), dtype=np.int32) % _MOST
        more = max(0, rows.max(initial=FIRST_PAGE) + 1 - len(self.table))
        new = random.normal(0, 0.05, (more, *self.table.shape[1:])).astype(np.float32)
        new[:, :, _EFFORT] = new[:, AS_BIAS] = 0
        return Vectors(np.concatenate([self.table, new]), np.concatenate([self.row, rows]))


@hot_kernel
def set_biases(vectors: Vectors, candidates: Ids, hidden: Singles) -> None:
    for column in range(len(hidden)):
        bias, units = vectors.table[_row(vectors, candidates, column), AS_BIAS], hidden[column]
        for lane in range(len(units)):
            units[lane] = bias[lane]


@hot_kernel
def adjust_biases(vectors: Vectors, candidates: Ids, slopes: Singles) -> None:
    for column in range(len(slopes)):
        _nudge(vectors.table[_row(vectors, candidates, column), AS_BIAS], slopes[column], np.float32(1))


@hot_kernel
def add_affinities(vectors: Vectors, history: Ids, candidates: Ids, query: Singles, scores: Singles) -> None:
    """Add to each column's score, and leave the history's vector in `query`."""
    for lane in range(len(query)):
        query[lane] = 0
    for back in range(1, min(len(history), _PAGES_HEARD) + 1):
        if 0 <= history[-back] < len(vectors.row):
            role, weight = _part(back, len(history))
            vector = vectors.table[vectors.row[history[-back]], role]
            for lane in range(len(query)):
                query[lane] += weight * vector[lane]
    for column in range(len(scores)):
        vector, affinity = vectors.table[_row(vectors, candidates, column), AS_NEXT], np.float32(0)
        for lane in range(len(query)):
            affinity += query[lane] * vector[lane]
        scores[column] += affinity


@hot_kernel
def adjust(
    vectors: Vectors, history: Ids, candidates: Ids, query: Singles, errors: Singles, slope: Singles
) -> None:
    """Move the vectors against each score's error. `slope` is spare room."""
    for lane in range(len(slope)):
        slope[lane] = 0
    for column in range(len(errors)):
        roles = vectors.table[_row(vectors, candidates, column)]
        add_product(slope, errors[column : column + 1], roles[AS_NEXT:])
        _nudge(roles[AS_NEXT], query, errors[column])
    for back in range(1, min(len(history), _PAGES_HEARD) + 1):
        role, weight = _part(back, len(history))
        _nudge(vectors.table[vectors.row[history[-back]], role], slope, weight)


@hot_kernel
def _row(vectors: Vectors, candidates: Ids, column: int) -> int:
    return column if column < FIRST_PAGE else int(vectors.row[candidates[column]])


@hot_kernel
def _part(back: int, views: int) -> tuple[int, np.float32]:
    if back == 1:
        return AS_CURRENT, np.float32(1)
    return AS_EARLIER, np.float32(1 / np.sqrt(min(views, _PAGES_HEARD) - 1))


@hot_kernel
def _nudge(vector: Singles, direction: Singles, scale: np.float32) -> None:
    square = np.float32(0)
    for lane in range(len(direction)):
        square += direction[lane] * direction[lane]
    vector[_EFFORT] = np.float32(_FADING) * vector[_EFFORT] + square * scale * scale
    stride = np.float32(_RATE) * scale / np.sqrt(vector[_EFFORT] + np.float32(1))
    for lane in range(len(direction)):
        vector[lane] -= stride * direction[lane]
