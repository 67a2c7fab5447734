"""The `cpu` back end's plot: R as bits, 64 cells to a word, with cell j in bit j % 64 of word j // 64.

Cells are screened in float32, 64 at a time. The few that lie within its error bound of eps are redone in
float64, exactly as the definition has it. Only tiles on and below the diagonal are computed; the rest are
their mirror images. On a long, smooth series, the ranges of two stretches of samples settle most tiles whole.
"""

import numpy as np

from gpurqa._core.jit import inner
from gpurqa.recurrence.parameters import NORMS
from gpurqa.recurrence.simd import (
    LANES,
    Pointer,
    lowest_one,
    pointer,
    screen_euclidean,
    screen_manhattan,
    screen_maximum,
    transpose,
)

_EUCLIDEAN, _MAXIMUM = NORMS.index("euclidean"), NORMS.index("maximum")
_ROUNDING = 2.0**-22  # four times float32's unit roundoff
_FLOAT32_REACH = 1e15  # squares and sums of larger values could overflow


@inner
def row_stride(n: int) -> int:
    """Words in a row. There is always room for a zero after the last cell, which ends the last run."""
    return (n // (64 * LANES) + 1) * LANES


@inner
def build_plot(
    x: Pointer,
    n: int,
    eps: float,
    embedding: tuple[int, int, int],
    bits: Pointer,
    scaled: Pointer,
    block: Pointer,
    tile: Pointer,
) -> None:
    """Fill rows 0 to n - 1 of `bits`, and zero the rows -1 and n. The last three arguments are scratch."""
    m, tau, norm = embedding
    stride = row_stride(n)
    low, high = _rescale(x, n + (m - 1) * tau, eps, m, norm, scaled)
    for word in range(-stride, (n + 1) * stride):
        bits[word] = 0
    ranges = pointer(scaled, n + (m - 1) * tau + 64)
    for first in range(0, n, 64):
        _find_range(pointer(scaled, first), min(64, n - first) + (m - 1) * tau, pointer(ranges, first >> 5))
    for left in range(0, n, 64):
        for k in range(m):
            for j in range(64):
                block[64 * k + j] = scaled[left + k * tau + j]
        inside = -1 if left + 64 <= n else (1 << (n - left)) - 1
        for top in range(left, n, 64):
            rows = min(64, n - top)
            least, most = _tile_totals(pointer(ranges, top >> 5), pointer(ranges, left >> 5), m, norm)
            if least > high:
                continue
            if most < low and rows == 64 and inside == -1:
                for r in range(64):
                    bits[(top + r) * stride + (left >> 6)] = bits[(left + r) * stride + (top >> 6)] = -1
                continue
            for r in range(rows):
                arguments = (pointer(scaled, top + r), block, m, tau, low, high)
                if norm == _EUCLIDEAN:
                    near, possible = screen_euclidean(arguments)
                elif norm == _MAXIMUM:
                    near, possible = screen_maximum(arguments)
                else:
                    near, possible = screen_manhattan(arguments)
                doubtful = (possible ^ near) & inside
                while doubtful:
                    j = lowest_one((doubtful,))
                    near |= _recurs(pointer(x, top + r), pointer(x, left + j), eps, embedding) << j
                    doubtful &= doubtful - 1
                tile[r] = bits[(top + r) * stride + (left >> 6)] = near & inside
            if top > left:
                for r in range(rows, 64):
                    tile[r] = 0
                transpose((tile,))
                for r in range(64):
                    bits[(left + r) * stride + (top >> 6)] = tile[r]


@inner
def _find_range(values: Pointer, count: int, out: Pointer) -> None:
    least = most = values[0]
    for i in range(count):
        least, most = min(least, values[i]), max(most, values[i])
    out[0], out[1] = least, most


@inner
def _tile_totals(a: Pointer, b: Pointer, m: int, norm: int) -> tuple[float, float]:
    """Bound the totals between vectors whose samples lie in two ranges."""
    least, most = (
        max(float(a[0] - b[1]), float(b[0] - a[1]), 0.0),
        max(float(a[1] - b[0]), float(b[1] - a[0])),
    )
    if norm == _EUCLIDEAN:
        least, most = least * least, most * most
    return (least, most) if norm == _MAXIMUM else (m * least, m * most)


@inner
def _rescale(
    x: Pointer, length: int, eps: float, m: int, norm: int, scaled: Pointer
) -> tuple[np.float32, np.float32]:
    """Write the samples as float32 in units of eps, and return the totals between which a cell is in doubt.

    With u the unit roundoff and M the largest scaled sample, each difference is off by at most 2uM from the
    samples' rounding, so any of the norms by 2uMm. The arithmetic adds a relative (m + 3)u. The slack is
    twice both.
    """
    largest = 0.0
    origin, unit = x[0], 1 / eps
    for i in range(length):
        value = (x[i] - origin) * unit
        scaled[i] = value
        largest = max(largest, abs(value))
    for i in range(length if largest < _FLOAT32_REACH else 0, length + 64):
        scaled[i] = 0
    slack = _ROUNDING * (min(largest, _FLOAT32_REACH) * m + m + 4)
    low, high = max(1 - slack, 0.0), 1 + slack
    if norm == _EUCLIDEAN:
        low, high = low * low, high * high
    return np.float32(low), np.float32(high)


@inner
def _recurs(a: Pointer, b: Pointer, eps: float, embedding: tuple[int, int, int]) -> int:
    m, tau, norm = embedding
    total = 0.0
    for k in range(m):
        step = abs(a[k * tau] - b[k * tau])
        if norm == _MAXIMUM:
            total = max(total, step)
        else:
            total += step * step if norm == _EUCLIDEAN else step
    return 1 if total < (eps * eps if norm == _EUCLIDEAN else eps) else 0
