"""What pages' names say of them: near namesakes are likely next, even where nobody has taken the link yet."""

import re
from typing import NamedTuple
from zlib import crc32

import numpy as np

from nextpage.compiled import hot_kernel
from nextpage.counting.contexts import Ids
from nextpage.counting.store import NONE, ROOT, Store, child
from nextpage.models.blend import sheet as at
from nextpage.models.blend.sheet import FIRST_PAGE, YES, Sheet, admit, column_of

ITSELF, FOLDER, OUTER_FOLDER, SHAPE, PLACE = range(5)
_NEIGHBOURS, _FARTHEST = 4, 32
_DIGITS = re.compile(r"\d+")


class Kin(NamedTuple):
    marks: Ids
    """Per page: hashes of its name, its two folders and its name without digits; its place in `order`."""
    order: Ids
    """The pages in order of name."""

    @classmethod
    def empty(cls) -> "Kin":
        return cls(np.zeros((0, PLACE + 1), np.int32), np.zeros(0, np.int32))

    def covering(self, names: list[str]) -> "Kin":
        """The same for a page table that has grown."""
        new = np.array([_marks(name) for name in names[len(self.marks) :]], np.int32).reshape(-1, PLACE + 1)
        order = [*self.order.tolist(), *range(len(self.marks), len(names))]
        return _placed(
            np.concatenate([self.marks, new]), np.array(sorted(order, key=names.__getitem__), np.int32)
        )

    def take(self, pages: Ids) -> "Kin":
        return _placed(self.marks[pages], np.argsort(self.marks[pages, PLACE]).astype(np.int32))


def _marks(name: str) -> list[int]:
    itself = name.rstrip("/")
    folder = itself.rpartition("/")[0]
    parts = itself, folder, folder.rpartition("/")[0], _DIGITS.sub("", name)
    return [*(crc32(part.encode(errors="replace")) >> 1 for part in parts), 0]


def _placed(marks: Ids, order: Ids) -> Kin:
    marks[order, PLACE] = np.arange(len(order))
    return Kin(marks, order)


@hot_kernel
def nominate_neighbours(store: Store, kin: Kin, current: int, sheet: Sheet, width: int) -> int:
    """Admit the counted pages just before and after the current one by name. Gives the columns in use."""
    for direction in (1, -1):
        place, found = kin.marks[current, PLACE], 0
        for _ in range(_FARTHEST):
            place += direction
            if found == _NEIGHBOURS or not 0 <= place < len(kin.order):
                break
            if child(store, ROOT, kin.order[place]) != NONE:
                width = admit(sheet, width, kin.order[place])
                sheet.evidence[at.NEIGHBOUR, column_of(sheet, kin.order[place])] = (
                    YES / (1 + found) + direction
                )
                found += 1
    return width


@hot_kernel
def read_kinship(kin: Kin, current: int, previous: int, sheet: Sheet, width: int) -> None:
    here, before, evidence = kin.marks[current], kin.marks[previous], sheet.evidence
    for column in range(FIRST_PAGE, width):
        there = kin.marks[sheet.candidates[column]]
        evidence[at.BESIDE, column] = YES * (there[FOLDER] == here[FOLDER])
        evidence[at.BELOW, column] = YES * (
            (there[FOLDER] == here[ITSELF]) | (there[OUTER_FOLDER] == here[FOLDER])
        )
        evidence[at.ABOVE, column] = YES * (
            (there[ITSELF] == here[FOLDER]) | (there[FOLDER] == here[OUTER_FOLDER])
        )
        evidence[at.LIKE, column] = YES * (there[SHAPE] == here[SHAPE]) + (there[FOLDER] == before[FOLDER])
