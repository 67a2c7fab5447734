"""`export`: from a table of predictions to counts, a profile plot or an EcoTaxa archive."""

import logging
import os
import zipfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from gpurqa._core.errors import GpurqaError
from gpurqa.pipeline.manifest import replacing
from gpurqa.pipeline.spreadsheet import write_csv
from gpurqa.pipeline.summary import Progress
from gpurqa.pipeline.tables import is_table
from gpurqa.report import figures
from gpurqa.report.counts.abundance import abundance
from gpurqa.report.counts.bins import Bins
from gpurqa.report.counts.plot import plot_abundance
from gpurqa.report.ecotaxa.archive import write_archive
from gpurqa.report.ecotaxa.origin import Origin
from gpurqa.report.outputs import PathLike, check_file, is_signed, write_file
from gpurqa.report.rows.joined import Rows

log = logging.getLogger("gpurqa")

_KINDS = ("zip", "csv", "parquet", *figures.FORMATS)


def export(
    table: Any,
    output: PathLike | Sequence[PathLike] | None = None,
    *,
    by: str = "sample",
    bin: float | str | timedelta | None = None,
    skip_novel: bool = False,
    update: bool = False,
    annotate: bool = False,
    features: str | Iterable[str] | None = None,
    source: Any = None,
    masks: PathLike | None = None,
    workers: int | None = None,
    samples: PathLike | None = None,
    labels: PathLike | None = None,
    classes: PathLike | None = None,
    folder_labels: bool | None = None,
    overwrite: bool = False,
    progress: Callable[[Progress], None] | None = None,
) -> pd.DataFrame | None:
    """Count each class by sample, depth or time, or write an archive for EcoTaxa.

    Parameters
    ----------
    table : path or DataFrame
        A finished table from `predict`, or one from `extract`.
    output : path or paths, optional
        Each name says what to write: `.csv` or `.parquet` the counts, `.png`, `.pdf` or `.svg` their plot,
        and `.zip` an EcoTaxa archive.
    by : {"sample", "depth", "time"}
    bin : float, str or timedelta, optional
        The width of a bin: 10 metres or "1d" by default.
    skip_novel : bool
        Count in no class the objects that are far from every known class, such as debris among coccoliths.
    update : bool
        Write an archive without images, which adds columns to objects that EcoTaxa already has.
    annotate : bool
        With `update`, also set the predicted category of objects that nobody had judged when the source was
        downloaded from EcoTaxa.
    features : str or list of str, optional
        The feature sets to put in an archive. By default, those that the table was made with.
    source : path or paths, optional
        For an archive: the images or the feature table, if they are not where they were.
    masks, workers, progress
        As for `extract`, if an archive's features have to be measured again.
    samples, labels, classes : path, optional
        Tables of the samples' volumes, depths and times, of validated labels, and of classes to rename.
    folder_labels : bool, optional
        True if a person sorted the images into their folders, and False to ignore the folders' names. By
        default, a folder that names a predicted class gives its images that class, but not as validated.
    overwrite : bool
        Replace earlier exports.

    Returns
    -------
    pandas.DataFrame or None
        A row for every class in every sample or bin, unless only an archive was asked for.
    """
    paths = [Path(each).expanduser() for each in _listed(output)]
    archives = [path for path in paths if _kind(path) == "zip"]
    counting = not paths or len(archives) < len(paths)
    bins = Bins.parse(by, bin)
    if not archives:
        unused = {"update": update, "features": features, "source": source is not None, "masks": masks}
        _refuse(unused, "an EcoTaxa archive, whose name ends in .zip")
    if not counting:
        _refuse({"by": by != "sample", "skip-novel": skip_novel}, "counts, whose name ends in .csv or .png")
    _refuse({"annotate": annotate and not update}, "an update, so give --update too")
    if not is_table(table):
        raise GpurqaError(f"{str(table)[:200]} is not a table; run predict on images, and export its output")
    rows = Rows(table, labels, classes, samples, folder_labels)
    origin = Origin(rows.table, _listed(source), features, masks, workers, progress)
    for path in paths:
        _check_output(path, overwrite, origin, [table, samples, labels, classes, masks])

    counts = abundance(rows, bins, skip_novel) if counting else None
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        if counts is None or path in archives:
            write_archive(rows, origin, path, update, annotate)
        else:
            _write_counts(counts, path)
            what = "concentrations" if counts["per_litre"].notna().any() else "counts, and no concentrations,"
            log.info("%s: %s of %d classes by %s.", path, what, counts["class"].nunique(), by)
    return counts


def _listed(given: Any) -> list[Any]:
    return [] if given is None else list(given) if isinstance(given, list | tuple) else [given]


def _kind(path: Path) -> str:
    if (kind := path.suffix.lower()[1:]) not in _KINDS:
        raise GpurqaError(f"the output {str(path)!r} must end in one of .{', .'.join(_KINDS)}")
    return kind


def _refuse(options: dict[str, Any], purpose: str) -> None:
    if given := [name for name, value in options.items() if value]:
        raise GpurqaError(f"--{given[0]} is for {purpose}")


def _check_output(path: Path, overwrite: bool, origin: Origin, inputs: list[Any]) -> None:
    named = [Path(each).expanduser().resolve() for each in inputs if isinstance(each, str | os.PathLike)]
    if any(map(path.resolve().is_relative_to, named)) or (path.exists() and origin.holds(path)):
        raise GpurqaError(f"{path} is part of the input; choose another output")
    check_file(path, overwrite, _is_ours)


def _is_ours(path: Path) -> bool:
    """Tell an earlier export from any other file."""
    if _kind(path) in figures.FORMATS:
        return is_signed(path)
    with suppress(zipfile.BadZipFile, pa.ArrowInvalid):
        if _kind(path) == "zip":
            with zipfile.ZipFile(path) as archive:
                return archive.comment == figures.SIGNATURE.encode()
        if _kind(path) == "parquet":
            return "samples_with_volume" in pq.read_schema(path).names
        with path.open("rb") as file:
            return b"samples_with_volume" in file.readline(4096)
    return False


def _write_counts(counts: pd.DataFrame, path: Path) -> None:
    kind = _kind(path)
    if kind in figures.FORMATS:
        write_file(path, figures.image_bytes(plot_abundance(counts), kind))
        return
    table = pa.Table.from_pandas(counts, preserve_index=False)
    if kind == "csv":
        write_csv(path, table.schema, table.to_batches(100_000))
    else:
        with replacing(path) as file:
            pq.write_table(table, file, row_group_size=100_000)
