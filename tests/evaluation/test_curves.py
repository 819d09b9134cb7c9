import sys

import polars as pl
import pytest

from nextpage import Sessions
from nextpage.evaluation import curves
from nextpage.evaluation.scores import evaluate


@pytest.fixture
def log(tmp_path):
    (tmp_path / "visits.txt").write_text("/ /a\n/ /a\n/ /a\n/ /b\n" * 50)
    return "visits.txt"


def test_hits_are_split_by_rank_and_add_up_by_length():
    replay = evaluate(Sessions.from_lists([["/", page] for page in "aaab" * 50]), "markov").replay
    assert curves.by_rank(replay).y.tolist() == [0.75, 0.25] + [0] * 8
    assert curves.by_length(replay).y.tolist() == [0.75] + [1] * 9


def test_curves_over_time_show_learning_and_a_change():
    sessions = Sessions.from_lists([["a", "b"]] * 1000 + [[f"c{n}", f"d{n}"] for n in range(1000)])
    *_, hits, nodes = curves.charts(sessions, [evaluate(sessions, "ppm", nodes=1000)])
    assert hits.lines["ppm"].y.tolist() == [0.8] + [1] * 9 + [0] * 10
    assert nodes.lines["ppm"].y[[0, 10]].tolist() == [0, 3]
    assert 500 < nodes.lines["ppm"].y[-1] <= 1000


def test_evaluate_writes_curves_as_data_and_as_pictures(cli, log, tmp_path):
    files = [word for name in ("c.csv", "c.png", "c.svg") for word in ("--curves", name)]
    assert "markov" in cli("evaluate", log, "--model", "markov", "--model", "ppm", *files).stdout
    points = pl.read_csv(tmp_path / "c.csv")
    assert points.select("curve", "model").n_unique() == 8
    assert points.filter(curve="hits by rank", model="ppm", x=2)["y"].item() == 0.25
    assert (tmp_path / "c.png").read_bytes().startswith(b"\x89PNG")
    assert "page views seen" in (tmp_path / "c.svg").read_text()


def test_an_unknown_format_is_refused_before_reading(cli):
    assert ".png" in cli("evaluate", "missing.log", "--curves", "c.gif", code=1).stderr


def test_a_picture_without_matplotlib_names_the_extra(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    monkeypatch.delitem(sys.modules, "nextpage.evaluation.picture", raising=False)
    assert "pip install '.[plots]'" in cli("evaluate", "missing.log", "--curves", "c.png", code=1).stderr
