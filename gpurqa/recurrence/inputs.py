"""The forms that callers give series in, checked and laid end to end in chunks of bounded size."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpurqa._core.arrays import Array, namespace, to_host
from gpurqa._core.errors import GpurqaError, counted
from gpurqa.recurrence.batches import Chunk, Indices

Allocate = Callable[[tuple[int], type[np.float64]], NDArray[np.float64]]

MAX_CHUNK_SAMPLES = 1 << 23
"""64 MiB, which go to a GPU in one copy."""
MIN_ROW_SAMPLES = 32
"""The rows of a tall array with fewer columns are more likely the times of a few variables than series."""

# NumPy lets go of the GIL for each series that it copies. Two threads at it would spend their time swapping.
_joining = threading.Lock()


@dataclass(frozen=True)
class SeriesSet:
    """Any number of series."""

    rows: list[Array] | Array
    """A list of 1-D series, or a padded 2-D array."""
    lengths: Indices
    single: bool = False
    """Whether the caller gave one series, and not a collection."""
    names: Any = None
    """The titles of the columns, if the caller gave a table."""

    def chunks(self, part: range | None = None, allocate: Allocate = np.empty) -> Iterator[Chunk]:
        """Yield all the series or a part of them, in order, as float64, on the host or GPU that has them.

        A list of series on the host is joined in an array from `allocate`.
        """
        ragged = isinstance(self.rows, list)
        stored = self.lengths if ragged else np.full(len(self.lengths), cast(Array, self.rows).shape[1])
        ends = stored.cumsum()
        starts = ends - stored
        first, last = (0, len(ends)) if part is None else (part.start, part.stop)
        while first < last:
            fitting = int(np.searchsorted(ends, starts[first] + MAX_CHUNK_SAMPLES, side="right"))
            stop = min(max(fitting, first + 1), last)
            rows, size = self.rows[first:stop], int(ends[stop - 1] - starts[first])
            samples = _joined(rows, size, first, allocate) if ragged else _floats(rows, "series").ravel()
            yield Chunk(samples, starts[first:stop] - starts[first], self.lengths[first:stop], first)
            first = stop


def gather(series: ArrayLike | Iterable[ArrayLike], lengths: ArrayLike | None = None) -> SeriesSet:
    """Accept one series, a list of series of any lengths, a table's columns, or a 2-D array's rows."""
    if hasattr(series, "columns"):
        return _columns(series, lengths)
    if isinstance(series, str | bytes | dict) or not isinstance(series, Iterable):
        raise GpurqaError(
            f"series={series!r:.60} must be numbers: one series, a list of them, or a 2-D array"
        )
    given: Array = series
    if namespace(given) is np and hasattr(given, "__array__"):
        given = np.asarray(_unmasked(given))
    if not hasattr(given, "ndim") or (given.dtype == object and given.ndim == 1):
        given = given if isinstance(given, list) else list(given)
        if given and (lengths is not None or not _has_length(given[0]) or _is_nested_table(given)):
            given = _floats(given, "series")
    if isinstance(given, list):
        try:
            return SeriesSet(given, np.fromiter(map(len, given), np.int64, len(given)))
        except TypeError:
            position = [_has_length(row) for row in given].index(False)
            row = given[position]
            raise GpurqaError(f"series {position} is {row!r:.60}, and not a sequence of numbers") from None
    if given.ndim not in (1, 2):
        raise GpurqaError(f"series has the shape {given.shape}; give one series, or one in each row")
    if given.ndim == 2 and lengths is None and _is_tall(*given.shape):
        if given.shape[1] > 1:
            raise GpurqaError(
                f"series has the shape {given.shape}, which would be {len(given):,} series of "
                f"{given.shape[1]} samples. If each column is a series, give its transpose; a series of "
                "several variables cannot be measured. If each row really is a series, give `lengths=` too"
            )
        given = given[:, 0]
    rows = given[None] if given.ndim == 1 else given
    return SeriesSet(rows, _row_lengths(lengths, *rows.shape), single=given.ndim == 1)


def _columns(table: Array, lengths: ArrayLike | None) -> SeriesSet:
    """Take the columns of a DataFrame, or of a table of Polars or Arrow."""
    names = table.column_names if hasattr(type(table), "column_names") else table.columns
    columns = np.asarray(table).T
    if lengths is None and _is_tall(*columns.shape):
        raise GpurqaError(
            f"series is a table of {len(columns):,} columns with {counted(columns.shape[1], 'row')}, and "
            "each column is a series. If each row is one, give its transpose; if not, give `lengths=` too"
        )
    rows: Array = np.empty(columns.shape)
    for row, name, column in zip(rows, names, columns, strict=True):
        row[:] = _floats(column, f"the column {name!r} of series")
    return SeriesSet(rows, _row_lengths(lengths, *rows.shape), names=names)


def _is_tall(count: int, width: int) -> bool:
    return count > width and 0 < width < MIN_ROW_SAMPLES


def _is_nested_table(rows: list[Array]) -> bool:
    """Say whether a list is a tall array in all but its type, as `zip` and `tolist` give."""
    width = len(rows[0])
    return _is_tall(len(rows), width) and all(
        isinstance(row, list | tuple) and len(row) == width for row in rows
    )


def _unmasked(values: Array) -> Array:
    """A masked sample is missing, and must not be measured as the number under the mask."""
    return np.ma.filled(values.astype(float), np.nan) if np.ma.is_masked(values) else values


def _has_length(row: object) -> bool:
    return isinstance(row, Sized) and getattr(row, "ndim", 1) > 0


def _row_lengths(lengths: ArrayLike | None, count: int, width: int) -> Indices:
    if lengths is None:
        return np.full(count, width, np.int64)
    given = np.atleast_1d(to_host(lengths))
    if given.shape != (count,) or given.dtype.kind not in "iuf":
        raise GpurqaError(f"lengths={lengths!r:.60} must be {count} whole numbers, one for each series")
    fits = (given >= 1) & (given <= width) & (given == np.floor(given))
    if not fits.all():
        row = fits.argmin()
        raise GpurqaError(f"lengths[{row}]={given[row]} must be a whole number from 1 to {width}")
    return given.astype(np.int64)


def _floats(values: ArrayLike, name: str) -> Array:
    xp = namespace(values)
    try:
        array = xp.asarray(values)
        if array.dtype.kind in "biufO":
            return array.astype(xp.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise GpurqaError(f"{name} must hold real numbers: {error}") from None
    raise GpurqaError(f"{name} must hold real numbers, and has the type {array.dtype}")


def _joined(rows: list[Array], size: int, first: int, allocate: Allocate) -> Array:
    xp = namespace(rows[0])
    if not any(issubclass(kind, np.ma.MaskedArray) for kind in set(map(type, rows))):
        samples = allocate((size,), np.float64) if xp is np else xp.empty(size)
        with suppress(TypeError, ValueError), _joining:
            return xp.concatenate(rows, out=samples)
    # Something is unusual, so go one by one, which finds the series to name.
    checked = []
    for position, row in enumerate(rows, first):
        checked.append(to_host(_floats(_unmasked(row), f"series {position}")))
        if checked[-1].ndim != 1:
            raise GpurqaError(f"series {position} has the shape {checked[-1].shape}, and must be 1-D")
    return np.concatenate(checked)
