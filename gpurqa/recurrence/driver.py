"""Takes series through a back end batch by batch, within its limits, and puts the results back in order."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import cache
from importlib import import_module
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from gpurqa._core import gpu, gpu_memory
from gpurqa._core.arrays import Array, namespace, to_host
from gpurqa._core.backends import Backend
from gpurqa._core.errors import GpurqaError, Status
from gpurqa._core.threads import thread_pool
from gpurqa.recurrence.batches import Chunk, Indices, buckets, plot_sizes, prepare, refuse_values
from gpurqa.recurrence.inputs import SeriesSet
from gpurqa.recurrence.measures import MEASURES, tallies_for
from gpurqa.recurrence.parameters import MAX_KEPT_LENGTH, MAX_LENGTH, Parameters
from gpurqa.recurrence.tallies import EVERY_TALLY, Batch, DeviceEngine, Engine, HostEngine, Steps, Wanted

Work = Callable[[Batch, Indices], Steps[None] | None]
"""What to do with a batch and its series' positions. It may pause wherever it would wait for a GPU."""

MIN_CELLS_FOR_ALL_GPUS = 1 << 34
"""About 70,000 series of 500 samples. With fewer cells, a call keeps to one GPU and opens no other."""

_MODULES = {"cuda": "cuda", "cpu": "cpu", "numpy": "dense"}
_COLUMNS = {name: place for place, name in enumerate((*MEASURES, "eps"))}
_MAX_POOLED_LENGTH = 16_384
"""A longer series, like a lone batch, has all cores to itself. So only one large plot is ever in memory."""


@cache
def load_engine(backend: Backend) -> Engine:
    """Import a back end."""
    return cast(Engine, import_module(f"gpurqa.recurrence.{_MODULES[backend]}"))


def max_length(backend: Backend, wanted: Wanted) -> int:
    """Give the most vectors of which a back end counts these tallies."""
    return min(load_engine(backend).MAX_LENGTH, MAX_KEPT_LENGTH if wanted.needs_plot else MAX_LENGTH)


def measure_series(
    series: SeriesSet, parameters: Parameters, backend: Backend, names: tuple[str, ...] = MEASURES
) -> tuple[NDArray[np.float64], dict[int, Status]]:
    """Return a row of the named measures for each series, and the positions of those past a limit, with why.

    With a fixed rate, "eps" may be named too, for the threshold that was found.
    """
    from gpurqa.recurrence import formulas  # Only now, since it loads Numba.

    engine, wanted = load_engine(backend), tallies_for(names)
    sizes = plot_sizes(series.lengths, parameters)
    unfit = ((sizes < 1) | (sizes > max_length(backend, wanted))).nonzero()[0].tolist()
    failed = {position: Status.TOO_SHORT if sizes[position] < 1 else Status.TOO_LONG for position in unfit}
    values = np.zeros((len(sizes), len(_COLUMNS)))

    def measure(batch: Batch, positions: Indices) -> "Steps[None]":
        if backend == "cuda":
            sums = yield from cast(DeviceEngine, engine).count(batch, parameters, wanted)
        else:
            sums = cast(HostEngine, engine).count(batch, parameters, wanted)
        values[positions, :-1] = formulas.measures(sums, sizes[positions], parameters)
        if "eps" in names:
            values[positions, -1] = to_host(batch.eps)

    for_each_batch(measure, series, parameters, backend, wanted)
    return values.take([_COLUMNS[name] for name in names], axis=1), failed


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
    work: Work, series: SeriesSet, parameters: Parameters, backend: Backend, wanted: Wanted = EVERY_TALLY
) -> None:
    """Call `work` with each batch and its series' positions. Series past the length limits are left out."""
    engine, longest = load_engine(backend), max_length(backend, wanted)

    def jobs_of(chunk: Chunk) -> list[_Job]:
        sizes = plot_sizes(chunk.lengths, parameters)
        [measurable] = ((sizes >= 1) & (sizes <= longest)).nonzero()
        groups = buckets(sizes, measurable, lambda width: engine.capacity(width, parameters, wanted))
        return [_Job(work, chunk, rows, parameters, backend) for rows in groups]

    if backend == "cuda":
        _run_on_gpus(series, jobs_of)
        return
    for chunk in series.chunks():
        jobs = jobs_of(chunk._replace(samples=to_host(chunk.samples)))
        while len(jobs) == 1 or (jobs and chunk.lengths[jobs[0].rows[0]] > _MAX_POOLED_LENGTH):
            jobs.pop(0).run()
        if jobs:
            with thread_pool(cast(HostEngine, engine).threads()) as for_each:
                for_each(_Job.run, jobs)


