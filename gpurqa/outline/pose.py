"""One standard pose for an image, however it was turned or mirrored.

Ties and rounding make some steps depend on the order in which pixels are read. Done in this pose, they give
the same object from all eight ways of laying an image down.
"""

from typing import NamedTuple

import cv2
import numpy as np

from gpurqa._core.arrays import Bytes, Pixels
from gpurqa._core.jit import jit

_FLIP_CODES = {(True, False): 1, (False, True): 0, (True, True): -1}  # OpenCV's, by mirrored and upside down


class Orientation(NamedTuple):
    """What makes an image no taller than it is wide, with most of its contrast to the top left."""

    is_mirrored: bool
    is_upside_down: bool
    is_transposed: bool

    def apply(self, image: Pixels) -> Pixels:
        """Put an image in the standard pose. The result may be the image itself."""
        image = self._flipped(image)
        return cv2.transpose(image) if self.is_transposed else image

    def undo(self, image: Pixels) -> Pixels:
        """Lay an image in the standard pose as the original lay."""
        return self._flipped(cv2.transpose(image) if self.is_transposed else image)

    def _flipped(self, image: Pixels) -> Pixels:
        code = _FLIP_CODES.get(self[:2])
        return image if code is None else cv2.flip(image, code)


def pose_of(grey: Bytes, background: float) -> Orientation:
    """Find the pose from where an image differs from its background."""
    rightwards, downwards = _moments(grey, round(2 * background))
    height, width = grey.shape
    return Orientation(rightwards > 0, downwards > 0, (height, abs(downwards)) > (width, abs(rightwards)))


@jit
def _moments(grey: Bytes, twice_background: int) -> tuple[int, int]:
    """Give the first moments of the contrast about the frame's middle, as whole numbers."""
    height, width = grey.shape
    columns = np.zeros(width, np.uint32)
    level = np.int32(twice_background)
    rightwards = downwards = 0
    for y in range(height):
        row = np.uint32(0)
        for x in range(width):
            contrast = np.uint32(abs(np.int32(2 * np.int32(grey[y, x]) - level)))
            columns[x] += contrast
            row = np.uint32(row + contrast)
        downwards += (2 * y + 1 - height) * np.int64(row)
    for x in range(width):
        rightwards += (2 * x + 1 - width) * np.int64(columns[x])
    return rightwards, downwards
