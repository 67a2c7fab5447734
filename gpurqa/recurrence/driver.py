"""Takes series through a back end batch by batch, within its limits, and puts the results back in order."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from typing import cast

import numpy as np
from numpy.typing import NDArray

from gpurqa._core.arrays import Array, to_host
from gpurqa._core.backends import Backend
from gpurqa._core.errors import GpurqaError, Status
from gpurqa.recurrence.batches import Chunk, Indices, buckets, plot_sizes, prepare
from gpurqa.recurrence.inputs import SeriesSet
from gpurqa.recurrence.measures import MEASURES, measures
from gpurqa.recurrence.parameters import Parameters
from gpurqa.recurrence.tallies import Batch, Engine

_MODULES = {"cuda": "cuda", "cpu": "cpu", "numpy": "dense"}


def load_engine(backend: Backend) -> Engine:
    """Import a back end."""
    return cast(Engine, import_module(f"gpurqa.recurrence.{_MODULES[backend]}"))


def measure_series(
    series: SeriesSet, parameters: Parameters, backend: Backend
) -> tuple[NDArray[np.float64], dict[int, Status]]:
    """Return a row of `MEASURES` for each series, and the positions of those past a limit, with why."""
    engine = load_engine(backend)
    sizes = plot_sizes(series.lengths, parameters)
    failed = dict.fromkeys(np.flatnonzero(sizes < 1).tolist(), Status.TOO_SHORT)
    failed |= dict.fromkeys(np.flatnonzero(sizes > engine.MAX_LENGTH).tolist(), Status.TOO_LONG)
    values = np.zeros((len(sizes), len(MEASURES)))

    def measure(batch: Batch, positions: Indices) -> None:
        tallies = engine.tally(batch, parameters)
        values[positions] = to_host(measures(tallies, batch.sizes, parameters))
        failed.update(dict.fromkeys(positions[to_host(tallies.refused) > 0].tolist(), Status.TOO_COMPLEX))

    for_each_batch(measure, series, parameters, backend)
    return values, failed


def plot_series(series: SeriesSet, parameters: Parameters, backend: Backend) -> list[Array]:
    """Return each series' plot, in the back end's memory."""
    engine = load_engine(backend)
    sizes = plot_sizes(series.lengths, parameters).tolist()
    plots: list[Array] = [None] * len(sizes)

    def plot(batch: Batch, positions: Indices) -> None:
        padded = engine.plot(batch, parameters)
        for row, position in enumerate(positions.tolist()):
            matrix = padded[row, : sizes[position], : sizes[position]]
            plots[position] = matrix if len(positions) == 1 else matrix.copy()

    for_each_batch(plot, series, parameters, backend)
    return plots


def for_each_batch(
    work: Callable[[Batch, Indices], None], series: SeriesSet, parameters: Parameters, backend: Backend
) -> None:
    """Call `work` with each batch and its series' positions. Series past the length limits are left out."""
    engine = load_engine(backend)
    for chunk in series.chunks():
        chunk = chunk._replace(samples=engine.array(chunk.samples))
        sizes = plot_sizes(chunk.lengths, parameters)
        measurable = np.flatnonzero((sizes >= 1) & (sizes <= engine.MAX_LENGTH))

        def attempt(rows: Indices, chunk: Chunk = chunk) -> None:
            try:
                work(prepare(chunk, rows, engine, parameters), chunk.first + rows)
                return
            except MemoryError as error:
                if len(rows) == 1:
                    raise GpurqaError(
                        f"the {backend} back end has too little memory for one series of "
                        f"{chunk.lengths[rows[0]]:,} samples ({error}); free some, or use fewer workers"
                    ) from error
            # Outside the handler, whose traceback would keep the failed batch's buffers alive.
            for half in np.array_split(rows, 2):
                attempt(half)

        groups = list(buckets(sizes, measurable, engine, parameters))
        threads = min(engine.threads(), len(groups))
        if threads > 1:
            with ThreadPoolExecutor(threads) as pool:
                list(pool.map(attempt, groups))
        else:
            for rows in groups:
                attempt(rows)
