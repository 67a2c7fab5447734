"""The `cpu` back end's eyes: a union-find over the white runs of a kept plot, row by row.

The main diagonal is black, so no eye crosses it. Regions are found in the upper triangle alone, and each is
then given a mirror image. On the torus, the top of the triangle borders the mirror image of its right side.

In `forest`, a root holds minus its region's size, and any other node holds its parent. When it is full, the
regions that can grow no more are counted and dropped, so it stays small however many eyes there are.
"""

from typing import NamedTuple

from gpurqa._core.jit import inner
from gpurqa.recurrence.cpu_plot import bits_below, differences, list_ones, row_stride
from gpurqa.recurrence.simd import (
    LANES,
    Pointer,
    counting_from,
    leading_zeros,
    lowest_one,
    pointer,
    spread,
    store,
)
from gpurqa.recurrence.tallies import Tallies

_ROWS_AT_ONCE = 16
# Sizes, in rows of n + _SPARE words. A row of the plot has fewer than n edges, and so n / 2 white runs.
_SPARE = 16
_EDGE_ROWS = _ROWS_AT_ONCE + 1
_FOREST_ROWS = 2 * _ROWS_AT_ONCE
_NODES, _EDGES, _LARGE_EYES = range(3)
_BEYOND = 1 << 62


class EyeState(NamedTuple):
    """What is remembered between calls."""

    counters: Pointer
    """How many nodes are in `forest`, edges in `edges`, and eyes in `Tallies.large_eyes`."""
    top: Pointer
    """For each cell of the first row, its node, or -1 if it is black."""
    right: Pointer
    """The same for the last column. It follows `top` directly, and `regions` follows it."""
    regions: Pointer
    """The node of each run in `edges`."""
    edges: Pointer
    """The starts and ends of the latest rows' white runs, as cells of a plot with rows of `_pitch` cells."""
    forest: Pointer
    """Twice `_FOREST_ROWS`. The second half is for mirror images, and for moving the nodes."""
    changes: Pointer
    """`_ROWS_AT_ONCE` rows of bits, which are set at the edges."""


@inner
def eye_words(n: int) -> int:
    """Count the words of the state. `changes` takes under n / 2, or 128 if that is more."""
    return LANES + (3 + 2 * _EDGE_ROWS + 2 * _FOREST_ROWS) * (n + _SPARE) + _ROWS_AT_ONCE * LANES


@inner
def eye_state(words: Pointer, n: int) -> EyeState:
    room, top = n + _SPARE, pointer(words, LANES)
    regions = pointer(top, 2 * n)
    edges = pointer(regions, _EDGE_ROWS * room)
    forest = pointer(edges, _EDGE_ROWS * room)
    return EyeState(
        words, top, pointer(top, n), regions, edges, forest, pointer(forest, 2 * _FOREST_ROWS * room)
    )


@inner
def begin_eyes(state: EyeState, n: int) -> None:
    store(state.counters, 0, 0)
    for place in range(2 * n):
        state.top[place] = -1


