"""The set `levels`: the shape of what is left of the object as the threshold rises.

Level k holds the pixels of the object whose contrast reaches k/5 of the greatest, for k from 0 (all pixels
of all pieces) to 4. For each:

- `area`: its share of level 0's pixels; for level 0, the share that is in the largest piece.
- `edge`: pixel sides that face outside it, over 4·√pixels, which is 1 for a square.
- `pieces`, `holes`: its 8-connected pieces, and their holes.
- `largest`: the share of its pixels that are in its largest piece.
- `length`, `width`: its standard deviations along and across the object's axes, over the object's own.
"""

import math

import numpy as np

from gpurqa._core.arrays import Floats
from gpurqa._core.jit import inner, jit
from gpurqa.features.featureset import PatchMeasurer, slots
from gpurqa.features.patch import Image, Patch, Pose, Region, deviation, ratio

_LEVELS = 5
_NAMES = ("area", "edge", "pieces", "holes", "largest", "length", "width")
_LEVEL = slots(*_NAMES)


def _fill(patch: Patch, out: Floats) -> None:
    _measure(*patch.small, patch.pose, out)
    out[0] = patch.shape.area / np.count_nonzero(patch.full[1])


@jit
def _measure(contrast: Image, region: Region, pose: Pose, out: Floats) -> None:
    width = region.shape[1]
    values, inside = contrast.ravel(), region.ravel()
    peak = 1e-6
    for i in range(len(values)):
        peak = max(peak, values[i])
    # Pixels are listed by level, and join a union-find from the highest level down.
    heads, following = np.zeros(_LEVELS, np.int64), np.zeros(len(values), np.int64)
    for i in range(len(values)):
        if inside[i]:
            level = min(max(int(values[i] * (_LEVELS / peak)), 0), _LEVELS - 1)
            following[i], heads[level] = heads[level], i
    forest = np.zeros(len(values), np.int64)  # 0 is absent, a root holds minus its size
    ring = (1, width + 1, width, width - 1, -1, -width - 1, -width, -width + 1)
    n = sides = pieces = euler = largest = 0
    su = suu = sv = svv = 0.0
    levels = out.view(_LEVEL)
    for level in range(_LEVELS - 1, -1, -1):
        i = heads[level]
        while i:
            around = 0
            for k in range(8):
                around |= (forest[i + ring[k]] != 0) << k
            root, forest[i] = i, -1
            pieces += 1
            # Neighbours that touch each other are joined already, so one of each group is enough.
            for k in range(8):
                if (_GROUPS[around] >> k) & 1:
                    other = _root(forest, i + ring[k])
                    if other != root:
                        if forest[other] < forest[root]:
                            root, other = other, root
                        forest[root] += forest[other]
                        forest[other] = root
                        pieces -= 1
            n, largest = n + 1, max(largest, -forest[root])
            sides, euler = sides + _SIDES[around], euler + _EULER[around]
            row = int((i + 0.5) / width)
            x, y = i - row * width - pose.x, row - pose.y
            u, v = x * pose.along_x + y * pose.along_y, x * pose.across_x + y * pose.across_y
            su, suu, sv, svv = su + u, suu + u * u, sv + v, svv + v * v
            i = following[i]
        own = levels[level]
        own["area"], own["edge"] = n, ratio(float(sides), 4 * math.sqrt(n))
        own["pieces"], own["holes"] = pieces, pieces - euler
        own["largest"] = ratio(float(largest), float(n))
        own["length"] = deviation(float(n), su, suu) / pose.length
        own["width"] = deviation(float(n), sv, svv) / pose.width
    for own in levels:
        own["area"] /= n


@inner
def _root(forest: np.ndarray, node: int) -> int:
    while forest[node] > 0:
        node = forest[node]
    return node


def _neighbourhoods() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each pattern of eight neighbours: the first of each group, and what a new pixel adds."""
    present = (np.arange(256)[:, None] >> np.arange(8)) & 1  # even places are the four sides
    # A corner between two present sides does not part them.
    linked = present | (np.roll(present, 1, axis=1) & np.roll(present, -1, axis=1) & (np.arange(8) & 1))
    firsts = linked & (1 - np.roll(linked, 1, axis=1))
    euler = 1 - firsts.sum(axis=1)
    firsts[linked.all(axis=1), 0] = 1
    return firsts @ (1 << np.arange(8)), 4 - 2 * present[:, ::2].sum(axis=1), euler


_GROUPS, _SIDES, _EULER = _neighbourhoods()

MEASURER = PatchMeasurer(tuple(f"level{level}_{name}" for level in range(_LEVELS) for name in _NAMES), _fill)
