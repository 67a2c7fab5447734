"""The set `levels`: the shape of what is left of the object as the threshold rises.

The contrast is first smoothed over 3 × 3 pixels, so that noise makes few pieces and holes. Level k holds the
pixels of the object where it exceeds k/5 of the greatest, for k from 0 (all pixels of all pieces) to 4:

- `area`: its share of level 0's pixels; for level 0, the share that is in the largest piece.
- `edge`: pixel sides that face outside it, over 4·√pixels, which is 1 for a square.
- `pieces`, `holes`: its 8-connected pieces, and their holes.
- `largest`: the share of its pixels that are in its largest piece.
- `length`, `width`: its standard deviations along and across the object's axes, over the object's own.
"""

import math

import numpy as np

from gpurqa._core.arrays import Floats
from gpurqa._core.jit import inner
from gpurqa.features.featureset import slots
from gpurqa.features.lanes import (
    LANES,
    Places,
    above,
    count_positive,
    every,
    larger,
    load,
    positive_bits,
    store,
    total,
)
from gpurqa.features.patch import Patch
from gpurqa.features.planes import no_bits, peak, places, smoothed
from gpurqa.features.summaries import deviation, ratio

_LEVELS = 5
_NAMES = ("area", "edge", "pieces", "holes", "largest", "length", "width")
_LEVEL = slots(*_NAMES)

COLUMNS = tuple(f"level{level}_{name}" for level in range(_LEVELS) for name in _NAMES)


@inner
def fill(patch: Patch, main_share: float, out: Floats) -> None:
    """`main_share` is the share of the object's pixels that are in its largest piece."""
    region, along, across, width = patch.region, patch.along, patch.across, patch.region.shape[1]
    # The height is above k in level k, and is 0 or less off the object.
    height = smoothed(patch.contrast, 1)
    per_level = _LEVELS / max(peak(height), 1e-6)
    for at in range(0, height.size - LANES, LANES):
        store(height, at, larger(load(height, at) * per_level, 0.5) * load(region, at))
    starts, ends = no_bits(region), no_bits(region)
    levels, whole = out.view(_LEVEL), 0
    for level in range(_LEVELS):
        n = tops = 0
        su = suu = sv = svv = every(0)
        for at in patch.blocks:
            inside = above(load(height, at), level)
            n += count_positive(inside)
            tops += count_positive(inside - above(load(height, at - width), level))
            starts[at // LANES] = positive_bits(inside - above(load(height, at - 1), level))
            ends[at // LANES] = positive_bits(inside - above(load(height, at + 1), level))
            u, v = inside * load(along, at), inside * load(across, at)
            su, suu, sv, svv = su + u, suu + u * u, sv + v, svv + v * v
        whole, firsts, lasts = max(whole, n), places(starts), places(ends)
        own = levels[level]
        own["area"] = n / whole if level else main_share
        own["edge"] = ratio(2.0 * (len(firsts) + tops), 4 * math.sqrt(n))
        own["pieces"], own["holes"], largest = _join(firsts, lasts, width)
        own["largest"] = ratio(float(largest), float(n))
        own["length"] = deviation(float(n), total(su), total(suu)) / patch.pose.length
        own["width"] = deviation(float(n), total(sv), total(svv)) / patch.pose.width


@inner
def _join(firsts: Places, lasts: Places, width: int) -> tuple[int, int, int]:
    """Join runs of pixels to those that touch them from the row above, in a union-find.

    Gives the pieces, the holes, and the pixels of the largest piece.
    """
    forest = np.empty(len(firsts), np.int64)  # A root holds minus its size.
    pieces, holes, largest, earliest = len(firsts), 0, 0, 0
    for run in range(len(firsts)):
        root, forest[run] = run, firsts[run] - lasts[run] - 1
        while lasts[earliest] + width + 1 < firsts[run]:
            earliest += 1
        upper = earliest
        while firsts[upper] + width - 1 <= lasts[run] and upper < run:
            other = upper
            while forest[other] >= 0:
                other = forest[other]
            if other == root:
                holes += 1
            else:
                if forest[other] < forest[root]:
                    root, other = other, root
                forest[root] += forest[other]
                forest[other] = root
                pieces -= 1
            upper += 1
        largest = max(largest, -forest[root])
    return pieces, holes, largest
