"""`gpurqa sweep`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gpurqa.cli import model_options, options
from gpurqa.cli.progress import printable, start_no_idle_threads, watching

if TYPE_CHECKING:
    from gpurqa.report.sweeping import Sweep


def _values(name: str, text: str) -> Any:
    return typer.Option(name, help=text, metavar="VALUES", rich_help_panel="Grid")


def sweep(
    source: options.Sources,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="A folder for sweep.html, tables and plots.")
    ],
    m: Annotated[
        str, _values("--m", "Embedding dimensions, with commas or as a range: 2-10.")
    ] = "2,4,6,8,10",
    tau: Annotated[str, _values("--tau", "Embedding delays.")] = "1,2,4,6,10",
    eps: Annotated[str | None, _values("--eps", "Thresholds. By default, 0.5,1,2,3.")] = None,
    rate: Annotated[str | None, _values("--rate", "Fixed recurrence rates in place of eps: 0.1,0.3.")] = None,
    folds: Annotated[int, typer.Option(help="Folds, from 3 to 20.")] = 5,
    seed: model_options.Seed = 0,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier sweep.")] = False,
    backend: options.Backend = "auto",
    workers: Annotated[
        int | None, typer.Option(help="Cores to use. By default, all.", rich_help_panel="Running")
    ] = None,
    labels: options.Labels = None,
    classes: options.Classes = None,
    samples: options.Samples = None,
    masks: options.Masks = None,
    background: options.Background = "auto",
    threshold: options.Threshold = None,
    footer: options.Footer = None,
    theiler: options.Theiler = 1,
    lmin: options.Lmin = 2,
    vmin: options.Vmin = 2,
    zscore: options.Zscore = True,
    circular: options.Circular = True,
    norm: options.Norm = "euclidean",
) -> None:
    """Score a grid of m, tau and eps on labelled images, by cross-validated LDA."""
    arguments: dict[str, Any] = dict(locals())
    start_no_idle_threads()
    with watching() as progress:
        from gpurqa.report import sweeping

        result = sweeping.sweep(**arguments, progress=progress)
    print(describe(result, output))


def describe(result: "Sweep", folder: Path) -> str:
    """Lay out the best settings, and what the eyes add, for a terminal."""
    from gpurqa.report.combinations import BASELINE, title
    from gpurqa.report.tuning.page import PAGE

    rows, grid = result.labelled.rows, result.grid
    lines = [
        f"{len(grid.settings):,} settings, on {len(rows.y):,} objects in {len(rows.classes):,} classes",
        f"{'Features':22}{'Best setting':30}{'Accuracy':>12}  Top of the grid",
    ]
    for name, best in result.best.to_dict("index").items():
        setting = "" if name == BASELINE else " ".join(f"--{axis} {best[axis]:g}" for axis in grid.axes)
        nested = f"{best['nested_accuracy']:.1%} ± {100 * best['nested_accuracy_sd']:.1f}"
        lines.append(f"{title(str(name)):22}{setting:30}{nested:>12}{best['grid_accuracy']:17.1%}")
    gains = (f"{100 * gain:+z.1f} at {value:g}" for value, gain in result.eye_gain["mean_gain"].items())
    lines += [
        "Accuracy is on folds that did not choose the setting. The top of the grid is optimistic.",
        f"Mean points gained from the eyes, by {grid.threshold}: {', '.join(gains)}",
        printable(f"Report: {folder / PAGE}"),
    ]
    return "\n".join(lines)
