"""A follower to be killed. Importing this loads the kernels, so that forked copies start at once."""

import nextpage
from nextpage.live.follower import Follower, Stats

sessions = nextpage.Sessions.from_lists([["/", "/docs"]])
model = nextpage.learn(sessions, "markov")
Stats().score(model, sessions)
model.tree.from_rows(model.tree.rows())


def follow(model, log, ready):
    with Follower(model, [log]) as follower:
        ready.set()
        while True:
            follower.step()
            follower.save()
