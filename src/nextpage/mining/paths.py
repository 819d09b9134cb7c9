"""The commonest paths, the rarest, and those that start from a page, lead to one or end a session."""

import numpy as np
import polars as pl

from nextpage.errors import NextpageError
from nextpage.mining.counts import PathCounts
from nextpage.mining.query import best, between, frequent, redundant_among
from nextpage.mining.segments import differences
from nextpage.sessions.sessions import Sessions


def paths(
    sessions: Sessions | PathCounts,
    *,
    start: str | None = None,
    to: str | None = None,
    exits: bool = False,
    rarest: bool = False,
    by: str | None = None,
    min_support: float = 1,
    max_length: int | None = None,
    redundant: bool = False,
    top: int | None = None,
) -> pl.DataFrame:
    """Paths of 2 to `max_length` pages (6 by default), with columns `path`, `sessions` and `support`.

    `start` and `to` name the first and last page, by URL or pattern. With `exits`, a session counts only
    for the paths that it ended with. `min_support` is a share of sessions if below 1, else their number.
    `by` compares the sessions of each "entry" page or of each value of an attribute: see `differences`.

    Unless `redundant` is set, a path is left out if a longer one with the same count holds it. Among the
    `rarest` it is the longer that is left out, as the rare step is what matters.

    >>> paths(Sessions.from_lists([["/", "/a", "/b"], ["/", "/a"]])).rows()
    [(['/', '/a'], 2, 1.0), (['/', '/a', '/b'], 1, 0.5)]
    """
    counts, chosen, least = frequent(sessions, min_support, max_length)
    measure = "exits" if exits else "sessions"
    count = counts.rows[measure]
    chosen &= between(counts, start, to) & (count >= least)
    if not redundant:
        chosen &= ~redundant_among(counts, measure, chosen, keep_shorter=rarest)
    rows = np.flatnonzero(chosen)
    if by is not None:
        if rarest or not isinstance(sessions, Sessions):
            raise NextpageError(
                "Segments are compared on their own: not with the rarest paths or saved counts."
            )
        return differences(sessions, by, counts, rows, measure, top)
    rows = rows[best(counts, rows, -count[rows] if rarest else count[rows], top)]
    found = count[rows].astype(np.int64)
    return pl.DataFrame(
        {"path": counts.spell(rows), "sessions": found, "support": found / max(counts.sessions, 1)}
    )
