"""The line within which an object's sizes are measured, for drawing beside its outline."""

import cv2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from gpurqa._core.arrays import Floats
from gpurqa.outline import Shape, size_mask

_COLOUR = "#00B7FF"  # seen on black, white and grey alike


def size_edges(shape: Shape) -> list[Floats]:
    """Give the (x, y) round each piece that is measured. There are none where that is the outline itself."""
    if shape.mask_is_exact:
        return []
    contours = cv2.findContours(size_mask(shape).view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    return [contour[:, 0].astype(np.float64) for contour in contours]


def draw_size_edges(axes: Axes, edges: list[Floats]) -> None:
    """Draw the edges as thin closed lines."""
    axes.add_collection(
        PolyCollection(edges, facecolors="none", edgecolors=_COLOUR, linewidths=0.5, zorder=3)
    )
