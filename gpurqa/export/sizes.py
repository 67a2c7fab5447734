"""Counting by size: a range of diameters, octaves of biovolume, and the slope of their spectrum."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.special import stdtrit

from gpurqa._core.arrays import Floats, Indices
from gpurqa._core.errors import GpurqaError, Status
from gpurqa.export.intervals import TAIL
from gpurqa.table import Chunk

MM3_PER_UM3 = 1e-9
OUTSIDE = int(np.iinfo(np.int16).min)
"""The octave of an object that is not of the wanted sizes."""
MIN_OBJECTS, MIN_OCTAVES = 5, 3
"""A slope needs this many objects in each of this many octaves."""


@dataclass(frozen=True)
class SizeClasses:
    """The equivalent spherical diameters that are counted, in µm, and whether octaves are told apart."""

    least: float | None = None
    limit: float | None = None
    in_octaves: bool = False

    def __post_init__(self) -> None:
        for name, size in (("min_size", self.least), ("max_size", self.limit)):
            if size is not None and not (isinstance(size, Real) and 0 <= size < math.inf):
                raise GpurqaError(f"{name}={size!r} must be a diameter in µm")
        if self.limit is not None and self.limit <= (self.least or 0):
            raise GpurqaError(f"max_size={self.limit!r} must be more than {self.least or 0:g} µm")
        if self.in_octaves and "esd_um" in self.columns:
            raise GpurqaError(
                "`min_size=` and `max_size=` would cut through octaves, and spoil the spectrum; "
                "leave them out with `by='size'`, and choose among its rows"
            )

    @property
    def columns(self) -> list[str]:
        """The sizes that every measured object must have."""
        is_filter = self.least is not None or self.limit is not None
        return ["esd_um"] * is_filter + ["biovolume_um3"] * self.in_octaves

    def of_objects(self, rows: Chunk) -> NDArray[np.int16]:
        """Give each object's octave, where number k starts at 2^k mm³. Without octaves it is 0."""
        octaves = np.zeros(len(rows["id"]))
        for name in self.columns:
            if pc.and_(pc.equal(rows["status"], Status.OK.value), rows[name].is_null()).true_count:
                raise GpurqaError(
                    "some objects have no pixel size, so they cannot be counted by size; give `pixel_size=` "
                    "to extract or predict, with the images"
                )
        if self.in_octaves:
            with np.errstate(divide="ignore", invalid="ignore"):
                octaves = np.floor(
                    np.log2(rows["biovolume_um3"].to_numpy(zero_copy_only=False) * MM3_PER_UM3)
                )
        if "esd_um" in self.columns:
            diameter = rows["esd_um"].to_numpy(zero_copy_only=False)
            octaves[~((diameter >= (self.least or 0)) & (diameter < (self.limit or math.inf)))] = np.nan
        return np.where(np.isfinite(octaves), octaves, OUTSIDE).astype(np.int16)

    def span(self, found: NDArray[np.int16]) -> Indices:
        """Give the octaves that get rows: all from the least that was found to the greatest."""
        if not self.in_octaves:
            return np.zeros(1, np.intp)
        if not len(found := found[found != OUTSIDE]):
            raise GpurqaError("no object has a size")
        return np.arange(found.min(), found.max() + 1, dtype=np.intp)


def octave_edges(octaves: Indices) -> pd.DataFrame:
    """Give the columns that name these octaves. One is as wide as its first edge is large."""
    return pd.DataFrame({"biovolume_from_mm3": 2.0**octaves, "biovolume_to_mm3": 2.0 ** (octaves + 1)})


def slopes(normalised: Floats, objects: Floats) -> tuple[Floats, Floats]:
    """Fit straight lines to spectra on logarithmic axes, giving each slope and half its 95% interval.

    Both arrays are by group, octave and class. A line starts at the spectrum's peak, since an instrument
    misses more and more of what is smaller. It ends before the first octave that has too few objects.
    """
    octave = np.arange(normalised.shape[1])[:, None]
    is_past_peak = octave >= np.nan_to_num(normalised).argmax(axis=1, keepdims=True)
    has_ended = np.logical_or.accumulate(is_past_peak & ~(objects.round(6) >= MIN_OBJECTS), axis=1)
    is_used = is_past_peak & ~has_ended
    count = is_used.sum(axis=1, keepdims=True).astype(float)
    count[count < MIN_OCTAVES] = np.nan

    def centred(values: Floats) -> Floats:
        return np.asarray((values - (values * is_used).sum(axis=1, keepdims=True) / count) * is_used)

    x, y = centred(octave.astype(float)), centred(np.log2(np.where(is_used, normalised, 1)))
    spread = (x * x).sum(axis=1, keepdims=True)
    slope = (x * y).sum(axis=1, keepdims=True) / spread
    variance = ((y - slope * x) ** 2).sum(axis=1, keepdims=True) / (count - 2) / spread
    return slope, stdtrit(count - 2, 1 - TAIL) * np.sqrt(variance)
