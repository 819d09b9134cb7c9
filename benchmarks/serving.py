"""`GET /predict` under wrk on loopback, beside the same server answering the same requests with a constant.

The requests are thousands of real histories: the pages before clicks that the model has not learned.
"""

import gzip
import logging
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import NamedTuple

import nextpage
from benchmarks.common import sequences, table
from benchmarks.service import Service, learn, query, until, writing
from benchmarks.updating import AT_ONCE, events

SECONDS, ROUNDS, HISTORIES, LINES_A_SECOND = 2, 3, 20_000, 2_000
_CONNECTIONS, _PAUSE = 32, 4  # Below full load, each connection pauses this many milliseconds on average.
_FLOOD = 3_000_000
_FOLLOW = "site.model", "--follow", "access.log", "--export", "hints", "--save-every", 1

Rows = list[list[object]]

_SCRIPT = """
local requests, at = {}, 0
function init(args)
    for path in io.lines(args[1]) do requests[#requests + 1] = wrk.format("GET", path) end
end
function request() at = at % #requests + 1; return requests[at] end
function done(summary, latency)
    local errors = summary.errors
    print(errors.status + errors.timeout + errors.connect + errors.read + errors.write,
          summary.requests / summary.duration * 1e6, latency:percentile(99) / 1000)
end
"""


class Load(NamedTuple):
    rate: float
    p99: float

    def __str__(self) -> str:
        return f"{self.p99:.1f} ms at {self.rate:,.0f}/s"


def run(data: Path) -> None:
    rates: Rows = []
    tails: Rows = []
    for trial in _a_real_log, _a_large_model:
        with tempfile.TemporaryDirectory() as folder:
            trial(data, Path(folder), rates, tails)
    table(["Model", "/predict a second", "constant a second", "ratio", "p99 at half load"], rates)
    table(["Meanwhile", "p99 at half load"], tails)


def _a_real_log(data: Path, folder: Path, rates: Rows, tails: Rows) -> None:
    with gzip.open(data / "logs" / "nasa-1995-07.log.gz") as file:
        lines = file.readlines()
    earlier, later = lines[: len(lines) // 2], lines[len(lines) // 2 :]
    (folder / "access.log").write_bytes(b"".join(earlier))
    (folder / "later.log").write_bytes(b"".join(later))
    learn(folder / "access.log")
    _prepare(folder, nextpage.read(folder / "later.log"))
    with Service(folder, *_FOLLOW) as service:
        half = _compare("NASA log", folder, service, rates)
        with writing(folder / "access.log", iter(later), LINES_A_SECOND):
            load = _while_changing("snapshot_timestamp_seconds", folder, service, half)
    tails.append([f"Learning {LINES_A_SECOND:,} lines a second of the NASA log, saving and exporting", load])


def _a_large_model(data: Path, folder: Path, rates: Rows, tails: Rows) -> None:
    sessions = sequences(data, "wikispeedia")
    cut = len(sessions) * 4 // 5
    model = nextpage.learn(sessions[:cut])
    model.save(folder / "site.model")
    _prepare(folder, sessions[cut:])
    with Service(folder, "site.model") as service:
        half = _compare("wikispeedia", folder, service, rates)
        model.save(folder / "site.model")
        load = _while_changing("model_timestamp_seconds", folder, service, half)
    tails.append([f"Taking in a new model of {model.nodes:,} nodes", load])

    with (folder / "access.log").open("wb") as log:
        for first in range(0, _FLOOD, AT_ONCE):
            events(first).write_csv(log, include_header=False, quote_style="never")
    with Service(folder, *_FOLLOW) as service:
        until(lambda: service.metric("model_nodes") > 800_000)
        load = _while_changing("snapshot_timestamp_seconds", folder, service, half)
        assert service.metric("lines_total") < _FLOOD
        size = f"{service.metric('model_nodes'):,.0f} nodes"
    tails.append([f"Learning simulated ever-new URLs flat out, pruning and saving {size}", load])


def _while_changing(metric: str, folder: Path, service: Service, rate: float) -> Load:
    """The first run of some seconds in which this metric changes."""
    for _ in range(4):
        before = until(lambda: service.metric(metric))
        load = wrk(folder, service.port, rate, seconds=5)
        if service.metric(metric) != before:
            return load
    raise RuntimeError(f"{metric} stood still under load.")


def wrk(folder: Path, port: int, rate: float | None = None, seconds: int = SECONDS) -> Load:
    """Ask as fast as possible, or at about this rate."""
    pause = f"function delay() return math.random(1, {2 * _PAUSE - 1}) end" if rate else ""
    connections = round(rate * (_PAUSE + 1) / 1000) if rate else _CONNECTIONS
    (folder / "load.lua").write_text(_SCRIPT + pause)
    command = f"wrk -t1 -c{connections} -d{seconds}s -s load.lua http://127.0.0.1:{port} -- paths.txt"
    errors, *figures = subprocess.check_output(command.split(), cwd=folder).splitlines()[-1].split()
    assert errors == b"0", f"{errors.decode()} requests failed"
    return Load(*map(float, figures))


def _prepare(folder: Path, sessions: nextpage.Sessions) -> None:
    histories = [pages[:stop] for pages in sessions for stop in range(1, len(pages))]
    chosen = random.Random(0).sample(histories, min(HISTORIES, len(histories)))
    (folder / "paths.txt").write_text("".join(f"/predict?{query(history)}\n" for history in chosen))


def _compare(name: str, folder: Path, service: Service, rows: Rows) -> float:
    """Add a row to the table, and give half of the full rate."""
    with Service(Path(__file__).parents[1], command=(sys.executable, "-m", __name__)) as constant:
        rounds = [[wrk(folder, each.port).rate for each in (service, constant)] for _ in range(ROUNDS)]
    ours, theirs = map(median, zip(*rounds, strict=True))
    rows.append(
        [name, f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.2f}", wrk(folder, service.port, ours / 2)]
    )
    return ours / 2


def _serve_a_constant() -> None:
    from starlette.applications import Starlette
    from starlette.responses import JSONResponse
    from starlette.routing import Route

    from nextpage.serve import server

    async def constant(request: object) -> JSONResponse:
        return JSONResponse({"predictions": []})

    logging.basicConfig(level=logging.INFO)
    server.run(Starlette(routes=[Route("/predict", constant)]), server.listen("127.0.0.1", 0))


if __name__ == "__main__":
    _serve_a_constant()
