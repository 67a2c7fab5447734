"""An object's size in µm."""

import math

import cv2
import numpy as np

from gpurqa.outline.shape import Shape


def sizes(shape: Shape, pixel_size_um: float) -> tuple[float, float, float, float, float]:
    """Give the values of `schema.SIZES`.

    The axes are those of the ellipse with the object's area and the elongation of its second moments.
    The biovolume is that of this ellipse, turned about its major axis.
    """
    moments = cv2.moments(shape.mask.view(np.uint8), binaryImage=True)
    # A pixel is a square, whose own variance of 1/12 keeps a line of pixels from having no width.
    mean = (moments["mu20"] + moments["mu02"]) / (2 * shape.area) + 1 / 12
    spread = math.hypot((moments["mu20"] - moments["mu02"]) / 2, moments["mu11"]) / shape.area
    stretch = ((mean + spread) / (mean - spread)) ** 0.25
    area = shape.area * pixel_size_um**2
    diameter = 2 * math.sqrt(area / math.pi)
    major, minor = diameter * stretch, diameter / stretch
    return area, major, minor, diameter, math.pi / 6 * major * minor**2
