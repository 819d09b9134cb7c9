"""`GET /predict` under wrk on loopback, beside the same server answering the same requests with a constant.

Each request is a different history: the pages before some click, in sessions that the model has not learned.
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
from benchmarks.common import table
from benchmarks.service import Service, learn, query, until, writing

SECONDS, ROUNDS, HISTORIES, LINES_A_SECOND = 2, 3, 20_000, 2_000
_CONNECTIONS, _PAUSE = 32, 4  # Below full load, each connection pauses this many milliseconds on average.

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
    rates, tails = [], []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with gzip.open(data / "logs" / "nasa-1995-07.log.gz") as file:
            lines = file.readlines()
        (folder / "access.log").write_bytes(b"".join(lines[: len(lines) // 2]))
        (folder / "later.log").write_bytes(b"".join(lines[len(lines) // 2 :]))
        learn(folder / "access.log")
        _prepare(folder, list(nextpage.read(folder / "later.log")))
        options = "--follow", "access.log", "--export", "hints", "--save-every", 1
        with Service(folder, "site.model", *options) as service:
            half = _compare("NASA log", folder, service, rates)
            with writing(folder / "access.log", iter(lines[len(lines) // 2 :]), LINES_A_SECOND):
                saved = until(lambda: service.metric("snapshot_timestamp_seconds"))
                load = wrk(folder, service.port, half, seconds=6)
                assert service.metric("snapshot_timestamp_seconds") > saved
            tails.append(
                [f"Learning {LINES_A_SECOND:,} lines a second, saving and exporting (NASA log)", load]
            )

        with gzip.open(data / "sequences" / "wikispeedia.txt.gz", "rt", encoding="utf-8") as file:
            sessions = [line.split() for line in file]
        cut = len(sessions) * 4 // 5
        model = nextpage.learn(nextpage.Sessions.from_lists(sessions[:cut]))
        model.save(folder / "site.model")
        _prepare(folder, sessions[cut:])
        with Service(folder, "site.model") as service:
            half = _compare("wikispeedia", folder, service, rates)
            arrived = service.metric("model_timestamp_seconds")
            model.save(folder / "site.model")
            load = wrk(folder, service.port, half, seconds=6)
            assert service.metric("model_timestamp_seconds") > arrived
            tails.append([f"Taking in a new model of {model.nodes:,} nodes (wikispeedia)", load])
    table(["Model", "/predict a second", "constant a second", "ratio", "p99 at half load"], rates)
    table(["Meanwhile", "p99 at half load"], tails)


def wrk(folder: Path, port: int, rate: float | None = None, seconds: int = SECONDS) -> Load:
    """Ask as fast as possible, or at about this rate."""
    pause = f"function delay() return math.random(1, {2 * _PAUSE - 1}) end" if rate else ""
    connections = round(rate * (_PAUSE + 0.5) / 1000) if rate else _CONNECTIONS
    (folder / "load.lua").write_text(_SCRIPT + pause)
    command = f"wrk -t1 -c{connections} -d{seconds}s -s load.lua http://127.0.0.1:{port} -- paths.txt"
    errors, *figures = subprocess.check_output(command.split(), cwd=folder).splitlines()[-1].split()
    assert errors == b"0", f"{errors.decode()} requests failed"
    return Load(*map(float, figures))


def _prepare(folder: Path, sessions: list[list[str]]) -> None:
    histories = [pages[:stop] for pages in sessions for stop in range(1, len(pages))]
    chosen = random.Random(0).sample(histories, min(HISTORIES, len(histories)))
    (folder / "paths.txt").write_text("".join(f"/predict?{query(history)}\n" for history in chosen))


def _compare(name: str, folder: Path, service: Service, rows: list[list[object]]) -> float:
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
