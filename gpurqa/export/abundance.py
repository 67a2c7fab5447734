"""Counts, relative abundances, concentrations and biovolumes for each class, by sample or bin."""

import logging

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import betaincinv, gammaincinv

from gpurqa._core.arrays import Floats
from gpurqa._core.errors import GpurqaError
from gpurqa.export.bins import Binning, check_size
from gpurqa.export.casts import Casts
from gpurqa.export.classified import Classified
from gpurqa.export.tally import NO_CLASS, UNLABELLED, tally
from gpurqa.export.water import check_whole_samples, visits
from gpurqa.sources import Sample

log = logging.getLogger("gpurqa")

TAIL = 0.025
"""Intervals cover 95% of the error of counting alone."""


class _GroupSums:
    """Adds up the tally into a matrix with a row for each group and a column for each class."""

    def __init__(self, sums: pd.DataFrame, groups: int, places: list[int]) -> None:
        self._shape = (groups, len(places) + 1)
        column = np.array([*places, len(places)])[sums["class"]]  # NO_CLASS takes the last
        self._cells = sums["group"].to_numpy() * self._shape[1] + column

    def whole(self, values: ArrayLike) -> Floats:
        """Sum over each group, objects without a class included."""
        return np.asarray(self._sum(values).sum(axis=1, keepdims=True))

    def sum(self, values: ArrayLike) -> Floats:
        return self._sum(values)[:, :-1]

    def max(self, values: ArrayLike) -> Floats:
        grid = np.zeros(self._shape)
        np.maximum.at(grid.reshape(-1), self._cells, np.asarray(values))
        return grid[:, :-1]

    def _sum(self, values: ArrayLike) -> Floats:
        sums = np.bincount(self._cells, np.asarray(values), self._shape[0] * self._shape[1])
        return sums.astype(np.float64, copy=False).reshape(self._shape)


def abundance(rows: Classified, binning: Binning, skip_novel: bool = False) -> pd.DataFrame:
    """Give a row for every class in every sample or bin. docs/export.md defines the columns."""
    check_whole_samples(rows)
    casts = Casts(rows)
    sums, classes, places = tally(rows, casts, binning, skip_novel)
    if not set(classes) - {UNLABELLED}:
        raise GpurqaError(f"no object in {rows.table.name} has a label or a prediction; run predict first")
    reach = visits(sums, rows, casts, binning, set(places.index[places["is_profile"]]))
    reach["group"], keys = pd.factorize(reach["net" if binning.by == "sample" else "bin"], sort=True)
    check_size(len(keys) * len(classes))
    visit = reach.set_index(["sample", "bin"]).index.get_indexer(sums.set_index(["sample", "bin"]).index)
    for name in ("group", "weight", "usable"):
        sums[name] = reach[name].to_numpy()[visit]
    sums["usable"] &= sums.pop("is_wet")
    del sums["sample"], sums["bin"], visit
    _mention_doubts(sums)

    names = pd.Index(sorted(classes))
    grid = _GroupSums(sums, len(keys), names.get_indexer(pd.Index(classes)).tolist())
    with np.errstate(invalid="ignore", divide="ignore"):
        values = _estimates(sums, reach, grid)
    del sums, grid
    heads = (
        _describe(rows.samples, places).iloc[keys]
        if binning.by == "sample"
        else binning.edges(keys.to_numpy())
    )
    table = heads.take(np.repeat(np.arange(len(keys)), len(names))).reset_index(drop=True)
    table["class"] = names.take(np.tile(np.arange(len(names)), len(keys)))
    for name in list(values):
        table[name] = np.broadcast_to(values.pop(name), (len(keys), len(names))).ravel()
    return table


