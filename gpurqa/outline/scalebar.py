"""Scale bars, their text and corner brackets, told from animals by being straight, crisp and of one tone.

Every function takes `ink`, the image's contrast with its background on one side, in which marks are bright.
"""

import math
from itertools import compress
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from gpurqa._core.arrays import Bytes, Pixels
from gpurqa._core.jit import inner, jit
from gpurqa.outline.filters import (
    BLACK,
    GREATEST,
    LEAST,
    NEXT,
    above,
    framed,
    median_of,
    over_line,
    squared,
    unframed,
)
from gpurqa.outline.image_stats import MIN_BAR, MIN_UPRIGHT
from gpurqa.outline.pieces import Box, box_table, enclosing, piece_boxes

_MAX_BARS = 8
_MOAT, _OUTER_PART = 3, 4  # a bar with no text has so many clear pixels round it, in this outer part
_DASH_GAP = 10  # pixels
_BRACKET_SLACK = 2  # pixels by which two brackets may disagree on a side
# Tones, as shares of the image's greatest contrast or of a bar's own:
_LEVELS = (0.4, 0.85)  # at which a scale is looked for; the second parts a bar from a paler animal
_BRACKET_TONE, _BESIDE_BRACKET = 0.8, 0.55  # the least of a bracket, and the most of what lies beside it
_FULL_TONE = 0.7  # the least of a bar or a letter
_MAX_SPREAD = 0.07  # along a bar
_CLEAR, _FAINT = 0.12, 0.25  # the most beside a bar, and anywhere round one that has no text
_CRISP = 0.85  # the least of a bar's first row, unless it is blurred
# Shapes:
_MIN_ASPECT, _MIN_BARE_ASPECT = 2.5, 5  # of a bar, and of one that has no text
_MAX_TICKS = 0.35  # of the rows above and below a bar are inked
_MIN_PLATE = 10  # pixels high
_MIN_LETTER, _SMALL_LETTER, _TALL_LETTER = 4, 10, 24  # pixels high
_MAX_LETTER_SHARE = 0.7  # of its bar's length, for a letter that is taller still
_MAX_WORD = 6  # heights, for the width of letters that have run together
_MAX_SPACE = 1.5  # heights from one letter to the next, or to the bar
_MAX_ASCENT = 1.6  # heights of its line, for a letter with an ascender and a descender
_MAX_LETTER_FILL = 0.72  # of its box
_THIN = np.int64(2)  # the radius of a square that no bracket holds, and of a line that each of its arms does
_MIN_ARM, _MIN_ARM_ASPECT = 5, 3  # an arm's pixels, and its length over its thickness

_OTHER, _LEVEL_BAR, _UPRIGHT_BAR, _FILLED = range(4)  # what a piece may be


def find_scales(ink: Bytes, contrast: int) -> list[list[Box]]:
    """Give the boxes of each scale: its bar, then any letters."""
    for level in _LEVELS:
        marked, table, kinds, has_any = _pieces(ink, int(level * contrast), contrast)
        if not has_any:
            continue
        drawn, boxes = marked.view(np.bool_), list(map(Box._make, table.tolist()))
        scales = [[box, box] for box in _widest(boxes, kinds == _FILLED) if _is_plate(drawn, box)]
        for bar in _widest(boxes, kinds == _LEVEL_BAR):
            text = _text(ink, drawn, bar, boxes)
            if text or _is_alone(ink, bar):
                scales.append([bar, *text])
        is_upright = kinds == _UPRIGHT_BAR
        turned = [box.transposed for box in boxes] if is_upright.any() else []
        for bar in _widest(turned, is_upright):  # its text may be level, or run along it
            along = _text(ink.T, drawn.T, bar, turned)
            text = _text(ink, drawn, bar.transposed, boxes) + [box.transposed for box in along]
            if text or _is_alone(ink.T, bar):
                scales.append([bar.transposed, *text])
        if scales:
            return scales
    return []


class Brackets(NamedTuple):
    """Corner brackets, by which an instrument's software says which object a vignette is of."""

    strokes: Bytes
    """1 on the brackets and their fringe."""
    held: Box | None
    """The box that they span, if they are opposite corners of one."""


def find_brackets(ink: Bytes, contrast: int, scaled: bool) -> Brackets | None:
    """Mark thin right angles. One alone may be a spine, unless the picture also has a scale."""
    strokes, table = _corners(ink, int(_BRACKET_TONE * contrast))
    corners = list(map(Box._make, table.tolist()))
    corners = [box for box in corners if _stands_out(ink[box.grown(1).slices], strokes[box.grown(1).slices])]
    if len(corners) < (1 if scaled else 2):
        return None
    marked = np.zeros_like(strokes)
    for box in corners:
        marked[box.slices] |= strokes[box.slices]
    grown: Pixels = cv2.dilate(marked, np.ones((3, 3), np.uint8))
    return Brackets(grown, _spanned(strokes, corners))


