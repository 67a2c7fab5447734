"""Small compiled summaries that the image sets share."""

import math

import numpy as np
from numpy.typing import NDArray

from gpurqa._core.arrays import Floats
from gpurqa._core.jit import inner
from gpurqa.features.lanes import LANES, Image, every, load, total

MAX_HARMONIC = 10


def waves(points: int) -> Image:
    """Give cos(kθ) and sin(kθ) at equal steps round a circle, as an array [k, cos or sin, point]."""
    angles = np.outer(np.arange(MAX_HARMONIC + 1), np.arange(points)) * (2 * np.pi / points)
    return np.stack([np.cos(angles), np.sin(angles)], axis=1).astype(np.float32)


@inner
def harmonic(values: Image, circle: Image, k: int) -> tuple[float, float]:
    """The means of values·cos(kθ) and values·sin(kθ), with the `waves` of their circle."""
    points = circle.shape[2]
    cos = sin = every(0)
    for at in range(0, points, LANES):
        cos = cos + load(values, at) * load(circle, 2 * k * points + at)
        sin = sin + load(values, at) * load(circle, (2 * k + 1) * points + at)
    return total(cos) / points, total(sin) / points


@inner
def amplitude(values: Image, circle: Image, k: int) -> float:
    """The size of a circular series' k-th Fourier coefficient."""
    cos, sin = harmonic(values, circle, k)
    return math.sqrt(cos * cos + sin * sin)


@inner
def totals(sums: Image) -> Floats:
    """Add up the lanes of each row of running sums."""
    result = np.empty(len(sums))
    for row in range(len(sums)):
        result[row] = total(load(sums, row * LANES))
    return result


@inner
def ratio(top: float, bottom: float) -> float:
    """A quotient that is 0 where there is nothing to divide by."""
    return top / bottom if bottom > 1e-12 else 0.0


@inner
def deviation(count: float, first: float, squares: float) -> float:
    """A standard deviation from running sums."""
    mean = ratio(first, count)
    return math.sqrt(max(ratio(squares, count) - mean * mean, 0.0))


@inner
def quantile(histogram: NDArray[np.int64], count: int, share: float) -> float:
    """The place, in bins, below which a share of a histogram's count lies."""
    wanted, below = share * count, 0
    for index in range(len(histogram)):
        if below + histogram[index] > wanted:
            return float(index + (wanted - below) / histogram[index])
        below += histogram[index]
    return 0.0
