"""The commands that show the method at work: study, demo, sweep and inspect."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

import gpurqa
from gpurqa.cli import options
from gpurqa.cli.progress import conclude, printable, start_no_idle_threads, watching


def study(
    data: options.Data,
    output: Annotated[Path, typer.Option("--output", "-o", help="A folder for report.html and CSV tables.")],
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier study.")] = False,
    folds: options.Folds = "5",
    repeats: options.Repeats = 1,
    seed: options.Seed = 0,
    labels: options.Labels = None,
    classes: options.Classes = None,
    folder_labels: options.FolderLabels = None,
    backend: options.Backend = "auto",
) -> None:
    """Compare the paper's four combinations of features by LDA, and write a report."""
    start_no_idle_threads()
    with watching() as progress:
        result = gpurqa.study(
            data,
            output,
            overwrite=overwrite,
            folds=folds,
            repeats=repeats,
            seed=seed,
            labels=labels,
            classes=classes,
            folder_labels=folder_labels,
            backend=backend,
            progress=progress,
        )
    print(_describe_study(result, output))


def _describe_study(result: "gpurqa.Study", folder: Path, paper: Mapping[str, float] | None = None) -> str:
    """Lay out a study's accuracies for a terminal, beside the paper's if given."""
    from gpurqa.analysis import STUDY_PAGE
    from gpurqa.features.combinations import title

    rows = next(iter(result.evaluations.values())).labelled.rows
    lines = [
        f"LDA on {len(rows.y):,} objects in {len(rows.classes):,} classes",
        f"{'Features':22}Cross-validated  Training set" + "  Paper (training set)" * bool(paper),
    ]
    for name, each in result.evaluations.items():
        spread = "" if each.accuracy_sd is None else f" ± {100 * each.accuracy_sd:.1f}"
        figures = f"{f'{each.accuracy:.1%}{spread}':>15}{each.training_accuracy:14.1%}"
        lines.append(f"{title(name):22}{figures}" + (f"{paper[name]:22.1%}" if paper else ""))
    if spread:
        lines.append("± is the standard deviation between folds. Training-set accuracy is optimistic.")
    return "\n".join([*lines, printable(f"Report: {folder / STUDY_PAGE}")])


def demo(
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A folder. By default, a new temporary one.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier demo.")] = False,
    backend: options.Backend = "auto",
) -> None:
    """Draw the paper's five shapes, measure them, and study how well they classify."""
    start_no_idle_threads()
    print("Drawing and measuring 50 each of five shapes.", flush=True)
    with watching() as progress:
        from gpurqa import analysis
        from gpurqa.features.combinations import PAPER_SHAPES

        folder, summary, result = analysis.demo(output, overwrite, backend, progress)
    conclude(summary)
    print(f"\n{_describe_study(result, folder, PAPER_SHAPES)}")


def sweep(
    source: options.Sources,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="A folder for sweep.html, tables and plots.")
    ],
    m: Annotated[
        str, options.grid("--m", "Embedding dimensions, with commas or as a range: 2-10.")
    ] = "2,4,6,8,10",
    tau: Annotated[str, options.grid("--tau", "Embedding delays.")] = "1,2,4,6,10",
    eps: Annotated[str | None, options.grid("--eps", "Thresholds. By default, 0.5,1,2,3.")] = None,
    rate: Annotated[
        str | None, options.grid("--rate", "Fixed recurrence rates in place of eps: 0.1,0.3.")
    ] = None,
    folds: Annotated[int, typer.Option(help="Folds, from 3 to 20.")] = 5,
    seed: options.Seed = 0,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier sweep.")] = False,
    backend: options.Backend = "auto",
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    labels: options.Labels = None,
    classes: options.Classes = None,
    folder_labels: options.FolderLabels = None,
    samples: options.Samples = None,
    masks: options.Masks = None,
    background: options.Background = "auto",
    threshold: options.Threshold = None,
    footer: options.Footer = None,
    bit_depth: options.BitDepth = None,
    theiler: options.Theiler = 1,
    lmin: options.Lmin = 2,
    vmin: options.Vmin = 2,
    zscore: options.Zscore = True,
    circular: options.Circular = True,
    norm: options.Norm = "euclidean",
) -> None:
    """Score a grid of m, tau and eps on labelled images, by cross-validated LDA."""
    start_no_idle_threads()
    with watching() as progress:
        result = gpurqa.sweep(
            source,
            output,
            m=m,
            tau=tau,
            eps=eps,
            rate=rate,
            folds=folds,
            seed=seed,
            overwrite=overwrite,
            backend=backend,
            workers=workers,
            scheduler=scheduler,
            labels=labels,
            classes=classes,
            folder_labels=folder_labels,
            samples=samples,
            masks=masks,
            background=background,
            threshold=threshold,
            footer=footer,
            bit_depth=bit_depth,
            theiler=theiler,
            lmin=lmin,
            vmin=vmin,
            zscore=zscore,
            circular=circular,
            norm=norm,
            progress=progress,
        )
    print(_describe_sweep(result, output))


def _describe_sweep(result: "gpurqa.Sweep", folder: Path) -> str:
    """Lay out the best settings, and what the eyes add, for a terminal."""
    from gpurqa.analysis import SWEEP_PAGE
    from gpurqa.features.combinations import BASELINE, title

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
        printable(f"Report: {folder / SWEEP_PAGE}"),
    ]
    return "\n".join(lines)


def inspect(
    source: options.Sources,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A .png, .pdf or .svg file. By default, NAME-inspect.png here."),
    ] = None,
    id: Annotated[str | None, typer.Option(help="Draw only the object with this id or file name.")] = None,
    count: Annotated[int, typer.Option(help="The objects on a contact sheet, drawn at random.")] = 48,
    seed: options.Seed = 0,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier picture.")] = False,
    masks: options.Masks = None,
    frames: options.Frames = False,
    min_size: options.MinSize = None,
    keep_still: options.KeepStill = False,
    background: options.Background = "auto",
    threshold: options.Threshold = None,
    footer: options.Footer = None,
    bit_depth: options.BitDepth = None,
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
    gpurqa.inspect(
        source,
        output,
        id=id,
        count=count,
        seed=seed,
        overwrite=overwrite,
        masks=masks,
        frames=frames,
        min_size=min_size,
        keep_still=keep_still,
        background=background,
        threshold=threshold,
        footer=footer,
        bit_depth=bit_depth,
        m=m,
        tau=tau,
        eps=eps,
        rate=rate,
        theiler=theiler,
        lmin=lmin,
        vmin=vmin,
        zscore=zscore,
        circular=circular,
        norm=norm,
    )
    print(printable(f"Picture: {output}"))
