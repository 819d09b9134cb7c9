"""Reading logs for `learn`: whole at first, and afterwards only what is new in them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

from nextpage import progress
from nextpage.errors import NextpageError
from nextpage.live.memory import Memory
from nextpage.live.positions import skip
from nextpage.live.store import Store
from nextpage.logs.batch import Batch
from nextpage.logs.formats import Format
from nextpage.logs.reader import BLOCK, Plan
from nextpage.logs.text import blocks
from nextpage.models.base import Model
from nextpage.scale.steps import Sizes
from nextpage.scale.stream import Stream, from_reduced, stream
from nextpage.sessions.read import conclude, reduce_each
from nextpage.sessions.reduction import Reduced
from nextpage.sessions.sessions import Sessions
from nextpage.sessions.settings import Settings

_LINES_AT_ONCE = 4_000_000


class Added(NamedTuple):
    lines: int = 0
    views: int = 0


@contextmanager
def read_first(
    sources: Sequence[str], settings: Settings, spark: str | None = None
) -> Iterator[tuple[Stream, Memory]]:
    """What `nextpage.stream` gives, and the memory with which a model of it can be updated."""
    memory = Memory(settings)

    def whole(reduced: Reduced) -> Sessions:
        sessions = memory.advance(reduced)
        assert sessions.audit is not None
        conclude(sources, sessions.audit, memory.evidence, settings)
        return sessions

    def marked() -> Iterator[Reduced]:
        for piece in reduce_each(_unread(sources, memory, first_time=True), settings):
            memory.seen.add(piece.rows)
            yield piece

    here = from_reduced(sources, marked(), whole, settings, Sizes())
    with stream(sources, settings, spark=spark) if spark else here as found:
        if found.evidence:
            memory.assume(found.evidence)
        yield found, memory


def update_stored(
    store: Store, sources: Sequence[str], settings: Settings, name: str | None, options: Mapping[str, object]
) -> Added:
    """Update a saved model. A name or options, if given, must be the ones it has."""
    model, memory = store.load(settings)
    if (
        name not in (None, model.name)
        or model.options_type.parse(model.name, asdict(model.options) | dict(options)) != model.options
    ):
        raise NextpageError(
            f"{store.name} holds a {model.name} model, whose method and options an update cannot change: "
            "leave out --model and --set, or learn afresh without --update."
        )
    added = update(model, memory, sources)
    if added.lines:
        store.save(model, memory)
    return added


def update(model: Model, memory: Memory, sources: Sequence[str]) -> Added:
    """Teach a model what these logs hold beyond what it has learned."""
    sources = [name for name in sources if not (Path(name).is_file() and Path(name).stat().st_size == 0)]
    unread, added = _unread(sources, memory) if sources else iter(()), Added()
    for first in unread:
        sessions = memory.advance(_some(first, unread), model.pages.ids)
        assert sessions.audit is not None
        memory.configure(Settings(), model.update(sessions).pages)
        added = Added(added.lines + sessions.audit.lines, added.views + sessions.views)
    return added


def _unread(sources: Sequence[str], memory: Memory, *, first_time: bool = False) -> Iterator[Batch]:
    with ExitStack() as cleanup:
        plan = Plan.of(sources, memory.settings.layout, cleanup)
        offsets = [memory.positions.note(log) for log in plan.logs]
        whole = Plan([log for log, at in zip(plan.logs, offsets, strict=True) if at == 0], plan.layout)
        for log, offset in zip(plan.logs, offsets, strict=True):
            if offset and not first_time and isinstance(log.format, Format):
                with log.file.open() as (content, _):
                    format = skip(content, offset, log.format)
                    for number, block in enumerate(blocks(content, BLOCK)):
                        yield format.parse(block, f"{log.file.path}:{number}:")
                        format = format.after(block)
        plan = plan if first_time else whole  # At first, the reader accounts for files that are copies.
        with progress.task("Reading", plan.size) as advance:
            yield from plan.batches(range(len(plan.logs)), advance)


def _some(first: Batch, rest: Iterator[Batch]) -> Iterator[Batch]:
    """Enough to judge visitors by, and few enough to keep memory bounded."""
    lines = first.tally.lines
    yield first
    while lines < _LINES_AT_ONCE and (batch := next(rest, None)):
        lines += batch.tally.lines
        yield batch
