"""The commands that take a cruise from images to counts: detect, extract, predict, status and export."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import gpurqa
from gpurqa._core.lazy import keep_arrow_from_importing_pandas
from gpurqa.cli import options
from gpurqa.cli.progress import conclude, printable, start_no_idle_threads, watching

_PHASES = {
    "running": "running",
    "unfinished": "unfinished; run the command that made it again to resume",
    "finished": "finished",
}

_OUTPUT = "OUT.csv or OUT.parquet for counts, OUT.png for their plot, OUT.zip for EcoTaxa. May be repeated."
_WIDE = "Write one measure, such as per_litre, with a column for each class, as for vegan."
_ANNOTATE = "With --update, set the category of objects that were unjudged when you downloaded them."
_FOLDERS = "Take folder names as validated labels, or ignore them. By default, predictions outrank them."


def extract(
    source: options.Sources,
    output: options.Output,
    features: options.Features = None,
    overwrite: options.Overwrite = False,
    backend: options.Backend = "auto",
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    labels: options.Labels = None,
    classes: options.Classes = None,
    samples: options.Samples = None,
    pixel_size: options.PixelSize = None,
    keep: options.Keep = None,
    masks: options.Masks = None,
    frames: options.Frames = False,
    min_size: options.MinSize = None,
    frame_volume: options.FrameVolume = None,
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
    """Measure every object, and write a table with a row for each. Run it again to resume."""
    start_no_idle_threads()
    keep_arrow_from_importing_pandas()
    with watching() as progress:
        summary = gpurqa.extract_to(
            source,
            output,
            features=features,
            overwrite=overwrite,
            backend=backend,
            workers=workers,
            scheduler=scheduler,
            labels=labels,
            classes=classes,
            samples=samples,
            pixel_size=pixel_size,
            keep=keep,
            masks=masks,
            frames=frames,
            min_size=min_size,
            frame_volume=frame_volume,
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
            progress=progress,
        )
    conclude(summary)


def detect(
    fields: Annotated[
        list[Path], typer.Argument(metavar="FIELD...", help="Micrographs, and folders or zips of them.")
    ],
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="DIR", help="A folder that extract and predict then read."),
    ],
    min_size: Annotated[float, typer.Option(help="The length of the smallest object, in pixels.")] = 16,
    max_size: Annotated[
        float | None, typer.Option(help="The length of the largest object, in pixels. By default, any.")
    ] = None,
    background: Annotated[str, typer.Option(metavar="KIND", help="dark or light.")] = "dark",
    footer: Annotated[int | None, typer.Option(help="Rows of the data bar. By default, detected.")] = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier output.")] = False,
) -> None:
    """Find coccoliths among the particles of whole micrographs, and write crops, masks and overlays."""
    start_no_idle_threads()
    with watching():
        table = gpurqa.detect(
            fields,
            output,
            min_size=min_size,
            max_size=max_size,
            background=background,
            footer=footer,
            workers=workers,
            scheduler=scheduler,
            overwrite=overwrite,
        )
    listed = table.attrs["gpurqa_fields"]
    failed = [field for field in listed if field["status"] != "ok"]
    counts = f"{len(table):,} objects, {table['completed'].sum():,} of them completed"
    print(printable(f"{output}: {counts}, in {len(listed) - len(failed):,} of {len(listed):,} fields"))
    if failed:
        print(printable(f"  Left out {len(failed):,}, such as {failed[0]['id']!r}: {failed[0]['reason']}"))
    if 2 * len(failed) > len(listed):
        sys.exit("gpurqa: most fields could not be read")


def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file that train wrote.")],
    data: Annotated[
        list[Path], typer.Argument(metavar="TABLE|SOURCE...", help="Images, or tables that extract wrote.")
    ],
    output: options.Output,
    unsure_below: Annotated[float, typer.Option(help="Flag objects with less confidence as unsure.")] = 0.7,
    overwrite: options.Overwrite = False,
    backend: options.Backend = "auto",
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    labels: options.Labels = None,
    classes: options.Classes = None,
    samples: options.Samples = None,
    pixel_size: options.PixelSize = None,
    keep: options.Keep = None,
    masks: options.Masks = None,
    frames: options.Frames = False,
    min_size: options.MinSize = None,
    frame_volume: options.FrameVolume = None,
    keep_still: options.KeepStill = False,
) -> None:
    """Classify every object, and write a table with a row for each. Run it again to resume."""
    start_no_idle_threads()
    with watching() as progress:
        summary = gpurqa.predict_to(
            model,
            data,
            output,
            unsure_below=unsure_below,
            overwrite=overwrite,
            backend=backend,
            workers=workers,
            scheduler=scheduler,
            labels=labels,
            classes=classes,
            samples=samples,
            pixel_size=pixel_size,
            keep=keep,
            masks=masks,
            frames=frames,
            min_size=min_size,
            frame_volume=frame_volume,
            keep_still=keep_still,
            progress=progress,
        )
    flagged = dict.fromkeys(["unsure", "novel"], 0)
    for batch in summary.table.batches(list(flagged)):
        for flag in flagged:
            flagged[flag] += batch[flag].true_count
    conclude(summary)
    print(f"Flagged {flagged['unsure']:,} as unsure, and {flagged['novel']:,} as novel.")


def status(output: Annotated[Path, typer.Argument(metavar="OUT", help="The output of a run.")]) -> None:
    """Show whether a run is going on, stopped or finished, with its rows and settings."""
    from gpurqa.pipeline import describe_statuses, read_state

    state = read_state(output)
    lines = [f"{output}: {_PHASES[state.phase]}", describe_statuses(state.statuses)]
    if state.sources:
        more = f" and {len(state.sources) - 3:,} more" if len(state.sources) > 3 else ""
        lines.append(f"Sources: {', '.join(state.sources[:3])}{more}")
    if record := state.record:
        values = {
            **(record.settings.flat() if record.settings else {}),
            "masks": record.masks,
            **(record.framing() if record.frames else {}),
            **{option: ",".join(names) for option, names in record.given.items()},
            **{name: value for name, value in (record.model or {}).items() if name != "reliability"},
        }
        lines.append("Settings: " + " ".join(f"{name}={value}" for name, value in values.items()))
        lines.append(
            f"Made by gpurqa {record.gpurqa_version}, measurement version {record.measurement_version}"
        )
    for line in lines:
        print(printable(line))


def export(
    table: Annotated[Path, typer.Argument(metavar="TABLE", help="A table that predict or extract wrote.")],
    output: Annotated[list[Path], typer.Option("--output", "-o", help=_OUTPUT)],
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace earlier exports.")] = False,
    by: Annotated[
        str, options.counts("sample, depth, time, or size for a spectrum.", metavar="WHAT")
    ] = "sample",
    bin: Annotated[
        str | None, options.counts("Metres, or a time such as 6h. By default, 10 or 1d.", metavar="WIDTH")
    ] = None,
    plain_counts: Annotated[
        bool, options.counts("Count predictions as if they were right.", "--plain-counts")
    ] = False,
    all_classes: Annotated[
        bool, options.counts("Count all objects together. Needs no model.", "--all-classes")
    ] = False,
    min_size: Annotated[
        float | None, options.counts("Count only from this diameter (ESD).", metavar="MICRONS")
    ] = None,
    max_size: Annotated[
        float | None, options.counts("Count only below this diameter (ESD).", metavar="MICRONS")
    ] = None,
    wide: Annotated[str | None, options.counts(_WIDE, metavar="COLUMN")] = None,
    skip_novel: Annotated[bool, options.counts("Count novel objects in no class.", "--skip-novel")] = False,
    update: Annotated[
        bool, options.archive("Add columns to objects in EcoTaxa, without images.", "--update")
    ] = False,
    annotate: Annotated[bool, options.archive(_ANNOTATE, "--annotate")] = False,
    features: Annotated[
        str | None, options.archive("Feature sets. By default, the table's or the model's.")
    ] = None,
    source: Annotated[
        list[Path] | None, options.archive("The images or the feature table, if moved.")
    ] = None,
    masks: Annotated[Path | None, options.archive("The masks, if features must be measured again.")] = None,
    workers: Annotated[
        int | None, options.archive("Processes that measure them. By default, all cores.")
    ] = None,
    samples: options.Samples = None,
    labels: options.Labels = None,
    classes: options.Classes = None,
    folder_labels: Annotated[
        bool | None, typer.Option(help=_FOLDERS, rich_help_panel="Labels and samples")
    ] = None,
) -> None:
    """Write abundances by sample, depth, time or size, their plot, or an archive for EcoTaxa."""
    start_no_idle_threads()
    with watching() as progress:
        gpurqa.export(
            table,
            output,
            overwrite=overwrite,
            by=by,
            bin=bin,
            plain_counts=plain_counts,
            all_classes=all_classes,
            min_size=min_size,
            max_size=max_size,
            wide=wide,
            skip_novel=skip_novel,
            update=update,
            annotate=annotate,
            features=features,
            source=source,
            masks=masks,
            workers=workers,
            samples=samples,
            labels=labels,
            classes=classes,
            folder_labels=folder_labels,
            progress=progress,
        )
