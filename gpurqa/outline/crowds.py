"""Scenes of many separate organisms, which no single row can describe.

A colony or a broken animal is in many pieces too. But those lie close together, or else one of them spans
much of the frame, which was cropped round it. Where objects are heaped up no pieces can be counted, but such
a scene goes on beyond the frame, whereas a vignette has some background round its object.
"""

import cv2
import numpy as np

from gpurqa._core.arrays import Bytes, Pixels
from gpurqa._core.errors import Status, Unmeasurable
from gpurqa.outline.image_stats import border
from gpurqa.outline.repairs import MIN_ORGANISM, PieceCounts

_MIN_FRAME = 100 * 100  # pixels
_MIN_CROWD = 6  # organisms
_MIN_OTHERS = 0.2  # of the foreground lies outside its largest piece, unless the rest is mere dirt
_NEAR = np.ones((7, 7), np.uint8)  # pieces that touch when grown by this are one organism
_MAX_SPAN = 0.45  # of the frame's width and of its height, for the largest organism
_MIN_SWARM, _MAX_SWARM_SHARE = 200, 0.25  # so many pieces, none with more than this share, are a crowd anyhow

_MIN_SCENE = 256 * 256  # pixels
_SHRUNK, _CELLS = 96, 8  # a scene's detail is measured at this side, and averaged in so many cells along it
_CALMEST = 25  # the percentile of the cells along the frame that would be background in a vignette
_MIN_DETAIL = 8  # grey levels between neighbours there, beyond those of noise
_NOISE_DETAIL = 1.3  # what noise gives, in its deviations once shrunk
_MIN_OUTER_DETAIL = 0.4  # as a share of the usual detail further in


def refuse_crowd(foreground: Bytes, pieces: PieceCounts) -> None:
    """Raise `Unmeasurable` if a foreground, whose pieces have not been joined, is that of a crowd."""
    _, _, count, largest, total = pieces
    if count < _MIN_CROWD or foreground.size < _MIN_FRAME or total - largest < _MIN_OTHERS * total:
        return
    is_swarm = count >= _MIN_SWARM and largest < _MAX_SWARM_SHARE * total
    if is_swarm or (count := _count_scattered(foreground)) >= _MIN_CROWD:
        raise _crowded(f"holds about {count:,} separate objects")


def refuse_heap(grey: Bytes, grain: float) -> None:
    """Raise `Unmeasurable` if a large image has as much detail all along its frame as in its middle."""
    if grey.size < _MIN_SCENE or min(grey.shape) < _SHRUNK:
        return
    shrunk = cv2.blur(cv2.resize(grey, (_SHRUNK, _SHRUNK), interpolation=cv2.INTER_AREA), (3, 3))
    detail = cv2.morphologyEx(shrunk, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    cells = cv2.resize(detail, (_CELLS, _CELLS), interpolation=cv2.INTER_AREA)
    outer = np.percentile(border(cells), _CALMEST)
    noise = _NOISE_DETAIL * grain * _SHRUNK / grey.size**0.5
    if outer > max(_MIN_DETAIL + noise, _MIN_OUTER_DETAIL * np.median(cells[1:-1, 1:-1])):
        raise _crowded("is a scene that runs off the frame on all sides")


def _crowded(finding: str) -> Unmeasurable:
    advice = "give `frames=True` for a row for each object, or use `detect` for coccoliths"
    return Unmeasurable(Status.CROWDED, f"the image {finding}; {advice}")


def _count_scattered(foreground: Bytes) -> int:
    """Count the organisms that lie well apart. Gives 1 if the frame is a crop of the largest."""
    labels: Pixels
    boxes: Pixels
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(cv2.dilate(foreground, _NEAR))
    areas = np.bincount(labels[foreground.view(np.bool_)])
    _, _, width, height, _ = boxes[areas.argmax()]
    if max(height / len(foreground), width / foreground.shape[1]) > _MAX_SPAN:
        return 1
    return int(np.count_nonzero(areas >= MIN_ORGANISM))
