"""Series of any lengths to padded batches: bucketed by length, extended and standardised."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from gpurqa._core.arrays import Array, namespace, to_host
from gpurqa._core.errors import GpurqaError
from gpurqa.recurrence.parameters import MAX_MAGNITUDE, Parameters
from gpurqa.recurrence.rate import with_rate
from gpurqa.recurrence.tallies import Batch, Engine

Indices = NDArray[np.int64]

_FREE_PADDING = 8_192  # samples of padding that cost less than starting another batch


class Chunk(NamedTuple):
    """Some of the caller's series, end to end in one array."""

    samples: Array
    starts: Indices
    lengths: Indices
    first: int
    """The position of its first series among all of the caller's."""


def plot_sizes(lengths: Indices, parameters: Parameters) -> Indices:
    """Return the number of vectors, N, that series of these lengths give."""
    return lengths if parameters.circular else lengths - parameters.span


def buckets(sizes: Indices, rows: Indices, capacity: Callable[[int], int]) -> Iterator[Indices]:
    """Group rows of similar size, longest first, with little padding and within that size's capacity."""
    if len(rows) == 1:
        yield rows
        return
    shortfalls = sizes[rows].max(initial=0) - sizes[rows]
    # NumPy sorts 16 bits or fewer in linear time.
    rows = rows[np.argsort(shortfalls.astype(np.min_scalar_type(shortfalls.max(initial=0))), kind="stable")]
    while len(rows):
        width = int(sizes[rows[0]])
        candidates = sizes[rows[: capacity(width)]]
        # A row pays for a fifth of the width in padding. Only the excess counts against the allowance.
        excess = np.maximum(width - width // 5 - candidates, 0).cumsum()
        taken = int(np.searchsorted(excess, _FREE_PADDING, side="right"))
        yield rows[:taken]
        rows = rows[taken:]


def prepare(chunk: Chunk, rows: Indices, engine: Engine, parameters: Parameters) -> tuple[Batch, Array]:
    """Make a batch of some rows of a chunk whose samples are in the engine's memory.

    Also return a flag for each series that `refuse_values` must be called with. Reading them waits for a GPU.
    """
    xp = namespace(chunk.samples)
    sizes = plot_sizes(chunk.lengths[rows], parameters)
    width = int(sizes.max())
    per_series = np.array([chunk.starts[rows], chunk.lengths[rows], sizes, sizes + parameters.span])
    starts, lengths, sizes, counts = xp.asarray(per_series)
    samples, varies, unusable = engine.extend(chunk.samples, starts, lengths, width + parameters.span)
    if parameters.zscore:
        samples -= (engine.ordered_sums(samples, counts) / counts)[:, None]
        deviation = xp.sqrt(engine.ordered_sums(samples * samples, counts) / xp.maximum(counts - 1, 1))
        samples /= xp.where(varies & (deviation > 0), deviation, np.inf)[:, None]
    batch = Batch(samples, sizes, xp.asarray(np.full(len(rows), parameters.eps)))
    if parameters.rate is not None:
        batch = with_rate(batch, parameters.rate, engine, parameters)
    return batch, unusable


def refuse_values(chunk: Chunk, row: int) -> NoReturn:
    """Name the first sample of a series that cannot be used."""
    series = to_host(chunk.samples[chunk.starts[row] :][: chunk.lengths[row]])
    index = int((np.abs(series) <= MAX_MAGNITUDE).argmin())
    value = "NaN" if np.isnan(series[index]) else series[index]
    raise GpurqaError(
        f"series {chunk.first + row} has {value} at index {index}; samples must be finite, within ±1e100"
    )
