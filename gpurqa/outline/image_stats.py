"""One quick look at an image, which decides how it is segmented."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpurqa._core.arrays import Bytes, Pixels
from gpurqa._core.jit import inner, jit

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


def image_stats(grey: Bytes) -> ImageStats:
    """Describe an 8-bit image."""
    background, noise, grain, low, high, two_valued, ruled, upright = _image_stats(grey)
    if upright and not ruled:
        *_, ruled, _ = _image_stats(grey.T.copy())
    return ImageStats(background, noise, grain, low, high, two_valued, ruled)


def border(image: Pixels) -> Pixels:
    """List the pixels of an image's border, each once."""
    if min(image.shape[:2]) <= 2:
        return image.reshape(-1, *image.shape[2:])
    return np.concatenate([image[0], image[-1], image[1:-1, 0], image[1:-1, -1]])


def median(values: Pixels) -> float:
    """Give what `np.median` does, without its overhead on a few hundred values."""
    ordered = np.sort(values)
    return (float(ordered[len(ordered) // 2]) + float(ordered[(len(ordered) - 1) // 2])) / 2


@inner
def _ranked(counts: NDArray[np.int32], row: np.int64, rank: int) -> int:
    level = 0
    while rank >= counts[row, level]:
        rank -= counts[row, level]
        level += 1
    return level


@jit
def _image_stats(grey: Bytes) -> tuple[float, float, float, int, int, bool, bool, bool]:
    height, width = grey.shape
    values, steps = np.int64(0), np.int64(1)
    counts = np.empty((2, 256), np.int32)
    for level in range(256):
        counts[values, level] = counts[steps, level] = 0
    n = n_steps = 0
    low = high = grey[0, 0]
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
        for x in range(width):
            low = grey[y, x] if grey[y, x] < low else low
            high = grey[y, x] if grey[y, x] > high else high
    background = (_ranked(counts, values, (n - 1) // 2) + _ranked(counts, values, n // 2)) / 2

    # Steps between neighbours show noise that is clipped at black or white. The spread shows shading.
    grain = _ranked(counts, steps, n_steps * 2 // 3) / _USUAL_STEP if n_steps else 0.0
    for level in range(256):
        counts[steps, level] = 0
    for level in range(256):
        counts[steps, int(abs(level - background))] += counts[values, level]
    noise = _ranked(counts, steps, n // 2) / MEDIAN_DEVIATION
    noise = grain if grain > noise else noise

    two_valued = True
    for y in range(height):
        for x in range(width):
            two_valued &= (grey[y, x] == low) | (grey[y, x] == high)
        if not two_valued:
            break

    # A ruled stroke: a row of pixels that all step sharply from the row above, and to the same tone.
    contrast = background - low if background - low > high - background else high - background
    jump = np.int16(_EDGE * contrast if _EDGE * contrast > MIN_INK else MIN_INK)
    ruled = False
    for y in range(height - 1):
        sharp = np.int32(0)
        for x in range(width):
            step = np.int16(np.int16(grey[y + 1, x]) - np.int16(grey[y, x]))
            sharp = np.int32(sharp + ((step >= jump) | (step <= np.int16(-jump))))
        if sharp >= MIN_BAR:
            length, tone, rise = 0, np.int64(0), np.int64(0)
            for x in range(width):
                here = np.int64(grey[y + 1, x])
                climb = here - np.int64(grey[y, x])
                core = grey[y + 2 if y + 2 < height else y + 1, x]  # an anti-aliased bar is paler at its edge
                inked = (abs(here - background) >= _INKED * contrast) | (
                    abs(core - background) >= _INKED * contrast
                )
                above, higher = grey[y - 1 if y else 0, x], grey[y - 2 if y > 1 else 0, x]
                clear = (
                    abs(np.int64(above) - np.int64(higher)) < _CLEAR * contrast
                )  # a glassy wall has a halo
                if (abs(climb) < jump) | (abs(here - background) < _EDGE * contrast) | (not (inked & clear)):
                    length = 0
                elif (length > 0) & (abs(here - tone) + abs(climb - rise) <= abs(rise) / _EVEN):
                    length += 1
                    ruled |= length >= MIN_BAR
                else:
                    length, tone, rise = 1, here, climb

    # Any upright stroke crosses four of every fourth row. It is then looked for in the transposed image.
    upright = False
    for y in range(0, height - MIN_UPRIGHT + 4, 4):
        for x in range(width - 1):
            least, most = np.int16(255), np.int16(-255)
            for row in range(0, MIN_UPRIGHT, 4):
                step = np.int16(np.int16(grey[y + row, x + 1]) - np.int16(grey[y + row, x]))
                least, most = step if step < least else least, step if step > most else most
            upright |= bool((least >= jump) | (most <= np.int16(-jump)))
    return background, noise, grain, int(low), int(high), two_valued, ruled, upright
