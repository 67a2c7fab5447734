"""From connected pieces to objects: a transparent animal is in pieces, and neighbours stay apart.

A piece is a body if it is dense, or plump. Two bodies are two objects however near they lie. Any other piece
is a fragment, and joins what is nearest within its reach. Whatever an object then encloses belongs to it.
"""

from typing import NamedTuple

import cv2
import numpy as np

from gpurqa._core.arrays import Bytes, Flags, Floats, Indices, Pixels
from gpurqa._core.jit import inner, jit
from gpurqa.detection.frames.labelling import Integers, RunTable, root_of

MIN_FAINT_AREA = 16
"""A piece with no distinct pixel is noise unless it has this many pixels."""
MIN_BODY_AREA = 100
DENSE = 80
"""The mean contrast of a dense piece, in 255ths."""
PLUMP_FILL, PLUMP_WIDTH = 0.75, 0.3
"""A plump piece fills this much of the ellipse of its moments, and has this much width for its length."""
MIN_REACH, REACH_PER_LENGTH, LONG_REACH = 3, 0.2, 16
"""The gap in pixels that a fragment bridges grows with the length of the two pieces, between these limits."""
TRANSLUCENT, MAX_STRETCH = 40, 2
"""That holds at this mean contrast. A fainter fragment fades out over longer stretches, and reaches up to so
many times as far. A darker one reaches less far."""
MAX_REACH = LONG_REACH * MAX_STRETCH
BODY_REACH = 0.5
"""A body has an outline of its own, and takes in only the fragments within this share of their reach."""
SURROUND_SPAN = 0.95
"""What spans this much of an edge that it touches, or of the frame both ways, is a wall, a rim or a bar."""
MAX_ENCLOSING_SIDE = 2048
"""Larger objects are shrunk to this before their holes are found."""


class Regions(NamedTuple):
    """Sums over sets of runs. Right and bottom are exclusive."""

    left: Floats
    top: Floats
    right: Floats
    bottom: Floats
    area: Floats
    contrast: Floats
    distinct: Floats
    x: Floats
    y: Floats
    """These two are the centroid."""
    xx: Floats
    xy: Floats
    yy: Floats
    """These three are the covariance."""


class Grouped(NamedTuple):
    """A frame's objects in reading order."""

    regions: Regions
    runs: Integers
    """The row, start and stop of each run, object by object."""
    firsts: Indices
    """Where each object's runs begin, and where the last one's end."""

    def box(self, index: int) -> tuple[int, int, int, int]:
        """Give an object's left, top, right and bottom."""
        left, top, right, bottom = self.regions[:4]
        return int(left[index]), int(top[index]), int(right[index]), int(bottom[index])

    def runs_of(self, index: int) -> Integers:
        """Give an object's runs in reading order."""
        return self.runs[self.firsts[index] : self.firsts[index + 1]]


def group_pieces(runs: RunTable, height: int, width: int) -> Grouped:
    """Put a frame's pieces together. Every object has a distinct pixel."""
    owner = (np.cumsum(runs.piece == np.arange(len(runs.piece)), dtype=np.int32) - 1)[runs.piece]
    pieces = _regions(runs, owner)
    takes_part = ((pieces.distinct > 0) | (pieces.area >= MIN_FAINT_AREA)) & ~_is_surround(
        pieces, height, width
    )
    runs, owner = _keep(runs, owner, takes_part)
    if not len(owner):
        return _grouped(runs, owner)
    pieces = Regions(*(each[takes_part] for each in pieces))

    is_body = _is_body(pieces)
    parents = _join(_links(runs, owner, pieces, is_body), is_body.copy())
    has_fragment = np.bincount(parents, ~is_body, len(parents)) > 0
    roots, group = np.unique(parents, return_inverse=True)
    owner = group.astype(np.int32)[owner]

    outer = _enclosing(_grouped(runs, owner), has_fragment[roots])
    owner = outer[owner]
    return _grouped(*_keep(runs, owner, np.bincount(owner, runs.distinct, len(outer)) > 0))


def _keep(runs: RunTable, owner: Integers, is_kept: Flags) -> tuple[RunTable, Integers]:
    """Drop some owners with their runs, and number the rest afresh."""
    kept = np.flatnonzero(is_kept[owner])
    return RunTable(*(each[kept] for each in runs)), (np.cumsum(is_kept, dtype=np.int32) - 1)[owner[kept]]