@inner
def join_rows(bits: Pointer, n: int, first: int, stop: int, state: EyeState, out: Tallies) -> None:
    """Join the white runs of some rows of R to those of the row above each.

    The runs of many rows make one list, so that the loop over them need not end with each row.
    """
    edges, regions, forest = state.edges, state.regions, state.forest
    nodes, known = state.counters[_NODES], state.counters[_EDGES]
    pitch = _pitch(n)
    row_shift = lowest_one(pitch)
    for top in range(first, stop, _ROWS_AT_ONCE):
        count = _list_white_runs(bits, n, top, state, known)
        edges[count] = edges[count + 1] = _BEYOND
        if nodes + count // 2 > _FOREST_ROWS * (n + _SPARE):
            nodes = _drop_finished(nodes, 2 * n + known // 2, n, state, out)
        above = 0
        for run in range(known // 2, count // 2):
            start, end = edges[2 * run] - pitch, edges[2 * run + 1] - pitch  # in the row above
            while edges[2 * above + 1] <= start:
                above += 1
            if edges[2 * above] < end:
                region = _root(forest, regions[above])
                while edges[2 * above + 2] < end:
                    above += 1
                    region = _join(forest, region, regions[above])
                forest[region] -= end - start
            else:
                region = nodes
                forest[region] = start - end
                nodes += 1
            regions[run] = region
            row, reaches_border = (end >> row_shift) + 1, end & (pitch - 1) == n
            state.right[row] = region if reaches_border else -1
            if row == 0:
                for j in range(start + pitch, end + pitch):
                    state.top[j] = region
        # Only the last of these rows is needed again.
        while edges[2 * above] < (top + _ROWS_AT_ONCE - 1) * pitch:
            above += 1
        known = count - 2 * above
        for run in range(known // 2):
            edges[2 * run], edges[2 * run + 1] = edges[2 * (above + run)], edges[2 * (above + run) + 1]
            regions[run] = regions[above + run]
    state.counters[_NODES], state.counters[_EDGES] = nodes, known


@inner
def end_eyes(n: int, circular: bool, state: EyeState, out: Tallies) -> None:
    """Count the regions that remain after the last row, and their mirror images."""
    forest, nodes = state.forest, state.counters[_NODES]
    for node in range(nodes):
        forest[nodes + node] = forest[node] + (nodes if forest[node] >= 0 else 0)
    for j in range(1, n if circular else 0):
        top, right = state.top[j], state.right[j]
        if min(top, right) >= 0 and (top != state.top[j - 1] or right != state.right[j - 1]):
            _join(forest, top, nodes + right)
            _join(forest, nodes + top, right)
    _count_roots(2 * nodes, n, state, out)


@inner
def _drop_finished(nodes: int, held: int, n: int, state: EyeState, out: Tallies) -> int:
    """Count the finished regions, move the others to the start of the forest, and return their number.

    Those that may yet grow are in the first `held` words from `top` on.
    """
    forest, aside, kept = state.forest, _FOREST_ROWS * (n + _SPARE), 0
    for place in range(held):
        if state.top[place] >= 0:
            root = _root(forest, state.top[place])
            if root < aside:
                forest[aside + kept], forest[root] = forest[root], aside + kept
                root = aside + kept
                kept += 1
            state.top[place] = root - aside
    for _mirror_image in range(2):
        _count_roots(nodes, n, state, out)
    for node in range(kept):
        forest[node] = forest[aside + node]
    return kept


@inner
def _count_roots(nodes: int, n: int, state: EyeState, out: Tallies) -> None:
    for node in range(nodes):
        size = -state.forest[node]
        if size > n:
            out.large_eyes[state.counters[_LARGE_EYES]] = size
            state.counters[_LARGE_EYES] += 1
        elif size > 0:
            out.small_eyes[size] += 1


@inner
def _pitch(n: int) -> int:
    """The least power of two that is above n and holds a vector."""
    return max(1 << (64 - int(leading_zeros(n))), 64 * LANES)


@inner
def _list_white_runs(bits: Pointer, n: int, top: int, state: EyeState, count: int) -> int:
    """Append the edges of the white runs right of the diagonal in `_ROWS_AT_ONCE` rows; give the count."""
    stride, words = row_stride(n), _pitch(n) // 64
    first = top // (64 * LANES) * LANES
    diagonal = spread(top) - (counting_from(first) << 6)
    border = spread(n) - (counting_from(stride - LANES) << 6)
    at_border = bits_below(border + 1) ^ bits_below(border)
    for row in range(_ROWS_AT_ONCE):
        cells, changes = pointer(bits, (top + row) * stride), pointer(state.changes, row * words)
        for at in range(0, words, LANES):
            changed = spread(0)
            if first <= at < stride and top + row < n:
                changed = differences(pointer(cells, at))
                if at == first:
                    changed = changed & ~bits_below(diagonal + (row + 1))
                if at == stride - LANES:  # A white run ends there just if a black one does not.
                    changed = changed ^ at_border
            store(changes, at, changed)
    for at in range(0, _ROWS_AT_ONCE * words, 64):
        count = list_ones(pointer(state.changes, at), 64 * (top * words + at), state.edges, count)
    return count


@inner
def _root(forest: Pointer, node: int) -> int:
    while forest[node] >= 0:
        node = forest[node]
    return node


@inner
def _join(forest: Pointer, a: int, b: int) -> int:
    """Hang the smaller region under the larger, which keeps trees shallow, and return the root."""
    a, b = _root(forest, a), _root(forest, b)
    if a != b:
        if forest[a] > forest[b]:
            a, b = b, a
        forest[a] += forest[b]
        forest[b] = a
    return a
