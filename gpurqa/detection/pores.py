"""Telling the glowing lip of a filter's pore from the rim of a coccolith."""

import numpy as np
from numpy.typing import NDArray

from gpurqa.detection.conics import Ellipses
from gpurqa.detection.edges import sample
from gpurqa.detection.found import Floats

_RAYS = 32
_RADII = np.linspace(0, 1.5, 31, dtype=np.float32)
_ON_LIP, _AROUND = (_RADII > 0.38) & (_RADII < 0.98), _RADII > 1.28
_SPAN = 2  # of those steps, over which a slope is taken
_IS_INNER, _IS_OUTER = _RADII[:-_SPAN] < 0.88, (_RADII[:-_SPAN] > 0.68) & (_RADII[:-_SPAN] < 1.18)
_MIN_GLOW = 0.15  # of the field's range
_MAX_FALL = 0.4  # of its height: a glow loses no more in one span
_MAX_FALL_IN_A_PIXEL = 0.27  # nor more than this, which a sharp edge of any size exceeds
_MAX_FALL_TO_RISE = 1.2
_MAX_UNEVENNESS = 0.4  # of its height too: the filter round a pore is even, unlike a heap or a coccosphere


def is_glow(field: Floats, ellipses: Ellipses) -> NDArray[np.bool_]:
    """Mark the bright rings that begin abruptly and fade outwards. A coccolith ends at an edge."""
    centres = ellipses.centre[:, None, None]
    rays = ellipses.rims(_RAYS)[0][:, None] - centres
    low, profiles, high = np.percentile(sample(field, centres + _RADII[:, None] * rays), (25, 50, 75), axis=2)
    height = profiles[:, _ON_LIP].max(axis=1) - profiles[:, _AROUND].mean(axis=1)
    slopes = profiles[:, _SPAN:] - profiles[:, :-_SPAN]
    rise, fall = slopes[:, _IS_INNER].max(axis=1), -slopes[:, _IS_OUTER].min(axis=1)
    is_alone = (high - low)[:, _AROUND].mean(axis=1) < _MAX_UNEVENNESS * height
    span_in_pixels = _RADII[_SPAN] * np.sqrt(abs(ellipses.major) * ellipses.minor)
    most = np.minimum(_MAX_FALL, _MAX_FALL_IN_A_PIXEL * span_in_pixels)
    fades = (fall < most * height) & (fall < _MAX_FALL_TO_RISE * rise)
    return np.asarray((height > _MIN_GLOW) & fades & is_alone)
