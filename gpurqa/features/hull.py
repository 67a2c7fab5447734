"""The set `hull`: the object against its convex hull.

- `hull_area`: the hull's, in pixels. `hull_perimeter`: its perimeter over the outline's.
- `hull_round`: 4π·area / perimeter² of the hull.
- `hull_length`, `hull_width`: its greatest and least caliper widths in pixels. `hull_aspect`: their ratio.
- `hull_box`: its share of the smallest rectangle round it.
- `bay1_depth` to `bay3_depth`: the three deepest bays between outline and hull, over the hull's radius
  √(area/π). `bay_mean`, `bay_sd`: of the depth of all outline points. `bays`: how many are deeper than 0.1.
"""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from gpurqa._core.arrays import Floats
from gpurqa._core.jit import jit
from gpurqa.features.featureset import PatchMeasurer, slots
from gpurqa.features.patch import Patch, deviation

_DEEPEST = 3
_NAMES = (
    *(f"hull_{name}" for name in ("area", "perimeter", "round", "length", "width", "aspect", "box")),
    *("bays", "bay_mean", "bay_sd"),
)
_HULL = slots(*_NAMES)


def _fill(patch: Patch, out: Floats) -> None:
    outline = patch.shape.outline
    _measure(outline, np.asarray(cv2.convexHull(outline), np.int32).reshape(-1, 2), out)


@jit
def _measure(outline: NDArray[np.int32], hull: NDArray[np.int32], out: Floats) -> None:
    corners = len(hull)
    area = perimeter = longest = 0.0
    narrowest = box = np.inf
    edges = np.zeros((corners, 3))
    for i in range(corners):
        x, y = float(hull[i - 1, 0]), float(hull[i - 1, 1])
        dx, dy = hull[i, 0] - x, hull[i, 1] - y
        side = math.sqrt(dx * dx + dy * dy)
        area, perimeter = area + (x * dy - y * dx) / 2, perimeter + side
        dx, dy = dx / max(side, 1.0), dy / max(side, 1.0)
        edges[i, 0], edges[i, 1], edges[i, 2] = -dy, dx, x * dy - y * dx
        low = high = across = 0.0
        for j in range(corners):
            u, v = hull[j, 0] - x, hull[j, 1] - y
            low, high = min(low, u * dx + v * dy), max(high, u * dx + v * dy)
            across, longest = max(across, v * dx - u * dy), max(longest, u * u + v * v)
        narrowest, box = min(narrowest, across + 1), min(box, (across + 1) * (high - low + 1))
    # Pixels reach half a pixel beyond their centres.
    area, perimeter = area + perimeter / 2 + np.pi / 4, perimeter + np.pi
    radius, longest = math.sqrt(area / np.pi), math.sqrt(longest) + 1
    own, deepest = out[: len(_NAMES)].view(_HULL)[0], out[len(_NAMES) :]
    own["hull_area"], own["hull_perimeter"] = area, perimeter / (len(outline) + np.pi)
    own["hull_round"], own["hull_box"] = 4 * np.pi * area / (perimeter * perimeter), area / box
    own["hull_length"], own["hull_width"], own["hull_aspect"] = longest, narrowest, narrowest / longest

    # The outline starts at its farthest point, which is on the hull, so no bay is cut in two.
    # A bay ends when the depth falls to a third, and the next begins when it has doubled again.
    n = total = squares = bay = floor = 0.0
    for i in range(0, len(outline) + 1, 1 + len(outline) // 256):
        depth = np.inf
        x, y = float(outline[i % len(outline), 0]), float(outline[i % len(outline), 1])
        for j in range(corners):
            depth = min(depth, edges[j, 0] * x + edges[j, 1] * y + edges[j, 2])
        depth = max(depth, 0.0) / radius
        n, total, squares, floor = n + 1, total + depth, squares + depth * depth, min(floor, depth)
        if depth > 2 * floor:
            bay = max(bay, depth)
        if depth < bay / 3 or i + len(outline) // 256 >= len(outline):
            own["bays"] += bay > 0.1
            for k in range(_DEEPEST):
                deepest[k], bay = max(deepest[k], bay), min(deepest[k], bay)
            bay, floor = 0.0, depth
    own["bay_mean"], own["bay_sd"] = total / n, deviation(n, total, squares)


MEASURER = PatchMeasurer((*_NAMES, *(f"bay{k + 1}_depth" for k in range(_DEEPEST))), _fill)
