"""The grain of a noisy frame, which a classifier would take for an animal's texture."""

import cv2
import numpy as np

from gpurqa._core.arrays import Bytes
from gpurqa._core.jit import inner, jit
from gpurqa.detection.frames.sampling import Singles, median_of, spread

MAX_GRAIN = 5
"""Vignettes are left as they are if their noise has no greater standard deviation than this, in 255ths."""
LEAST_DETAIL = 2.3
"""In standard deviations of the noise: what is weaker in a block of pixels is removed."""
_SAMPLES_ACROSS = 24
_MEDIAN_IN_DEVIATIONS = 0.6745
_SIDE = 4
_WAVES = np.cos(np.pi / _SIDE * np.outer(np.arange(_SIDE), np.arange(_SIDE) + 0.5))
_COSINES = (_WAVES / np.linalg.norm(_WAVES, axis=1, keepdims=True)).astype(np.float32)
_BACKWARDS = _COSINES[:, ::-1].copy()


def harmful_grain(grey: Bytes, is_dark_field: bool) -> float:
    """Give the standard deviation of a frame's noise in grey levels, or 0 if it is within `MAX_GRAIN`."""
    height, width = grey.shape
    corners = np.add.outer(spread(height - 1, _SAMPLES_ACROSS) * width, spread(width - 1, _SAMPLES_ACROSS))
    squares = grey.take(corners[..., None] + np.array([0, 1, width, width + 1]), mode="clip")
    twists = squares @ np.array([0.5, -0.5, -0.5, 0.5])  # These cancel slopes and streaks.
    grain = median_of(np.abs(twists)) / _MEDIAN_IN_DEVIATIONS
    # Evening out a bright field magnifies its noise.
    return grain if grain > MAX_GRAIN * (1 if is_dark_field else median_of(squares) / 255) else 0


def without_grain(pixels: Bytes, light: Singles, grain: float) -> Bytes:
    """Remove noise of this standard deviation from a part of a frame. Its streaks, in `light`, are kept."""
    least, cleaned = np.float32(LEAST_DETAIL * grain / light.mean()), pixels.copy()
    for channel in np.atleast_3d(cleaned).transpose(2, 0, 1):
        channel[:] = cv2.convertScaleAbs(_without_weak_waves(channel / light, least) * light)
    return cleaned


@jit
def _without_weak_waves(image: Singles, least: np.float32) -> Singles:
    """Drop the weak terms of the cosine transform of every block of pixels, and average the blocks.

    The rim of the image lies in too few blocks, and stays as it is.
    """
    (height, width), rim = image.shape, _SIDE - 1
    if min(height, width) <= 2 * rim:
        return image
    # Rows lie end to end, so that each step is one long loop. Each shortens its input by the rim.
    total = np.zeros(image.size - 2 * rim * (width + 1), np.float32)
    for across in range(_SIDE):
        along_rows, kept = np.zeros(image.size - rim, np.float32), np.zeros(len(total) + rim, np.float32)
        _add_filtered(image.ravel(), _COSINES[across], 1, along_rows)
        for down in range(_SIDE):
            terms = np.zeros(len(along_rows) - rim * width, np.float32)
            _add_filtered(along_rows, _COSINES[down], width, terms)
            for at in range(len(terms) if across or down else 0):
                terms[at] *= np.float32(abs(terms[at]) > least)
            _add_filtered(terms, _BACKWARDS[down], width, kept)
        _add_filtered(kept, _BACKWARDS[across], 1, total)
    for y in range(height - 2 * rim):
        for x in range(width - 2 * rim):
            image[y + rim, x + rim] = max(
                total[np.uint64(y * width + x)] / np.float32(_SIDE**2), np.float32(0)
            )
    return image


@inner
def _add_filtered(source: Singles, taps: Singles, step: int, total: Singles) -> None:
    first, second, third, fourth = source, source[step:], source[2 * step :], source[3 * step :]
    a, b, c, d = taps[0], taps[1], taps[2], taps[3]
    for at in range(len(total)):
        total[at] += a * first[at] + b * second[at] + c * third[at] + d * fourth[at]
