"""The command line: thin commands over the library.

The library is imported only when a command runs, so that `--help` loads no array library.
"""

import atexit
import gc
import io
import logging
import re
import sys
from collections import Counter
from typing import Annotated

import typer
from typer.core import TyperCommand, TyperOption

import gpurqa
from gpurqa._core.threads import collect_garbage_rarely
from gpurqa.cli.cruise import detect, export, extract, predict, status
from gpurqa.cli.doctor import doctor
from gpurqa.cli.labelling import review
from gpurqa.cli.method import demo, inspect, study, sweep
from gpurqa.cli.models import evaluate, train
from gpurqa.cli.progress import with_options

COMMANDS = (
    detect,
    extract,
    review,
    evaluate,
    train,
    predict,
    study,
    inspect,
    sweep,
    export,
    status,
    demo,
    doctor,
)

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


class _Command(TyperCommand):
    """Refuses a repeated option that takes one value, since all but the last would be dropped."""

    def parse_args(self, ctx: typer.Context, args: list[str]) -> list[str]:  # type: ignore[override]
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter(given).items():
            if times > 1 and isinstance(option, TyperOption) and not option.multiple:
                ctx.fail(f"{option.opts[0]} is given {times} times; give it once")
        return super().parse_args(ctx, args)


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return with_options(super().format(record))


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


for _command in COMMANDS:
    app.command(cls=_Command)(_command)


def main() -> None:
    """Run a command. What the library logs goes to standard error, and so do the user's faults."""
    collect_garbage_rarely()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a class's name need not fit the terminal
    log = logging.getLogger("gpurqa")
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        app()
    except (gpurqa.GpurqaError, OSError) as error:
        sys.exit(f"gpurqa: {with_options(str(error))}")
