"""The set `fourier`: the outline's spectrum, from 128 points at equal steps.

- `fourier_r1` to `fourier_r10`: amplitudes of the distance from the centroid, over its mean.
- `fourier_z*`: amplitudes of the outline as complex numbers, over their root mean square, for the frequencies
  1 to 4 (`z1`…) and -1 to -4 (`zm1`…).
- `radius_sd`, `radius_min`, `radius_max`: of that distance, over its mean.
"""

import math

import numpy as np

from gpurqa._core.arrays import Floats
from gpurqa._core.jit import inner
from gpurqa.features.featureset import slots
from gpurqa.features.planes import blank
from gpurqa.features.resampling import LOOP_POINTS, LOOP_WAVES
from gpurqa.features.summaries import MAX_HARMONIC, amplitude, deviation, harmonic, ratio

_COMPLEX = 4
_RADIUS_NAMES = ("sd", "min", "max")
_RADIUS = slots(*_RADIUS_NAMES)

COLUMNS = (
    *(f"fourier_r{k + 1}" for k in range(MAX_HARMONIC)),
    *(f"fourier_z{sign}{k + 1}" for k in range(_COMPLEX) for sign in ("", "m")),
    *(f"radius_{name}" for name in _RADIUS_NAMES),
)


@inner
def fill(loop: Floats, out: Floats) -> None:
    series = blank(3, LOOP_POINTS)
    x, y, radius = series[0], series[1], series[2]
    first = squares = most = 0.0
    least = np.inf
    for i in range(LOOP_POINTS):
        distance = math.sqrt(loop[0, i] * loop[0, i] + loop[1, i] * loop[1, i])
        x[i], y[i], radius[i] = loop[0, i], loop[1, i], distance
        first, squares = first + distance, squares + distance * distance
        least, most = min(least, distance), max(most, distance)
    mean, root = first / LOOP_POINTS, math.sqrt(squares / LOOP_POINTS)
    for k in range(MAX_HARMONIC):
        out[k] = ratio(amplitude(radius, LOOP_WAVES, k + 1), mean)
    for k in range(_COMPLEX):
        (xc, xs), (yc, ys) = harmonic(x, LOOP_WAVES, k + 1), harmonic(y, LOOP_WAVES, k + 1)
        out[MAX_HARMONIC + 2 * k] = ratio(math.hypot(xc + ys, yc - xs), root)
        out[MAX_HARMONIC + 2 * k + 1] = ratio(math.hypot(xc - ys, yc + xs), root)
    own = out[-len(_RADIUS_NAMES) :].view(_RADIUS)[0]
    own["sd"] = ratio(deviation(float(LOOP_POINTS), first, squares), mean)
    own["min"], own["max"] = ratio(least, mean), ratio(most, mean)
