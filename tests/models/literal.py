"""What the tests of the published methods share. In a session, a capital is a view that is only context."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import strategies as st

import nextpage

logs = st.lists(st.text("aaabbbccdeAB", min_size=1, max_size=9), min_size=1, max_size=25)


def sessions_of(log):
    sessions = nextpage.Sessions.from_lists([list(session.lower()) for session in log])
    return replace(sessions, context_only=np.array([page.isupper() for page in "".join(log)], bool))


def learn(log, name, **options):
    return nextpage.learn(sessions_of(log), name, **options)


def answer(model, history):
    return dict(model.predict(list(history), top=1000))


def histories(log):
    """Each start of a session, each also after an unknown page, and one that may be new."""
    starts = {session.lower()[:stop] for session in log for stop in range(1, len(session) + 1)}
    return sorted({*starts, *("z" + start for start in starts), "edcba"})


def shares(scores, tolerance=1e-6):
    total = sum(scores.values())
    return pytest.approx({page: score / total for page, score in scores.items() if score}, abs=tolerance)


def runs(log, longest):
    """How often each run of pages was seen to end in a counted view."""
    return Counter(
        session[start:stop].lower()
        for session in log
        for stop in range(1, len(session) + 1)
        for start in range(max(0, stop - longest), stop)
        if session[stop - 1].islower()
    )


def followers(counts, context):
    return {run[-1]: count for run, count in counts.items() if run[:-1] == context}


def longest_match(kept, counts, history):
    """What is kept of the longest context that has anything, as shares of all that followed it."""
    for start in range(len(history)):
        if found := followers(kept, history[start:]):
            total = sum(followers(counts, history[start:]).values())
            return pytest.approx({page: count / total for page, count in found.items()})
    return {}
