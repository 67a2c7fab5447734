"""The `cpu` back end's plot: R as bits, made in tiles of 64 rows, with a word of 64 cells for each.

A cell is decided in the cheapest of three ways that is sure to give the definition's verdict:

1. By the triangle inequality, if its row is well within or beyond eps of the centre of its column's group.
2. In float32, a block at a time.
3. In float64, if any cell of its block lies within float32's error bound of eps.

Only the closed walks and the eyes need a plot to be kept. Cell j of a row is then bit j % 64 of word j // 64.
"""

from typing import NamedTuple

import numpy as np

from gpurqa._core.jit import inner
from gpurqa.recurrence.cpu_distances import GROUP, fill_block, greatest_size, probe, radius
from gpurqa.recurrence.parameters import NORMS
from gpurqa.recurrence.simd import (
    LANES,
    Pointer,
    Vector,
    count_ones,
    counting_from,
    load,
    lowest_one,
    nonzero_lanes,
    pointer,
    spread,
    store,
    transpose,
    where,
)

_EUCLIDEAN = NORMS.index("euclidean")
_ROUNDING = 2.0**-22  # four times float32's unit roundoff
_FLOAT32_REACH = 1e15  # squares and sums of larger values could overflow
_GROUPS = 64 // GROUP


class Vectors(NamedTuple):
    """One series, ready for making tiles. Its samples go on, as zeros, to a group past the last tile."""

    n: int
    embedding: tuple[int, int, int]
    """m, tau, and the norm's place in `NORMS`."""
    eps: float
    exact: Pointer
    scaled: Pointer
    """The samples as float32, in units of eps."""
    bounds: Pointer
    """Pairs of float32 totals: below the first is black, and above the second is white.

    Pair 0 is for one cell, and pair g + 1 for all of group g, by the total to its centre.
    """


@inner
def tile_count(n: int) -> int:
    """Tiles along a side. There is always room for a white cell after the last, which ends every line."""
    return n // 64 + 1


