"""Scenes of many separate organisms, which no single row can describe.

A colony or a broken animal is in many pieces too. But those lie close together, or else one of them spans
much of the frame, which was cropped round it.
"""

import cv2
import numpy as np

from gpurqa._core.arrays import Bytes, Pixels
from gpurqa._core.errors import Status, Unmeasurable
from gpurqa._core.jit import jit
from gpurqa.outline.pieces import EIGHT, ONE, SIZE, label

_MIN_FRAME = 100 * 100  # pixels
_MIN_AREA = 12  # pixels in an organism
_MIN_CROWD = 6  # organisms
_MIN_OTHERS = 0.2  # of the foreground lies outside its largest piece, unless the rest is mere dirt
_NEAR = np.ones((7, 7), np.uint8)  # pieces that touch when grown by this are one organism
_MAX_SPAN = 0.45  # of the frame's width and of its height, for the largest organism
_MIN_SWARM, _MAX_SWARM_SHARE = 200, 0.25  # so many pieces, none with more than this share, are a crowd anyhow


def refuse_crowd(foreground: Bytes) -> None:
    """Raise `Unmeasurable` if a foreground, whose pieces have not been joined, is that of a crowd."""
    if foreground.size < _MIN_FRAME:
        return
    count, largest, total = _count_pieces(foreground)
    if count < _MIN_CROWD or total - largest < _MIN_OTHERS * total:
        return
    is_swarm = count >= _MIN_SWARM and largest < _MAX_SWARM_SHARE * total
    if is_swarm or (count := _count_scattered(foreground)) >= _MIN_CROWD:
        raise Unmeasurable(
            Status.CROWDED,
            f"the image holds about {count:,} separate objects; give `frames=True` for a row for each",
        )


def _count_scattered(foreground: Bytes) -> int:
    """Count the organisms that lie well apart. Gives 1 if the frame is a crop of the largest."""
    labels: Pixels
    boxes: Pixels
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(cv2.dilate(foreground, _NEAR))
    areas = np.bincount(labels[foreground.view(np.bool_)])
    _, _, width, height, _ = boxes[areas.argmax()]
    if max(height / len(foreground), width / foreground.shape[1]) > _MAX_SPAN:
        return 1
    return int(np.count_nonzero(areas >= _MIN_AREA))


@jit
def _count_pieces(foreground: Bytes) -> tuple[int, int, int]:
    """Give the number of pieces that are more than specks, and the area of the largest and of them all."""
    count = largest = total = 0
    for area in label(foreground, ONE, EIGHT)[:, SIZE]:
        if area >= _MIN_AREA:
            count, largest, total = count + 1, max(largest, area), total + area
    return count, largest, total
