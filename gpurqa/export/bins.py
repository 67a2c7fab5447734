"""What objects are counted by: their samples, or bins of depth or time."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from gpurqa._core.arrays import Floats
from gpurqa._core.errors import GpurqaError
from gpurqa.sources import Sample, values
from gpurqa.table import Chunk

MAX_ROWS = 4_000_000
UNPLACED = math.inf
"""The bin of whatever has no depth or time. It sorts last."""


@dataclass(frozen=True)
class Binning:
    """Bins of equal width, numbered from the surface or from the start of 1970 in UTC."""

    by: str
    width: float
    """In metres or milliseconds."""

    @classmethod
    def parse(cls, by: str, width: object) -> Self:
        """Check the user's `by` and `bin`. A size spectrum is of each sample."""
        if by not in ("sample", "depth", "time", "size"):
            raise GpurqaError(f"by={by!r} must be sample, depth or time, or size for a spectrum")
        if by in ("sample", "size"):
            if width is not None:
                raise GpurqaError(f"bin={width!r} needs `by='depth'` or `by='time'`")
            return cls("sample", 1)
        text = str({"depth": "10", "time": "1D"}[by] if width is None else width).strip()
        try:
            if by == "depth":
                size = values.number(text.removesuffix("m")) or 0
            else:  # pandas would take a bare number for nanoseconds, and a month's "m" for minutes
                has_unit = not isinstance(width, str | int | float) or text[-1:].lower() not in "m.0123456789"
                size = (
                    pd.Timedelta(text.replace("d", "D") if text[-1:] == "d" else text).total_seconds() * 1e3
                )
                size *= has_unit
        except (ValueError, OverflowError):
            size = 0
        if not size >= 1e-3:
            example = "metres, such as 10" if by == "depth" else "time, such as 30min, 6h or 7d"
            raise GpurqaError(f"bin={text!r} must be a positive width in {example}")
        return cls(by, size)

    def of_objects(self, rows: Chunk) -> Floats:
        """Give each object's bin. By sample, there is only bin 0."""
        if self.by == "sample":
            return np.zeros(len(rows["id"]))
        places = rows["depth_m"] if self.by == "depth" else rows["time"].cast(pa.int64())
        return self.number(places.to_numpy(zero_copy_only=False))

    def of_samples(self, samples: list[Sample]) -> Floats:
        """Give the bin of each sample's own depth or time."""
        if self.by == "sample":
            return np.zeros(len(samples))
        if self.by == "depth":
            return self.number([sample.depth_m for sample in samples])
        return self.number([each.time and pd.Timestamp(each.time).timestamp() * 1e3 for each in samples])

    def edges(self, numbers: Floats) -> pd.DataFrame:
        """Give the columns that name these bins. A bin includes its first edge, and not its second."""
        numbers = np.where(numbers == UNPLACED, np.nan, numbers)
        start, end = (np.round((numbers + step) * self.width, 9) for step in (0, 1))
        if self.by == "depth":
            return pd.DataFrame({"depth_from_m": start, "depth_to_m": end})
        times = (pd.to_datetime(each.round(), unit="ms", utc=True).as_unit("ms") for each in (start, end))
        return pd.DataFrame(dict(zip(("time_from", "time_to"), times, strict=True)))

    def number(self, places: object) -> Floats:
        """Give the bins of some depths in metres, or times in milliseconds."""
        exact = np.asarray(places, np.float64) / self.width
        if self.by == "depth":
            exact = exact.round(9)  # 0.3 / 0.1 is a hair under 3
        return np.where(np.isfinite(exact), np.floor(exact) + 0.0, UNPLACED)


def check_size(rows: float) -> None:
    """Refuse a result that is too long."""
    if rows > MAX_ROWS:
        raise GpurqaError(
            f"the counts would have over {MAX_ROWS:,} rows; widen `bin=`, or merge classes with `classes=`"
        )
