"""The papers' own experiments, and recovery after a site changes. Redraws the plots of docs/methods.md."""

import math
import statistics
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

import nextpage
from benchmarks.common import sequences, table
from nextpage import simulation
from nextpage.counting.store import NONE
from nextpage.evaluation import curves
from nextpage.evaluation.curves import Chart, Line
from nextpage.evaluation.picture import draw
from nextpage.evaluation.replay import online
from nextpage.evaluation.scores import evaluate, score
from nextpage.models.catalog import MODELS

IMAGES = Path(__file__).parents[1] / "docs" / "images"
SEEDS = range(5)

PRUNED = {
    "PPM-5": ("ppm", {}),
    "LRS": ("lrs", {}),
    "CCBP": ("ppm", {"pruning": "ccbp"}),
    "CCBP, sparing the root": ("ppm", {"pruning": "ccbp", "spare_root": 1}),
    "PPBP": ("ppm", {"pruning": "ppbp"}),
    "Budget of 5,000": ("ppm", {"nodes": 5000}),
}
LAST_PRUNING = 60_050  # Due at 60,000 page views of `nasa`, and done by the end of that session.

CHANGE, BEFORE, AFTER = 5000, 1500, 8000
"""In sessions: when the links change, how many before that give the earlier rate, and how many follow."""
WINDOW = 500


def run(data: Path) -> None:
    IMAGES.mkdir(exist_ok=True)
    nasa = sequences(data, "nasa")
    wap_tree(sequences(data, "msweb"))
    pagerank(nasa, data / "logs" / "nasa-1995-07.log.gz")
    pruning(nasa)
    baselines(nasa)
    machines(nasa)
    recoveries()


def wap_tree(msweb: nextpage.Sessions) -> None:
    results = {f"support {n}": evaluate(msweb, "wap", m=50, alpha=2, support=n) for n in (1, 10, 100)}
    rows = [
        [name, *percents(s.applicability, *(hits / s.applicability for hits in s.hits.values()))]
        for name, s in results.items()
    ]
    table(["WAP-tree on msweb", "applicability", "precision, top 1", "top 3", "top 10"], rows)
    charts = []
    for x, curve in (("length of list", curves.by_length), ("rank", curves.by_rank)):
        lines = {name: curve(s.replay) for name, s in results.items()}
        precision = {name: Line(at, hits / results[name].applicability) for name, (at, hits) in lines.items()}
        charts.append(Chart(x, "precision", precision))
    draw(charts, IMAGES / "wap.png")


def pagerank(nasa: nextpage.Sessions, log: Path) -> None:
    """The paper drops sessions of one page, and learns from 85% of the rest."""
    fixed, adaptive = (nextpage.read(log, adaptive=adaptive) for adaptive in (False, True))
    rows = []
    for name, sessions, train, links in (
        ("`nasa`, 80/20", nasa, 0.8, "weighted"),
        ("`nasa`, 80/20, plain links", nasa, 0.8, "plain"),
        ("log cut at 30 minutes, 85/15", fixed[fixed.lengths > 1], 0.85, "weighted"),
        ("log cut adaptively, 85/15", adaptive[adaptive.lengths > 1], 0.85, "weighted"),
    ):
        both = [
            evaluate(sessions, "pagerank", train=train, scope=s, links=links) for s in ("global", "local")
        ]
        rows.append([name, f"{len(sessions):,}", *percents(*(s.hits[top] for s in both for top in (1, 3)))])
    table(["PageRank", "sessions", "global, top 1", "global, top 3", "local, top 1", "local, top 3"], rows)


