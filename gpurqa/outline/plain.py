"""The foreground on a plain background: white, black or any even tone with little noise."""

import cv2
import numpy as np

from gpurqa._core.arrays import Bytes
from gpurqa._core.jit import inner, jit
from gpurqa.outline.filters import framed, unframed
from gpurqa.outline.image_stats import ImageStats, border, image_stats, median

_FAINT = 9  # grey levels: fainter than this beside a strong object is compression noise
_HALO = 0.08  # of the object's peak: fainter than this is its blur or glow
_SHOULDER = 5  # a pixel this many times fainter than a neighbour is that neighbour's fringe
_CLIPPED = 6  # a background this near to black or white is cut off there
_ROOM = 32  # a background this near to black or white has nothing but overshoot beyond it
_MAX_NOISE, _MAX_END_NOISE = 1, 3.1  # grey levels, on a plain background and on one within that room
_MIN_NOISE = 0.5  # grey levels, which rounding makes
_MIN_TINT = 8  # deviations of noise by which a tint must exceed what is faint
_DIM = 3  # a dim object reaches down to its peak over this
_CLEAR, _ROUNDING = 3, 1  # a pixel stands out by so many deviations of noise, and grey levels besides
_MIN_PEAK, _MIN_PEAK_LEVELS = 3.5, 3  # and so does the object's peak
_MARGIN = np.int64(2)  # pixels that closing a crack reaches
_WINDOW = 9  # pixels: one and its neighbours
_SUPPORT = 3.3  # of which so many must stand out, on the whole


def is_plain(stats: ImageStats) -> bool:
    """Tell whether a fixed background level will do."""
    return stats.noise < (
        _MAX_END_NOISE if min(stats.background, 255 - stats.background) < _ROOM else _MAX_NOISE
    )


def plain_foreground(grey: Bytes, colour: Bytes | None, stats: ImageStats, side: int) -> Bytes:
    """Mark what differs from the background: what is brighter (`side` 1), darker (-1) or either (0)."""
    above, below = stats.high - stats.background, stats.background - stats.low
    if side == 0 and stats.background < _ROOM and above > below:
        side = 1
    elif side == 0 and stats.background > 255 - _ROOM and below > above:
        side = -1
    # Black and white hide their noise. A background just short of them shows it, and what is half as faint.
    clipped = min(stats.background, 255 - stats.background) < _CLIPPED
    share = 0.5 if side and not clipped else 1.0
    if colour is not None:
        distance = _colour_distance(colour, side)
        tinted = image_stats(distance)
        if tinted.high > _FAINT + _MIN_TINT * stats.noise:  # or else it is noise, which luma averages away
            grey, stats, side = distance, tinted, 1
    darker = int(stats.background) if side <= 0 else 0
    brighter = int(stats.background + 0.5) if side >= 0 else 255
    noise = stats.noise if clipped else max(stats.noise, _MIN_NOISE)
    return _threshold(grey, darker, brighter, noise, share)


def _colour_distance(colour: Bytes, side: int) -> Bytes:
    """Give the greatest difference from the background in any channel: yellow on white has little luma."""
    distance = np.zeros(colour.shape[:2], np.uint8)
    for channel in cv2.split(colour):
        background = np.full_like(channel, round(median(border(channel))))
        if side == 0:
            cv2.absdiff(channel, background, channel)
        else:
            cv2.subtract(*((channel, background) if side > 0 else (background, channel)), channel)
        cv2.max(distance, channel, distance)
    return distance


@jit
def _threshold(grey: Bytes, darker: int, brighter: int, noise: float, share: float) -> Bytes:
    """Mark pixels that stand out and that their neighbours bear out, then close one- and two-pixel cracks.

    A pixel needs only `share` of the usual contrast, if its neighbours give the usual support.
    """
    canvas = framed(grey, _MARGIN, np.int64(darker))
    depths, stride = canvas.reshape(canvas.size), canvas.shape[1]
    floor, ceiling = np.uint8(darker), np.uint8(brighter)
    for i in range(len(depths)):
        under = np.uint8(floor - depths[i]) if depths[i] < floor else np.uint8(0)
        depths[i] = np.uint8(depths[i] - ceiling) if depths[i] > ceiling else under

    # Each pass reads a pixel's neighbours afresh, which spares a large image any further work images.
    first, count = stride + 1, canvas.size - 2 * stride - 2
    peak = np.uint16(0)
    for i in range(count):
        peak = max(peak, _sum(depths, first + i, stride))
    strength = float(peak) / _WINDOW

    above_noise = _CLEAR * noise + _ROUNDING
    level = max(min(strength / _DIM, _FAINT), _HALO * strength, above_noise)
    support = np.uint16(_SUPPORT * level)
    has_object = strength > _MIN_PEAK * noise + _MIN_PEAK_LEVELS
    least = np.uint8(min(max(share * level, above_noise), 255) if has_object else 255)
    result = np.zeros(canvas.shape, np.uint8)
    marked, is_clear = result.reshape(canvas.size), depths
    for i in range(count):
        at = first + i
        here = depths[np.uint64(at)]
        marked[np.uint64(at)] = (
            (here > least)
            & (_sum(depths, at, stride) > support)
            & (np.uint16(here * _SHOULDER) > _greatest(depths, at, stride))
        )
    for i in range(count):
        is_clear[np.uint64(first + i)] = _greatest(marked, first + i, stride) == 0
    for i in range(count):
        marked[np.uint64(first + i)] = _greatest(is_clear, first + i, stride) == 0
    return unframed(result, _MARGIN)


@inner
def _sum(image: Bytes, at: int, stride: int) -> np.uint16:
    total = np.uint16(0)
    for dy in range(-1, 2):
        for dx in range(-1, 2):
            total = np.uint16(total + image[np.uint64(at + dy * stride + dx)])
    return total


@inner
def _greatest(image: Bytes, at: int, stride: int) -> np.uint8:
    greatest = np.uint8(0)
    for dy in range(-1, 2):
        for dx in range(-1, 2):
            greatest = max(greatest, image[np.uint64(at + dy * stride + dx)])
    return greatest
