"""The `cpu` back end: Numba, vectorised, and without the GIL, so that batches run on all cores."""

import threading
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from gpurqa._core.jit import jit
from gpurqa._core.threads import usable_threads
from gpurqa.recurrence import parameters as limits
from gpurqa.recurrence.cpu_eyes import SCRATCH_ROWS, find_eyes
from gpurqa.recurrence.cpu_lines import census, clear_band, count_columns, count_diagonals
from gpurqa.recurrence.cpu_plot import build_plot, row_stride
from gpurqa.recurrence.parameters import MAX_MAGNITUDE, NORMS, Parameters
from gpurqa.recurrence.simd import pointer
from gpurqa.recurrence.tallies import Batch, Extended, Tallies

Words = NDArray[np.int64]
Floats = NDArray[np.float64]
Element = TypeVar("Element", bound=np.generic)

MAX_LENGTH = limits.MAX_LENGTH

_BATCH_SAMPLES = 1 << 15  # keeps a batch's tallies in the processor's cache
_BATCH_CELLS = 1 << 27  # keeps batches short enough to share out among cores
_HUGE_LENGTH = 16_384  # a plot past 32 MiB; two at a time bound the memory, however many cores there are
_huge_plots = threading.Semaphore(2)
# glibc hands a batch's memory back to the system, and faults it in again for the next, until it has seen a
# larger block freed. That costs short series a third of their time.
np.empty(16 << 20, np.uint8)
_stride = row_stride.py_func  # type: ignore[attr-defined]


def threads() -> int:
    return usable_threads()


