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

from gpurqa._core.arrays import Floats
from gpurqa._core.jit import inner
from gpurqa.features.featureset import slots
from gpurqa.features.lanes import LANES, add_to, every, larger, largest, load, smaller, smallest, total
from gpurqa.features.patch import LEAST_WEIGHT, Patch
from gpurqa.features.planes import blank
from gpurqa.features.summaries import deviation, ratio, totals

_STATIONS, _REACH = 6, 2.2
_NAMES = ("area", "grey", "width", "reach", "rough")
_WHOLE_NAMES = ("length", "width", "aspect", "tail", "head", "side", "other_side")
_STATION, _WHOLE = slots(*_NAMES), slots(*_WHOLE_NAMES)
_PIXELS, _ACROSS, _SQUARES, _MASS, _MASS_ACROSS, _MASS_SQUARES, _ROUGH, _SUMS = range(8)

COLUMNS = (
    *(f"profile_{name}" for name in _WHOLE_NAMES),
    *(f"profile{station + 1}_{name}" for station in range(_STATIONS) for name in _NAMES),
)


@inner
def fill(patch: Patch, out: Floats) -> None:
    c, region, along, across, pose = patch.contrast, patch.region, patch.along, patch.across, patch.pose
    width, sums = c.shape[1], blank(_STATIONS * _SUMS, LANES)
    tail = head = side = other = areas = masses = roughs = every(0)
    per_pixel = _STATIONS / (2 * _REACH * pose.length)
    for at in patch.blocks:
        inside, here = load(region, at), load(c, at)
        u, v = inside * load(along, at), inside * load(across, at)
        tail, head, side, other = larger(tail, u), smaller(head, u), larger(side, v), smaller(other, v)
        weight = abs(here) + LEAST_WEIGHT
        rough = abs(load(c, at - 1) - here) + abs(load(c, at + 1) - here)
        rough = rough + (abs(load(c, at - width) - here) + abs(load(c, at + width) - here))
        areas, masses, roughs = areas + inside, masses + inside * weight, roughs + inside * rough
        # A pixel is shared between the two nearest stations, so that nothing jumps as it moves.
        place = smaller(larger(u * per_pixel + (_STATIONS - 1) / 2, 0), _STATIONS - 1)
        for station in range(_STATIONS):
            share, row = larger(inside - abs(place - station), 0), station * _SUMS
            add_to(sums, row + _PIXELS, share)
            add_to(sums, row + _ACROSS, share * v)
            add_to(sums, row + _SQUARES, share * v * v)
            add_to(sums, row + _MASS, share * weight)
            add_to(sums, row + _MASS_ACROSS, share * v * weight)
            add_to(sums, row + _MASS_SQUARES, share * v * v * weight)
            add_to(sums, row + _ROUGH, share * rough)
    whole = out[: len(_WHOLE_NAMES)].view(_WHOLE)[0]
    whole["length"], whole["width"] = pose.length * patch.scale, pose.width * patch.scale
    whole["aspect"] = pose.width / pose.length
    whole["tail"], whole["head"] = largest(tail) / pose.length, -smallest(head) / pose.length
    whole["side"], whole["other_side"] = largest(side) / pose.width, -smallest(other) / pose.width
    area, found, stations = total(areas), totals(sums), out[len(_WHOLE_NAMES) :].view(_STATION)
    for station in range(_STATIONS):
        own, part = stations[station], found[station * _SUMS :]
        own["area"] = part[_PIXELS] / area
        own["grey"] = ratio(part[_MASS] * area, part[_PIXELS] * total(masses))
        own["width"] = deviation(part[_MASS], part[_MASS_ACROSS], part[_MASS_SQUARES]) / pose.width
        own["reach"] = deviation(part[_PIXELS], part[_ACROSS], part[_SQUARES]) / pose.width
        own["rough"] = ratio(part[_ROUGH] * area, part[_PIXELS] * total(roughs))
