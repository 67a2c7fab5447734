"""What a search of a field gives."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Points = NDArray[np.complex64]
"""Positions or directions as x + iy, where whole numbers are the centres of pixels."""

MIN_GAP, MIN_GAP_PIXELS = 0.06, 12
"""An object is flagged as completed if its outline has no edge for more than this share and this length.
A neighbour that only touches it hides less."""


@dataclass(frozen=True)
class Found:
    """One object of a field."""

    kind: str
    """One of ellipse, hammer and plate."""
    outline: Points
    """A polygon round the whole of it, with any part that was completed. It may leave the field."""
    seen: float
    """The share of the outline that lies on an edge."""
    completed: bool
    """Whether a stretch of the outline is inferred, as it is hidden, broken off or out of view."""

    @classmethod
    def along(cls, kind: str, outline: Points, on_edge: NDArray[np.bool_]) -> Self:
        """Describe an outline, given which of some evenly spaced points round it lie on an edge."""
        marks = np.flatnonzero(on_edge)
        gap = np.diff(marks, append=marks[0] + len(on_edge)).max() - 1 if len(marks) else len(on_edge)
        least = max(MIN_GAP, MIN_GAP_PIXELS / cv2.arcLength(as_contour(outline), True))
        return cls(kind, outline, float(on_edge.mean()), bool(gap > least * len(on_edge)))

    @property
    def length(self) -> float:
        """The diameter of the least circle round it."""
        return 2 * cv2.minEnclosingCircle(as_contour(self.outline))[1]

    def mask(self) -> tuple[NDArray[np.bool_], int, int]:
        """Give the pixels within the outline, in their bounding box, with its top and left."""
        from skimage.draw import polygon

        top, left = int(np.floor(self.outline.imag.min())), int(np.floor(self.outline.real.min()))
        rows, columns = polygon(self.outline.imag - top, self.outline.real - left)
        mask = np.zeros((np.ptp(rows) + 1, np.ptp(columns) + 1), bool)
        mask[rows - rows.min(), columns - columns.min()] = True
        return mask, top + int(rows.min()), left + int(columns.min())


def as_points(contour: NDArray[np.generic]) -> Points:
    """Convert one of OpenCV's contours."""
    return contour.astype(np.float32).view(np.complex64).ravel()


def as_contour(points: Points) -> Floats:
    """Undo `as_points`."""
    return np.ascontiguousarray(points, np.complex64).view(np.float32).reshape(-1, 2)


def paint(canvas: NDArray[np.uint8], outline: Points, value: int) -> None:
    """Fill a polygon."""
    cv2.fillPoly(canvas, [np.rint(as_contour(outline)).astype(np.int32)], (value,))
