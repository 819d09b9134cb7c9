"""What every model in the catalog must do. There are no exemptions."""

import random
from dataclasses import replace

import numpy as np
import pytest

import nextpage
from nextpage import NextpageError, Sessions
from nextpage.models.catalog import MODELS

HISTORIES = [[], ["/hub"], ["/a", "/hub"], ["/unknown"], ["/unknown", "/hub"], ["/b", "/c"] * 200, ["/goal"]]


def visits(count, seed=0):
    """Random walks with one planted truth: /hub leads to /goal, which is also the most viewed page."""
    rng = random.Random(seed)
    walks = [rng.sample(["/a", "/b", "/c", "/d", "/e", "/f"], rng.randrange(3)) for _ in range(count)]
    return [[*walk, "/hub", "/goal"] if rng.random() < 0.9 else [*walk, "/goal"] for walk in walks]


def answers(model):
    return [(model.predict(history, top=5), model.exit_probability(history)) for history in HISTORIES]


def counts(model):
    urls = model.pages.urls
    return {(urls[a], urls[b]): count for a, b, count in zip(*model.links(), strict=True)}


@pytest.fixture(params=MODELS)
def name(request):
    return request.param


@pytest.fixture
def model(name):
    return nextpage.learn(Sessions.from_lists(visits(300)), name)


def test_finds_the_planted_page(model):
    assert model.predict(["/hub"], top=1)[0].page == "/goal"


def test_knows_where_visitors_leave(model):
    assert model.exit_probability(["/hub", "/goal"]) > 0.9
    assert model.exit_probability(["/hub"]) < 0.1


@pytest.mark.parametrize("top", [1, 3, 100])
def test_answers_are_ranked_distinct_probabilities(model, top):
    for history in HISTORIES:
        predictions = model.predict(history, top=top)
        chances = [prediction.probability for prediction in predictions]
        assert len({prediction.page for prediction in predictions}) == len(predictions) <= top
        assert chances == sorted(chances, reverse=True)
        assert all(chance > 0 for chance in chances)
        assert sum(chances) <= 1 + 1e-6
        assert 0 <= model.exit_probability(history) <= 1


def test_a_shorter_list_starts_the_longer_one(model):
    for history in HISTORIES:
        assert model.predict(history, top=100)[:2] == model.predict(history, top=2)


def test_many_at_once_equal_one_at_a_time(model):
    assert list(model.predict_many(HISTORIES, top=4)) == [model.predict(h, top=4) for h in HISTORIES]
    assert list(model.predict_many([])) == []


def test_predicting_changes_nothing(name, model):
    answers(model)
    more = Sessions.from_lists(visits(50, seed=1))
    untouched = nextpage.learn(Sessions.from_lists(visits(300)), name)
    assert answers(model.update(more)) == answers(untouched.update(more))


def test_an_empty_model_abstains_and_can_learn(name, tmp_path):
    nextpage.learn(Sessions.from_lists([]), name).save(tmp_path / "empty.model")
    model = nextpage.load(tmp_path / "empty.model")
    assert model.predict([]) == model.predict(["/hub"]) == []
    assert model.update(Sessions.from_lists(visits(300))).predict(["/hub"])[0].page == "/goal"


def test_learning_in_pieces_counts_the_same(name, model):
    pieces = MODELS[name]()
    for start in range(0, 300, 7):
        pieces.update(Sessions.from_lists(visits(300)[start : start + 7]))
    assert counts(pieces) == counts(model)
    assert pieces.predict(["/hub"])[0].page == "/goal"


def test_new_pages_are_learned(model):
    model.update(Sessions.from_lists([["/new", "/newer"]] * 1000 + [["/newer"]]))
    assert model.predict(["/new"])[0].page == "/newer"


def test_a_saved_model_answers_and_learns_as_before(model, tmp_path):
    model.save(tmp_path / "site.model")
    loaded = nextpage.load(tmp_path / "site.model")
    assert answers(loaded) == answers(model)
    more = Sessions.from_lists(visits(50, seed=1))
    assert answers(loaded.update(more)) == answers(model.update(more))


def test_context_is_never_counted(name):
    sessions = Sessions.from_lists([["/list", "/item", "/list", "/other"]] * 100)
    model = nextpage.learn(replace(sessions, context_only=np.tile([False, False, True, False], 100)), name)
    assert counts(model) == {("/list", "/item"): 100, ("/list", "/other"): 100}


def test_a_session_cut_off_is_no_exit(name):
    sessions = Sessions.from_lists([["/a", "/b", "/c"]] * 50 + [["/a", "/b"]] * 200)
    model = nextpage.learn(replace(sessions, ended=np.arange(250) < 50), name)
    assert model.exit_probability(["/a", "/b"]) < 0.1


def test_merging_adds_counts_or_is_refused(name, model):
    first, second = (
        nextpage.learn(Sessions.from_lists(v), name) for v in (visits(300)[100:], visits(300)[:100])
    )
    if not model.mergeable:
        with pytest.raises(NextpageError, match="order of all sessions"):
            first.merge(second)
        return
    assert counts(first.merge(second)) == counts(model)
    assert first.predict(["/hub"])[0].page == "/goal"


def test_bad_arguments_are_named(name, model):
    for call, cause in [
        (lambda: model.predict("/hub"), "list of pages"),
        (lambda: model.predict([3]), "string"),
        (lambda: model.predict(["/hub"], top=0), "top must be"),
        (lambda: model.update([["/hub"]]), "from_lists"),
        (lambda: MODELS[name](colour="red"), "no option 'colour'"),
    ]:
        with pytest.raises(NextpageError, match=cause):
            call()
