"""The result's grid of groups, octaves and classes, and the sums of the objects in it."""

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike

from gpurqa._core.arrays import Flags, Floats, Indices
from gpurqa.export.bins import check_size
from gpurqa.export.correction import Correction, Placement
from gpurqa.export.intervals import ClassSums
from gpurqa.export.sizes import OUTSIDE, SizeClasses
from gpurqa.export.tally import NO_CLASS
from gpurqa.table import Chunk

POOLS_PER_DOUBLING = 2
"""Objects of a group share a mix of classes if their weights are alike. Size fractions have their own."""


class CountGrid:
    """Adds up objects into matrices with a row for each group and octave, and a column for each class.

    Parameters
    ----------
    tallied
        The sums of a `Tally`.
    reach
        What `visits` gives, with the `group` of each row. A group is a sample or a bin of the result.
    """

    def __init__(self, tallied: pd.DataFrame, reach: pd.DataFrame, classes: int, sizes: SizeClasses) -> None:
        self.tallied, self.reach = tallied, reach
        self.octaves = sizes.span(tallied["octave"].to_numpy()[tallied["class"] != NO_CLASS])
        self.shape = (int(reach["group"].max()) + 1, len(self.octaves), classes)
        check_size(float(np.prod(self.shape)))
        self._visits = pd.MultiIndex.from_frame(reach[["sample", "bin"]])
        visit = self._visit(tallied["sample"], tallied["bin"])
        self._groups = reach["group"].to_numpy()[visit]
        self._weights, self._wet_weights = self._weigh(visit, tallied["is_wet"].to_numpy())
        rows, columns = self._rows(visit, tallied["octave"].to_numpy()), tallied["class"].to_numpy()
        # Objects of no class, or of no wanted size, go to one cell past the end.
        self._cells = np.where(
            (rows < 0) | (columns == NO_CLASS), np.prod(self.shape), rows * classes + columns
        )
        self.typical_biovolumes = _typical_biovolumes(tallied, classes)

    @property
    def litres(self) -> Floats:
        """The water of each group, or NaN if none is known."""
        litres = self.by_group(self.reach["litres"], "sum")
        return np.where(litres > 0, litres, np.nan)

    def by_group(self, values: "pd.Series[float]", function: str) -> Floats:
        """Reduce a value for each row of `reach`."""
        return np.asarray(values.groupby(self.reach["group"]).agg(function))[:, None, None]

    def whole(self, values: ArrayLike) -> Floats:
        """Sum a value for each tallied row over each group, whatever the class or size."""
        return np.bincount(self._groups, np.asarray(values), self.shape[0]).astype(float)[:, None, None]

    def sum(self, values: ArrayLike) -> Floats:
        """Sum a value for each tallied row into the grid."""
        sums = np.bincount(self._cells, np.asarray(values), int(np.prod(self.shape)) + 1)
        return sums[:-1].astype(np.float64, copy=False).reshape(-1, self.shape[2])

    def sums(self) -> dict[str, ClassSums]:
        """Add up the objects that count as they are. The "wet" sums have only those whose water is known."""
        is_plain = ~self.tallied["is_estimated"].to_numpy()
        weights, wet_weights = self._weights * is_plain, self._wet_weights * is_plain
        return {
            "total": self._counted(weights),
            "wet_total": self._counted(wet_weights),
            "biovolume": self._sized(weights),
            "wet_biovolume": self._sized(wet_weights),
        }

    def correct(self, sums: dict[str, ClassSums], correction: Correction) -> Flags:
        """Add the estimated objects to the sums, and mark the groups that are unlike the training set."""
        levels = (np.log2(self.reach["weight"].to_numpy()) * POOLS_PER_DOUBLING).round().astype(np.intp)
        pools, pool = np.unique(np.column_stack([self.reach["group"], levels]), axis=0, return_inverse=True)

        def pool_of(rows: pa.RecordBatch) -> Indices:
            return np.asarray(pool[self._visit(rows["sample"], rows["bin"])])

        return correction.estimate(sums, pool_of, pools[:, 0], self._place)

    def _place(self, rows: Chunk) -> Placement:
        visit, size = self._visit(rows["sample"], rows["bin"]), rows["size"].to_numpy(zero_copy_only=False)
        weights, wet_weights = self._weigh(visit, rows["is_wet"].to_numpy(zero_copy_only=False))
        amounts = {
            "total": weights,
            "wet_total": wet_weights,
            "biovolume": weights * size,
            "wet_biovolume": np.where(wet_weights > 0, wet_weights * size, 0),
        }
        return Placement(self._rows(visit, rows["octave"].to_numpy()), amounts)

    def _visit(self, samples: ArrayLike, bins: ArrayLike) -> Indices:
        """Give each object's row in `reach`."""
        return self._visits.get_indexer(pd.MultiIndex.from_arrays([np.asarray(samples), np.asarray(bins)]))

    def _weigh(self, visit: Indices, is_wet: Flags) -> tuple[Floats, Floats]:
        weights = self.reach["weight"].to_numpy()[visit]
        return weights, weights * (is_wet & self.reach["usable"].to_numpy()[visit])

    def _rows(self, visit: Indices, octaves: Indices) -> Indices:
        rows = self.reach["group"].to_numpy()[visit] * len(self.octaves) + octaves - self.octaves[0]
        return np.where(octaves == OUTSIDE, -1, rows)

    def _counted(self, weights: Floats) -> ClassSums:
        value, squares = (self.sum(self.tallied["count"] * weights**power) for power in (1, 2))
        return ClassSums.zeros(*value.shape)._replace(value=value, squares=squares)

    def _sized(self, weights: Floats) -> ClassSums:
        tallied = self.tallied
        is_unknown = (self.sum(tallied["unsized"] * weights) > 0) | (not tallied["sized"].any())
        is_unknown |= (self.sum(tallied["count"] * weights) > 0) & (self.sum(tallied["sized"] * weights) == 0)
        value = np.where(is_unknown, np.nan, self.sum(tallied["size"] * weights))
        largest = np.zeros(value.size + 1)
        np.maximum.at(largest, self._cells, tallied["largest"].to_numpy() * weights)
        squares = self.sum(tallied["size_squared"] * weights**2)
        return ClassSums.zeros(*value.shape)._replace(
            value=value, squares=squares, largest=largest[:-1].reshape(value.shape)
        )


def _typical_biovolumes(tallied: pd.DataFrame, classes: int) -> Floats:
    """Give the size of object that each class's biovolume is mostly in, or that of all if it has none."""
    counted = tallied[["class", "size", "size_squared"]][tallied["octave"] != OUTSIDE]
    by_class = counted.groupby("class").sum().reindex(range(classes))
    typical = by_class["size_squared"] / by_class["size"]
    overall = by_class["size_squared"].sum() / by_class["size"].sum() if by_class["size"].sum() else np.nan
    return np.asarray(typical.fillna(overall))