def _grouped(runs: RunTable, owner: Integers) -> Grouped:
    order = np.argsort(owner, kind="stable")
    firsts = np.concatenate([[0], np.cumsum(np.bincount(owner))])
    return Grouped(_regions(runs, owner), np.column_stack(runs[:3]).take(order, axis=0), firsts)


def _regions(runs: RunTable, owner: Integers) -> Regions:
    sums = Regions(*np.zeros((len(Regions._fields), owner.max(initial=-1) + 1)))
    _add_up(runs, owner, sums)
    x, y = sums.x / sums.area, sums.y / sums.area
    xx, xy, yy = sums.xx / sums.area - x * x, sums.xy / sums.area - x * y, sums.yy / sums.area - y * y
    return sums._replace(x=x, y=y, xx=xx, xy=xy, yy=yy)


@jit
def _add_up(runs: RunTable, owner: Integers, sums: Regions) -> None:
    for run in range(len(owner)):
        at, y, start, stop = owner[run], float(runs.row[run]), runs.start[run], runs.stop[run]
        length, x = float(stop - start), (start + stop - 1) / 2
        if not sums.area[at]:
            sums.left[at], sums.top[at] = start, y
        sums.left[at], sums.right[at] = min(sums.left[at], start), max(sums.right[at], stop)
        sums.bottom[at] = y + 1
        sums.area[at] += length
        sums.contrast[at] += runs.contrast[run]
        sums.distinct[at] += runs.distinct[run]
        sums.x[at] += length * x
        sums.y[at] += length * y
        sums.xx[at] += length * (x * x + length * length / 12)
        sums.xy[at] += length * x * y
        sums.yy[at] += length * (y * y + 1 / 12)


def _is_surround(pieces: Regions, height: int, width: int) -> Flags:
    is_wide = pieces.right - pieces.left > SURROUND_SPAN * width
    is_tall = pieces.bottom - pieces.top > SURROUND_SPAN * height
    at_side, at_end = (
        (pieces.left == 0) | (pieces.right == width),
        (pieces.top == 0) | (pieces.bottom == height),
    )
    return np.asarray((is_wide & (is_tall | at_end)) | (is_tall & at_side))


def _is_body(pieces: Regions) -> Flags:
    mean, half_range = (pieces.xx + pieces.yy) / 2, np.hypot((pieces.xx - pieces.yy) / 2, pieces.xy)
    major, minor = np.sqrt(mean + half_range), np.sqrt(np.maximum(mean - half_range, 0))
    is_plump = (pieces.area > PLUMP_FILL * 4 * np.pi * major * minor) & (minor > PLUMP_WIDTH * major)
    is_dense = pieces.contrast > DENSE * pieces.area
    return (pieces.area >= MIN_BODY_AREA) & (pieces.distinct > 0) & (is_dense | is_plump)


def _links(runs: RunTable, owner: Integers, pieces: Regions, is_body: Flags) -> Integers:
    """List the pairs of pieces that are within reach of each other, the nearest first."""
    gaps = np.empty((len(owner), 3), np.int32)
    if (count := _find_gaps(runs, owner, gaps)) > len(gaps):
        gaps = np.empty((count, 3), np.int32)
        _find_gaps(runs, owner, gaps)
    squared_gap, one, other = gaps[:count].T
    length = np.hypot(pieces.right - pieces.left, pieces.bottom - pieces.top)
    smaller = np.where(pieces.area[one] < pieces.area[other], one, other)
    faintness = TRANSLUCENT * pieces.area[smaller] / np.maximum(pieces.contrast[smaller], 1)
    reach = _reach(np.sqrt(length[one] * length[other])) * faintness.clip(1 / MAX_STRETCH, MAX_STRETCH)
    reach[is_body[one] | is_body[other]] *= BODY_REACH
    within = np.flatnonzero(squared_gap <= reach**2)
    return gaps[within[np.argsort(squared_gap[within], kind="stable")], 1:]


def _reach(length: Floats | float) -> Floats:
    return np.asarray(np.minimum(MIN_REACH + REACH_PER_LENGTH * length, LONG_REACH))


