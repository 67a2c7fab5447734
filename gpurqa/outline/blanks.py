"""Empty frames: smooth light and noise, which clipping, a colour filter or JPEG may have made lumpy."""

import math
from functools import lru_cache

import cv2
import numpy as np
from numpy.polynomial.legendre import legvander

from gpurqa._core.arrays import Bytes, Pixels
from gpurqa.outline.image_stats import ImageStats, border

_MAX_RANGE, _JPEG_RANGE = 30, 24  # an empty frame spans so many deviations of its border, and levels more
LUMA_STEP, _COLOUR_STEP = 5, 9  # grey levels by which a coarse JPEG's blocks differ where all is nearly flat
_MIN_GREY_FRAME = 64 * 64  # pixels: in fewer, a few faint streaks cannot be told from clipped noise
_GLANCE = 32  # samples along each side, which are enough to show nearly any object
_DEGREE, _PIXELS_PER_DEGREE = 6, 8  # of the light's polynomial along each side: its most, and what each needs
_MIN_CORNER = 0.2  # of the brightest light reaches every part of a frame
_MAX_NOISE = 20  # its standard deviation in grey levels, once smoothed
_GRAIN = 5  # pixels beyond which smoothed noise is no longer alike
_MAX_LIKENESS = 0.2  # the correlation at that distance
_MAX_PEAK, _MAX_CLIPPED_PEAK = 5.2, 9  # standard deviations, for the highest peak of noise
_CLIPPED = 4  # noise whose level is within so many deviations of black or white has lost its lower half
_RIPPLE = 0.12  # of a JPEG's step: the standard deviation of the patterns that rounding leaves


def is_empty(grey: Bytes, colour: Bytes | None, stats: ImageStats) -> bool:
    """Tell whether every channel is smooth light, with nothing higher or broader on it than noise."""
    span = stats.high - stats.low
    if span > _MAX_RANGE * stats.noise + _JPEG_RANGE:
        return False
    if colour is None and (span <= LUMA_STEP or not stats.noise or grey.size < _MIN_GREY_FRAME):
        return span <= LUMA_STEP
    degrees = [min(side // _PIXELS_PER_DEGREE, _DEGREE) for side in grey.shape]
    if min(grey.shape) > _GLANCE:
        glance = cv2.resize(grey, (_GLANCE, _GLANCE)).astype(np.float32)
        if not _is_noise(glance, degrees, LUMA_STEP, math.ceil(_GRAIN * _GLANCE / min(grey.shape))):
            return False
    tints = () if colour is None else cv2.split(colour)
    return _is_noise(_smoothed(grey), degrees, LUMA_STEP, _GRAIN) and all(
        _is_noise(_smoothed(tint), degrees, _COLOUR_STEP, _GRAIN) for tint in tints
    )


def _smoothed(channel: Pixels) -> Pixels:
    return cv2.boxFilter(channel, cv2.CV_32F, (3, 3), borderType=cv2.BORDER_REFLECT)


def _is_noise(values: Pixels, degrees: list[int], step: int, grain: int) -> bool:
    down, across = map(_polynomials, values.shape, degrees)
    light = down @ (down.T @ values @ across) @ across.T
    rest = values - light
    deviation = _rms(rest)
    dimmest, brightest, _, _ = cv2.minMaxLoc(light)
    is_clipped = min(dimmest, 255 - brightest) < _CLIPPED * deviation
    peak = _MAX_CLIPPED_PEAK if is_clipped else _MAX_PEAK
    if deviation > _MAX_NOISE or cv2.norm(rest, cv2.NORM_INF) > peak * deviation + step:
        return False
    if _likeness(rest, grain) > _MAX_LIKENESS * deviation**2 + (_RIPPLE * step) ** 2:
        return False
    # A blurred object is smooth too. But a lens neither darkens the middle nor leaves the corners black.
    slack = deviation + step
    middle = light[len(light) // 2, light.shape[1] // 2]
    return bool(middle > border(light).mean() - slack and dimmest > _MIN_CORNER * brightest - slack)


def _rms(values: Pixels) -> float:
    return float(cv2.norm(values) / values.size**0.5)


def _likeness(rest: Pixels, distance: int) -> float:
    """Give the covariance of pixels that lie some distance apart, down or across, whichever is greater."""
    pairs = ((each[distance:], each[:-distance]) for each in (rest, rest.T) if len(each) > distance)
    return max((float(np.einsum("ij,ij", one, other)) / one.size for one, other in pairs), default=0)


@lru_cache(maxsize=16)
def _polynomials(size: int, degree: int) -> Pixels:
    """Give orthonormal polynomials along a side of so many pixels."""
    terms = legvander(np.linspace(-1, 1, size), degree)
    return np.linalg.qr(terms)[0].astype(np.float32)
