from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from nextpage.cli import output
from nextpage.cli.modelling import Assignments, options_of
from nextpage.cli.reading import Logs, reads_logs
from nextpage.sessions.settings import Settings

if TYPE_CHECKING:
    from nextpage.evaluation.scores import Scores


@reads_logs
def learn(
    logs: Logs,
    settings: Settings,
    out: Annotated[Path, Option("-o", "--output", metavar="FILE", help="Where to save the model.")],
    model: Annotated[str | None, Option(metavar="NAME", help="The method. [default: blend]")] = None,
    assignments: Assignments = None,
) -> None:
    """Learn where visitors go next, and save the model."""
    from nextpage.evaluation.trial import learn_with_trial
    from nextpage.models.catalog import DEFAULT, kind_of
    from nextpage.sessions.read import read

    learner = kind_of(model or DEFAULT)(**options_of(assignments))
    sessions = read(logs, settings)
    scores = learn_with_trial(learner, sessions)
    learner.save(out)
    lines = f"Read {sessions.audit.lines:,} lines and kept" if sessions.audit else "Kept"
    output.say(
        f"{lines} {sessions.views:,} page views: {len(sessions):,} visits to {len(sessions.pages):,} pages."
    )
    output.say(verdict(scores))
    output.say(f"Saved the {learner.name} model to {out}.")


def verdict(scores: "Scores | None") -> str:
    if scores is None:
        return "There are too few clicks to tell how often the model is right. It needs a longer log."
    low, high = scores.interval[3]
    return (
        f"On {scores.cases:,} later clicks that it had not seen, its first guess was right {scores.hits[1]:.0%} "
        f"of the time, and one of its first three {scores.hits[3]:.0%} (likely {low:.0%} to {high:.0%})."
    )
