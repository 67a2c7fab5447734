"""The command line: thin commands over the library.

A command imports the library inside its function, so that `--help` loads no array library.
"""

import io
import logging
import sys
from importlib import import_module
from typing import Annotated

import typer

import gpurqa

COMMANDS: tuple[str, ...] = (
    "detect",
    "extract",
    "evaluate",
    "train",
    "predict",
    "study",
    "inspect",
    "sweep",
    "export",
    "status",
    "demo",
    "doctor",
)
"""Each is a module here, with a function of the same name."""

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"gpurqa {gpurqa.__version__}")
        raise typer.Exit


@app.callback()
def _overview(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Turn plankton images into features and classes, on CPUs and GPUs."""


for _name in COMMANDS:
    app.command(_name)(getattr(import_module(f"gpurqa.cli.{_name}"), _name))


def main() -> None:
    """Run a command. What the library logs goes to standard error, and so do the user's faults."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a class's name need not fit the terminal
    log = logging.getLogger("gpurqa")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    try:
        app()
    except (gpurqa.GpurqaError, OSError) as error:
        sys.exit(f"gpurqa: {error}")
