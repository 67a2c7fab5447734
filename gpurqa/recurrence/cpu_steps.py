"""The `cpu` back end's one kernel. It takes any of the steps of counting, on any part of some plots.

A batch of short series is one call. A long series is many, which `cpu.py` shares among threads.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpurqa._core.arrays import Floats
from gpurqa._core.jit import inner, jit
from gpurqa.recurrence import cpu_eyes as eyes
from gpurqa.recurrence import cpu_lines as lines
from gpurqa.recurrence import cpu_walks as walks
from gpurqa.recurrence.cpu_distances import GROUP
from gpurqa.recurrence.cpu_plot import (
    Vectors,
    clear_band,
    fill_vectors,
    keep_tile,
    make_tile,
    row_stride,
    tile_count,
)
from gpurqa.recurrence.formulas import add_up_series, series_tallies
from gpurqa.recurrence.simd import LANES, Pointer, aligned, new_tile, pointer, store
from gpurqa.recurrence.tallies import SUMS, Counts, Tallies, Wanted

BEGIN, TILES, EYES, WALKS, END = (1 << step for step in range(5))
"""The steps, in the order in which they must be taken."""
ALL_STEPS = BEGIN | TILES | EYES | WALKS | END


class Portion(NamedTuple):
    """The work of one call. Its rows and columns start at multiples of 512, and may go past the plot."""

    steps: int
    first_series: int
    series_stop: int
    top: int
    bottom: int
    left: int
    right: int


class Rules(NamedTuple):
    """What the kernel needs of `Parameters`."""

    embedding: tuple[int, int, int]
    theiler: int
    lmin: int
    vmin: int
    circular: bool


class Workspace(NamedTuple):
    """The memory for one series at a time."""

    exact: Floats
    scaled: NDArray[np.float32]
    bounds: NDArray[np.float32]
    lines: Counts
    eyes: Counts
    plot: Counts
    """Empty, unless the plot is kept. It starts at a cache line, after a vector and a row of zeros."""


def make_workspace(width: int, span: int, keeps_plot: bool) -> Workspace:
    rows = padded(width)
    stride = row_stride.py_func(width)  # type: ignore[attr-defined]
    return Workspace(
        exact=np.empty(rows + span + GROUP),
        scaled=np.empty(rows + span + GROUP, np.float32),
        bounds=np.empty(2 + 2 * rows // GROUP, np.float32),
        lines=np.empty(LANES + lines.STATE_WORDS * rows, np.int64),
        eyes=np.empty(eyes.eye_words.py_func(width) * keeps_plot, np.int64),  # type: ignore[attr-defined]
        plot=np.empty((2 * LANES + (rows + 1) * stride) * keeps_plot, np.int64),
    )


def padded(width: int) -> int:
    """Count the rows of a plot's tiles, which is also how wide the kernel needs its tallies to be."""
    return 64 * int(tile_count.py_func(width))  # type: ignore[attr-defined]


def kept_rows(workspace: Workspace, n: int) -> Counts:
    """Give the words of the plot that was made last."""
    stride = row_stride.py_func(n)  # type: ignore[attr-defined]
    start = -workspace.plot.ctypes.data % (8 * LANES) // 8 + LANES + stride
    return workspace.plot[start : start + n * stride].reshape(n, stride)


@jit
def take_steps(
    samples: Floats,
    sizes: Counts,
    eps: Floats,
    rules: Rules,
    wanted: Wanted,
    workspace: Workspace,
    logarithms: Floats,
    sums: Counts,
    tallies: Tallies,
    portion: Portion,
) -> None:
    """Work towards `sums`, which start as zeros. `tallies` have one row, which each series uses in turn."""
    steps, keeps_plot, out = portion.steps, len(workspace.plot) > 0, series_tallies(tallies, 0)
    exact, scaled = pointer(workspace.exact, 0), pointer(workspace.scaled, 0)
    records = sums.view(SUMS)
    for b in range(portion.first_series, portion.series_stop):
        n = sizes[b]
        vectors = Vectors(n, rules.embedding, eps[b], exact, scaled, pointer(workspace.bounds, 0))
        bits = pointer(aligned(workspace.plot), LANES + row_stride(n))
        line_state = lines.line_state(aligned(workspace.lines), n)
        eye_state = eyes.eye_state(pointer(workspace.eyes, 0), n)
        top, bottom = portion.top, min(portion.bottom, n)

        if steps & BEGIN:
            _clear_tallies(out, n)
            fill_vectors(vectors, pointer(samples, b * samples.shape[1]))
            lines.begin_lines(line_state, n)
            if keeps_plot:
                _clear_margins(bits, n)
            if wanted.eyes:
                eyes.begin_eyes(eye_state, n)
        if steps & TILES:
            _count_tiles(vectors, portion, rules.theiler, wanted, keeps_plot, bits, line_state, out)
        if steps & EYES:
            if wanted.eyes:
                eyes.join_rows(bits, n, top, bottom, eye_state, out)
            for i in range(top, bottom if wanted.walks and rules.theiler > 1 else top):
                walks.clear_row_band(pointer(bits, i * row_stride(n)), i, n, rules.theiler)
        long_runs = steps >= WALKS and walks.has_long_runs(n, out.degrees, line_state.changes)
        if steps & WALKS and wanted.walks:
            for first in range(top, bottom, walks.NODES_AT_ONCE):
                walks.add_terms(bits, n, first, long_runs, out.walks)
        if steps & END:
            lines.end_lines(n, rules.theiler, line_state, out)
            if wanted.eyes:
                eyes.end_eyes(n, rules.circular, eye_state, out)
            if wanted.walks:
                walks.end_walks(n, rules.theiler, long_runs, out.degrees, out.walks)
            add_up_series(out, n, rules.lmin, rules.vmin, pointer(logarithms, 0), records[b])


@inner
def _clear_tallies(out: Tallies, n: int) -> None:
    for field in out[2:]:
        for at in range(64 * tile_count(n)):
            field[at] = 0


@inner
def _clear_margins(bits: Pointer, n: int) -> None:
    """Make a kept plot white in the row above it, and right of its last tiles."""
    stride = row_stride(n)
    for word in range(-stride - LANES, 0, LANES):
        store(bits, word, 0)
    for i in range(64 * tile_count(n)):
        store(bits, (i + 1) * stride - LANES, 0)


@inner
def _count_tiles(
    vectors: Vectors,
    portion: Portion,
    theiler: int,
    wanted: Wanted,
    keeps_plot: bool,
    bits: Pointer,
    state: lines.LineState,
    out: Tallies,
) -> None:
    """Make and count the portion's tiles on and above the main diagonal, and their mirror images."""
    tile, mirror = new_tile(), new_tile()
    stride, end = row_stride(vectors.n), 64 * tile_count(vectors.n)
    for top in range(portion.top, min(portion.bottom, end), 64):
        for left in range(max(portion.left, top), min(portion.right, end), 64):
            make_tile(vectors, top, left, tile, mirror)
            for words, row, column in (tile, top, left), (mirror, left, top):
                if keeps_plot:
                    keep_tile(words, pointer(bits, row * stride + column // 64), stride)
                clear_band(words, column - row, theiler)
                lines.count_rows(words, row, column, wanted, state, out)
                if left == top:
                    break
            if wanted.diagonals:
                lines.count_diagonals(tile, top, left, state, out)
        if wanted.diagonals and portion.right >= end:
            # The last diagonals leave these rows through the white beyond the plot.
            for row in range(0, 64, LANES):
                store(tile, row, 0)
            lines.count_diagonals(tile, top, end, state, out)
