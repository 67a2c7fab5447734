"""The set `grey`: how far the object's pixels stand out from the background, and where.

c is the contrast, B less the background, over all pieces of the object.

- `grey_p*`: percentiles of c, to 1/128.
- `grey_mean`, `grey_sd`, `grey_skew`, `grey_kurtosis`; `grey_mass`, the sum of |c|.
- `grey_shell*_mean` and `_sd`: c in five shells of equal depth, from the edge to the thickest point.
"""

import numpy as np

from gpurqa._core.arrays import Floats
from gpurqa._core.jit import jit
from gpurqa.features.featureset import PatchMeasurer, slots
from gpurqa.features.patch import Image, Patch, deviation, quantile

_PERCENTS = (1, 10, 25, 50, 75, 90, 99)
_SHELLS, _BINS = 5, 256
_WHOLE_NAMES, _SHELL_NAMES = ("mean", "sd", "skew", "kurtosis", "mass"), ("mean", "sd")
_WHOLE, _SHELL = slots(*_WHOLE_NAMES), slots(*_SHELL_NAMES)


def _fill(patch: Patch, out: Floats) -> None:
    _measure(patch.small[0], patch.depth, patch.scale, out)


@jit
def _measure(contrast: Image, depth: Image, scale: float, out: Floats) -> None:
    values, depths = contrast.ravel(), depth.ravel()
    deepest = 0.0
    for i in range(len(depths)):
        deepest = max(deepest, depths[i])
    histogram, shells = np.zeros(_BINS + 1), np.zeros((_SHELLS, 3))
    n = s1 = s2 = s3 = s4 = mass = 0.0
    per_shell = _SHELLS / deepest
    for i in range(len(values)):
        if depths[i] > 0:
            c = np.float64(values[i])
            histogram[int((c + 1) * (_BINS / 2))] += 1
            n, s1, s2, s3, s4 = n + 1, s1 + c, s2 + c * c, s3 + c * c * c, s4 + c * c * c * c
            mass += abs(c)
            shell = int((depths[i] - 0.5) * per_shell)
            shells[shell, 0] += 1
            shells[shell, 1] += c
            shells[shell, 2] += c * c
    for k in range(len(_PERCENTS)):
        out[k] = quantile(histogram, n, _PERCENTS[k] / 100) / (_BINS / 2) - 1
    mean, sd = s1 / n, deviation(n, s1, s2)
    third = s3 / n - 3 * mean * s2 / n + 2 * mean * mean * mean
    fourth = s4 / n - 4 * mean * s3 / n + 6 * mean * mean * s2 / n - 3 * mean * mean * mean * mean
    spread = sd + 1 / _BINS  # a flat object has no skew, whatever rounding leaves of its variance
    first_shell = len(_PERCENTS) + len(_WHOLE_NAMES)
    whole = out[len(_PERCENTS) : first_shell].view(_WHOLE)[0]
    whole["mean"], whole["sd"], whole["mass"] = mean, sd, mass * scale * scale
    whole["skew"] = third / (spread * spread * spread)
    whole["kurtosis"] = fourth / (spread * spread * spread * spread)
    for shell, own in enumerate(out[first_shell:].view(_SHELL)):
        count, total, squares = shells[shell, 0], shells[shell, 1], shells[shell, 2]
        own["mean"], own["sd"] = total / count if count else mean, deviation(count, total, squares)


MEASURER = PatchMeasurer(
    (
        *(f"grey_p{percent}" for percent in _PERCENTS),
        *(f"grey_{name}" for name in _WHOLE_NAMES),
        *(f"grey_shell{shell + 1}_{what}" for shell in range(_SHELLS) for what in _SHELL_NAMES),
    ),
    _fill,
)
