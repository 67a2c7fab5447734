"""A learned monotone transform that brings each skewed feature close to a standard normal.

A feature x becomes sign(u)·ln(1 + |u|) with u = (x - origin) / width, and is then standardised. That is
linear near the origin and logarithmic far from it, so an origin at one end of the range undoes a skew,
an origin in the middle draws in two heavy tails, and a great width changes nothing.
"""

from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from gpurqa.arrays import Array, namespace
from gpurqa.classify.contract import Arrays

QUANTILES = 200
"""The transform is chosen on this many evenly spaced quantiles of a feature."""
SAMPLE_ROWS = 50_000
WIDTHS = (100.0, 3.0, 1.0, 0.3, 0.1, 0.03)
"""The widths tried, in mean absolute deviations from the median."""
LIMIT = 6.0
"""Results are clipped to this many standard deviations, so that no wild value swamps the others."""


def _bend(u: Array) -> Array:
    xp = namespace(u)
    return xp.copysign(xp.log(xp.abs(u) + 1), u)


def fit(x: NDArray[np.float64]) -> dict[str, Array]:
    """Choose for each column the origin and width that make its normal probability plot straightest."""
    sample = np.sort(x[:: -(-len(x) // SAMPLE_ROWS)], axis=0)
    levels = (np.arange(QUANTILES) + 0.5) / QUANTILES
    normal = np.array([NormalDist().inv_cdf(level) for level in levels])
    quantiles = sample[(levels * len(sample)).astype(np.intp)]
    median = quantiles[QUANTILES // 2]
    spread = np.abs(sample - median).mean(axis=0)
    varies = spread > 1e-12 * np.abs(median)
    spread[~varies] = 1

    best = np.full(x.shape[1], -np.inf)
    origin, gain = median.copy(), np.zeros_like(median)
    for width in WIDTHS:
        for candidate in (median, quantiles[0], quantiles[-1]):
            bent = _bend((quantiles - candidate) / (width * spread))
            straightness = normal @ bent / np.maximum(bent.std(axis=0), 1e-9)
            better = varies & (straightness > best + 1e-3)
            best[better], origin[better] = straightness[better], candidate[better]
            gain[better] = 1 / (width * spread[better])

    bent = _bend((sample - origin) * gain)
    return {
        "transform_origin": origin,
        "transform_gain": gain,
        "transform_mean": bent.mean(axis=0).astype(np.float32),
        "transform_scale": (1 / np.where(varies, bent.std(axis=0), 1)).astype(np.float32),
    }


def apply(arrays: Arrays, x: Array) -> Array:
    """Transform rows of features, giving float32. A column that was constant gives 0."""
    u = x - arrays["transform_origin"]
    u *= arrays["transform_gain"]
    z = _bend(u.clip(-1e30, 1e30, out=u).astype(np.float32))
    z -= arrays["transform_mean"]
    z *= arrays["transform_scale"]
    return z.clip(-LIMIT, LIMIT, out=z)
