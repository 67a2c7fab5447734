"""The set `hull`: the object against its convex hull.

- `hull_area`: the hull's, in pixels. `hull_perimeter`: its perimeter over the outline's.
- `hull_round`: 4π·area / perimeter² of the hull.
- `hull_length`, `hull_width`: its greatest and least caliper widths in pixels. `hull_aspect`: their ratio.
- `hull_box`: its share of the smallest rectangle round it.
- `bay1_depth` to `bay3_depth`: the three deepest bays between outline and hull, over the hull's radius
  √(area/π). `bays`: how many are deeper than 0.1. A bay ends on either side where the depth has fallen to a
  third. `bay_mean`, `bay_sd`: of the depth of 128 points at equal steps round the outline.
"""

import math

import numpy as np

from gpurqa._core.arrays import Floats
from gpurqa._core.jit import inner
from gpurqa.features.featureset import slots
from gpurqa.features.lanes import LANES, Image, every, larger, largest, load, smaller, smallest, store
from gpurqa.features.planes import blank
from gpurqa.features.resampling import LOOP_POINTS
from gpurqa.features.standard_cpu import Outline, convex_side, row_ends
from gpurqa.features.summaries import deviation

_DEEPEST = 3
_BAY = 0.1  # of the hull's radius: a shallower one is not counted
_SHORE = 1 / 3  # of a bay's depth, to which the outline comes back on either side
_ROUNDING = 1e-4  # of the hull's radius
_NAMES = (
    *(f"hull_{name}" for name in ("area", "perimeter", "round", "length", "width", "aspect", "box")),
    *("bays", "bay_mean", "bay_sd"),
)
_HULL = slots(*_NAMES)

COLUMNS = (*_NAMES, *(f"bay{k + 1}_depth" for k in range(_DEEPEST)))


@inner
def fill(outline: Outline, loop: Floats, out: Floats) -> None:
    corners, count = _corners(outline)
    xs, ys = corners[0], corners[1]
    points = blank(3, LOOP_POINTS)
    loop_x, loop_y, depth = points[0], points[1], points[2]
    for i in range(LOOP_POINTS):
        loop_x[i], loop_y[i], depth[i] = loop[0, i] - loop[0, 0], loop[1, i] - loop[1, 0], np.inf
    area = perimeter = 0.0
    narrowest = box = np.inf
    farthest = every(0)
    for i in range(count):
        x, y = np.float64(xs[i]), np.float64(ys[i])
        dx, dy = xs[i + 1] - x, ys[i + 1] - y
        side = math.sqrt(dx * dx + dy * dy)
        if side == 0 and (perimeter > 0 or i < count - 1):  # Only a lone pixel has no longer side.
            continue
        area, perimeter = area + (x * dy - y * dx) / 2, perimeter + side
        dx, dy = dx / max(side, 1.0), dy / max(side, 1.0)
        low = high = across = every(0)
        for at in range(0, count, LANES):
            u, v = load(xs, at) - x, load(ys, at) - y
            low, high = smaller(low, u * dx + v * dy), larger(high, u * dx + v * dy)
            across, farthest = larger(across, v * dx - u * dy), larger(farthest, u * u + v * v)
        width = largest(across) + 1
        narrowest, box = min(narrowest, width), min(box, width * (largest(high) - smallest(low) + 1))
        for at in range(0, LOOP_POINTS, LANES):
            inward = (load(loop_y, at) - y) * dx - (load(loop_x, at) - x) * dy
            store(depth, at, smaller(load(depth, at), inward))
    # Pixels reach half a pixel beyond their centres.
    area, perimeter = area + perimeter / 2 + np.pi / 4, perimeter + np.pi
    radius, longest = math.sqrt(area / np.pi), math.sqrt(largest(farthest)) + 1
    own, deepest = out[: len(_NAMES)].view(_HULL)[0], out[len(_NAMES) :]
    own["hull_area"], own["hull_perimeter"] = area, perimeter / (len(outline) + np.pi)
    own["hull_round"], own["hull_box"] = 4 * np.pi * area / (perimeter * perimeter), area / box
    own["hull_length"], own["hull_width"], own["hull_aspect"] = longest, narrowest, narrowest / longest

    first = squares = 0.0
    for i in range(LOOP_POINTS):
        depth[i] = depth[i] / radius if depth[i] > _ROUNDING * radius else 0.0
        first, squares = first + depth[i], squares + depth[i] * depth[i]
    own["bay_mean"], own["bay_sd"] = first / LOOP_POINTS, deviation(float(LOOP_POINTS), first, squares)
    for i in range(LOOP_POINTS):
        if depth[i] > 0 and _is_bottom(depth, i):
            bay = np.float64(depth[i])
            own["bays"] += bay > _BAY
            for k in range(_DEEPEST):
                deepest[k], bay = max(deepest[k], bay), min(deepest[k], bay)


@inner
def _corners(outline: Outline) -> tuple[Image, int]:
    """Give rows x and y of the hull's corners, clockwise and from the outline's start, and their number.

    The first corner is repeated after the last, `LANES` times.
    """
    top, left, right = row_ends(outline)
    rows = len(left)
    corners, count = blank(2, 2 * rows + LANES), 0
    for side in (1, -1):  # The left side is the right one of the object after a half turn.
        xs, ys = np.empty(rows, np.int64), np.empty(rows, np.int64)
        for i in range(rows):
            xs[i], ys[i] = (right[i], top + i) if side > 0 else (-left[rows - 1 - i], i + 1 - top - rows)
        for i in range(convex_side(xs, ys)):
            corners[0, count], corners[1, count] = side * xs[i] - outline[0, 0], side * ys[i] - outline[0, 1]
            count += 1
    for i in range(count, count + LANES):
        corners[0, i], corners[1, i] = corners[0, 0], corners[1, 0]
    return corners, count


@inner
def _is_bottom(depth: Image, point: int) -> bool:
    """Tell whether a point is a bay's deepest. Of several that are as deep, the first is."""
    for direction in (-1, 1):
        for steps in range(1, LOOP_POINTS):
            other = depth[(point + direction * steps) & (LOOP_POINTS - 1)]
            if other > depth[point] or (other == depth[point] and direction < 0):
                return False
            if other < _SHORE * depth[point]:
                break
    return True
