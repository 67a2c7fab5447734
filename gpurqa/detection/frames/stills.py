"""What does not move in a sequence of frames, such as dirt on the window."""

from collections.abc import Sequence

import numpy as np

from gpurqa._core.arrays import Array, Bytes, Floats
from gpurqa._core.backends import Backend
from gpurqa._core.jit import inner, jit
from gpurqa.detection.frames.contrast import CLEAR, MIN_FAINT
from gpurqa.detection.frames.labelling import Integers, label_spots

MIN_STILL_FRAMES = 3
MAX_FLICKER = 12
"""A steady pixel's contrast varies by no more than half its median and so many 255ths."""
MIN_STEADY_SHARE = 0.6
"""A spot is dirt if this much of its contrast is in steady pixels. Else it is where animals often are."""
_CLEAR = np.uint8(CLEAR)
_ROWS_AT_ONCE = 32  # So many rows of all the frames fit in the cache.


def still_contrast(contrasts: Sequence[Bytes]) -> Bytes:
    """Give the contrast of what stays put in some frames of a sequence, with 0 for none.

    It must be in all of them, or in all but one of many. So an animal that lingers is not taken for dirt.
    """
    usual, is_steady = np.empty_like(contrasts[0]), np.empty_like(contrasts[0])
    absences = int(len(contrasts) >= 2 * MIN_STILL_FRAMES)
    for top in range(0, len(usual), _ROWS_AT_ONCE):
        rows = slice(top, top + _ROWS_AT_ONCE)
        _compare(np.array([each[rows] for each in contrasts]), absences, usual[rows], is_steady[rows])
    spots = label_spots(usual)
    runs = np.column_stack(spots[:3])
    is_dirt = np.bincount(spots.piece, _steady_surplus(runs, usual, is_steady)) > 0
    return _widened(runs[is_dirt[spots.piece]], usual)


@jit
def _steady_surplus(runs: Integers, usual: Bytes, is_steady: Bytes) -> Floats:
    """Give the steady contrast of each run, less `MIN_STEADY_SHARE` of all its contrast."""
    surplus = np.zeros(len(runs))
    for run, (y, start, stop) in enumerate(runs):
        for x in range(start, stop):
            surplus[run] += usual[y, x] * (is_steady[y, x] - MIN_STEADY_SHARE)
    return surplus


@jit
def _widened(runs: Integers, usual: Bytes) -> Bytes:
    """Keep only some runs of an image, and dilate them, since the window may shake by a pixel."""
    (height, width), still = usual.shape, np.zeros_like(usual)
    for y, start, stop in runs:
        for x in range(start, stop):
            for row in range(max(y - 1, 0), min(y + 2, height)):
                for column in range(max(x - 1, 0), min(x + 2, width)):
                    still[row, column] = max(still[row, column], usual[y, x])
    return still


@jit
def _compare(contrasts: Bytes, absences: int, usual: Bytes, is_steady: Bytes) -> None:
    """Give each pixel's median contrast, and whether all frames but `absences` have about as much."""
    count, height, width = contrasts.shape
    ranked = np.empty((count, width), np.uint8)
    for y in range(height):
        for frame in range(count):  # an insertion sort of all the row's pixels at once
            source, target = contrasts[frame, y], ranked[frame]
            for x in range(width):
                target[x] = max(source[x], _CLEAR) - _CLEAR
            for rank in range(frame, 0, -1):
                lower, upper = ranked[rank - 1], ranked[rank]
                for x in range(width):
                    lower[x], upper[x] = min(lower[x], upper[x]), max(lower[x], upper[x])
        # The highest is left out, since an animal may be passing over the dirt.
        low, median, high = ranked[absences], ranked[count // 2], ranked[count - 2]
        usual_row, steady_row = usual[y], is_steady[y]
        for x in range(width):
            half = np.uint8(median[x] >> 1)
            steady = (low[x] > half) & (np.uint8(high[x] - low[x]) <= np.uint8(half + MAX_FLICKER))
            least = np.uint8(MIN_FAINT // 2 if steady else MIN_FAINT)  # Noise is seldom steady.
            usual_row[x], steady_row[x] = median[x] if median[x] > least else np.uint8(0), steady


def without_still(contrast: Array, still: Array) -> Array:
    """Take away the contrast of what stays put, but never to below the background."""
    return np.maximum(np.subtract(np.maximum(contrast, still), still), np.minimum(contrast, _CLEAR))


def remove_still(contrast: Array, still: Array, backend: Backend) -> None:
    """Take what stays put out of a frame's contrast."""
    if backend == "cpu":
        _remove_still(contrast.ravel(), still.ravel())
    else:
        contrast[:] = without_still(contrast, still)


_without_still = inner(without_still)


@jit
def _remove_still(contrast: Bytes, still: Bytes) -> None:
    for at in range(len(contrast)):
        contrast[at] = _without_still(contrast[at], still[at])
