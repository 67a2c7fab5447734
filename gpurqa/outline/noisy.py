"""The foreground on a noisy or shaded ground, where an object may be both darker and brighter than it."""

from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from gpurqa.outline.pieces import Bytes
from gpurqa.outline.survey import border, median

_GLASS = 14  # pixels: half the widest gap between the walls of a glassy cell
_MOUTH, _SEAL = 80, 4  # pixels: the widest cell that the frame cuts open, and how near its walls come
_WEAK, _STRONG, _WALL = 3.5, 7.0, 9.0  # in standard deviations of the smoothed ground
_LEAST_SIGMA = 0.6  # grey levels
_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
_BINOMIAL = np.array([1, 2, 1], np.float32)  # both ways, it sums to 16

# The ground is a + bx + cx² + dy + ey², which the border alone determines, fitted to a grid of samples.
_STEPS = np.linspace(0, 1, 24)
_X, _Y = (axis.ravel() for axis in np.meshgrid(2 * _STEPS - 1, 2 * _STEPS - 1))
_TERMS = np.stack([np.ones_like(_X), _X, _X * _X, _Y, _Y * _Y], axis=1)
_RIM = (np.abs(_X) == 1) | (np.abs(_Y) == 1)
_RIDGE = np.diag([1e-6, 0.1, 0.3, 0.1, 0.3])


class Relief(NamedTuple):
    """How far a smoothed image lies above and below its ground, in grey levels."""

    brighter: Bytes
    darker: Bytes
    sigma: float
    """The standard deviation of what is left of the ground."""


def relief(channel: Bytes) -> Relief:
    """Smooth one channel and take away its ground."""
    smooth: NDArray[Any] = cv2.sepFilter2D(channel, cv2.CV_16S, _BINOMIAL, _BINOMIAL)  # sixteenths of a level
    # Samples avoid the outermost line, where cropping leaves stray rows and smoothing does less.
    inset = smooth[1:-1, 1:-1] if min(smooth.shape) > 8 else smooth
    rows, columns = (np.rint(_STEPS * (size - 1)).astype(np.intp) for size in inset.shape)
    samples = inset[rows[:, None], columns].ravel().astype(np.float64)
    base = median(samples[_RIM])
    residuals = samples = samples - base
    for trusted in (_RIM, _RIM, np.True_):
        distances = np.abs(residuals)
        inliers = trusted & (distances <= 3.5 * median(distances[_RIM]) + 8)
        terms = _TERMS[inliers]
        a, b, c, d, e = fit = np.linalg.solve(terms.T @ terms + _RIDGE, terms.T @ samples[inliers])
        residuals = samples - _TERMS @ fit
    y, x = (np.arange(size) * (2 / size) + (1 / size - 1) for size in smooth.shape)
    smooth -= np.int16(base)
    smooth -= np.rint(base % 1 + a + x * (b + x * c)).astype(np.int16)
    smooth -= np.rint(y * (d + y * e)).astype(np.int16)[:, None]
    sides: list[NDArray[Any]] = [
        cv2.addWeighted(smooth, sign / 16, smooth, 0, 0, dtype=cv2.CV_8U) for sign in (1, -1)
    ]
    return Relief(sides[0], sides[1], max(median(np.abs(border(inset))) / (0.67 * 16), _LEAST_SIGMA))


