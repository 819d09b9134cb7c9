"""The network that corrects each outcome's prior: one hidden layer over the evidence, trained by AdamW."""

import numpy as np

from nextpage.compiled import hot_kernel
from nextpage.models.blend.lanes import LANES, add_product
from nextpage.models.blend.sheet import FACTS, ROWS, Sheet, Singles

OUTPUT = ROWS + FACTS
"""Weights have a row for each row of evidence, one for each fact, and then the output layer."""
LIVE, AVERAGE, GRADIENT, MOMENTUM, SQUARE = range(5)
"""The copies of the weights. Predictions use their running average, which is steadier."""
BATCH = 16

_RATE = 0.005
_WARM_UP, _SLOWING, _SLOWEST = 50, 2000, 30_000  # In steps. The rate never falls so far that learning stops.
_HORIZON = 500
_DECAY = np.float32(0.02)
_ZERO = np.float32(0)


def new_weights(random: np.random.Generator) -> Singles:
    """The output layer starts at zero, so an untrained blend is plain back-off."""
    weights = np.zeros((SQUARE + 1, OUTPUT + 1, LANES), np.float32)
    weights[[LIVE, AVERAGE], :OUTPUT] = random.normal(0, 0.25, (OUTPUT, LANES))
    return weights


@hot_kernel
def forward(weights: Singles, sheet: Sheet, hidden: Singles, scores: Singles) -> None:
    """Score each column. `hidden` has a row of biases for each, and a spare one at its end."""
    shared, output = hidden[-1], weights[OUTPUT]
    for unit in range(len(shared)):
        shared[unit] = 0
    add_product(shared, sheet.facts, weights[ROWS:])
    for column in range(len(scores)):
        units = hidden[column]
        for unit in range(len(units)):
            units[unit] += shared[unit]
        add_product(units, sheet.evidence[:, column], weights)
    for column in range(len(scores)):
        units, score = hidden[column], _ZERO
        for unit in range(len(units)):
            score += output[unit] * (units[unit] if units[unit] > 0 else _ZERO)
        scores[column] = score


@hot_kernel
def backward(weights: Singles, sheet: Sheet, hidden: Singles, errors: Singles) -> None:
    """Add one case to the gradient, given each score's error. `hidden` goes from values to slopes."""
    gradient, output, shared = weights[GRADIENT], weights[LIVE, OUTPUT], hidden[-1]
    for unit in range(len(shared)):
        shared[unit] = 0
    for column in range(len(errors)):
        units, error = hidden[column], errors[column]
        for unit in range(len(units)):
            gradient[OUTPUT, unit] += error * (units[unit] if units[unit] > 0 else _ZERO)
        for unit in range(len(units)):
            units[unit] = error * output[unit] * np.float32(units[unit] > 0)
        for unit in range(len(units)):
            shared[unit] += units[unit]
    for row in range(ROWS):
        add_product(gradient[row], sheet.evidence[row, : len(errors)], hidden)
    for fact in range(FACTS):
        add_product(gradient[ROWS + fact], sheet.facts[fact : fact + 1], hidden[-1:])


@hot_kernel
def step(weights: Singles, steps: int) -> None:
    """Follow the gradient of the last `BATCH` cases."""
    rate = np.float32(_RATE * min(1.0, steps / _WARM_UP) / np.sqrt(1 + min(steps, _SLOWEST) / _SLOWING))
    recent, follow = np.float32(1 / min(steps, _HORIZON)), np.float32(max(1 / _HORIZON, 4 / (steps + 4)))
    for row in range(weights.shape[1]):
        live, average, gradient = weights[LIVE, row], weights[AVERAGE, row], weights[GRADIENT, row]
        momentum, square = weights[MOMENTUM, row], weights[SQUARE, row]
        for unit in range(len(live)):
            slope = gradient[unit] + np.float32(1e-12)  # Never zero: tiny floats are slow to work with.
            gradient[unit] = 0
            momentum[unit] += np.float32(0.1) * (slope - momentum[unit])
            square[unit] += recent * (slope * slope + np.float32(1e-8) - square[unit])
            live[unit] -= rate * (momentum[unit] / np.sqrt(square[unit]) + _DECAY * live[unit])
            average[unit] += follow * (live[unit] - average[unit])
