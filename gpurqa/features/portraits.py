"""What the network of the set `deep` is shown of an object, as far as the host prepares it.

A portrait is the object alone, bright on black, at a standard contrast, and laid along its own axes. So it
does not depend on the background, the lamp or the way that the object lay. The host cuts the object out and
says where the portrait's frame lies; the device turns and resizes it.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from gpurqa._core.arrays import Bytes, Flags
from gpurqa._core.jit import jit
from gpurqa.features.image_sets import light
from gpurqa.features.lanes import Image
from gpurqa.features.patch import Octave, Pose, make_patch
from gpurqa.features.planes import MARGIN, cut_out
from gpurqa.outline import Shape

HEIGHT, WIDTH = 96, 160
MAX_DIAGONAL = 200
"""A larger object is first reduced to a box with this diagonal, which also bounds what is copied to a GPU."""
CONTRAST = 0.5
"""The root mean square of a portrait's grey over the object."""
LEAST_CONTRAST = 0.01
"""A fainter object is not brought up in full."""
SPARE_PIXELS, SPARE_SHARE = 4, 0.05
"""The room that is left round the object."""


class Cutout(NamedTuple):
    """An object without its background, and where its portrait lies."""

    planes: NDArray[np.float32]
    """One for a grey picture, or red, green and blue."""
    frame: NDArray[np.float64]
    """Rows x and y, in pixels. The columns lead from the portrait's centre to its right edge and to its lower
    edge, and from the planes' centre to the portrait's."""


def cutout_of(shape: Shape) -> Cutout:
    """Cut out an object with all its pieces."""
    full_light = light(shape)
    whole = cut_out(shape.bright, shape.mask, shape.foreground, float(shape.background), full_light)
    contrast, region, scale, pose = _reduce(*whole)
    frame, strength = _framing(contrast, region, pose)
    planes = contrast[None]
    if shape.colour is not None:
        # The contrast is free of shading, so the picture adds only its hue.
        hue = _hue(shape.colour, shape.mask | shape.foreground, region.shape, scale)
        planes = planes + hue * region * np.float32(shape.white / 255 / full_light)
    return Cutout(planes * np.float32(CONTRAST / max(strength, LEAST_CONTRAST)), frame)


def _hue(colour: Bytes, is_object: Flags, size: tuple[int, ...], scale: float) -> NDArray[np.float32]:
    """Give how far red, green and blue depart from the background's colour, grey aside, on reduced planes."""
    left, top, box_width, box_height = cv2.boundingRect(is_object.view(np.uint8))
    height, width = size
    to_picture = [
        [scale, 0, left + (box_width - 1) / 2 - scale * (width - 1) / 2],
        [0, scale, top + (box_height - 1) / 2 - scale * (height - 1) / 2],
    ]
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    sampled = cv2.warpAffine(colour, np.array(to_picture), (width, height), None, flags, cv2.BORDER_REPLICATE)
    background = cv2.mean(colour, np.logical_not(is_object).view(np.uint8))
    planes = np.array(cv2.split(sampled), np.float32) - np.array(background, np.float32)[:3, None, None]
    return np.asarray(planes - planes.mean(axis=0))


@jit
def _reduce(contrast: Image, region: Image) -> tuple[Image, Image, float, Pose]:
    height, width = region.shape
    scale = max(1.0, math.hypot(height - 2 * MARGIN, width - 2 * MARGIN) / MAX_DIAGONAL)
    patch = make_patch(Octave(contrast, region, 1.0, 1), scale)
    return patch.contrast, patch.region, scale, patch.pose


@jit
def _framing(contrast: Image, region: Image, pose: Pose) -> tuple[NDArray[np.float64], float]:
    """Give `Cutout.frame`, and the root mean square of the object's contrast."""
    height, width = region.shape
    first = top = math.inf
    last = bottom = -math.inf
    squares, count = 0.0, 0
    for row in range(height):
        for column in range(width):
            if region[row, column]:
                x, y = column - (width - 1) / 2, row - (height - 1) / 2
                along, across = x * pose.along_x + y * pose.along_y, x * pose.across_x + y * pose.across_y
                first, last = min(first, along), max(last, along)
                top, bottom = min(top, across), max(bottom, across)
                squares, count = squares + contrast[row, column] ** 2, count + 1
    step_along = (last - first + SPARE_PIXELS) * (1 + SPARE_SHARE) / WIDTH
    step_across = (bottom - top + SPARE_PIXELS) * (1 + SPARE_SHARE) / HEIGHT
    # The side with room to spare is stretched half of the way to full, which shows a thin object better.
    widest = max(step_along, step_across)
    reach_along = math.sqrt(widest * step_along) * WIDTH / 2
    reach_across = math.sqrt(widest * step_across) * HEIGHT / 2
    along, across = (first + last) / 2, (top + bottom) / 2
    frame = np.empty((2, 3))
    for axis, (on_major, on_minor) in enumerate(
        ((pose.along_x, pose.across_x), (pose.along_y, pose.across_y))
    ):
        frame[axis, 0], frame[axis, 1] = on_major * reach_along, on_minor * reach_across
        frame[axis, 2] = on_major * along + on_minor * across
    return frame, math.sqrt(squares / count)
