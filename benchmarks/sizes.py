"""Every command, library call and model, on simulated inputs of three sizes and three odd shapes.

Usual is a log of 200,000 lines, and tiny a hundredth of that. The shapes are a million distinct pages in 1.2
million views, ten sessions of 20,000 views each, and the usual log in 4,000 files.
"""

import shutil
import subprocess
import tempfile
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import chdir, closing
from pathlib import Path

import numpy as np
import polars as pl

import nextpage
from benchmarks.common import NEXTPAGE, process_costs, process_seconds, seconds, table
from benchmarks.service import Service
from nextpage import PathCounts, Sessions
from nextpage.models.catalog import MODELS, kind_of
from nextpage.simulation import Site, write_log

USUAL, PAGES, FILES, HISTORIES = 200_000, 1_000_000, 4000, 2000
COMMANDS = (
    "sessions LOG",
    "learn LOG -o site.model",
    "learn LOG -o site.model --update",
    "predict site.model /",
    "export site.model -o hints",
    "evaluate LOG",
    "paths LOG",
    "paths LOG --counts site.paths",
    "rules LOG",
    "report LOG",
)

Column = dict[str, str]


def run(data: Path) -> None:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        logs = _logs()
        _first_runs(logs["Tiny"])
        _columns("Seconds (MiB at the peak)", _commands, logs)
        del logs["Many files"]  # Its sessions are the usual ones.
        sessions = {label: nextpage.read(log) for label, log in logs.items()}
        _columns("Seconds", _calls, sessions)
        _columns(
            "Learn s / save and load s / one more session ms / `predict` µs / in a batch µs",
            _models,
            sessions,
        )


def _columns(title: str, measure: Callable[..., Column], inputs: Mapping[str, object]) -> None:
    measure(inputs["Tiny"])  # So that nothing has to compile.
    columns = [measure(given) for given in inputs.values()]
    table([title, *inputs], zip(columns[0], *map(dict.values, columns), strict=True))


def _first_runs(log: Path) -> None:
    """From a read-only copy of the package, with a cache folder that each command finds empty."""
    copy = shutil.copytree(Path(nextpage.__file__).parent, Path("installed", "nextpage")).parent.resolve()
    subprocess.run(["chmod", "-R", "a-w", copy], check=True)
    rows = []
    for command in (
        "--help",
        "sessions LOG",
        "paths LOG",
        "learn LOG -o first.model",
        "predict first.model /",
    ):
        with tempfile.TemporaryDirectory() as cache:
            words = ["env", f"PYTHONPATH={copy}", f"XDG_CACHE_HOME={cache}", *_words(command, log)]
            rows.append([f"`{command}`", *(f"{process_seconds(*words, runs=1):.2f}" for _ in range(2))])
    table(["Seconds on the tiny log, installed read-only", "First run", "Second run"], rows)


def _words(command: str, log: Path) -> list[object]:
    return [*NEXTPAGE, *(log.resolve() if word == "LOG" else word for word in command.split())]


def _commands(log: Path) -> Column:
    commands = {command: _words(command, log) for command in COMMANDS}
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        costs = {command: process_costs(*words) for command, words in commands.items()}
        service = Service(Path(), "site.model")
        with closing(service):
            serving = seconds(service.wait, 1)
    column = {f"`{command}`": f"{elapsed:.1f} ({peak:,})" for command, (elapsed, _, peak) in costs.items()}
    return column | {"`serve site.model`, until it listens": f"{serving:.1f}"}


def _calls(sessions: Sessions) -> Column:
    """Those that no command above times."""
    lists, counts = list(sessions), PathCounts.of(sessions)
    calls = {
        "list(sessions)": lambda: list(sessions),
        "Sessions.from_lists": lambda: Sessions.from_lists(lists),
        "sessions.to_frame": sessions.to_frame,
        "PathCounts.of": lambda: PathCounts.of(sessions),
        "counts + counts": lambda: counts + counts,
        "paths(counts)": lambda: nextpage.paths(counts),
        "paths(sessions, by='entry')": lambda: nextpage.paths(sessions, by="entry", top=20),
        "paths(counts, start='*1*')": lambda: nextpage.paths(counts, start="*1*"),
        "evaluate(sessions, 'markov', online=True)": lambda: nextpage.evaluate(
            sessions, "markov", online=True
        ),
    }
    return {f"`{name}`": f"{seconds(call, 1):.2f}" for name, call in calls.items()}


def _models(sessions: Sessions) -> Column:
    return {f"`{name}`": _model(name, sessions) for name in MODELS}


def _model(name: str, sessions: Sessions) -> str:
    model, visits = kind_of(name)(), list(sessions[-HISTORIES:])
    histories = [visits[number % len(visits)][:50] for number in range(HISTORIES)]
    learn = seconds(lambda: model.update(sessions), 1)
    keep = seconds(lambda: (model.save("kept.model"), nextpage.load("kept.model")), 1)
    more = seconds(lambda: model.update(Sessions.from_lists(histories[:1])))
    each = seconds(lambda: deque(map(model.predict, histories), 0), 1) / HISTORIES
    batch = seconds(lambda: model.predict_many(histories)) / HISTORIES
    return f"{learn:.2f} / {keep:.2f} / {more * 1e3:.1f} / {each * 1e6:.0f} / {batch * 1e6:.1f}"


def _logs() -> dict[str, Path]:
    for name, lines in (("tiny", USUAL // 100), ("usual", USUAL), ("large", 10 * USUAL)):
        write_log(Site(pages=2000), name, lines=lines)

    lines = Path("usual").read_text().splitlines(keepends=True)
    Path("files").mkdir()
    for number in range(FILES):
        Path("files", f"{number}.log").write_text("".join(lines[number * USUAL // FILES :][: USUAL // FILES]))

    # Every sixth view is of one of fifty sections, and each of the others is of a page of its own.
    view, random = pl.int_range(PAGES * 6 // 5), np.random.default_rng(0)
    section, item = pl.format("/section/{}", view.shuffle(0) % 50), pl.format("/item/{}", view)
    page = pl.when(view % 6 == 0).then(section).otherwise(item)
    pl.select(visitor=view // 6, time=1_700_000_000 + 5 * view, page=page).write_csv("pages.csv")

    walks = random.zipf(1.3, (10, USUAL // 10)) % 2000
    Path("long").write_text("".join(" ".join(f"/{page}" for page in walk) + "\n" for walk in walks))
    names = {
        "Tiny": "tiny",
        "Usual": "usual",
        "Ten times": "large",
        "A million pages": "pages.csv",
        "Long sessions": "long",
        "Many files": "files",
    }
    return {label: Path(name) for label, name in names.items()}
