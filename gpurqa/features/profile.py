"""The set `profile`: the object from its blunt end to its tail, along its major axis.

The axis is cut into 6 stations, over ±2.2 standard deviations; the outer two take all that lies beyond.
For each station:

- `area`: its share of the pixels. `grey`: its mean contrast over the object's.
- `width`: the deviation across the axis, weighted by contrast, in the object's widths.
- `reach`: the same unweighted, which sees faint appendages.
- `rough`: the mean difference between neighbouring pixels, over the object's.

`profile_length` and `profile_width` are the object's deviations in pixels, and `profile_aspect` their ratio.
`profile_tail`, `_head`, `_side` and `_other_side` are its farthest pixels each way, in those deviations.
"""

import numpy as np

from gpurqa._core.jit import jit
from gpurqa.features.featureset import PatchMeasurer
from gpurqa.features.patch import Floats, Image, Patch, Pose, Region
from gpurqa.features.summaries import deviation, ratio

_STATIONS, _REACH = 6, 2.2
_NAMES = ("area", "grey", "width", "reach", "rough")
_WHOLE = ("length", "width", "aspect", "tail", "head", "side", "other_side")


def _fill(patch: Patch, out: Floats) -> None:
    _measure(*patch.small, patch.pose, patch.scale, out)


@jit
def _measure(c: Image, region: Region, pose: Pose, scale: float, out: Floats) -> None:
    height, width = region.shape
    sums = np.zeros((_STATIONS + 1, 7))
    tail = head = side = other = 0.0
    per_pixel = _STATIONS / (2 * _REACH * pose.length)
    for y in range(1, height - 1):
        for x in range(1, width - 1):
            if not region[y, x]:
                continue
            u = (x - pose.x) * pose.along_x + (y - pose.y) * pose.along_y
            v = (x - pose.x) * pose.across_x + (y - pose.y) * pose.across_y
            tail, head, side, other = max(tail, u), max(head, -u), max(side, v), max(other, -v)
            here = c[y, x]
            weight = abs(here) + 1e-3
            rough = abs(c[y, x - 1] - here) + abs(c[y, x + 1] - here)
            rough += abs(c[y - 1, x] - here) + abs(c[y + 1, x] - here)
            # A pixel is shared between the two nearest stations, so that nothing jumps as it moves.
            place = min(max(u * per_pixel + (_STATIONS - 1) / 2, 0.0), _STATIONS - 1.0)
            below = int(place)
            for station, share in ((below, below + 1 - place), (below + 1, place - below)):
                sums[station, 0] += share
                sums[station, 1] += share * v
                sums[station, 2] += share * v * v
                sums[station, 3] += share * weight
                sums[station, 4] += share * weight * v
                sums[station, 5] += share * weight * v * v
                sums[station, 6] += share * rough
    area = mass = rough = 0.0
    for station in range(_STATIONS):
        area, mass, rough = area + sums[station, 0], mass + sums[station, 3], rough + sums[station, 6]
    out[0], out[1], out[2] = pose.length * scale, pose.width * scale, pose.width / pose.length
    out[3], out[4], out[5], out[6] = (
        tail / pose.length,
        head / pose.length,
        side / pose.width,
        other / pose.width,
    )
    for station in range(_STATIONS):
        k, own = len(_WHOLE) + station * len(_NAMES), sums[station]
        out[k], out[k + 1] = own[0] / area, ratio(own[3] * area, own[0] * mass)
        out[k + 2] = deviation(own[3], own[4], own[5]) / pose.width
        out[k + 3] = deviation(own[0], own[1], own[2]) / pose.width
        out[k + 4] = ratio(own[6] * area, own[0] * rough)


MEASURER = PatchMeasurer(
    (
        *(f"profile_{name}" for name in _WHOLE),
        *(f"profile{station + 1}_{name}" for station in range(_STATIONS) for name in _NAMES),
    ),
    _fill,
)
