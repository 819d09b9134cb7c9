"""The models by name. This table feeds the command line, the loader, the docs and the conformance suite."""

from nextpage.errors import NextpageError
from nextpage.files import PathLike
from nextpage.models import archive
from nextpage.models.base import Model
from nextpage.models.markov import Markov
from nextpage.models.popular import Popular
from nextpage.sessions.sessions import Sessions

DEFAULT = "markov"
MODELS: dict[str, type[Model]] = {
    model.name: model
    for model in (
        Popular,
        Markov,
    )
}


def kind_of(model: str) -> type[Model]:
    if model not in MODELS:
        raise NextpageError(f"There is no model named {model!r}: choose from {', '.join(MODELS)}.")
    return MODELS[model]


def learn(sessions: Sessions, model: str = DEFAULT, **options: object) -> Model:
    """Make a model and teach it these sessions.

    >>> model = learn(Sessions.from_lists([["/", "/docs"]]), model="markov")
    >>> model.predict(["/"])
    [Prediction(page='/docs', probability=1.0)]
    """
    return kind_of(model)(**options).update(sessions)


def load(path: PathLike) -> Model:
    """Open a file written by `Model.save`."""
    header, pages, state = archive.read(path)
    return kind_of(header["model"]).restore(header, pages, state)
