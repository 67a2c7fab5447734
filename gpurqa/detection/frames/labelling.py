"""Labelling: the connected pieces of a thresholded frame, as horizontal runs.

Runs take far less memory than an image of labels, and are all that comes back from a GPU.
"""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import NamedTuple, TypeAlias

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from gpurqa._core import gpu
from gpurqa._core.arrays import Array, Bytes, namespace, to_host
from gpurqa._core.backends import Backend
from gpurqa._core.errors import Status, Unmeasurable
from gpurqa._core.jit import inner, jit
from gpurqa.detection.frames.contrast import CLEAR, Limits, threshold, threshold_row
from gpurqa.detection.frames.sampling import Shorts

Integers: TypeAlias = NDArray[np.int32]

MAX_RUNS = 10_000_000
"""This bounds the memory that a frame of nothing but texture takes."""
DISTINCT = 2
"""The mark of a pixel that passes both thresholds."""
_WORD = 64
_PIXELS_PER_RUN = 64
"""Room is made at first for one run in so many pixels."""
_GATHER = np.uint64(0x0102040810204080)
"""Multiplying eight bytes of 0 or 1 by this gives their eight bits in the highest byte."""


class RunTable(NamedTuple):
    """The stretches of marked pixels in reading order."""

    row: Integers
    start: Integers
    stop: Integers
    piece: Integers
    """The number of its 8-connected piece. Pieces are in reading order too."""
    contrast: Integers
    """The sum over its pixels."""
    distinct: Integers
    """How many of them pass both thresholds."""
    solid: Integers
    """How many of them stand out by themselves, and not only in their window."""


_ROW, _START, _STOP, _, _CONTRAST, _DISTINCT, _SOLID = range(len(RunTable._fields))


def label_runs(contrast: Array, limits: Limits, least_solid: int, backend: Backend) -> RunTable:
    """Threshold a frame's contrast, and find its pieces."""
    if backend != "cpu":
        return _label_with_library(threshold(contrast, limits), contrast, least_solid)
    return _scanned(partial(_scan_contrast, contrast, *limits, CLEAR + least_solid), contrast.size)


def label_spots(image: Bytes) -> RunTable:
    """Find the pieces of what is not 0, on the host."""
    return _scanned(partial(_scan_image, image), image.size)


