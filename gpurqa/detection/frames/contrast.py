"""Flat-fielding and thresholding: how far each pixel stands out, and whether that is more than noise.

Each step is array code for NumPy and CuPy. The `cpu` back end has a Numba loop beside it, which gives the
same bytes in one pass.
"""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from gpurqa._core.arrays import Array, Bytes, Indices, namespace, to_host
from gpurqa._core.backends import Backend
from gpurqa._core.errors import GpurqaError
from gpurqa._core.jit import inner, jit
from gpurqa.detection.frames.lighting import (
    WHITE,
    Lighting,
    Singles,
    light_of_pixel,
    median_of,
    sorted_blocks,
    spread,
)

CLEAR = 32
"""The background's value in a contrast image. Noise needs room below it."""
WINDOW = 9
"""Thresholds apply to the sum over 3 × 3 pixels."""
MIN_FAINT, MIN_DISTINCT = 9, 20
"""In 255ths: the contrast that any part of an object has, and that which some part of it has."""
FAINT_IN_DEVIATIONS, DISTINCT_IN_DEVIATIONS = 3.0, 7.0
"""The same two, in standard deviations of the noise, where that is more."""
FRINGE = 3
"""A pixel this many times fainter than its window, where that is distinct, only lies beside an object."""
NOISE_BLOCKS, SAMPLES_ACROSS_BLOCK = 8, 13
LIMIT_BANDS = 32
BAND_PIXELS = 1 << 24
"""Array code takes this many pixels at a time, which bounds its temporary arrays."""
_MIN_LIGHT = np.float32(8)  # Dividing by less would make objects of single grey levels.
_ROUNDED_CLEAR, _BLACK = np.float32(CLEAR + 0.5), np.float32(0)


class Limits(NamedTuple):
    """The two thresholds on a window's sum, for each of `LIMIT_BANDS` bands of rows and each column."""

    faint: NDArray[np.int16]
    distinct: NDArray[np.int16]


def contrast_of(value: Array, light: Array, is_dark_field: bool) -> Array:
    """Give the light that an object adds to a dark field, or the 255ths that it takes from a bright one."""
    return value - light if is_dark_field else (light - value) * WHITE / np.maximum(light, _MIN_LIGHT)


