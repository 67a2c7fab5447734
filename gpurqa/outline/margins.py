"""Flat margins, which a program has put round a picture or beside it to make it square.

A margin would pass for the background, and hide the real one's tone and noise. A clean background is flat
too, but what it surrounds is an object. What a margin surrounds is a rectangle, right into its corners.
"""

import numpy as np
from numpy.typing import NDArray

from gpurqa._core.arrays import Pixels
from gpurqa._core.jit import inner, jit
from gpurqa.outline.pieces import BOTTOM, LEFT, RIGHT, TOP, Box

_Edges = NDArray[np.int64]
"""The four numbers of a `Box`. A side's own number is its place among them."""

_MIN_SIDE = 24  # pixels: a smaller rectangle is an object
_PARTS = 4  # each side of a picture is looked at in so many parts
_MIN_SHARE = 0.3  # of a picture's edge differs from the margin, even if that has its background's tone
_MIN_CLIPPED_SHARE = 0.75  # the same for black or white, round which a JPEG's blocks make a faint rectangle
_MIN_PART = 0.25  # every part has at least so much of that share
_MAX_RAMP = 4 / 255  # of white: a flat line no further than this from a flat one is a slope of light
_BLUR_DEPTH, _BLUR_RISE = 2, 2  # so many lines further in, a blurred edge has this many times the contrast

# JPEG leaves a margin only nearly flat. It is then known by a far greater step to the picture.
_RIPPLE_DEPTH = 16  # lines: the largest block of a JPEG
_MAX_RIPPLE = 0.5  # of the step
_MIN_STEP_SHARE = 0.8  # of a line
_MIN_STEP = 32 / 255  # of white


def within_margins(grey: Pixels, white: int) -> Box:
    """Box the picture inside any margins, of one tone or of several in turn."""
    return Box(*_within_margins(grey, white))


@jit
def _within_margins(grey: Pixels, white: int) -> tuple[int, int, int, int]:
    box, inside = np.zeros(4, np.int64), np.zeros(4, np.int64)
    box[BOTTOM], box[RIGHT] = grey.shape
    while True:
        # A margin holds a corner. Their tones are tried from the brightest down, however the image lies.
        tone, is_found = np.int64(white + 1), False
        while tone > 0 and not is_found:
            tried, tone = tone, np.int64(-1)
            for y in (box[TOP], box[BOTTOM] - 1):
                for x in (box[LEFT], box[RIGHT] - 1):
                    tone = max(tone, np.int64(grey[y, x])) if grey[y, x] < tried else tone
            is_found = bool(tone >= 0) and _find_margin(grey, box, tone, white, inside)
        if not is_found:
            return box[LEFT], box[TOP], box[RIGHT], box[BOTTOM]
        box, inside = inside, box


@inner
def _find_margin(grey: Pixels, box: _Edges, tone: np.int64, white: int, inside: _Edges) -> bool:
    """Tell whether a box has a margin of this tone. If so, `inside` is what is left without it."""
    for side in range(4):
        inside[side] = box[side]
    for side in (TOP, BOTTOM, LEFT, RIGHT):
        while _is_roomy(inside) and _is_flat(grey, inside, side, tone):
            inside[side] += _inwards(side)
    for side in range(4):
        following = np.int64(_line(grey, inside, side, np.int64(0))[0])
        is_near = inside[side] != box[side] and abs(following - tone) <= _MAX_RAMP * white
        if is_near and _is_flat(grey, inside, side, following):
            return False
    least_share = _MIN_SHARE if 0 < tone < white else _MIN_CLIPPED_SHARE
    if _is_picture(grey, box, inside, tone, np.int64(0), least_share):
        return True
    least_step = np.int64(_MIN_STEP * white)
    if not _is_roomy(inside):
        return False
    past_ripple = _line(grey, inside, np.int64(TOP), np.int64(_RIPPLE_DEPTH))
    if _share_beyond(past_ripple, tone, least_step) < _MIN_SHARE:  # which settles most images quickly
        return False
    for side in range(4):
        inside[side] += _inwards(side) * _rippled_lines(grey, inside, side, tone, least_step)
    return _is_picture(grey, box, inside, tone, least_step, _MIN_CLIPPED_SHARE)


