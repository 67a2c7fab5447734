"""A smoothed image less its background, which is a quadratic surface."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpurqa._core.arrays import Bytes, Flags, Floats
from gpurqa._core.jit import inner, jit
from gpurqa.outline.filters import MIRRORED, NEXT, framed, median_of, summed, widened
from gpurqa.outline.image_stats import MEDIAN_DEVIATION

Heights = NDArray[np.int16]

SUBLEVELS = 16  # steps of a relief's height to one grey level: the sum of the weights that smooth it
_MIDDLE_WEIGHT = np.int16(2)
_MIN_SIGMA = 0.6  # grey levels
_OUTLIER, _MIN_OUTLIER = 3.5, 8  # times the rim's median misfit, and sixteenths of a level besides
_FINE = 1024  # steps to a sixteenth, in which misfits are ranked
_WHITE, _CLIPPED = SUBLEVELS * 255, 40  # sixteenths of a level
_MIN_UNCLIPPED = 1 / 8  # of some values
_MAX_TERM = 1.5 * _WHITE  # so that the sum of the terms fits 16 bits
_SAFE_SUM = 1 << 15  # squares of grey levels that fit 32 bits
_MIN_INSET = 8  # pixels a side of an image that can spare its outermost line

# The background is a + bx + cx² + dy + ey², which the border alone determines, fitted to a grid of samples.
_STEPS = np.linspace(0, 1, 24)
_X, _Y = (axis.ravel() for axis in np.meshgrid(2 * _STEPS - 1, 2 * _STEPS - 1))
_TERMS = np.stack([np.ones_like(_X), _X, _X * _X, _Y, _Y * _Y], axis=1)
_RIM = (np.abs(_X) == 1) | (np.abs(_Y) == 1)
_RIDGE = (1e-6, 0.1, 0.3, 0.1, 0.3)
_SAMPLES, _ORDER = _TERMS.shape
_RIM_ROUNDS = 2


class Relief(NamedTuple):
    """How far a smoothed image lies above and below its background."""

    height: Heights
    """In sixteenths of a grey level."""
    sigma: float
    """The standard deviation of what is left of the background, in grey levels."""
    peak: int
    """The greatest distance from the background, in grey levels."""
    leading_side: int
    """1 if the object is mainly brighter than the background, or else -1."""


def relief(channel: Bytes) -> Relief:
    """Smooth one channel and take away its background."""
    return Relief(*_relief(channel))


@inner
def in_levels(height: np.int16) -> np.uint8:
    """Round a height to grey levels, with halves to even. What lies below the background gives 0."""
    above = np.uint16(max(height, np.int16(0)))
    return np.uint8(np.uint16(above + 7 + ((above >> 4) & 1)) >> 4)


@jit
def _relief(channel: Bytes) -> tuple[Heights, float, int, int]:
    rows, columns = channel.shape
    smooth = summed(widened(framed(channel, NEXT, MIRRORED)), NEXT, _MIDDLE_WEIGHT)
    # Samples avoid the outermost line, where cropping leaves stray rows and smoothing does less.
    inset = 1 if min(rows, columns) > _MIN_INSET else 0
    samples = np.empty(_SAMPLES, np.int32)
    for row in range(len(_STEPS)):
        y = inset + int(_STEPS[row] * (rows - 2 * inset - 1) + 0.5)
        for column in range(len(_STEPS)):
            x = inset + int(_STEPS[column] * (columns - 2 * inset - 1) + 0.5)
            samples[row * len(_STEPS) + column] = smooth[y + 1, x + 1]
    a, b, c, d, e = _fit_background(samples)

    along, height = np.empty(columns, np.int16), np.empty((rows, columns), np.int16)
    for x in range(columns):
        at = (2 * x + 1) / columns - 1
        along[x] = int(a + at * (b + at * c))
    for y in range(rows):
        at = (2 * y + 1) / rows - 1
        down = np.int16(np.rint(at * (d + at * e)))
        for x in range(columns):
            background = min(max(np.int16(along[x] + down), np.int16(0)), np.int16(_WHITE))
            height[y, x] = smooth[y + 1, x + 1] - background
    peak, lead = _contrast(height)
    return height, max(_border_sigma(smooth, height, inset), _MIN_SIGMA), peak, 1 if lead > 0 else -1


@inner
def _contrast(height: Heights) -> tuple[int, int]:
    """Give the peak in grey levels, and by how much the squares above the background exceed those below."""
    flat, peak, lead = height.reshape(height.size), np.int16(0), np.int64(0)
    for start in range(0, len(flat), _SAFE_SUM):
        block, total = flat[start : start + _SAFE_SUM], np.int32(0)
        for i in range(len(block)):
            levels = np.int16(in_levels(np.int16(abs(block[i]))))
            peak = max(peak, levels)
            total = np.int32(total + levels * (levels if block[i] > 0 else np.int16(-levels)))
        lead += total
    return int(peak), int(lead)


@inner
def _border_sigma(smooth: Heights, height: Heights, inset: int) -> float:
    """Estimate the noise from the line that lies `inset` pixels within the frame."""
    top, bottom, left, right = inset, len(height) - 1 - inset, inset, height.shape[1] - 1 - inset
    tones, distances = np.empty(2 * sum(height.shape), np.int32), np.empty(2 * sum(height.shape), np.int32)
    count = 0
    for y in range(top, bottom + 1):
        for x in range(left, right + 1, 1 if y in (top, bottom) else max(right - left, 1)):
            tones[count], distances[count] = smooth[y + 1, x + 1], abs(height[y, x])
            count += 1
    return _median_where(distances, _unclipped(tones[:count])) / (MEDIAN_DEVIATION * SUBLEVELS)


@inner
def _fit_background(samples: NDArray[np.int32]) -> Floats:
    """Fit the rim, again without its outliers, and then all that lies near that surface."""
    usable, rim = _unclipped(samples), np.empty(_SAMPLES, np.bool_)
    has_usable_rim = False
    for i in range(_SAMPLES):
        has_usable_rim |= bool(_RIM[i] & usable[i])
    for i in range(_SAMPLES):
        rim[i] = _RIM[i] & (usable[i] | (not has_usable_rim))
    base, fit, misfits = _median_where(samples, rim), np.zeros(_ORDER), np.empty(_SAMPLES, np.int32)
    for done in range(_RIM_ROUNDS + 1):
        trusted = rim if done < _RIM_ROUNDS else usable
        for i in range(_SAMPLES):
            surface = base
            for term in range(_ORDER):
                surface += _TERMS[i, term] * fit[term]
            misfits[i] = int(abs(samples[i] - surface) * _FINE)
        limit = _OUTLIER * _median_where(misfits, rim) + _MIN_OUTLIER * _FINE
        normal = np.zeros((_ORDER, _ORDER + 1))
        for i in range(_SAMPLES):
            if trusted[i] and misfits[i] <= limit:
                for term in range(_ORDER):
                    normal[term, _ORDER] += _TERMS[i, term] * (samples[i] - base)
                    for other in range(_ORDER):
                        normal[term, other] += _TERMS[i, term] * _TERMS[i, other]
        _solve(normal, fit)
    fit[0] += base + 0.5
    for term in range(_ORDER):
        fit[term] = min(max(fit[term], -_MAX_TERM), _MAX_TERM)
    return fit


@inner
def _solve(normal: Floats, fit: Floats) -> None:
    """Solve normal equations, whose last column is their right side, with the ridge. They need no pivots."""
    for term in range(_ORDER):
        normal[term, term] += _RIDGE[term]
    for term in range(_ORDER):
        for row in range(_ORDER):
            factor = normal[row, term] / normal[term, term] if row != term else 0.0
            for column in range(_ORDER + 1):
                normal[row, column] -= factor * normal[term, column]
    for term in range(_ORDER):
        fit[term] = normal[term, _ORDER] / normal[term, term]


@inner
def _unclipped(values: NDArray[np.int32]) -> Flags:
    """Pick the values between black and white, which hide slope and noise, if there are enough."""
    between, count = np.empty(len(values), np.bool_), 0
    for i in range(len(values)):
        between[i] = (values[i] > _CLIPPED) & (values[i] < _WHITE - _CLIPPED)
        count += between[i]
    for i in range(len(values) if count <= _MIN_UNCLIPPED * len(values) else 0):
        between[i] = True
    return between


@inner
def _median_where(values: NDArray[np.int32], is_wanted: Flags) -> float:
    wanted, count = np.empty(len(is_wanted), np.int32), 0
    for i in range(len(is_wanted)):
        wanted[np.uint64(count)] = values[i]
        count += is_wanted[i]
    return median_of(wanted[:count])
