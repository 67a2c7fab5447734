"""Small compiled summaries that several feature sets use."""

import math

import numpy as np

from gpurqa._core.jit import inner
from gpurqa.features.patch import LOOP_POINTS, Floats

COSINES = np.cos(2 * np.pi * np.arange(LOOP_POINTS) / LOOP_POINTS)
SINES = np.sin(2 * np.pi * np.arange(LOOP_POINTS) / LOOP_POINTS)


@inner
def ratio(top: float, bottom: float) -> float:
    """A quotient that is 0 where there is nothing to divide by."""
    return top / bottom if bottom > 1e-12 else 0.0


@inner
def deviation(count: float, total: float, squares: float) -> float:
    """A standard deviation from running sums."""
    mean = ratio(total, count)
    return math.sqrt(max(ratio(squares, count) - mean * mean, 0.0))


@inner
def harmonic(values: Floats, k: int) -> tuple[float, float]:
    """The means of values·cos(kθ) and values·sin(kθ) round a circle whose length divides `LOOP_POINTS`."""
    step = k * (LOOP_POINTS // len(values))
    cos = sin = 0.0
    for i in range(len(values)):
        phase = (i * step) & (LOOP_POINTS - 1)
        cos, sin = cos + values[i] * COSINES[phase], sin + values[i] * SINES[phase]
    return cos / len(values), sin / len(values)


@inner
def amplitude(values: Floats, k: int) -> float:
    """The size of a circular series' k-th Fourier coefficient."""
    cos, sin = harmonic(values, k)
    return math.sqrt(cos * cos + sin * sin)


@inner
def quantile(histogram: Floats, total: float, share: float) -> float:
    """The place, in bins, below which a share of a histogram's total lies."""
    wanted, below = share * total, 0.0
    for index in range(len(histogram)):
        if below + histogram[index] > wanted:
            return float(index + (wanted - below) / histogram[index])
        below += histogram[index]
    return 0.0
