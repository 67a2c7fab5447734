"""95% intervals for the error of counting alone."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv, gammaincinv

Floats = NDArray[np.float64]
TAIL = 0.025


def sum_interval(total: Floats, squares: Floats, largest: Floats) -> tuple[Floats, Floats]:
    """Give Fay and Feuer's gamma interval for a weighted count of objects that arrive at random.

    Where all weights are equal, it is the exact Poisson interval.

    Parameters
    ----------
    total, squares
        The sum of the objects' weights, and of their squares.
    largest
        The greatest weight that one more object could have had.
    """

    def quantile(mean: Floats, variance: Floats, share: float) -> Floats:
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.asarray(gammaincinv(mean**2 / variance, share) * variance / mean)

    high = quantile(total + largest, squares + largest**2, 1 - TAIL)
    return np.where(total == 0, 0, quantile(total, squares, TAIL)), high


def share_interval(share: Floats, objects: Floats) -> tuple[Floats, Floats]:
    """Give Clopper and Pearson's interval for a share of this many objects, which need not be whole."""
    hits = share * objects
    low = np.where(share == 0, 0, betaincinv(hits, objects - hits + 1, TAIL))
    return low, np.where(share >= 1, 1, betaincinv(hits + 1, objects - hits, 1 - TAIL))
