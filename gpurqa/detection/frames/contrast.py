"""Flat-fielding and thresholding: how far each pixel stands out, and whether that is more than noise.

Each step is array code for NumPy and CuPy. The `cpu` back end has a Numba loop beside it, which gives the
same bytes in one pass.
"""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from gpurqa._core.arrays import Array, Bytes, Indices, Pixels, namespace, to_host
from gpurqa._core.backends import Backend
from gpurqa._core.errors import GpurqaError
from gpurqa._core.jit import inner, jit
from gpurqa.detection.frames.lighting import MIN_LIGHT, WHITE, Lighting, light_of_pixel
from gpurqa.detection.frames.sampling import Shorts, Singles, median_of, sample_blocks, spread, value_at_rank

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
LOW_RANK, MIDDLE_RANK = (int(share * SAMPLES_ACROSS_BLOCK**2) for share in (0.16, 0.5))
"""Objects raise the upper quantiles of a block, so its standard deviation is the distance between these."""
LIMIT_BANDS = 32
BAND_PIXELS = 1 << 24
"""Array code takes this many pixels at a time, which bounds its temporary arrays."""
_ROUNDED_CLEAR, _BLACK = np.float32(CLEAR + 0.5), np.float32(0)


class Limits(NamedTuple):
    """The two thresholds on a window's sum, for each of `LIMIT_BANDS` bands of rows and each column."""

    faint: Shorts
    distinct: Shorts


def contrast_of(value: Array, light: Array, is_dark_field: bool) -> Array:
    """Give the light that an object adds to a dark field, or the 255ths that it takes from a bright one."""
    if is_dark_field:
        return value + light - WHITE
    return (light - value) * WHITE / np.maximum(light, MIN_LIGHT)


