"""Dilation, erosion and sums over squares, for compiled code.

They work on a canvas: an image with a margin round it. Each pass is then one loop over the flattened canvas,
which vectorises however narrow the image is. A pass spoils the outermost pixels as far as it reaches, so the
margin must be as wide as all the passes reach together.

Whole numbers are passed as `np.int64`, since Numba compiles a function again for each literal argument.
"""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from gpurqa._core.arrays import Bytes
from gpurqa._core.jit import inner

BLACK, WHITE, REPEATED, MIRRORED = np.int64(0), np.int64(255), np.int64(-1), np.int64(-2)
"""What a margin holds: a tone, the nearest pixel, or the image mirrored in its outermost pixels."""
GREATEST, LEAST = np.True_, np.False_
"""Which pixel of a neighbourhood is taken: the greatest dilates, and the least erodes."""
NEXT = np.int64(1)
"""The step to the next pixel of a row."""


@intrinsic  # type: ignore[untyped-decorator]
def _copy(_: Any, target: Any, to: Any, source: Any, start: Any, count: Any) -> Any:
    """Copy bytes between flat places in two images. A loop over one short row would hardly vectorise."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        images = (context.make_array(signature.args[at])(context, builder, values[at]) for at in (0, 2))
        places = (builder.gep(image.data, [at]) for image, at in zip(images, values[1:4:2], strict=True))
        cgutils.raw_memcpy(builder, *places, values[4], 1)

    return types.void(target, types.intp, source, types.intp, types.intp), generate


@inner
def framed(image: Bytes, margin: np.int64, filling: np.int64) -> Bytes:
    """Put an image on a canvas."""
    height, width = image.shape
    stride = width + 2 * margin
    canvas = np.empty((height + 2 * margin, stride), np.uint8)
    if filling >= 0:
        flat = canvas.reshape(canvas.size)
        for i in range(len(flat)):
            flat[i] = filling
    for y in range(height):
        _copy(canvas, (y + margin) * stride + margin, image, y * width, width)
    if filling >= 0:
        return canvas
    for beyond in range(1, margin + 1):
        left, right = margin - beyond, margin + width - 1 + beyond
        inwards = _inwards(beyond, width, filling)
        for y in range(height):
            canvas[np.uint64(y + margin), np.uint64(left)] = image[y, np.uint64(inwards)]
            canvas[np.uint64(y + margin), np.uint64(right)] = image[y, np.uint64(width - 1 - inwards)]
    for beyond in range(1, margin + 1):
        first, last, inwards = margin, margin + height - 1, _inwards(beyond, height, filling)
        _copy(canvas, (first - beyond) * stride, canvas, (first + inwards) * stride, stride)
        _copy(canvas, (last + beyond) * stride, canvas, (last - inwards) * stride, stride)
    return canvas


@inner
def _inwards(beyond: int, size: int, filling: np.int64) -> int:
    """Give how far within an image lies the pixel that fills a place so far beyond it."""
    return min(beyond, size - 1) if filling == MIRRORED else 0


@inner
def unframed(canvas: Bytes, margin: np.int64) -> Bytes:
    """Take the image off a canvas."""
    stride = canvas.shape[1]
    height, width = len(canvas) - 2 * margin, stride - 2 * margin
    image = np.empty((height, width), np.uint8)
    for y in range(height):
        _copy(image, y * width, canvas, (y + margin) * stride + margin, width)
    return image


@inner
def over_three(canvas: Bytes, step: np.int64, which: np.bool_) -> Bytes:
    """Take the greatest or the least of each pixel and the two that lie a flat step before and after it."""
    result = np.empty(canvas.shape, np.uint8)
    source, target = canvas.reshape(canvas.size), result.reshape(canvas.size)[step:]
    here, after = source[step:], source[2 * step :]
    if which == GREATEST:
        for i in range(len(after)):
            target[i] = max(source[i], here[i], after[i])
    else:
        for i in range(len(after)):
            target[i] = min(source[i], here[i], after[i])
    return result


@inner
def over_line(canvas: Bytes, step: np.int64, radius: np.int64, which: np.bool_) -> Bytes:
    """Take the greatest or the least within so many flat steps either way. Each pass triples the line."""
    reached = np.int64(0)
    while reached < radius:
        leap = np.int64(min(2 * reached + 1, radius - reached))
        canvas = over_three(canvas, leap * step, which)
        reached += leap
    return canvas


@inner
def over_square(canvas: Bytes, radius: np.int64, which: np.bool_) -> Bytes:
    """Dilate or erode by a square."""
    return over_line(over_line(canvas, NEXT, radius, which), np.int64(canvas.shape[1]), radius, which)


@inner
def squared(image: Bytes, radius: np.int64, which: np.bool_) -> Bytes:
    """Dilate or erode an image that is on no canvas. What lies beyond its frame does not count."""
    canvas = framed(image, radius, BLACK if which == GREATEST else WHITE)
    return unframed(over_square(canvas, radius, which), radius)


@inner
def closed(image: Bytes, radius: np.int64) -> Bytes:
    """Close an image with an octagon, whose radius is twice an odd number. It is far quicker than a disc."""
    canvas = framed(image, 2 * radius, REPEATED)
    down = np.int64(canvas.shape[1])
    for which in (GREATEST, LEAST):
        # The octagon is a square, grown by two diagonals and a cross.
        canvas = over_square(canvas, radius // 2, which)
        canvas = over_line(over_line(canvas, down + 1, radius // 4, which), down - 1, radius // 4, which)
        level, canvas = over_three(canvas, NEXT, which), over_three(canvas, down, which)
        across, cross = level.reshape(level.size), canvas.reshape(level.size)
        for i in range(len(cross)):
            cross[i] = max(cross[i], across[i]) if which == GREATEST else min(cross[i], across[i])
    return unframed(canvas, 2 * radius)


@inner
def widened(canvas: Bytes) -> NDArray[np.int16]:
    """Give a canvas the room for sums."""
    result = np.empty(canvas.shape, np.int16)
    source, target = canvas.reshape(canvas.size), result.reshape(canvas.size)
    for i in range(len(source)):
        target[i] = source[i]
    return result


@inner
def summed(canvas: NDArray[np.int16], distance: np.int64, weight: np.int16) -> NDArray[np.int16]:
    """Sum each pixel, with a weight, and the two at a distance from it: along the rows, and then down."""
    for step in (distance, distance * canvas.shape[1]):
        source = canvas.reshape(canvas.size)
        canvas = np.empty(canvas.shape, np.int16)
        target, here, after = canvas.reshape(canvas.size)[step:], source[step:], source[2 * step :]
        for i in range(len(after)):
            target[i] = source[i] + weight * here[i] + after[i]
    return canvas


@inner
def above(image: Bytes, level: int) -> Bytes:
    """Mark the pixels that exceed a level of 0 or more."""
    result = np.empty(image.shape, np.uint8)
    source, target, least = image.reshape(image.size), result.reshape(image.size), np.uint8(min(level, 255))
    for i in range(len(source)):
        target[i] = source[i] > least
    return result


@inner
def peak(image: Bytes) -> np.uint8:
    """Give the greatest pixel."""
    flat, greatest = image.reshape(image.size), np.uint8(0)
    for i in range(len(flat)):
        greatest = max(greatest, flat[i])
    return greatest


@inner
def median_of(values: NDArray[np.int32]) -> float:
    """Give the median, by halving the range of the values. Counting vectorises, and sorting does not."""
    low = high = np.int64(values[0])
    for i in range(len(values)):
        low, high = min(low, values[i]), max(high, values[i])
    total = np.int64(0)
    for rank in ((len(values) - 1) // 2, len(values) // 2):
        top = high
        while low < top:
            middle, below = np.int32((low + top) >> 1), np.int32(0)
            for i in range(len(values)):
                below = np.int32(below + (values[i] <= middle))
            low, top = (low, np.int64(middle)) if below > rank else (np.int64(middle) + 1, top)
        total += low
    return float(total / 2)
