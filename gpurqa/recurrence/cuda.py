"""The `cuda` back end: buffers and launches for the kernels in `kernels/`, on the current GPU."""

from functools import cache
from typing import NamedTuple

import numpy as np

from gpurqa._core import gpu, gpu_memory
from gpurqa._core.arrays import Array
from gpurqa.recurrence import kernels
from gpurqa.recurrence import parameters as limits
from gpurqa.recurrence.formulas import LOGARITHMS
from gpurqa.recurrence.parameters import NORMS, Parameters
from gpurqa.recurrence.tallies import ONLY_DEGREES, SUM_NAMES, Batch, Extended, Steps, Sums, Wanted

MAX_LENGTH = limits.MAX_LENGTH

_WARP = 32  # threads in a warp, and so cells in a word and rows in a strip
_SAMPLE_BYTES = 160  # for each sample: its copies, its tallies, and an outline's white runs
_NODE_BYTES = 13  # for each white run: its link, its cells, its flag, and a place in the list of roots
_MAX_SLICE_TILES = 12  # of a strip, for one warp of the plot
_MAX_SLICE_WORDS = 128  # of a row, for one thread of the walks
_MAX_SMALL_WIDTH = 8192  # A plot of up to 8 MiB is always kept, since streaming makes each cell four times.
_MAX_CELLS_AT_ONCE = 1 << 39  # The host waits for each such part of a streamed plot, and so notices Ctrl-C.


def capacity(width: int, parameters: Parameters, wanted: Wanted) -> int:
    plot_bytes = (_WARP * _strips(width)) ** 2 // 8 if _keeps_plot(width, wanted) else 0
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
    plots = _Plots(batch, parameters, Wanted(eyes=True))
    cells = gpu.load().zeros((plots.count, plots.width, plots.width), np.bool_)
    plots.for_each_strip("unpack", plots.bits, cells)
    return cells


def black_cells(batch: Batch, parameters: Parameters) -> Array:
    plots = _Plots(batch, parameters, ONLY_DEGREES)
    return _count_lines(plots, 0, ONLY_DEGREES, plots.new_sums()).degrees.sum(axis=1)


def count(batch: Batch, parameters: Parameters, wanted: Wanted) -> Steps[Sums]:
    """Tally a batch and add it up. The host waits twice: to size the eyes' buffers, and for the sums."""
    plots = _Plots(batch, parameters, wanted)
    sums = plots.new_sums()
    if wanted.eyes:  # They need R, so they come before the lines, which turn it into A.
        eyes = _Eyes(plots)
        with gpu_memory.download(eyes.node_total) as node_total:
            yield
        eyes.count(node_total.item(), parameters.circular, sums)
        del eyes
    _add_up(plots, _count_lines(plots, parameters.theiler, wanted, sums), parameters, wanted, sums)
    del plots  # Its memory can now go to the next batch, whose kernels run after these.
    with gpu_memory.download(sums) as on_host:
        yield
    return np.asarray(on_host)


def _keeps_plot(width: int, wanted: Wanted) -> bool:
    return wanted.needs_plot or width <= _MAX_SMALL_WIDTH


