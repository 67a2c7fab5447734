"""The contract of a back end: it is given a batch, and counts."""

from collections.abc import Generator
from typing import NamedTuple, Protocol, TypeAlias, TypeVar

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


class Tallies(NamedTuple):
    """What is counted in each plot. Back ends agree on it exactly.

    A is the plot R with the cells |i - j| < theiler cleared. Padding is zero, and so is everything about
    a series that is `refused`.
    """

    refused: Counts
    """(B,): 1 where the columns of R (not A, since eyes use R) hold more than `MAX_RUNS` runs of ones."""
    diagonals: Counts
    """(B, W + 1): the diagonal lines of A by length, in both triangles."""
    verticals: Counts
    """(B, W + 1): the vertical lines of A by length."""
    gaps: Counts
    """(B, W + 1): the gaps between two ones of a column by length. An empty column is a gap of length N."""
    onset_span: Counts
    """(B,): rows from a column's first 0→1 transition to its last, summed over columns."""
    onset_steps: Counts
    """(B,): the pairs of successive 0→1 transitions, summed over columns."""
    degrees: Counts
    """(B, W): the column sums of A."""
    walks: Counts
    """(B, W): the diagonal of A³."""
    eye_counts: Counts
    """(B,): the number of eyes of R."""
    eye_sizes: Counts
    """(sum of eye_counts,): cells in each eye, series after series, in any order within a series."""


class Sums(NamedTuple):
    """The tallies added up: all that the measures need, as one whole number a series in each field.

    Lines below `lmin` or `vmin` are left out. The fields named `terms` add up a function of measures.py.
    """

    refused: Counts
    ones: Counts
    filled_columns: Counts
    squared_degrees: Counts
    walks: Counts
    clustering_terms: Counts
    diagonals: Counts
    diagonal_cells: Counts
    longest_diagonal: Counts
    diagonal_terms: Counts
    verticals: Counts
    vertical_cells: Counts
    longest_vertical: Counts
    gaps: Counts
    gap_cells: Counts
    longest_gap: Counts
    gap_terms: Counts
    onset_span: Counts
    onset_steps: Counts
    eyes: Counts
    eye_cells: Counts
    middle_eye_cells: Counts
    """In the two eyes that are in the middle by size, which are the same eye if the number is odd."""


class Engine(Protocol):
    """What each back end's module provides. On a `MemoryError` the caller tries again with half the batch."""

    MAX_LENGTH: int
    """The largest N that it takes."""

    def capacity(self, width: int, parameters: Parameters) -> int:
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
    """`cpu` and `numpy` hand over their tallies. `cuda` keeps its own on the GPU, and hands over `Sums`."""

    def threads(self) -> int:
        """Say how many batches to work on at once."""

    def tally(self, batch: Batch, parameters: Parameters) -> Tallies:
        """Count."""
