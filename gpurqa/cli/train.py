"""`gpurqa train`."""

from pathlib import Path
from typing import Annotated

import typer

from gpurqa.cli import model_options, options
from gpurqa.cli.progress import printable, watching


def train(
    data: model_options.Data,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    features: options.Features = None,
    model: model_options.Model = "mlp",
    stages: model_options.Stages = None,
    balanced: model_options.Balanced = False,
    seed: model_options.Seed = 0,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier model.")] = False,
    labels: options.Labels = None,
    classes: options.Classes = None,
    pixel_size: options.PixelSize = None,
    backend: options.Backend = "auto",
) -> None:
    """Train a classifier on labelled objects, and write it to a file."""
    arguments = dict(locals())
    with watching() as progress:
        from gpurqa.classify import training

        trained = training.train(**arguments, progress=progress)
    print(
        f"{printable(str(output))}: {trained.name}, trained on {sum(trained.counts):,} objects in "
        f"{len(trained.classes):,} classes, with {len(trained.columns)} features "
        f"({', '.join(trained.features)})"
    )
