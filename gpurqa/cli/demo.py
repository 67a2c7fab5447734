"""`gpurqa demo`."""

from pathlib import Path
from typing import Annotated

import typer

from gpurqa.cli import options
from gpurqa.cli.progress import conclude, start_no_idle_threads, watching
from gpurqa.cli.study import describe


def demo(
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A folder. By default, a new temporary one.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier demo.")] = False,
    backend: options.Backend = "auto",
) -> None:
    """Draw the paper's five shapes, measure them, and study how well they classify."""
    start_no_idle_threads()
    from gpurqa._core.backends import resolve

    backend = resolve(backend)  # before anything is written, which a second try would have to overwrite
    print("Drawing and measuring 50 each of five shapes.", flush=True)
    with watching() as progress:
        from gpurqa.report import demo as shapes
        from gpurqa.report.combinations import PAPER_SHAPES

        folder, summary, result = shapes.demo(output, overwrite=overwrite, backend=backend, progress=progress)
    conclude(summary)
    print(f"\n{describe(result, folder, PAPER_SHAPES)}")
