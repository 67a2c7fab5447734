"""Plates with five straight sides, longer than they are wide, such as those of Florisphaera."""

import cv2
import numpy as np
from numpy.typing import NDArray

from gpurqa.detection.edges import Edges
from gpurqa.detection.found import Found, Points, as_points

_SIDES = 5
_ALONG = (np.arange(12, dtype=np.float32) + 0.5) / 12 * 0.8 + 0.1  # where a side is probed
_TOLERANCES = (1.5, 3, 6)  # pixels, to which a contour is simplified
_TURNS, _FULL_TURN, _MAX_TAPER = (30, 115), 361, 35  # degrees
_SHORTEST_SIDE = 0.18  # of the plate's length
_AREAS = (0.28, 0.56)  # of its square
_FIT_SLANT, _EXACT_SLANT = 0.35, 0.2  # tangents of the angle between an edge and its side
_EXACT_PIXELS, _EXACT_SHARE = 0.3, 0.005  # an exact edge lies within these and this share of the length
_MIN_SEEN, _MIN_SEEN_OF_SIDE = 0.7, 0.2


def find_plates(fine: Edges, particles: NDArray[np.uint8], shortest: float) -> list[Found]:
    """Find plates among the particles, which are given at the fine scale. One may be found many times."""
    least = shortest / fine.step
    contours, _ = cv2.findContours(particles, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    runs = []
    for contour in (contour for contour in contours if len(contour) > 2 * least):
        for tolerance in _TOLERANCES:
            corners = as_points(cv2.approxPolyDP(contour, tolerance, True))[::-1]
            sides = np.stack([corners, np.roll(corners, -1)], axis=1)
            for shortest_side in (3 * tolerance, 6 * tolerance):  # shorter ones are chips and blunt corners
                long = sides[abs(sides[:, 1] - sides[:, 0]) > shortest_side]
                if len(long) >= _SIDES:
                    runs.append(long[(np.arange(len(long))[:, None] + np.arange(_SIDES)) % len(long)])
    if not runs:
        return []
    sides = np.concatenate(runs)
    corners = _plausible(_meet(sides[..., 0], sides[..., 1] - sides[..., 0]), least)
    for reach in (3, 2):
        corners = _plausible(_refit(fine, corners, reach), least)
    points, inwards = _points(corners)
    shift, turned = fine.nearest(points, inwards, 2.5)
    sizes = abs(corners[:, :, None] - corners[:, None]).max(axis=(1, 2))[:, None, None]
    on_edge = (abs(turned.imag) < _EXACT_SLANT * turned.real) & (
        abs(shift) < _EXACT_PIXELS + _EXACT_SHARE * sizes
    )
    is_good = (on_edge.mean(axis=(1, 2)) > _MIN_SEEN) & (on_edge.mean(axis=2).min(axis=1) > _MIN_SEEN_OF_SIDE)
    return [
        Found.along("plate", fine.to_field(polygon), seen.ravel())
        for polygon, seen in zip(corners[is_good], on_edge[is_good], strict=True)
    ]


def _meet(starts: Points, directions: Points) -> Points:
    """Give the corner at which each line of a polygon meets the one before it."""
    earlier, heading = np.roll(starts, 1, axis=1), np.roll(directions, 1, axis=1)
    cross = (directions * heading.conj()).imag
    along = ((earlier - starts) * heading.conj()).imag / np.where(cross, cross, 1e-6)
    return np.asarray(starts + directions * along, np.complex64)


def _plausible(corners: Points, least: float) -> Points:
    """Keep the convex, elongated polygons with distinct corners and no very short side."""
    sides = np.roll(corners, -1, axis=1) - corners
    turns = np.degrees(np.angle(sides * np.roll(sides, 1, axis=1).conj()))
    length = abs(corners[:, :, None] - corners[:, None]).max(axis=(1, 2))
    area = (corners.conj() * sides).imag.sum(axis=1) / 2
    flanks = np.take_along_axis(sides, abs(sides).argsort(axis=1)[:, -2:], 1)
    taper = np.degrees(abs(np.angle(-flanks[:, 0] * flanks[:, 1].conj())))  # a shield's chip spreads wider
    is_plausible: NDArray[np.bool_] = (
        ((turns > _TURNS[0]) & (turns < _TURNS[1])).all(axis=1)
        & (turns.sum(axis=1) < _FULL_TURN)
        & (abs(sides).min(axis=1) > _SHORTEST_SIDE * length)
        & (length > least)
        & (taper < _MAX_TAPER)
        & (area > _AREAS[0] * length**2)
        & (area < _AREAS[1] * length**2)
    )
    return corners[is_plausible]


def _points(corners: Points) -> tuple[Points, Points]:
    """Give points along each side, and the unit normal that points inwards."""
    sides = (np.roll(corners, -1, axis=1) - corners)[..., None]
    return corners[..., None] + sides * _ALONG, 1j * sides / abs(sides)


def _refit(fine: Edges, corners: Points, reach: float) -> Points:
    """Move each side to the straight line that best fits the edges beside it."""
    points, inwards = _points(corners)
    shift, turned = fine.nearest(points, inwards, reach)
    weights = (abs(turned.imag) < _FIT_SLANT * turned.real) + np.float32(1e-4)
    points = points + shift * inwards
    middle = np.average(points, axis=2, weights=weights, keepdims=True)
    heading = np.sqrt(np.average((points - middle) ** 2, axis=2, weights=weights))
    return _meet(middle[..., 0], heading)
