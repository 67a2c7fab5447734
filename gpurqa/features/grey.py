"""The set `grey`: how far the object's pixels stand out from the background, and where.

c is the contrast over all pieces of the object: B less the background, as a share of the light.

- `grey_p*`: percentiles of c, to 1/128.
- `grey_mean`, `grey_sd`, `grey_skew`, `grey_kurtosis`; `grey_mass`, the sum of |c|.
- `grey_shell*_mean` and `_sd`: c in five shells of equal depth, from the edge to the thickest point.
"""

import numpy as np

from gpurqa._core.arrays import Floats
from gpurqa._core.jit import inner
from gpurqa.features.featureset import slots
from gpurqa.features.lanes import LANES, add_to, count_positive, equal, every, load, store, total, whole_part
from gpurqa.features.patch import Patch
from gpurqa.features.planes import blank
from gpurqa.features.summaries import deviation, quantile, ratio, totals

_PERCENTS = (1, 10, 25, 50, 75, 90, 99)
_SHELLS, _BINS = 5, 256
_WHOLE_NAMES, _SHELL_NAMES = ("mean", "sd", "skew", "kurtosis", "mass"), ("mean", "sd")
_WHOLE, _SHELL = slots(*_WHOLE_NAMES), slots(*_SHELL_NAMES)

COLUMNS = (
    *(f"grey_p{percent}" for percent in _PERCENTS),
    *(f"grey_{name}" for name in _WHOLE_NAMES),
    *(f"grey_shell{shell + 1}_{what}" for shell in range(_SHELLS) for what in _SHELL_NAMES),
)


@inner
def fill(patch: Patch, out: Floats) -> None:
    contrast, region, depth = patch.contrast, patch.region, patch.depth
    histogram, bins, n = np.zeros(_BINS + 2, np.int64), blank(len(patch.blocks), LANES), 0
    first = mass = second = third = fourth = every(0)
    for block, at in enumerate(patch.blocks):
        inside = load(region, at)
        c = load(contrast, at) * inside
        n, first, mass = n + count_positive(inside), first + c, mass + abs(c)
        store(bins, block * LANES, inside * (whole_part((c + 1) * (_BINS / 2)) + 1))  # 0 is off the object
    mean = total(first) / n

    for index in bins.reshape(-1):
        histogram[np.uint32(index)] += 1
    for k in range(len(_PERCENTS)):
        out[k] = quantile(histogram[1:], n, _PERCENTS[k] / 100) / (_BINS / 2) - 1

    sums = blank(3 * _SHELLS, LANES)
    for at in patch.blocks:
        inside = load(region, at)
        offset = (load(contrast, at) - mean) * inside
        square = offset * offset
        second, third, fourth = second + square, third + square * offset, fourth + square * square
        shells = whole_part((load(depth, at) - 0.5) * (_SHELLS / patch.deepest))
        for shell in range(_SHELLS):
            within = equal(shells, shell) * inside
            add_to(sums, 3 * shell, within)
            add_to(sums, 3 * shell + 1, within * offset)
            add_to(sums, 3 * shell + 2, within * square)
    sd = deviation(float(n), 0.0, total(second))
    spread = sd + 1 / _BINS  # a flat object has no skew, whatever rounding leaves of its variance
    first_shell = len(_PERCENTS) + len(_WHOLE_NAMES)
    whole = out[len(_PERCENTS) : first_shell].view(_WHOLE)[0]
    whole["mean"], whole["sd"], whole["mass"] = mean, sd, total(mass) * patch.scale * patch.scale
    whole["skew"] = total(third) / (n * spread * spread * spread)
    whole["kurtosis"] = total(fourth) / (n * spread * spread * spread * spread)
    found, named = totals(sums), out[first_shell:].view(_SHELL)
    for shell in range(_SHELLS):
        count, offsets, squares = found[3 * shell], found[3 * shell + 1], found[3 * shell + 2]
        named[shell]["mean"] = mean + ratio(offsets, count)
        named[shell]["sd"] = deviation(count, offsets, squares)
