import random

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import nextpage
from nextpage import Sessions, simulation
from nextpage.counting.store import NONE
from nextpage.evaluation.replay import frozen
from nextpage.models.machines.machine import ANY, INITIAL
from tests.models.literal import answer, histories, learn, logs, sessions_of


def automaton(slots):
    """A machine as the paper defines it: its transitions, and its states' labels."""
    transitions = {
        (slot["source"], slot["request"]): slot["target"]
        for slot in slots[slots["request"] != NONE]
        if slots["request"][slot["target"]] == slot["request"]
    }
    return transitions, dict(enumerate(slots["label"].tolist()))


def outputs(machine, requests):
    (transitions, labels), state = machine, INITIAL
    yield labels[state]
    for request in requests:
        state = transitions.get((state, request), transitions.get((ANY, request)))
        yield labels.get(state, NONE)


def survivors(model):
    return model.population.ranked[: model.options.population].tolist()


def top_1(model, sessions):
    replay = frozen(model, sessions, 1)
    return replay.hit[replay.clicked].mean()


@given(logs, st.sampled_from([16, 64]))
def test_the_fittest_machine_predicts(log, states):
    model = learn(log * 30, "machines", states=states, mutation=0.5)
    best = automaton(model.best)
    assert model.population.fitness[survivors(model)[0]] == model.population.fitness.max()
    for history in ["", *histories(log)]:
        *_, label = outputs(best, model.encode(list(history)))
        assert list(answer(model, history)) == ([] if label == NONE else [model.pages.urls[label]])


@given(logs)
def test_a_generation_runs_every_machine_and_keeps_the_best(log):
    model = learn(log * 10, "machines", states=64)
    population = model.population
    for session in log[:5]:
        parents = {at: (automaton(population.slots[at]), population.fitness[at]) for at in survivors(model)}
        model.update(sessions_of([session]))
        requests = model.encode(list(session.lower()))
        for at, (machine, fitness) in parents.items():
            cases = zip(outputs(machine, requests), requests, session, strict=False)
            hits = sum(guess == request and view.islower() for guess, request, view in cases)
            assert automaton(population.slots[at]) == machine
            assert np.isclose(population.fitness[at], 0.95 * fitness + hits)
        assert (np.diff(population.fitness[population.ranked]) <= 0).all()


def test_without_mutation_nothing_is_learned():
    assert learn(["abc"] * 200, "machines", mutation=0).nodes == 0


def test_the_initial_state_predicts_the_first_page():
    assert list(answer(learn(["abc"] * 200, "machines"), "")) == ["a"]


def test_a_view_that_is_only_context_is_never_a_label():
    model = learn(["aBc"] * 300, "machines")
    assert (answer(model, "a"), list(answer(model, "ab"))) == ({}, ["c"])


def test_split_states_remember_what_a_first_order_chain_cannot():
    rng = random.Random(0)
    model = learn(rng.choices(["axyb", "cxyd"], k=5000), "machines")
    assert (list(answer(model, "axy")), list(answer(model, "cxy"))) == (["b"], ["d"])


def test_a_transition_can_be_redirected_into_a_loop():
    rng = random.Random(0)
    log = ["xy" * rng.randrange(2, 9) + "z" for _ in range(3000)]
    slots = learn(log, "machines", mutation=0.5).best
    assert ((slots["request"] != NONE) & (slots["target"] != np.arange(len(slots)))).any()


def test_a_seed_fixes_the_population_however_the_sessions_arrive():
    sessions = simulation.sessions(simulation.Site(), 600)
    whole, other = (nextpage.learn(sessions, "machines", seed=seed) for seed in (1, 2))
    pieces = nextpage.learn(sessions[:0], "machines", seed=1)
    for start in range(0, 600, 7):
        pieces.update(sessions[start : start + 7])
    assert (pieces.population.slots == whole.population.slots).all()
    assert (other.best != whole.best).any()


def test_copying_only_changed_blocks_equals_copying_all():
    sessions = simulation.sessions(simulation.Site(), 300)
    thorough = nextpage.learn(sessions[:0], "machines", states=256)
    for at in range(300):
        thorough.population.stamps[:] = -1 - np.arange(16)[:, None]
        thorough.update(sessions[at : at + 1])
    assert (
        thorough.population.slots == nextpage.learn(sessions, "machines", states=256).population.slots
    ).all()


def test_a_full_machine_drops_idle_states_for_busy_ones():
    log = [[f"/once/{visit}", f"/only/{visit}", "/", "/docs"] for visit in range(2000)]
    model = nextpage.learn(Sessions.from_lists(log), "machines", states=64)
    assert 32 < model.nodes <= 64
    assert model.predict(["/"])[0].page == "/docs"


def test_follows_a_redesign_sooner_than_a_markov_chain():
    sessions = simulation.sessions(simulation.Site(), 7000, redesign_at=5000)
    machines, markov = (nextpage.learn(sessions[:6000], name) for name in ("machines", "markov"))
    assert top_1(machines, sessions[6000:]) > 1.2 * top_1(markov, sessions[6000:])
