"""The sums behind the `standard` features, over a whole batch packed into one label image.

The same code runs through cuCIM on `cuda`, and through scikit-image on `numpy`.
"""

import logging
import math
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import NamedTuple

import numpy as np

from gpurqa._core import gpu, gpu_memory
from gpurqa._core.arrays import Array, Floats, namespace, to_host
from gpurqa._core.backends import Backend
from gpurqa.features.standard_cpu import LEVELS, ORDERS, PixelSums
from gpurqa.outline import Shape

MAX_PIXELS = 1 << 25
"""In a label image of several objects."""
_GAP = 2


class Outlined(NamedTuple):
    """What an object's outline tells: its box, with the ends left out, and two of the sums."""

    top: int
    bottom: int
    left: int
    right: int
    hull: int
    diagonal_steps: int


def count(shapes: Sequence[Shape], backend: Backend) -> PixelSums:
    if backend == "numpy":
        outlined = [_measure_outline(shape) for shape in shapes]
    else:
        on_host = import_module("gpurqa.features.standard_cpu")
        if not _has_cucim():
            return PixelSums(*on_host.count(shapes))
        # cuCIM's hull is a loop over the regions on the host, and the outline gives it more cheaply.
        outlined = [Outlined(*on_host.measure_outline(shape.outline)) for shape in shapes]
    sums = _count_regions(shapes, outlined, backend)
    moments, weighted, steps = np.hsplit(sums, [len(ORDERS), 2 * len(ORDERS)])
    hull = np.array([each.hull for each in outlined], np.float64)
    return PixelSums(
        moments, weighted, steps, hull, np.array([each.diagonal_steps for each in outlined], np.float64)
    )


def _measure_outline(shape: Shape) -> Outlined:
    (left, top), (right, bottom) = (
        shape.outline.min(axis=0).tolist(),
        (shape.outline.max(axis=0) + 1).tolist(),
    )
    hull = import_module("skimage.morphology").convex_hull_image(shape.mask[top:bottom, left:right])
    is_diagonal = (shape.outline != np.roll(shape.outline, 1, axis=0)).all(axis=1)
    return Outlined(top, bottom, left, right, hull.sum(), is_diagonal.sum())


@cache
def _has_cucim() -> bool:
    try:
        with gpu.importing_library():
            from cucim.skimage.measure import regionprops_table  # noqa: F401
    except ImportError as error:
        logging.getLogger("gpurqa").warning(
            "cuCIM does not load (%s), so the standard features are computed on the CPU", error
        )
        return False
    return True


def _count_regions(shapes: Sequence[Shape], boxes: Sequence[Outlined], backend: Backend) -> Floats:
    """Return moments, weighted moments and level steps side by side, halving a batch that does not fit."""
    places, size = _shelve(boxes)
    if len(shapes) == 1 or math.prod(size) <= MAX_PIXELS:
        xp, allocate = (gpu.activate(), gpu_memory.pinned) if backend == "cuda" else (np, np.empty)
        label_type = np.min_scalar_type(len(shapes)).type  # cuCIM would convert any other
        masks, labels, grey = (allocate(size, dtype) for dtype in (np.bool_, label_type, np.uint16))
        masks.fill(False)
        # The host only copies whole boxes, which is far quicker than painting through a mask.
        for label, (shape, box, place) in enumerate(zip(shapes, boxes, places, strict=True), 1):
            within = slice(box.top, box.bottom), slice(box.left, box.right)
            masks[place], labels[place], grey[place] = shape.mask[within], label, shape.bright[within]
        level_widths = np.array([1, *((shape.white + 1) // LEVELS for shape in shapes)], np.uint16)
        try:
            return _count_labels(
                xp.asarray(labels) * xp.asarray(masks), xp.asarray(grey), xp.asarray(level_widths)
            )
        except MemoryError:
            if len(shapes) == 1:
                raise
    halves = slice(len(shapes) // 2), slice(len(shapes) // 2, None)
    return np.concatenate([_count_regions(shapes[half], boxes[half], backend) for half in halves])


def _count_labels(labels: Array, grey: Array, level_widths: Array) -> Floats:
    """`level_widths` gives the grey values in a level, by label. Grey off the objects may be anything."""
    xp = namespace(labels)
    measure = import_module("skimage.measure" if xp is np else "cucim.skimage.measure")
    kinds = ("moments", "moments_weighted")
    table = measure.regionprops_table(labels, intensity_image=grey, properties=kinds)
    moments = xp.stack([table[f"{kind}-{y}-{x}"] for kind in kinds for y, x in ORDERS], axis=1)
    levels = (grey // level_widths.take(labels)).astype(np.int32)
    # Objects do not touch, so neighbours that both have a label have the same one.
    paired = xp.minimum(labels[:, 1:], labels[:, :-1], dtype=np.int32)
    bins = (paired * LEVELS + xp.abs(levels[:, 1:] - levels[:, :-1]))[paired > 0]
    steps = np.zeros(len(level_widths) * LEVELS)
    if bins.size:  # CuPy's bincount needs a maximum
        steps += to_host(xp.bincount(bins, minlength=len(steps)))
    return np.hstack([to_host(moments), steps.reshape(-1, LEVELS)[1:]])


def _shelve(boxes: Sequence[Outlined]) -> tuple[list[tuple[slice, slice]], tuple[int, int]]:
    """Lay boxes out in rows, tallest first. Returns each one's place, and the size of the whole."""
    heights, widths = [box.bottom - box.top for box in boxes], [box.right - box.left for box in boxes]
    area = int((np.array(heights) + _GAP) @ (np.array(widths) + _GAP))
    shelf = max(math.isqrt(area), max(widths) + _GAP)
    places = [(slice(0), slice(0))] * len(boxes)
    top = bottom = left = 0
    for index in sorted(range(len(boxes)), key=heights.__getitem__, reverse=True):
        height, width = heights[index], widths[index]
        if left == 0 or left + width > shelf:
            top, bottom, left = bottom, bottom + height + _GAP, 0
        places[index] = slice(top, top + height), slice(left, left + width)
        left += width + _GAP
    return places, (bottom, shelf)
