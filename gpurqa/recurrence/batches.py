"""Series of any lengths to padded batches: bucketed by length, extended and standardised."""

from collections.abc import Iterator
from typing import NamedTuple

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


def buckets(sizes: Indices, rows: Indices, engine: Engine, parameters: Parameters) -> Iterator[Indices]:
    """Group rows of similar size, longest first, with little padding and within the engine's budget."""
    rows = rows[np.argsort(-sizes[rows], kind="stable")]
    while len(rows):
        width = int(sizes[rows[0]])
        candidates = sizes[rows[: engine.capacity(width, parameters)]]
        # A row pays for a fifth of the width in padding. Only the excess counts against the allowance.
        excess = np.maximum(width - width // 5 - candidates, 0).cumsum()
        taken = int(np.searchsorted(excess, _FREE_PADDING, side="right"))
        yield rows[:taken]
        rows = rows[taken:]


def prepare(chunk: Chunk, rows: Indices, engine: Engine, parameters: Parameters) -> Batch:
    """Make a batch of some rows of a chunk whose samples are in the engine's memory."""
    xp = namespace(chunk.samples)
    span = parameters.span
    width = int(plot_sizes(chunk.lengths[rows], parameters).max())
    starts, lengths = xp.asarray(chunk.starts[rows])[:, None], xp.asarray(chunk.lengths[rows])[:, None]
    sizes = plot_sizes(lengths, parameters)

    columns = xp.arange(width + span)
    places = xp.minimum(columns, lengths - 1)
    if parameters.circular and span:
        places[xp.arange(len(rows))[:, None], lengths + columns[:span]] = columns[:span] % lengths
    places += starts
    samples = chunk.samples.take(places)

    lowest, highest = samples.min(axis=1), samples.max(axis=1)
    usable = (lowest >= -MAX_MAGNITUDE) & (highest <= MAX_MAGNITUDE)
    if not bool(usable.all()):
        row = int(to_host(usable).argmin())
        _refuse_values(to_host(samples[row]), chunk.first + int(rows[row]))

    used = (columns < sizes + span).astype(xp.float64)
    samples *= used
    if parameters.zscore:
        count = sizes[:, 0] + span
        samples -= (engine.ordered_sums(samples) / count)[:, None]
        samples *= used
        deviation = xp.sqrt(engine.ordered_sums(samples * samples) / xp.maximum(count - 1, 1))
        samples /= xp.where((lowest < highest) & (deviation > 0), deviation, np.inf)[:, None]
    batch = Batch(samples, sizes.ravel(), xp.full(len(rows), parameters.eps))
    return batch if parameters.rate is None else with_rate(batch, parameters.rate, engine, parameters)


def _refuse_values(series: NDArray[np.float64], position: int) -> None:
    index = int((np.abs(series) <= MAX_MAGNITUDE).argmin())
    value = "NaN" if np.isnan(series[index]) else series[index]
    raise GpurqaError(
        f"series {position} has {value} at index {index}; samples must be finite, within ±1e100"
    )
