"""Hammer shapes: a straight stem, found by a Hough transform, with a head across one end."""

import cv2
import numpy as np
import scipy
from numpy.typing import NDArray

from gpurqa.detection.edges import Edges, sample
from gpurqa.detection.found import Floats, Found, Points, as_points

_STEM = 14  # the shortest run of ridge that proposes a stem, in pixels of the fine scale


def find_hammers(
    fine: Edges, background: Floats, particles: NDArray[np.uint8], longest: float
) -> list[Found]:
    """Find hammers among the particles, which are given at the fine scale. One may be found many times."""
    depth = cv2.distanceTransform(particles, cv2.DIST_L2, 5)
    bend = -cv2.Laplacian(cv2.GaussianBlur(depth, (0, 0), 1), cv2.CV_32F)
    ridges = ((bend > 0.55) & (depth > 1) & (depth < longest / fine.step / 12)).view(np.uint8)
    lines = cv2.HoughLinesP(ridges, 1, np.pi / 90, _STEM, minLineLength=_STEM, maxLineGap=2)
    relief = np.asarray(
        (fine.grey - background) * cv2.dilate(particles, np.ones((3, 3), np.uint8)), np.float32
    )
    solid = np.where(_solid(particles, longest / fine.step / 8), np.float32(1), relief)
    found = []
    for start, stop in as_points(lines).reshape(-1, 2) if lines is not None else ():
        middle, length = (start + stop) / 2, abs(stop - start)
        line = middle + (stop - start) * np.linspace(-0.5, 0.5, 9)
        half = float(np.median(sample(np.asarray(depth, np.float32), line)))
        level = 0.5 * float(np.median(sample(relief, line)))
        if length > 2.5 * half and (stem := _straighten(solid, level, middle, stop - start, half)):
            reach = min(max(36 * half, 3 * length), longest / fine.step)
            for sense in (1, -1):
                if hammer := _hammer(fine, solid, level, stem[0], sense * stem[1], half, reach):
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


def _widths(relief: Floats, level: float, spine: Points, axis: complex, reach: float) -> Floats:
    """Give how far the particle goes to each side of each point of a spine, as (2, points)."""
    steps = np.arange(int(reach) + 2, dtype=np.float32)
    across = np.array([1j, -1j], np.complex64)[:, None, None] * np.complex64(axis) * steps
    grey = sample(relief, spine[:, None].astype(np.complex64) + across)
    grey[..., -1] = 0
    ends = (grey < level).argmax(axis=2)[..., None]
    last, first = (np.take_along_axis(grey, at, 2)[..., 0] for at in (np.maximum(ends - 1, 0), ends))
    return np.asarray(
        np.maximum(ends[..., 0] - (level - first) / np.maximum(last - first, 1e-9), 0), np.float32
    )


def _straighten(
    relief: Floats, level: float, middle: complex, span: complex, half: float
) -> tuple[complex, complex] | None:
    """Fit a stem's axis midway between its sides. Give a point and a direction, if it is slim."""
    axis = span / abs(span)
    along = np.linspace(-0.5, 0.5, 15) * abs(span)
    left, right = _widths(relief, level, middle + axis * along, axis, 3 * half + 3)
    slim = (left > 0) & (left + right < 3 * half + 2)
    if slim.sum() < 11:
        return None
    tilt, offset = np.polyfit(along[slim], (left - right)[slim] / 2, 1)
    return middle + 1j * axis * offset, axis * np.exp(1j * np.arctan(tilt))


def _hammer(
    fine: Edges, relief: Floats, level: float, middle: complex, axis: complex, half: float, reach: float
) -> Found | None:
    """Follow a stem forwards to its head and back to its tip, keeping what is alike on both sides."""
    along = np.arange(-int(reach), int(reach) + 1)
    off = np.flatnonzero(sample(relief, middle + axis * along) < level) - int(reach)
    along = along[
        (along > off[off < 0].max(initial=along[0])) & (along < off[off > 0].min(initial=along[-1]))
    ]
    if len(along) < 8 * half:
        return None
    for _ in range(2):  # the whole of the stem gives a truer axis than a stretch of it
        spine = middle + axis * along
        sides = _widths(relief, level, spine, axis, min(0.5 * len(along), reach / 2))
        slim = (
            (sides.min(axis=0) > 0) & (sides.max(axis=0) < 2 * half + 1) & (np.ptp(sides, axis=0) < half + 1)
        )
        if slim.sum() < 4 * half + 2:
            return None
        tilt, offset = np.polyfit(along[slim], (sides[0] - sides[1])[slim] / 2, 1)
        middle, axis, used = middle + 1j * axis * offset, axis * np.exp(1j * np.arctan(tilt)), axis
    both = scipy.ndimage.median_filter(sides.min(axis=0), 3)
    origin = int(np.searchsorted(along, 0))
    wide = np.flatnonzero(both > max(2.2 * half, 0.1 * slim.sum()))
    if not (ahead := wide[wide >= origin]).size:
        return None
    # The head is the first bulge. Whatever widens again beyond it, or behind the tip, is another particle.
    narrows = both[ahead[0] :] < 0.8 * np.maximum.accumulate(both[ahead[0] :])
    peak = ahead[0] + int(both[ahead[0] :][: narrows.argmax() or None].argmax())
    head = float(both[peak])
    beyond = both[peak : peak + int(0.8 * head) + 2]
    if peak + len(beyond) < len(both) and beyond.min() > 0.6 * head:
        return None
    stop = peak + int(beyond.argmin()) + 1
    behind = np.flatnonzero(both[:origin] > 0.7 * head)
    start = behind[-1] + int(np.argmax(both[behind[-1] : origin + 1] < 2 * half + 1)) if behind.size else 0
    spine, sides, both = spine[start:stop], sides[:, start:stop], both[start:stop]
    length = stop - start
    if length < 8 * half or not 0.27 < 2 * head / length < 0.95:
        return None
    stem = both[: int(0.62 * length)]
    if np.percentile(stem, 80) > min(0.55 * head, 0.11 * length) or np.median(stem) < 0.02 * length:
        return None
    # A side that runs on into a neighbour is mirrored from the other. A head may lean by a pixel or two.
    limit = scipy.ndimage.maximum_filter1d(both, 2 * int(0.03 * length) + 3) * 1.1 + 1
    alike = sides <= limit
    if alike.all(axis=0).mean() < 0.6 or length - (peak - start) > 0.3 * length:
        return None
    left, right = np.where(alike, sides, both)
    outline = np.concatenate([spine + 1j * used * left, (spine - 1j * used * right)[::-1]])
    return Found.along("hammer", fine.to_field(outline), np.concatenate([alike[0], alike[1, ::-1]]))
