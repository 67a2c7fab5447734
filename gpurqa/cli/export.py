"""`gpurqa export`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from gpurqa.cli import options
from gpurqa.cli.progress import start_no_idle_threads, watching


def _counts(text: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, rich_help_panel="Counts")


def _archive(text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="EcoTaxa")


_OUTPUT = "OUT.csv or OUT.parquet for counts, OUT.png for their plot, OUT.zip for EcoTaxa. May be repeated."
_ANNOTATE = "With --update, set the category of objects that were unjudged when you downloaded them."
_FOLDERS = "Take folder names as validated labels, or ignore them. By default, none is validated."


def export(
    table: Annotated[Path, typer.Argument(metavar="TABLE", help="A table that predict or extract wrote.")],
    output: Annotated[list[Path], typer.Option("--output", "-o", help=_OUTPUT)],
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace earlier exports.")] = False,
    by: Annotated[str, _counts("sample, depth or time.", metavar="WHAT")] = "sample",
    bin: Annotated[
        str | None, _counts("Metres, or a time such as 6h. By default, 10 or 1d.", metavar="WIDTH")
    ] = None,
    skip_novel: Annotated[bool, _counts("Count novel objects in no class.", "--skip-novel")] = False,
    update: Annotated[
        bool, _archive("Add columns to objects in EcoTaxa, without images.", "--update")
    ] = False,
    annotate: Annotated[bool, _archive(_ANNOTATE, "--annotate")] = False,
    features: Annotated[str | None, _archive("Feature sets. By default, the table's or the model's.")] = None,
    source: Annotated[list[Path] | None, _archive("The images or the feature table, if moved.")] = None,
    masks: Annotated[Path | None, _archive("The masks, if features must be measured again.")] = None,
    workers: Annotated[int | None, _archive("Processes that measure them. By default, all cores.")] = None,
    samples: options.Samples = None,
    labels: options.Labels = None,
    classes: options.Classes = None,
    folder_labels: Annotated[
        bool | None, typer.Option(help=_FOLDERS, rich_help_panel="Labels and samples")
    ] = None,
) -> None:
    """Write counts and concentrations by sample, depth or time, their plot, or an archive for EcoTaxa."""
    arguments: dict[str, Any] = dict(locals())
    start_no_idle_threads()
    with watching() as progress:
        from gpurqa.report.export import export

        export(**arguments, progress=progress)
