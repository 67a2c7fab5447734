"""From connected pieces to objects: a transparent animal is in pieces, and neighbours stay apart.

A piece is a body if it is dense, or plump. Two bodies are two objects however near they lie. Any other piece
is a fragment, and joins what is nearest within its reach. Whatever an object then encloses belongs to it.
"""

import cv2
import numpy as np

from gpurqa._core.arrays import Bytes, Flags, Floats, Indices, Pixels
from gpurqa._core.jit import inner, jit
from gpurqa.detection.frames.labelling import Integers, RunTable, root_of
from gpurqa.detection.frames.regions import NOBODY, Grouped, Regions, add_up_pieces
from gpurqa.outline import Box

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
SLIVER = 15
"""What is translucent, and lies along an edge for so many times its depth, is the shadow of a wall."""
MAX_ENCLOSING_SIDE = 2048
"""Larger objects are shrunk to this before their holes are found."""


def group_pieces(runs: RunTable, view: Box) -> Grouped:
    """Put together the pieces within a frame's edges. Every object has a distinct pixel."""
    sums = add_up_pieces(*runs)
    pieces = Regions(*np.ascontiguousarray(sums.T))
    takes_part = ((pieces.distinct > 0) | (pieces.area >= MIN_FAINT_AREA)) & ~_is_surround(pieces, view)
    if not takes_part.any():
        return Grouped.of(runs, sums, _numbered(takes_part))

    is_body = _is_body(pieces)
    lengths = np.sqrt((pieces.right - pieces.left) ** 2 + (pieces.bottom - pieces.top) ** 2)
    gaps = _find_gaps(*runs[:4], takes_part)
    links = _within_reach(gaps, lengths, pieces.area, pieces.contrast, is_body)
    first_piece = _join(links[np.argsort(links[:, 0], kind="stable")], is_body.copy())
    group = _numbered(takes_part & (first_piece == np.arange(len(sums))))[first_piece]
    groups = Grouped.of(runs, sums, group)

    has_fragment = np.bincount(group[takes_part], ~is_body[takes_part]) > 0
    outer = _enclosing(groups, has_fragment)
    objects = _numbered(np.bincount(outer, groups.regions.distinct, len(outer)) > 0)[outer]
    return Grouped.of(runs, sums, np.where(takes_part, objects[group], NOBODY))


def _numbered(is_kept: Flags) -> Integers:
    """Number in order those that are kept. The rest are `NOBODY`."""
    return np.where(is_kept, np.cumsum(is_kept, dtype=np.int32) - 1, NOBODY)


def _is_surround(pieces: Regions, view: Box) -> Flags:
    width, height = pieces.right - pieces.left, pieces.bottom - pieces.top
    is_wide, is_tall = width > SURROUND_SPAN * view.width, height > SURROUND_SPAN * view.height
    is_translucent = pieces.contrast < TRANSLUCENT * pieces.area
    at_side = (pieces.left == view.left) | (pieces.right == view.right)
    at_end = (pieces.top == view.top) | (pieces.bottom == view.bottom)
    along_side = at_side & (is_tall | (is_translucent & (height > SLIVER * width)))
    along_end = at_end & (is_wide | (is_translucent & (width > SLIVER * height)))
    return np.asarray((is_wide & is_tall) | along_side | along_end)


def _is_body(pieces: Regions) -> Flags:
    is_body = (pieces.area >= MIN_BODY_AREA) & (pieces.distinct > 0)
    large = Regions(*(each[is_body] for each in pieces))
    major, minor = np.sqrt(large.variances())
    is_plump = (large.area > PLUMP_FILL * 4 * np.pi * major * minor) & (minor > PLUMP_WIDTH * major)
    is_body[is_body] = is_plump | (large.contrast > DENSE * large.area)
    return is_body


@inner
def _reach(length: float) -> float:
    return min(MIN_REACH + REACH_PER_LENGTH * length, LONG_REACH)


@jit
def _within_reach(gaps: Integers, length: Floats, area: Floats, contrast: Floats, is_body: Flags) -> Integers:
    """Keep the gaps that a fragment bridges."""
    count = 0
    for at in range(len(gaps)):
        squared_gap, one, other = gaps[at, 0], gaps[at, 1], gaps[at, 2]
        smaller = one if area[one] < area[other] else other
        stretch = min(
            max(TRANSLUCENT * area[smaller] / max(contrast[smaller], 1), 1 / MAX_STRETCH), MAX_STRETCH
        )
        reach = _reach(np.sqrt(length[one] * length[other])) * stretch
        if is_body[one] or is_body[other]:
            reach *= BODY_REACH
        if squared_gap <= reach * reach:
            gaps[count, 0], gaps[count, 1], gaps[count, 2] = squared_gap, one, other
            count += 1
    return gaps[:count]


def _find_gaps(
    row: Integers, start: Integers, stop: Integers, piece: Integers, takes_part: Flags
) -> Integers:
    """List the narrow gaps along rows, columns and diagonals, as each one's square and its two pieces."""
    gaps = np.empty((len(piece), 3), np.int32)
    if (count := _count_gaps(row, start, stop, piece, takes_part, gaps)) > len(gaps):
        gaps = np.empty((count, 3), np.int32)
        _count_gaps(row, start, stop, piece, takes_part, gaps)
    return gaps[:count]


