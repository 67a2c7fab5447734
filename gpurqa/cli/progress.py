"""Showing a run: its progress, how it stops, and its closing summary."""

import logging
import os
import re
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from gpurqa.pipeline import Progress, Summary

log = logging.getLogger("gpurqa")

LOG_SECONDS = 10
"""The time between lines of progress, where there is no terminal."""
Report = Callable[["Progress"], None]


def start_no_idle_threads() -> None:
    """Keep linear algebra to one thread, as a run works in processes. Call it before importing NumPy."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@contextmanager
def watching() -> Iterator[Report]:
    """Give a run's `progress` function. Meanwhile SIGTERM, like Ctrl-C, stops the run in good order."""
    stopped_by = signal.SIGINT

    def stop(number: int, _: object) -> None:
        nonlocal stopped_by
        stopped_by = signal.Signals(number)
        raise KeyboardInterrupt

    earlier = signal.signal(signal.SIGTERM, stop)
    try:
        with _bar() if sys.stderr.isatty() else _lines() as report:
            yield report
    except KeyboardInterrupt:
        raise typer.Exit(128 + stopped_by) from None
    finally:
        signal.signal(signal.SIGTERM, earlier)


def conclude(summary: "Summary") -> None:
    """Print a run's closing summary, and exit with 1 if most of its rows failed."""
    from gpurqa.pipeline import describe_statuses

    lines = [f"{summary.output}: {describe_statuses(summary.statuses)}"]
    lines += [f"  {status}, such as {example}" for status, example in summary.examples.items()]
    lines += map(with_options, summary.notes)
    if summary.reused:
        lines.append(f"Kept {summary.reused:,} rows from an earlier run.")
    if summary.backends:
        used = " and ".join(sorted(summary.backends))
        lines.append(
            f"Made {summary.rows - summary.reused:,} rows in {summary.seconds:.1f} s, on the {used} back end."
        )
    if summary.statuses["read_error"]:
        lines.append("Some files could not be read. Check the disk, and run again to retry them.")
    for line in lines:
        print(printable(line))
    if summary.mostly_failed:
        sys.exit("gpurqa: most objects could not be measured; the status column says why")


def with_options(message: str) -> str:
    """Spell the Python arguments that a message names as options: `backend='cpu'` becomes --backend cpu."""

    def option(found: re.Match[str]) -> str:
        name, value = found[1].replace("_", "-"), found[2].strip("'")
        return (
            f"--no-{name}"
            if value == "False"
            else f"--{name}"
            if value in ("", "True")
            else f"--{name} {value}"
        )

    return re.sub(r"`(\w+)=([^`]*)`", option, message)


def printable(text: str) -> str:
    """Spell as escapes the characters that a terminal would act on."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


@contextmanager
def _lines() -> Iterator[Report]:
    start = last = time.monotonic()

    def report(progress: "Progress") -> None:
        nonlocal last
        if (now := time.monotonic()) - last >= LOG_SECONDS:
            total = f" of {progress.listed:,}" if progress.listing_ended else ""
            rate = (progress.rows - progress.reused) / (now - start)
            log.info("%s%s objects done, %s a second", f"{progress.rows:,}", total, f"{rate:,.0f}")
            last = now

    yield report


@contextmanager
def _bar() -> Iterator[Report]:
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeElapsedColumn(),
        bars.TimeRemainingColumn(),
    )
    handlers = [each for each in log.handlers if type(each) is logging.StreamHandler]
    with bars.Progress("Objects", *columns, console=Console(stderr=True), transient=True) as bar:
        # While the bar is up, sys.stderr prints above it.
        streams = [handler.setStream(sys.stderr) for handler in handlers]
        task = bar.add_task("", total=None)
        try:
            yield lambda now: bar.update(
                task, completed=now.rows, total=now.listed if now.listing_ended else None
            )
        finally:
            for handler, stream in zip(handlers, streams, strict=True):
                handler.setStream(stream or handler.stream)
