"""Choosing among ellipses that lie within one another: rings, shields and coccospheres."""

import numpy as np
import scipy
from numpy.typing import NDArray

from gpurqa.detection.conics import Ellipses
from gpurqa.detection.found import Floats

_WITHIN = 1.2  # of an ellipse's radius: a smaller one that reaches no further lies on it
_CONCENTRIC = 0.3  # of a shield's radius: an ellipse whose centre is nearer than this is its ring
_SMALLEST_TILE = 0.35  # the least radius of a coccolith, as a share of its coccosphere's
_TILE_SCORE = 0.33
_SAME_SIZE = 0.85  # the least ratio of the radii of two fits to one rim
_CLEAR_LEAD = 0.2  # in score, by which one of two nested ellipses rules out the other


def choose_shields(ellipses: Ellipses, scores: Floats, least: float) -> NDArray[np.bool_]:
    """Choose those above the least score, without the rings within shields or the coccospheres round them."""
    places = np.column_stack([ellipses.centre.real, ellipses.centre.imag])
    radii = np.sqrt(abs(ellipses.major) * ellipses.minor)
    nearby = scipy.spatial.KDTree(places).query_ball_point(places, radii)
    is_kept = scores > least
    for outer in np.argsort(-radii, kind="stable"):
        if not is_kept[outer]:
            continue
        near = np.array(nearby[outer])
        inner = near[(radii[near] <= radii[outer]) & (near != outer)]
        offsets = ellipses.take([outer]).radii(ellipses.centre[inner])[0]
        sizes = radii[inner] / radii[outer]
        leads = scores[inner] - scores[outer]
        is_within, is_concentric = offsets + sizes < _WITHIN, offsets < _CONCENTRIC
        is_tile = is_within & ~is_concentric & (sizes > _SMALLEST_TILE) & (scores[inner] > _TILE_SCORE)
        is_better = is_concentric & is_kept[inner] & (leads > np.where(sizes > _SAME_SIZE, 0, _CLEAR_LEAD))
        if is_tile.sum() >= 2 or is_better.any():
            is_kept[outer] = False
        else:
            is_kept[inner[is_concentric | (is_within & (leads < 0))]] = False
    return is_kept
