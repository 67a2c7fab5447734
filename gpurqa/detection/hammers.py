"""Hammer shapes: a straight stem, found by a Hough transform, with a head across one end."""

import cv2
import numpy as np
import scipy
from numpy.typing import NDArray

from gpurqa._core.arrays import Pixels
from gpurqa._core.jit import inner, jit
from gpurqa.detection.edges import Edges, sample
from gpurqa.detection.found import Floats, Found, Points, as_points

_STEM = 14  # the shortest run of ridge that proposes a stem, in pixels of the fine scale
_RIDGE_BEND = 0.55  # the least by which the distance to a particle's edge bends along a ridge
_PROBES, _MIN_SLIM_PROBES = np.linspace(-0.5, 0.5, 15), 11  # along a run of ridge
_MIN_RUN, _SHORTEST_STEM, _LONGEST_STEM = 2.5, 8, 36  # in half widths of the stem
_MIN_HEAD_BULGE = 2.2  # a head is this many times as wide as its stem, or more
_HEAD_WIDTHS = (0.27, 0.95)  # of the hammer's length
_MAX_HEAD_LENGTH, _STEM_SHARE = (
    0.3,
    0.62,
)  # of that too: the widest place is near the end, and so much is slim
_STEM_HALF_WIDTHS = (0.02, 0.11)  # of that too
_MAX_STEM_TO_HEAD = 0.55  # in width
_PAST_PEAK, _PAST_HEAD, _OTHER_PARTICLE = 0.8, 0.6, 0.7  # shares of the head's width
_MIN_ALIKE = 0.6  # of the length: over so much, the two sides mirror each other


def find_hammers(
    fine: Edges, background: Floats, particles: NDArray[np.uint8], longest: float
) -> list[Found]:
    """Find hammers among the particles, which are given at the fine scale. One may be found many times."""
    depth: Pixels = cv2.distanceTransform(particles, cv2.DIST_L2, 5)
    bend = -cv2.Laplacian(cv2.GaussianBlur(depth, (0, 0), 1), cv2.CV_32F)
    ridges = ((bend > _RIDGE_BEND) & (depth > 1) & (depth < longest / fine.step / 12)).view(np.uint8)
    lines = cv2.HoughLinesP(ridges, 1, np.pi / 90, _STEM, minLineLength=_STEM, maxLineGap=2)
    if lines is None:
        return []
    relief = np.asarray(
        (fine.grey - background) * cv2.dilate(particles, np.ones((3, 3), np.uint8)), np.float32
    )
    solid = np.where(_solid(particles, longest / fine.step / 8), np.float32(1), relief)
    found = []
    starts, stops = as_points(lines).reshape(-1, 2).T
    middles, spans = (starts + stops) / 2, stops - starts
    probes = middles[:, None] + spans[:, None] * _PROBES
    halves, heights = (np.median(sample(image, probes), axis=1) for image in (depth, relief))
    for middle, span, half, height in zip(
        *(each.tolist() for each in (middles, spans, halves, heights)), strict=True
    ):
        if abs(span) > _MIN_RUN * half and (stem := _straighten(solid, height / 2, middle, span, half)):
            reach = min(max(_LONGEST_STEM * half, 3 * abs(span)), longest / fine.step)
            for sense in (1, -1):
                if hammer := _hammer(fine, solid, height / 2, stem[0], sense * stem[1], half, reach):
                    found.append(hammer)
    return found


def _solid(particles: NDArray[np.uint8], widest: float) -> NDArray[np.bool_]:
    """Mark what lies well within a particle, or in a hollow of one, such as the mouth of a trumpet."""
    filled = particles.copy()
    contours, tree = cv2.findContours(particles, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    for number, contour in enumerate(contours):
        if tree[0, number, 3] >= 0 and min(cv2.minAreaRect(contour)[1]) < widest / 2:
            cv2.fillPoly(filled, [contour], (1,))
    return np.asarray(cv2.erode(filled, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))) > 0)


@jit
def _widths(relief: Floats, level: float, spine: Points, axis: complex, reach: float) -> Floats:
    """Give how far the particle goes to each side of each point of a spine, as (2, points)."""
    widths = np.empty((2, len(spine)), np.float32)
    for side in range(2):
        outwards = axis * (-1j if side else 1j)
        for at in range(len(spine)):
            last = 0.0
            for step in range(int(reach) + 2):
                grey = _grey_at(relief, spine[at] + step * outwards) if step <= reach else 0.0
                if grey < level or step > reach:
                    widths[side, at] = max(step - (level - grey) / max(last - grey, 1e-9), 0)
                    break
                last = grey
    return widths


