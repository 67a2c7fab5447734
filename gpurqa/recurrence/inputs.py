"""The forms that callers give series in, checked and laid end to end in chunks of bounded size."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpurqa._core.arrays import Array, namespace, to_host
from gpurqa._core.errors import GpurqaError
from gpurqa.recurrence.batches import Chunk, Indices

_CHUNK_SAMPLES = 1 << 23  # 64 MiB, moved to a GPU in one transfer


@dataclass(frozen=True)
class SeriesSet:
    """Any number of series."""

    rows: Any
    """A list of 1-D series, or a padded 2-D array."""
    lengths: Indices
    single: bool = False
    """Whether the caller gave one series, and not a collection."""

    def chunks(self) -> Iterator[Chunk]:
        """Yield the series in order, as float64, in the memory that they came in."""
        ragged = isinstance(self.rows, list)
        stored = self.lengths if ragged else np.full(len(self.lengths), self.rows.shape[1])
        ends = stored.cumsum()
        first = 0
        while first < len(ends):
            offset = ends[first] - stored[first]
            stop = max(first + 1, int(np.searchsorted(ends, offset + _CHUNK_SAMPLES, side="right")))
            part = self.rows[first:stop]
            samples = _joined(part, first) if ragged else _floats(part, "series").ravel()
            yield Chunk(
                samples, ends[first:stop] - stored[first:stop] - offset, self.lengths[first:stop], first
            )
            first = stop


def gather(series: Any, lengths: Any = None) -> SeriesSet:
    """Accept one series, a list of series of any lengths, or a padded 2-D array with `lengths`."""
    if isinstance(series, str | bytes | dict) or not isinstance(series, Iterable):
        raise GpurqaError(
            f"series={series!r:.60} must be numbers: one series, a list of them, or a 2-D array"
        )
    if namespace(series) is np and hasattr(series, "__array__"):
        series = np.asarray(_unmasked(series))
    if not hasattr(series, "ndim") or (series.dtype == object and series.ndim == 1):
        series = list(series)
        if series and (lengths is not None or not _has_length(series[0])):
            series = _floats(series, "series")
    if isinstance(series, list):
        for position, row in enumerate(series):
            if not _has_length(row):
                raise GpurqaError(f"series {position} is {row!r:.60}, and not a sequence of numbers")
        return SeriesSet(series, np.fromiter(map(len, series), np.int64, len(series)))
    if series.ndim not in (1, 2):
        raise GpurqaError(f"series has the shape {series.shape}; give one series, or one in each row")
    rows = series[None] if series.ndim == 1 else series
    return SeriesSet(rows, _row_lengths(lengths, *rows.shape), single=series.ndim == 1)


def _unmasked(values: Any) -> Any:
    """A masked sample is missing, and must not be measured as the number under the mask."""
    return np.ma.filled(values.astype(float), np.nan) if np.ma.is_masked(values) else values


def _has_length(row: Any) -> bool:
    return hasattr(row, "__len__") and getattr(row, "ndim", 1) > 0


def _row_lengths(lengths: Any, count: int, width: int) -> Indices:
    if lengths is None:
        return np.full(count, width, np.int64)
    given = np.atleast_1d(to_host(lengths))
    if given.shape != (count,) or given.dtype.kind not in "iuf":
        raise GpurqaError(
            f"lengths={lengths!r:.60} must be {count} whole numbers, one for each row of series"
        )
    fits = (given >= 1) & (given <= width) & (given == np.floor(given))
    if not fits.all():
        row = fits.argmin()
        raise GpurqaError(f"lengths[{row}]={given[row]} must be a whole number from 1 to {width}")
    return given.astype(np.int64)


def _floats(values: Any, name: str) -> Array:
    xp = namespace(values)
    try:
        array = xp.asarray(values)
        if array.dtype.kind in "biufO":
            return array.astype(xp.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise GpurqaError(f"{name} must hold real numbers: {error}") from None
    raise GpurqaError(f"{name} must hold real numbers, and has the type {array.dtype}")


def _joined(rows: list[Any], first: int) -> Array:
    xp = namespace(rows[0])
    try:
        samples = xp.concatenate(rows, dtype=xp.float64)
        if samples.ndim == 1 and not np.ma.isMaskedArray(samples):
            return samples
    except (TypeError, ValueError):
        pass
    # Something is unusual, so go one by one, which finds the series to name.
    checked = []
    for position, row in enumerate(rows, first):
        checked.append(to_host(_floats(_unmasked(row), f"series {position}")))
        if checked[-1].ndim != 1:
            raise GpurqaError(f"series {position} has the shape {checked[-1].shape}, and must be 1-D")
    return np.concatenate(checked)
