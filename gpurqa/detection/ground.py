"""The ground that the particles lie on, and which pixels stand above it."""

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from gpurqa.detection.found import Floats

_CELLS = 96  # samples along the field's longer side


def find_ground(grey: Floats) -> tuple[Floats, NDArray[np.uint8]]:
    """Give the ground's slowly changing grey at every pixel of a smoothed field, and a mask of particles."""
    stride = max(1, max(grey.shape) // _CELLS)
    cells = grey[stride // 2 :: stride, stride // 2 :: stride] if min(grey.shape) > stride else grey
    level = ndimage.percentile_filter(cells, 25, size=_CELLS // 5, mode="reflect")
    for _ in range(4):
        spread = max(2.5 * float(np.percentile(abs(cells - level), 30)), 1e-3)
        is_ground = (abs(cells - level) < 3 * spread).astype(np.float32) + np.float32(1e-5)
        total, weight = (
            cv2.GaussianBlur(each, (0, 0), _CELLS / 24) for each in (cells * is_ground, is_ground)
        )
        level = total / weight
    height = cells - level
    raised = height[height > 5 * spread]
    least = max(4 * spread, 0.3 * float(np.median(raised)) if len(raised) else np.inf)
    ground = np.asarray(cv2.resize(level, grey.shape[::-1], interpolation=cv2.INTER_LINEAR), np.float32)
    return ground, (grey > ground + np.float32(least)).view(np.uint8)
