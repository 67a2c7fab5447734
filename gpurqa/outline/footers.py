"""Where a picture ends and the footer begins that an instrument prints across its foot."""

import cv2
import numpy as np

from gpurqa._core.arrays import Bytes, Pixels
from gpurqa.outline.image_stats import MIN_INK, median
from gpurqa.outline.pieces import Box

FRINGE = 3  # pixels round a stroke that anti-aliasing and compression discolour
_USUAL_FOOTER = 31  # rows
_TOLERANCE = 2 / 255  # of the picture's range, for the errors of JPEG
_MAX_GRAIN = 6  # tolerances by which the paper of a data bar may vary, as it does in a scanned print
_BARE_SHARE = 0.85  # of a data bar's first row is paper: the rest may be the lines between its boxes


def above_band(grey: Bytes, tolerance: int) -> int:
    """Give the rows above a footer whose background is not the picture's, or all rows if there is none."""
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


def above_scale(grey: Bytes, background: int, overlay_mask: Bytes, scale: Box, bracketed: bool) -> int:
    """Give the rows above a scale's footer, or all rows if the picture goes on beside or below it."""
    height = len(grey)
    top = scale.top - FRINGE
    if top <= 0 or height - scale.bottom > max(scale.top, _USUAL_FOOTER):
        return height
    start = max(top - 2 * max(_USUAL_FOOTER, scale.height), 0)
    depth = cv2.absdiff(grey[start:], np.full_like(grey[start:], background))
    depth[overlay_mask[start:] > 0] = 0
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
        margin = int((np.abs(grey[:end].astype(np.int16) - background).max(axis=1) > 8).argmax())
        if abs(usual - end - margin) > 2:
            return end
    return usual


def above_data_bar(grey: Pixels) -> int:
    """Count the rows above a microscope's data bar: flat paper that starts abruptly, or below a rule.

    The paper must start right across the picture, so the dark corners below a large object are no bar.
    """
    height = len(grey)
    if height < 24:
        return height
    thinned = grey[:, :: max(1, grey.shape[1] // 512)].astype(np.float32)
    tolerance = _TOLERANCE * np.ptp(thinned)
    foot = thinned[-max(8, height // 40) :]
    paper = np.median(foot)
    grain = np.clip(4 * np.median(abs(foot - paper)), tolerance, _MAX_GRAIN * tolerance)
    shares = (abs(thinned - paper) <= grain).mean(axis=1)
    tops = np.arange(height - height // 3, height - 6)
    below = np.cumsum(shares[::-1])[::-1][tops] / (height - tops)

    is_abrupt = np.median(abs(thinned[tops - 3] - thinned[tops]), axis=1) > 2 * tolerance
    is_top = is_abrupt & (shares[tops] > _BARE_SHARE) & (shares[tops - 3] < 0.5) & (below > 0.5)
    top = int(tops[is_top].min(initial=height))

    scene = np.median(thinned[: tops[0]])
    spread = np.median(abs(thinned[: tops[0]] - scene))
    levels = np.median(thinned[tops], axis=1)
    is_flat = (abs(thinned[tops] - levels[:, None]) <= 4 * tolerance).mean(axis=1) > 0.9
    is_rule = is_flat & (abs(levels - scene) > 5 * spread + 8 * tolerance) & (below > 0.5)
    is_rule &= abs(levels - np.median(thinned[tops - 4], axis=1)) > 8 * tolerance
    return int(tops[is_rule].min(initial=top))
