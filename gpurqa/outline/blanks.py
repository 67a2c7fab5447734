"""Frames of noise alone, which clipping, a colour filter or JPEG has made lumpy enough to seem an object."""

import math

import cv2
import numpy as np

from gpurqa._core.arrays import Bytes
from gpurqa.outline.image_stats import ImageStats

_MAX_RANGE, _JPEG_RANGE = 24, 24  # noise spans no more deviations than this, and so many grey levels besides
_LUMA_STEP, _COLOUR_STEP = 5, 9  # grey levels by which a coarse JPEG's blocks differ where all is nearly flat
_BLOCK = 8  # pixels a side, over which noise averages out and an object does not
_MAX_COARSE = 0.45  # of the noise's deviation is left in the means of blocks
_USUAL = 90  # the percentile of the deviations that is 1.6 standard deviations of Gaussian noise
_MAX_PEAK, _MAX_CLIPPED_PEAK = 3.5, 7  # times that, for the highest peak of noise
_CLIPPED = 2  # noise whose mean is within so many deviations of black or white has lost its lower half


def is_only_noise(grey: Bytes, colour: Bytes, stats: ImageStats) -> bool:
    """Tell whether neither luma nor any channel has a peak that stands out, or anything broader than noise."""
    if stats.high - stats.low > _MAX_RANGE * stats.grain + _JPEG_RANGE:
        return False
    return _is_noise(grey, _LUMA_STEP) and all(_is_noise(each, _COLOUR_STEP) for each in cv2.split(colour))


def _is_noise(channel: Bytes, step: int) -> bool:
    mean, deviation = (each.item() for each in cv2.meanStdDev(channel))
    size = [math.ceil(side / _BLOCK) for side in channel.shape[::-1]]
    if cv2.resize(channel, size, interpolation=cv2.INTER_AREA).std() > max(_MAX_COARSE * deviation, step / 2):
        return False
    heights = np.abs(cv2.boxFilter(channel, cv2.CV_32F, (3, 3), borderType=cv2.BORDER_REFLECT) - mean)
    peak = _MAX_CLIPPED_PEAK if min(mean, 255 - mean) < _CLIPPED * deviation else _MAX_PEAK
    return bool(heights.max() <= peak * np.percentile(heights, _USUAL) + step)