def _estimates(sums: pd.DataFrame, reach: pd.DataFrame, grid: _GroupSums) -> dict[str, Floats]:
    def by_group(values: "pd.Series[float]", function: str) -> Floats:
        return np.asarray(values.groupby(reach["group"]).agg(function))[:, None]

    def with_interval(
        name: str, value: Floats, interval: tuple[Floats, Floats], per: Floats | float = 1
    ) -> dict[str, Floats]:
        return {name: value / per, f"{name}_low": interval[0] / per, f"{name}_high": interval[1] / per}

    weight, objects = sums["weight"], sums["count"]
    count, total, squares = (grid.sum(objects * weight**power) for power in (0, 1, 2))
    columns: dict[str, Floats] = {"count": count.astype(np.int64)}
    columns |= with_interval("total", total, sum_interval(total, squares, by_group(reach["weight"], "max")))

    classified = total.sum(axis=1, keepdims=True)
    share, effective = total / classified, classified**2 / squares.sum(axis=1, keepdims=True)
    columns |= with_interval("share", share, share_interval(share, effective))

    # Only objects whose water is known go into a concentration.
    litres = by_group(reach["litres"], "sum")
    litres = np.where(litres > 0, litres, np.nan)
    wet = weight * sums["usable"]
    total, squares = (grid.sum(objects * wet**power) for power in (1, 2))
    interval = sum_interval(total, squares, by_group(reach["weight"] * reach["usable"], "max"))
    columns |= with_interval("per_litre", total, interval, litres)

    def biovolume(weights: "pd.Series[float]") -> Floats:
        unknown = (grid.sum(sums["unsized"] * weights) > 0) | (not sums["sized"].any())
        unknown |= (grid.sum(objects * weights) > 0) & (grid.sum(sums["sized"] * weights) == 0)
        return np.where(unknown, np.nan, grid.sum(sums["size"] * weights))

    columns["biovolume_mm3"], size = biovolume(weight), biovolume(wet)
    interval = sum_interval(size, grid.sum(sums["size_squared"] * wet**2), grid.max(sums["largest"] * wet))
    columns |= with_interval("biovolume_mm3_per_litre", size, interval, litres)

    everything = grid.whole(objects)
    columns |= {f"{kind}_share": grid.sum(sums[kind]) / count for kind in ("validated", "unsure", "novel")}
    return columns | {
        "objects": everything.astype(np.int64),
        "failed_share": grid.whole(sums["failed"]) / everything,
        "skipped_share": grid.whole(sums["novel"] * (sums["class"] == NO_CLASS)) / everything,
        "samples": by_group(reach["is_first"], "sum"),
        "samples_with_volume": by_group(reach["usable"] & reach["is_first"], "sum"),
        "volume_l": litres,
    }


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


def _mention_doubts(sums: pd.DataFrame) -> None:
    objects = sums["count"].sum()
    shares = (
        f"{sums[kind].sum() / objects:.1%} {kind}" for kind in ("validated", "unsure", "novel", "failed")
    )
    log.info("Of %s objects: %s.", f"{objects:,}", ", ".join(shares))
    if sums["unsized"].any():
        message = (
            "%s objects have no pixel size, so their biovolume is empty. Give `pixel_size=` with the images."
        )
        log.warning(message, f"{sums['unsized'].sum():,}")


def sum_interval(total: Floats, squares: Floats, largest: Floats) -> tuple[Floats, Floats]:
    """Give Fay and Feuer's gamma interval for a weighted count of objects that arrive at random.

    Where all weights are equal, it is the exact Poisson interval.

    Parameters
    ----------
    total, squares
        The sum of the objects' weights, and of their squares.
    largest
        The greatest weight that one more object could have had.
    """

    def quantile(mean: Floats, variance: Floats, share: float) -> Floats:
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.asarray(gammaincinv(mean**2 / variance, share) * variance / mean)

    high = quantile(total + largest, squares + largest**2, 1 - TAIL)
    return np.where(total == 0, 0, quantile(total, squares, TAIL)), high


def share_interval(share: Floats, objects: Floats) -> tuple[Floats, Floats]:
    """Give Clopper and Pearson's interval for a share of this many objects, which need not be whole."""
    hits = share * objects
    low = np.where(share == 0, 0, betaincinv(hits, objects - hits + 1, TAIL))
    return low, np.where(share >= 1, 1, betaincinv(hits + 1, objects - hits, 1 - TAIL))
