"""LRS, the dependency graph and selective Markov, each against its definition."""

import math
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nextpage import Sessions
from nextpage.models.catalog import kind_of
from tests.models.literal import (
    answer,
    followers,
    histories,
    learn,
    logs,
    longest_match,
    runs,
    sessions_of,
    shares,
)


def longest_repeating(log, threshold):
    counts, found = runs(log, 9), set()
    for session in log:
        spans = [
            (a, b) for b in range(len(session) + 1) for a in range(b) if counts[session[a:b]] > threshold
        ]
        found |= {session[a:b] for a, b in spans if sum(c <= a and b <= d for c, d in spans) == 1}
    return found


def test_lrs_forgets_what_was_seen_once():
    log = ["abc", "abc", "abd", "xbe", "xbe"]
    assert longest_repeating(log, 1) == {"abc", "ab", "xbe"}
    assert answer(learn(log, "lrs"), "ab") == {"c": 2 / 3}
    assert answer(learn(log, "lrs"), "zb") == {"c": 2 / 5, "e": 2 / 5}


def test_lrs_matches_through_a_return():
    assert answer(learn(["abAc", "abAc", "ad", "ad", "ad"], "lrs"), "aba") == {"c": 1}


@given(logs, st.integers(0, 3))
def test_lrs_holds_the_longest_repeating_runs_and_their_parts(log, threshold):
    log = [session.lower() for session in log]
    counts = runs(log, 9)
    kept = {run: counts[run] for run in runs(longest_repeating(log, threshold), 9)}
    model = learn(log, "lrs", threshold=threshold)
    for history in histories(log):
        assert answer(model, history) == longest_match(kept, counts, history)


def test_the_dependency_graph_looks_ahead():
    assert answer(learn(["abc", "adc"], "dependency-graph", window=2), "a") == {
        "c": 0.5,
        "b": 0.25,
        "d": 0.25,
    }


@given(logs, st.integers(1, 5))
def test_an_arc_weighs_the_views_after_which_its_page_came_in_time(log, window):
    model = learn(log, "dependency-graph", window=window)
    for page in "abcde":
        arcs = Counter()
        for session in log:
            for at in (at for at in range(len(session)) if session[at].lower() == page):
                ahead = session[at + 1 : at + 1 + window]
                firsts = {ahead[ahead.lower().index(later)] for later in ahead.lower()}
                arcs.update(later for later in firsts if later.islower() and later != page)
        assert answer(model, page) == shares(arcs)


def check_states(log, earned, **options):
    model, counts = learn(log, "selective-markov", **options), runs(log, 4)
    kept = {run: count for run, count in counts.items() if len(run) <= 2 or earned(run[:-1])}
    for history in histories(log):
        assert answer(model, history) == longest_match(kept, counts, history)


@given(logs, st.integers(1, 4))
def test_support_pruning_keeps_frequent_states(log, support):
    counts = runs(log, 4)
    check_states(log, lambda state: sum(followers(counts, state).values()) >= support, support=support)


@given(logs, st.sampled_from([(0.5, 0.67449), (0.95, 1.95996)]))
def test_confidence_pruning_keeps_states_with_a_clear_favourite(log, level_and_z):
    counts, (level, z) = runs(log, 4), level_and_z

    def earned(state):
        seen = sorted(followers(counts, state).values(), reverse=True)
        first, second = (count / sum(seen) for count in [*seen, 0][:2])
        return first - z * math.sqrt(first * (1 - first) / sum(seen)) > second

    check_states(log, earned, pruning="confidence", confidence=level)


@given(st.lists(st.text("aaabbcA", min_size=3, max_size=12), min_size=10, max_size=30))
def test_error_pruning_keeps_states_that_beat_their_shorter_ones(log):
    training = runs([session for at, session in enumerate(log) if at % 5 != 4], 4)
    held_out, first_seen = runs(log[4::5], 4), "".join(log).lower().index

    def hits(state, guesser):
        seen = followers(training, guesser)
        return held_out[state + min(seen, key=lambda page: (-seen[page], first_seen(page)))] if seen else 0

    def earned(state):
        return all(hits(state, state) > hits(state, state[start:]) for start in range(1, len(state)))

    check_states(log, earned, pruning="error")


@pytest.mark.parametrize("name", ["wap", "pagerank", "ppm", "lrs", "dependency-graph", "selective-markov"])
def test_an_empty_history_gets_the_usual_first_pages(name):
    assert list(answer(learn(["ac", "ac", "bc", "bc", "bc"], name), "")) == ["b", "a"]


@pytest.mark.parametrize("name", ["lrs", "selective-markov", "pagerank"])
def test_the_earlier_periods_of_a_large_log_are_not_forgotten(name):
    earlier = Sessions.from_lists([["/", "/a", "/b"], ["/a", "/c"]] * 4000)
    later = Sessions.from_lists([["/", "/c"]] * 500)
    counted = kind_of(name)().count(earlier).update(later)
    updated = kind_of(name)().update(earlier).update(later)
    assert {page for page, _ in counted.predict(["/a"])} == {"/b", "/c"}
    assert counted.predict(["/"]) == updated.predict(["/"])


@pytest.mark.parametrize("name", ["lrs", "selective-markov", "pagerank"])
def test_past_their_limit_they_keep_and_fit_the_latest_sessions(name, tmp_path):
    model = learn(["ab"] * 5000 + ["ac"] * 30 + ["ad"] * 20, name, views=101)
    assert answer(model, "a") == answer(learn(["ac"] * 30 + ["ad"] * 20, name), "a")
    model.save(tmp_path / "site.model")
    assert (tmp_path / "site.model").stat().st_size < 10_000
    assert answer(model.update(sessions_of(["ae" * 100])), "a") == {"e": 1}