def pruning(nasa: nextpage.Sessions) -> None:
    """Each session is predicted and then learned, from the first on."""
    rows, nodes, precision, hit_rate = [], {}, {}, {}
    for name, (kind, options) in PRUNED.items():
        model = MODELS[kind](**options)
        replay = online(model, nasa)
        started = time.process_time()
        nextpage.learn(nasa, kind, **options)
        spent, scores = time.process_time() - started, score(model, replay)
        sizes = f"{replay.nodes[np.searchsorted(replay.view, LAST_PRUNING)]:,}", f"{replay.nodes.max():,}"
        rows.append([name, *sizes, *percents(scores.precision, scores.hit_rate), f"{spent * 1000:.0f} ms"])
        answered = replay.ranking.page[:, 0] != NONE
        nodes[name] = curves.growth(replay, 500)
        precision[name] = curves.by_views(replay, replay.clicked & answered)
        hit_rate[name] = curves.by_views(replay, replay.clicked)
    table(
        ["Online on nasa", "nodes at 60,000 views", "at most", "precision", "hit rate", "CPU to learn"], rows
    )
    seen = "page views seen"
    small = {name: line for name, line in nodes.items() if line.y[-1] < nodes["PPM-5"].y[-1] / 2}
    draw(
        [
            Chart(seen, "nodes", nodes, shares=False),
            Chart(seen, "nodes, the smaller models", small, shares=False),
            Chart(seen, "precision", precision),
            Chart(seen, "hit rate", hit_rate),
        ],
        IMAGES / "pruning.png",
    )


def baselines(nasa: nextpage.Sessions) -> None:
    results = {name: evaluate(nasa, name) for name in MODELS}
    draw(curves.charts(nasa, list(results.values())), IMAGES / "curves.png")
    for criterion in ("confidence", "error"):
        results[f"selective-markov, {criterion}"] = evaluate(nasa, "selective-markov", pruning=criterion)
    table(
        ["Frozen on nasa", "top 1", "top 3", "top 10", "nodes"],
        [[name, *percents(*s.hits.values()), f"{s.nodes:,}"] for name, s in sorted(results.items())],
    )


def machines(nasa: nextpage.Sessions) -> None:
    rows = []
    for name, train, seeds in (("the last 20%", 0.8, SEEDS), ("all, from empty", 0, SEEDS[:2])):
        markov = evaluate(nasa, "markov", online=True, train=train).hits[1]
        hits = [evaluate(nasa, "machines", online=True, train=train, seed=seed).hits[1] for seed in seeds]
        rows.append(
            [name, len(seeds), *percents(markov, np.mean(hits), np.mean(hits) / markov, min(hits) / markov)]
        )
    table(["Top 1, online on nasa", "seeds", "markov", "machines", "share of markov", "worst seed"], rows)


class Recovery(NamedTuple):
    sessions: float
    """Needed to regain 90% of the earlier top-1 rate: the median over the seeds. Infinite if it never is."""
    each: list[float]
    curve: Line
    """The top-1 rate over all seeds, for each hundred sessions from the change."""


def recovery(model_name: str) -> Recovery:
    """Replay simulated sites whose links change. A rate is regained once it holds for `WINDOW` sessions."""
    each, totals = [], np.zeros((2, BEFORE + AFTER))
    for seed in SEEDS:
        sessions = simulation.sessions(simulation.Site(seed), CHANGE + AFTER, seed=seed, redesign_at=CHANGE)
        model = nextpage.learn(sessions[: CHANGE - BEFORE], model_name)
        replay = online(model, sessions[CHANGE - BEFORE :], 1, steps=(BEFORE + AFTER) // 10)
        tally = np.array(
            [np.bincount(replay.session, w, BEFORE + AFTER) for w in (replay.hit[:, 0], replay.clicked)]
        )
        earlier = np.divide(*tally[:, :BEFORE].sum(axis=1))
        ahead = np.divide(*(np.convolve(row[BEFORE:], np.ones(WINDOW), "valid") for row in tally))
        each.append(min(np.flatnonzero(ahead >= 0.9 * earlier).tolist(), default=math.inf))
        totals += tally
    rate = np.divide(*totals.reshape(2, -1, 100).sum(axis=2))
    return Recovery(statistics.median(each), each, Line(np.arange(50 - BEFORE, AFTER, 100), rate))


def recoveries() -> None:
    results = {name: recovery(name) for name in ("markov", "machines", "blend")}
    table(
        ["Simulated change of links", "sessions to recover", "each seed"],
        [[name, waited(r.sessions), " / ".join(map(waited, r.each))] for name, r in results.items()],
    )
    lines = {name: result.curve for name, result in results.items()}
    draw(
        [Chart("sessions since the links changed (simulated)", "hits at top 1", lines)],
        IMAGES / "recovery.png",
    )


def waited(sessions: float) -> str:
    return f"{sessions:,}" if math.isfinite(sessions) else f"over {AFTER - WINDOW:,}"


def percents(*shares: float) -> list[str]:
    return [f"{share:.1%}" for share in shares]
