"""`export`: from a table of predictions to counts, a profile plot or an EcoTaxa archive."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from gpurqa import report
from gpurqa._core.errors import GpurqaError
from gpurqa._core.outputs import (
    PICTURE_SUFFIXES,
    WIDE_MARK,
    Kind,
    PathLike,
    as_path,
    check_output,
    replacing,
)
from gpurqa.export.abundance import abundance
from gpurqa.export.archive import write_archive
from gpurqa.export.bins import Binning
from gpurqa.export.classified import Classified
from gpurqa.export.origin import Origin
from gpurqa.export.sizes import SizeClasses
from gpurqa.export.tally import Counting
from gpurqa.export.wide import by_class, check_wide
from gpurqa.pipeline import Data, ProgressCallback
from gpurqa.table import Annotations, TableLike, UserTables, is_table, listed, open_table, write_frame

log = logging.getLogger("gpurqa")

_KINDS = {".zip": Kind.ARCHIVE, ".csv": Kind.COUNTS, ".parquet": Kind.COUNTS}
_KINDS |= dict.fromkeys(PICTURE_SUFFIXES, Kind.REPORT)


def export(
    table: TableLike,
    output: PathLike | Sequence[PathLike] | None = None,
    *,
    by: str = "sample",
    bin: float | str | timedelta | None = None,
    plain_counts: bool = False,
    all_classes: bool = False,
    min_size: float | None = None,
    max_size: float | None = None,
    wide: str | None = None,
    skip_novel: bool = False,
    update: bool = False,
    annotate: bool = False,
    features: str | Iterable[str] | None = None,
    source: Data | None = None,
    masks: PathLike | None = None,
    workers: int | None = None,
    samples: "UserTables | None" = None,
    labels: "UserTables | None" = None,
    classes: "UserTables | None" = None,
    folder_labels: bool | None = None,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
) -> pd.DataFrame | None:
    """Estimate each class's abundance by sample, depth, time or size, or write an archive for EcoTaxa.

    Parameters
    ----------
    table : path or DataFrame
        A finished table from `predict`, or one from `extract`.
    output : path or paths, optional
        Each name says what to write: `.csv` or `.parquet` the counts, `.png`, `.pdf` or `.svg` their plot,
        and `.zip` an EcoTaxa archive.
    by : {"sample", "depth", "time", "size"}
        "size" gives each sample's normalised biovolume spectrum, in octaves, and its slope.
    bin : float, str or timedelta, optional
        The width of a bin: 10 metres or "1d" by default.
    plain_counts : bool
        Count predictions as if they were right. By default all but `count` is corrected for their mistakes.
    all_classes : bool
        Count all objects together, as the class "(all)". This needs neither predictions nor labels.
    min_size, max_size : float, optional
        Count only the objects from this equivalent spherical diameter in µm, and below that one.
    wide : {"count", "total", "share", "per_litre", "biovolume_mm3", "biovolume_mm3_per_litre"}, optional
        Give just this measure, with a row for each sample or bin and a column for each class, as for vegan.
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
    samples, labels, classes : path, DataFrame, dict, or a list of them, optional
        Tables of the samples' volumes, depths and times, of validated labels, and of classes to rename.
    folder_labels : bool, optional
        True if a person sorted the images into their folders, and False to ignore the folders' names. By
        default they are classes only in a table without predictions, and not validated ones.
    overwrite : bool
        Replace earlier exports.

    Returns
    -------
    pandas.DataFrame or None
        A row for every class in every sample or bin, or the `wide` table. None if only an archive was
        asked for.

    Raises
    ------
    GpurqaError
        If a concentration would be wrong, as when some of a sample's rows have been filtered out.
    """
    paths = [as_path(each) for each in listed(output)]
    archives = [path for path in paths if _kind(path) == Kind.ARCHIVE]
    counting = not paths or len(archives) < len(paths)
    binning = Binning.parse(by, bin)
    sizes = SizeClasses(min_size, max_size, in_octaves=by == "size")
    if wide is not None:
        check_wide(wide, by, paths)
    if not archives:
        unused = {
            "update=True": update,
            "features=": features,
            "source=": source is not None,
            "masks=": masks,
        }
        _refuse(unused, "an EcoTaxa archive, whose name ends in .zip")
    if not counting:
        unused = {
            "by=": by != "sample",
            "plain_counts=True": plain_counts,
            "all_classes=True": all_classes,
            "min_size=": min_size is not None,
            "max_size=": max_size is not None,
            "wide=": wide,
            "skip_novel=True": skip_novel,
        }
        _refuse(unused, "counts, whose name ends in .csv or .png")
    _refuse({"annotate=True": annotate and not update}, "an update, so give `update=True` too")
    if not is_table(table):
        raise GpurqaError(f"{str(table)[:200]} is not a table; run predict on images, and export its output")
    rows = Classified(open_table(table), Annotations(labels, classes, samples), folder_labels)
    inputs = [each for given in (table, samples, labels, classes, masks, source) for each in listed(given)]
    for path in paths:
        _check_apart(
            path, [as_path(each).resolve() for each in inputs if isinstance(each, str | os.PathLike)], rows
        )
        check_output(path, _kind(path), overwrite)

    options = Counting(sizes, skip_novel, plain_counts, all_classes)
    counts = abundance(rows, binning, options) if counting else None
    community = by_class(counts, wide) if counts is not None and wide else None
    for path in paths:
        if counts is None or path in archives:
            write_archive(
                rows, Origin(rows.table, source, features, masks, workers, progress), path, update, annotate
            )
        elif community is not None:
            _write_wide(community, str(wide), path)
            log.info("%s: %s of %d classes by %s.", path, wide, community.shape[1], by)
        else:
            _write_counts(counts, path)
            what = "concentrations" if counts["per_litre"].notna().any() else "counts, and no concentrations,"
            log.info("%s: %s of %d classes by %s.", path, what, counts["class"].nunique(), by)
    return counts if community is None else community


def _kind(path: Path) -> Kind:
    if path.suffix.lower() not in _KINDS:
        raise GpurqaError(f"the output {str(path)!r} must end in one of {', '.join(_KINDS)}")
    return _KINDS[path.suffix.lower()]


def _refuse(options: Mapping[str, object], purpose: str) -> None:
    if given := [name for name, value in options.items() if value]:
        raise GpurqaError(f"`{given[0]}` is for {purpose}")


def _check_apart(path: Path, inputs: Sequence[Path], rows: Classified) -> None:
    """Refuse an output that is an input, lies in a table's folder, or holds the objects' images."""
    place = path.resolve()
    is_input = place in inputs or any(map(place.is_relative_to, filter(is_table, inputs)))
    if is_input or any(Path(source).is_relative_to(place) for source in rows.sources):
        raise GpurqaError(f"{path} is part of the input; choose another output")


def _write_wide(community: pd.DataFrame, measure: str, path: Path) -> None:
    if _kind(path) == Kind.REPORT:
        report.save_picture(report.plot_community(community, measure), path)
    else:
        write_frame(
            path, community.reset_index(names=f"{WIDE_MARK}{community.index.name}", allow_duplicates=True)
        )


def _write_counts(counts: pd.DataFrame, path: Path) -> None:
    if _kind(path) == Kind.REPORT:
        plot = report.plot_spectrum if "slope" in counts else report.plot_abundance
        report.save_picture(plot(counts), path)
    elif path.suffix.lower() == ".csv":
        write_frame(path, counts)
    else:
        with replacing(path) as file:
            pq.write_table(pa.Table.from_pandas(counts, preserve_index=False), file, row_group_size=100_000)
