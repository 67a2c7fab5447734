"""The `cpu` back end's lines and closed walks, counted from the edges of the runs in a plot's bits."""

from gpurqa._core.jit import inner
from gpurqa.recurrence.cpu_plot import row_stride
from gpurqa.recurrence.simd import Pointer, count_ones, lowest_one, pointer, shared_ones


@inner
def append_ones(word: int, first: int, out: Pointer, count: int) -> int:
    """Append the positions of a word's set bits, counted from `first`, and return the new count.

    Positions are written four at a time, needed or not, which spares the branch that is hardest to predict.
    """
    total: int = count + count_ones((word,))
    while word:
        for slot in range(4):
            out[count + slot] = first + lowest_one((word,))
            word &= word - 1
        count += 4
    return total


@inner
def shifted(word: int, before: int) -> int:
    """A word of a row that has moved one cell to the right."""
    return (word << 1) | ((before >> 63) & 1)


@inner
def census(bits: Pointer, n: int) -> tuple[int, int]:
    """Count the ones, and their runs in all rows. Each row ends in a zero, so they can be taken as one."""
    ones = runs = 0
    for word in range(n * row_stride(n)):
        ones += count_ones((bits[word],))
        runs += count_ones((bits[word] & ~shifted(bits[word], bits[word - 1]),))
    return ones, runs


@inner
def clear_band(bits: Pointer, n: int, theiler: int) -> None:
    """Turn R into A."""
    stride = row_stride(n)
    for i in range(n):
        j, stop = max(i - theiler + 1, 0), min(i + theiler, n)
        while j < stop:
            cells = min(stop - j, 64 - (j & 63))
            bits[i * stride + (j >> 6)] &= ~((-1 if cells == 64 else (1 << cells) - 1) << (j & 63))
            j += cells


@inner
def count_columns(
    bits: Pointer, n: int, edges: Pointer, verticals: Pointer, gaps: Pointer, degrees: Pointer, walks: Pointer
) -> tuple[int, int]:
    """Tally the columns of A, which are its rows, and return the onsets' span and steps.

    Node i has x'Ax closed walks, where x is row i. From one row x to the next, y, that changes by
    (y - x)'A(y + x). Each k where they differ is an edge of a run in row k, by symmetry, and adds or takes
    away the ones that row k shares with x and with y. `walks` gathers those changes, and then sums them.
    """
    stride = row_stride(n)
    onset_span = onset_steps = 0
    for k in range(n):
        row = pointer(bits, k * stride)
        count = 0
        for word in range((n >> 6) + 1):
            count = append_ones(row[word] ^ shifted(row[word], row[word - 1]), word << 6, edges, count)
        if count == 0:
            gaps[n] += 1
            continue
        degree = 0
        previous_end = edges[0]
        for edge in range(0, count, 2):
            start, end = edges[edge], edges[edge + 1]
            degree += end - start
            verticals[end - start] += 1
            gaps[start - previous_end] += 1  # the first run counts in bin 0, which is cleared below
            previous_end = end
            before_start, before_end = pointer(bits, (start - 1) * stride), pointer(bits, (end - 1) * stride)
            gained, lost = shared_ones((row, before_start, before_end, stride))
            walks[start] += gained
            walks[end] -= lost
        degrees[k] = degree
        first_onset = 2 if edges[0] == 0 and count > 2 else 0
        onset_span += edges[count - 2] - edges[first_onset]
        onset_steps += (count - 2 - first_onset) >> 1
    gaps[0] = 0
    for i in range(1, n + 1):
        walks[i] += walks[i - 1]
    return onset_span, onset_steps


@inner
def count_diagonals(bits: Pointer, n: int, edges: Pointer, since: Pointer, diagonals: Pointer) -> None:
    """Tally the diagonal lines of A. One starts or ends where a cell differs from its upper left neighbour.

    `since` is scratch: for each diagonal above the main one, the row of its last change, times two, plus one
    if that began a line.
    """
    stride = row_stride(n)
    for offset in range(n + 1):
        since[offset] = 0
    for i in range(n):
        row, above = pointer(bits, i * stride), pointer(bits, (i - 1) * stride)
        count = 0
        wanted = -2 << (i & 63)
        for word in range(i >> 6, (n >> 6) + 1):
            changes = row[word] ^ shifted(above[word], above[word - 1])
            count = append_ones(changes & wanted, (word << 6) - i, edges, count)
            wanted = -1
        for edge in range(count):
            state = since[edges[edge]]
            diagonals[i - (state >> 1)] += 2 * (state & 1)
            since[edges[edge]] = 2 * i + (~state & 1)
    diagonals[n] += bits[0] & 1  # the main diagonal is whole or cleared