@jit
def _find_gaps(runs: RunTable, owner: Integers, gaps: Integers) -> int:
    """Count the narrow gaps along rows, columns and diagonals. Note each one's square and its two pieces."""
    count = 0
    for run in range(1, len(owner)):
        gap = runs.start[run] - runs.stop[run - 1]
        if runs.row[run] == runs.row[run - 1] and owner[run] != owner[run - 1] and gap <= MAX_REACH:
            count = _note(gaps, count, gap * gap, owner[run], owner[run - 1])
    height, width = runs.row[-1] + 1, runs.stop.max()
    for slant in (-1, 0, 1):
        # The last marked pixel on each line of this slant.
        last_row = np.full(width + 2 * height, -MAX_REACH - 2, np.int32)
        last_owner = np.zeros(width + 2 * height, np.int32)
        for run in range(len(owner)):
            y, mine = runs.row[run], owner[run]
            shift = height + slant * y
            for line in range(runs.start[run] + shift, runs.stop[run] + shift):
                at = np.uint64(line)
                gap = y - last_row[at] - 1
                if last_owner[at] != mine and gap <= MAX_REACH:
                    count = _note(gaps, count, gap * gap * (1 + slant * slant), mine, last_owner[at])
                last_row[at], last_owner[at] = y, mine
    return count


@inner
def _note(gaps: Integers, count: int, squared_gap: int, one: int, other: int) -> int:
    if count < len(gaps):
        gaps[count, 0], gaps[count, 1], gaps[count, 2] = squared_gap, one, other
    return count + 1


@jit
def _join(links: Integers, has_body: Flags) -> Integers:
    """Follow the links in order, except those that would join two bodies. Give each piece's first piece."""
    parents = np.arange(len(has_body), dtype=np.int32)
    for link in links:
        one, other = root_of(parents, link[0]), root_of(parents, link[1])
        if not (has_body[one] and has_body[other]):
            parents[max(one, other)] = min(one, other)
            has_body[min(one, other)] = has_body[one] or has_body[other]
    for piece in range(len(parents)):
        parents[piece] = parents[parents[piece]]
    return parents


def _enclosing(groups: Grouped, has_fragment: Flags) -> Integers:
    """Give the outermost group that encloses each. A wall of fragments may have gaps."""
    left, top, right, bottom = groups.regions[:4]
    outer = np.arange(len(left), dtype=np.int32)
    # Groups are in order of their tops, so those within a group's rows follow it.
    ends = np.searchsorted(top, bottom)
    for index in np.flatnonzero(_holds_another(groups.regions, ends)).tolist():
        later = np.arange(index + 1, ends[index])
        within = later[
            (left[later] > left[index]) & (right[later] < right[index]) & (bottom[later] < bottom[index])
        ]
        box = groups.box(index)
        filled, step = _filled(_mask(groups.runs_of(index), *box), has_fragment[index])
        row, start, _ = groups.runs[groups.firsts[within]].T
        outer[within[filled[(row - box[1]) // step, (start - box[0]) // step] > 0]] = outer[index]
    return outer


@jit
def _holds_another(regions: Regions, ends: Indices) -> Flags:
    """Mark the regions whose box has another's within it."""
    left, _, right, bottom = regions[:4]
    holds = np.zeros(len(left), np.bool_)
    for one in range(len(left)):
        for other in range(one + 1, ends[one]):
            if left[other] > left[one] and right[other] < right[one] and bottom[other] < bottom[one]:
                holds[one] = True
                break
    return holds


def _filled(mask: Pixels, has_gaps: bool) -> tuple[Pixels, int]:
    """Give the holes of a mask, and the pixels along the side of one of theirs."""
    step = -(-max(mask.shape) // MAX_ENCLOSING_SIDE)
    if step > 1:
        mask = cv2.dilate(mask, np.ones((step, step), np.uint8), anchor=(0, 0))[::step, ::step]
    reach = int(_reach(min(mask.shape) / 2)) if has_gaps else 0
    square, margin = np.ones((reach | 1, reach | 1), np.uint8), reach + 1
    walls = cv2.dilate(cv2.copyMakeBorder(mask, margin, margin, margin, margin, cv2.BORDER_CONSTANT), square)
    cv2.floodFill(walls, None, (0, 0), (1,))
    holes = cv2.dilate(1 - walls, square)
    return holes[margin:-margin, margin:-margin], step


@jit
def _mask(runs: Integers, left: int, top: int, right: int, bottom: int) -> Bytes:
    mask = np.zeros((bottom - top, right - left), np.uint8)
    for run in range(len(runs)):
        mask[runs[run, 0] - top, runs[run, 1] - left : runs[run, 2] - left] = 1
    return mask
