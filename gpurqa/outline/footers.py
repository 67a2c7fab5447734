"""Where a picture ends and the footer begins that an instrument prints across its foot."""

import cv2
import numpy as np

from gpurqa._core.arrays import Bytes, Flags, Pixels
from gpurqa.outline.image_stats import MIN_INK, median
from gpurqa.outline.pieces import Box

FRINGE = 3  # pixels round a stroke that anti-aliasing and compression discolour
_USUAL_FOOTER = 31  # rows
_TOLERANCE = 2 / 255  # of the picture's range, for the errors of JPEG
_MAX_GRAIN = 6  # tolerances by which the paper of a data bar may vary, as it does in a scanned print
_BARE_SHARE = 0.85  # of a data bar's first row is paper: the rest may be the lines between its boxes

# A band of another tone. Shares are those of a row's pixels that are its paper:
_PICTURE_ROW, _PAPER_ROW = 0.5, 0.9  # the most in the picture's last row, and the least in the band's first
_WHOLE_PICTURE, _WHOLE_BAND = 0.4, 0.7  # the same over all their rows
_MAX_EDGES = 8  # that are tried

# Above a scale:
_HELD, _HELD_BLURRED = 8, 6  # grey levels by which a pixel of the object stands out, and with its neighbours
_TAPER_ROWS, _BLUNT, _MIN_CUT = 3, 0.9, 5  # over these rows a cut end keeps this share, and these pixels
_CENTRING = 2  # pixels by which the margins above and below a centred object may differ

# A data bar. Differences of tone are in tolerances:
_MIN_ROWS, _MIN_BAR_ROWS, _MAX_BAR_PART = 24, 6, 3  # rows of the image and the bar, which is a third at most
_COLUMNS = 512  # that are enough to look at
_MIN_FOOT, _FOOT_PART = 8, 40  # the paper's tone is that of these last rows, or of this part of all
_GRAIN_REACH = 4  # median deviations of the paper
_MOSTLY = 0.5
_EDGE_ROWS, _RULE_ROWS = 3, 4  # over which the paper starts, and a rule
_EDGE_STEP, _RULE_GRAIN, _RULE_STEP = 2, 4, 8
_RULE_SHARE, _RULE_REACH = 0.9, 5  # of a rule is flat, and it lies so many median deviations from the scene


def above_band(grey: Bytes, tolerance: int) -> int:
    """Give the rows above a footer whose background is not the picture's, or all rows if there is none."""
    height, width = len(grey), grey.shape[1]
    tone = round(median(grey[-1]))
    if median(np.abs(grey[0].astype(np.int16) - tone)) <= tolerance:
        return height
    difference = cv2.absdiff(grey, np.full_like(grey, tone))
    share = _row_counts(difference <= tolerance) / width
    edges = 1 + np.flatnonzero((share[:-1] < _PICTURE_ROW) & (share[1:] > _PAPER_ROW))
    for edge in edges[:_MAX_EDGES].tolist():
        if share[edge:].mean() > _WHOLE_BAND and share[:edge].mean() < _WHOLE_PICTURE:
            writing = difference[edge:] > 2 * MIN_INK
            if writing.any() and not writing[0].any():
                return int(edge)
    return height


def above_scale(grey: Bytes, background: int, overlay_mask: Bytes, scale: Box, bracketed: bool) -> int:
    """Give the rows above a scale's footer, or all rows if the picture goes on beside or below it."""
    height = len(grey)
    top = scale.top - FRINGE
    if top <= 0 or height - scale.bottom > max(scale.top, _USUAL_FOOTER):
        return height
    start = max(top - 2 * max(_USUAL_FOOTER, scale.height), 0)
    depth = cv2.absdiff(grey[start:], np.full_like(grey[start:], background))
    depth[overlay_mask[start:] > 0] = 0
    held = _row_counts((depth > _HELD) & (cv2.blur(depth, (3, 3)) > _HELD_BLURRED))
    if held[top - start :].any():
        return height
    used = np.flatnonzero(held)
    end = start + int(used[-1]) + 1 if len(used) else 0
    # An object that the footer cuts off ends in a straight line. One that ends by itself tapers.
    cut_off = not bracketed and len(used) > _TAPER_ROWS
    cut_off = cut_off and held[used[-1]] >= max(_MIN_CUT, _BLUNT * held[used[-1] - _TAPER_ROWS])
    usual = height - _USUAL_FOOTER
    if not (0 < usual <= top and end <= usual):
        return end if cut_off else top
    if cut_off:  # unless its margins show that it was centred above a footer of the usual height
        margin = int((np.abs(grey[:end].astype(np.int16) - background).max(axis=1) > _HELD).argmax())
        if abs(usual - end - margin) > _CENTRING:
            return end
    return usual


def _row_counts(marked: Flags) -> Pixels:
    return cv2.reduce(marked.view(np.uint8), 1, cv2.REDUCE_SUM, dtype=cv2.CV_32S).ravel()


def above_data_bar(grey: Pixels) -> int:
    """Count the rows above a microscope's data bar: flat paper that starts abruptly, or below a rule.

    The paper must start right across the picture, so the dark corners below a large object are no bar.
    """
    height = len(grey)
    if height < _MIN_ROWS:
        return height
    thinned = grey[:, :: max(1, grey.shape[1] // _COLUMNS)].astype(np.float32)
    tolerance = _TOLERANCE * np.ptp(thinned)
    foot = thinned[-max(_MIN_FOOT, height // _FOOT_PART) :]
    paper = np.median(foot)
    grain = np.clip(_GRAIN_REACH * np.median(abs(foot - paper)), tolerance, _MAX_GRAIN * tolerance)
    shares = (abs(thinned - paper) <= grain).mean(axis=1)
    tops = np.arange(height - height // _MAX_BAR_PART, height - _MIN_BAR_ROWS)
    below = np.cumsum(shares[::-1])[::-1][tops] / (height - tops)

    is_abrupt = np.median(abs(thinned[tops - _EDGE_ROWS] - thinned[tops]), axis=1) > _EDGE_STEP * tolerance
    is_top = (
        is_abrupt & (shares[tops] > _BARE_SHARE) & (shares[tops - _EDGE_ROWS] < _MOSTLY) & (below > _MOSTLY)
    )
    top = int(tops[is_top].min(initial=height))

    scene = np.median(thinned[: tops[0]])
    spread = np.median(abs(thinned[: tops[0]] - scene))
    levels = np.median(thinned[tops], axis=1)
    is_flat = (abs(thinned[tops] - levels[:, None]) <= _RULE_GRAIN * tolerance).mean(axis=1) > _RULE_SHARE
    is_rule = (
        is_flat & (abs(levels - scene) > _RULE_REACH * spread + _RULE_STEP * tolerance) & (below > _MOSTLY)
    )
    is_rule &= abs(levels - np.median(thinned[tops - _RULE_ROWS], axis=1)) > _RULE_STEP * tolerance
    return int(tops[is_rule].min(initial=top))