@jit
def _count_gaps(
    row: Integers, start: Integers, stop: Integers, piece: Integers, takes_part: Flags, gaps: Integers
) -> int:
    """Count the gaps, and note as many as there is room for."""
    height, lines = row[-1] + 1, stop.max() + 2 * (row[-1] + 1)
    # The last marked pixel on each line of each slant.
    last_row, last_piece = np.full(3 * lines, -MAX_REACH - 2, np.int32), np.zeros(3 * lines, np.int32)
    count, before = 0, -1
    for run in range(len(piece)):
        y, mine = row[run], piece[run]
        if not takes_part[mine]:
            continue
        gap = start[run] - stop[before]
        if before >= 0 and row[before] == y and piece[before] != mine and gap <= MAX_REACH:
            count = _note(gaps, count, gap * gap, mine, piece[before])
        before, near_row = run, np.int32(y - 1 - MAX_REACH)
        for x in range(start[run], stop[run]):
            for slant in range(-1, 2):
                at = np.uint64((slant + 1) * lines + height + slant * y + x)
                if (last_piece[at] != mine) & (last_row[at] >= near_row):
                    gap = y - 1 - last_row[at]
                    count = _note(gaps, count, gap * gap * (1 + slant * slant), mine, last_piece[at])
                last_row[at], last_piece[at] = y, mine
    return count


@inner
def _note(gaps: Integers, count: int, squared_gap: int, one: int, other: int) -> int:
    if count < len(gaps):
        gaps[count, 0], gaps[count, 1], gaps[count, 2] = squared_gap, one, other
    return count + 1


@jit
def _join(links: Integers, has_body: Flags) -> Integers:
    """Bridge the gaps in order, except those that would join two bodies. Give each piece's first piece."""
    parents = np.arange(len(has_body), dtype=np.int32)
    for link in links:
        one, other = root_of(parents, link[1]), root_of(parents, link[2])
        if not (has_body[one] and has_body[other]):
            parents[max(one, other)] = min(one, other)
            has_body[min(one, other)] = has_body[one] or has_body[other]
    for piece in range(len(parents)):
        parents[piece] = parents[parents[piece]]
    return parents


def _enclosing(groups: Grouped, has_fragment: Flags) -> Integers:
    """Give the outermost group that encloses each. A wall of fragments may have gaps."""
    boxes = np.array(groups.regions[:4], np.int32).T.copy()
    outer, latest = np.arange(len(boxes), dtype=np.int32), NOBODY
    for index, within, gap in _walled_in(boxes, groups.runs, groups.firsts, has_fragment):
        left, top, right, bottom = groups.box(index)
        if index != latest:
            latest, (holes, step) = index, _holes(_mask(groups.runs_of(index), left, top, right, bottom), gap)
        y, x, _ = groups.runs_of(within)[0]
        if holes[(y - top) // step, (x - left) // step]:
            outer[within] = outer[index]
    return outer


@jit
def _walled_in(
    boxes: Integers, runs: Integers, firsts: Indices, has_fragment: Flags
) -> list[tuple[int, int, int]]:
    """List each group that may enclose another, with that one, and the widest gap that its wall may have."""
    pairs = []
    for one in range(len(boxes)):
        left, top, right, bottom = boxes[one]
        gap = int(_reach(min(right - left, bottom - top) / 2)) if has_fragment[one] else 0
        # Groups are in order of their tops, so those within a group's rows follow it.
        for other in range(one + 1, len(boxes)):
            if boxes[other, 1] >= bottom:
                break
            if boxes[other, 0] > left and boxes[other, 2] < right and boxes[other, 3] < bottom:
                y, x = runs[firsts[other], 0], runs[firsts[other], 1]
                if _lies_all_round(runs[firsts[one] : firsts[one + 1]], x, y, gap // 2 + 1):
                    pairs.append((one, other, gap))
    return pairs


@inner
def _lies_all_round(runs: Integers, x: int, y: int, leeway: int) -> bool:
    """Tell whether some runs pass to the left and right of a pixel, and above and below it."""
    to_left = to_right = above = below = False
    for run in range(len(runs)):
        row, start, stop = runs[run, 0], runs[run, 1], runs[run, 2]
        is_level, is_in_line = abs(row - y) <= leeway, (start - leeway <= x) & (x < stop + leeway)
        to_left, to_right = to_left | (is_level & (start < x)), to_right | (is_level & (stop > x))
        above, below = above | (is_in_line & (row < y)), below | (is_in_line & (row > y))
    return to_left & to_right & above & below


def _holes(mask: Pixels, gap: int) -> tuple[Pixels, int]:
    """Give the holes of a mask whose gaps are closed, and the pixels along the side of one of theirs."""
    step = -(-max(mask.shape) // MAX_ENCLOSING_SIDE)
    if step > 1:
        mask = cv2.dilate(mask, np.ones((step, step), np.uint8), anchor=(0, 0))[::step, ::step]
    square, margin = np.ones((gap | 1, gap | 1), np.uint8), gap // 2 + 1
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
