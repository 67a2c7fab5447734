"""The inside of a transparent animal, into which the outline leaks through a gap in its thin wall."""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from gpurqa.outline.pieces import Bytes, keep_object
from gpurqa.outline.trace import Traced

_LEAST_SHARE = 0.06  # of the convex hull; smaller pockets lie between limbs


def seal_pockets(foreground: Bytes, found: Traced) -> bool:
    """Draw a wall round any large pocket that has only narrow mouths. Tell whether there was one."""
    length = len(found.outline)
    if length < 150 or length * length < 70 * found.area:  # too small or too compact to have one
        return False
    hull = cv2.contourArea(cv2.convexHull(found.outline))
    if hull < 1.15 * found.area + 100:
        return False
    radius = min(max(round(math.sqrt(hull) / 11), 2), 8)
    square = np.ones((2 * radius + 1, 2 * radius + 1), np.uint8)
    grown: NDArray[Any] = cv2.dilate(found.mask, square)
    filled = np.zeros_like(grown)
    keep_object(grown, filled)
    cores = filled ^ grown
    if not cv2.countNonZero(cores):
        return False
    closed = cv2.bitwise_and(cv2.dilate(cores, square, iterations=2), cv2.erode(filled, square))
    pockets = cv2.subtract(closed, found.mask)
    walls = cv2.findContours(pockets, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    large = [wall for wall in walls if cv2.contourArea(wall) >= _LEAST_SHARE * hull]
    cv2.drawContours(foreground, large, -1, 1)
    return bool(large)
