"""Questions about a tree's rows, for the methods that prune."""

import numpy as np
from numpy.typing import NDArray

from nextpage.arrays import Mask, ranked
from nextpage.counting.store import ROOTS, Records
from nextpage.counting.tree import Tree


def depths(rows: Records) -> NDArray[np.int64]:
    """How many pages each row stands for."""
    depth, above = np.zeros(len(rows), np.int64), np.arange(len(rows))
    while (below_root := above >= ROOTS).any():
        depth += below_root
        above = rows["parent"][above]
    return depth


def places(rows: Records) -> NDArray[np.int64]:
    """Each row's place among its siblings by count, from 0. Of equals, the earlier row leads."""
    order, in_order = ranked(rows["parent"], rows["count"])
    place = np.empty(len(rows), np.int64)
    place[order] = in_order
    return place


def thinned(rows: Records, predicted: Mask) -> Tree:
    """A tree that predicts only these rows. Those on the way to them stay, but only as context."""
    rows["count"][~predicted] = 0
    wanted = rows["count"] > 0
    above = rows["parent"][wanted]
    while len(above := above[~wanted[above]]):
        wanted[above] = True
        above = rows["parent"][above]
    tree = Tree.from_rows(rows)
    tree.keep(wanted)
    return tree