@inner
def _is_flat(grey: Pixels, box: _Edges, side: int, tone: np.int64) -> bool:
    line = _line(grey, box, side, np.int64(0))
    at = 0
    while at < len(line) and line[at] == tone:
        at += 1
    return at == len(line)


@inner
def _rippled_lines(grey: Pixels, box: _Edges, side: int, tone: np.int64, least_step: np.int64) -> int:
    """Count the lines of one side that stay near the tone, before one that steps away from it.

    The last of them may be a blend of margin and picture, so it does not count towards the ripple.
    """
    ripple = latest = np.int64(0)
    for depth in range(_RIPPLE_DEPTH if _is_roomy(box) else 0):
        line = _line(grey, box, side, np.int64(depth))
        end = len(line) // _PARTS  # the ends may lie in the margins of the sides next to this one
        step = max(least_step, np.int64(ripple / _MAX_RIPPLE))
        if _share_beyond(line[end : len(line) - end], tone, step) > _MIN_STEP_SHARE:
            return depth
        ripple = latest
        for value in line:
            latest = max(latest, abs(np.int64(value) - tone))
        if ripple > 2 * least_step:
            break
    return 0


@inner
def _is_picture(
    grey: Pixels, box: _Edges, inside: _Edges, tone: np.int64, tolerance: np.int64, least_share: float
) -> bool:
    """Tell whether all the edge of `inside` differs from the tone, and starts abruptly where it was cut."""
    is_cut = False
    for side in range(4):
        is_cut |= inside[side] != box[side]
    if not (is_cut and _is_roomy(inside)):
        return False
    share, cut_sides, is_abrupt = 0.0, 0, False
    for side in range(4):
        line = _line(grey, inside, side, np.int64(0))
        for part in range(_PARTS):
            start, stop = len(line) * part // _PARTS, len(line) * (part + 1) // _PARTS
            differing = _share_beyond(line[start:stop], tone, tolerance)
            if differing < _MIN_PART * least_share:
                return False
            share += differing / (4 * _PARTS)
        if inside[side] != box[side]:
            cut_sides += 1
            deeper = _line(grey, inside, side, np.int64(_BLUR_DEPTH))
            is_abrupt |= bool(_contrast(deeper, tone) < _BLUR_RISE * _contrast(line, tone))
    # An object has an edge on several sides. One side alone may be a picture with a pale last line.
    return (is_abrupt or cut_sides == 1) and share > least_share


@inner
def _line(grey: Pixels, box: _Edges, side: int | np.int64, depth: np.int64) -> Pixels:
    """Give the row or column that lies `depth` lines within one side of a box."""
    at = box[side] + depth if side < RIGHT else box[side] - 1 - depth
    if side in (LEFT, RIGHT):
        return grey[box[TOP] : box[BOTTOM], at]
    return grey[at, box[LEFT] : box[RIGHT]]


@inner
def _inwards(side: int) -> int:
    return 1 if side < RIGHT else -1


@inner
def _is_roomy(box: _Edges) -> bool:
    return bool(min(box[RIGHT] - box[LEFT], box[BOTTOM] - box[TOP]) >= _MIN_SIDE)


@inner
def _share_beyond(line: Pixels, tone: np.int64, tolerance: np.int64) -> float:
    count = np.int64(0)
    for value in line:
        count += abs(np.int64(value) - tone) > tolerance
    return float(count / len(line))


@inner
def _contrast(line: Pixels, tone: np.int64) -> np.int64:
    total = np.int64(0)
    for value in line:
        total += abs(np.int64(value) - tone)
    return total
