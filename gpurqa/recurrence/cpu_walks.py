"""The `cpu` back end's closed walks of three steps, from a kept plot that is A but for its main diagonal.

Node i has y'Ay walks, where y is row i. For any other row x, that differs from x'Ax by a term for each k in
which x and y differ: twice the ones that row k shares with x left of the diagonal, and with y right of it.
By symmetry, row k itself says where that is.

Where runs are long, x is the row before y, so only the edges of the runs have terms, and a running sum gives
the walks. Where runs are short, as in noise and maps, x is a row of zeros, so each black cell has a term, at
half the cost.
"""

from gpurqa._core.jit import inner
from gpurqa.recurrence.cpu_plot import bits_below, differences, list_ones, row_stride
from gpurqa.recurrence.simd import (
    LANES,
    Pointer,
    add_lanes,
    count_ones,
    counting_from,
    load,
    new_tile,
    on_stack,
    pointer,
    spread,
    store,
)

NODES_AT_ONCE = 64 * LANES
"""A vector of cells. These nodes' rows stay in the processor's cache while all others pass by."""

_ROWS_AT_ONCE = 64 // LANES
_new_places = on_stack(_ROWS_AT_ONCE * NODES_AT_ONCE + LANES)


@inner
def has_long_runs(n: int, degrees: Pointer, changes: Pointer) -> bool:
    excess = 0
    for i in range(n):
        excess += degrees[i] - 2 * changes[i]
    return excess > 0


@inner
def add_terms(bits: Pointer, n: int, first: int, long_runs: bool, terms: Pointer) -> None:
    """Add up the terms of `NODES_AT_ONCE` nodes."""
    stride, places = row_stride(n), _new_places()
    cells, differing, lefts, rights = new_tile(), new_tile(), new_tile(), new_tile()
    first_y, own_terms = pointer(bits, first * stride), pointer(terms, first)
    first_x, x_stride = (pointer(first_y, -stride), stride) if long_runs else (pointer(bits, -stride), 0)
    for top in range(0, n, _ROWS_AT_ONCE):
        for k in range(_ROWS_AT_ONCE):
            own = pointer(bits, (top + k) * stride + first // 64)
            word, changed = load(own, 0), differences(own)
            store(cells, LANES * k, word)
            store(differing, LANES * k, changed if long_runs else word)
        count = list_ones(differing, 0, places, 0)
        if not count:
            continue
        middle = top // NODES_AT_ONCE * LANES  # the vector that holds these rows' part of the diagonal
        diagonal = spread(top) - (counting_from(middle) << 6)
        before_diagonal = bits_below(diagonal)
        on_diagonal = bits_below(diagonal + 1) ^ before_diagonal
        for k in range(_ROWS_AT_ONCE):
            crossing = load(bits, (top + k) * stride + middle)
            store(lefts, LANES * k, crossing & before_diagonal)
            before_diagonal, on_diagonal = before_diagonal | on_diagonal, on_diagonal << 1
            store(rights, LANES * k, crossing & ~before_diagonal)
        # Most outlines' rows are this one vector, so it has a tight loop to itself.
        middle_x, middle_y = pointer(first_x, middle), pointer(first_y, middle)
        for entry in range(count):
            k, i = places[entry] // NODES_AT_ONCE, places[entry] % NODES_AT_ONCE
            left = load(lefts, LANES * k) & load(middle_x, i * x_stride)
            right = load(rights, LANES * k) & load(middle_y, i * stride)
            own_terms[i] += _signed(add_lanes(count_ones(left | right)), cells, places[entry])
        for entry in range(count if stride > LANES else 0):
            k, i = places[entry] // NODES_AT_ONCE, places[entry] % NODES_AT_ONCE
            row, shared = pointer(bits, (top + k) * stride), spread(0)
            for at in range(0, middle if long_runs else 0, LANES):
                shared = shared + count_ones(load(row, at) & load(first_x, i * x_stride + at))
            for at in range(middle + LANES, stride, LANES):
                shared = shared + count_ones(load(row, at) & load(first_y, i * stride + at))
            own_terms[i] += _signed(add_lanes(shared), cells, places[entry])


@inner
def _signed(term: int, cells: Pointer, place: int) -> int:
    """A term is added where y is black, and taken away where x is."""
    return term if cells[place >> 6] >> (place & 63) & 1 else -term


@inner
def end_walks(n: int, theiler: int, long_runs: bool, degrees: Pointer, terms: Pointer) -> None:
    """Turn the terms into the diagonal of A³.

    Unless a wider band was cleared, the plot has its main diagonal, which spares each row two edges. The
    terms then also count each of a node's neighbours once. With no band at all, each node has a loop in A.
    A walk can take that thrice, or take one loop on its way to a neighbour and back, in three ways.
    """
    total = 0
    for i in range(n):
        total = terms[i] + (total if long_runs else 0)
        neighbours = degrees[i] - (theiler == 0)
        triangles = total - (neighbours if theiler <= 1 else 0)
        terms[i] = 2 * triangles + (1 + 3 * neighbours if theiler == 0 else 0)
    terms[n] = 0


@inner
def clear_row_band(row: Pointer, i: int, n: int, theiler: int) -> None:
    """Clear the Theiler band in row i of a kept plot."""
    start, stop = max(i - theiler + 1, 0), min(i + theiler, n)
    for word in range(start // NODES_AT_ONCE * LANES, (stop + 63) // 64, LANES):
        firsts = counting_from(word) << 6
        band = bits_below(spread(stop) - firsts) & ~bits_below(spread(start) - firsts)
        store(row, word, load(row, word) & ~band)
