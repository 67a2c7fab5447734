"""An outline as a fixed number of points at equal steps."""

import math

import numpy as np
from numpy.typing import NDArray

from gpurqa._core.arrays import Floats
from gpurqa._core.jit import jit
from gpurqa.features.summaries import waves

LOOP_POINTS = 128
LOOP_WAVES = waves(LOOP_POINTS)


@jit
def resample(outline: NDArray[np.int32], x0: float, y0: float, points: int) -> Floats:
    """Return rows x and y of points at equal steps round an outline, measured from (x0, y0)."""
    n = len(outline)
    steps = np.zeros(n)
    total = 0.0
    for i in range(n):
        j = i + 1 if i + 1 < n else 0
        straight = outline[i, 0] == outline[j, 0] or outline[i, 1] == outline[j, 1]
        steps[i] = 1.0 if straight else math.sqrt(2)
        total += steps[i]
    loop = np.zeros((2, points))
    i, passed = 0, 0.0
    for point in range(points):
        place = point * total / points
        while passed + steps[i] < place:
            passed += steps[i]
            i += 1
        j, part = i + 1 if i + 1 < n else 0, (place - passed) / steps[i]
        loop[0, point] = outline[i, 0] + part * (outline[j, 0] - outline[i, 0]) - x0
        loop[1, point] = outline[i, 1] + part * (outline[j, 1] - outline[i, 1]) - y0
    return loop