def noisy_foreground(found: Relief, side: int) -> Bytes:
    """Mark what stands out: what is brighter (`side` 1), darker (-1) or either (0)."""
    brighter, darker, sigma = found
    main, other = (brighter, darker) if (side or leading_side(found)) > 0 else (darker, brighter)
    near = cv2.dilate(main, _square(5))
    wide = cv2.dilate(near, _square(17))
    # A strong edge is flanked by its own blur, and farther out by diffraction fringes.
    depth = _above(main, np.maximum(near // 5 * 2, wide // 6))
    # What is both faint and soft-edged is a shadow or a smear.
    sharp = near - cv2.erode(main, _square(5)) > int(5 * sigma)
    depth *= sharp | (main > int(0.2 * main.max()))
    if side == 0:
        # Refraction rings an object with a halo of the opposite sign, weaker than the rim beside it.
        own = _above(other, np.maximum(wide, cv2.dilate(wide, _square(13)) // 5))
        depth |= own
        # Where that is more than halo, it is a wall or a part of the animal, and reaches up to the rest.
        around = cv2.dilate(own, _square(29))
        depth |= _above(other, np.maximum(around // 2, near // 2)) * (around > int(_STRONG * sigma))
    strong = depth > int(_STRONG * sigma)
    pieces: tuple[int, NDArray[Any]] = cv2.connectedComponents((depth > int(_WEAK * sigma)).view(np.uint8))
    count, labels = pieces
    seeded = np.zeros(count, np.uint8)
    seeded[labels[strong]] = 1
    foreground: Bytes = seeded[labels]
    del pieces, labels

    # A glassy cell shows its walls and little else. What lies between walls and is not quite ground is cell.
    between = (main | other if side == 0 else main) * (cv2.dilate(foreground, _square(3)) == 0)
    unsettled = cv2.blur(between, (9, 9)) > int(1.2 * sigma)
    foreground |= _closed(foreground & (main > int(_WALL * sigma)), _GLASS) & unsettled
    _seal_frame(foreground)
    _fill_tube(foreground)
    return _closed(foreground, 2)


def leading_side(found: Relief) -> float:
    """Give a positive number if the object is mainly brighter than the ground, or else a negative one."""
    return cv2.norm(found.brighter) - cv2.norm(found.darker)


def _seal_frame(foreground: Bytes) -> None:
    """Join parallel walls along the frame, so that a tube which it cuts open is still filled."""
    for side in (foreground, foreground[::-1], foreground.T, foreground.T[::-1]):
        contacts = np.flatnonzero(side[:_SEAL].any(axis=0)).tolist()
        for start, stop in pairwise(contacts):
            if 1 < stop - start <= _MOUTH and len(side) > 5 * _SEAL:
                inward = side[4 * _SEAL : 5 * _SEAL].max(axis=0)
                # Bristles spread, whereas walls are as far apart further in.
                if all(inward[max(wall - 2, 0) : wall + 3].any() for wall in (start, stop)):
                    side[:_SEAL, start:stop] = 1


def _fill_tube(foreground: Bytes) -> None:
    """Fill a rectangle that faint walls and the frame all but enclose: a tube that the frame cuts."""
    contours = cv2.findContours(foreground, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    walls = [contour for contour in contours if max(cv2.boundingRect(contour)[2:]) > 20]
    if not walls:
        return
    hull = cv2.convexHull(np.concatenate(walls))
    left, top, width, height = cv2.boundingRect(hull)
    margin = min(left, top, foreground.shape[1] - left - width, len(foreground) - top - height)
    breadth, length = sorted(cv2.minAreaRect(hull)[1])
    if margin >= _SEAL or breadth < 2 * _GLASS or cv2.contourArea(hull) < 0.85 * breadth * length:
        return
    rim = np.zeros_like(foreground)
    cv2.polylines(rim, [hull], True, 1)
    inner = np.s_[_SEAL:-_SEAL, _SEAL:-_SEAL]
    walled = cv2.dilate(foreground, _square(5))[inner][rim[inner] > 0]
    if len(walled) and walled.mean() > 0.6:
        cv2.fillConvexPoly(foreground, hull, 1)


def _above(image: Bytes, floor: NDArray[Any]) -> NDArray[Any]:
    return cv2.bitwise_and(image, cv2.compare(image, floor, cv2.CMP_GT))


def _closed(image: Bytes, radius: int) -> Bytes:
    """Close with an octagon, made of a square and crosses, which is far quicker than a disc."""
    closed: NDArray[Any] = cv2.copyMakeBorder(image, radius, radius, radius, radius, cv2.BORDER_REPLICATE)
    for operation in (cv2.dilate, cv2.erode):
        closed = operation(operation(closed, _square(radius + 1)), _CROSS, iterations=radius // 2)
    return closed[radius:-radius, radius:-radius].copy()


@cache
def _square(size: int) -> Bytes:
    return np.ones((size, size), np.uint8)
