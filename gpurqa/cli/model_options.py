"""The argument and options of the commands that fit a model."""

from pathlib import Path
from typing import Annotated

import typer

Data = Annotated[
    list[Path],
    typer.Argument(metavar="TABLE|SOURCE...", help="A table that extract wrote, or labelled images."),
]
Model = Annotated[
    str, typer.Option(metavar="NAME", help="mlp, svm, shrunk-lda, staged, or lda (the paper's method).")
]
Stages = Annotated[
    str | None,
    typer.Option(metavar="paper|FILE", help="The groups and features of staged. By default it finds them."),
]
Balanced = Annotated[
    bool, typer.Option("--balanced", help="Give all classes the same prior, in place of their proportions.")
]
Seed = Annotated[int, typer.Option(help="The same seed gives the same result.")]
Folds = Annotated[str, typer.Option(metavar="K|loo", help="Folds, or loo to leave one object out.")]
Repeats = Annotated[int, typer.Option(help="How many times to deal the folds afresh.")]
