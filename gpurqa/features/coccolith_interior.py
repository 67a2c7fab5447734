"""The coccolith features of the grey values on ten nested ellipses, in array code for NumPy and CuPy."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.polynomial import legendre
from numpy.typing import NDArray

from gpurqa._core.arrays import Array, Pixels, namespace, to_host
from gpurqa.features.coccolith_shape import Rims
from gpurqa.outline import Shape

RINGS, AZIMUTHS, ORDER = 10, 128, 4
COLUMNS = ("angular_peak", "angular_frequency", "angular_ring", *(f"legendre{k}" for k in range(ORDER + 1)))
RADII = np.arange(RINGS, 0, -1) / (RINGS + 1)
"""Each ring's size as a share of the fitted ellipse's, from the outermost inwards."""
FAINT = 0.1
"""A ring whose grey values (0 to 1) have this standard deviation gets half the height of a bold one."""
LARGEST = 64
"""A picture is halved until the major semi-axis is no longer than this, so that samples skip little."""

_HALF = AZIMUTHS // 2


def measure(shapes: Sequence[Shape], ellipses: Rims, xp: Any) -> NDArray[np.float64]:
    """Give a row of `COLUMNS` for each shape, computed with the array module `xp`."""
    grey = sample(shapes, ellipses, xp)
    middle = xp.sort(grey, axis=2)[:, :, _HALF - 1 : _HALF + 1]
    medians = (middle[:, :, 0] + middle[:, :, 1]) / 2
    fourier, cosines, fit = (xp.asarray(matrix) for matrix in _matrices())
    coefficients = (medians[:, None, :] * fit).sum(axis=2)

    # Stacked products treat each object alike, whatever the batch.
    waves = xp.square((grey - medians[:, :, None]) @ fourier)
    power = waves[:, :, :_HALF] + waves[:, :, _HALF:]
    covariance = power @ cosines
    heights = peak_heights(covariance) / (covariance[:, :, 1] + FAINT**2)
    ring, height = heights.argmax(axis=1), heights.max(axis=1)
    # The first harmonic is light from one side, and has no peak.
    frequency = power[xp.arange(len(ring)), ring][:, 1:].argmax(axis=1) + 2
    angular = xp.stack([height, frequency * (height > 0), (ring + 1) * (height > 0)], axis=1)
    return to_host(xp.concatenate([angular.astype(np.float64), coefficients], axis=1))


def sample(shapes: Sequence[Shape], ellipses: Rims, xp: Any) -> Array:
    """Interpolate grey values from 0 to 1, by object, ring and azimuth. A picture's edge extends outwards."""
    halvings = np.ceil(np.log2(np.maximum(ellipses.major / LARGEST, 1))).astype(int)
    pictures = [_halve(shape.bright, times) for shape, times in zip(shapes, halvings.tolist(), strict=True)]
    height, width = np.array([picture.shape for picture in pictures]).T
    # The margin lets neighbours past the last row be read, although they have no weight.
    pixels = xp.asarray(np.concatenate([*pictures, np.zeros(width.max() + 1, np.uint8)], axis=None))

    def spread(values: Pixels, kind: type = np.float32) -> Array:
        return xp.asarray(values.astype(kind)[:, None, None])

    scale = 0.5**halvings
    turns = np.arange(AZIMUTHS) * (2 * np.pi / AZIMUTHS)
    cos, sin, radii = (
        xp.asarray(each, np.float32) for each in (np.cos(turns), np.sin(turns), RADII[:, None])
    )
    reach = 1 / xp.sqrt(
        xp.square(cos / spread(ellipses.major * scale)) + xp.square(sin / spread(ellipses.minor * scale))
    )
    along, across = spread(ellipses.direction.real), spread(ellipses.direction.imag)

    def locate(steps: Array, centre: NDArray[np.float64], size: Pixels) -> tuple[Array, Array]:
        place = radii * (steps * reach)
        place += spread(centre * scale)
        xp.minimum(xp.maximum(place, 0, out=place), spread(size - 1), out=place)
        whole = xp.floor(place)
        place -= whole
        return whole.astype(np.int32), place

    column, right = locate(cos * along - sin * across, ellipses.centre.real, width)
    row, down = locate(cos * across + sin * along, ellipses.centre.imag, height)
    row *= spread(width, np.int32)
    row += column
    index = row + spread((height * width).cumsum() - height * width, np.intp)

    def between_columns() -> Array:
        left = pixels.take(index).astype(np.float32)
        return left + right * (pixels[1:].take(index) - left)

    upper = between_columns()
    index += spread(width, np.intp)
    return (upper + down * (between_columns() - upper)) / spread(np.array([shape.white for shape in shapes]))


def peak_heights(curves: Array) -> Array:
    """Give the greatest height of any peak above the mean of the inflection points beside it.

    The last axis holds an even, periodic function, from one step before 0 to one step after half its period.
    The peak at 0 does not count, and a curve with no other has the height 0.
    """
    xp = namespace(curves)
    length, flat = curves.shape[-1], curves.ravel()
    slope = flat[1:] - flat[:-1]
    bend = xp.zeros_like(flat)
    bend[1:-1] = slope[1:] - slope[:-1]
    is_peak = xp.zeros(len(flat), bool)
    is_peak[1:-1] = (slope[:-1] > 0) & (slope[1:] <= 0)
    # Each curve is fenced off from its neighbours.
    bend.reshape(-1, length)[:, :: length - 1] = 0
    is_peak.reshape(-1, length)[:, :2] = is_peak.reshape(-1, length)[:, -1] = False

    peaks, is_convex = xp.flatnonzero(is_peak), bend >= 0
    convex, passed = xp.flatnonzero(is_convex), is_convex.cumsum(dtype=np.int32).take(peaks)

    def inflection(outer: Array, inner: Array) -> Array:
        start, outer_bend = flat.take(outer), bend.take(outer)
        return start + (flat.take(inner) - start) * (outer_bend / (outer_bend - bend.take(inner)))

    before, after = convex.take(passed - 1), convex.take(passed)
    left = inflection(before, before + 1)
    # A peak that reaches the fence lies at half the period, and is its own mirror image.
    right = xp.where(after % length == length - 1, left, inflection(after, after - 1))
    heights = xp.zeros_like(flat)
    heights[peaks] = flat.take(peaks) - (left + right) / 2
    return heights.reshape(curves.shape).max(axis=-1)


def _halve(picture: Pixels, times: int) -> Pixels:
    for _ in range(times):
        picture = cv2.pyrDown(picture)
    return picture


@cache
def _matrices() -> tuple[NDArray[np.float32], NDArray[np.float32], NDArray[np.float64]]:
    """Give the maps from samples to harmonics, from power to autocovariance, and from medians to the fit."""
    harmonics = np.arange(1, _HALF + 1)
    phases = 2 * np.pi / AZIMUTHS * np.outer(np.arange(AZIMUTHS), harmonics)
    fourier = np.hstack([np.cos(phases), np.sin(phases)]) / AZIMUTHS
    cosines = np.cos(phases[np.arange(-1, _HALF + 2)]) * np.where(harmonics < _HALF, 2, 1)
    fit = np.linalg.pinv(legendre.legvander(np.linspace(-1, 1, RINGS), ORDER))
    return (
        fourier.astype(np.float32),
        np.ascontiguousarray(cosines.T, np.float32),
        np.asarray(fit, np.float64),
    )
