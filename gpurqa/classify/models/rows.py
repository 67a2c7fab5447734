"""Matrices that may be too large to hold. Each function takes an array too, and then gives an array."""

import io
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from threading import Lock
from typing import TypeAlias, cast

import numpy as np
from numpy.typing import DTypeLike

from gpurqa._core.arrays import Array, Flags, Floats, Indices
from gpurqa._core.errors import GpurqaError
from gpurqa.classify.models.numerics import in_blocks

MAX_HELD_BYTES = 256 * 2**20
"""A larger matrix of features is kept in a scratch file, and what follows from it is worked out on demand."""
PASS_ROWS = 8192
"""The rows that a pass over such a matrix holds at once."""


class LazyRows:
    """A matrix whose rows are made when they are asked for, by a function of their numbers."""

    def __init__(self, make: Callable[[Indices], Array], count: int) -> None:
        self._make, self._numbers = make, np.arange(count)
        first = make(self._numbers[:1])
        self.shape = (count, int(first.shape[1]))
        self.size = count * self.shape[1]
        self.nbytes = self.size * int(first.itemsize)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, chosen: slice | Indices | Flags) -> Array:
        return in_blocks(self._make, self._numbers[chosen])

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)

    def __reduce__(self) -> tuple[Callable[..., Array], tuple[Array]]:
        return np.asarray, (self[:],)  # A scratch file cannot go to another process.


Matrix: TypeAlias = Array | LazyRows


class _ScratchFile:
    """Rows of float64 in a file that has no name. It is never mapped, as mapped pages count as resident."""

    def __init__(self, parts: Iterable[Floats], width: int) -> None:
        self._width, self._row_bytes, self._lock = width, width * np.dtype(np.float64).itemsize, Lock()
        try:
            self._file = cast(io.BufferedRandom, tempfile.TemporaryFile(buffering=self._row_bytes))  # noqa: SIM115
            weakref.finalize(self, self._file.raw.close)
            self._file.writelines(np.ascontiguousarray(part, np.float64).data for part in parts)
            self._file.flush()
        except OSError as error:
            raise GpurqaError(
                f"so many rows need a scratch file, and writing it in {tempfile.gettempdir()} failed "
                f"({error.strerror}); set TMPDIR to a folder with room for 8 bytes a value"
            ) from error
        self.count = self._file.tell() // self._row_bytes

    def read(self, numbers: Indices) -> Floats:
        """Read some rows, each run of consecutive ones at once."""
        rows = np.empty((len(numbers), self._width))
        starts = np.flatnonzero(np.diff(numbers, prepend=-2) != 1)
        runs = pairwise([*starts.tolist(), len(numbers)])
        with self._lock:
            for first, (start, stop) in zip(numbers[starts].tolist(), runs, strict=True):
                self._file.seek(first * self._row_bytes)
                self._file.readinto(rows[start:stop].data)
        return rows


def collected(parts: Iterable[Floats], most_rows: int, width: int) -> Matrix:
    """Put blocks of rows end to end."""
    if most_rows * width * np.dtype(np.float64).itemsize > MAX_HELD_BYTES:
        file = _ScratchFile(parts, width)
        return _held_if_small(file.read, file.count)
    x, filled = np.empty((most_rows, width)), 0
    for part in parts:
        x[filled : filled + len(part)] = part
        filled += len(part)
    return x[:filled]


def _held_if_small(make: Callable[[Indices], Array], count: int) -> Matrix:
    lazy = LazyRows(make, count)
    return lazy if lazy.nbytes > MAX_HELD_BYTES else lazy[:]


def some_rows(x: Matrix, chosen: Flags) -> Matrix:
    """Give the marked rows."""
    if not isinstance(x, LazyRows):
        return x[chosen]
    places = np.flatnonzero(chosen)
    return _held_if_small(lambda numbers: x[places[numbers]], len(places))


def some_columns(x: Matrix, places: list[int]) -> Matrix:
    """Give the columns at some places."""
    return transformed(lambda block: block[:, places], x) if isinstance(x, LazyRows) else x[:, places]


def transformed(function: Callable[[Array], Array], x: Matrix) -> Matrix:
    """Apply a function that maps rows to rows."""
    if not isinstance(x, LazyRows):
        return in_blocks(function, x)
    return _held_if_small(lambda numbers: function(x[numbers]), len(x))


def spans(x: Matrix) -> Iterator[slice]:
    """Cut the rows into parts that can be held. An array is one part."""
    step = PASS_ROWS if isinstance(x, LazyRows) else max(len(x), 1)
    return (slice(start, start + step) for start in range(0, max(len(x), 1), step))


def column_ranges(x: Matrix) -> tuple[Floats, Floats]:
    """Give each column's least and greatest value."""
    parts = (x[span] for span in spans(x))
    lowest, highest = zip(*((part.min(axis=0), part.max(axis=0)) for part in parts), strict=True)
    return np.min(lowest, axis=0), np.max(highest, axis=0)


def column_means(x: Matrix) -> Floats:
    """Give each column's mean."""
    return np.asarray(sum(x[span].sum(axis=0, dtype=np.float64) for span in spans(x)) / len(x))


def class_means(x: Matrix, y: Indices) -> Floats:
    """Give a row of means for each class."""
    sums = np.zeros((y.max() + 1, x.shape[1]))
    for span in spans(x):
        part, classes = x[span], y[span]
        for k in np.unique(classes):
            sums[k] += part[classes == k].sum(axis=0, dtype=np.float64)
    return sums / np.bincount(y)[:, None]
