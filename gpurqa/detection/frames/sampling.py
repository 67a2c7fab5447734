"""Samples of a frame on a lattice, and their quantiles, from which its lighting and its noise are judged."""

import math
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpurqa._core.arrays import Indices, Pixels
from gpurqa._core.jit import jit

Singles: TypeAlias = NDArray[np.float32]
Shorts: TypeAlias = NDArray[np.int16]


def spread(length: int, count: int) -> Indices:
    """Give the middles of so many equal parts of a length."""
    return np.arange(1, 2 * count, 2) * length // (2 * count)


@jit
def value_at_rank(samples: Shorts, rank: int) -> Singles:
    """Give the value of each column that sorting would put at this place. None may be negative.

    It is found bit by bit, for all columns at once, which is ten times as fast as sorting.
    """
    count, columns = samples.shape
    present, flat = np.int16(0), samples.reshape(samples.size)
    for at in range(len(flat)):
        present = np.int16(present | flat[at])
    found, below = np.zeros(columns, np.int16), np.empty(columns, np.int16)
    for place in range(math.frexp(float(present))[1] - 1, -1, -1):
        bit = np.int16(1 << place)
        for column in range(columns):
            below[column] = 0
        for row in range(count):
            values = samples[row]
            for column in range(columns):
                is_below = values[column] < np.int16(found[column] | bit)
                below[column] = np.int16(below[column] + np.int16(is_below))
        for column in range(columns):
            found[column] |= bit if below[column] <= np.int16(rank) else np.int16(0)
    return found.astype(np.float32)


@jit
def sample_blocks(image: Pixels, rows: Indices, columns: Indices, per_side: int) -> Shorts:
    """Take a lattice of pixels, and cut it into square blocks. Give a column of samples for each block."""
    down, across = len(rows) // per_side, len(columns) // per_side
    samples = np.empty((per_side * per_side, down * across), np.int16)
    for row in range(len(rows)):
        values, (block_row, within) = image[rows[row]], divmod(row, per_side)
        for place in range(per_side):
            target = samples[within * per_side + place, block_row * across :]
            for block in range(across):
                target[block] = values[np.uint64(columns[np.uint64(block * per_side + place)])]
    return samples


def median_of(values: Pixels) -> float:
    """Give the median, at a fraction of the cost of `np.median`."""
    return float(np.sort(values, axis=None)[values.size // 2])
