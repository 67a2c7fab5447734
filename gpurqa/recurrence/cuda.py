"""The `cuda` back end: buffers and launches for the kernels in `kernels/`, on the current GPU."""

from functools import cache

import numpy as np

from gpurqa._core import gpu, gpu_memory
from gpurqa._core.arrays import Array
from gpurqa.recurrence import kernels
from gpurqa.recurrence import parameters as limits
from gpurqa.recurrence.measures import LOGARITHMS
from gpurqa.recurrence.parameters import NORMS, Parameters
from gpurqa.recurrence.tallies import Batch, Extended, Steps, Sums

MAX_LENGTH = limits.MAX_LENGTH

_WARP = 32  # threads in a warp, and so cells in a word and rows in a strip
_SAMPLE_BYTES = 160  # for each sample: its copies, its tallies, and an outline's white runs
_NODE_BYTES = 13  # for each white run: its link, its cells, its flag, and a place in the list of roots
_MAX_SLICE_TILES = 12  # of a strip, for one warp of the plot
_MAX_SLICE_WORDS = 128  # of a row, for one thread of the walks


def capacity(width: int, parameters: Parameters) -> int:
    plot_bytes = (_WARP * _strips(width)) ** 2 // 8
    return max(1, gpu_memory.budget() // (plot_bytes + _SAMPLE_BYTES * (width + parameters.span + 1)))


def extend(samples: Array, starts: Array, lengths: Array, columns: int) -> Extended:
    cupy, count = gpu.load(), len(starts)
    extended = Extended(cupy.empty((count, columns)), *cupy.zeros((2, count), np.bool_))
    threads = count * _strips(columns) * _WARP
    kernels.launch("extend", threads, count, columns, samples, starts, lengths, *extended)
    return extended


def ordered_sums(rows: Array, counts: Array) -> Array:
    sums = gpu.load().empty(len(rows))
    kernels.launch("ordered_sums", len(rows), *rows.shape, rows, counts, sums)
    return sums


def plot(batch: Batch, parameters: Parameters) -> Array:
    plots = _Plots(batch, parameters)
    cells = gpu.load().zeros((plots.count, plots.width, plots.width), np.bool_)
    plots.for_each_strip("unpack", plots.bits, cells)
    return cells


def black_cells(batch: Batch, parameters: Parameters) -> Array:
    plots = _Plots(batch, parameters)
    totals = gpu.load().zeros(plots.count, np.int64)
    plots.for_each_strip("black_cells", plots.bits, totals)
    return totals


def count(batch: Batch, parameters: Parameters) -> Steps[Sums]:
    """Tally a batch and add it up. The host waits twice: to size the eyes' buffers, and for the sums."""
    plots = _Plots(batch, parameters)
    sums = gpu.load().zeros((plots.count, len(Sums._fields)), np.int64)
    eyes = _Eyes(plots, sums)
    with gpu_memory.download(eyes.node_total) as node_total:
        yield
    # The eyes need R, so they come before the lines, which turn it into A.
    eyes.count(node_total.item(), parameters.circular, sums)
    _count_lines(plots, parameters, sums)
    del plots, eyes  # Their memory can now go to the next batch, whose kernels run after these.
    with gpu_memory.download(sums.T.copy()) as fields:
        yield
    return Sums(*fields)


class _Plots:
    """A batch's plots, as bits on the GPU. `kernels/common.cuh` gives their layout."""

    def __init__(self, batch: Batch, parameters: Parameters) -> None:
        cupy = gpu.load()
        self.count, columns = batch.samples.shape
        self.sizes, self.width = batch.sizes, columns - parameters.span
        strips = _strips(self.width)
        self.bits = cupy.empty((self.count, strips, strips, _WARP), np.uint32)
        scaled = cupy.empty(batch.samples.shape, np.float32)
        threads = self.count * _strips(columns) * _WARP
        kernels.launch("rescale", threads, self.count, columns, batch.samples, batch.eps, scaled)
        embedding = parameters.m, parameters.tau, NORMS.index(parameters.norm)
        vectors = batch.samples, scaled, batch.eps, *embedding
        slices = -(-(strips // 2 + 1) // _MAX_SLICE_TILES)
        self.for_each_strip("plot_bits", *vectors, slices, self.bits, warps=slices)

    def for_each_strip(self, kernel: str, *arguments: Array | int, warps: int = 1) -> None:
        """Launch a kernel with so many warps for each strip of 32 rows."""
        threads = self.count * _strips(self.width) * warps * _WARP
        kernels.launch(kernel, threads, self.sizes, self.count, self.width, *arguments)


class _Eyes:
    """The plots' white runs, which are the nodes of `kernels/eyes.cu`. Making this numbers them."""

    def __init__(self, plots: _Plots, sums: Array) -> None:
        cupy = gpu.load()
        self._plots = plots
        counters = cupy.zeros((4, plots.count), np.int64)
        black_runs, white_runs, self._root_counts, totals = counters
        self.node_total = totals[:1]
        self._row_firsts = cupy.empty((plots.count, plots.width), np.uint32)
        self._series_firsts, admitted = cupy.empty((2, plots.count), np.int64)
        plots.for_each_strip("census", plots.bits, limits.MAX_RUNS, black_runs, white_runs, self._row_firsts)
        kernels.launch(
            *("admit", plots.count, plots.sizes, plots.count, limits.MAX_RUNS, black_runs, white_runs),
            *(admitted, self._series_firsts, self.node_total, sums),
        )
        plots.sizes = admitted

    def count(self, nodes: int, circular: bool, sums: Array) -> None:
        cupy, plots = gpu.load(), self._plots
        # Noise has far more runs than `capacity` allows for. This also keeps a node's number within 31 bits.
        if plots.count > 1 and nodes * _NODE_BYTES > gpu_memory.budget():
            raise MemoryError(f"the {nodes:,} white runs of this batch exceed the GPU's memory budget")
        links, roots = cupy.arange(0, 2 * nodes, 2, np.uint32), cupy.empty(nodes, np.uint32)
        cells, twisted = cupy.zeros(nodes, np.uint32), cupy.zeros(nodes, np.bool_)
        forest = plots.bits, self._series_firsts, self._row_firsts, links, twisted
        plots.for_each_strip("join_eyes", *forest, circular)
        plots.for_each_strip("size_eyes", *forest, cells, roots, self._root_counts)
        listed = self._series_firsts, self._root_counts, roots, cells
        kernels.launch("add_up_eyes", plots.count * _WARP, plots.count, *listed, sums)


def _count_lines(plots: _Plots, parameters: Parameters, sums: Array) -> None:
    cupy = gpu.load()
    diagonals, verticals, gaps, degrees, walk_steps = cupy.zeros((5, plots.count, plots.width + 1), np.int64)
    plots.for_each_strip("columns", plots.bits, parameters.theiler, degrees, verticals, gaps, sums)
    plots.for_each_strip("diagonals", plots.bits, diagonals)
    slices = -(-_strips(plots.width) // _MAX_SLICE_WORDS)
    plots.for_each_strip("walks", plots.bits, slices, walk_steps, warps=slices)
    shortest = parameters.lmin, parameters.vmin
    plots.for_each_strip("add_up_lines", *shortest, diagonals, verticals, gaps, degrees, sums)
    logarithms = _logarithms(cupy.cuda.runtime.getDevice())
    plots.for_each_strip(
        "add_up_terms", parameters.lmin, diagonals, gaps, degrees, walk_steps, logarithms, sums
    )


@cache
def _logarithms(_device: int) -> Array:
    return gpu.load().asarray(LOGARITHMS, blocking=True)  # Later calls may be on any stream.


def _strips(rows: int) -> int:
    return -(-rows // _WARP)
