"""A learned monotone transform that brings each skewed feature close to normal within each class.

A feature x becomes sign(u)·ln(1 + |u|) with u = (x - origin) / width, and is then standardised. That is
linear near the origin and logarithmic far from it, so an origin at one end of the range undoes a skew,
an origin in the middle draws in two heavy tails, and a great width changes nothing.
"""

import numpy as np
from numpy.typing import NDArray

from gpurqa._core.arrays import Array, namespace
from gpurqa.classify.contract import Arrays
from gpurqa.classify.models.rows import Matrix

SAMPLE_ROWS, SEARCH_ROWS = 20_000, 4000
"""The most rows behind a feature's range and scale, and behind the choice of its origin and width."""
END = 0.002
"""The origins tried are the median, and the quantiles this far from each end."""
MIN_GAIN = 0.005
"""The log-likelihood for each row by which a sharper bend must beat a gentler one."""
WIDTHS = (100.0, 3.0, 1.0, 0.3, 0.1, 0.03)
"""The widths tried, in mean absolute deviations from the median."""
LIMIT = 6.0
"""Results are clipped to this many standard deviations, so that no wild value swamps the others.
Stored models depend on it."""


def _bend(u: Array) -> Array:
    xp = namespace(u)
    return xp.copysign(xp.log(xp.abs(u) + 1), u)


def fit(x: Matrix, y: NDArray[np.intp]) -> dict[str, Array]:
    """Choose for each column the origin and width under which classes are likeliest to be equal normals.

    This is Box and Cox's criterion. Unlike the normality of a whole column, it leaves alone a feature that
    is skewed only because it separates classes.
    """
    sample = x[:: -(-len(x) // SAMPLE_ROWS)]
    median = np.median(sample, axis=0)
    low, high = np.quantile(sample, [END, 1 - END], axis=0) - median
    spread = np.abs(sample - median).mean(axis=0)
    varies = spread > 1e-12 * np.abs(median)
    spread[~varies] = 1

    chosen = np.argsort(y, kind="stable")[:: -(-len(x) // SEARCH_ROWS)]
    _, starts, counts = np.unique(y[chosen], return_index=True, return_counts=True)
    scaled = ((x[chosen] - median) / spread).clip(-1e30, 1e30).astype(np.float32)
    best = np.full(x.shape[1], -np.inf)
    origin, gain = median.copy(), np.zeros_like(median)
    for width in WIDTHS:
        for shift in (np.zeros_like(median), low, high):
            bent = _bend((scaled - (shift / spread).astype(np.float32)) / width)
            log_slope = -np.abs(bent).mean(axis=0) - np.log(width)
            bent -= np.repeat(np.add.reduceat(bent, starts) / counts[:, None], counts, axis=0)
            likelihood = log_slope - np.log(np.square(bent).mean(axis=0) + 1e-6 / width**2) / 2
            better = varies & (likelihood > best + MIN_GAIN)
            best[better], origin[better] = likelihood[better], (median + shift)[better]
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
