"""The 13 RQA and 4 ESQ measures, from tallies. This is the only home of their formulas.

A series gets the same bits in any batch and on any back end. So fractions are added in fixed point, where
order and padding cannot matter, and logarithms come from one table.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpurqa._core.arrays import Array
from gpurqa.recurrence.parameters import MAX_LENGTH, Parameters
from gpurqa.recurrence.tallies import Counts, Sums, Tallies

Floats = NDArray[np.float64]

RQA = (
    *("rr", "det", "l_mean", "l_max", "entr", "lam", "tt", "v_max"),
    *("t1", "t2", "rpde", "clustering", "transitivity"),
)
ESQ = ("eye_count", "eye_mean", "eye_median", "eye_sum")
MEASURES = RQA + ESQ

LOGARITHMS = np.log(np.maximum(np.arange(MAX_LENGTH + 1), 1))
LOG_DIVISOR = 1024
"""A count past the table is divided by this, and the quotient is looked up."""

_ENTROPY_UNIT = 2.0**58  # no entropy reaches 32
_CLUSTERING_UNIT = 2.0**45  # no node has more than 2, and there are at most 2**16
_EYE_BITS = 33  # an eye has fewer than 2**32 cells


def measures(sums: Sums, sizes: Counts, parameters: Parameters) -> Floats:
    """Return a row for each series, with the columns `MEASURES`."""
    outside = np.maximum(sizes - parameters.theiler, 0)
    cells = outside * (outside + 1) if parameters.theiler else sizes * sizes
    # Successive ones of a column are one row apart, plus the gap between them.
    steps = sums.ones - sums.filled_columns
    inner_gap_cells = sums.gap_cells - (sizes - sums.filled_columns) * sizes
    columns = {
        "rr": _ratio(sums.ones, cells),
        "det": _ratio(sums.diagonal_cells, sums.ones),
        "l_mean": _ratio(sums.diagonal_cells, sums.diagonals),
        "l_max": sums.longest_diagonal,
        "entr": _entropy(sums.diagonals, sums.diagonal_terms),
        "lam": _ratio(sums.vertical_cells, sums.ones),
        "tt": _ratio(sums.vertical_cells, sums.verticals),
        "v_max": sums.longest_vertical,
        "t1": _ratio(steps + inner_gap_cells, steps),
        "t2": _ratio(sums.onset_span, sums.onset_steps),
        # With one length, the entropy is 0.
        "rpde": _entropy(sums.gaps, sums.gap_terms) / _log(np.maximum(sums.longest_gap, 2)),
        "clustering": sums.clustering_terms / _CLUSTERING_UNIT / sizes,
        "transitivity": _ratio(sums.walks, sums.squared_degrees),
        "eye_count": sums.eyes,
        "eye_mean": _ratio(sums.eye_cells, sums.eyes),
        "eye_median": sums.middle_eye_cells / 2,
        "eye_sum": sums.eye_cells,
    }
    return np.array([columns[name] for name in MEASURES]).T


def _ratio(total: Counts, number: Counts) -> Floats:
    """A mean, which is 0 where there is nothing to average."""
    return total / np.maximum(number, 1)


def _entropy(total: Counts, terms: Counts) -> Floats:
    """Shannon entropy, as (T ln T - Σ c ln c) / T for counts c with total T."""
    whole: Counts = entropy_term(total, _log(total), total).astype(np.int64)
    return (whole - terms) / _ENTROPY_UNIT


def _log(counts: Counts) -> Floats:
    """Natural logarithms of counts below 2**26, with 0 for 0. A GPU's own `log` rounds differently."""
    logarithms = LOGARITHMS.take(counts, mode="clip")
    if counts.max() >= len(LOGARITHMS):
        large = counts >= len(LOGARITHMS)
        quotients = counts[large] // LOG_DIVISOR
        logarithms[large] = LOGARITHMS[quotients] + log_of_ratio(counts[large], quotients)
    return logarithms


# The kernels need the next three formulas too. kernels/__init__.py turns them into CUDA, so they may use
# only the arithmetic that it knows.