def capacity(width: int, parameters: Parameters) -> int:
    return max(1, min(_BATCH_SAMPLES // (width + parameters.span), _BATCH_CELLS // width**2))


def extend(samples: Floats, starts: Words, lengths: Words, columns: int) -> Extended:
    extended = Extended(np.empty((len(starts), columns)), *np.zeros((2, len(starts)), np.bool_))
    read_only = samples.view()  # The caller's array may be, and Numba would compile again for the other kind.
    read_only.flags.writeable = False
    _extend(read_only, starts, lengths, *extended)
    return extended


def ordered_sums(rows: Floats, counts: Words) -> Floats:
    sums = np.zeros(len(rows))
    _add_in_order(rows, counts, sums)
    return sums


def plot(batch: Batch, parameters: Parameters) -> NDArray[np.bool_]:
    width = batch.samples.shape[1] - parameters.span
    plots = np.zeros((len(batch.sizes), width, width), np.uint8)
    for row, n in enumerate(batch.sizes.tolist()):
        bits = _run(Batch(*(field[row : row + 1] for field in batch)), parameters, max_runs=0).bits
        rows = bits[_stride(n) : (n + 1) * _stride(n)].reshape(n, -1).view(np.uint8)
        for top in range(0, n, 1024):
            part = np.unpackbits(rows[top : top + 1024], axis=1, count=n, bitorder="little")
            plots[row, top : top + len(part), :n] = part
    return plots.view(np.bool_)


def black_cells(batch: Batch, parameters: Parameters) -> Words:
    return _run(batch, parameters, max_runs=0).black_cells


def tally(batch: Batch, parameters: Parameters) -> Tallies:
    return _run(batch, parameters, limits.MAX_RUNS).tallies


class _Counted(NamedTuple):
    tallies: Tallies
    black_cells: Words
    bits: Words
    """The batch's last plot, after a row of zeros."""


def _run(batch: Batch, parameters: Parameters, max_runs: int) -> _Counted:
    """Call the kernel. With a budget of no runs, it stops at each plot's bits and their count."""
    count, columns = batch.samples.shape
    width = columns - parameters.span
    histograms = np.zeros((5, count, width + 1), np.int64)
    totals = np.zeros((5, count), np.int64)
    bits = _aligned((width + 2) * _stride(width), np.int64)
    floats = _aligned(64 * parameters.m + columns + 64 + (width // 32 + 2), np.float32)
    scratch = _aligned(max(SCRATCH_ROWS * (width + 8), 64), np.int64)
    embedding = (parameters.m, parameters.tau, NORMS.index(parameters.norm))
    rules = (parameters.theiler, parameters.circular, max_runs)
    turn: AbstractContextManager[object] = _huge_plots if width > _HUGE_LENGTH else nullcontext()
    with turn:
        eye_sizes = _tally(*batch, embedding, *rules, bits, floats, scratch, histograms, totals)
    diagonals, verticals, gaps, degrees, walks = histograms
    refused, onset_span, onset_steps, eye_counts, ones = totals
    tallies = Tallies(
        *(refused, diagonals, verticals, gaps, onset_span, onset_steps),
        *(degrees[:, :width], walks[:, :width], eye_counts, eye_sizes[: eye_counts.sum()]),
    )
    return _Counted(tallies, ones, bits)


def _aligned(size: int, dtype: type[Element]) -> NDArray[Element]:
    """Allocate from the start of a cache line, so that no vector load straddles two.

    There is always an element before the start, which `count_diagonals` reads and masks out.
    """
    buffer = np.empty(size + 16, dtype)
    start = (64 - buffer.ctypes.data % 64) // buffer.itemsize
    return buffer[start : start + size]


@jit
def _extend(
    samples: Floats,
    starts: Words,
    lengths: Words,
    rows: Floats,
    varies: NDArray[np.bool_],
    unusable: NDArray[np.bool_],
) -> None:
    columns = rows.shape[1]
    for b in range(len(rows)):
        series, row = pointer(samples, starts[b]), pointer(rows, b * columns)
        first, differs, all_usable = series[0], False, True
        for i in range(lengths[b]):
            usable = abs(series[i]) <= MAX_MAGNITUDE
            differs |= series[i] != first
            all_usable &= usable
            row[i] = series[i] if usable else 0.0
        for i in range(lengths[b], columns):
            row[i] = row[i - lengths[b]]
        varies[b], unusable[b] = differs, not all_usable


@jit
def _add_in_order(rows: Floats, counts: Words, sums: Floats) -> None:
    # Eight rows at a time, since each addition must wait for the one before it in its row.
    count, columns = rows.shape
    values, ends, out = pointer(rows, 0), pointer(counts, 0), pointer(sums, 0)
    for top in range(0, count, 8):
        for column in range(columns):
            for row in range(top, min(top + 8, count)):
                if column < ends[row]:
                    out[row] += values[row * columns + column]


@jit
def _tally(
    samples: Floats,
    sizes: Words,
    eps: Floats,
    embedding: tuple[int, int, int],
    theiler: int,
    circular: bool,
    max_runs: int,
    bit_buffer: Words,
    floats: NDArray[np.float32],
    scratch_buffer: Words,
    histograms: Words,
    totals: Words,
) -> Words:
    """Fill `histograms` and `totals`, and return an array that starts with all the eye sizes."""
    count, bins = histograms.shape[1], histograms.shape[2]
    block, scaled = pointer(floats, 0), pointer(floats, 64 * embedding[0])
    scratch = pointer(scratch_buffer, 0)
    # The sizes found so far stay at the start of this array, and the rest is the next plot's forest.
    eye_sizes = np.empty(1 << 14, np.int64)
    eyes = 0
    for b in range(count):
        n = sizes[b]
        bits = pointer(bit_buffer, row_stride(n))
        build_plot(pointer(samples, b * samples.shape[1]), n, eps[b], embedding, bits, scaled, block, scratch)
        totals[4, b], runs = census(bits, n)
        if runs > max_runs:
            totals[0, b] = 1
            continue
        needed = eyes + runs + n  # a row has at most one more white run than black ones
        if needed > len(eye_sizes):
            larger = np.empty(needed + eyes, np.int64)
            for eye in range(eyes):
                larger[eye] = eye_sizes[eye]
            eye_sizes = larger
        totals[3, b] = find_eyes(bits, n, circular, scratch, pointer(eye_sizes, eyes))
        eyes += totals[3, b]
        clear_band(bits, n, theiler)
        out, plane = pointer(histograms, b * bins), count * bins
        count_diagonals(bits, n, scratch, pointer(scratch, n + 8), out)
        verticals, gaps = pointer(out, plane), pointer(out, 2 * plane)
        degrees, walks = pointer(out, 3 * plane), pointer(out, 4 * plane)
        totals[1, b], totals[2, b] = count_columns(bits, n, scratch, verticals, gaps, degrees, walks)
    return eye_sizes
