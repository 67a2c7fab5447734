"""From tallies to sums, and from sums to measures. This is the only home of the measures' formulas.

A series gets the same bits in any batch and on any back end. So fractions are added in fixed point, where
order and padding cannot matter, and logarithms come from one table.
"""

import numpy as np

from gpurqa._core.arrays import Array, Floats
from gpurqa._core.jit import inner, jit
from gpurqa.recurrence.measures import MEASURES
from gpurqa.recurrence.parameters import Parameters
from gpurqa.recurrence.simd import Pointer, pointer
from gpurqa.recurrence.tallies import SUM_NAMES, SUMS, Counts, Sums, Tallies

LOG_TABLE_SIZE = 65_537
LOGARITHMS = np.log(np.maximum(np.arange(LOG_TABLE_SIZE), 1))
LOG_DIVISOR = 1024
"""A count past the table is divided by this until the quotient can be looked up."""

_LOG_OF_DIVISOR = float(LOGARITHMS[LOG_DIVISOR])
_ENTROPY_UNIT = 2.0**58  # no entropy, nor the logarithm of a count, reaches 32
_CLUSTERING_UNIT = 2.0**45  # no node has more than 2, and there are at most 2**16
_VALUES = np.dtype([(name, np.float64) for name in MEASURES])


def add_up(tallies: Tallies, sizes: Counts, parameters: Parameters) -> Sums:
    """Add up tallies that are on the host. kernels/sums.cu does the same on a GPU."""
    sums = np.zeros((len(sizes), len(SUM_NAMES)), np.int64)
    _add_up_each(tallies, sizes, parameters.lmin, parameters.vmin, LOGARITHMS, sums.ravel())
    return sums


def measures(sums: Sums, sizes: Counts, parameters: Parameters) -> Floats:
    """Return a row for each series, with the columns `MEASURES`."""
    values = np.empty((len(sizes), len(MEASURES)))
    _measure(sums.ravel(), sizes, parameters.theiler, LOGARITHMS, values.ravel())
    return values


@jit
def _measure(all_sums: Counts, sizes: Counts, theiler: int, logarithms: Floats, values: Floats) -> None:
    table, sum_records, value_records = pointer(logarithms, 0), all_sums.view(SUMS), values.view(_VALUES)
    for b in range(len(sizes)):
        n, sums, out = sizes[b], sum_records[b], value_records[b]
        outside = max(n - theiler, 0)
        out.rr = _ratio(sums.ones, outside * (outside + 1) if theiler else n * n)
        out.det = _ratio(sums.diagonal_cells, sums.ones)
        out.l_mean = _ratio(sums.diagonal_cells, sums.diagonals)
        out.l_max = sums.longest_diagonal
        out.entr = _entropy(sums.diagonals, sums.diagonal_terms, table)
        out.lam = _ratio(sums.vertical_cells, sums.ones)
        out.tt = _ratio(sums.vertical_cells, sums.verticals)
        out.v_max = sums.longest_vertical
        # Successive ones of a column are one row apart, plus the gap between them.
        steps = sums.ones - sums.filled_columns
        inner_gap_cells = sums.gap_cells - (n - sums.filled_columns) * n
        out.t1 = _ratio(steps + inner_gap_cells, steps)
        out.t2 = _ratio(sums.onset_span, sums.onset_steps)
        # With one length, the entropy is 0.
        out.rpde = _entropy(sums.gaps, sums.gap_terms, table) / logarithm(max(sums.longest_gap, 2), table)
        out.clustering = sums.clustering_terms / _CLUSTERING_UNIT / n
        out.transitivity = _ratio(sums.walks, sums.squared_degrees)
        out.eye_count = sums.eyes
        out.eye_mean = _ratio(sums.eye_cells, sums.eyes)
        out.eye_median = sums.middle_eye_cells / 2
        out.eye_sum = sums.eye_cells


@inner
def _ratio(total: int, number: int) -> float:
    """A mean, which is 0 where there is nothing to average."""
    return total / max(number, 1)


@inner
def _entropy(total: int, terms: int, table: Pointer) -> float:
    """Shannon entropy, as (T ln T - Σ c ln c) / T for counts c with total T."""
    return (int(entropy_term(total, logarithm(total, table), total)) - terms) / _ENTROPY_UNIT


@inner
def logarithm(count: int, table: Pointer) -> float:
    """The natural logarithm of a count, with 0 for 0. A GPU's own `log` rounds differently."""
    quotient, divisor, divisions = count, 1, 0
    while quotient >= LOG_TABLE_SIZE:
        quotient, divisor, divisions = quotient // LOG_DIVISOR, divisor * LOG_DIVISOR, divisions + 1
    return float(table[quotient] + (log_of_ratio(count, quotient * divisor, divisions) if divisions else 0.0))


# The kernels need the next three formulas too. kernels/__init__.py turns them into CUDA, so they may use
# only the arithmetic that it knows.


@inner
def entropy_term(count: Array, logarithm: Array, total: Array) -> Array:
    """c ln c / T, in fixed point."""
    return logarithm * count * (_ENTROPY_UNIT / np.maximum(total, 1))


