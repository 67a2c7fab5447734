"""Uneven lighting, such as a lens's vignetting, which is smooth where an object has edges.

The light is a polynomial surface. It is first fitted to the slopes between samples, where an object of any
size spoils only the few that cross its edge, and then to the samples that lie on that surface.
"""

from functools import cache

import cv2
import numpy as np
from numpy.polynomial.legendre import legvander

from gpurqa._core.arrays import Bytes, Flags, Floats, Pixels
from gpurqa._core.jit import jit
from gpurqa.outline.grey import Picture
from gpurqa.outline.image_stats import ImageStats, border, median

_SAMPLES = 32  # along each side
_CELL = 6  # pixels a side that are averaged for one sample
_DEGREE = 10
_MIN_SIDE = 2 * _SAMPLES  # pixels: a smaller image is left to the quadratic of the noisy method
_MAX_ASPECT = 5  # and so is a narrow strip
_MIN_SPREAD, _SPREAD_OVER_GRAIN = 3.5, 1.5  # the border's deviation, in grey levels and over its noise
_MIN_FADE = 16  # grey levels from the best lit sample to the worst
_MIN_SAG, _MAX_EVEN_SLOPE = 5, 48  # grey levels: a gentle, even slope is left to that quadratic too
_MAX_BEND = 0.07  # the usual change of slope along the border, as a share of the border's deviation
_MAX_IRREGULARITY = 0.02  # the same over the whole frame, as a share of the border's range
_MAX_MISFIT = 0.01  # the usual distance of a sample from the surface, as a share of the fade
_ROUNDING = 0.25  # grey levels by which a sample may be off in the cleanest image
_OUTLIER = 6  # times the median misfit
_MIN_BACKGROUND = 0.6  # of the samples
_ROUNDS = 4
_TINY = 1e-6

_ORDERS = np.nonzero(np.add.outer(np.arange(_DEGREE + 1), np.arange(_DEGREE + 1)) <= _DEGREE)
# High orders have a price, so that the surface runs on calmly where it is hidden or cut off at white.
_RIDGE = np.diag(_TINY + 2e-5 * np.add(*_ORDERS) ** 4)


def evenly_lit(picture: Picture, grey: Bytes, stats: ImageStats) -> Picture | None:
    """Light all of a picture as its object is lit. Gives None unless the light is smooth and uneven."""
    if stats.noise < max(_MIN_SPREAD, _SPREAD_OVER_GRAIN * stats.grain):
        return None
    if min(grey.shape) < max(_MIN_SIDE, max(grey.shape) / _MAX_ASPECT):
        return None
    if not _fades_smoothly(grey, stats) or (background := _find_background(_sample(grey))) is None:
        return None
    colour = picture.colour
    if colour is not None:
        colour = np.dstack([_levelled(channel, background, 255) for channel in cv2.split(colour)])
    return picture._replace(grey=_levelled(picture.grey, background, picture.white), colour=colour)


def _sample(image: Pixels) -> Floats:
    """Give the mean of each cell of a grid, from enough of its pixels to quieten the noise."""
    spaced = cv2.resize(image, (_CELL * _SAMPLES, _CELL * _SAMPLES), interpolation=cv2.INTER_LINEAR)
    means = cv2.resize(spaced.astype(np.float32), (_SAMPLES, _SAMPLES), interpolation=cv2.INTER_AREA)
    return means.astype(np.float64)


def _fades_smoothly(grey: Bytes, stats: ImageStats) -> bool:
    """Tell from the border alone, which is quick, whether a fit is worth trying."""
    sides = np.zeros((4, _SAMPLES))
    sag, fade = _sample_sides(grey, sides)
    if sag < _MIN_SAG and fade < _MAX_EVEN_SLOPE:
        return False
    return median(np.abs(np.diff(sides, 2)).ravel()) < _MAX_BEND * stats.noise + _ROUNDING


