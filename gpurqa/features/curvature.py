"""The set `curvature`: how the outline turns, at four spans.

The outline has 128 points at equal steps. At span s (2, 4, 8 or 16 steps), a point's bulge is its distance
from the midpoint of the points s before and s after it, over the s steps' length: 0 on a straight edge,
1 at the tip of a spine, and negative in a notch. For each span:

- `mean`, `sd`, `skew`, `min`, `max`: of the bulge. `concave`: the share below -0.1.
- `tips`, `notches`: the stretches where it is above 0.5, and below -0.3.
- `neck`: the least length of the chord, over its arc's.
- `h1` to `h4`: amplitudes of the bulge's first Fourier coefficients.
"""

import math

import numpy as np

from gpurqa._core.arrays import Floats
from gpurqa._core.jit import jit
from gpurqa.features.featureset import PatchMeasurer, slots
from gpurqa.features.patch import LOOP_POINTS, Patch, amplitude, deviation

_SPANS = (2, 4, 8, 16)
_NAMES = ("mean", "sd", "skew", "min", "max", "concave", "tips", "notches", "neck", "h1", "h2", "h3", "h4")
_SPAN = slots(*_NAMES)


def _fill(patch: Patch, out: Floats) -> None:
    _measure(patch.loop, out)


@jit
def bulges(loop: Floats, span: int) -> Floats:
    """Return rows of each point's bulge and of its chord over the arc, at a span."""
    n = loop.shape[1]
    arc = 1e-9
    for i in range(n):
        dx, dy = loop[0, i] - loop[0, i - 1], loop[1, i] - loop[1, i - 1]
        arc += math.sqrt(dx * dx + dy * dy) * span / n
    result = np.zeros((2, n))
    for i in range(n):
        a, b = i - span, i + span - n
        cx, cy = loop[0, b] - loop[0, a], loop[1, b] - loop[1, a]
        dx, dy = loop[0, i] - (loop[0, a] + loop[0, b]) / 2, loop[1, i] - (loop[1, a] + loop[1, b]) / 2
        side = dx * cy - dy * cx
        distance = math.sqrt(dx * dx + dy * dy) / arc
        result[0, i] = distance if side >= -1e-9 else -distance
        result[1, i] = math.sqrt(cx * cx + cy * cy) / (2 * arc)
    return result


@jit
def _measure(loop: Floats, out: Floats) -> None:
    n = float(LOOP_POINTS)
    for index in range(len(_SPANS)):
        both = bulges(loop, _SPANS[index])
        bulge, chord = both[0], both[1]
        total = squares = cubes = concave = tips = notches = 0.0
        least, most, shortest = bulge[0], bulge[0], chord[0]
        for i in range(LOOP_POINTS):
            b = bulge[i]
            total, squares, cubes = total + b, squares + b * b, cubes + b * b * b
            least, most, shortest = min(least, b), max(most, b), min(shortest, chord[i])
            concave += b < -0.1
            tips += (b > 0.5) & (bulge[i - 1] <= 0.5)
            notches += (b < -0.3) & (bulge[i - 1] >= -0.3)
        own, mean, sd = out.view(_SPAN)[index], total / n, deviation(n, total, squares)
        third = cubes / n - 3 * mean * squares / n + 2 * mean * mean * mean
        own["mean"], own["sd"], own["min"], own["max"] = mean, sd, least, most
        own["skew"] = third / ((sd + 0.01) * (sd + 0.01) * (sd + 0.01))
        own["concave"], own["tips"], own["notches"], own["neck"] = concave / n, tips, notches, shortest
        own["h1"], own["h2"] = amplitude(bulge, 1), amplitude(bulge, 2)
        own["h3"], own["h4"] = amplitude(bulge, 3), amplitude(bulge, 4)


MEASURER = PatchMeasurer(tuple(f"bulge{span}_{name}" for span in _SPANS for name in _NAMES), _fill)
