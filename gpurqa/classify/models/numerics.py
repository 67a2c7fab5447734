"""Small pieces of array code that the models share."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from gpurqa._core.arrays import Array, namespace
from gpurqa._core.errors import GpurqaError

BLOCK_ROWS = 1024
"""Rows handled at once, so that temporary arrays stay small whatever the table's size."""
ABSENT = -1e30
"""The score of a class that a model has never seen."""


def in_blocks(function: Callable[[Array], Array], x: Array, rows: int = BLOCK_ROWS) -> Array:
    """Apply a function that maps rows to rows, a block at a time."""
    first = function(x[:rows])
    result = namespace(x).empty((len(x), *first.shape[1:]), dtype=first.dtype)
    result[:rows] = first
    for start in range(rows, len(x), rows):
        result[start : start + rows] = function(x[start : start + rows])
    return result


def softmax(scores: Array) -> Array:
    """Turn each row of scores into probabilities."""
    # The floor keeps float32 clear of subnormal numbers, which are very slow.
    xp = namespace(scores)
    odds = xp.exp(xp.maximum(scores - scores.max(axis=1, keepdims=True), -40))
    return odds / odds.sum(axis=1, keepdims=True)


def squared_distances(points: Array, centres: Array) -> Array:
    """Give the squared distance from each point to each centre."""
    squares = points @ (-2 * centres.T)
    squares += (points * points).sum(axis=1, keepdims=True)
    squares += (centres * centres).sum(axis=1)
    return namespace(points).maximum(squares, 0, out=squares)


def class_sums(x: NDArray[np.floating], y: NDArray[np.intp], classes: int) -> NDArray[np.float64]:
    """Give a row of sums for each class, which may have no members."""
    return np.stack([np.bincount(y, column, classes) for column in x.T], axis=1).astype(np.float64)


def degrees_of_freedom(y: NDArray[np.intp]) -> int:
    """Give the divisor of a pooled within-class variance."""
    classes = int(y.max()) + 1
    if len(y) <= classes:
        raise GpurqaError(
            f"{len(y)} objects in {classes} classes are too few to fit a model; label more of each class"
        )
    return len(y) - classes
