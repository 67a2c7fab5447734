"""A binary image to its object, the object's outline, and the outline's distance series."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpurqa._core.arrays import Bytes, Floats
from gpurqa._core.errors import Status, Unmeasurable
from gpurqa._core.jit import inner, jit
from gpurqa.outline.grey import as_mask
from gpurqa.outline.pieces import Moments, keep_object

MAX_OUTLINE = 65_536

# The eight neighbours, clockwise on screen from the east.
_DX = np.array([1, 1, 0, -1, -1, -1, 0, 1])
_DY = np.array([0, 1, 1, 1, 0, -1, -1, -1])


class Traced(NamedTuple):
    """The fields of a `Shape` that follow from its foreground alone. The mask holds 0 and 1."""

    mask: Bytes
    outline: NDArray[np.int32]
    series: NDArray[np.float64]
    area: int
    centroid: tuple[float, float]
    touches_border: bool


def distance_series(mask: ArrayLike) -> NDArray[np.float64]:
    """Give the distances from an object's centroid to its outline.

    Parameters
    ----------
    mask : array_like
        An image in which every non-zero pixel is foreground. The object is its largest 8-connected piece,
        with holes filled.

    Returns
    -------
    numpy.ndarray
        One distance for each outline pixel, clockwise, divided by the largest, which comes first. Shifts and
        quarter turns of the object do not change a bit of it.

    Raises
    ------
    GpurqaError
        If the mask is empty or not an image, or if the outline has more than 65,536 points.

    Examples
    --------
    >>> distance_series([[1, 1, 1]])
    array([1., 0., 1., 0.])
    """
    return trace(as_mask(mask)).series


def trace(foreground: Bytes) -> Traced:
    """Trace the largest piece of an image of 0 and 1."""
    mask, outline, series, area, centroid, touches = _trace(foreground)
    if not area:
        raise Unmeasurable(Status.BLANK, "the image holds no object")
    if not len(outline):
        raise Unmeasurable(Status.TOO_LONG, f"the outline has more than {MAX_OUTLINE:,} points")
    return Traced(mask, outline, series, area, centroid, touches)


@jit
def _trace(foreground: Bytes) -> tuple[Bytes, NDArray[np.int32], Floats, int, tuple[float, float], bool]:
    """Give the fields of `Traced`. The outline is empty if there is no object, or if it is too long."""
    mask, first, (area, sum_x, sum_y) = keep_object(foreground)
    path = np.empty((min(2 * area, MAX_OUTLINE), 2), np.int32)
    length, touches = _walk(mask, first, path) if area else (0, False)
    length = length if length <= MAX_OUTLINE else 0
    outline, series = np.empty((length, 2), np.int32), np.empty(length)
    _measure(path, (area, sum_x, sum_y), outline, series)
    return mask, outline, series, area, (sum_x / area, sum_y / area), touches


@inner
def _walk(mask: Bytes, first: int, path: NDArray[np.int32]) -> tuple[int, bool]:
    """Follow the boundary clockwise. Unlike `cv2.findContours`, give up once `path` is full."""
    height, width = mask.shape
    x0, y0 = first % width, first // width
    x, y, n, heading, opening, touches = x0, y0, 0, 7, -1, False
    while True:
        step = -1
        for turn in range(8):
            d = (heading + 6 + turn) & 7
            u, v = x + _DX[d], y + _DY[d]
            if (u >= 0) & (u < width) & (v >= 0) & (v < height) and mask[np.uint64(v), np.uint64(u)]:
                step = d
                break
        if n == 0:
            opening = step
        elif (x == x0) & (y == y0) & (step == opening):
            return n, touches
        if n == len(path):
            return n + 1, touches
        path[n, 0], path[n, 1] = x, y
        touches |= (x == 0) | (y == 0) | (x == width - 1) | (y == height - 1)
        n += 1
        if step < 0:
            return n, touches
        x, y, heading = x + _DX[step], y + _DY[step], step


@inner
def _measure(path: NDArray[np.int32], moments: Moments, outline: NDArray[np.int32], series: Floats) -> None:
    """Fill `outline` and `series` from the walked path."""
    area, sum_x, sum_y = moments
    n = len(series)
    twice = np.empty(2 * n, np.float64)
    largest = 1.0  # the offsets are whole numbers, so only a lone pixel stays below this
    for i in range(n):
        dx, dy = float(area * path[i, 0] - sum_x), float(area * path[i, 1] - sum_y)
        twice[i] = math.sqrt(dx * dx + dy * dy)
    for i in range(n):
        largest = twice[i] if twice[i] > largest else largest
    for i in range(n):
        twice[i] = twice[i + n] = twice[i] / largest

    # The greatest rotation in linear time: a start that loses after k ties takes k more with it.
    best, rival, k = 0, 1, 0
    while rival < n and k < n:
        if twice[best + k] == twice[rival + k]:
            k += 1
            continue
        if twice[best + k] > twice[rival + k]:
            rival += k + 1
        else:
            beaten, best = best + k, rival
            rival = (beaten if beaten > best else best) + 1
        k = 0
    for i in range(n):
        j = best + i - n if best + i >= n else best + i
        series[i], outline[i, 0], outline[i, 1] = twice[j], path[j, 0], path[j, 1]
