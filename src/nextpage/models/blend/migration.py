"""Bringing the arrays of a blend saved in an earlier format up to date."""

import numpy as np

from nextpage.models.archive import Arrays
from nextpage.models.blend import sheet as at
from nextpage.models.blend.kin import Kin
from nextpage.models.blend.network import HEIGHT
from nextpage.models.blend.optimiser import Optimiser
from nextpage.models.blend.vectors import AS_COMPANY, new_rows

_NEW_IN_2 = (at.SAME_NUMBER, at.HABIT, at.SIBLING, at.FURTHER, at.COMPANY, at.ALIKE, at.ALIKE_EARLIER)


def from_format_1(state: Arrays, names: list[str]) -> Arrays:
    """New evidence starts with no weight, so the model predicts as it did until it learns more."""
    live, average, _, _, square = state["weights"]
    old = np.delete(np.arange(HEIGHT), _NEW_IN_2)
    weights, optimiser = np.zeros((2, HEIGHT, live.shape[1]), np.float32), Optimiser.new()
    weights[:, old] = live, average
    optimiser.square[:] = square.mean()
    optimiser.square[old] = square
    company = new_rows(len(state["table"]), np.random.default_rng(0))[:, AS_COMPANY:]
    grown = {"weights": weights, "table": np.hstack([state["table"], company])}
    return state | grown | optimiser._asdict() | Kin.empty().covering(names)._asdict()
