"""The `cuda` back end: buffers and launches for the kernels in `kernels/`.

The host waits twice in a batch, each time for one number that sizes a buffer for the eyes.
"""

from pathlib import Path

import numpy as np

from gpurqa._core import gpu
from gpurqa._core.arrays import Array
from gpurqa.recurrence import parameters as limits
from gpurqa.recurrence.parameters import NORMS, Parameters
from gpurqa.recurrence.tallies import Batch, Tallies

KERNELS = Path(__file__).with_name("kernels")
MAX_LENGTH = limits.MAX_LENGTH

_ROW_BYTES = 256  # for each sample: the tallies, an outline's eyes, and the array code's temporaries
_NODE_BYTES = 16  # for each white run: its link, its count of cells, and its part of the list of eyes
_SLICE_WORDS = 128  # the most words of a row that one thread of the walks takes


def array(values: Array) -> Array:
    return gpu.activate().asarray(values)


def threads() -> int:
    return 1


def capacity(width: int, parameters: Parameters) -> int:
    each = 128 * _tiles(width) ** 2 + _ROW_BYTES * (width + parameters.span + 1)
    return max(1, gpu.memory_budget() // each)


def ordered_sums(rows: Array) -> Array:
    count, length = rows.shape
    sums = gpu.activate().empty(count, np.float64)
    gpu.launch(gpu.kernel(KERNELS, "ordered_sums"), count, rows, count, length, sums)
    return sums


def plot(batch: Batch, parameters: Parameters) -> Array:
    plots = _Plots(batch, parameters)
    cells = plots.xp.zeros((plots.count, plots.width, plots.width), np.bool_)
    plots.run("unpack", plots.bits, cells)
    return cells


def black_cells(batch: Batch, parameters: Parameters) -> Array:
    plots = _Plots(batch, parameters)
    totals = plots.xp.zeros(plots.count, np.int64)
    plots.run("black_cells", plots.bits, totals)
    return totals


def tally(batch: Batch, parameters: Parameters) -> Tallies:
    gpu.release_excess()
    plots = _Plots(batch, parameters)
    xp, count, width = plots.xp, plots.count, plots.width
    black_runs, onset_span, onset_steps = xp.zeros((3, count), np.int64)
    white_runs, degrees, steps = (xp.zeros((count, width), np.int64) for _ in range(3))
    diagonals, verticals, gaps = xp.zeros((3, count, width + 1), np.int64)

    plots.run("census", plots.bits, black_runs, white_runs)
    accepted = black_runs <= limits.MAX_RUNS
    plots.sizes = plots.sizes * accepted  # every kernel skips a series of size 0
    white_runs *= accepted[:, None]

    # The eyes need R, so they come before `columns` turns it into A.
    eye_counts, eye_sizes = _eyes(plots, white_runs, parameters.circular)
    plots.run("columns", plots.bits, parameters.theiler, degrees, verticals, gaps, onset_span, onset_steps)
    plots.run("diagonals", plots.bits, diagonals)
    slices = -(-_tiles(width) // _SLICE_WORDS)
    plots.run("walks", plots.bits, slices, steps, warps=slices)
    return Tallies(
        refused=(~accepted).astype(np.int64),
        diagonals=diagonals,
        verticals=verticals,
        gaps=gaps,
        onset_span=onset_span,
        onset_steps=onset_steps,
        degrees=degrees,
        walks=steps.cumsum(axis=1),
        eye_counts=eye_counts,
        eye_sizes=eye_sizes,
    )


class _Plots:
    """A batch's plots, as bits on the GPU. `kernels/common.cuh` gives their layout."""

    def __init__(self, batch: Batch, parameters: Parameters) -> None:
        self.xp = gpu.activate()
        self.sizes = batch.sizes
        self.count, self.width = len(batch.sizes), batch.samples.shape[1] - parameters.span
        tiles = _tiles(self.width)
        self.bits = self.xp.empty((self.count, tiles, 32 * tiles), np.uint32)
        embedding = parameters.m, parameters.tau, NORMS.index(parameters.norm)
        self.run("plot_bits", batch.samples, batch.eps, *embedding, self.bits, warps=tiles // 2 + 1)

    def run(self, name: str, *arguments: Array | int, warps: int = 1) -> None:
        """Launch a kernel with so many warps for each strip of 32 rows."""
        threads = 32 * warps * self.count * _tiles(self.width)
        gpu.launch(gpu.kernel(KERNELS, name), threads, self.sizes, self.count, self.width, *arguments)


def _eyes(plots: _Plots, white_runs: Array, circular: bool) -> tuple[Array, Array]:
    xp = plots.xp
    firsts = _offsets(white_runs.ravel())
    nodes = int(firsts[-1])
    # Noise has far more runs than `capacity` allows for. This also keeps a node's number within 31 bits.
    if plots.count > 1 and nodes * _NODE_BYTES > gpu.memory_budget():
        raise MemoryError(f"the {nodes:,} white runs of this batch exceed the GPU's memory budget")
    links, cells = xp.arange(0, 2 * nodes, 2, np.uint32), xp.zeros(nodes, np.uint32)
    twisted, counts = xp.zeros(nodes, np.bool_), xp.zeros(plots.count, np.int64)
    plots.run("join_eyes", plots.bits, firsts, circular, links, twisted)
    plots.run("size_eyes", plots.bits, firsts, links, twisted, cells, counts)
    cursors = _offsets(counts)
    sizes = xp.empty(int(cursors[-1]), np.int64)
    plots.run("list_eyes", firsts, cells, cursors, sizes)
    return counts, sizes


def _offsets(counts: Array) -> Array:
    """Return where each of several lists starts when they are laid end to end, and then their total."""
    xp = gpu.activate()
    return xp.concatenate([xp.zeros(1, np.int64), counts.cumsum()])


def _tiles(width: int) -> int:
    return -(-width // 32)