class _Plots:
    """A batch's plots on the GPU: their vectors, and their bits if kept, as in `kernels/common.cuh`."""

    def __init__(self, batch: Batch, parameters: Parameters, wanted: Wanted) -> None:
        cupy = gpu.load()
        self.count, columns = batch.samples.shape
        self.sizes, self.width = batch.sizes, columns - parameters.span
        scaled = cupy.empty(batch.samples.shape, np.float32)
        threads = self.count * _strips(columns) * _WARP
        kernels.launch("rescale", threads, self.count, columns, batch.samples, batch.eps, scaled)
        embedding = parameters.m, parameters.tau, NORMS.index(parameters.norm)
        self.vectors = batch.samples, scaled, batch.eps, *embedding
        self.bits: Array = None
        if _keeps_plot(self.width, wanted):
            strips = _strips(self.width)
            self.bits = cupy.empty((self.count, strips, strips, _WARP), np.uint32)
            slices = -(-(strips // 2 + 1) // _MAX_SLICE_TILES)
            self.for_each_strip("plot_bits", *self.vectors, slices, self.bits, warps=slices)

    def new_sums(self) -> Array:
        return gpu.load().zeros((self.count, len(SUM_NAMES)), np.int64)

    def for_each_strip(self, kernel: str, *arguments: Array | int, warps: int = 1) -> None:
        """Launch a kernel with so many warps for each strip of 32 rows."""
        threads = self.count * _strips(self.width) * warps * _WARP
        kernels.launch(kernel, threads, self.sizes, self.count, self.width, *arguments)


class _Eyes:
    """The plots' white runs, which are the nodes of `kernels/eyes.cu`. Making this numbers them."""

    def __init__(self, plots: _Plots) -> None:
        cupy = gpu.load()
        self._plots = plots
        white_runs, self._series_firsts, self._root_counts, totals = cupy.zeros((4, plots.count), np.int64)
        self.node_total = totals[:1]
        self._row_firsts = cupy.empty((plots.count, plots.width), np.uint32)
        plots.for_each_strip("census", plots.bits, white_runs, self._row_firsts)
        kernels.launch(
            "allot_nodes", plots.count, plots.count, white_runs, self._series_firsts, self.node_total
        )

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


class _LineTallies(NamedTuple):
    diagonals: Array
    verticals: Array
    gaps: Array
    degrees: Array
    walk_steps: Array


def _count_lines(plots: _Plots, theiler: int, wanted: Wanted, sums: Array) -> _LineTallies:
    cupy = gpu.load()
    lines = _LineTallies(*cupy.zeros((len(_LineTallies._fields), plots.count, plots.width + 1), np.int64))
    of_columns = wanted.verticals or wanted.times, lines.degrees, lines.verticals, lines.gaps, sums
    if plots.bits is not None:
        plots.for_each_strip("columns", plots.bits, theiler, *of_columns)
        if wanted.diagonals:
            plots.for_each_strip("diagonals", plots.bits, lines.diagonals)
        if wanted.walks:
            slices = -(-_strips(plots.width) // _MAX_SLICE_WORDS)
            plots.for_each_strip("walks", plots.bits, slices, lines.walk_steps, warps=slices)
        return lines

    warps = plots.count * _strips(plots.width)
    at_once = -(-_MAX_CELLS_AT_ONCE // (plots.width * gpu.THREADS)) * gpu.THREADS // _WARP  # whole blocks
    for first in range(0, warps, at_once):
        if first:
            cupy.cuda.get_current_stream().synchronize()
        threads = min(at_once, warps - first) * _WARP
        source = plots.sizes, plots.count, plots.width, first, *plots.vectors, theiler
        kernels.launch("stream_columns", threads, *source, *of_columns)
        if wanted.diagonals:
            kernels.launch("stream_diagonals", threads, *source, lines.diagonals)
    return lines


def _add_up(plots: _Plots, lines: _LineTallies, parameters: Parameters, wanted: Wanted, sums: Array) -> None:
    diagonals, verticals, gaps, degrees, walk_steps = lines
    shortest = parameters.lmin, parameters.vmin
    plots.for_each_strip("add_up_lines", *shortest, diagonals, verticals, gaps, degrees, sums)
    logarithms = _logarithms(gpu.load().cuda.runtime.getDevice())
    terms = diagonals, gaps, degrees, walk_steps, logarithms
    plots.for_each_strip("add_up_terms", parameters.lmin, wanted.walks, *terms, sums)


@cache
def _logarithms(_device: int) -> Array:
    return gpu.load().asarray(LOGARITHMS, blocking=True)  # Later calls may be on any stream.


def _strips(rows: int) -> int:
    return -(-rows // _WARP)