def bands(height: int, width: int) -> Iterator[slice]:
    """Cut the rows of a frame into bands of about `BAND_PIXELS`."""
    rows = max(BAND_PIXELS // width, 1)
    return (slice(top, min(top + rows, height)) for top in range(0, height, rows))


def flatten(grey: Array, lighting: Lighting, backend: Backend) -> Array:
    """Give a frame's contrast as bytes, with the background at `CLEAR`."""
    xp = namespace(grey)
    contrast = xp.empty(grey.shape, np.uint8)
    if backend == "cpu":
        _flatten(grey, *lighting, contrast)
        return contrast
    lighting = Lighting(*map(xp.asarray, lighting[:-1]), lighting.is_dark_field)  # type: ignore[call-arg]
    for rows in bands(*grey.shape):
        exact = contrast_of(grey[rows].astype(np.float32), lighting.at(rows), lighting.is_dark_field)
        contrast[rows] = (exact + _ROUNDED_CLEAR).clip(_BLACK, WHITE).astype(np.uint8)
    return contrast


contrast_of_pixel = inner(contrast_of)


@jit
def _flatten(
    grey: Bytes,
    profiles: Singles,
    above: Indices,
    weights: Singles,
    gains: Singles,
    is_dark_field: bool,
    contrast: Bytes,
) -> None:
    for y in range(len(grey)):
        first, second, weight, gain = profiles[above[y]], profiles[above[y] + 1], weights[y], gains[y]
        values, row = grey[y], contrast[y]
        for x in range(len(row)):
            light = light_of_pixel(first[x], second[x], weight, gain)
            exact = contrast_of_pixel(np.float32(values[x]), light, is_dark_field)
            row[x] = np.uint8(np.int32(min(max(exact + _ROUNDED_CLEAR, _BLACK), WHITE)))


def find_limits(contrast: Array, lighting: Lighting, least_contrast: float | None) -> Limits:
    """Set the thresholds from the noise in each part of the frame, unless the user has given one."""
    xp, (height, width) = namespace(contrast), contrast.shape
    if least_contrast is not None:
        if least_contrast >= WHITE - CLEAR:
            raise GpurqaError(
                f"in frames, `threshold=` must lie within {255 - CLEAR} levels of the background"
            )
        given = np.full((LIMIT_BANDS, width), WINDOW * (CLEAR + least_contrast), np.int16)
        return Limits(given, given)
    count = NOISE_BLOCKS * SAMPLES_ACROSS_BLOCK
    rows, columns = (
        xp.asarray((spread(length, count) + np.array([[-1], [0], [1]])).clip(0, length - 1).ravel())
        for length in (height, width)
    )
    windows = to_host(contrast[rows].take(columns, axis=1)).reshape(3, count, 3, count)
    sums = sorted_blocks(windows.sum(axis=(0, 2), dtype=np.float32), NOISE_BLOCKS, NOISE_BLOCKS)
    # Objects raise the upper quantiles, so the deviation is the distance from the 16th to the 50th.
    low, median = (np.ascontiguousarray(sums[..., int(share * sums.shape[2])]) for share in (0.16, 0.5))
    is_covered = median > WINDOW * CLEAR + max(WINDOW * MIN_FAINT / 2, 2 * median_of(median - low))
    # Evening out a bright field magnifies the noise where it is dim, so that is undone for comparing blocks.
    magnified = np.ones((LIMIT_BANDS, width), np.float32)
    if not lighting.is_dark_field:
        magnified = WHITE / np.maximum(lighting.at(spread(height, LIMIT_BANDS)), _MIN_LIGHT)
    deviation, level = (median - low) / cv2.resize(magnified, median.shape), median
    deviation[is_covered] = median_of(deviation[~is_covered]) if not is_covered.all() else 0
    level[is_covered] = WINDOW * CLEAR
    deviation, level = (
        cv2.resize(cv2.medianBlur(each, 3), (width, LIMIT_BANDS)) for each in (deviation, level)
    )

    def limit(deviations: float, least: int) -> NDArray[np.int16]:
        return np.asarray(level + np.maximum(deviations * deviation * magnified, WINDOW * least), np.int16)

    return Limits(limit(FAINT_IN_DEVIATIONS, MIN_FAINT), limit(DISTINCT_IN_DEVIATIONS, MIN_DISTINCT))


def mark_of(value: Array, window: Array, faint: Array, distinct: Array) -> tuple[Array, Array]:
    """Say whether a pixel belongs to an object, and whether it is a distinct part of one."""
    is_fringe = (window > distinct) & (FRINGE * WINDOW * (value - CLEAR) < window - WINDOW * CLEAR)
    return (window > faint) & ~is_fringe, (window > distinct) & ~is_fringe


_mark_of = inner(mark_of)


def threshold(contrast: Array, limits: Limits, backend: Backend) -> Array:
    """Mark each pixel by how many of the two thresholds its window passes."""
    xp, (height, width) = namespace(contrast), contrast.shape
    marks = xp.empty_like(contrast)
    if backend == "cpu":
        _threshold(contrast, *limits, marks)
        return marks
    faint, distinct = map(xp.asarray, limits)
    for rows in bands(height, width):
        padded = contrast[xp.arange(rows.start - 1, rows.stop + 1).clip(0, height - 1)].astype(np.int16)
        tall = padded[:-2] + padded[1:-1] + padded[2:]
        tall = xp.concatenate([tall[:, :1], tall, tall[:, -1:]], axis=1)
        sums = tall[:, :-2] + tall[:, 1:-1] + tall[:, 2:]
        band = xp.arange(rows.start, rows.stop) * LIMIT_BANDS // height
        is_marked, is_distinct = mark_of(padded[1:-1], sums, faint[band], distinct[band])
        marks[rows] = is_marked.astype(np.uint8) + is_distinct
    return marks


@jit
def _threshold(contrast: Bytes, faint: NDArray[np.int16], distinct: NDArray[np.int16], marks: Bytes) -> None:
    height, width = contrast.shape
    tall = np.empty(width + 2, np.int16)
    for y in range(height):
        upper, middle, lower = contrast[max(y - 1, 0)], contrast[y], contrast[min(y + 1, height - 1)]
        for x in range(width):
            tall[x + 1] = np.int16(upper[x]) + middle[x] + lower[x]
        tall[0], tall[width + 1] = tall[1], tall[width]
        low, high, row = faint[y * LIMIT_BANDS // height], distinct[y * LIMIT_BANDS // height], marks[y]
        for x in range(width):
            total = np.int16(tall[x] + tall[x + 1] + tall[x + 2])
            is_marked, is_distinct = _mark_of(np.int16(middle[x]), total, low[x], high[x])
            row[x] = np.uint8(is_marked) + np.uint8(is_distinct)
