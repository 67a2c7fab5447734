"""Labelling: the connected pieces of a thresholded frame, as horizontal runs.

Runs take far less memory than an image of labels, and are all that comes back from a GPU.
"""

from importlib import import_module
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpurqa._core import gpu
from gpurqa._core.arrays import Array, Bytes, namespace, to_host
from gpurqa._core.backends import Backend
from gpurqa._core.errors import Status, Unmeasurable
from gpurqa._core.jit import inner, jit
from gpurqa.detection.frames.contrast import CLEAR

Integers: TypeAlias = NDArray[np.int32]

MAX_RUNS = 10_000_000
"""This bounds the memory that a frame of nothing but texture takes."""
DISTINCT = 2
"""The mark of a pixel that passes both thresholds."""


class RunTable(NamedTuple):
    """The stretches of marked pixels in reading order."""

    row: Integers
    start: Integers
    stop: Integers
    piece: Integers
    """The first run of its 8-connected piece."""
    contrast: Integers
    """The sum over its pixels."""
    distinct: Integers
    """How many of them pass both thresholds."""


def label_runs(marks: Array, contrast: Array, backend: Backend) -> RunTable:
    """Find the pieces of a thresholded frame."""
    if backend != "cpu":
        return _label_with_library(marks, contrast)
    count = _count_runs(marks)
    _check_count(count)
    runs = RunTable(*np.zeros((len(RunTable._fields), count), np.int32))
    _find_runs(marks, contrast, runs)
    _connect(runs.row, runs.start, runs.stop, runs.piece)
    return runs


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


def _label_with_library(marks: Array, contrast: Array) -> RunTable:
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
    total = sums(contrast.ravel()[places]) - CLEAR * length
    columns = row, start, start + length, first_runs[pieces], total, sums(marks.ravel()[places] == DISTINCT)
    return RunTable(*np.array(columns, np.int32))


@jit
def _count_runs(marks: Bytes) -> int:
    count = 0
    for y in range(len(marks)):
        row = marks[y]
        starts = np.int32(row[0] != 0)
        for x in range(len(row) - 1):
            starts = np.int32(starts + np.int32((row[np.uint64(x)] == 0) & (row[np.uint64(x + 1)] != 0)))
        count += int(starts)
    return count


@jit
def _find_runs(marks: Bytes, contrast: Bytes, runs: RunTable) -> None:
    height, width = marks.shape
    flat, values = marks.reshape(marks.size), contrast.reshape(marks.size)
    words = flat[: flat.size - flat.size % 8].view(np.uint64)
    count = 0
    for y in range(height):
        at, end = y * width, (y + 1) * width
        while at < end:
            if at % 8 == 0:  # Most of a frame is empty, and is passed eight pixels at a time.
                while at + 8 < end and words[np.uint64(at >> 3)] == 0:
                    at += 8
            if flat[at]:
                start, total, distinct = at, 0, 0
                while at < end and flat[np.uint64(at)]:
                    total += values[np.uint64(at)] - CLEAR
                    distinct += flat[np.uint64(at)] == DISTINCT
                    at += 1
                runs.row[count], runs.start[count], runs.stop[count] = y, start - y * width, at - y * width
                runs.contrast[count], runs.distinct[count] = total, distinct
                count += 1
            at += 1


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
    for run in range(len(row)):
        piece[run] = piece[piece[run]]
