import math
import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import nextpage
from nextpage import Sessions
from nextpage.counting.store import ROOT, ROOTS
from tests.models.literal import answer, followers, histories, learn, logs, longest_match, runs, sessions_of

FIGURE_1 = ["abcde", "abca", "cacd", "bcd", "adab"]


def paths(model):
    """The count of each path from the root."""
    rows, names = model.tree.rows(), {ROOT: ""}
    for at, row in enumerate(rows[ROOTS:], ROOTS):
        if row["parent"] in names:
            names[at] = names[row["parent"]] + model.pages.urls[row["page"]]
    return {name: rows["count"][at] for at, name in names.items() if rows["count"][at]}


def path_probability(tree, views, path):
    weights = [views, *(tree[path[:stop]] for stop in range(1, len(path) + 1))]
    return math.prod(weights[at + 1] / weights[at] for at in range(len(path)))


def test_the_papers_tree():
    tree = paths(learn(FIGURE_1, "ppm"))
    assert (tree["a"], tree["ab"], tree["abc"]) == (6, 3, 2)
    assert path_probability(tree, 20, "abc") == pytest.approx(2 / 20)


def test_the_papers_pruning_by_path_probability():
    model = learn(FIGURE_1, "ppm", pruning="ppbp", tp=0.09, every=20)
    assert paths(model) == {
        "a": 6,
        "ab": 3,
        "abc": 2,
        "b": 4,
        "bc": 3,
        "bcd": 2,
        "c": 5,
        "ca": 2,
        "cd": 3,
        "d": 4,
    }
    assert model.nodes == 10
    assert not model.knows("e")


def test_the_papers_pruning_by_child_count_breaks_its_tie_at_random():
    trees = [paths(learn(FIGURE_1, "ppm", pruning="ccbp", tc=2, every=20, seed=seed)) for seed in range(10)]
    assert all(followers(tree, "") == {"a": 6, "c": 5} for tree in trees)
    assert {"".join(sorted(followers(tree, "a"))) for tree in trees} == {"bc", "bd"}
    assert all(("ada" in tree) == ("ad" in tree) for tree in trees)


@given(logs, st.integers(1, 5))
def test_the_longest_match_predicts(log, order):
    model, counts = learn(log, "ppm", order=order), runs(log, order + 1)
    assert paths(model) == counts
    for history in histories(log):
        assert answer(model, history) == longest_match(counts, counts, history)


@given(logs, st.sampled_from([0.0123, 0.0567, 0.2345]), st.integers(1, 40))
def test_path_probability_pruning_agrees_with_the_paper(log, tp, every):
    log, tree, views = [session.lower() for session in log], Counter(), 0
    for session in log:
        tree += runs([session], 6)
        views += len(session)
        if views // every > (views - len(session)) // every:
            tree = Counter({path: n for path, n in tree.items() if path_probability(tree, views, path) >= tp})
    assert paths(learn(log, "ppm", pruning="ppbp", tp=tp, every=every)) == tree


@given(logs, st.integers(1, 3), st.booleans())
def test_child_count_pruning_keeps_each_nodes_heaviest_children(log, tc, spare_root):
    log = [session.lower() for session in log]
    full = runs(log, 6)
    tree = paths(learn(log, "ppm", pruning="ccbp", tc=tc, spare_root=spare_root, every=len("".join(log))))
    assert tree.items() <= full.items()
    for node in ["", *tree]:
        heaviest = sorted(followers(full, node).values(), reverse=True)[
            : None if spare_root and not node else tc
        ]
        assert sorted(followers(tree, node).values(), reverse=True) == heaviest


def test_pruning_keeps_its_schedule_across_updates_and_saves(tmp_path):
    options = {"pruning": "ppbp", "tp": 0.05, "every": 17}
    learn([], "ppm", **options).save(tmp_path / "model")
    for session in FIGURE_1 * 3:
        nextpage.load(tmp_path / "model").update(sessions_of([session])).save(tmp_path / "model")
    assert paths(nextpage.load(tmp_path / "model")) == paths(learn(FIGURE_1 * 3, "ppm", **options))


def test_a_budget_keeps_the_most_counted_paths():
    rng = random.Random(0)
    log = ["".join(rng.choices("aaabbcde", k=8)) for _ in range(200)]
    tree, full = paths(learn(log, "ppm", nodes=100)), runs(log, 6)
    assert 80 <= len(tree) <= 100
    assert min(tree.values()) >= max(count for path, count in full.items() if path not in tree)


def test_a_budget_bounds_nodes_and_pages_for_ever():
    model = learn([], "ppm", nodes=200)
    for day in range(50):
        model.update(Sessions.from_lists([["/", "/docs", f"/once/{day}/{visit}"] for visit in range(40)]))
        assert model.nodes <= 200
        assert len(model.pages) <= 200
    assert model.predict(["/"]) == [("/docs", 1)]
