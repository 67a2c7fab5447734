"""Rectangles of pixels, and the boxes round an image's connected pieces."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

_MAX_BOXES = 256


class Box(NamedTuple):
    """A rectangle of pixels. Right and bottom are exclusive."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def width(self) -> int:
        return self.right - self.left

    @property
    def height(self) -> int:
        return self.bottom - self.top

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    @property
    def transposed(self) -> "Box":
        return Box(self.top, self.left, self.bottom, self.right)

    def grown(self, margin: int) -> "Box":
        left, top = max(self.left - margin, 0), max(self.top - margin, 0)
        return Box(left, top, self.right + margin, self.bottom + margin)

    def gaps(self, other: "Box") -> tuple[int, int]:
        """Give the columns and the rows between two boxes, negative where they overlap."""
        across = max(self.left - other.right, other.left - self.right)
        return across, max(self.top - other.bottom, other.top - self.bottom)


def enclosing(boxes: Iterable[Box]) -> Box:
    """Give the smallest box round some boxes."""
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return Box(min(lefts), min(tops), max(rights), max(bottoms))


def piece_boxes(binary: NDArray[np.bool_] | NDArray[np.uint8]) -> list[Box]:
    """Box an image's pieces. Of very many, only the longest are given, which bounds the work done on them."""
    image: NDArray[Any] = binary.view(np.uint8)
    left, top, width, height = cv2.boundingRect(image)
    if width == 0:
        return []
    stats: NDArray[Any] = cv2.connectedComponentsWithStats(image[top : top + height, left : left + width])[2][
        1:
    ]
    if len(stats) > _MAX_BOXES:
        stats = stats[np.argsort(-stats[:, 2:4].max(axis=1), kind="stable")[:_MAX_BOXES]]
    return [Box(left + x, top + y, left + x + w, top + y + h) for x, y, w, h, _ in stats.tolist()]
