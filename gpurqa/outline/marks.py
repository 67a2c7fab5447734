"""What an instrument's software adds to a picture: a footer to cut off, and marks to paint out."""

from typing import NamedTuple

import cv2
import numpy as np

from gpurqa._core.arrays import Bytes, Pixels
from gpurqa.outline.footers import FRINGE, above_band, above_scale
from gpurqa.outline.image_stats import MEDIAN_DEVIATION, MIN_INK, ImageStats, border, image_stats
from gpurqa.outline.pieces import Box, enclosing, piece_boxes
from gpurqa.outline.scalebar import find_brackets, find_scales

_BLOT, _STROKE = 1, {1: 2, -1: 3}  # kinds of mark: a bar or a letter, and a bright or a dark bracket
_BAND_TOLERANCES = (0, 6)  # grey levels by which a footer's paper varies: as it was drawn, and as a JPEG
_SURROUNDINGS = 5  # pixels round a mark from which it is filled in
_WIDER_THAN_STROKE = np.ones((5, 5), np.uint8)
_INPAINT_RADIUS = 2  # pixels
_NOISE_REACH = 2.5  # deviations of the background's noise


class Marks(NamedTuple):
    """The parts of an image that are no picture."""

    rows: int
    """The picture's height without its footer."""
    overlay_mask: Bytes | None
    """Non-zero on the bars, text and brackets within those rows."""
    labelled: bool
    """Whether there is a scale bar with text."""
    bracketed: Box | None
    """Where corner brackets say that the object is."""


def find_marks(grey: Bytes, stats: ImageStats, find_footer: bool) -> Marks:
    """Find the marks on an 8-bit image whose statistics show a ruled stroke."""
    rows = min(above_band(grey, tolerance) for tolerance in _BAND_TOLERANCES) if find_footer else len(grey)
    if rows < len(grey):
        grey, find_footer = grey[:rows], False
        stats = image_stats(grey)
    overlay_mask = np.zeros_like(grey)
    labelled, bracketed = False, None
    background = int(stats.background)
    paper = np.full_like(grey, background)
    for side, contrast in ((-1, background - stats.low), (1, stats.high - background)):
        if contrast < MIN_INK:
            continue
        ink: Pixels = cv2.subtract(grey, paper) if side > 0 else cv2.subtract(paper, grey)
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
            overlay_mask[brackets.strokes > overlay_mask] = _STROKE[side]
            bracketed = bracketed or brackets.held
    overlay_mask = overlay_mask[:rows]
    return Marks(rows, overlay_mask if cv2.countNonZero(overlay_mask) else None, labelled, bracketed)


def paint_out(image: Pixels, overlay_mask: Bytes) -> Pixels:
    """Give a copy of an image with its marks filled in from their surroundings."""
    clean = image.copy()
    for box in piece_boxes(overlay_mask):
        around = box.grown(_SURROUNDINGS).slices
        patch, kinds = clean[around], overlay_mask[around]
        # Inpainting would smear an animal along a bracket that touches it.
        for kind, operation in ((_STROKE[1], cv2.MORPH_OPEN), (_STROKE[-1], cv2.MORPH_CLOSE)):
            strokes = kinds == kind
            patch[strokes] = cv2.morphologyEx(patch, operation, _WIDER_THAN_STROKE)[strokes]
        patch[:] = cv2.inpaint(patch, (kinds == _BLOT).view(np.uint8), _INPAINT_RADIUS, cv2.INPAINT_NS)
    return clean


def clear_outside(image: Pixels, box: Box) -> Pixels:
    """Give a copy of an image that has only its background, with the noise of that, outside a box."""
    ring = border(image).astype(np.float32)
    background = np.median(ring, axis=0).round()
    reach = _NOISE_REACH * np.median(np.abs(ring - background), axis=0) / MEDIAN_DEVIATION
    stands_out = np.abs(image - background) > reach
    stands_out[box.slices] = False
    return np.where(stands_out, background.astype(image.dtype), image)