class _Job(NamedTuple):
    """The work on one batch: some rows of a chunk."""

    work: Work
    chunk: Chunk
    rows: Indices
    parameters: Parameters
    backend: Backend

    def steps(self) -> Steps[None]:
        batch, unusable = prepare(self.chunk, self.rows, load_engine(self.backend), self.parameters)
        with gpu_memory.download(unusable) as unusable:
            yield from self.work(batch, self.chunk.first + self.rows) or ()
        if unusable.any():
            refuse_values(self.chunk, int(self.rows[unusable].min()))

    def run(self) -> None:
        """Take all the steps, halving the batch for as long as it does not fit."""
        try:
            list(self.steps())
            return
        except MemoryError as error:
            if len(self.rows) == 1:
                raise GpurqaError(
                    f"the {self.backend} back end has too little memory for one series of "
                    f"{self.chunk.lengths[self.rows[0]]:,} samples ({error}); free some, or use fewer workers"
                ) from error
        # Outside the handler, whose traceback would keep the failed batch's buffers alive.
        for half in np.array_split(self.rows, 2):
            self._replace(rows=half).run()


def _run_on_gpus(series: SeriesSet, jobs_of: Callable[[Chunk], list[_Job]]) -> None:
    """Keep CuPy input on its GPU. Share large host input among all GPUs, unless this process has its own."""
    cupy = gpu.activate()

    def run(device: int, part: range) -> None:
        with cupy.cuda.Device(device):
            gpu_memory.release_excess()
            chunks = series.chunks(part, gpu_memory.pinned)
            uploaded = (chunk._replace(samples=gpu_memory.upload(chunk.samples)) for chunk in chunks)
            _overlap(job for chunk in uploaded for job in jobs_of(chunk))

    everything = range(len(series.lengths))
    cells = np.square(series.lengths, dtype=np.float64).cumsum()
    if not everything:
        return
    is_large = len(everything) > 1 and cells[-1] >= MIN_CELLS_FOR_ALL_GPUS
    if namespace(series.rows[0]) is cupy:
        run(series.rows[0].device.id, everything)
    elif gpu.share.device is not None or not is_large or gpu.device_count() == 1:
        run(cupy.cuda.runtime.getDevice(), everything)
    else:
        devices = range(gpu.device_count())
        starts = np.searchsorted(cells, cells[-1] / len(devices) * np.array(devices), side="right").tolist()
        parts = map(range, starts, [*starts[1:], len(everything)])
        with ThreadPoolExecutor(len(devices)) as pool:
            list(pool.map(run, devices, parts))


def _overlap(jobs: Iterator[_Job]) -> None:
    """Run jobs on one GPU, so that it always has the kernels of one while the host sees to another.

    Each round starts a job, which may pack and upload a chunk, and takes the earlier ones a step further.
    A job that runs out of memory starts again once it has the GPU to itself.
    """
    running: dict[Steps[None], _Job] = {}
    starved: list[_Job] = []
    with ExitStack() as stack:
        while True:
            if not starved and (job := next(jobs, None)):
                running[stack.enter_context(closing(job.steps()))] = job
            if not running and not starved:
                return
            for steps in reversed(list(running)):
                try:
                    next(steps)
                except StopIteration:
                    del running[steps]
                except MemoryError:
                    starved.append(running.pop(steps))
            while starved and not running:
                starved.pop().run()
