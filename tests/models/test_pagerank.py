from collections import Counter
from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.models.literal import answer, learn, logs, sessions_of, shares


def links_of(log):
    return Counter((a.lower(), b) for session in log for a, b in pairwise(session) if b.islower())


def textbook_pagerank(links, damping):
    """The stationary shares of a surfer who jumps anywhere when bored or at a dead end."""
    pages = sorted({page for link in links for page in link})
    moves = np.array([[links.get((a, b), 0) for b in pages] for a in pages], float)
    moves[moves.sum(axis=1) == 0] = 1
    moves = damping * moves / moves.sum(axis=1, keepdims=True) + (1 - damping) / len(pages)
    return dict(zip(pages, np.linalg.matrix_power(moves, 500)[0], strict=True))


@given(
    logs,
    st.sampled_from(["local", "global"]),
    st.sampled_from(["weighted", "plain"]),
    st.sampled_from([0.5, 0.85]),
)
def test_agrees_with_the_paper(log, scope, links, damping):
    model = learn(log, "pagerank", scope=scope, links=links, damping=damping)
    for page in "abcde":
        holding = [s for s in log if scope == "global" or any(page in link for link in links_of([s]))]
        graph = links_of(holding) if links == "weighted" else dict.fromkeys(links_of(holding), 1)
        candidates = [target for source, target in graph if source == page]
        ranks = textbook_pagerank(graph, damping) if candidates else {}
        assert answer(model, "z" + page) == shares({target: ranks[target] for target in candidates}, 1e-4)


def test_local_ranks_ignore_what_other_visitors_favour():
    log = ["ab", "ab", "ac", "dc", "ec"]
    assert answer(learn(log, "pagerank", damping=0.6), "a") == shares({"b": 1.4, "c": 1.2})
    assert answer(learn(log, "pagerank", damping=0.6, scope="global"), "a") == shares({"b": 1.4, "c": 2.4})


def test_a_long_session_counts_as_several():
    long, cut = learn(["abacadbdcab"], "pagerank", span=4), learn(["abaca", "adbdc", "cab"], "pagerank")
    for page in "abcd":
        assert answer(long, page) == shares(answer(cut, page))


def test_the_table_is_refitted_once_the_views_have_grown_enough():
    model = learn(["ab"] * 100, "pagerank")
    assert answer(model.update(sessions_of(["cd", "cd"])), "c") == {}
    assert answer(model.update(sessions_of(["cd"])), "c") == {"d": 1}
    assert answer(learn(["ab"] * 100, "pagerank", refit=0).update(sessions_of(["cd"])), "c") == {"d": 1}


@given(logs, logs)
def test_merging_equals_learning_at_once(first, second):
    merged, whole = (
        learn(first, "pagerank").merge(learn(second, "pagerank")),
        learn(first + second, "pagerank"),
    )
    for page in "abcde":
        assert answer(merged, page) == answer(whole, page)


def test_a_large_update_always_refits():
    model = learn(["ab"], "pagerank", refit=10**6)
    assert answer(model.update(sessions_of(["cd"] * 4999)), "c") == {}
    assert answer(model.update(sessions_of(["cd"] * 5000)), "c") == {"d": 1}
