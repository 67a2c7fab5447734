"""One quick look at an image, which decides how it is segmented."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpurqa._core.arrays import Bytes, Pixels
from gpurqa._core.jit import inner, jit
from gpurqa.outline.filters import NEXT, REPEATED, framed

MIN_BAR = 7  # pixels in the shortest scale bar
MIN_UPRIGHT = 16  # and in the shortest upright one, which must not be a letter
MIN_INK = 32  # grey levels between the background and the faintest scale bar
MEDIAN_DEVIATION = 0.67  # half of Gaussian noise lies within so many standard deviations
_USUAL_STEP = 1.37  # and two thirds of the steps between its pixels within so many
# A ruled stroke, in shares of the image's greatest contrast:
_EDGE = 0.4  # its edge's step, and that edge's distance from the background
_INKED = 0.7  # its core's distance from the background
_CLEAR = 0.1  # the most that the rows beside it differ
_EVEN = 6  # its step is this many times what its tone varies by
_LEVEL_RUN, _UPRIGHT_RUN = np.int64(MIN_BAR), np.int64(MIN_UPRIGHT - 4)  # its pixels, between any ticks
_MARGIN = np.int64(3)  # lines on either side that a stroke is judged by
_BLOCK = 512  # pixels that are ruled out at a time


class ImageStats(NamedTuple):
    """What an 8-bit image is like, in grey levels."""

    background: float
    """The median of the border."""
    noise: float
    """The background's standard deviation, estimated from quantiles. It includes any shading."""
    grain: float
    """The part of that which changes from one pixel to the next."""
    low: int
    high: int
    two_valued: bool
    ruled: bool
    """Whether it has a crisp stroke, level or upright, as a scale bar would draw."""


def image_stats(grey: Bytes, finds_strokes: bool = False) -> ImageStats:
    """Describe an 8-bit image. Without `finds_strokes`, it is never said to be `ruled`."""
    return ImageStats(*_image_stats(grey, finds_strokes))


def border(image: Pixels) -> Pixels:
    """List the pixels of an image's border, each once."""
    if min(image.shape[:2]) <= 2:
        return image.reshape(-1, *image.shape[2:])
    return np.concatenate([image[0], image[-1], image[1:-1, 0], image[1:-1, -1]])