@inner
def _grey_at(image: Floats, point: complex) -> float:
    """Interpolate at one point, as `sample` does at many."""
    bottom, right = image.shape[0] - 1, image.shape[1] - 1
    x, y = min(max(point.real, 0), right), min(max(point.imag, 0), bottom)
    left, top = int(x), int(y)
    beside, below = min(left + 1, right), min(top + 1, bottom)
    upper = image[top, left] + (x - left) * (image[top, beside] - image[top, left])
    lower = image[below, left] + (x - left) * (image[below, beside] - image[below, left])
    return float(upper + (y - top) * (lower - upper))


def _midway(middle: complex, axis: complex, along: Pixels, sides: Floats) -> tuple[complex, complex]:
    """Move an axis to the straight line that best fits the points midway between a stem's sides."""
    mean, offsets = along.sum() / len(along), (sides[0] - sides[1]) / 2
    tilt = (along - mean) @ offsets / ((along - mean) @ (along - mean))
    offset = offsets.sum() / len(along) - tilt * mean
    return complex(middle + 1j * axis * offset), complex(axis * np.exp(1j * np.arctan(tilt)))


def _straighten(
    relief: Floats, level: float, middle: complex, span: complex, half: float
) -> tuple[complex, complex] | None:
    """Fit a stem's axis midway between its sides. Give a point and a direction, if it is slim."""
    axis = span / abs(span)
    along = _PROBES * abs(span)
    sides = _widths(relief, level, middle + axis * along, axis, 3 * half + 3)
    slim = (sides[0] > 0) & (sides[0] + sides[1] < 3 * half + 2)
    return _midway(middle, axis, along[slim], sides[:, slim]) if slim.sum() >= _MIN_SLIM_PROBES else None


def _hammer(
    fine: Edges, relief: Floats, level: float, middle: complex, axis: complex, half: float, reach: float
) -> Found | None:
    """Follow a stem forwards to its head and back to its tip, keeping what is alike on both sides."""
    along = np.arange(-int(reach), int(reach) + 1)
    off = np.flatnonzero(sample(relief, middle + axis * along) < level) - int(reach)
    along = along[
        (along > off[off < 0].max(initial=along[0])) & (along < off[off > 0].min(initial=along[-1]))
    ]
    if len(along) < _SHORTEST_STEM * half:
        return None
    for _ in range(2):  # the whole of the stem gives a truer axis than a stretch of it
        spine = middle + axis * along
        sides = _widths(relief, level, spine, axis, min(0.5 * len(along), reach / 2))
        slim = (
            (sides.min(axis=0) > 0) & (sides.max(axis=0) < 2 * half + 1) & (np.ptp(sides, axis=0) < half + 1)
        )
        if slim.sum() < 4 * half + 2:
            return None
        used, (middle, axis) = axis, _midway(middle, axis, along[slim], sides[:, slim])
    both = scipy.ndimage.median_filter(sides.min(axis=0), 3)
    origin = int(np.searchsorted(along, 0))
    wide = np.flatnonzero(both > max(_MIN_HEAD_BULGE * half, 0.1 * slim.sum()))
    if not (ahead := wide[wide >= origin]).size:
        return None
    # The head is the first bulge. Whatever widens again beyond it, or behind the tip, is another particle.
    narrows = both[ahead[0] :] < _PAST_PEAK * np.maximum.accumulate(both[ahead[0] :])
    peak = ahead[0] + int(both[ahead[0] :][: narrows.argmax() or None].argmax())
    head = float(both[peak])
    beyond = both[peak : peak + int(_PAST_PEAK * head) + 2]
    if peak + len(beyond) < len(both) and beyond.min() > _PAST_HEAD * head:
        return None
    stop = peak + int(beyond.argmin()) + 1
    behind = np.flatnonzero(both[:origin] > _OTHER_PARTICLE * head)
    start = behind[-1] + int(np.argmax(both[behind[-1] : origin + 1] < 2 * half + 1)) if behind.size else 0
    spine, sides, both = spine[start:stop], sides[:, start:stop], both[start:stop]
    length = stop - start
    if length < _SHORTEST_STEM * half or not _HEAD_WIDTHS[0] < 2 * head / length < _HEAD_WIDTHS[1]:
        return None
    stem = both[: int(_STEM_SHARE * length)]
    thinnest, thickest = np.multiply(_STEM_HALF_WIDTHS, length)
    usual, wide_part = np.percentile(stem, (50, 80))
    if usual < thinnest or wide_part > min(_MAX_STEM_TO_HEAD * head, thickest):
        return None
    # A side that runs on into a neighbour is mirrored from the other. A head may lean by a pixel or two.
    limit = scipy.ndimage.maximum_filter1d(both, 2 * int(0.03 * length) + 3) * 1.1 + 1
    alike = sides <= limit
    if alike.all(axis=0).mean() < _MIN_ALIKE or length - (peak - start) > _MAX_HEAD_LENGTH * length:
        return None
    left, right = np.where(alike, sides, both)
    outline = np.concatenate([spine + 1j * used * left, (spine - 1j * used * right)[::-1]])
    return Found.along("hammer", fine.to_field(outline), np.concatenate([alike[0], alike[1, ::-1]]))
