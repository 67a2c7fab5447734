"""Frames of noise alone, which clipping, a colour filter or JPEG has made lumpy enough to seem an object."""

import math

import cv2
import numpy as np

from gpurqa._core.arrays import Bytes, Pixels
from gpurqa.outline.image_stats import ImageStats, median

_MAX_RANGE, _JPEG_RANGE = 24, 24  # noise spans no more deviations than this, and so many grey levels besides
LUMA_STEP, _COLOUR_STEP = 5, 9  # grey levels by which a coarse JPEG's blocks differ where all is nearly flat
_BLOCK = 8  # pixels a side, over which noise averages out and an object does not
_MAX_COARSE = 0.45  # of the noise's deviation is left in the means of blocks
_USUAL = 75  # the percentile of the deviations that is 1.15 standard deviations of Gaussian noise
_MAX_PEAK, _MAX_CLIPPED_PEAK = 4.5, 8  # times that, for the highest peak of noise
_CLIPPED = 4  # noise whose level is within so many times that of black or white has lost its lower half


def is_only_noise(grey: Bytes, colour: Bytes | None, stats: ImageStats) -> bool:
    """Tell whether no channel has a peak that stands out, or anything broader than noise."""
    span = stats.high - stats.low
    if colour is None:  # the thresholds allow for grey noise, but a JPEG may have kept only traces of it
        return span <= LUMA_STEP
    if span > _MAX_RANGE * stats.grain + _JPEG_RANGE:
        return False
    return _is_noise(grey, LUMA_STEP) and all(_is_noise(each, _COLOUR_STEP) for each in cv2.split(colour))


def _is_noise(channel: Pixels, step: int) -> bool:
    size = [math.ceil(side / _BLOCK) for side in channel.shape[::-1]]
    blocks = cv2.resize(channel, size, interpolation=cv2.INTER_AREA)
    if blocks.std() > max(_MAX_COARSE * cv2.meanStdDev(channel)[1].item(), step / 2):
        return False
    smooth = cv2.boxFilter(channel, cv2.CV_32F, (3, 3), borderType=cv2.BORDER_REFLECT).ravel()
    level = median(smooth)
    heights = np.abs(smooth - level)
    usual = float(np.percentile(heights, _USUAL))
    peak = _MAX_CLIPPED_PEAK if min(level, 255 - level) < _CLIPPED * usual else _MAX_PEAK
    return bool(heights.max() <= peak * usual + step)
