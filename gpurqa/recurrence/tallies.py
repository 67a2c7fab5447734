"""The contract of a back end: it is given a batch, and counts."""

from collections.abc import Generator
from typing import NamedTuple, Protocol, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from gpurqa._core.arrays import Array
from gpurqa.recurrence.parameters import Parameters

Counts = NDArray[np.int64]
Result = TypeVar("Result")
Steps: TypeAlias = Generator[None, None, Result]
"""Work that pauses just before it would wait for a GPU, so that the host can see to other batches."""


class Extended(NamedTuple):
    """B series as the rows of a matrix, in the back end's memory."""

    samples: Array
    """float64, C-contiguous. A series repeats until its row is full. An unusable sample becomes 0."""
    varies: Array
    """bool (B,): whether a series has two different samples."""
    unusable: Array
    """bool (B,): whether it has one that is NaN, or past `MAX_MAGNITUDE`."""


class Batch(NamedTuple):
    """B series of similar length, extended and standardised, in the back end's memory."""

    samples: Array
    """float64, C-contiguous, (B, W + span). Row b holds sizes[b] + span samples, and then repeats them."""
    sizes: Array
    """int64 (B,): the N of each plot, from 1 to W."""
    eps: Array
    """float64 (B,): the threshold of each plot. It is positive, so the main diagonal of R is black."""


class Wanted(NamedTuple):
    """Which tallies the measures need. Degrees are always counted, and any other may be left unfinished."""

    diagonals: bool = False
    verticals: bool = False
    times: bool = False
    """The gaps and the onsets."""
    walks: bool = False
    eyes: bool = False

    @property
    def needs_plot(self) -> bool:
        """Whether the whole plot must be kept. Lines are counted as it is made."""
        return self.walks or self.eyes


ONLY_DEGREES = Wanted()
EVERY_TALLY = Wanted(True, True, True, True, True)


class Tallies(NamedTuple):
    """What is counted in each plot. Back ends agree on it exactly.

    A is the plot R with the cells |i - j| < theiler cleared. The first two fields have a number for each
    series. The others have a row of more than W numbers, which is padded with zeros.
    """

    onset_span: Counts
    """Rows from a column's first 0→1 transition to its last, summed over columns."""
    onset_steps: Counts
    """The pairs of successive 0→1 transitions, summed over columns."""
    diagonals: Counts
    """The diagonal lines of A by length, in both triangles."""
    verticals: Counts
    """The vertical lines of A by length."""
    gaps: Counts
    """The gaps between two ones of a column by length. An empty column is a gap of length N."""
    degrees: Counts
    """The column sums of A."""
    walks: Counts
    """The diagonal of A³."""
    small_eyes: Counts
    """The eyes of R by size, up to N cells."""
    large_eyes: Counts
    """The sizes of the other eyes, in any order. There are fewer than N."""

    @classmethod
    def zeros(cls, count: int, columns: int) -> Self:
        return cls(
            *np.zeros((2, count), np.int64), *np.zeros((len(cls._fields) - 2, count, columns), np.int64)
        )


SUM_NAMES = (
    *("ones", "filled_columns", "squared_degrees", "walks", "clustering_terms"),
    *("diagonals", "diagonal_cells", "longest_diagonal", "diagonal_terms"),
    *("verticals", "vertical_cells", "longest_vertical"),
    *("gaps", "gap_cells", "longest_gap", "gap_terms", "onset_span", "onset_steps"),
    *("eyes", "eye_cells", "middle_eye_cells"),
)
SUMS = np.dtype([(name, np.int64) for name in SUM_NAMES])
"""One series' tallies added up: all that the measures need.

Lines below `lmin` or `vmin` are left out. The fields named `terms` add up a function of formulas.py.
`middle_eye_cells` is for the two eyes in the middle by size, which are the same eye if the number is odd.
"""
Sums: TypeAlias = Counts
"""(B, fields of `SUMS`)."""


class Engine(Protocol):
    """What each back end's module provides. On a `MemoryError` the caller tries again with half the batch."""

    MAX_LENGTH: int
    """The largest N that it takes."""

    def capacity(self, width: int, parameters: Parameters, wanted: Wanted) -> int:
        """Say how many series of up to `width` vectors fit its memory budget: one at least."""

    def extend(self, samples: Array, starts: Array, lengths: Array, columns: int) -> Extended:
        """Cut series out of a float64 array, and give each a row of so many columns."""

    def ordered_sums(self, rows: Array, counts: Array) -> Array:
        """Add so many terms of each row of a C-contiguous float64 matrix, strictly from left to right."""

    def plot(self, batch: Batch, parameters: Parameters) -> Array:
        """Return R as booleans, (B, W, W)."""

    def black_cells(self, batch: Batch, parameters: Parameters) -> Array:
        """Count the ones of each R, as int64."""


class HostEngine(Engine, Protocol):
    """`cpu` and `numpy`."""

    def threads(self) -> int:
        """Say how many batches to work on at once."""

    def count(self, batch: Batch, parameters: Parameters, wanted: Wanted) -> Sums:
        """Count, and add up the tallies with formulas.py."""


class DeviceEngine(Engine, Protocol):
    """`cuda`."""

    def count(self, batch: Batch, parameters: Parameters, wanted: Wanted) -> Steps[Sums]:
        """Count, and add up the tallies on the GPU."""
