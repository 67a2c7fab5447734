"""The set `symmetry`: the contrast on five rings round the centroid, and how it repeats.

The rings are ellipses with the object's own axes, at 0.5 to 2.5 of its standard deviations, each sampled at
64 angles. Values are over the root mean square of all samples.

- `ring*_h0` to `ring*_h6`: the sizes of a ring's first Fourier coefficients. `ring*_fine`: the root of the
  power in all higher ones.
- `symmetry_major`, `_minor`, `_turn`: the root mean square difference from the mirror image in each axis, and
  from a half turn. `symmetry_mirror` is the least for any axis.
"""

import math

from gpurqa._core.arrays import Floats
from gpurqa._core.jit import inner
from gpurqa.features.featureset import slots
from gpurqa.features.lanes import LANES, Image, every, load, total
from gpurqa.features.patch import Patch
from gpurqa.features.planes import blank
from gpurqa.features.summaries import amplitude, waves

_RINGS, _ANGLES, _HARMONICS = 5, 64, 7
_SPACING = 0.5
_WAVES = waves(_ANGLES)
_NAMES = ("major", "minor", "turn", "mirror")
_SYMMETRY = slots(*_NAMES)

COLUMNS = (
    *(
        f"ring{ring + 1}_{name}"
        for ring in range(_RINGS)
        for name in (*(f"h{order}" for order in range(_HARMONICS)), "fine")
    ),
    *(f"symmetry_{name}" for name in _NAMES),
)


@inner
def fill(patch: Patch, out: Floats) -> None:
    c, pose = patch.contrast, patch.pose
    height, width = c.shape
    # Each ring is kept twice over, and so is its reverse: any turn of either is then one stretch.
    rings, reverses = blank(_RINGS, 2 * _ANGLES), blank(_RINGS, 2 * _ANGLES)
    power = 1e-9
    for ring in range(_RINGS):
        radius, rest = (ring + 1) * _SPACING, 0.0
        for angle in range(_ANGLES):
            u, v = radius * pose.length * _WAVES[1, 0, angle], radius * pose.width * _WAVES[1, 1, angle]
            x = (width - 1) / 2 + pose.x + u * pose.along_x + v * pose.across_x
            y = (height - 1) / 2 + pose.y + u * pose.along_y + v * pose.across_y
            if 0 <= x < width - 1 and 0 <= y < height - 1:
                left, top = int(x), int(y)
                upper = c[top, left] + (x - left) * (c[top, left + 1] - c[top, left])
                lower = c[top + 1, left] + (x - left) * (c[top + 1, left + 1] - c[top + 1, left])
                value, opposite = upper + (y - top) * (lower - upper), -angle & (_ANGLES - 1)
                rings[ring, angle] = rings[ring, angle + _ANGLES] = value
                reverses[ring, opposite] = reverses[ring, opposite + _ANGLES] = value
                rest += value * value
        power, rest = power + rest, rest / _ANGLES
        for order in range(_HARMONICS):
            size = out[ring * (_HARMONICS + 1) + order] = amplitude(rings[ring], _WAVES, order)
            rest -= size * size * (2 if order else 1)
        out[ring * (_HARMONICS + 1) + _HARMONICS] = math.sqrt(max(rest, 0.0))
    for column in range(_RINGS * (_HARMONICS + 1)):
        out[column] *= math.sqrt(_RINGS * _ANGLES / power)
    own = out[-len(_NAMES) :].view(_SYMMETRY)[0]
    own["turn"] = _difference(rings, rings, _ANGLES // 2, power)
    own["mirror"] = 2
    for turn in range(_ANGLES):
        difference = _difference(rings, reverses, turn, power)
        own["mirror"] = min(own["mirror"], difference)
        if turn == 0:
            own["major"] = difference
        elif turn == _ANGLES // 2:
            own["minor"] = difference


@inner
def _difference(rings: Image, others: Image, turn: int, power: float) -> float:
    squares = every(0)
    for first in range(0, rings.size, 2 * _ANGLES):
        for angle in range(0, _ANGLES, LANES):
            step = load(rings, first + angle) - load(others, first + angle + turn)
            squares = squares + step * step
    return math.sqrt(total(squares) / power)
