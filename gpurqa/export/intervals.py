"""Sums over objects, and their 95% intervals: for counting, and for the classifier's mistakes."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import betaincinv, gammaincinv, ndtri

from gpurqa._core.arrays import Floats

TAIL = 0.025
Interval = tuple[Floats, Floats]


class ClassSums(NamedTuple):
    """A quantity added up over objects, in matrices with a column for each class."""

    value: Floats
    squares: Floats
    """The sum of the squares of the objects' parts in it."""
    largest: Floats
    """The greatest of those parts."""
    shared_error: Floats
    """The standard deviation of the mistakes that the classifier makes alike on all the objects."""
    own_variance: Floats
    """The variance of the mistakes that it makes on one object at a time."""

    @classmethod
    def zeros(cls, rows: int, classes: int) -> Self:
        """Start the sums."""
        return cls(*(np.zeros((rows, classes)) for _ in cls._fields))

    @property
    def mistakes(self) -> Floats:
        """The variance that the classifier adds."""
        return self.shared_error**2 + self.own_variance

    def interval(self, largest: Floats) -> Interval:
        """Give the interval of `value`, if one more object could have added at most `largest`."""
        return widened(self.value, sum_interval(self.value, self.squares, largest), self.mistakes)

    def shares(self) -> tuple[Floats, Interval]:
        """Give each class's share of its row, and the interval of that."""
        whole = self.value.sum(axis=1, keepdims=True)
        share, objects = self.value / whole, whole**2 / self.squares.sum(axis=1, keepdims=True)
        low, high = widened(share, share_interval(share, objects), self.mistakes / whole**2)
        return share, (low, np.minimum(high, 1))


def sum_interval(total: Floats, squares: Floats, largest: Floats) -> Interval:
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


def share_interval(share: Floats, objects: Floats) -> Interval:
    """Give Clopper and Pearson's interval for a share of this many objects, which need not be whole."""
    hits = share * objects
    low = np.where(share == 0, 0, betaincinv(hits, objects - hits + 1, TAIL))
    return low, np.where(share >= 1, 1, betaincinv(hits + 1, objects - hits, 1 - TAIL))


def widened(value: Floats, interval: Interval, variance: Floats) -> Interval:
    """Add an independent normal error to an interval, by adding the squares of the distances to each end."""
    if not variance.any():
        return interval
    added = ndtri(1 - TAIL) ** 2 * variance
    below, above = (np.sqrt((end - value) ** 2 + added) for end in interval)
    return np.maximum(value - below, 0), value + above