def _spanned(strokes: Bytes, corners: list[Box]) -> Box | None:
    """Give the box round some corners, if each lies in that corner of it and all four sides are marked."""
    whole, sides = enclosing(corners), set()
    for box in corners:
        corner = strokes[box.slices]
        for side in ("top" if corner[0].all() else "bottom", "left" if corner[:, 0].all() else "right"):
            if abs(getattr(box, side) - getattr(whole, side)) > _BRACKET_SLACK:
                return None
            sides.add(side)
    return whole if len(sides) == len(whole) else None


def _stands_out(ink: Bytes, strokes: Bytes) -> bool:
    beside: Pixels = cv2.morphologyEx(strokes, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > strokes
    return cv2.mean(ink, beside.view(np.uint8))[0] < _BESIDE_BRACKET * cv2.mean(ink, strokes)[0]


@jit
def _corners(ink: Bytes, level: int) -> tuple[Bytes, NDArray[np.int64]]:
    """Mark the thin strokes that are level or upright, and box the pieces of those that are right angles."""
    thin = above(ink, level)
    thick = squared(squared(thin, _THIN, LEAST), _THIN, GREATEST).reshape(ink.size)
    is_thin = thin.reshape(ink.size)
    for i in range(len(thick)):
        is_thin[i] ^= thick[i]
    canvas = framed(thin, 2 * _THIN, BLACK)
    down = np.int64(canvas.shape[1])
    lines = over_line(over_line(canvas, NEXT, _THIN, LEAST), NEXT, _THIN, GREATEST)
    is_upright = over_line(over_line(canvas, down, _THIN, LEAST), down, _THIN, GREATEST).reshape(canvas.size)
    is_line = lines.reshape(canvas.size)
    for i in range(len(is_line)):
        is_line[i] |= is_upright[i]
    strokes = unframed(lines, 2 * _THIN)
    boxes, count = box_table(strokes), 0
    for left, top, right, bottom in boxes:
        if _is_corner(strokes[top:bottom, left:right]):
            boxes[count, 0], boxes[count, 1], boxes[count, 2], boxes[count, 3] = left, top, right, bottom
            count += 1
    return strokes, boxes[:count]


@inner
def _is_corner(strokes: Bytes) -> bool:
    height, width = strokes.shape
    if min(height, width) < _MIN_ARM:
        return False
    rows, columns = _row_sums(strokes), _row_sums(strokes.T)
    thickness = upright = area = 0
    for held in rows:
        thickness += held == width
        area += held
    for held in columns:
        upright += held == height
    return bool(
        min(height, width) >= _MIN_ARM_ASPECT * thickness
        and (rows[0] == width) != (rows[-1] == width)
        and (columns[0] == height) != (columns[-1] == height)
        and thickness == upright
        and area <= thickness * (height + width)
    )


@inner
def _row_sums(marked: Bytes) -> NDArray[np.int64]:
    sums = np.zeros(len(marked), np.int64)
    for y in range(len(marked)):
        for x in range(marked.shape[1]):
            sums[y] += marked[y, x]
    return sums


def _widest(boxes: list[Box], is_wanted: NDArray[np.bool_]) -> list[Box]:
    return sorted(compress(boxes, is_wanted.tolist()), key=lambda box: -box.width)[:_MAX_BARS]


@jit
def _pieces(ink: Bytes, level: int, contrast: int) -> tuple[Bytes, NDArray[np.int64], Bytes, bool]:
    """Mark and box what exceeds a level. Say what each piece may be, and whether any may be a scale."""
    drawn = above(ink, level)
    boxes, has_any = box_table(drawn), False
    kinds = np.empty(len(boxes), np.uint8)
    for k, (left, top, right, bottom) in enumerate(boxes):
        if _is_filled(drawn[top:bottom, left:right]):
            kinds[k] = _FILLED
        elif _is_bar(ink, drawn, (left, top, right, bottom), contrast):
            kinds[k] = _LEVEL_BAR
        elif bottom - top >= MIN_UPRIGHT and _is_bar(ink.T, drawn.T, (top, left, bottom, right), contrast):
            kinds[k] = _UPRIGHT_BAR
        else:
            kinds[k] = _OTHER
        has_any |= bool(kinds[k] != _OTHER)
    return drawn, boxes, kinds, has_any


@inner
def _is_filled(piece: Bytes) -> bool:
    """Tell whether a piece is a rectangle of a label's size, with something cut out of it."""
    height, width = piece.shape
    if not _MIN_PLATE <= height <= width:
        return False
    for y in range(height):
        for x in range(0, width, 1 if y in (0, height - 1) else width - 1):
            if not piece[y, x]:
                return False
    area = 0
    for held in _row_sums(piece):
        area += held
    return area < piece.size


@inner
def _is_bar(ink: Bytes, drawn: Bytes, box: tuple[int, int, int, int], contrast: int) -> bool:
    """Tell whether a piece is a level rectangle of one tone with sharp edges, with or without ticks."""
    left, top, right, bottom = box
    width, height = right - left, bottom - top
    if width < max(MIN_BAR, _MIN_ASPECT * height):
        return False
    rows, full, ticks = _row_sums(drawn[top:bottom, left:right]), 0, 0
    for y in range(height):
        if rows[y] >= width - 2:
            rows[full] = top + y  # The start of the list becomes that of the full rows.
            full += 1
        else:
            ticks += rows[y]
    if not full or ticks > _MAX_TICKS * width * (height - full):
        return False
    first, middle, last = rows[0], rows[full // 2], rows[full - 1]
    tone, spread = _mean_and_deviation(ink[middle, left + 1 : right - 1])
    if tone < _FULL_TONE * contrast or spread > _MAX_SPREAD * tone:
        return False

    # A wall or a tentacle fades out along its length. A bar may have an animal against one end or one side.
    seen = clear = 0
    for y in (first - 2, last + 2):
        if 0 <= y < len(ink):
            seen += 1
            clear += median_of(ink[y, left + 1 : right - 1].astype(np.int32)) < _CLEAR * tone
    for x in (left - 2, right + 1):
        if 0 <= x < ink.shape[1]:
            seen += 1
            clear += ink[middle, x] < _CLEAR * tone
    is_crisp = _mean_and_deviation(ink[first, left + 1 : right - 1])[0] >= _CRISP * tone
    return clear >= max(seen - is_crisp, 2)


@inner
def _mean_and_deviation(line: Bytes) -> tuple[float, float]:
    total = squares = 0.0
    for value in line:
        total += value
        squares += float(value) * value
    mean = total / len(line)
    return mean, math.sqrt(max(squares / len(line) - mean * mean, 0.0))


def _is_alone(ink: Bytes, bar: Box) -> bool:
    """Tell whether a bar is slim, off to one side and clear of all else, as a stretch of wall is not."""
    if bar.width < _MIN_BARE_ASPECT * bar.height or not (
        _OUTER_PART * min(bar.bottom, len(ink) - bar.top) <= len(ink)
    ):
        return False
    around = ink[bar.grown(_MOAT).slices].copy()
    if around.shape[1] != bar.width + 2 * _MOAT:
        return False
    tone = int(around.max())
    top = min(bar.top, _MOAT)
    around[max(top - 1, 0) : top + bar.height + 1, 2:-2] = 0
    # The next dash of a broken wall lies farther off, but in line.
    line = ink[bar.grown(_MOAT).slices[0]]
    ends = (
        line[:, max(bar.left - _DASH_GAP, 0) : bar.left - 1],
        line[:, bar.right + 1 : bar.right + _DASH_GAP],
    )
    return all(part.max() < _FAINT * tone for part in (around, *ends))


def _is_plate(drawn: NDArray[np.bool_], box: Box) -> bool:
    """Tell whether a piece that is filled is a label near a corner, with a bar and text cut out of it."""
    height, width = drawn.shape
    if 3 * box.height > height:
        return False
    if min(box.top, height - box.bottom) > box.height or min(box.left, width - box.right) > box.width:
        return False
    holes = piece_boxes(~drawn[box.slices])
    return len(holes) >= 3 and any(hole.width >= max(MIN_BAR, 3 * hole.height) for hole in holes)


def _text(ink: Bytes, drawn: NDArray[np.bool_], bar: Box, boxes: list[Box]) -> list[Box]:
    """Find the text by a bar: two or more letters of its tone on one baseline, and the rest of that line."""
    tone = _FULL_TONE * int(ink[bar.slices].max())
    letters = [
        box
        for box in boxes
        if box != bar
        and _MIN_LETTER <= box.height <= max(_TALL_LETTER, _MAX_LETTER_SHARE * bar.width)
        and box.width <= _MAX_WORD * box.height
        and bar.gaps(box)[1] <= _MAX_SPACE * box.height + 2
        and _is_letter(ink[box.slices], drawn[box.slices], tone)
    ]
    best: list[Box] = []
    for first in letters:
        if bar.gaps(first)[0] <= 2 * first.height:
            slack = 1 + first.height // 10
            line = [
                box
                for box in letters
                if min(abs(box.bottom - first.bottom), abs(box.top - first.top)) <= slack
                and first.height <= 2 * box.height <= 4 * first.height
            ]
            if len(line) > len(best) and any(
                0 <= first.gaps(box)[0] <= _MAX_SPACE * first.height for box in line
            ):
                best = line
    if not best:
        return []
    # Dots, descenders, broken letters and letters that the frame cuts off.
    line_box = enclosing(best)
    size, ends = line_box.height, line_box
    for box in sorted(boxes, key=lambda box: line_box.gaps(box)[0]):
        level = line_box.gaps(box)[1] <= size // 4 and box.height <= _MAX_ASCENT * size
        if (
            level
            and ends.gaps(box)[0] <= size
            and box != bar
            and box not in best
            and box.width <= _MAX_WORD * size
        ):
            best.append(box)
            ends = enclosing([ends, box])
    return best


def _is_letter(ink: Bytes, drawn: NDArray[np.bool_], tone: float) -> bool:
    """Tell whether a piece is of full tone, and small, or one upright stroke, or far from solid."""
    height, width = ink.shape
    return bool(
        ink.max() >= tone
        and (
            2 * width <= height
            or np.count_nonzero(drawn) <= _MAX_LETTER_FILL * drawn.size
            or height < _SMALL_LETTER
        )
    )
