"""The arguments that several commands share for choosing or naming a model."""

from pathlib import Path
from typing import Annotated

import typer

from nextpage.errors import NextpageError

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file made by `nextpage learn`.")]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Set an option of the model. Repeatable."),
]


def options_of(assignments: list[str] | None) -> dict[str, str]:
    options = {}
    for assignment in assignments or ():
        key, equals, value = assignment.partition("=")
        if not equals:
            raise NextpageError(f"--set takes KEY=VALUE, as in --set order=3, not {assignment!r}.")
        options[key.strip().lower().replace("-", "_")] = value.strip()
    return options