@inner
def row_stride(n: int) -> int:
    """Words in a row of a kept plot."""
    return (n // (64 * LANES) + 1) * LANES


@inner
def fill_vectors(vectors: Vectors, samples: Pointer) -> None:
    """Copy and scale the samples, and work out the bounds.

    With u the unit roundoff and M the largest scaled sample, each difference is off by at most 2uM from the
    samples' rounding, so any of the norms by 2uMm. The arithmetic adds a relative (m + 3)u. The slack is
    twice both.
    """
    n, (m, tau, norm), eps, exact, scaled, bounds = vectors
    length, padded = n + (m - 1) * tau, 64 * tile_count(n)
    end = length - n + padded + GROUP
    origin, unit = samples[0], 1 / eps
    for i in range(length):
        exact[i] = samples[i]
        scaled[i] = (samples[i] - origin) * unit
    for i in range(length, end):
        exact[i] = scaled[i] = 0
    largest = 0.0
    for i in range(0, length, GROUP):
        largest = max(largest, greatest_size(pointer(scaled, i)))
    for i in range(0 if largest < _FLOAT32_REACH else length):
        scaled[i] = 0
    slack = _ROUNDING * (min(largest, _FLOAT32_REACH) * m + m + 4)
    bounds[0], bounds[1] = _total(1 - slack, norm), _total(1 + slack, norm)
    for group in range(padded // GROUP):
        farthest = radius(pointer(scaled, GROUP * group), vectors.embedding)
        reach = ((np.sqrt(farthest) if norm == _EUCLIDEAN else farthest) + slack) * (1 + slack)
        bounds[2 * group + 2] = _total(1 - reach - slack, norm)
        bounds[2 * group + 3] = _total((1 + reach + slack) * (1 + slack), norm)


@inner
def _total(distance: float, norm: int) -> float:
    distance = max(distance, 0.0)
    return distance * distance if norm == _EUCLIDEAN else distance


@inner
def make_tile(vectors: Vectors, top: int, left: int, tile: Pointer, mirror: Pointer) -> None:
    """Make the tile that starts at a cell on or above the main diagonal, and its mirror image."""
    n, embedding, eps, exact, scaled, bounds = vectors
    group_bounds = pointer(bounds, 2 + 2 * (left // GROUP))
    in_plot = low_bits(min((n - left + GROUP - 1) // GROUP, _GROUPS))
    unsettled = 0
    for group in range(_GROUPS):
        words, rows = pointer(tile, GROUP * group), pointer(scaled, top + GROUP * group)
        needed = in_plot & (-1 << group if top == left else -1)
        unsettled |= (probe(words, rows, pointer(scaled, left), embedding, group_bounds) & needed) << (
            _GROUPS * group
        )
    low, margin = bounds[0], bounds[1] - bounds[0]
    while unsettled:
        block = lowest_one(unsettled)
        unsettled &= unsettled - 1
        row, column = GROUP * (block // _GROUPS), GROUP * (block % _GROUPS)
        words, i, j = pointer(tile, row), top + row, left + column
        if fill_block(words, column, pointer(scaled, i), pointer(scaled, j), embedding, low, margin):
            limit = _total(eps, embedding[2])
            fill_block(words, column, pointer(exact, i), pointer(exact, j), embedding, limit, 0.0)

    for row in range(0, 64 if left + 64 > n else 0, LANES):
        store(tile, row, where(counting_from(top + row) < n, load(tile, row) & low_bits(n - left), 0))
    flip(tile, mirror)
    for row in range(0, 64 if top == left else 0, LANES):
        store(tile, row, load(tile, row) | load(mirror, row))


@inner
def flip(tile: Pointer, out: Pointer) -> None:
    """Transpose a tile. Most tiles of a long, smooth series have one colour, and need only be copied."""
    colour = -(tile[0] & 1)
    others = spread(0)
    for row in range(0, 64, LANES):
        others = others | load(tile, row) ^ colour
    if nonzero_lanes(others):
        transpose(tile, out)
    else:
        for row in range(0, 64, LANES):
            store(out, row, colour)


@inner
def clear_band(tile: Pointer, offset: int, theiler: int) -> None:
    """Turn a tile of R into one of A. Its first cell is `offset` columns right of the main diagonal."""
    for row in range(0, 64 if abs(offset) - 63 < theiler else 0, LANES):
        on_diagonal = counting_from(row - offset)
        band = bits_below(on_diagonal + theiler) & ~bits_below(on_diagonal - theiler + 1)
        store(tile, row, load(tile, row) & ~band)


@inner
def keep_tile(tile: Pointer, bits: Pointer, stride: int) -> None:
    for row in range(64):
        bits[row * stride] = tile[row]


@inner
def low_bits(count: int) -> int:
    """Set the lowest bits of a word, from 0 to 63 of them."""
    return (1 << count) - 1


@inner
def bits_below(places: Vector) -> Vector:
    """Set the bits below any place, in each lane."""
    return where(places > 63, -1, where(places > 0, (spread(1) << (places & 63)) - 1, 0))


@inner
def differences(words: Pointer) -> Vector:
    """Give the cells of `LANES` words of a kept row that differ from the cell before them."""
    return load(words, 0) ^ (load(words, 0) << 1 | load(words, -1) >> 63)


@inner
def list_ones(words: Pointer, origin: int, out: Pointer, count: int) -> int:
    """Append the positions of the ones in 64 words, counted from `origin`, and return the new count.

    Up to three more entries are spoilt. Positions are written four at a time, needed or not, and only for
    the words that have any, which spares the branches that are hardest to predict.
    """
    filled = 0
    for at in range(0, 64, LANES):
        filled |= nonzero_lanes(load(words, at)) << at
    while filled:
        at = lowest_one(filled)
        filled &= filled - 1
        word, first, place = words[at], origin + 64 * at, count
        count += count_ones(word)
        while word:
            for slot in range(4):
                out[place + slot] = first + lowest_one(word)
                word &= word - 1
            place += 4
    return count
