"""What the server and its keeper tell each other, as pickles over a private pipe."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from nextpage.prefetch.options import Options
from nextpage.sessions.settings import Settings


@dataclass(frozen=True)
class Job:
    model: Path
    logs: tuple[str, ...]
    """To follow. With none, the model's file is watched."""
    export: Path | None
    save_every: float
    settings: Settings
    options: Options


class Learning(NamedTuple):
    """Totals since the keeper started, and how well the latest clicks were predicted."""

    lines: int
    views: int
    clicks: int
    hits_at_1: int
    hits_at_3: int
    rolling_clicks: int
    accuracy_at_1: float
    accuracy_at_3: float
    saved_at: float | None


@dataclass(frozen=True)
class Status:
    problems: dict[str, str] = field(default_factory=dict)
    """For each of the `PARTS` that is failing, why, in words that strangers may see."""
    learning: Learning | None = None
    prefetching: bool = True
    """False once the owner has run `export --off` on the export folder."""


PARTS = ("model", "log", "snapshot", "export", "keeper")
