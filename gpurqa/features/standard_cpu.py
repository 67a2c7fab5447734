"""The sums behind the `standard` features, counted with Numba in one pass over each object."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpurqa._core.arrays import Floats
from gpurqa._core.jit import inner, jit
from gpurqa.outline import Shape

Outline = NDArray[np.int32]
Integers = NDArray[np.int64]
Grey = NDArray[np.uint8] | NDArray[np.uint16]

LEVELS = 8
"""The grey levels of the co-occurrence features."""
ORDERS = ((0, 0), (1, 0), (0, 1), (2, 0), (0, 2), (1, 1))
"""The powers of y and x in each moment, which are counted from the corner of the bounding box."""

_WEIGHTED = len(ORDERS)
_STEPS = 2 * len(ORDERS)
_HULL = _STEPS + LEVELS
_BYTE = 255


class PixelSums(NamedTuple):
    """What a back end counts, with a row for each shape."""

    moments: Floats
    """The raw moments `ORDERS` of the mask."""
    weighted: Floats
    """The same, weighted by the grey values."""
    level_steps: Floats
    """Horizontal neighbours within the object, by their difference in level, from 0 to 7."""
    hull: Floats
    """Pixels in the convex hull."""
    diagonal_steps: Floats
    """Steps along the outline that are √2 long."""


def count(shapes: Sequence[Shape]) -> PixelSums:
    sums = np.zeros((len(shapes), _HULL + 2))
    for row, shape in enumerate(shapes):
        level_shift = shape.white.bit_length() - LEVELS.bit_length() + 1
        _count(shape.mask, shape.bright, level_shift, shape.outline, sums, row)
    moments, weighted, steps = np.hsplit(sums[:, :_HULL], [_WEIGHTED, _STEPS])
    return PixelSums(moments, weighted, steps, sums[:, _HULL], sums[:, _HULL + 1])


@jit
def measure_outline(outline: Outline) -> tuple[int, int, int, int, int, int]:
    """Return the fields of `standard_labels.Outlined` for the object within an outline."""
    top, left, right = row_ends(outline)
    return (
        top,
        top + len(left),
        left.min(),
        right.max() + 1,
        _hull_pixels(left, right),
        _diagonal_steps(outline),
    )


@jit
def _count(
    mask: NDArray[np.bool_], bright: Grey, level_shift: int, outline: Outline, sums: Floats, row: int
) -> None:
    out = sums[row]
    top, left, right = row_ends(outline)
    corner = left[0]
    for first in left:
        corner = min(corner, first)
    steps = np.zeros(LEVELS, np.int64)
    for y in range(len(left)):
        inside, grey = mask[top + y, left[y] : right[y] + 1], bright[top + y, left[y] : right[y] + 1]
        start = left[y] - corner
        m0 = m1 = m2 = w0 = w1 = w2 = np.int64(0)
        for i in range(len(inside)):
            one, x = np.int64(inside[i]), start + i
            weight = one * np.int64(grey[i])
            m0, m1, m2 = m0 + one, m1 + one * x, m2 + one * x * x
            w0, w1, w2 = w0 + weight, w1 + weight * x, w2 + weight * x * x
        for first in range(0, len(inside) - 1, _BYTE):
            counts = np.int64(0)  # A byte for each step makes this a sum, which vectorises.
            for i in range(min(_BYTE, len(inside) - 1 - first)):
                a, b = np.uint64(first + i), np.uint64(first + i + 1)
                step = abs((np.int64(grey[b]) >> level_shift) - (np.int64(grey[a]) >> level_shift))
                counts += np.int64(inside[a] & inside[b]) << 8 * (step & (LEVELS - 1))
            for level in range(LEVELS):
                steps[level] += counts >> 8 * level & _BYTE
        _add_row(out, 0, float(y), m0, m1, m2)
        _add_row(out, _WEIGHTED, float(y), w0, w1, w2)
    for level in range(LEVELS):
        out[_STEPS + level] = steps[level]
    out[_HULL], out[_HULL + 1] = _hull_pixels(left, right), _diagonal_steps(outline)


@inner
def _hull_pixels(left: Integers, right: Integers) -> int:
    """Count the pixels of scikit-image's `convex_hull_image` of an object, from the ends of its rows."""
    return _reach(right, 1) + _reach(left, -1) + len(left)


@inner
def _diagonal_steps(outline: Outline) -> int:
    steps = 0
    for i in range(len(outline)):
        steps += (outline[i, 0] != outline[i - 1, 0]) & (outline[i, 1] != outline[i - 1, 1])
    return steps


@inner
def _add_row(out: Floats, first: int, y: float, mass: np.int64, x: np.int64, xx: np.int64) -> None:
    """Add one row's sums to the moments, in the order of `ORDERS`."""
    out[first] += mass
    out[first + 1] += y * mass
    out[first + 2] += x
    out[first + 3] += y * y * mass
    out[first + 4] += xx
    out[first + 5] += y * x


@inner
def row_ends(outline: Outline) -> tuple[int, Integers, Integers]:
    """Return the object's top row, and its first and last column in each of its rows."""
    top = bottom = outline[0, 1]
    for i in range(len(outline)):
        top, bottom = min(top, outline[i, 1]), max(bottom, outline[i, 1])
    left, right = np.zeros(bottom - top + 1, np.int64), np.zeros(bottom - top + 1, np.int64)
    for y in range(len(left)):
        left[y] = 1 << 62
    for i in range(len(outline)):
        x, y = outline[i, 0], outline[i, 1] - top
        left[y], right[y] = min(left[y], x), max(right[y], x)
    return top, left, right


@inner
def convex_side(xs: Integers, ys: Integers) -> int:
    """Move the corners of the hull's right side to the front, among points with rising y, and count them."""
    size = 0
    for point in range(len(xs)):
        x, y = xs[point], ys[point]
        while size > 1:
            a, b = size - 2, size - 1
            if (xs[b] - xs[a]) * (y - ys[a]) > (x - xs[a]) * (ys[b] - ys[a]):
                break
            size -= 1
        ys[size], xs[size] = y, x
        size += 1
    return size


@inner
def _reach(ends: Integers, side: int) -> int:
    """Sum, over the rows, the farthest column in the hull on one side, with columns negated on the left.

    Each pixel stands for the midpoints of its four sides. In half pixels those are whole numbers, and the
    side of the hull is a monotone chain over them.
    """
    rows = len(ends)
    ys, xs = np.zeros(2 * rows + 1, np.int64), np.zeros(2 * rows + 1, np.int64)
    for y in range(-1, 2 * rows):
        x = 2 * max(side * ends[max(y >> 1, 0)], side * ends[min((y + 1) >> 1, rows - 1)]) + (~y & 1)
        ys[y + 1], xs[y + 1] = y, x
    total = 0
    for a in range(convex_side(xs, ys) - 1):
        rise, run = ys[a + 1] - ys[a], xs[a + 1] - xs[a]
        for row in range((ys[a] + 1) >> 1, (ys[a + 1] + 1) >> 1):
            total += (xs[a] * rise + run * (2 * row - ys[a])) // (2 * rise)
    return total