@inner
def clustering_term(walks: Array, degree: Array) -> Array:
    """A node's clustering coefficient, in fixed point."""
    return walks / np.maximum(degree * degree - degree, 1) * ((degree > 1) * _CLUSTERING_UNIT)


@inner
def log_of_ratio(count: Array, rounded: Array, divisions: Array) -> Array:
    """ln(count / quotient), given the quotient multiplied out again. As y < 1/64, a short series does."""
    y = (count - rounded) / rounded
    series = 0.0
    for power in range(9, 0, -1):
        series = y * (1 / power - series)
    return _LOG_OF_DIVISOR * divisions + series


@jit
def _add_up_each(
    tallies: Tallies, sizes: Counts, lmin: int, vmin: int, logarithms: Floats, sums: Counts
) -> None:
    for b in range(len(sizes)):
        counted = series_tallies(tallies, b)
        add_up_series(counted, sizes[b], lmin, vmin, pointer(logarithms, 0), sums.view(SUMS)[b])


@inner
def series_tallies(tallies: Tallies, b: int) -> Tallies:
    """Point at one series' part of each field."""
    at = b * tallies.degrees.shape[1]
    return Tallies(
        pointer(tallies.onset_span, b),
        pointer(tallies.onset_steps, b),
        pointer(tallies.diagonals, at),
        pointer(tallies.verticals, at),
        pointer(tallies.gaps, at),
        pointer(tallies.degrees, at),
        pointer(tallies.walks, at),
        pointer(tallies.small_eyes, at),
        pointer(tallies.large_eyes, at),
    )


@inner
def add_up_series(tallies: Tallies, n: int, lmin: int, vmin: int, table: Pointer, out: Array) -> None:
    """Fill a record of `SUMS` that starts as zeros, from `series_tallies`."""
    span, steps, diagonals, verticals, gaps, degrees, walks, small_eyes, large_eyes = tallies
    any_length = int(np.int64(1))  # Numba would compile the callees again for a literal.
    out.ones, out.filled_columns, out.squared_degrees = _add_degrees(degrees, n)
    out.walks, out.clustering_terms = _add_walks(walks, degrees, n)
    out.diagonals, out.diagonal_cells, out.longest_diagonal = _add_lines(diagonals, lmin, n)
    out.diagonal_terms = _entropy_terms(diagonals, lmin, out.longest_diagonal, out.diagonals, table)
    out.verticals, out.vertical_cells, out.longest_vertical = _add_lines(verticals, vmin, n)
    out.gaps, out.gap_cells, out.longest_gap = _add_lines(gaps, any_length, n)
    out.gap_terms = _entropy_terms(gaps, any_length, out.longest_gap, out.gaps, table)
    out.onset_span, out.onset_steps = span[0], steps[0]

    small, out.eye_cells, _ = _add_lines(small_eyes, any_length, n)
    large = 0
    while large_eyes[large]:
        out.eye_cells += large_eyes[large]
        large += 1
    out.eyes = small + large
    for rank in (out.eyes - 1) // 2, out.eyes // 2:
        if rank >= small:
            out.middle_eye_cells += _listed_at_rank(large_eyes, large, rank - small)
        elif rank >= 0:
            out.middle_eye_cells += _binned_at_rank(small_eyes, rank)


@inner
def _add_degrees(degrees: Pointer, n: int) -> tuple[int, int, int]:
    ones = filled = squares = 0
    for i in range(n):
        ones += degrees[i]
        filled += degrees[i] > 0
        squares += degrees[i] * degrees[i]
    return ones, filled, squares


@inner
def _add_walks(walks: Pointer, degrees: Pointer, n: int) -> tuple[int, int]:
    total = terms = 0
    for i in range(n):
        total += walks[i]
        terms += int(clustering_term(walks[i], degrees[i]))
    return total, terms


@inner
def _add_lines(histogram: Pointer, shortest: int, n: int) -> tuple[int, int, int]:
    """Give the number of lines, their cells and their greatest length."""
    number = cells = longest = 0
    for length in range(shortest, n + 1):
        number += histogram[length]
        cells += histogram[length] * length
        longest = max(longest, length if histogram[length] else 0)
    return number, cells, longest


@inner
def _entropy_terms(histogram: Pointer, shortest: int, longest: int, number: int, table: Pointer) -> int:
    terms = 0
    for length in range(shortest, longest + 1):
        terms += int(entropy_term(histogram[length], logarithm(histogram[length], table), number))
    return terms


@inner
def _binned_at_rank(histogram: Pointer, rank: int) -> int:
    """Give the size that has `rank` others before it."""
    size = 0
    while rank >= histogram[size]:
        rank -= histogram[size]
        size += 1
    return size


@inner
def _listed_at_rank(sizes: Pointer, count: int, rank: int) -> int:
    """Give the size that has `rank` others before it, by bisection. With no sizes it is 0."""
    low = high = 0
    for i in range(count):
        high = max(high, sizes[i])
    while low < high:
        middle, up_to_middle = (low + high) // 2, 0
        for i in range(count):
            up_to_middle += sizes[i] <= middle
        low, high = (low, middle) if up_to_middle > rank else (middle + 1, high)
    return high
