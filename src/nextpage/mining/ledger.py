"""Path counts kept in a file, so that each run has only new sessions to count.

A log that has grown, or a day's file that overlaps the last, brings sessions that were counted before.
They are told by their time. Those that were still open are kept apart, so that a log which covers them
again can replace them with their full length.
"""

import hashlib
import json
import logging
import zipfile
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from nextpage.arrays import Mask, offsets_of
from nextpage.clock import NEVER
from nextpage.errors import NextpageError
from nextpage.files import PathLike, replacing
from nextpage.mining.counts import USUAL_LENGTH, PathCounts, Rows
from nextpage.sessions.pages import FACTS, Pages
from nextpage.sessions.sessions import Sessions

VERSION = 1
_PARTS = ("settled", "recent")


@dataclass
class _Ledger:
    settled: PathCounts
    """The sessions that began before `cut`."""
    recent: PathCounts
    """The first session that was still open, and all that began after it."""
    cut: int = NEVER
    until: int = NEVER
    """The time of the last view."""
    untimed: dict[str, int] = field(default_factory=dict)
    """For each input without times, its digest and its number of sessions."""


def accumulate(path: PathLike, periods: Iterable[Sessions], max_length: int | None = None) -> PathCounts:
    """Add the sessions that the file does not hold yet, and give the counts of all that it then holds.

    The periods are in order. They are gone through more than once, and never held together.
    """
    if Path(path).exists():
        ledger = _read(path)
    else:
        nothing = PathCounts.of(Sessions.from_lists([]), USUAL_LENGTH if max_length is None else max_length)
        ledger = _Ledger(nothing, nothing)
    if max_length is not None and max_length > (length := ledger.settled.max_length):
        raise NextpageError(f"{path} counts paths of up to {length} pages: start a new file for longer ones.")
    timed = any(sessions.time.any() for sessions in periods)
    if known := (_add_timed if timed else _add_untimed)(ledger, periods):
        note = "%s of these sessions are no newer than what %s holds, so they were not added."
        logging.getLogger("nextpage").info(note, f"{known:,}", path)
    _write(path, ledger)
    return ledger.settled + ledger.recent


def _add_timed(ledger: _Ledger, periods: Iterable[Sessions]) -> int:
    """Count what is new, and give the number of sessions that are not."""
    outlines = [
        (part.time[part.offsets[:-1]], part.time[part.offsets[1:] - 1], part.ended) for part in periods
    ]
    starts, lasts, ended = map(np.concatenate, zip(*outlines, strict=True))
    until = int(lasts.max())
    covers_recent = starts.min() <= ledger.cut and until >= ledger.until
    new = starts >= ledger.cut if covers_recent else starts > ledger.until
    if new.any():
        if not covers_recent:
            ledger.settled += ledger.recent
        ledger.cut, ledger.until = int(starts[new & ~ended].min(initial=until + 1)), until
        ledger.recent = PathCounts.of(Sessions.from_lists([]), ledger.settled.max_length)
        _count(ledger, periods, settled=new & (starts < ledger.cut), recent=new & (starts >= ledger.cut))
    return int(np.count_nonzero(~new))


def _add_untimed(ledger: _Ledger, periods: Iterable[Sessions]) -> int:
    """Without times, what is known is an earlier input that this one begins with."""

    def outline(part: Sessions) -> tuple[Rows, Rows]:
        checksums = np.array([zlib.crc32(ascii(key).encode()) for key in part.pages.keys], np.uint32)
        return part.lengths, checksums[part.page]

    lengths, names = map(np.concatenate, zip(*map(outline, periods), strict=True))

    def digest(count: int) -> str:
        offsets = offsets_of(lengths[:count])
        return hashlib.sha256(offsets.tobytes() + names[: offsets[-1]].tobytes()).hexdigest()

    known = max((count for seen, count in ledger.untimed.items() if digest(count) == seen), default=0)
    ledger.untimed[digest(len(lengths))] = len(lengths)
    _count(ledger, periods, settled=np.arange(len(lengths)) >= known)
    return known


def _count(ledger: _Ledger, periods: Iterable[Sessions], **chosen: Mask) -> None:
    """Add to each named part of the ledger the sessions that its mask marks among all the periods'."""
    first = 0
    for sessions in periods:
        for part, mask in chosen.items():
            if (here := mask[first : first + len(sessions)]).any():
                counts = getattr(ledger, part)
                setattr(ledger, part, counts + PathCounts.of(sessions[here], counts.max_length))
        first += len(sessions)


def _write(path: PathLike, ledger: _Ledger) -> None:
    header: dict[str, object] = {**vars(ledger), "version": VERSION}
    arrays = {}
    for part in _PARTS:
        counts = getattr(ledger, part)
        header[part], arrays[part] = counts.pages.to_json() | {"max_length": counts.max_length}, counts.rows
    with replacing(path, private=True) as file:
        np.savez(
            file, allow_pickle=False, paths=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays
        )


def _read(path: PathLike) -> _Ledger:
    try:
        with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            header = json.loads(arrays["paths"].tobytes())
            if header.pop("version") > VERSION:
                raise NextpageError(f"{path} was saved by a newer nextpage: upgrade to open it.")
            for part in _PARTS:
                saved = header[part]
                pages = Pages.from_json(saved, np.zeros(len(saved["keys"]), FACTS))
                header[part] = PathCounts(pages, arrays[part], saved["max_length"])
            return _Ledger(**header)
    except (zipfile.BadZipFile, EOFError, KeyError, ValueError, RuntimeError) as error:
        raise NextpageError(
            f"{path} is not a file of path counts, or is damaged: name a new file."
        ) from error
