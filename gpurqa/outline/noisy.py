"""The foreground on a noisy or shaded background, where an object may be both darker and brighter than it."""

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from gpurqa._core.arrays import Bytes, Pixels
from gpurqa.outline.image_stats import MEDIAN_DEVIATION, border, median
from gpurqa.outline.pieces import Box, keep_seeded
from gpurqa.outline.repairs import wipe_debris
from gpurqa.outline.walls import fill_tube, seal_frame

SUBLEVELS = 16  # steps of a relief's height to one grey level
_GLASS = 14  # pixels: half the widest gap between the walls of a glassy cell
_WEAK, _STRONG, _WALL = 3.5, 7.0, 9.0  # in standard deviations of the smoothed background
_MIN_SIGMA = 0.6  # grey levels
_SHARP, _UNSETTLED = 5, 1.2  # deviations: of the step at a sharp edge, and of a glassy cell's inside
_FAINT = 0.2  # of the object's peak
_SOLID = 0.9  # of an object's pixels that outshine half of the other side outshine all of it
_FRINGE, _HALO = 6, 5  # times fainter than the edge that casts them
_BLUR_WIDTH, _FRINGE_WIDTH, _HALO_WIDTH, _WALL_WIDTH = 5, 17, 13, 29  # pixels, of squares round an edge
_OUTLIER, _MIN_OUTLIER = 3.5, 8  # times the rim's median misfit, and sixteenths of a level besides
_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
_BINOMIAL = np.array([1, 2, 1], np.float32)  # both ways, it sums to 16

# The background is a + bx + cx² + dy + ey², which the border alone determines, fitted to a grid of samples.
_STEPS = np.linspace(0, 1, 24)
_X, _Y = (axis.ravel() for axis in np.meshgrid(2 * _STEPS - 1, 2 * _STEPS - 1))
_TERMS = np.stack([np.ones_like(_X), _X, _X * _X, _Y, _Y * _Y], axis=1)
_RIM = (np.abs(_X) == 1) | (np.abs(_Y) == 1)
_WHITE, _CLIPPED = SUBLEVELS * 255, 40  # sixteenths of a level
_RIDGE = np.diag([1e-6, 0.1, 0.3, 0.1, 0.3])


class Relief(NamedTuple):
    """How far a smoothed image lies above and below its background, in grey levels."""

    brighter: Bytes
    darker: Bytes
    sigma: float
    """The standard deviation of what is left of the background."""
    height: NDArray[np.int16]
    """Both sides at once, in sixteenths of a level."""


def relief(channel: Bytes) -> Relief:
    """Smooth one channel and take away its background."""
    smooth: Pixels = cv2.sepFilter2D(channel, cv2.CV_16S, _BINOMIAL, _BINOMIAL)  # sixteenths of a level
    # Samples avoid the outermost line, where cropping leaves stray rows and smoothing does less.
    inset = smooth[1:-1, 1:-1] if min(smooth.shape) > 8 else smooth
    rows, columns = ((_STEPS * (size - 1) + 0.5).astype(np.intp) for size in inset.shape)
    a, b, c, d, e = _fit_background(inset[rows].take(columns, axis=1).ravel())
    y, x = (np.arange(1 / size - 1, 1, 2 / size) for size in smooth.shape)
    ring = _unclipped(border(inset))
    background: Pixels = (a + x * (b + x * c)).astype(np.int16) + np.rint(y * (d + y * e)).astype(np.int16)[
        :, None
    ]
    smooth -= background.clip(np.int16(0), np.int16(_WHITE), out=background)
    sides: list[Pixels] = [
        cv2.addWeighted(smooth, sign / SUBLEVELS, smooth, 0, 0, dtype=cv2.CV_8U) for sign in (1, -1)
    ]
    sigma = median(np.abs(border(inset))[ring]) / (MEDIAN_DEVIATION * SUBLEVELS)
    return Relief(sides[0], sides[1], max(sigma, _MIN_SIGMA), smooth)


