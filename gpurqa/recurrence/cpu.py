"""The `cpu` back end: Numba, vectorised, and without the GIL, so that it can use all cores."""

from functools import partial
from queue import SimpleQueue

import numpy as np
from numpy.typing import NDArray

from gpurqa._core.arrays import Floats
from gpurqa._core.jit import jit
from gpurqa._core.threads import thread_pool, usable_threads
from gpurqa.recurrence import cpu_steps as steps
from gpurqa.recurrence import parameters as limits
from gpurqa.recurrence.cpu_steps import Portion, Rules, Workspace, make_workspace, take_steps
from gpurqa.recurrence.cpu_walks import NODES_AT_ONCE
from gpurqa.recurrence.formulas import LOGARITHMS
from gpurqa.recurrence.parameters import MAX_MAGNITUDE, NORMS, Parameters
from gpurqa.recurrence.simd import pointer
from gpurqa.recurrence.tallies import (
    ONLY_DEGREES,
    SUM_NAMES,
    SUMS,
    Batch,
    Counts,
    Extended,
    Sums,
    Tallies,
    Wanted,
)

MAX_LENGTH = limits.MAX_LENGTH

_BATCH_SAMPLES = 1 << 16  # keeps a batch's samples in the processor's cache
_BATCH_CELLS = 1 << 27  # keeps batches short enough to share out among cores
_MAX_WHOLE_LENGTH = 4096  # A longer series is counted in portions, for all cores and for Ctrl-C.
_MIN_SIDE, _MAX_SIDE = 1024, 16_384  # of a square portion: worth a thread's while, and soon done
_SQUARES_PER_THREAD = 8  # along a side, so that most waves have work for every thread
# glibc hands a batch's memory back to the system, and faults it in again for the next, until it has seen a
# larger block freed. That costs short series a third of their time.
np.empty(16 << 20, np.uint8)


def threads() -> int:
    return usable_threads()


