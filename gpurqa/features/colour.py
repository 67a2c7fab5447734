"""The set `colour`: the hue of the object's largest piece. All are 0 for a grey image.

With R, G and B from 0 to 1 and S = R + G + B + 0.1, `red` is (R - G)/S and `blue` is (2B - R - G)/2S.
For each of the two:

- `mean`, `sd`, `p10`, `p50`, `p90`: over the object.
- `slope`: its covariance with (R + G + B)/3, over that one's deviation.
- `core`: its mean in a disc round the centroid that has a quarter of the object's area.
- `rough`: the mean absolute difference between neighbouring pixels.

A large object is sampled on a grid, at about 4,096 pixels or fewer.
"""

import numpy as np
from numpy.typing import NDArray

from gpurqa._core.arrays import Floats
from gpurqa._core.jit import inner, jit
from gpurqa.features.featureset import PatchMeasurer, slots
from gpurqa.features.patch import Patch, deviation, quantile, ratio

_NAMES = ("mean", "sd", "p10", "p50", "p90", "slope", "core", "rough")
_HUE = slots(*_NAMES)
_BINS = 512
_MAX_PIXELS = 1 << 12  # beyond this, pixels are sampled


def _fill(patch: Patch, out: Floats) -> None:
    shape = patch.shape
    if shape.colour is not None:
        step = 1 + int((shape.area / _MAX_PIXELS) ** 0.5)
        sampled = np.divide(shape.colour[::step, ::step], 255, dtype=np.float32, order="C")
        inside = np.ascontiguousarray(shape.mask[::step, ::step])
        x, y = shape.centroid
        _measure(sampled, inside, x / step, y / step, shape.area / step**2, out)


@jit
def _measure(
    rgb: NDArray[np.float32], mask: NDArray[np.bool_], x0: float, y0: float, area: float, out: Floats
) -> None:
    height, width = mask.shape
    for channel in range(2):
        histogram = np.zeros(_BINS + 1)
        n = total = squares = light = light_squares = product = core = in_core = rough = pairs = 0.0
        for y in range(height):
            for x in range(width):
                if not mask[y, x]:
                    continue
                hue, level = _hue(rgb, y, x, channel), float(rgb[y, x, 0] + rgb[y, x, 1] + rgb[y, x, 2]) / 3
                histogram[int((hue + 1) * (_BINS / 2))] += 1
                n, total, squares = n + 1, total + hue, squares + hue * hue
                light, light_squares = light + level, light_squares + level * level
                product += level * hue
                if ((x - x0) * (x - x0) + (y - y0) * (y - y0)) * 4 * np.pi < area:
                    core, in_core = core + hue, in_core + 1
                if x and y and mask[y - 1, x] and mask[y, x - 1]:
                    rough += abs(hue - _hue(rgb, y - 1, x, channel)) + abs(hue - _hue(rgb, y, x - 1, channel))
                    pairs += 2
        if squares == 0:  # a grey object, or one that the grid misses
            continue
        own = out.view(_HUE)[channel]
        own["mean"], own["sd"] = total / n, deviation(n, total, squares)
        own["p10"] = quantile(histogram, n, 0.1) / (_BINS / 2) - 1
        own["p50"] = quantile(histogram, n, 0.5) / (_BINS / 2) - 1
        own["p90"] = quantile(histogram, n, 0.9) / (_BINS / 2) - 1
        own["slope"] = (product / n - light * total / (n * n)) / (deviation(n, light, light_squares) + 0.01)
        own["core"], own["rough"] = core / in_core if in_core else total / n, ratio(rough, pairs)


@inner
def _hue(rgb: NDArray[np.float32], y: int, x: int, channel: int) -> float:
    r, g, b = rgb[y, x, 0], rgb[y, x, 1], rgb[y, x, 2]
    return float(min(max((b - (r + g) / 2 if channel else r - g) / (abs(r + g + b) + 0.1), -1.0), 1.0))


MEASURER = PatchMeasurer(tuple(f"{hue}_{name}" for hue in ("red", "blue") for name in _NAMES), _fill)