def _fit_background(samples: Pixels) -> list[float]:
    """Fit the rim, again without its outliers, and then all that lies near that surface."""
    usable = _unclipped(samples)
    rim = usable & _RIM if (usable & _RIM).any() else _RIM
    base = median(samples[rim])
    residuals = heights = samples - base
    for trusted in (rim, rim, usable):
        distances = np.abs(residuals)
        weighted = _TERMS.T * (trusted & (distances <= _OUTLIER * median(distances[rim]) + _MIN_OUTLIER))
        fit = cv2.solve(weighted @ _TERMS + _RIDGE, weighted @ heights[:, None])[1].ravel()
        residuals = heights - _TERMS @ fit
    fit[0] += base + 0.5
    terms: list[float] = fit.clip(-1.5 * _WHITE, 1.5 * _WHITE).tolist()  # their sum must fit 16 bits
    return terms


def _unclipped(values: Pixels) -> NDArray[np.bool_]:
    """Pick the values between black and white, which hide slope and noise, if there are enough."""
    between = (values > _CLIPPED) & (values < _WHITE - _CLIPPED)
    return between if 8 * np.count_nonzero(between) > len(values) else np.ones_like(between)


def noisy_foreground(found: Relief, side: int) -> Bytes:
    """Mark what stands out: what is brighter (`side` 1), darker (-1) or either (0)."""
    brighter, darker, sigma, height = found
    main, other = (brighter, darker) if (side or leading_side(found)) > 0 else (darker, brighter)
    # Beside a solid object that far outshines them, marks of the other sign are pores and shadows.
    top = int(other.max())
    bold, dim = np.count_nonzero(main > top), np.count_nonzero(main > top // 2)
    if top > _STRONG * sigma and bold > _SOLID * dim > np.count_nonzero(other > top // 2):
        side = 1
    near = cv2.dilate(main, _square(_BLUR_WIDTH))
    wide = cv2.dilate(near, _square(_FRINGE_WIDTH))
    # A strong edge is flanked by its own blur, and farther out by diffraction fringes.
    depth = _above(main, np.maximum(near // 5 * 2, wide // _FRINGE))
    # What is both faint and soft-edged is a shadow or a smear.
    sharp = near - cv2.erode(main, _square(_BLUR_WIDTH)) > int(_SHARP * sigma)
    depth *= sharp | (main > int(_FAINT * main.max()))
    if side == 0:
        # Refraction rings an object with a halo of the opposite sign, weaker than the rim beside it.
        own = _above(other, np.maximum(wide, cv2.dilate(wide, _square(_HALO_WIDTH)) // _HALO))
        depth |= own
        # Where that is more than halo, it is a wall or a part of the animal, and reaches up to the rest.
        if own.max() > int(_STRONG * sigma):
            around = cv2.dilate(own, _square(_WALL_WIDTH))
            depth |= _above(other, np.maximum(around, near) // 2) * (around > int(_STRONG * sigma))
    foreground: Bytes = (depth > int(_WEAK * sigma)).view(np.uint8)
    keep_seeded(foreground, (depth > int(_STRONG * sigma)).view(np.uint8))
    left, top, across, down = cv2.boundingRect(foreground)
    if across == 0:
        return foreground

    # A glassy cell shows its walls and little else. Between walls, all but plain background is cell.
    held = Box(left, top, left + across, top + down).grown(4).slices
    cell, main, other = foreground[held], main[held], other[held]
    wipe_debris(cell, main)
    between = (main | other if side == 0 else main) * (cv2.dilate(cell, _square(3)) == 0)
    unsettled = cv2.blur(between, (9, 9)) > int(_UNSETTLED * sigma)
    cell |= _closed(cell & (main > int(_WALL * sigma)), _GLASS) & unsettled
    fill_tube(foreground, height, SUBLEVELS * sigma)
    seal_frame(foreground)
    return _closed(foreground, 2)


def leading_side(found: Relief) -> float:
    """Give a positive number if the object is mainly brighter than the background, or else a negative one."""
    return cv2.norm(found.brighter) - cv2.norm(found.darker)


def _above(image: Bytes, floor: Pixels) -> Pixels:
    return cv2.bitwise_and(image, cv2.compare(image, floor, cv2.CMP_GT))


def _closed(image: Bytes, radius: int) -> Bytes:
    """Close with an octagon, made of a square and crosses, which is far quicker than a disc."""
    closed: Pixels = cv2.copyMakeBorder(image, radius, radius, radius, radius, cv2.BORDER_REPLICATE)
    for operation in (cv2.dilate, cv2.erode):
        closed = operation(operation(closed, _square(radius + 1)), _CROSS, iterations=radius // 2)
    return closed[radius:-radius, radius:-radius].copy()


@cache
def _square(size: int) -> Bytes:
    return np.ones((size, size), np.uint8)