def capacity(width: int, parameters: Parameters, wanted: Wanted) -> int:
    return max(1, min(_BATCH_SAMPLES // (width + parameters.span), _BATCH_CELLS // width**2))


def extend(samples: Floats, starts: Counts, lengths: Counts, columns: int) -> Extended:
    extended = Extended(np.empty((len(starts), columns)), *np.zeros((2, len(starts)), np.bool_))
    read_only = samples.view()  # The caller's array may be, and Numba would compile again for the other kind.
    read_only.flags.writeable = False
    _extend(read_only, starts, lengths, *extended)
    return extended


def ordered_sums(rows: Floats, counts: Counts) -> Floats:
    sums = np.zeros(len(rows))
    _add_in_order(rows, counts, sums)
    return sums


def plot(batch: Batch, parameters: Parameters) -> NDArray[np.bool_]:
    width = batch.samples.shape[1] - parameters.span
    plots = np.zeros((len(batch.sizes), width, width), np.uint8)
    workspace = make_workspace(width, parameters.span, keeps_plot=True)
    for row, n in enumerate(batch.sizes.tolist()):
        _count(Batch(*(field[row : row + 1] for field in batch)), parameters, ONLY_DEGREES, workspace)
        rows = steps.kept_rows(workspace, n).view(np.uint8)
        for top in range(0, n, 1024):
            part = np.unpackbits(rows[top : top + 1024], axis=1, count=n, bitorder="little")
            plots[row, top : top + len(part), :n] = part
    return plots.view(np.bool_)


def black_cells(batch: Batch, parameters: Parameters) -> Counts:
    sums = count(batch, parameters.with_values({"theiler": 0}), ONLY_DEGREES)
    return sums.view(SUMS)["ones"].ravel()


def count(batch: Batch, parameters: Parameters, wanted: Wanted) -> Sums:
    width = batch.samples.shape[1] - parameters.span
    return _count(batch, parameters, wanted, make_workspace(width, parameters.span, wanted.needs_plot))


def _count(batch: Batch, parameters: Parameters, wanted: Wanted, workspace: Workspace) -> Sums:
    width = batch.samples.shape[1] - parameters.span
    tallies = Tallies.zeros(1, steps.padded(width))
    sums = np.zeros((len(batch.sizes), len(SUM_NAMES)), np.int64)
    embedding = (parameters.m, parameters.tau, NORMS.index(parameters.norm))
    rules = Rules(embedding, parameters.theiler, parameters.lmin, parameters.vmin, parameters.circular)
    kernel = partial(take_steps, *batch, rules, wanted, workspace, LOGARITHMS, sums.ravel())
    if width <= _MAX_WHOLE_LENGTH:
        kernel(tallies, Portion(steps.ALL_STEPS, 0, len(sums), 0, MAX_LENGTH, 0, MAX_LENGTH))
    else:
        for series, n in enumerate(batch.sizes.tolist()):
            _count_in_portions(kernel, tallies, series, n, wanted)
    return sums


def _count_in_portions(kernel: partial[None], tallies: Tallies, series: int, n: int, wanted: Wanted) -> None:
    """Count one long series on all cores.

    A square of the plot needs the squares to its left and above it. So those of one anti-diagonal, which
    share no row, column or diagonal, make a wave that is counted at once. Each thread has its own histograms.
    """
    cores, end = threads(), steps.padded(n)
    side = min(max(n // (_SQUARES_PER_THREAD * cores), _MIN_SIDE), _MAX_SIDE) // NODES_AT_ONCE * NODES_AT_ONCE
    further = np.zeros((cores - 1, 3, *tallies.degrees.shape), np.int64)
    idle: SimpleQueue[Tallies] = SimpleQueue()
    idle.put(tallies)
    for diagonals, verticals, gaps in further:
        idle.put(tallies._replace(diagonals=diagonals, verticals=verticals, gaps=gaps))

    def portion(step: int, top: int = 0, left: int = 0, size: int = side) -> Portion:
        return Portion(step, series, series + 1, top, top + size, left, left + size)

    def take(work: Portion) -> None:
        own = idle.get()
        try:
            kernel(own, work)
        finally:
            idle.put(own)

    kernel(tallies, portion(steps.BEGIN))
    with thread_pool(cores) as for_each:
        for wave in range(0, 2 * end, side):
            tops = [top for top in range(0, wave // 2 + 1, side) if wave - top < end]
            for_each(take, [portion(steps.TILES, top, wave - top) for top in tops])
        firsts = range(0, n if wanted.needs_plot else 0, NODES_AT_ONCE)
        for top in firsts:
            kernel(tallies, portion(steps.EYES, top, size=NODES_AT_ONCE))
        if wanted.walks:
            for_each(take, [portion(steps.WALKS, top, size=NODES_AT_ONCE) for top in firsts])
    for own in further:
        for total, part in zip((tallies.diagonals, tallies.verticals, tallies.gaps), own, strict=True):
            total += part
    kernel(tallies, portion(steps.END))


@jit
def _extend(
    samples: Floats,
    starts: Counts,
    lengths: Counts,
    rows: Floats,
    varies: NDArray[np.bool_],
    unusable: NDArray[np.bool_],
) -> None:
    columns = rows.shape[1]
    for b in range(len(rows)):
        series, row = pointer(samples, starts[b]), pointer(rows, b * columns)
        first, differs, all_usable = series[0], False, True
        length = lengths[b]
        for i in range(length):
            usable = abs(series[i]) <= MAX_MAGNITUDE
            differs |= series[i] != first
            all_usable &= usable
            row[i] = series[i] if usable else 0.0
        for start in range(length, columns, length):
            for i in range(min(length, columns - start)):
                row[start + i] = row[i]
        varies[b], unusable[b] = differs, not all_usable


@jit
def _add_in_order(rows: Floats, counts: Counts, sums: Floats) -> None:
    for row in range(len(rows)):
        terms, total = pointer(rows, row * rows.shape[1]), 0.0
        for column in range(counts[row]):
            total += terms[column]
        sums[row] = total
