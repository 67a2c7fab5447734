"""The set `symmetry`: the contrast on five rings round the centroid, and how it repeats.

The rings are ellipses with the object's own axes, at 0.5 to 2.5 of its standard deviations, each sampled at
64 angles. Values are over the root mean square of all samples.

- `ring*_h0` to `ring*_h6`: the sizes of a ring's first Fourier coefficients. `ring*_fine`: the root of the
  power in all higher ones.
- `symmetry_major`, `_minor`, `_turn`: the root mean square difference from the mirror image in each axis, and
  from a half turn. `symmetry_mirror` is the least for any axis.
"""

import math

import numpy as np

from gpurqa._core.arrays import Floats
from gpurqa._core.jit import jit
from gpurqa.features.featureset import PatchMeasurer, slots
from gpurqa.features.patch import COSINES, LOOP_POINTS, SINES, Image, Patch, Pose, amplitude

_RINGS, _ANGLES, _HARMONICS = 5, 64, 7
_SPACING = 0.5
_NAMES = ("major", "minor", "turn", "mirror")
_SYMMETRY = slots(*_NAMES)


def _fill(patch: Patch, out: Floats) -> None:
    _measure(patch.small[0], patch.pose, out)


@jit
def _measure(c: Image, pose: Pose, out: Floats) -> None:
    height, width = c.shape
    rings = np.zeros((_RINGS, _ANGLES))
    power = 1e-9
    for ring in range(_RINGS):
        for angle in range(_ANGLES):
            phase = angle * (LOOP_POINTS // _ANGLES)
            u = (ring + 1) * _SPACING * pose.length * COSINES[phase]
            v = (ring + 1) * _SPACING * pose.width * SINES[phase]
            x, y = (
                pose.x + u * pose.along_x + v * pose.across_x,
                pose.y + u * pose.along_y + v * pose.across_y,
            )
            if 0 <= x < width - 1 and 0 <= y < height - 1:
                left, top = int(x), int(y)
                a, b = x - left, y - top
                upper = (1 - a) * c[top, left] + a * c[top, left + 1]
                rings[ring, angle] = (1 - b) * upper + b * (
                    (1 - a) * c[top + 1, left] + a * c[top + 1, left + 1]
                )
                power += rings[ring, angle] * rings[ring, angle]
    unit = math.sqrt(rings.size / power)
    k = 0
    for ring in range(_RINGS):
        rest = 0.0
        for angle in range(_ANGLES):
            rest += rings[ring, angle] * rings[ring, angle] / _ANGLES
        for order in range(_HARMONICS):
            size = amplitude(rings[ring], order)
            rest -= size * size * (2 if order else 1)
            out[k] = size * unit
            k += 1
        out[k] = math.sqrt(max(rest, 0.0)) * unit
        k += 1
    own = out[k:].view(_SYMMETRY)[0]
    own["mirror"] = 2
    for axis in range(-1, _ANGLES):  # -1 is the half turn
        total = 0.0
        for angle in range(_ANGLES // 2):
            a = angle + axis // 2 + 1
            b = (angle + _ANGLES // 2 if axis < 0 else axis - a) & (_ANGLES - 1)
            for ring in range(_RINGS):
                step = rings[ring, a & (_ANGLES - 1)] - rings[ring, b]
                total += step * step
        difference = math.sqrt(2 * total / power)
        if axis < 0:
            own["turn"] = difference
        else:
            own["mirror"] = min(own["mirror"], difference)
        if axis == 0:
            own["major"] = difference
        elif axis == _ANGLES // 2:
            own["minor"] = difference


MEASURER = PatchMeasurer(
    (
        *(
            f"ring{ring + 1}_{name}"
            for ring in range(_RINGS)
            for name in (*(f"h{order}" for order in range(_HARMONICS)), "fine")
        ),
        *(f"symmetry_{name}" for name in _NAMES),
    ),
    _fill,
)
