"""Scale bars, their text and corner brackets, told from animals by being straight, crisp and of one tone.

Every function takes `ink`, the image's contrast with its background on one side, in which marks are bright.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from gpurqa._core.arrays import Bytes, Pixels
from gpurqa.outline.image_stats import MIN_BAR, MIN_UPRIGHT, median
from gpurqa.outline.pieces import Box, enclosing, piece_boxes

_MAX_BARS = 8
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


def find_scales(ink: Bytes, contrast: int) -> list[list[Box]]:
    """Give the boxes of each scale: its bar, then any letters."""
    for level in _LEVELS:
        drawn = ink > int(level * contrast)
        boxes = piece_boxes(drawn)
        scales = [[box, box] for box in boxes if _is_plate(drawn, box)]
        for bar in _bars(ink, drawn, boxes, contrast):
            text = _text(ink, drawn, bar, boxes)
            if text or _is_alone(ink, bar):
                scales.append([bar, *text])
        tall = [box.transposed for box in boxes if box.height >= MIN_UPRIGHT]
        for bar in _bars(ink.T, drawn.T, tall, contrast):  # its text may be level, or run along it
            along = _text(ink.T, drawn.T, bar, [box.transposed for box in boxes])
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
    drawn: Pixels = (ink > int(_BRACKET_TONE * contrast)).view(np.uint8)
    if cv2.countNonZero(drawn) < 2 * MIN_BAR - 1:
        return None
    thin = cv2.morphologyEx(drawn, cv2.MORPH_TOPHAT, np.ones((5, 5), np.uint8))
    level, upright = (
        cv2.morphologyEx(
            thin, cv2.MORPH_OPEN, np.ones(shape, np.uint8), borderType=cv2.BORDER_CONSTANT, borderValue=0
        )
        for shape in ((1, 5), (5, 1))
    )
    strokes: Pixels = cv2.bitwise_or(level, upright)
    corners = [box for box in piece_boxes(strokes) if _is_corner(strokes[box.slices])]
    corners = [box for box in corners if _stands_out(ink[box.grown(1).slices], strokes[box.grown(1).slices])]
    if len(corners) < (1 if scaled else 2):
        return None
    marked = np.zeros_like(drawn)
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


def _is_corner(strokes: Bytes) -> bool:
    rows, columns = strokes.min(axis=1), strokes.min(axis=0)
    thickness = rows.sum()
    return bool(
        min(strokes.shape) >= max(5, 3 * thickness)
        and rows[0] != rows[-1]
        and columns[0] != columns[-1]
        and thickness == columns.sum()
        and strokes.sum() <= thickness * sum(strokes.shape)
    )


def _bars(ink: Bytes, drawn: NDArray[np.bool_], boxes: list[Box], contrast: int) -> list[Box]:
    bars = [box for box in boxes if _is_bar(ink, drawn, box, contrast)]
    return sorted(bars, key=lambda box: -box.width)[:_MAX_BARS]


def _is_bar(ink: Bytes, drawn: NDArray[np.bool_], box: Box, contrast: int) -> bool:
    """Tell whether a piece is a level rectangle of one tone with sharp edges, with or without ticks."""
    if box.width < max(MIN_BAR, _MIN_ASPECT * box.height):
        return False
    held = drawn[box.slices].sum(axis=1)
    full = held >= box.width - 2
    if not full.any() or held[~full].sum() > _MAX_TICKS * box.width * (box.height - full.sum()):
        return False
    rows = box.top + np.flatnonzero(full)
    top, middle, bottom = rows[0], rows[len(rows) // 2], rows[-1]
    columns = slice(box.left + 1, box.right - 1)
    tone, spread = (value.item() for value in cv2.meanStdDev(ink[middle, columns]))
    if tone < _FULL_TONE * contrast or spread > _MAX_SPREAD * tone:
        return False
    sides = [median(ink[y, columns]) for y in (top - 2, bottom + 2) if 0 <= y < len(ink)]
    ends = [ink[middle, x] for x in (box.left - 2, box.right + 1) if 0 <= x < ink.shape[1]]
    # A wall or a tentacle fades out along its length. A bar may have an animal against one end or one side.
    clear = sum(value < _CLEAR * tone for value in sides + ends)
    blurred = ink[top, columns].mean() < _CRISP * tone
    return clear >= max(len(sides + ends) - (not blurred), 2)


def _is_alone(ink: Bytes, bar: Box) -> bool:
    """Tell whether a bar is slim, off to one side and clear of all else, as a stretch of wall is not."""
    if bar.width < _MIN_BARE_ASPECT * bar.height or not (
        4 * bar.bottom <= len(ink) or 4 * bar.top >= 3 * len(ink)
    ):
        return False
    around = ink[bar.grown(3).slices].copy()
    if around.shape[1] != bar.width + 6:
        return False
    tone = int(around.max())
    top = min(bar.top, 3)
    around[max(top - 1, 0) : top + bar.height + 1, 2:-2] = 0
    # The next dash of a broken wall lies farther off, but in line.
    line = ink[bar.grown(3).slices[0]]
    ends = (
        line[:, max(bar.left - _DASH_GAP, 0) : bar.left - 1],
        line[:, bar.right + 1 : bar.right + _DASH_GAP],
    )
    return all(part.max() < _FAINT * tone for part in (around, *ends))


def _is_plate(drawn: NDArray[np.bool_], box: Box) -> bool:
    """Tell whether a piece is a filled label near a corner, with a bar and text cut out of it."""
    height, width = drawn.shape
    if box.height < _MIN_PLATE or box.width < box.height or 3 * box.height > height:
        return False
    if min(box.top, height - box.bottom) > box.height or min(box.left, width - box.right) > box.width:
        return False
    plate = drawn[box.slices]
    if not (plate[0].all() and plate[-1].all() and plate[:, 0].all() and plate[:, -1].all()):
        return False
    holes = piece_boxes(~plate)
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
