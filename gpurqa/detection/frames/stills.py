"""What does not move in a sequence of frames, such as dirt on the window."""

from collections.abc import Sequence

import cv2
import numpy as np

from gpurqa._core.arrays import Array, Bytes, Pixels
from gpurqa._core.backends import Backend
from gpurqa._core.jit import inner, jit
from gpurqa.detection.frames.contrast import CLEAR, MIN_FAINT

MIN_STILL_FRAMES = 3
MAX_FLICKER = 12
"""A steady pixel's contrast varies by no more than half its median and so many 255ths."""
MIN_STEADY_SHARE = 0.6
"""A spot is dirt if this much of its contrast is in steady pixels. Else it is where animals often are."""
_CLEAR = np.uint8(CLEAR)


def still_contrast(contrasts: Sequence[Bytes]) -> Bytes:
    """Give the contrast of what stays put in some frames of a sequence, with 0 for none.

    It must be in all of them, or in all but one of many. So an animal that lingers is not taken for dirt.
    """
    usual, is_steady = np.empty_like(contrasts[0]), np.empty_like(contrasts[0])
    _compare(np.stack(contrasts), int(len(contrasts) >= 2 * MIN_STILL_FRAMES), usual, is_steady)
    places = np.flatnonzero(usual > 0)
    labels: Pixels = cv2.connectedComponents(usual)[1]
    spots, values = labels.take(places), usual.take(places)
    steady_sums, sums = np.bincount(spots, values * is_steady.take(places)), np.bincount(spots, values)
    is_dirt = steady_sums > MIN_STEADY_SHARE * sums
    usual.put(places[~is_dirt[spots]], 0)
    still: Pixels = cv2.dilate(usual, np.ones((3, 3), np.uint8))  # The window may shake by a pixel.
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
            half = median[x] >> 1
            usual_row[x] = median[x] if median[x] > MIN_FAINT // 2 else 0
            steady_row[x] = (low[x] > half) & (high[x] - low[x] <= half + MAX_FLICKER)


def without_still(contrast: Array, still: Array) -> Array:
    """Take away the contrast of what stays put, but never to below the background."""
    return contrast - np.minimum(still, np.maximum(contrast, _CLEAR) - _CLEAR)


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