def _scanned(scan: Callable[[Integers], int], pixels: int) -> RunTable:
    """Connect the runs of a scan, which counts them and notes as many as there is room for."""
    runs = np.empty((len(RunTable._fields), pixels // _PIXELS_PER_RUN), np.int32)
    _check_count(count := scan(runs))
    if count > runs.shape[1]:
        scan(runs := np.empty((len(runs), count), np.int32))
    table = RunTable(*runs[:, :count])
    _connect(table.row, table.start, table.stop, table.piece)
    return table


def _check_count(runs: int) -> None:
    if runs > MAX_RUNS:
        raise Unmeasurable(Status.TOO_LARGE, f"its objects have more than {MAX_RUNS:,} runs of pixels")


def _label_image(is_marked: Array) -> Array:
    """Label with cuCIM on a GPU, or with scikit-image, which it mirrors. CuPy can stand in for cuCIM."""
    if namespace(is_marked) is np:
        return import_module("skimage.measure").label(is_marked, connectivity=2)
    try:
        with gpu.importing_library():
            measure = import_module("cucim.skimage.measure")
    except ImportError:
        return import_module("cupyx.scipy.ndimage").label(is_marked, np.ones((3, 3)))[0]
    return measure.label(is_marked, connectivity=2)


def _label_with_library(marks: Array, contrast: Array, least_solid: int) -> RunTable:
    """Find the runs by array code, and their pieces in an image of labels."""
    xp, width = namespace(marks), marks.shape[1]
    is_marked = marks > 0
    places = xp.flatnonzero(is_marked)
    if not len(places):
        return RunTable(*np.zeros((len(RunTable._fields), 0), np.int32))
    is_first = places % width == 0
    is_first[0] = True
    is_first[1:] |= places[1:] != places[:-1] + 1
    firsts = xp.flatnonzero(is_first)
    _check_count(len(firsts))
    lasts = xp.concatenate([firsts[1:], xp.asarray([len(places)])]) - 1

    def sums(values: Array) -> Array:
        return np.diff(to_host(xp.cumsum(values, dtype=np.int64)[lasts]), prepend=0)

    labels = to_host(_label_image(is_marked).ravel()[places[firsts]])
    _, first_runs, pieces = np.unique(labels, return_index=True, return_inverse=True)
    row, start = np.divmod(to_host(places[firsts]), width)
    length = to_host(lasts - firsts) + 1
    values = contrast.ravel()[places]
    counts = sums(marks.ravel()[places] == DISTINCT), sums(values > CLEAR + least_solid)
    piece = first_runs.argsort().argsort()[pieces]
    columns = row, start, start + length, piece, sums(values) - CLEAR * length, *counts
    return RunTable(*np.array(columns, np.int32))


@jit
def _scan_contrast(contrast: Bytes, faint: Shorts, distinct: Shorts, solid_above: int, runs: Integers) -> int:
    height, width = contrast.shape
    tall, marks, (changes, bits) = np.empty(width + 2, np.int16), np.empty(width, np.uint8), _scratch(width)
    count = 0
    for y in range(height):
        threshold_row(contrast, y, faint, distinct, tall, marks)
        first, count = count, _add_runs(marks, y, changes, bits, runs, count)
        for run in range(first, min(count, runs.shape[1])):
            total = distinct_pixels = solid_pixels = 0
            for x in range(np.uint64(runs[_START, run]), np.uint64(runs[_STOP, run])):
                total += int(contrast[y, x]) - CLEAR
                distinct_pixels += marks[x] == DISTINCT
                solid_pixels += contrast[y, x] > solid_above
            runs[_CONTRAST, run], runs[_DISTINCT, run], runs[_SOLID, run] = (
                total,
                distinct_pixels,
                solid_pixels,
            )
    return count


@jit
def _scan_image(image: Bytes, runs: Integers) -> int:
    count, (changes, bits) = 0, _scratch(image.shape[1])
    for y in range(len(image)):
        count = _add_runs(image[y], y, changes, bits, runs, count)
    return count


@inner
def _scratch(width: int) -> tuple[Bytes, Bytes]:
    """Give a byte and a bit for each side of a pixel in a row, in whole words."""
    length = (width // _WORD + 1) * _WORD
    return np.zeros(length, np.uint8), np.empty(length // 8, np.uint8)


@inner
def _add_runs(marks: Bytes, y: int, changes: Bytes, bits: Bytes, runs: Integers, count: int) -> int:
    """Note where a row's runs lie. Most of a frame is empty, and is passed a word of bits at a time."""
    width, eights, words = len(marks), changes.view(np.uint64), bits.view(np.uint64)
    changes[0], changes[width] = marks[0] != 0, marks[width - 1] != 0
    for x in range(width - 1):
        changes[np.uint64(x + 1)] = (marks[np.uint64(x)] != 0) != (marks[np.uint64(x + 1)] != 0)
    for at in range(len(eights)):
        bits[at] = (eights[at] * _GATHER) >> np.uint64(_WORD - 8)
    is_within = 0
    for at in range(len(words)):
        word = words[at]
        while word:
            if count < runs.shape[1]:
                runs[_ROW, count] = y
                runs[_START + is_within, count] = at * _WORD + np.int64(trailing_zeros(word))
            count, is_within = count + is_within, 1 - is_within
            word &= word - np.uint64(1)
    return count


@inner
def root_of(parents: Integers, member: int) -> int:
    """Find the first member of a set, and shorten the path to it."""
    while parents[member] != member:
        parents[member] = parents[parents[member]]
        member = parents[member]
    return member


@jit
def _connect(row: Integers, start: Integers, stop: Integers, piece: Integers) -> None:
    above = 0  # the first run that may still touch this one from the row above
    for run in range(len(row)):
        piece[run] = run
        while row[above] < row[run] - 1 or (row[above] < row[run] and stop[above] < start[run]):
            above += 1
        other = above
        while row[other] < row[run] and start[other] <= stop[run]:
            mine, theirs = root_of(piece, run), root_of(piece, other)
            piece[max(mine, theirs)] = min(mine, theirs)
            other += 1
    count = 0
    for run in range(len(row)):
        is_first = piece[run] == run
        piece[run] = count if is_first else piece[piece[run]]
        count += is_first
