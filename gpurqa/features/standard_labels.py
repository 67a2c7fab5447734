"""The sums behind the `standard` features, over a whole batch packed into one label image.

The same code runs through cuCIM on `cuda`, and through scikit-image on `numpy`.
"""

import logging
import math
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpurqa._core import gpu
from gpurqa._core.arrays import to_host
from gpurqa._core.backends import Backend
from gpurqa.features.standard import LEVELS, ORDERS, Sums
from gpurqa.outline.shape import Shape

_GAP = 2
_MOST_PIXELS = 1 << 25  # in a label image of several objects


def count(shapes: Sequence[Shape], backend: Backend) -> Sums:
    if backend == "numpy":
        measure, hull_image = (
            import_module("skimage.measure"),
            import_module("skimage.morphology").convex_hull_image,
        )
        hull = [hull_image(shape.mask[_box(shape)]).sum() for shape in shapes]
        xp: Any = np
    else:
        on_host = import_module("gpurqa.features.standard_cpu")
        measure = _cucim()
        if measure is None:
            return Sums(*on_host.count(shapes))
        # cuCIM's hull is a loop over the regions on the host, and the outline gives it more cheaply.
        hull = [on_host.hull_pixels(shape.outline) for shape in shapes]
        xp = gpu.activate()
    diagonal = [(shape.outline != np.roll(shape.outline, 1, axis=0)).all(axis=1).sum() for shape in shapes]
    moments, weighted, steps = np.hsplit(_count_regions(shapes, xp, measure), [len(ORDERS), 2 * len(ORDERS)])
    return Sums(moments, weighted, steps, np.array(hull, np.float64), np.array(diagonal, np.float64))


@cache
def _cucim() -> Any:
    try:
        return import_module("cucim.skimage.measure")
    except ImportError as error:
        logging.getLogger("gpurqa").warning(
            "cuCIM does not load (%s), so the standard features are computed on the CPU", error
        )
        return None


def _count_regions(shapes: Sequence[Shape], xp: Any, measure: Any) -> NDArray[np.float64]:
    """Return moments, weighted moments and level steps side by side, halving a batch that does not fit."""
    boxes = [_box(shape) for shape in shapes]
    places, size = _shelve(
        [(rows.stop - rows.start, columns.stop - columns.start) for rows, columns in boxes]
    )
    if len(shapes) == 1 or math.prod(size) <= _MOST_PIXELS:
        labels, grey, levels = (np.zeros(size, dtype) for dtype in (np.int32, np.uint16, np.int8))
        for label, (shape, box, place) in enumerate(zip(shapes, boxes, places, strict=True), 1):
            labels[place][shape.mask[box]] = label
            grey[place] = shape.bright[box]
            levels[place] = grey[place] // ((shape.white + 1) // LEVELS)
        try:
            return _count_labels(
                xp.asarray(labels), xp.asarray(grey), xp.asarray(levels), len(shapes), xp, measure
            )
        except MemoryError:
            if len(shapes) == 1:
                raise
    half = len(shapes) // 2
    return np.concatenate([_count_regions(part, xp, measure) for part in (shapes[:half], shapes[half:])])


def _count_labels(
    labels: Any, grey: Any, levels: Any, count: int, xp: Any, measure: Any
) -> NDArray[np.float64]:
    kinds = ("moments", "moments_weighted")
    table = measure.regionprops_table(labels, intensity_image=grey, properties=kinds)
    moments = xp.stack([table[f"{kind}-{y}-{x}"] for kind in kinds for y, x in ORDERS], axis=1)
    # Objects do not touch, so neighbours that both have a label have the same one.
    paired = xp.minimum(labels[:, 1:], labels[:, :-1])
    bins = (paired * LEVELS + xp.abs(levels[:, 1:] - levels[:, :-1]))[paired > 0]
    steps = np.zeros((count + 1) * LEVELS)
    if bins.size:  # CuPy's bincount needs a maximum
        steps += to_host(xp.bincount(bins, minlength=len(steps)))
    return np.hstack([to_host(moments), steps.reshape(-1, LEVELS)[1:]])


def _box(shape: Shape) -> tuple[slice, slice]:
    (left, top), (right, bottom) = shape.outline.min(axis=0).tolist(), shape.outline.max(axis=0).tolist()
    return slice(top, bottom + 1), slice(left, right + 1)


def _shelve(sizes: list[tuple[int, int]]) -> tuple[list[tuple[slice, slice]], tuple[int, int]]:
    """Lay boxes out in rows, tallest first. Returns each one's place, and the size of the whole."""
    area = sum((height + _GAP) * (width + _GAP) for height, width in sizes)
    shelf = max(math.isqrt(area), *(width + _GAP for _, width in sizes))
    places = [(slice(0), slice(0))] * len(sizes)
    top = bottom = left = 0
    for index in sorted(range(len(sizes)), key=sizes.__getitem__, reverse=True):
        height, width = sizes[index]
        if left + width > shelf:
            top, left = bottom, 0
        places[index] = slice(top, top + height), slice(left, left + width)
        left, bottom = left + width + _GAP, max(bottom, top + height + _GAP)
    return places, (bottom, shelf)
