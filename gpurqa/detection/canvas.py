"""The pictures that are made of a field: each object's crop and mask, and the overlay."""

import cv2
import numpy as np
from numpy.typing import NDArray

from gpurqa._core.arrays import Pixels
from gpurqa.detection.found import Found, as_contour
from gpurqa.detection.search import Scene

_MARGIN = 8
_FRINGE = np.ones((5, 5), np.uint8)
# Blue and orange, which most colour-blind people tell apart.
_WHOLE, _COMPLETED = (86, 220, 255), (255, 160, 0)


def cut_out(scene: Scene, found: Found) -> tuple[Pixels, NDArray[np.bool_], int, int]:
    """Give an object's crop and mask, and their top and left in the field.

    Beyond a fringe round the object, the crop is plain background, so that no neighbour is measured with it.
    Where the object leaves the field the crop has no margin, so that it still touches a border.
    """
    mask, top, left = found.mask()
    corner, shape = np.array([top, left]), np.array(scene.is_background.shape)
    before, after = _MARGIN * (corner > 0), _MARGIN * (corner + mask.shape < shape)
    mask = np.pad(mask, np.column_stack([before, after]))
    corner -= before
    start, stop = corner.clip(0), np.minimum(corner + mask.shape, shape)
    view = tuple(map(slice, start, stop))
    within = tuple(map(slice, start - corner, stop - corner))

    pixels, is_background = scene.pixels[view], scene.is_background[view]
    near = cv2.dilate(mask.view(np.uint8), _FRINGE)[within] > 0
    around = is_background & ~near
    crop = np.empty(mask.shape + pixels.shape[2:], pixels.dtype)
    crop[:] = np.median(pixels[around], axis=0) if around.any() else pixels.min()
    crop[within][near] = pixels[near]
    return crop, mask, int(corner[0]), int(corner[1])


def draw_overlay(scene: Scene) -> NDArray[np.uint8]:
    """Draw each object's outline and number on the field, in RGB."""
    low, high = np.percentile(scene.pixels[::4, ::4], (0, 99.99))
    gain = 255 / max(high - low, 16)
    picture: Pixels = cv2.addWeighted(scene.pixels, gain, scene.pixels, 0, -low * gain, dtype=cv2.CV_8U)
    if picture.ndim == 2:
        picture = cv2.cvtColor(picture, cv2.COLOR_GRAY2RGB)
    height, width = picture.shape[:2]
    pen = max(1, round(max(height, width) / 1200))
    for number, found in enumerate(scene.objects, 1):
        colour = _COMPLETED if found.completed else _WHOLE
        points = as_contour(found.outline)
        cv2.polylines(picture, [np.rint(16 * points).astype(np.int32)], True, colour, pen, cv2.LINE_AA, 4)
        x, y = points[points[:, 1].argmin()] - (5 * pen, 3 * pen)
        place = (int(np.clip(x, 0, width - 24 * pen)), int(max(y, 10 * pen)))
        for ink, thickness in (((0, 0, 0), 3 * pen), (colour, pen)):
            cv2.putText(picture, str(number), place, 0, 0.35 * pen, ink, thickness, cv2.LINE_AA)
    return picture
