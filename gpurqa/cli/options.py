"""Arguments and options that several commands take. Each is a type to annotate a parameter with."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

_RUNNING = "Running"
_SOURCES = "Labels and samples"
_SEGMENTATION = "Segmentation"
_FRAMES = "Whole frames"
_RECURRENCE = "Recurrence"


def _option(panel: str | None, text: str, *names: str, metavar: str | None = None) -> object:
    return typer.Option(*names, help=text, metavar=metavar, rich_help_panel=panel)


def grid(name: str, text: str) -> object:
    """Make an option that takes the values of a sweep."""
    return _option("Grid", text, name, metavar="VALUES")


counts, archive = partial(_option, "Counts"), partial(_option, "EcoTaxa")

Sources = Annotated[
    list[Path],
    typer.Argument(
        metavar="SOURCE...",
        help="Images, folders, zips, EcoTaxa archives, IFCB bins, FlowCam runs or LOKI hauls.",
    ),
]
Output = Annotated[
    Path, _option(None, "OUT.parquet, a folder that the same command resumes, or OUT.csv.", "--output", "-o")
]
Overwrite = Annotated[bool, _option(None, "Replace an earlier table.", "--overwrite")]
Features = Annotated[
    str | None, _option(None, "Feature sets, with commas: default, deep, paper, all...", metavar="SETS")
]

Backend = Annotated[str, _option(_RUNNING, "auto, cuda, cpu or numpy.", metavar="NAME")]
Workers = Annotated[int | None, _option(_RUNNING, "Processes, of one core each. By default, all cores.")]
Scheduler = Annotated[
    str | None, _option(_RUNNING, "Use the Dask cluster at this address.", metavar="ADDRESS")
]

Labels = Annotated[
    list[Path] | None,
    _option(_SOURCES, "A table of id and class, or IFCB's .mat files. Of several, the later wins."),
]
Classes = Annotated[list[Path] | None, _option(_SOURCES, "A table that renames or merges classes.")]
Samples = Annotated[
    list[Path] | None,
    _option(_SOURCES, "A table of each sample's volume, subsample fraction and pixel size."),
]
FolderLabels = Annotated[
    bool | None,
    _option(_SOURCES, "Whether folders are classes. By default, unless --labels has none of them."),
]
PixelSize = Annotated[float | None, _option(_SOURCES, "The side of a pixel, in µm.")]
Keep = Annotated[
    str | None,
    _option(_SOURCES, "The instrument's own columns to carry through, with commas.", metavar="COLUMNS"),
]

Frames = Annotated[
    bool, _option(_FRAMES, "Each image, TIFF page or video frame is a scene of many organisms.", "--frames")
]
MinSize = Annotated[
    float | None, _option(_FRAMES, "The least equivalent diameter, in pixels. By default, 8.")
]
FrameVolume = Annotated[float | None, _option(_FRAMES, "The water that one frame shows, in ml.")]
KeepStill = Annotated[bool, _option(_FRAMES, "Keep what does not move in a sequence.", "--keep-still")]

Masks = Annotated[Path | None, _option(_SEGMENTATION, "A folder or zip of masks, named as the images are.")]
Background = Annotated[Literal["auto", "dark", "light"], _option(_SEGMENTATION, "What the objects lie on.")]
Threshold = Annotated[
    float | None, _option(_SEGMENTATION, "The grey value that parts object from background.")
]
Footer = Annotated[int | None, _option(_SEGMENTATION, "Rows to cut from the bottom. By default, detected.")]
BitDepth = Annotated[
    int | None, _option(_SEGMENTATION, "The camera's bits, if over 8. By default, found for the run.")
]

M = Annotated[int, _option(_RECURRENCE, "The embedding dimension.", "--m")]
Tau = Annotated[int, _option(_RECURRENCE, "The embedding delay, in outline points.")]
Eps = Annotated[float, _option(_RECURRENCE, "The recurrence threshold.")]
Rate = Annotated[float | None, _option(_RECURRENCE, "A fixed recurrence rate, such as 0.1, in place of eps.")]
Theiler = Annotated[int, _option(_RECURRENCE, "Diagonals left out of lines; 1 is the main one.")]
Lmin = Annotated[int, _option(_RECURRENCE, "The shortest diagonal line.")]
Vmin = Annotated[int, _option(_RECURRENCE, "The shortest vertical line.")]
Zscore = Annotated[bool, _option(_RECURRENCE, "Scale each series to mean 0 and deviation 1.")]
Circular = Annotated[bool, _option(_RECURRENCE, "Let vectors wrap round the end of the series.")]
Norm = Annotated[str, _option(_RECURRENCE, "euclidean, maximum or manhattan.", metavar="NAME")]


Data = Annotated[
    list[Path],
    typer.Argument(metavar="TABLE|SOURCE...", help="Tables that extract wrote, and labelled images."),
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
Repeats = Annotated[int, typer.Option(help="How many times to make the folds afresh.")]
