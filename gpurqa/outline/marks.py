"""What an instrument's software adds to a picture: a footer to cut off, and marks to paint out."""

from typing import NamedTuple

import cv2
import numpy as np

from gpurqa._core.arrays import Bytes, Pixels
from gpurqa.outline.footers import FRINGE, above_band, above_scale
from gpurqa.outline.image_stats import MIN_INK, ImageStats, image_stats
from gpurqa.outline.pieces import enclosing, piece_boxes
from gpurqa.outline.scalebar import find_brackets, find_scales

_BLOT, _STROKE = 1, {1: 2, -1: 3}  # kinds of mark: a bar or a letter, and a bright or a dark bracket


class Marks(NamedTuple):
    """The parts of an image that are no picture."""

    rows: int
    """The picture's height without its footer."""
    overlay_mask: Bytes | None
    """Non-zero on the bars, text and brackets within those rows."""
    labelled: bool
    """Whether there is a scale bar with text."""


def find_marks(grey: Bytes, stats: ImageStats, find_footer: bool) -> Marks:
    """Find the marks on an 8-bit image whose statistics show a ruled stroke."""
    rows = min(above_band(grey, tolerance) for tolerance in (0, 6)) if find_footer else len(grey)
    if rows < len(grey):
        grey, find_footer = grey[:rows], False
        stats = image_stats(grey)
    overlay_mask = np.zeros_like(grey)
    labelled = False
    background = int(stats.background)
    for side, contrast in ((-1, background - stats.low), (1, stats.high - background)):
        if contrast < MIN_INK:
            continue
        ink: Pixels = cv2.addWeighted(grey, side, grey, 0, -side * background)
        scales = find_scales(ink, contrast)
        for scale in scales:
            labelled |= len(scale) > 1
            for box in scale:
                overlay_mask[box.grown(FRINGE).slices] = _BLOT
        brackets = find_brackets(ink, contrast, bool(scales))
        level = [enclosing(scale) for scale in scales if scale[0].width >= scale[0].height]
        if level and find_footer and stats.noise < 1:
            lowest = max(level, key=lambda box: box.bottom)
            rows = min(rows, above_scale(grey, background, overlay_mask, lowest, brackets is not None))
        if brackets is not None:
            overlay_mask[brackets > overlay_mask] = _STROKE[side]
    return Marks(rows, overlay_mask[:rows] if cv2.countNonZero(overlay_mask[:rows]) else None, labelled)


def paint_out(image: Pixels, overlay_mask: Bytes) -> Pixels:
    """Give a copy of an image with its marks filled in from their surroundings."""
    clean = image.copy()
    for box in piece_boxes(overlay_mask):
        around = box.grown(5).slices
        patch, kinds = clean[around], overlay_mask[around]
        # Inpainting would smear an animal along a bracket that touches it.
        for kind, operation in ((_STROKE[1], cv2.MORPH_OPEN), (_STROKE[-1], cv2.MORPH_CLOSE)):
            strokes = kinds == kind
            patch[strokes] = cv2.morphologyEx(patch, operation, np.ones((5, 5), np.uint8))[strokes]
        patch[:] = cv2.inpaint(patch, (kinds == _BLOT).view(np.uint8), 2, cv2.INPAINT_NS)
    return clean
