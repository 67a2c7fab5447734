"""The default segmentation: a method for each kind of ground, chosen from the image itself."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from gpurqa.outline.mend import mend
from gpurqa.outline.noisy import Relief, leading_side, noisy_foreground, relief
from gpurqa.outline.pieces import Bytes
from gpurqa.outline.plain import is_plain, plain_foreground
from gpurqa.outline.rim import rim_foreground
from gpurqa.outline.survey import Survey, border

_MIN_CROP = 24  # pixels a side, below which a rim cannot be told from chance


def find_foreground(grey: Bytes, colour: Bytes | None, seen: Survey, side: int) -> Bytes:
    """Give an image of 0 and 1. The object is brighter than the ground (`side` 1), darker (-1) or either (0)."""
    if not is_plain(seen):
        seen = _past_object(grey, seen)
    if is_plain(seen):
        foreground = plain_foreground(grey, colour, seen, side)
    else:
        found = relief(grey)
        if _is_mottled_crop(grey, found.sigma):
            inside = rim_foreground(grey if colour is None else colour, side or leading_side(found))
            if inside is not None:
                return inside
        if colour is not None:  # a channel may show an object that luma hides
            tinted = max(map(relief, cv2.split(colour)), key=_clarity)
            found = tinted if _clarity(tinted) > 1.5 * _clarity(found) else found
        foreground = noisy_foreground(found, side)
    mend(foreground)
    return foreground


def _past_object(grey: Bytes, seen: Survey) -> Survey:
    """Correct a survey that took an object along most of the border for the noise of a pure black or white ground."""
    if seen.noise > 6:
        for tone in (0, 255):
            if tone in (seen.low, seen.high):
                pure = cv2.erode(
                    cv2.inRange(grey, np.array(tone - 3.0), np.array(tone + 3.0)), np.ones((7, 7), np.uint8)
                )
                if np.count_nonzero(border(pure)) > 0.1 * 2 * sum(grey.shape):
                    return seen._replace(ground=float(tone), noise=0.0)
    return seen


def _is_mottled_crop(grey: Bytes, sigma: float) -> bool:
    """Tell whether a frame is squarish, and its border varies more than its pixel noise explains."""
    if min(grey.shape) < max(_MIN_CROP, max(grey.shape) / 2.5):
        return False
    ring: NDArray[Any] = border(grey[2:-2, 2:-2])
    return bool(sigma > 1.6 * (np.median(np.abs(np.diff(ring.astype(np.int16)))) + 0.5))


def _clarity(found: Relief) -> float:
    return max(int(found.brighter.max()), int(found.darker.max())) / found.sigma
