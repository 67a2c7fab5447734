"""Counts, relative abundances, concentrations and biovolumes for each class, by sample or bin."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain

import numpy as np
import pandas as pd

from gpurqa._core.arrays import Array, Flags, Floats, Indices
from gpurqa._core.errors import GpurqaError, counted, some
from gpurqa._core.outputs import scratch_folder
from gpurqa.export.bins import Binning
from gpurqa.export.casts import Casts
from gpurqa.export.classified import Classified
from gpurqa.export.grid import CountGrid
from gpurqa.export.intervals import ClassSums, Interval
from gpurqa.export.sizes import octave_edges, slopes
from gpurqa.export.tally import NO_CLASS, UNLABELLED, Counting, tally
from gpurqa.export.water import check_whole_samples, visits
from gpurqa.sources import Sample

log = logging.getLogger("gpurqa")

Columns = Iterator[tuple[str, Array]]
"""Names, each with values that can be broadcast to the grid's groups, octaves and classes."""


def abundance(rows: Classified, binning: Binning, counting: Counting) -> pd.DataFrame:
    """Give a row for every class in every sample or bin. docs/export.md defines the columns."""
    check_whole_samples(rows)
    casts = Casts(rows)
    with ExitStack() as stack:
        is_corrected = bool(rows.reliability) and not (counting.plain or counting.all_classes)
        scratch = stack.enter_context(scratch_folder()) if is_corrected else None
        tallied, classes, places, correction = tally(rows, casts, binning, counting, scratch)
        if not set(classes) - {UNLABELLED}:
            raise GpurqaError(
                f"no object in {rows.table.name} has a label or a prediction; run predict first, or give "
                "`all_classes=True` to count all objects together"
            )
        _mention_doubts(tallied, rows, counting)
        reach = visits(tallied, rows, casts, binning, set(places.index[places["is_profile"]]))
        reach["group"], keys = pd.factorize(reach["net" if binning.by == "sample" else "bin"], sort=True)
        grid = CountGrid(tallied, reach, len(classes), counting.sizes)
        with np.errstate(invalid="ignore", divide="ignore"):
            plain, sums = dict(_plain_columns(grid)), grid.sums()
        del tallied, grid.tallied  # They may take as much memory as the result will.
        is_unlike = grid.correct(sums, correction) if correction else None

    heads = (
        _describe(rows.samples, places).iloc[keys]
        if binning.by == "sample"
        else binning.edges(keys.to_numpy())
    )
    if is_unlike is not None:
        _mention_unlike(is_unlike, heads)
    columns = chain(
        [("count", plain.pop("count"))],
        _estimates(sums, grid, is_corrected, counting.sizes.in_octaves),
        ((name, plain.pop(name)) for name in list(plain)),  # Each is freed once it is in the table.
    )
    table = _laid_out(heads, grid.octaves if counting.sizes.in_octaves else None, classes, columns)
    flags = pd.array([None] * len(keys) if is_unlike is None else is_unlike, "boolean")
    table["corrected"] = bool(correction and correction.has_objects)
    table["unlike_training"] = flags.repeat(len(table) // len(keys))
    table["confused_with"] = table["class"].map(_confusions(rows, counting)).astype("string")
    return table


def _laid_out(
    heads: pd.DataFrame, octaves: Indices | None, classes: list[str], columns: Columns
) -> pd.DataFrame:
    """Give a row for each group that `heads` names, each octave if there are any, and each class by name."""
    shape, order = (len(heads), 1 if octaves is None else len(octaves), len(classes)), np.argsort(classes)
    group, octave, column = np.indices(shape, np.int32).reshape(3, -1)
    table = heads.take(group).reset_index(drop=True)
    if octaves is not None:
        table = table.join(octave_edges(octaves[octave]))
    table["class"] = pd.Index(classes).take(order[column])
    with np.errstate(invalid="ignore", divide="ignore"):
        for name, values in columns:
            table[name] = np.broadcast_to(values, shape).take(order, axis=2).ravel()
    return table


def _estimates(sums: dict[str, ClassSums], grid: CountGrid, is_corrected: bool, is_spectrum: bool) -> Columns:
    """Give the columns that estimate what was in the water. This uses up `sums`, to save memory."""

    def with_interval(name: str, value: Floats, interval: Interval, per: Floats | float = 1) -> Columns:
        for suffix, values in (("", value), ("_low", interval[0]), ("_high", interval[1])):
            yield name + suffix, values.reshape(grid.shape) / per

    def by_row(weights: "pd.Series[float]") -> Floats:
        return np.repeat(grid.by_group(weights, "max"), len(grid.octaves))[:, None]

    weight, litres = grid.reach["weight"], grid.litres
    total = sums.pop("total")
    yield from with_interval("total", total.value, total.interval(by_row(weight)))
    yield from with_interval("share", *total.shares())
    objects = (total.value**2 / total.squares).reshape(grid.shape) if is_spectrum else None
    del total

    wet = sums.pop("wet_total")
    wet_weight = by_row(weight * grid.reach["usable"])
    yield from with_interval("per_litre", wet.value, wet.interval(wet_weight), litres)
    del wet

    biovolume, wet = sums.pop("biovolume").value.reshape(grid.shape), sums.pop("wet_biovolume")
    widths = 2.0 ** grid.octaves[:, None]
    largest = wet.largest
    if is_spectrum:  # One more object would have been no larger than its octave allows.
        largest = wet_weight * np.tile(2 * widths, (grid.shape[0], 1))
    elif is_corrected:
        largest = np.fmax(largest, wet_weight * grid.typical_biovolumes)
    interval = wet.interval(largest)
    yield "biovolume_mm3", biovolume
    yield from with_interval("biovolume_mm3_per_litre", wet.value, interval, litres)
    if objects is not None:
        yield "normalised_biovolume", biovolume / widths
        yield from with_interval("normalised_biovolume_per_litre", wet.value, interval, litres * widths)
        slope, error = slopes(biovolume / widths, objects)
        yield from {"slope": slope, "slope_low": slope - error, "slope_high": slope + error}.items()


def _plain_columns(grid: CountGrid) -> Columns:
    """Give the columns that describe what was counted."""
    tallied, reach = grid.tallied, grid.reach
    count, everything = grid.sum(tallied["count"]).reshape(grid.shape), grid.whole(tallied["count"])
    yield "count", count.astype(np.int64)
    for kind in ("validated", "unsure", "novel"):
        yield f"{kind}_share", grid.sum(tallied[kind]).reshape(grid.shape) / count
    yield "objects", everything.astype(np.int64)
    yield "failed_share", grid.whole(tallied["failed"]) / everything
    yield "skipped_share", grid.whole(tallied["novel"] * (tallied["class"] == NO_CLASS)) / everything
    yield "samples", grid.by_group(reach["is_first"], "sum")
    yield "samples_with_volume", grid.by_group(reach["usable"] & reach["is_first"], "sum")
    yield "volume_l", grid.litres


def _confusions(rows: Classified, counting: Counting) -> dict[str, str]:
    """Name, for each class that has any, those that the model can hardly tell from it."""
    alike = rows.reliability.alike if rows.reliability and not counting.all_classes else []
    named = (sorted({rows.model_classes[k] for k in pair}) for pair in alike)
    pairs = sorted({tuple(pair) for pair in named if len(pair) == 2})
    if pairs:
        log.warning(
            "The model can hardly tell apart %s. Their sum is far surer than either, so consider merging "
            "them with `classes=`.",
            some([" and ".join(pair) for pair in pairs]),
        )
    partners: dict[str, list[str]] = {}
    for first, second in pairs:
        partners.setdefault(first, []).append(second)
        partners.setdefault(second, []).append(first)
    return {name: "; ".join(others) for name, others in partners.items()}


def _describe(samples: list[Sample], places: pd.DataFrame) -> pd.DataFrame:
    """Say when and where each sample was taken. Where that is not recorded, its objects may tell."""
    numbers = ("depth_m", "latitude", "longitude", "subsample_fraction")
    times = pd.to_datetime([sample.time or "" for sample in samples], utc=True, format="ISO8601")
    own = pd.DataFrame(
        {"sample": [sample.name for sample in samples], "time": times.as_unit("ms")}
        | {name: np.array([getattr(sample, name) for sample in samples], float) for name in numbers}
    )
    own = own.fillna(places.reindex(own.index))
    nets = own.groupby("sample", sort=False)
    described = nets.first()
    described["subsample_fraction"] = described["subsample_fraction"].where(
        nets["subsample_fraction"].nunique(dropna=False) == 1
    )
    return described.reset_index()


def _mention_doubts(tallied: pd.DataFrame, rows: Classified, counting: Counting) -> None:
    objects = tallied["count"].sum()
    shares = (
        f"{tallied[kind].sum() / objects:.1%} {kind}" for kind in ("validated", "unsure", "novel", "failed")
    )
    log.info("Of %s objects: %s.", f"{objects:,}", ", ".join(shares))
    if tallied["unsized"].any():
        message = (
            "%s objects have no pixel size, so their biovolume is empty. Give `pixel_size=` with the images."
        )
        log.warning(message, f"{tallied['unsized'].sum():,}")
    if (uncorrected := tallied["uncorrected"].sum()) and not (counting.plain or counting.all_classes):
        cause = (
            "were changed in the table, or have no probabilities"
            if rows.reliability
            else "have no probabilities, or the table has lost the record of their model"
        )
        log.warning(
            "%s are counted as if they were right, and the intervals do not allow for their mistakes: they "
            "%s. To have them corrected, train and predict with this release, and export the table as it is.",
            counted(uncorrected, "prediction"),
            cause,
        )


def _mention_unlike(is_unlike: Flags, heads: pd.DataFrame) -> None:
    if is_unlike.any():
        log.warning(
            "%d of %d samples or bins, such as %s=%s, look unlike the training set, so their intervals may "
            "not hold. Validate some of their objects, and give those as `labels=`.",
            is_unlike.sum(),
            len(is_unlike),
            heads.columns[0],
            heads.iloc[int(is_unlike.argmax()), 0],
        )
