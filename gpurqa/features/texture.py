"""The set `texture`: slopes, ridges and spots of the contrast, at full, half and quarter size.

At each size, every pixel has a gradient g and a Hessian with eigenvalues λ₁ ≥ λ₂, from its eight neighbours.
`texture1_*` is at full size and `texture4_*` at a quarter. The means are over the inside of the object (`in`,
where the pixel and its neighbours are covered) or its edge (`edge`, the other pixels that it reaches):

- `slope`: |g|.
- `ridge`: max(-λ₂, 0) - `spot`. `spot`: max(-λ₁, 0). `groove`: max(λ₁, 0) - `pit`. `pit`: max(λ₂, 0).
  Each is a share of their sum, `rough`.
- `along`, `radial`: the mean of cos 2θ between g and the major axis, and between g and the line from the
  centroid, weighted by |g|².
- `lbp*`: shares of the local binary patterns over the whole object, by how many neighbours are brighter;
  those with more than one arc of brighter neighbours make the rest.
"""

import math

import numpy as np

from gpurqa._core.arrays import Floats
from gpurqa._core.jit import jit
from gpurqa.features.featureset import PatchMeasurer, slots
from gpurqa.features.patch import OCTAVES, Image, Patch, Pose, Region, ratio

_ZONE_NAMES = ("slope", "rough", "ridge", "spot", "groove", "pit", "along", "radial")
_NAMES = (
    *(f"{zone}_{name}" for zone in ("in", "edge") for name in _ZONE_NAMES),
    *(f"lbp{k}" for k in range(9)),
)
_ZONE = slots(*_ZONE_NAMES)
_MAX_PIXELS = 1 << 14  # beyond this, rows are sampled
_NOISE = 1.5 / 255  # a neighbour is brighter if it is so by more than this


def _fill(patch: Patch, out: Floats) -> None:
    # `small` has one more pixel of margin than `full` when it is a reduction.
    shift = 0.0 if patch.scale == 1 else 1.0
    x, y = ((place - shift + 0.5) * patch.scale - 0.5 for place in patch.pose[:2])
    for octave, (contrast, cover) in enumerate(patch.pyramid):
        _measure(contrast, cover, x / 2**octave, y / 2**octave, patch.pose, out[octave * len(_NAMES) :])


@jit
def _measure(c: Image, cover: Region, x0: float, y0: float, pose: Pose, out: Floats) -> None:
    height, width = c.shape
    zones = out[: 2 * len(_ZONE_NAMES)].view(_ZONE)  # They hold sums until the end.
    counts, energies, patterns = np.zeros(2), np.zeros(2), np.zeros(10)
    for y in range(1, height - 1, 1 + c.size // _MAX_PIXELS):
        up, row, down = c[y - 1], c[y], c[y + 1]
        for x in range(width - 2):
            if cover[y, x + 1] < 32:
                continue
            nw, n, ne = up[x], up[x + 1], up[x + 2]
            w, here, e = row[x], row[x + 1], row[x + 2]
            sw, s, se = down[x], down[x + 1], down[x + 2]
            gx, gy = (
                (3 * (ne - nw + se - sw) + 10 * (e - w)) / 32,
                (3 * (sw - nw + se - ne) + 10 * (s - n)) / 32,
            )
            xx, yy, xy = e + w - 2 * here, n + s - 2 * here, (se + nw - ne - sw) / 4
            middle, half = (xx + yy) / 2, math.sqrt((xx - yy) * (xx - yy) / 4 + xy * xy)
            high, low = middle + half, middle - half
            energy = gx * gx + gy * gy
            along = gx * pose.along_x + gy * pose.along_y
            along = 2 * along * along - energy
            dx, dy = x + 1 - x0, y - y0
            radial = gx * dx + gy * dy
            least = min(min(cover[y, x], cover[y, x + 2]), min(cover[y - 1, x + 1], cover[y + 1, x + 1]))
            zone = 0 if least >= 192 else 1
            own = zones[zone]
            counts[zone] += 1
            own["slope"] += math.sqrt(energy)
            energies[zone] += energy
            own["ridge"] += max(-low, 0) - max(-high, 0)
            own["spot"] += max(-high, 0)
            own["groove"] += max(high, 0) - max(low, 0)
            own["pit"] += max(low, 0)
            own["along"] += along
            own["radial"] += 2 * radial * radial / (dx * dx + dy * dy + 1e-9) - energy
            bar = here + _NOISE
            code = (e > bar) | (se > bar) << 1 | (s > bar) << 2 | (sw > bar) << 3
            patterns[
                _PATTERN[code | (w > bar) << 4 | (nw > bar) << 5 | (n > bar) << 6 | (ne > bar) << 7]
            ] += 1
    for zone in range(2):
        own, count = zones[zone], counts[zone]
        rough = own["ridge"] + own["spot"] + own["groove"] + own["pit"]
        own["slope"], own["rough"] = ratio(own["slope"], count), ratio(rough, count)
        rough, energy = rough + 1e-4 * count, energies[zone] + 1e-8 * count
        own["ridge"], own["spot"] = ratio(own["ridge"], rough), ratio(own["spot"], rough)
        own["groove"], own["pit"] = ratio(own["groove"], rough), ratio(own["pit"], rough)
        own["along"], own["radial"] = ratio(own["along"], energy), ratio(own["radial"], energy)
    for pattern in range(9):
        out[2 * len(_ZONE_NAMES) + pattern] = ratio(patterns[pattern], counts[0] + counts[1])


def _patterns() -> np.ndarray:
    brighter = (np.arange(256)[:, None] >> np.arange(8)) & 1
    changes = (brighter != np.roll(brighter, 1, axis=1)).sum(axis=1)
    return np.where(changes <= 2, brighter.sum(axis=1), 9)


_PATTERN = _patterns()

MEASURER = PatchMeasurer(tuple(f"texture{2**k}_{name}" for k in range(OCTAVES) for name in _NAMES), _fill)
