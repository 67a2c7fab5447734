"""The set `thickness`: how thick the object is, from the distance of each pixel to the background.

The skeleton is the ridge of that distance: pixels that are higher than one of two opposite neighbours, and
no lower than the other, in at least two of the four directions. Lengths are in pixels.

- `thickness_max`, `_mean`, `_sd`: of the distance, over the object.
- `thickness_fill`: the largest inscribed disc's share of the area.
- `skeleton_length`: its pixels over √area. `skeleton_p*`: percentiles of its distance, over the greatest.
- `thickness_centre`: from the centroid to the thickest point, along the major axis, in the object's lengths.
"""

import math

import numpy as np

from gpurqa._core.arrays import Floats
from gpurqa._core.jit import jit
from gpurqa.features.featureset import PatchMeasurer, slots
from gpurqa.features.patch import Image, Patch, Pose, deviation, quantile

_PERCENTS = (10, 25, 50, 75, 90)
_BINS = 64
_NAMES = (*(f"thickness_{name}" for name in ("max", "mean", "sd", "fill", "centre")), "skeleton_length")
_THICKNESS = slots(*_NAMES)


def _fill(patch: Patch, out: Floats) -> None:
    _measure(patch.depth, patch.pose, patch.scale, out)


@jit
def _measure(depth: Image, pose: Pose, scale: float, out: Floats) -> None:
    width, depths = depth.shape[1], depth.ravel()
    deepest = 0.0
    for i in range(len(depths)):
        deepest = max(deepest, depths[i])
    histogram = np.zeros(_BINS + 1)
    n = total = squares = ridge = core = place = 0.0
    for i in range(len(depths)):
        d = depths[i]
        if d > 0:
            n, total, squares = n + 1, total + d, squares + d * d
            peaks = 0
            for step in (1, width - 1, width, width + 1):
                a, b = depths[i - step], depths[i + step]
                peaks += (d >= max(a, b)) & (d > min(a, b))
            if peaks >= 2:
                ridge += 1
                histogram[int(d * (_BINS / deepest))] += 1
            if d >= 0.9 * deepest:
                core += 1
                place += (i % width - pose.x) * pose.along_x + (i // width - pose.y) * pose.along_y
    own, percentiles = out[: len(_NAMES)].view(_THICKNESS)[0], out[len(_NAMES) :]
    own["thickness_max"], own["thickness_mean"] = deepest * scale, total / n * scale
    own["thickness_sd"] = deviation(n, total, squares) * scale
    own["thickness_fill"] = math.pi * deepest * deepest / n
    own["thickness_centre"], own["skeleton_length"] = place / core / pose.length, ridge / math.sqrt(n)
    for k in range(len(_PERCENTS)):
        percentiles[k] = quantile(histogram, ridge, _PERCENTS[k] / 100) / _BINS


MEASURER = PatchMeasurer((*_NAMES, *(f"skeleton_p{percent}" for percent in _PERCENTS)), _fill)
