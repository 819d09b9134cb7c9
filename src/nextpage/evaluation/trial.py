"""Learning everything, with a pause on the way to see how well the model does on sessions it has not met."""

from nextpage.evaluation.replay import frozen
from nextpage.evaluation.scores import Scores, score
from nextpage.evaluation.split import TRAIN_SHARE, narrowed, overhang, split
from nextpage.models.base import Model
from nextpage.sessions.sessions import Sessions

MIN_CASES = 50
"""With fewer, a hit rate would be mostly luck."""
_MOST_SESSIONS = 10_000


def learn_with_trial(model: Model, sessions: Sessions) -> Scores | None:
    """Teach a model all these sessions, and give its scores on the last ones, or None if they are too few."""
    share = max(TRAIN_SHARE, 1 - _MOST_SESSIONS / max(1, len(sessions)))
    earlier, later = split(sessions, share)
    later = narrowed(later)
    replay = frozen(model.update(earlier), later)
    scores = score(model, replay) if replay.clicked.sum() >= MIN_CASES else None
    model.update(narrowed(overhang(sessions, share))).update(later)
    return scores
