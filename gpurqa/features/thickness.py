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
from gpurqa._core.jit import inner
from gpurqa.features.featureset import slots
from gpurqa.features.lanes import (
    LANES,
    above,
    count_positive,
    every,
    larger,
    load,
    positive_bits,
    smaller,
    total,
)
from gpurqa.features.patch import Patch
from gpurqa.features.planes import no_bits, places
from gpurqa.features.summaries import deviation, quantile

_PERCENTS = (10, 25, 50, 75, 90)
_BINS = 64
_CORE = 0.9  # of the greatest depth, beyond which a pixel counts as the thickest point
_NAMES = (*(f"thickness_{name}" for name in ("max", "mean", "sd", "fill", "centre")), "skeleton_length")
_THICKNESS = slots(*_NAMES)

COLUMNS = (*_NAMES, *(f"skeleton_p{percent}" for percent in _PERCENTS))


@inner
def fill(patch: Patch, out: Floats) -> None:
    depth, along, deepest, scale = patch.depth, patch.along, patch.deepest, patch.scale
    width, skeleton = depth.shape[1], no_bits(depth)
    n = in_core = 0
    first = squares = place = every(0)
    for at in patch.blocks:
        here, peaks = load(depth, at), every(0)
        n, first, squares = n + count_positive(here), first + here, squares + here * here
        for step in (1, width - 1, width, width + 1):
            a, b = load(depth, at - step), load(depth, at + step)
            peaks = peaks + above(here, smaller(a, b)) * (1 - above(larger(a, b), here))
        skeleton[at // LANES] = positive_bits(peaks - 1)
        core = above(here, _CORE * deepest)
        in_core, place = in_core + count_positive(core), place + core * load(along, at)
    own = out[: len(_NAMES)].view(_THICKNESS)[0]
    own["thickness_max"], own["thickness_mean"] = deepest * scale, total(first) / n * scale
    own["thickness_sd"] = deviation(float(n), total(first), total(squares)) * scale
    own["thickness_fill"] = math.pi * deepest * deepest / n
    own["thickness_centre"] = total(place) / in_core / patch.pose.length
    ridge = places(skeleton)
    own["skeleton_length"] = len(ridge) / math.sqrt(n)
    histogram, values = np.zeros(_BINS + 1, np.int64), depth.reshape(-1)
    for at in ridge:
        histogram[int(values[at] * (_BINS / deepest))] += 1
    for k in range(len(_PERCENTS)):
        out[len(_NAMES) + k] = quantile(histogram, len(ridge), _PERCENTS[k] / 100) / _BINS
