"""The `cpu` back end's lines, counted from each tile as it is made, so that no plot need be kept.

A column of A is also its row. A row is given its words from left to right, and a diagonal from top to bottom.
Between words, all that a line must remember is the length of its unfinished run. So a tile can be counted as
soon as the tiles to its left and above it have been.
"""

from typing import NamedTuple

from gpurqa._core.jit import inner
from gpurqa.recurrence.cpu_plot import flip, tile_count
from gpurqa.recurrence.simd import (
    LANES,
    Pointer,
    count_ones,
    counting_from,
    leading_zeros,
    load,
    lowest_one,
    new_tile,
    nonzero_lanes,
    pointer,
    spread,
    store,
    where,
)
from gpurqa.recurrence.tallies import Tallies, Wanted

_BLACK, _WHITE = 0, -1  # what a word is XORed with, for that colour to be its ones
_NO_GAP = -(1 << 40)  # The white before a row's first one is no gap. It ends with a length below 0.


class LineState(NamedTuple):
    """What is remembered between tiles: a word for each row, or for each diagonal above the main one."""

    black_run: Pointer
    white_run: Pointer
    diagonal_run: Pointer
    last_word: Pointer
    first_onset: Pointer
    last_onset: Pointer
    onsets: Pointer
    changes: Pointer
    """About how many of the row's cells differ from the one before."""


STATE_WORDS = len(LineState._fields)


@inner
def line_state(words: Pointer, n: int) -> LineState:
    """Lay the state out in `STATE_WORDS` words for each row of the tiles."""
    rows = 64 * tile_count(n)
    return LineState(
        words,
        pointer(words, rows),
        pointer(words, 2 * rows),
        pointer(words, 3 * rows),
        pointer(words, 4 * rows),
        pointer(words, 5 * rows),
        pointer(words, 6 * rows),
        pointer(words, 7 * rows),
    )


@inner
def begin_lines(state: LineState, n: int) -> None:
    for row in range(0, 64 * tile_count(n), LANES):
        store(state.white_run, row, _NO_GAP)
        for field in state.black_run, state.diagonal_run, state.last_onset, state.onsets, state.changes:
            store(field, row, 0)
        store(state.first_onset, row, 0)


@inner
def count_rows(tile: Pointer, top: int, left: int, wanted: Wanted, state: LineState, out: Tallies) -> None:
    """Give 64 rows of A their next words."""
    for row in range(0, 64, LANES):
        word = load(tile, row)
        store(out.degrees, top + row, load(out.degrees, top + row) + count_ones(word))
        if wanted.walks:
            store(state.changes, top + row, load(state.changes, top + row) + count_ones(word ^ word << 1))
    if wanted.verticals:
        _count_runs(tile, _BLACK, pointer(state.black_run, top), out.verticals)
    if wanted.times:
        _note_onsets(tile, top, left, state)
        _count_runs(tile, _WHITE, pointer(state.white_run, top), out.gaps)


@inner
def count_diagonals(tile: Pointer, top: int, left: int, state: LineState, out: Tallies) -> None:
    """Give their next words to the 64 diagonals that pass from the tile on the left into this one."""
    sheared = new_tile()
    without_main = ~1 if left - top == 64 else -1
    for row in range(0, 64, LANES):
        shifts, word = counting_from(row), load(tile, row)
        cells = load(state.last_word, top + row) >> shifts | word << (shifts ^ 63) << 1
        store(sheared, row, cells & without_main)
        store(state.last_word, top + row, word)
    if left > top:
        flip(sheared, sheared)
        _count_runs(sheared, _BLACK, pointer(state.diagonal_run, left - top - 64), out.diagonals)


@inner
def end_lines(n: int, theiler: int, state: LineState, out: Tallies) -> None:
    """Complete the tallies after the last tile."""
    span = steps = empty_columns = 0
    for i in range(n):
        span += state.last_onset[i] - state.first_onset[i]
        steps += max(state.onsets[i] - 1, 0)
        empty_columns += out.degrees[i] == 0
    for length in range(n):
        out.diagonals[length] *= 2  # for their mirror images
    out.diagonals[n] = theiler == 0
    out.gaps[0], out.gaps[n] = 0, empty_columns
    out.onset_span[0], out.onset_steps[0] = span, steps


@inner
def _count_runs(words: Pointer, colour: int, unfinished: Pointer, histogram: Pointer) -> None:
    """Count the runs of one colour that end in the next words of 64 lines.

    Each round measures the next run of every line at once. A loop over each line's own runs would end when
    the processor least expects it, 64 times a tile.
    """
    starts, ends, earlier, lengths = new_tile(), new_tile(), new_tile(), new_tile()
    remaining = spread(0)
    for line in range(0, 64, LANES):
        word, so_far = load(words, line) ^ colour, load(unfinished, line)
        is_open = (so_far != 0) & 1
        store(starts, line, word & ~(word << 1) | is_open)
        store(ends, line, ~word & (word << 1 | is_open))
        store(earlier, line, so_far)
        store(unfinished, line, leading_zeros(~word) + where(word == -1, so_far, 0))
        remaining = remaining | load(ends, line)
    while nonzero_lanes(remaining):
        remaining, lines = spread(0), 0
        for line in range(0, 64, LANES):
            start, end = load(starts, line), load(ends, line)
            later_starts, later_ends = start & (start - 1), end & (end - 1)
            length = count_ones((end ^ later_ends) - (start ^ later_starts)) + load(earlier, line)
            store(lengths, line, where(length > 0, length, 0))
            store(starts, line, later_starts)
            store(ends, line, later_ends)
            store(earlier, line, 0)
            lines |= nonzero_lanes(end) << line
            remaining = remaining | later_ends
        while lines:
            histogram[lengths[lowest_one(lines)]] += 1
            lines &= lines - 1


@inner
def _note_onsets(tile: Pointer, top: int, left: int, state: LineState) -> None:
    """Note the 0→1 transitions in the next words of 64 rows. A row's first cell is none."""
    for row in range(0, 64, LANES):
        word, earlier = load(tile, row), load(state.onsets, top + row)
        after_white = (load(state.white_run, top + row) != 0) & (1 if left else 0)
        onsets = word & (~word << 1 | after_white)
        first, last = lowest_one(onsets) + left, spread(left + 63) - leading_zeros(onsets)
        is_first = (onsets != 0) & (earlier == 0)
        store(state.first_onset, top + row, where(is_first, first, load(state.first_onset, top + row)))
        store(state.last_onset, top + row, where(onsets != 0, last, load(state.last_onset, top + row)))
        store(state.onsets, top + row, earlier + count_ones(onsets))
