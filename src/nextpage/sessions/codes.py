"""From text to integers, so that each distinct string is looked at once."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]

_PLACES = 4096


class Coded(NamedTuple):
    """A column as `values[codes]`. The last value is null, and stands for every null."""

    codes: NDArray[np.uint32]
    values: pl.Series

    def spread(self, expression: pl.Expr) -> pl.Series:
        """Work out an expression of `pl.first()` for each distinct value, and give it for each row."""
        return self.values.to_frame().select(expression).to_series().gather(self.codes)

    def hashes(self) -> Hashes:
        return stable_hash(self.values)[self.codes]


def encode(column: pl.Series) -> Coded:
    if column.null_count() == len(column):
        return Coded(np.zeros(len(column), np.uint32), pl.Series([None], dtype=pl.String))
    categories = pl.Categories.random()  # Its own, so that nothing outlives this call.
    coded = column.cast(pl.Categorical(categories))
    values = categories.to_series().extend_constant(None, 1)
    return Coded(coded.to_physical().fill_null(len(values) - 1).to_numpy(), values)


def stable_hash(texts: pl.Series) -> Hashes:
    """A hash that is the same in every version and on every machine, unlike Polars' own. No text gives 0."""
    texts = texts.fill_null("")
    lengths = texts.str.len_bytes().to_numpy().astype(np.int64)
    octets = np.frombuffer(texts.str.join("").cast(pl.Binary).item(), np.uint8)
    stops = np.cumsum(lengths)
    place = np.arange(len(octets)) - np.repeat(stops - lengths, lengths)
    sums = np.zeros(len(octets) + 1, np.uint64)
    np.cumsum(_WEIGHTS[place & (_PLACES - 1)] * octets, out=sums[1:])
    return mix(sums[stops] - sums[stops - lengths] + lengths.astype(np.uint64))


def mix(values: Hashes) -> Hashes:
    """SplitMix64's finaliser: a one-to-one map in which every bit affects every other."""
    values = (values ^ (values >> 30)) * 0xBF58476D1CE4E5B9
    values = (values ^ (values >> 27)) * 0x94D049BB133111EB
    return values ^ (values >> 31)


def combine(first: Hashes, second: Hashes) -> Hashes:
    return mix(mix(first) + second)


_WEIGHTS = mix(mix(np.arange(1, _PLACES + 1, dtype=np.uint64)))
