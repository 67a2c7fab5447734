"""The contract of a back end: it is given a batch, and counts."""

from typing import NamedTuple, Protocol

from gpurqa._core.arrays import Array
from gpurqa.recurrence.parameters import Parameters


class Batch(NamedTuple):
    """B series of similar length, extended and standardised, in the back end's memory."""

    samples: Array
    """float64, C-contiguous, (B, W + span). Row b holds sizes[b] + span samples, then zeros."""
    sizes: Array
    """int64 (B,): the N of each plot, from 1 to W."""
    eps: Array
    """float64 (B,): the threshold of each plot. It is positive, so the main diagonal of R is black."""


class Tallies(NamedTuple):
    """All that the measures need, as int64. Back ends agree on it exactly.

    A is the plot R with the cells |i - j| < theiler cleared. Padding is zero, and so is everything about
    a series that is `refused`.
    """

    refused: Array
    """(B,): 1 where the columns of R (not A, since eyes use R) hold more than `MAX_RUNS` runs of ones."""
    diagonals: Array
    """(B, W + 1): the diagonal lines of A by length, in both triangles."""
    verticals: Array
    """(B, W + 1): the vertical lines of A by length."""
    gaps: Array
    """(B, W + 1): the gaps between two ones of a column by length. An empty column is a gap of length N."""
    onset_span: Array
    """(B,): rows from a column's first 0→1 transition to its last, summed over columns."""
    onset_steps: Array
    """(B,): the pairs of successive 0→1 transitions, summed over columns."""
    degrees: Array
    """(B, W): the column sums of A."""
    walks: Array
    """(B, W): the diagonal of A³."""
    eye_counts: Array
    """(B,): the number of eyes of R."""
    eye_sizes: Array
    """(sum of eye_counts,): cells in each eye, series after series, in any order within a series."""


class Engine(Protocol):
    """What each back end's module provides."""

    MAX_LENGTH: int
    """The largest N that it takes."""

    def array(self, values: Array) -> Array:
        """Return a NumPy or CuPy array in this back end's memory."""

    def threads(self) -> int:
        """Say how many batches to work on at once."""

    def capacity(self, width: int, parameters: Parameters) -> int:
        """Say how many series of up to `width` vectors fit its memory budget: one at least."""

    def ordered_sums(self, rows: Array) -> Array:
        """Add each row of a C-contiguous float64 matrix strictly from left to right."""

    def plot(self, batch: Batch, parameters: Parameters) -> Array:
        """Return R as booleans, (B, W, W)."""

    def black_cells(self, batch: Batch, parameters: Parameters) -> Array:
        """Count the ones of each R, as int64."""

    def tally(self, batch: Batch, parameters: Parameters) -> Tallies:
        """Count. On a `MemoryError` the caller tries again with half the batch."""
