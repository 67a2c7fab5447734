"""`gpurqa inspect`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from gpurqa.cli import model_options, options
from gpurqa.cli.progress import printable


def inspect(
    source: options.Sources,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A .png, .pdf or .svg file. By default, NAME-inspect.png here."),
    ] = None,
    id: Annotated[str | None, typer.Option(help="Draw only the object with this id or file name.")] = None,
    count: Annotated[int, typer.Option(help="The objects on a contact sheet, drawn at random.")] = 48,
    seed: model_options.Seed = 0,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier picture.")] = False,
    masks: options.Masks = None,
    background: options.Background = "auto",
    threshold: options.Threshold = None,
    footer: options.Footer = None,
    m: options.M = 6,
    tau: options.Tau = 6,
    eps: options.Eps = 3.0,
    rate: options.Rate = None,
    theiler: options.Theiler = 1,
    lmin: options.Lmin = 2,
    vmin: options.Vmin = 2,
    zscore: options.Zscore = True,
    circular: options.Circular = True,
    norm: options.Norm = "euclidean",
) -> None:
    """Draw one object's way through the method, or a contact sheet of a source's outlines."""
    output = output or Path(f"{(Path(id) if id else source[0].absolute()).stem}-inspect.png")
    arguments: dict[str, Any] = dict(locals())
    from gpurqa.report import inspection

    inspection.inspect(**arguments)
    print(printable(f"Picture: {output}"))
