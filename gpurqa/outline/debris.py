"""Lumps beside a cell on a noisy ground, which a bristle or a halo would otherwise join to it."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from gpurqa.outline.pieces import Bytes, keep_seeded

_LUMP = np.ones((7, 7), np.uint8)  # the least that is more than a bristle
_LEAST_BODY = 20  # pixels across


def wipe_debris(foreground: Bytes, depth: Bytes) -> None:
    """Wipe small lumps that lie apart from one large, convex body, or hang on it by something faint.

    `depth` is how far each pixel stands out from the ground.
    """
    if not _is_stout(*foreground.shape):
        return
    solid = np.zeros(foreground.shape, np.uint8)
    cv2.drawContours(solid, _contours(foreground), -1, 1, cv2.FILLED)
    thick: NDArray[Any] = cv2.morphologyEx(solid, cv2.MORPH_OPEN, _LUMP)
    lumps = sorted(_contours(thick), key=cv2.contourArea)
    if len(lumps) < 2:
        return
    *others, largest = lumps
    area = cv2.contourArea(largest)
    if (
        area < 4 * sum(map(cv2.contourArea, others))
        or area < 0.85 * cv2.contourArea(cv2.convexHull(largest))
        or not _is_stout(*cv2.minAreaRect(largest)[1])
    ):
        return
    body = np.zeros_like(foreground)
    cv2.drawContours(body, [largest], -1, 1, cv2.FILLED)
    attached: NDArray[Any] = cv2.dilate(body, _LUMP, iterations=2) | (depth > depth.max() // 4)
    keep_seeded(attached, body)
    kept = thick.copy()
    keep_seeded(kept, attached)
    foreground[cv2.dilate(thick ^ kept, _LUMP) > kept] = 0


def _is_stout(*sides: float) -> bool:
    """Tell a body from a speck, and from a chain, whose end cells may seem to lie apart."""
    return min(sides) >= max(_LEAST_BODY, max(sides) / 5)


def _contours(binary: Bytes) -> list[NDArray[Any]]:
    return list(cv2.findContours(binary, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0])
