"""The bare filter between a field's particles."""

from typing import NamedTuple

import cv2
import numpy as np
import scipy
from numpy.typing import NDArray

from gpurqa.detection.found import Floats

_CELLS = 96  # samples along the field's longer side
_FIRST_PERCENTILE, _ROUNDS = 25, 4  # the first guess at the substrate, and how often it is bettered
_CALM_PERCENT, _CALM_IN_DEVIATIONS = 30, 0.4  # so many cells lie within this of the level, even in a crowd
_LEAST_SPREAD = 1e-3
_BARE, _RAISED, _CLEARLY_RAISED = 3, 4, 5  # in standard deviations
_FOOT = 0.3  # of the particles' usual height: they begin no lower than this


class Substrate(NamedTuple):
    """What the particles of a field lie on."""

    grey: Floats
    """Its slowly changing grey, under the particles too."""
    margin: float
    """How much brighter than that a particle is, at least."""
    is_bare: NDArray[np.bool_]


def find_background(field: Floats) -> Substrate:
    """Find the background of a field whose range is 0 to 1."""
    grey = cv2.GaussianBlur(field, (0, 0), 1)
    stride = max(1, max(grey.shape) // _CELLS)
    cells = grey[stride // 2 :: stride, stride // 2 :: stride] if min(grey.shape) > stride else grey
    level = scipy.ndimage.percentile_filter(cells, _FIRST_PERCENTILE, size=_CELLS // 5, mode="reflect")
    for _ in range(_ROUNDS):
        spread = max(
            float(np.percentile(abs(cells - level), _CALM_PERCENT)) / _CALM_IN_DEVIATIONS, _LEAST_SPREAD
        )
        is_background = (abs(cells - level) < _BARE * spread).astype(np.float32) + np.float32(1e-5)
        total, weight = (
            cv2.GaussianBlur(each, (0, 0), _CELLS / 24) for each in (cells * is_background, is_background)
        )
        level = total / weight
    height = cells - level
    raised = height[height > _CLEARLY_RAISED * spread]
    margin = max(_RAISED * spread, _FOOT * float(np.median(raised)) if len(raised) else np.inf)
    background = np.asarray(cv2.resize(level, grey.shape[::-1], interpolation=cv2.INTER_LINEAR), np.float32)
    return Substrate(background, margin, grey <= background + np.float32(margin))
