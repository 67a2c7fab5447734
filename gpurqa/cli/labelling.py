"""The command that opens the labelling page."""

import signal
from pathlib import Path
from typing import Annotated

import typer

import gpurqa


def review(
    table: Annotated[Path, typer.Argument(metavar="TABLE", help="A table that extract or predict wrote.")],
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", metavar="LABELS.csv", help="The labels. An existing file is carried on."
        ),
    ],
    model: Annotated[Path | None, typer.Option(help="A model whose predictions are suggested.")] = None,
    browser: Annotated[bool, typer.Option(help="Open the page, besides printing its link.")] = True,
    port: Annotated[int, typer.Option(help="The port on this machine. By default, any free one.")] = 0,
    source: Annotated[
        list[Path] | None, typer.Option(help="The images or the feature table, if moved.")
    ] = None,
    folder_labels: Annotated[
        bool, typer.Option("--folder-labels", help="A person sorted the images, so their folders are labels.")
    ] = False,
    folders: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Show no page, and write the labelled images into class folders."),
    ] = None,
) -> None:
    """See, label and correct a table's objects, in a page in your browser."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    gpurqa.review(
        table,
        output,
        model=model,
        browser=browser,
        port=port,
        source=source,
        folder_labels=folder_labels,
        folders=folders,
    )