def bands(height: int, width: int) -> Iterator[slice]:
    """Cut the rows of a frame into bands of about `BAND_PIXELS`."""
    rows = max(BAND_PIXELS // width, 1)
    return (slice(top, min(top + rows, height)) for top in range(0, height, rows))


def flatten(grey: Array, lighting: Lighting, backend: Backend, in_place: bool = False) -> Array:
    """Give a frame's contrast as bytes, with the background at `CLEAR`."""
    xp = namespace(grey)
    contrast = grey if in_place else xp.empty(grey.shape, np.uint8)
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
    row = np.empty(grey.shape[1], np.uint8)  # A loop that wrote over its input would not be vectorised.
    for y in range(len(grey)):
        first, second, weight, gain = profiles[above[y]], profiles[above[y] + 1], weights[y], gains[y]
        values, target = grey[y], contrast[y]
        for x in range(len(row)):
            light = light_of_pixel(first[x], second[x], weight, gain)
            exact = contrast_of_pixel(np.float32(values[x]), light, is_dark_field)
            row[x] = np.uint8(np.int32(min(max(exact + _ROUNDED_CLEAR, _BLACK), WHITE)))
        for x in range(len(row)):
            target[x] = row[x]


def find_limits(contrast: Array, lighting: Lighting, least_contrast: float | None) -> Limits:
    """Set the thresholds from the noise in each part of the frame, unless the user has given one."""
    height, width = contrast.shape
    if least_contrast is not None:
        if least_contrast >= WHITE - CLEAR:
            raise GpurqaError(
                f"in frames, `threshold=` must lie within {255 - CLEAR} levels of the background"
            )
        given = np.full((LIMIT_BANDS, width), WINDOW * (CLEAR + least_contrast), np.int16)
        return Limits(given, given)
    windows = _sample_windows(contrast)
    low, level = (value_at_rank(windows, rank).reshape(NOISE_BLOCKS, -1) for rank in (LOW_RANK, MIDDLE_RANK))
    is_covered = level > WINDOW * CLEAR + max(WINDOW * MIN_FAINT / 2, 2 * median_of(level - low))
    # Evening out a bright field magnifies the noise where it is dim, so that is undone for comparing blocks.
    magnified = _magnifications(*lighting, spread(height, LIMIT_BANDS))
    deviation = (level - low) / cv2.resize(magnified, level.shape)
    deviation[is_covered] = median_of(deviation[~is_covered]) if not is_covered.all() else 0
    level[is_covered] = WINDOW * CLEAR
    maps: Iterator[Pixels] = (
        cv2.resize(cv2.medianBlur(each, 3), (width, LIMIT_BANDS)) for each in (deviation, level)
    )
    return Limits(*_limits(magnified, *maps))


def _sample_windows(contrast: Array) -> Shorts:
    """Give a column of the sums of some windows for each block of a frame."""
    xp, count = namespace(contrast), NOISE_BLOCKS * SAMPLES_ACROSS_BLOCK
    rows, columns = (
        (spread(length, count)[:, None] + np.array([-1, 0, 1])).clip(0, length - 1)
        for length in contrast.shape
    )
    if xp is not np:  # Only the rows that are sampled leave the GPU.
        contrast, rows = to_host(contrast[xp.asarray(rows.ravel())]), np.arange(rows.size).reshape(rows.shape)
    lattice = np.arange(count)
    return sample_blocks(_window_sums(contrast, rows, columns), lattice, lattice, SAMPLES_ACROSS_BLOCK)


@jit
def _window_sums(contrast: Bytes, rows: Indices, columns: Indices) -> Shorts:
    sums = np.zeros((len(rows), len(columns)), np.int16)
    for row in range(len(rows)):
        for y in rows[row]:
            values = contrast[y]
            for at in range(len(columns)):
                left, middle, right = (
                    np.uint64(columns[at, 0]),
                    np.uint64(columns[at, 1]),
                    np.uint64(columns[at, 2]),
                )
                sums[row, at] += values[left] + values[middle] + values[right]
    return sums


@jit
def _magnifications(
    profiles: Singles, above: Indices, weights: Singles, gains: Singles, is_dark_field: bool, rows: Indices
) -> Singles:
    """Give the contrast that one grey level makes, along some rows."""
    magnified = np.ones((len(rows), profiles.shape[1]), np.float32)
    for row in range(0 if is_dark_field else len(rows)):
        y = rows[row]
        first, second, weight, gain = profiles[above[y]], profiles[above[y] + 1], weights[y], gains[y]
        for x in range(len(first)):
            magnified[row, x] = WHITE / max(light_of_pixel(first[x], second[x], weight, gain), MIN_LIGHT)
    return magnified


@jit
def _limits(magnified: Singles, deviation: Singles, level: Singles) -> tuple[Shorts, Shorts]:
    faint, distinct = np.empty(level.shape, np.int16), np.empty(level.shape, np.int16)
    for row in range(len(level)):
        for x in range(level.shape[1]):
            noise = min(deviation[row, x] * magnified[row, x], np.float32(WINDOW * WHITE))
            faint_step = max(np.float32(FAINT_IN_DEVIATIONS) * noise, np.float32(WINDOW * MIN_FAINT))
            distinct_step = max(np.float32(DISTINCT_IN_DEVIATIONS) * noise, np.float32(WINDOW * MIN_DISTINCT))
            faint[row, x] = np.int32(level[row, x] + faint_step)
            distinct[row, x] = np.int32(level[row, x] + distinct_step)
    return faint, distinct


def fringe_limit(value: Array) -> Array:
    """Give the sum of a window above which a pixel of this contrast is only the fringe of its neighbours."""
    return FRINGE * WINDOW * (value - CLEAR) + WINDOW * CLEAR


def mark_of(window: Array, least_fringe: Array, faint: Array, distinct: Array) -> tuple[Array, Array]:
    """Say whether a pixel belongs to an object, and whether it is a distinct part of one."""
    is_fringe = (window > distinct) & (window > least_fringe)
    return (window > faint) & ~is_fringe, (window > distinct) & ~is_fringe


_fringe_limit, _mark_of = inner(fringe_limit), inner(mark_of)


def threshold(contrast: Array, limits: Limits) -> Array:
    """Mark each pixel by how many of the two thresholds its window passes."""
    xp, (height, width) = namespace(contrast), contrast.shape
    marks = xp.empty_like(contrast)
    faint, distinct = map(xp.asarray, limits)
    for rows in bands(height, width):
        padded = contrast[xp.arange(rows.start - 1, rows.stop + 1).clip(0, height - 1)].astype(np.int16)
        tall = padded[:-2] + padded[1:-1] + padded[2:]
        tall = xp.concatenate([tall[:, :1], tall, tall[:, -1:]], axis=1)
        sums = tall[:, :-2] + tall[:, 1:-1] + tall[:, 2:]
        band = xp.arange(rows.start, rows.stop) * LIMIT_BANDS // height
        is_marked, is_distinct = mark_of(sums, fringe_limit(padded[1:-1]), faint[band], distinct[band])
        marks[rows] = is_marked.astype(np.uint8) + is_distinct
    return marks


@inner
def threshold_row(
    contrast: Bytes, y: int, faint: Shorts, distinct: Shorts, tall: Shorts, marks: Bytes
) -> None:
    """Mark one row as `threshold` does. `tall` is scratch, two longer than a row."""
    height, width = contrast.shape
    upper, middle, lower = contrast[max(y - 1, 0)], contrast[y], contrast[min(y + 1, height - 1)]
    for x in range(width):
        tall[x + 1] = np.int16(upper[x]) + middle[x] + lower[x]
    tall[0], tall[width + 1] = tall[1], tall[width]
    low, high = faint[y * LIMIT_BANDS // height], distinct[y * LIMIT_BANDS // height]
    for x in range(width):
        total = np.int16(tall[x] + tall[x + 1] + tall[x + 2])
        least_fringe = np.int16(_fringe_limit(np.int16(middle[x])))  # In 16 bits the loop is far faster.
        is_marked, is_distinct = _mark_of(total, least_fringe, low[x], high[x])
        marks[x] = np.uint8(is_marked) + np.uint8(is_distinct)
