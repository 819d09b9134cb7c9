import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import nextpage
from nextpage.models.pruning import STEP
from tests.models.literal import answer, histories, learn, logs, sessions_of, shares

TABLE_1 = ["abcf", "abcea", "abcf", "abcea", "abcea", "bca", "fbce", "bca", "fbfb", "fbfb", "fbfb"]


def algorithm_1(log, history, m, alpha, order=8, support=1):
    """A node of the WAP-tree is a start of a session."""
    tree = Counter(s[: at + 1].lower() for s in log for at in range(len(s)) if s[at].islower())
    q = Counter()
    for child, f in tree.items():
        node, before, weight, step = child[:-1], history[-order:], 0, 1
        while node and before and node[-1] == before[-1]:
            node, before, weight, step = node[:-1], before[:-1], weight + step, step * alpha
        if f >= support:
            q[child[-1]] += f / (f + m) * weight
    return q


def test_the_papers_example():
    model = learn(TABLE_1, "wap", m=3, alpha=2)
    assert [page for page, _ in model.predict(list("abc"))] == ["e", "f", "a"]
    assert answer(model, "abc") == shares({"e": 4.25, "f": 2.8, "a": 1.2}, 1e-9)
    assert model.nodes == 15


def test_minimum_support_silences_rare_sequences():
    model = learn(TABLE_1, "wap", m=3, support=3)
    assert answer(model, "abc") == {"e": 1}
    assert answer(learn(TABLE_1, "wap", support=4), "abc") == {}


@given(logs, st.sampled_from([0, 3, 50]), st.sampled_from([0, 0.5, 2]), st.integers(1, 9), st.integers(1, 3))
def test_agrees_with_algorithm_1(log, m, alpha, order, support):
    model = learn(log, "wap", m=m, alpha=alpha, order=order, support=support)
    for history in histories(log):
        assert answer(model, history) == shares(algorithm_1(log, history, m, alpha, order, support))


@pytest.mark.parametrize("top", [1, 10, 60])
def test_a_short_list_is_exact_among_many_candidates(top):
    rng = random.Random(0)
    pages = [chr(0x4E00 + page) for page in range(150)]
    log = [[*rng.choices("ab", k=3), rng.choice(pages[: rng.choice([9, 150])])] for _ in range(1500)]
    model = nextpage.learn(nextpage.Sessions.from_lists(log), "wap")
    for history in map(list, ["a", "ba", "abb", "baab"]):
        assert model.predict(history, top=top) == model.predict(history, top=1000)[:top]


@given(logs, logs)
def test_updating_and_merging_equal_learning_at_once(first, second):
    whole = learn(first + second, "wap")
    updated = learn(first, "wap").update(sessions_of(second))
    merged = learn(first, "wap").merge(learn(second, "wap"))
    for history in histories(first + second):
        assert answer(updated, history) == answer(merged, history) == answer(whole, history)


def test_a_large_tree_opens_with_the_same_votes(tmp_path):
    rng = random.Random(0)
    model = learn(["".join(rng.choices("abcdefgh", k=12)) for _ in range(3000)], "wap")
    model.save(tmp_path / "site.model")
    assert model.nodes > STEP and answer(nextpage.load(tmp_path / "site.model"), "ab") == answer(model, "ab")


def test_a_tree_past_its_limit_learns_no_more():
    model = learn(["abcdefgh"], "wap", limit=20)
    for grow in (lambda: model.update(sessions_of(["ax"])), lambda: model.merge(model)):
        with pytest.raises(nextpage.NextpageError, match="past 20 nodes"):
            grow()
    assert answer(model, "a") == {"b": 1}
