"""The 13 RQA and 4 ESQ measures, from tallies. The only home of these formulas, for NumPy and CuPy.

A series gets the same bits in any batch and on any back end. So fractions are added in fixed point, where
order and padding cannot matter, and logarithms come from one table.
"""

from typing import NamedTuple

import numpy as np

from gpurqa._core.arrays import Array, namespace
from gpurqa.recurrence.parameters import MAX_LENGTH, Parameters
from gpurqa.recurrence.tallies import Tallies

RQA = (
    *("rr", "det", "l_mean", "l_max", "entr", "lam", "tt", "v_max"),
    *("t1", "t2", "rpde", "clustering", "transitivity"),
)
ESQ = ("eye_count", "eye_mean", "eye_median", "eye_sum")
MEASURES = RQA + ESQ

_LOGARITHMS = np.log(np.maximum(np.arange(MAX_LENGTH + 1), 1))
_ENTROPY_UNIT = 2.0**58  # no entropy reaches 32
_CLUSTERING_UNIT = 2.0**45  # no node has more than 2, and there are at most 2**16
_EYE_BITS = 33  # an eye has fewer than 2**32 cells


class _Lines(NamedTuple):
    histogram: Array
    number: Array
    points: Array
    longest: Array


def measures(tallies: Tallies, sizes: Array, parameters: Parameters) -> Array:
    """Return a row for each series, with the columns `MEASURES`."""
    xp = namespace(sizes)
    degrees, walks = tallies.degrees, tallies.walks
    ones = degrees.sum(axis=1)
    outside = xp.maximum(sizes - parameters.theiler, 0)
    cells = outside * (outside + 1) if parameters.theiler else sizes * sizes
    diagonals = _lines(tallies.diagonals, parameters.lmin)
    verticals = _lines(tallies.verticals, parameters.vmin)
    gaps = _lines(tallies.gaps, 1)

    # Successive ones of a column are one row apart, plus the gap between them.
    filled = xp.count_nonzero(degrees, axis=1)
    steps = ones - filled
    inner_gaps = gaps.points - (sizes - filled) * sizes

    squares = degrees * degrees
    shares = walks / xp.maximum(squares - degrees, 1)
    shares *= (degrees > 1) * _CLUSTERING_UNIT

    columns = (
        _ratio(ones, cells),
        _ratio(diagonals.points, ones),
        _ratio(diagonals.points, diagonals.number),
        diagonals.longest,
        _entropy(diagonals),
        _ratio(verticals.points, ones),
        _ratio(verticals.points, verticals.number),
        verticals.longest,
        _ratio(steps + inner_gaps, steps),
        _ratio(tallies.onset_span, tallies.onset_steps),
        _entropy(gaps) / _log(xp.maximum(gaps.longest, 2)),  # with one length, the entropy is 0
        shares.astype(xp.int64).sum(axis=1) / _CLUSTERING_UNIT / sizes,
        _ratio(walks.sum(axis=1), squares.sum(axis=1)),
        *_eyes(tallies.eye_counts, tallies.eye_sizes),
    )
    return xp.stack(columns, axis=1)


def _ratio(total: Array, number: Array) -> Array:
    """A mean, which is 0 where there is nothing to average."""
    return total / namespace(number).maximum(number, 1)


def _lines(histogram: Array, shortest: int) -> _Lines:
    xp = namespace(histogram)
    width = histogram.shape[1] - 1
    kept = histogram[:, shortest:] if shortest <= width else xp.zeros_like(histogram[:, :1])
    number = kept.sum(axis=1)
    points = (kept * xp.arange(shortest, shortest + kept.shape[1])).sum(axis=1)
    longest = (width - (kept > 0)[:, ::-1].argmax(axis=1)) * (number > 0)
    return _Lines(kept, number, points, longest)


def _entropy(lines: _Lines) -> Array:
    """Shannon entropy, as (T ln T - Σ c ln c) / T for counts c with total T."""
    xp = namespace(lines.number)
    unit = _ENTROPY_UNIT / xp.maximum(lines.number[:, None], 1)

    def summed(counts: Array) -> Array:
        terms = _log(counts)
        terms *= counts
        terms *= unit
        return terms.astype(xp.int64).sum(axis=1)

    return (summed(lines.number[:, None]) - summed(lines.histogram)) / _ENTROPY_UNIT


def _log(counts: Array) -> Array:
    """Natural logarithms of counts below 2**26, with 0 for 0. A GPU's own `log` rounds differently."""
    xp = namespace(counts)
    largest = int(counts.max())
    table = xp.asarray(_LOGARITHMS[: largest + 1])
    if largest < len(_LOGARITHMS):
        return table.take(counts)
    # Past the table, c = 1024·q·(1 + y) with y < 1/64, and ln(1 + y) is a short series.
    large = counts >= len(_LOGARITHMS)
    q = xp.where(large, counts >> 10, counts)
    y = large * (counts & 1023) / xp.maximum(q << 10, 1)
    series = xp.zeros_like(y)
    for power in range(9, 0, -1):
        series = y * (1 / power - series)
    return table.take(q) + (large * float(_LOGARITHMS[1024]) + series)


def _eyes(counts: Array, sizes: Array) -> tuple[Array, Array, Array, Array]:
    xp = namespace(counts)
    ends = counts.cumsum()
    owners = xp.searchsorted(ends, xp.arange(len(sizes)), side="right")
    # The leading zero stands in for the eyes of a series that has none.
    ordered = xp.zeros(len(sizes) + 1, xp.int64)
    ordered[1:] = xp.sort(owners << _EYE_BITS | sizes) & ((1 << _EYE_BITS) - 1)
    running = ordered.cumsum()
    total = running[ends] - running[ends - counts]
    middle = ordered[ends - counts // 2] + ordered[(ends - (counts - 1) // 2) * (counts > 0)]
    return counts, _ratio(total, counts), middle * (counts > 0) / 2, total
