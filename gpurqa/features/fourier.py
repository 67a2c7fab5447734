"""The set `fourier`: the outline's spectrum, from 128 points at equal steps.

- `fourier_r1` to `fourier_r10`: amplitudes of the distance from the centroid, over its mean.
- `fourier_z*`: amplitudes of the outline as complex numbers, over their root mean square, for the frequencies
  1 to 4 (`z1`…) and -1 to -4 (`zm1`…).
- `radius_sd`, `radius_min`, `radius_max`: of that distance, over its mean.
"""

import math

import numpy as np

from gpurqa._core.arrays import Floats
from gpurqa._core.jit import jit
from gpurqa.features.featureset import PatchMeasurer, slots
from gpurqa.features.patch import LOOP_POINTS, Patch, amplitude, deviation, harmonic, ratio

_RADIAL, _COMPLEX = 10, 4
_RADIUS_NAMES = ("sd", "min", "max")
_RADIUS = slots(*_RADIUS_NAMES)


def _fill(patch: Patch, out: Floats) -> None:
    _measure(patch.loop, out)


@jit
def _measure(loop: Floats, out: Floats) -> None:
    radius = np.zeros(LOOP_POINTS)
    total = squares = most = 0.0
    least = np.inf
    for i in range(LOOP_POINTS):
        radius[i] = math.sqrt(loop[0, i] * loop[0, i] + loop[1, i] * loop[1, i])
        total, squares = total + radius[i], squares + radius[i] * radius[i]
        least, most = min(least, radius[i]), max(most, radius[i])
    mean, root = total / LOOP_POINTS, math.sqrt(squares / LOOP_POINTS)
    for k in range(_RADIAL):
        out[k] = ratio(amplitude(radius, k + 1), mean)
    for k in range(_COMPLEX):
        (xc, xs), (yc, ys) = harmonic(loop[0], k + 1), harmonic(loop[1], k + 1)
        out[_RADIAL + 2 * k] = ratio(math.hypot(xc + ys, yc - xs), root)
        out[_RADIAL + 2 * k + 1] = ratio(math.hypot(xc - ys, yc + xs), root)
    own = out[-len(_RADIUS_NAMES) :].view(_RADIUS)[0]
    own["sd"] = ratio(deviation(float(LOOP_POINTS), total, squares), mean)
    own["min"], own["max"] = ratio(least, mean), ratio(most, mean)


MEASURER = PatchMeasurer(
    (
        *(f"fourier_r{k + 1}" for k in range(_RADIAL)),
        *(f"fourier_z{sign}{k + 1}" for k in range(_COMPLEX) for sign in ("", "m")),
        *(f"radius_{name}" for name in _RADIUS_NAMES),
    ),
    _fill,
)
