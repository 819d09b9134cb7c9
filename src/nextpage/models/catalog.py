"""The models by name. This table feeds the command line, the loader, the docs and the conformance suite."""

from collections.abc import Mapping, Sequence
from dataclasses import fields

from nextpage.errors import NextpageError
from nextpage.files import PathLike
from nextpage.models import archive
from nextpage.models.base import Model
from nextpage.models.blend.model import Blend
from nextpage.models.dependency_graph import DependencyGraph
from nextpage.models.lrs import Lrs
from nextpage.models.machines.model import Machines
from nextpage.models.markov import Markov
from nextpage.models.pagerank import PageRank
from nextpage.models.popular import Popular
from nextpage.models.ppm import Ppm
from nextpage.models.selective_markov import SelectiveMarkov
from nextpage.models.wap import Wap
from nextpage.sessions.sessions import Sessions

DEFAULT = "blend"
MODELS: dict[str, type[Model]] = {
    model.name: model
    for model in (
        Blend,
        Popular,
        Markov,
        SelectiveMarkov,
        Ppm,
        Lrs,
        DependencyGraph,
        Wap,
        PageRank,
        Machines,
    )
}


def kind_of(model: str) -> type[Model]:
    if model not in MODELS:
        raise NextpageError(f"There is no model named {model!r}: choose from {', '.join(MODELS)}.")
    return MODELS[model]


def choose(names: Sequence[str], options: Mapping[str, object]) -> list[tuple[str, dict[str, object]]]:
    """Pair each named model, or all, with its options: `ppm.order` is for one, `order` for any with it."""
    chosen: dict[str, dict[str, object]] = {
        name: {} for name in (MODELS if "all" in names else names or [DEFAULT])
    }
    takes = {name: {option.name for option in fields(kind_of(name).options_type)} for name in chosen}
    for key, value in options.items():
        owner, _, option = key.rpartition(".")
        meant = [name for name in chosen if owner.replace("_", "-") in ("", name)]
        if not meant:
            raise NextpageError(f"The option {key} is for a model that was not chosen: add --model {owner}.")
        for name in [name for name in meant if option in takes[name]] or meant:
            chosen[name][option] = value
            kind_of(name).options_type.parse(name, chosen[name])
    return list(chosen.items())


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