def entropy_term(count: Array, logarithm: Array, total: Array) -> Array:
    """c ln c / T, in fixed point."""
    return logarithm * count * (_ENTROPY_UNIT / np.maximum(total, 1))


def clustering_term(walks: Array, degree: Array) -> Array:
    """A node's clustering coefficient, in fixed point."""
    return walks / np.maximum(degree * degree - degree, 1) * ((degree > 1) * _CLUSTERING_UNIT)


def log_of_ratio(count: Array, quotient: Array) -> Array:
    """ln(count / quotient), which is ln(LOG_DIVISOR) + ln(1 + y) with y < 1/64, and so a short series."""
    y = (count - quotient * LOG_DIVISOR) / (quotient * LOG_DIVISOR)
    series = 0
    for power in range(9, 0, -1):
        series = y * (1 / power - series)
    return LOGARITHMS[LOG_DIVISOR] + series


def add_up(tallies: Tallies, parameters: Parameters) -> Sums:
    """Add up tallies that are on the host. kernels/sums.cu does the same on a GPU."""
    degrees = tallies.degrees
    diagonals = _lines(tallies.diagonals, parameters.lmin)
    verticals = _lines(tallies.verticals, parameters.vmin)
    gaps = _lines(tallies.gaps, 1)
    eye_cells, middle_eye_cells = _eyes(tallies.eye_counts, tallies.eye_sizes)
    return Sums(
        refused=tallies.refused,
        ones=degrees.sum(axis=1),
        filled_columns=np.count_nonzero(degrees, axis=1),
        squared_degrees=(degrees * degrees).sum(axis=1),
        walks=tallies.walks.sum(axis=1),
        clustering_terms=clustering_term(tallies.walks, degrees).astype(np.int64).sum(axis=1),
        diagonals=diagonals.number,
        diagonal_cells=diagonals.cells,
        longest_diagonal=diagonals.longest,
        diagonal_terms=diagonals.entropy_terms(),
        verticals=verticals.number,
        vertical_cells=verticals.cells,
        longest_vertical=verticals.longest,
        gaps=gaps.number,
        gap_cells=gaps.cells,
        longest_gap=gaps.longest,
        gap_terms=gaps.entropy_terms(),
        onset_span=tallies.onset_span,
        onset_steps=tallies.onset_steps,
        eyes=tallies.eye_counts,
        eye_cells=eye_cells,
        middle_eye_cells=middle_eye_cells,
    )


class _Lines(NamedTuple):
    histogram: Counts
    number: Counts
    cells: Counts
    longest: Counts

    def entropy_terms(self) -> Counts:
        terms: Floats = entropy_term(self.histogram, _log(self.histogram), self.number[:, None])
        return np.asarray(terms.astype(np.int64).sum(axis=1))


def _lines(histogram: Counts, shortest: int) -> _Lines:
    width = histogram.shape[1] - 1
    kept = histogram[:, shortest:] if shortest <= width else np.zeros_like(histogram[:, :1])
    number = kept.sum(axis=1)
    cells = kept @ np.arange(shortest, shortest + kept.shape[1])
    longest = (width - (kept > 0)[:, ::-1].argmax(axis=1)) * (number > 0)
    return _Lines(kept, number, cells, longest)


def _eyes(counts: Counts, sizes: Counts) -> tuple[Counts, Counts]:
    """Return the cells in all of each series' eyes, and in its two middle ones."""
    ends = counts.cumsum()
    owners = np.repeat(np.arange(len(counts)), counts)
    # The leading zero stands in for the eyes of a series that has none.
    ordered = np.zeros(len(sizes) + 1, np.int64)
    ordered[1:] = np.sort(owners << _EYE_BITS | sizes) & ((1 << _EYE_BITS) - 1)
    running = ordered.cumsum()
    middle = ordered[ends - counts // 2] + ordered[(ends - (counts - 1) // 2) * (counts > 0)]
    return running[ends] - running[ends - counts], middle * (counts > 0)