@jit
def _sample_sides(grey: Bytes, sides: Floats) -> tuple[float, float]:
    """Fill in samples along each side. Give how far their middles lie from their ends, and their range."""
    height, width = grey.shape
    down, across = height // _SAMPLES, width // _SAMPLES
    low, high = 255.0, 0.0
    for sample in range(_SAMPLES):
        top = bottom = left = right = 0
        for depth in range(_CELL):
            for x in range(sample * across, (sample + 1) * across):
                top += grey[depth, x]
                bottom += grey[height - 1 - depth, x]
            for y in range(sample * down, (sample + 1) * down):
                left += grey[y, depth]
                right += grey[y, width - 1 - depth]
        for side, mean in enumerate((top / across, bottom / across, left / down, right / down)):
            sides[side, sample] = mean / _CELL
            low, high = min(low, mean / _CELL), max(high, mean / _CELL)
    sag = 0.0
    for side in range(4):
        sag += (sides[side, _SAMPLES // 2] - (sides[side, 0] + sides[side, -1]) / 2) / 4
    return abs(sag), high - low


def _find_background(samples: Floats) -> Flags | None:
    """Pick the samples that lie on one smooth surface, if most do and if it is far from level."""
    irregularity = _irregularity(samples)
    if median(np.abs(irregularity)) > _MAX_IRREGULARITY * np.ptp(border(samples)) + _ROUNDING:
        return None
    terms, values = _grid_terms().reshape(samples.size, -1), samples.ravel()
    unclipped = (values > _ROUNDING) & (values < 255 - _ROUNDING)
    measured = _slopes(np.where(unclipped, values, np.nan).reshape(samples.shape))
    usable = np.isfinite(measured)
    if np.count_nonzero(usable) < samples.size / 2:
        return None
    slope_terms, slopes = _slopes(_grid_terms())[usable], measured[usable]
    # The first fit must not bend to an object's edge, so it trusts only slopes that are like those near them.
    trusted = _is_near(irregularity[usable])
    for _ in range(_ROUNDS):
        fit = _fit(slope_terms, slopes, trusted)
        trusted = _is_near(slopes - slope_terms @ fit)
    surface = terms @ fit
    surface += median((values - surface)[unclipped])
    for _ in range(_ROUNDS):
        near = _is_near(values - surface.clip(0, 255))
        surface = terms @ _fit(terms, values, near & unclipped)

    fade, misfit = np.ptp(values[near]), median(np.abs(values - surface.clip(0, 255)))
    is_lighting = fade > _MIN_FADE and misfit < _MAX_MISFIT * fade + _ROUNDING
    background = near.reshape(samples.shape)
    is_mostly_seen = min(background.mean(), border(background).mean()) > _MIN_BACKGROUND
    return background if is_lighting and is_mostly_seen else None


def _slopes(grid: Floats) -> Floats:
    """List the steps down, and then the steps across, between the neighbours of a grid."""
    return np.concatenate([np.diff(grid, axis=axis).reshape(-1, *grid.shape[2:]) for axis in (0, 1)])


def _irregularity(samples: Floats) -> Floats:
    steps = (np.diff(samples, axis=axis).astype(np.float32) for axis in (0, 1))
    return np.concatenate([(each - cv2.medianBlur(each, 5)).ravel() for each in steps], dtype=np.float64)


def _is_near(misfits: Floats) -> Flags:
    distances = np.abs(misfits)
    return distances <= _OUTLIER * max(median(distances), _ROUNDING)


def _fit(terms: Floats, values: Floats, trusted: Flags) -> Floats:
    used = terms[trusted]
    return np.linalg.solve(used.T @ used + _RIDGE, used.T @ values[trusted])


def _levelled(channel: Pixels, background: Flags, white: int) -> Pixels:
    """Take the light away from one channel, and put back the light that falls on the object."""
    terms, values = _grid_terms().reshape(background.size, -1), _sample(channel).ravel()
    unclipped = (values > _ROUNDING) & (values < white - _ROUNDING)
    if np.count_nonzero(unclipped) < values.size / 4:
        return channel
    fit = _fit(terms, values, background.ravel() & unclipped)
    surface = (terms @ fit).clip(0, white)
    level = round(np.average(surface, weights=np.square(values - surface) + _TINY))
    weights = np.zeros((_DEGREE + 1, _DEGREE + 1), np.float32)
    weights[_ORDERS] = fit
    down, across = (_polynomials(size).astype(np.float32) for size in channel.shape)
    light = (down @ weights @ across.T).clip(0, white)
    depth = cv2.CV_8U if channel.dtype == np.uint8 else cv2.CV_16U
    levelled: Pixels = cv2.addWeighted(channel, 1, light, -1, level, dtype=depth)
    return np.minimum(levelled, white, out=levelled)


def _polynomials(size: int) -> Floats:
    """Give Legendre's polynomials at the middles of so many equal steps from -1 to 1."""
    return np.asarray(legvander((2 * np.arange(size) + 1) / size - 1, _DEGREE))


@cache
def _grid_terms() -> Floats:
    along = _polynomials(_SAMPLES)
    return np.asarray(along[:, None, _ORDERS[0]] * along[None, :, _ORDERS[1]])
