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

from gpurqa._core.arrays import Floats
from gpurqa._core.jit import jit
from gpurqa.features.featureset import PatchMeasurer, slots
from gpurqa.features.patch import Image, Patch, Pose, Region, deviation, ratio

_STATIONS, _REACH = 6, 2.2
_NAMES = ("area", "grey", "width", "reach", "rough")
_WHOLE_NAMES = ("length", "width", "aspect", "tail", "head", "side", "other_side")
_STATION, _WHOLE = slots(*_NAMES), slots(*_WHOLE_NAMES)
_PIXELS, _ACROSS, _SQUARES, _MASS, _MASS_ACROSS, _MASS_SQUARES, _ROUGH = range(7)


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
                sums[station, _PIXELS] += share
                sums[station, _ACROSS] += share * v
                sums[station, _SQUARES] += share * v * v
                sums[station, _MASS] += share * weight
                sums[station, _MASS_ACROSS] += share * weight * v
                sums[station, _MASS_SQUARES] += share * weight * v * v
                sums[station, _ROUGH] += share * rough
    area, mass, rough = sums[:, _PIXELS].sum(), sums[:, _MASS].sum(), sums[:, _ROUGH].sum()
    whole = out[: len(_WHOLE_NAMES)].view(_WHOLE)[0]
    whole["length"], whole["width"] = pose.length * scale, pose.width * scale
    whole["aspect"] = pose.width / pose.length
    whole["tail"], whole["head"] = tail / pose.length, head / pose.length
    whole["side"], whole["other_side"] = side / pose.width, other / pose.width
    for station, own in enumerate(out[len(_WHOLE_NAMES) :].view(_STATION)):
        part = sums[station]
        own["area"], own["grey"] = part[_PIXELS] / area, ratio(part[_MASS] * area, part[_PIXELS] * mass)
        own["width"] = deviation(part[_MASS], part[_MASS_ACROSS], part[_MASS_SQUARES]) / pose.width
        own["reach"] = deviation(part[_PIXELS], part[_ACROSS], part[_SQUARES]) / pose.width
        own["rough"] = ratio(part[_ROUGH] * area, part[_PIXELS] * rough)


MEASURER = PatchMeasurer(
    (
        *(f"profile_{name}" for name in _WHOLE_NAMES),
        *(f"profile{station + 1}_{name}" for station in range(_STATIONS) for name in _NAMES),
    ),
    _fill,
)