def median(values: Pixels) -> float:
    """Give what `np.median` does, without its overhead on a few hundred values."""
    ordered = values.astype(np.float32 if values.itemsize <= 2 else values.dtype)  # which sorts in vectors
    ordered.sort()
    return (float(ordered[len(ordered) // 2]) + float(ordered[(len(ordered) - 1) // 2])) / 2


@inner
def _ranked(counts: NDArray[np.int32], row: np.int64, rank: int) -> int:
    level = 0
    while rank >= counts[row, level]:
        rank -= counts[row, level]
        level += 1
    return level


@jit
def _image_stats(grey: Bytes, finds_strokes: bool) -> tuple[float, float, float, int, int, bool, bool]:
    height, width = grey.shape
    values, steps = np.int64(0), np.int64(1)
    counts = np.empty((2, 256), np.int32)
    for level in range(256):
        counts[values, level] = counts[steps, level] = 0
    n = n_steps = 0
    for y in range(height):
        is_edge = y == 0 or y == height - 1
        for x in range(0, width, 1 if is_edge or width == 1 else width - 1):
            value = np.int64(grey[y, x])
            counts[values, value] += 1
            n += 1
            # Each step round the border counts once, so that a turned image has the same ones.
            if is_edge and x > 0:
                counts[steps, abs(value - np.int64(grey[y, x - 1]))] += 1
                n_steps += 1
            if y > 0 and (x == 0 or x == width - 1):
                counts[steps, abs(value - np.int64(grey[y - 1, x]))] += 1
                n_steps += 1
    background = (_ranked(counts, values, (n - 1) // 2) + _ranked(counts, values, n // 2)) / 2

    # Steps between neighbours show noise that is clipped at black or white. The spread shows shading.
    grain = _ranked(counts, steps, n_steps * 2 // 3) / _USUAL_STEP if n_steps else 0.0
    for level in range(256):
        counts[steps, level] = 0
    for level in range(256):
        counts[steps, int(abs(level - background))] += counts[values, level]
    noise = _ranked(counts, steps, n // 2) / MEDIAN_DEVIATION
    noise = grain if grain > noise else noise

    flat = grey.reshape(grey.size)
    low = high = flat[0]
    for i in range(len(flat)):
        low, high = min(low, flat[i]), max(high, flat[i])
    others = np.uint8(0)
    for i in range(len(flat)):
        others = np.uint8(others | ((flat[i] != low) & (flat[i] != high)))

    if not finds_strokes:
        return background, noise, grain, int(low), int(high), not others, False
    canvas, contrast = framed(grey, _MARGIN, REPEATED), max(background - low, high - background)
    down = np.int64(canvas.shape[1])
    ruled = _has_stroke(canvas, NEXT, down, _LEVEL_RUN, background, contrast) or _has_stroke(
        canvas, down, NEXT, _UPRIGHT_RUN, background, contrast
    )
    return background, noise, grain, int(low), int(high), not others, ruled


@inner
def _has_stroke(
    canvas: Bytes, along: np.int64, across: np.int64, run: np.int64, background: float, contrast: float
) -> bool:
    """Look for a run of pixels that all step sharply from the line before them, and to the same tone."""
    flat, jump = canvas.reshape(canvas.size), np.uint8(max(_EDGE * contrast, MIN_INK))
    clear = np.uint8(math.ceil(_CLEAR * contrast))
    below_edge, above_edge = _beyond(background, _EDGE * contrast)
    below_core, above_core = _beyond(background, _INKED * contrast)
    higher, before, last = flat[: len(flat) - 4 * across], flat[across:], flat[2 * across :]
    here, core = flat[3 * across :], flat[4 * across :]  # an anti-aliased bar is paler at its edge
    is_edge = np.empty(len(higher), np.uint8)
    for i in range(len(is_edge)):
        darkest, brightest = min(here[i], core[i]), max(here[i], core[i])
        is_edge[i] = (
            (_difference(here[i], last[i]) >= jump)
            & (_difference(before[i], higher[i]) < clear)  # a glassy wall has a halo
            & ((here[i] < below_edge) | (here[i] > above_edge))
            & ((darkest < below_core) | (brightest > above_core))
        )

    # Few images have such pixels at the start, the middle and the end of a run, which is quick to see.
    second, middle, end = is_edge[along:], is_edge[run // 2 * along :], is_edge[(run - 1) * along :]
    for block in range(0, len(end), _BLOCK):
        count, found = min(_BLOCK, len(end) - block), np.uint8(0)
        for offset in range(count):
            at = np.uint64(block + offset)
            found = np.uint8(found | (is_edge[at] & second[at] & middle[at] & end[at]))
        for start in range(block, block + (count if found else 0)):
            if is_edge[start] and _is_even(is_edge[start:], here[start:], last[start:], along, run):
                return True
    return False


@inner
def _is_even(is_edge: Bytes, here: Bytes, last: Bytes, along: np.int64, run: np.int64) -> bool:
    """Tell whether an edge goes on for a whole run, with about the tone and the step of its first pixel."""
    tone, rise = np.int64(here[0]), np.int64(here[0]) - np.int64(last[0])
    for at in range(along, run * along, along):
        climb = np.int64(here[at]) - np.int64(last[at])
        if not is_edge[at] or abs(np.int64(here[at]) - tone) + abs(climb - rise) > abs(rise) / _EVEN:
            return False
    return True


@inner
def _beyond(background: float, distance: float) -> tuple[np.uint8, np.uint8]:
    """Give the tones below and above which a pixel is at least so far from the background."""
    below, above = math.floor(background - distance) + 1, math.ceil(background + distance) - 1
    return np.uint8(min(max(below, 0), 255)), np.uint8(min(max(above, 0), 255))


@inner
def _difference(one: np.uint8, other: np.uint8) -> np.uint8:
    return np.uint8(max(one, other) - min(one, other))
