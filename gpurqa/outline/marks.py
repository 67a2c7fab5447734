"""What an instrument's software adds to a picture: a footer to cut off, and marks to paint out."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from gpurqa.outline.boxes import Box, enclosing, piece_boxes
from gpurqa.outline.pieces import Bytes
from gpurqa.outline.scalebar import find_brackets, find_scales
from gpurqa.outline.survey import MIN_INK, Survey, median, survey

_USUAL_FOOTER = 31  # rows
_STAIN = 3  # pixels round a stroke that anti-aliasing and compression discolour
_BLOT, _STROKE = 1, {1: 2, -1: 3}  # kinds of stain: a bar or a letter, and a bright or a dark bracket


class Marks(NamedTuple):
    """The parts of an image that are no picture."""

    rows: int
    """The picture's height without its footer."""
    stains: Bytes | None
    """Non-zero on the bars, text and brackets within those rows."""
    labelled: bool
    """Whether there is a scale bar with text."""


def find_marks(grey: Bytes, seen: Survey, find_footer: bool) -> Marks:
    """Find the marks on an 8-bit image whose survey shows a ruled stroke."""
    rows = min(_above_band(grey, tolerance) for tolerance in (0, 6)) if find_footer else len(grey)
    if rows < len(grey):
        grey, find_footer = grey[:rows], False
        seen = survey(grey)
    stains = np.zeros_like(grey)
    labelled = False
    ground = int(seen.ground)
    for side, contrast in ((-1, ground - seen.low), (1, seen.high - ground)):
        if contrast < MIN_INK:
            continue
        ink: NDArray[Any] = cv2.addWeighted(grey, side, grey, 0, -side * ground)
        scales = find_scales(ink, contrast)
        for scale in scales:
            labelled |= len(scale) > 1
            for box in scale:
                stains[box.grown(_STAIN).slices] = _BLOT
        brackets = find_brackets(ink, contrast, bool(scales))
        level = [enclosing(scale) for scale in scales if scale[0].width >= scale[0].height]
        if level and find_footer and seen.noise < 1:
            lowest = max(level, key=lambda box: box.bottom)
            rows = min(rows, _above_scale(grey, ground, stains, lowest, brackets is not None))
        if brackets is not None:
            stains[brackets > stains] = _STROKE[side]
    return Marks(rows, stains[:rows] if cv2.countNonZero(stains[:rows]) else None, labelled)


def paint_out(image: NDArray[Any], stains: Bytes) -> NDArray[Any]:
    """Give a copy of an image with its stains filled in from their surroundings."""
    clean = image.copy()
    for box in piece_boxes(stains):
        around = box.grown(5).slices
        patch, kinds = clean[around], stains[around]
        # Inpainting would smear an animal along a bracket that touches it.
        for kind, operation in ((_STROKE[1], cv2.MORPH_OPEN), (_STROKE[-1], cv2.MORPH_CLOSE)):
            strokes = kinds == kind
            patch[strokes] = cv2.morphologyEx(patch, operation, np.ones((5, 5), np.uint8))[strokes]
        patch[:] = cv2.inpaint(patch, (kinds == _BLOT).view(np.uint8), 2, cv2.INPAINT_NS)
    return clean


def _above_band(grey: Bytes, tolerance: int) -> int:
    """Give the rows above a footer whose ground is not the picture's, or all rows if there is none."""
    height, width = len(grey), grey.shape[1]
    tone = round(median(grey[-1]))
    if median(np.abs(grey[0].astype(np.int16) - tone)) <= tolerance:
        return height
    difference = cv2.absdiff(grey, np.full_like(grey, tone))
    share = np.count_nonzero(difference <= tolerance, axis=1) / width
    for edge in (1 + np.flatnonzero((share[:-1] < 0.5) & (share[1:] > 0.9))[:8]).tolist():
        if share[edge:].mean() > 0.7 and share[:edge].mean() < 0.4:
            writing = difference[edge:] > 2 * MIN_INK
            if writing.any() and not writing[0].any():
                return int(edge)
    return height


def _above_scale(grey: Bytes, ground: int, stains: Bytes, scale: Box, bracketed: bool) -> int:
    """Give the rows above a scale's footer, or all rows if the picture goes on beside or below it."""
    height = len(grey)
    top = scale.top - _STAIN
    if top <= 0 or height - scale.bottom > max(scale.top, _USUAL_FOOTER):
        return height
    start = max(top - 2 * max(_USUAL_FOOTER, scale.height), 0)
    depth = cv2.absdiff(grey[start:], np.full_like(grey[start:], ground))
    depth[stains[start:] > 0] = 0
    held = np.count_nonzero((depth > 8) & (cv2.blur(depth, (3, 3)) > 6), axis=1)
    if held[top - start :].any():
        return height
    used = np.flatnonzero(held)
    end = start + int(used[-1]) + 1 if len(used) else 0
    # An object that the footer cuts off ends in a straight line. One that ends by itself tapers.
    cut_off = not bracketed and len(used) > 3 and held[used[-1]] >= max(5, 0.9 * held[used[-1] - 3])
    usual = height - _USUAL_FOOTER
    if not (0 < usual <= top and end <= usual):
        return end if cut_off else top
    if cut_off:  # unless its margins show that it was centred above a footer of the usual height
        margin = int((np.abs(grey[:end].astype(np.int16) - ground).max(axis=1) > 8).argmax())
        if abs(usual - end - margin) > 2:
            return end
    return usual
