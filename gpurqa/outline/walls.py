"""Glassy tubes on a noisy background, whose walls may be too faint for any one pixel to show."""

from itertools import pairwise

import cv2
import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from gpurqa._core.arrays import Bytes

_NARROWEST, _WIDEST = 20, 80  # pixels across a tube, and across one that the frame cuts open
_SEAL = 4  # pixels: how near to the frame an open tube's walls come
_FRINGE = 10  # pixels from a wall to its farthest fringe
_SLENDER = 1.5  # the least ratio of a frame's length to its breadth
_STRIPS = 16
_ALONG = (2 * np.arange(_STRIPS) + 1) / _STRIPS - 1
_TILT = 24  # pixels that a wall may rise or fall from the middle of the frame to its end
_SHIFTS = _TILT + np.rint(np.outer(_ALONG, np.arange(-_TILT, _TILT + 1))).astype(np.intp)
_EACH = np.arange(_STRIPS)[:, None]
_RIDGE = np.array([[-1], [-1], [0], [1], [2], [1], [0], [-1], [-1]], np.float32) / 4
# Strengths of a ridge in one strip, in deviations of the noise:
_CAP, _MIN_LINE, _MIN_HELD = 2, 0.8, 1  # the most that counts, the least mean of a line, and of its strips
_WEAKEST = 0.2  # of the strongest line, for another that may be a wall
_FADED, _SWOLLEN = 0.4, 2.5  # of its usual strength, between which a wall is steady
_MIN_STEADY, _MIN_BOTH_STEADY = 0.55, 0.65  # of the strips, for each wall and for the two
_WALL_WIDTH = 5  # pixels
_RUNS_ALONG, _MIN_REACHED = 0.9, 0.15  # of a tube's length that a cell spans, and of its walls that it meets
_INWARD, _WALL_SLACK = slice(4 * _SEAL, 5 * _SEAL), 2  # where an open tube's walls go on, and within what


def fill_tube(foreground: Bytes, height: NDArray[np.int16], sigma: float) -> None:
    """Fill between two straight, parallel walls that run along the frame and hold the foreground.

    `height` is the image less its background, and `sigma` its noise. Averaging along a wall lifts it out.
    The frame is in its standard pose, with its long side level.
    """
    # A short frame does not give walls the length to prove themselves.
    if not _NARROWEST < len(foreground) < foreground.shape[1] / _SLENDER:
        return
    if (walls := _find_walls(height, sigma)) is None:
        return
    tube = np.zeros_like(foreground)
    cv2.fillConvexPoly(tube, walls, 1)
    held = tube & foreground
    if 2 * cv2.countNonZero(held) <= cv2.countNonZero(foreground):
        return
    # Lines beside a cell that already runs their length, without reaching them, are its halo.
    edge = np.zeros_like(foreground)
    cv2.polylines(edge, [walls], True, 1, _WALL_WIDTH)
    runs_along = np.count_nonzero(held.max(axis=0)) > _RUNS_ALONG * (walls[1, 0] - walls[0, 0])
    if not runs_along or cv2.mean(foreground, edge & tube)[0] > _MIN_REACHED:
        foreground |= tube


def _find_walls(height: NDArray[np.int16], sigma: float) -> NDArray[np.int32] | None:
    """Give the four ends of a tube's walls, from the ridges in upright strips of the image."""
    rows, length = height.shape
    step = length // _STRIPS
    pixels = height[:, : step * _STRIPS].astype(np.float32).reshape(-1, step)
    strips = (pixels @ np.full(step, 1 / (step * sigma), np.float32)).reshape(rows, _STRIPS)
    ridges = np.zeros((_STRIPS, rows + 2 * _TILT), np.float32)
    ridges[:, _TILT:-_TILT] = cv2.filter2D(strips, cv2.CV_32F, _RIDGE).T
    # Capped, so that a line counts by its length and a dark nucleus does not outweigh it.
    capped = ridges.clip(-_CAP, _CAP)
    shifted = as_strided(capped, (_STRIPS, 2 * _TILT + 1, rows), (*capped.strides, capped.itemsize))
    profiles = shifted[_EACH, _SHIFTS].sum(axis=0) / _STRIPS
    tilt = int(np.square(np.square(profiles)).sum(axis=1).argmax())
    lines = np.abs(profiles[tilt]) > _MIN_LINE
    if np.count_nonzero(lines) < 2 or np.ptp(np.flatnonzero(lines)) < _NARROWEST:
        return None

    aligned = ridges[_EACH, _SHIFTS[:, tilt, None] + np.arange(rows)]
    signs = np.sign(profiles[tilt])
    strength = np.sort(aligned * signs, axis=0)[_STRIPS // 2] * lines
    found = np.flatnonzero(strength >= _WEAKEST * strength.max())
    # Of the outermost line and its neighbours, which are fringes, the strongest is the wall.
    first, last = found[found < found[0] + _FRINGE], found[found > found[-1] - _FRINGE]
    top, bottom = pair = [int(near[strength[near].argmax()]) for near in (first, last)]
    if bottom - top < _NARROWEST:
        return None

    # A wall keeps its strength from strip to strip. A row of cells or a bristle in line with a body does not.
    walls = (aligned.take(np.add.outer([-1, 0, 1], pair), axis=1, mode="clip") * signs[pair]).max(axis=1)
    usual = np.sort(walls, axis=0)[_STRIPS // 2]
    held = walls > np.maximum(_MIN_HELD, _FADED * usual)
    steady = (held & (walls < _SWOLLEN * usual)).sum(axis=0)
    if steady.min() < _MIN_STEADY * _STRIPS or steady.mean() < _MIN_BOTH_STEADY * _STRIPS:
        return None

    start, stop = np.flatnonzero(held.any(axis=1))[[0, -1]]
    left = 0 if start == 0 else (start + 0.5) * step
    right = length - 1 if stop == _STRIPS - 1 else (stop + 0.5) * step
    corners = [(left, top - 1), (right, top - 1), (right, bottom + 1), (left, bottom + 1)]
    ends = [(x, y + (tilt - _TILT) * (2 * x / (step * _STRIPS) - 1)) for x, y in corners]
    return np.rint(ends).astype(np.int32)


def seal_frame(foreground: Bytes) -> None:
    """Join parallel walls along the frame, so that a tube which it cuts open is still filled."""
    for side in (foreground, foreground[::-1], foreground.T, foreground.T[::-1]):
        if len(side) <= _INWARD.stop or not np.count_nonzero(side[:_SEAL]):
            continue
        contacts = np.flatnonzero(side[:_SEAL].any(axis=0)).tolist()
        for start, stop in pairwise(contacts):
            if 1 < stop - start <= _WIDEST:
                inward = side[_INWARD].max(axis=0)
                # Bristles spread, whereas walls are as far apart further in.
                if all(
                    inward[max(wall - _WALL_SLACK, 0) : wall + _WALL_SLACK + 1].any()
                    for wall in (start, stop)
                ):
                    side[:_SEAL, start:stop] = 1
