"""The command line: a thin file per command. Each imports what is heavy only when it runs."""

import os
import signal
import sys
from importlib import import_module
from typing import Annotated

import typer

from nextpage.cli import output
from nextpage.errors import NextpageError

COMMANDS: list[str] = [
    "demo",
    "learn",
    "predict",
    "evaluate",
    "sessions",
    "paths",
    "rules",
    "report",
    "export",
    "check",
    "serve",
]

app = typer.Typer(
    add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False
)
for name in COMMANDS:
    app.command(name)(getattr(import_module(f"nextpage.cli.{name}"), name))


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("nextpage"))
        raise typer.Exit


@app.callback()
def nextpage(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Learn from a web site's own logs where visitors go next."""


def main() -> None:
    """Run a command. This is the one place where an error becomes an exit code."""
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))  # So that clean-up runs.
    output.attach()
    try:
        code = app(prog_name="nextpage", standalone_mode=False)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = 128 + signal.SIGPIPE
    except typer.TyperException as error:
        output.note(error.format_message())
        code = 2
    except (NextpageError, OSError) as error:
        output.note(f"Error: {error}")
        code = 1
    sys.exit(code)
