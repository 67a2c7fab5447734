"""Pixels to a `Shape`."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from gpurqa.errors import Status, Unmeasurable
from gpurqa.outline.grey import as_image, as_mask, as_picture
from gpurqa.outline.options import Segmentation
from gpurqa.outline.shape import Shape
from gpurqa.outline.trace import trace

_DEFAULT = Segmentation()


def find_shape(
    pixels: ArrayLike, segmentation: Segmentation = _DEFAULT, mask: ArrayLike | None = None
) -> Shape:
    """Find an image's object."""
    image = as_image(pixels)
    grey, white, _, _ = as_picture(image)
    ground = float(np.median(np.concatenate([grey[0], grey[-1], grey[1:-1, 0], grey[1:-1, -1]])))
    if mask is None:
        foreground = (np.abs(grey - ground) > white / 20).view(np.uint8)
    else:
        foreground = as_mask(mask)
        if foreground.shape != grey.shape:
            raise Unmeasurable(Status.BAD_MASK, "the mask is of another size")
    found = trace(foreground)
    if ground > cv2.mean(grey, found.mask)[0]:
        grey, ground = white - grey, white - ground
    return Shape(image, grey, white, ground, found.mask.view(bool), foreground.view(bool), *found[1:])
