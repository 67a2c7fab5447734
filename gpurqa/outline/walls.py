"""Glassy tubes on a noisy background, whose walls may be too faint for any one pixel to show."""

import cv2
import numpy as np
from numpy.typing import NDArray

from gpurqa._core.arrays import Bytes, Flags, Floats
from gpurqa._core.jit import inner, jit
from gpurqa.outline.relief import Heights

_Ridges = NDArray[np.float32]
"""A row for each upright strip of the image, with room for the steepest tilt at both ends."""

_NARROWEST, _WIDEST = 20, 80  # pixels across a tube, and across one that the frame cuts open
_SEAL = 4  # pixels: how near to the frame an open tube's walls come
_FRINGE = 10  # pixels from a wall to its farthest fringe
_SLENDER = 1.5  # the least ratio of a frame's length to its breadth
_STRIPS = 16
_ALONG = (2 * np.arange(_STRIPS) + 1) / _STRIPS - 1
_TILT = 24  # pixels that a wall may rise or fall from the middle of the frame to its end
_SHIFTS = _TILT + np.rint(np.outer(_ALONG, np.arange(-_TILT, _TILT + 1))).astype(np.intp)
_RIDGE = np.array([-1, -1, 0, 1, 2, 1, 0, -1, -1], np.float32) / 4
_LANES = 16  # rows are padded to a multiple of this, so that the loops along them run on whole vectors
# Strengths of a ridge in one strip, in deviations of the noise:
_CAP, _MIN_LINE, _MIN_HELD = 2, 0.8, 1  # the most that counts, the least mean of a line, and of its strips
_WEAKEST = 0.2  # of the strongest line, for another that may be a wall
_FADED, _SWOLLEN = 0.4, 2.5  # of its usual strength, between which a wall is steady
_MIN_STEADY, _MIN_BOTH_STEADY = 0.55, 0.65  # of the strips, for each wall and for the two
_WALL_WIDTH = 5  # pixels
_RUNS_ALONG, _MIN_REACHED = 0.9, 0.15  # of a tube's length that a cell spans, and of its walls that it meets
_INWARD, _WALL_SLACK = 4 * _SEAL, 2  # how far in an open tube's walls go on, and within how many pixels


def fill_tube(foreground: Bytes, height: Heights, sigma: float) -> None:
    """Fill between two straight, parallel walls that run along the frame and hold the foreground.

    `height` is the image less its background, and `sigma` its noise. Averaging along a wall lifts it out.
    The frame is in its standard pose, with its long side level.
    """
    # A short frame does not give walls the length to prove themselves.
    if not _NARROWEST < len(foreground) < foreground.shape[1] / _SLENDER:
        return
    if not len(walls := _find_walls(height, sigma)):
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


@jit
def _find_walls(height: Heights, sigma: float) -> NDArray[np.int32]:
    """Give the four ends of a tube's walls, or none, from the ridges in upright strips of the image."""
    rows, length = height.shape
    step, ends = length // _STRIPS, np.empty((4, 2), np.int32)
    ridges = _ridges(height, step, sigma)
    tilt, profile = _best_tilt(ridges, rows)
    top, bottom = _outer_lines(ridges, tilt, profile[:rows])
    if bottom - top < _NARROWEST:
        return ends[:0]

    # A wall keeps its strength from strip to strip. A row of cells or a bristle in line with a body does not.
    is_held = np.zeros(_STRIPS, np.bool_)
    upper, lower = (
        _steady_share(ridges, tilt, profile[:rows], top, is_held),
        _steady_share(ridges, tilt, profile[:rows], bottom, is_held),
    )
    if min(upper, lower) < _MIN_STEADY or (upper + lower) / 2 < _MIN_BOTH_STEADY:
        return ends[:0]
    start, stop = 0, _STRIPS - 1
    while not is_held[start]:
        start += 1
    while not is_held[stop]:
        stop -= 1
    left = 0 if start == 0 else (start + 0.5) * step
    right = length - 1 if stop == _STRIPS - 1 else (stop + 0.5) * step
    for corner in range(4):
        x, y = right if corner in (1, 2) else left, top - 1 if corner < 2 else bottom + 1
        ends[corner, 0] = np.rint(x)
        ends[corner, 1] = np.rint(y + (tilt - _TILT) * (2 * x / (step * _STRIPS) - 1))
    return ends


@inner
def _ridges(height: Heights, step: int, sigma: float) -> _Ridges:
    """Give how far each row of each strip stands out from the rows beside it, in deviations of the noise."""
    rows, reach = len(height), len(_RIDGE) // 2
    means = np.empty((_STRIPS, rows + 2 * reach), np.float32)
    for y in range(rows):
        for strip in range(_STRIPS):
            total = np.int32(0)
            for x in range(step):
                total = np.int32(total + height[y, np.uint64(strip * step + x)])
            means[strip, y + reach] = total / (step * sigma)
    ridges = np.zeros((_STRIPS, rows + 2 * _TILT + _LANES), np.float32)
    for strip in range(_STRIPS):
        for beyond in range(1, reach + 1):
            means[strip, reach - beyond] = means[strip, reach + beyond]
            means[strip, reach + rows - 1 + beyond] = means[strip, reach + rows - 1 - beyond]
        for y in range(rows):
            ridge = np.float32(0)
            for tap in range(len(_RIDGE)):
                ridge += _RIDGE[tap] * means[strip, y + tap]
            ridges[strip, y + _TILT] = ridge
    return ridges


@inner
def _best_tilt(ridges: _Ridges, rows: int) -> tuple[int, NDArray[np.float32]]:
    """Give the tilt at which the strips line up best, and the mean of the strips at that tilt."""
    # Capped, so that a line counts by its length and a dark nucleus does not outweigh it.
    capped, flat = np.empty(ridges.size, np.float32), ridges.reshape(ridges.size)
    for i in range(len(flat)):
        capped[i] = min(max(flat[i], np.float32(-_CAP)), np.float32(_CAP)) / np.float32(_STRIPS)
    profiles = np.empty((2 * _TILT + 1, -(-rows // _LANES) * _LANES), np.float32)
    best, best_score = 0, -1.0
    for tilt in range(len(profiles)):
        for y in range(profiles.shape[1]):
            mean = np.float32(0)
            for strip in range(_STRIPS):
                mean += capped[np.uint64(strip * ridges.shape[1] + _SHIFTS[strip, tilt] + y)]
            profiles[tilt, y] = mean
        score = 0.0
        for y in range(rows):
            square = profiles[tilt, y] * profiles[tilt, y]
            score += square * square
        if score > best_score:
            best, best_score = tilt, score
    return best, profiles[best]


@inner
def _outer_lines(ridges: _Ridges, tilt: int, profile: NDArray[np.float32]) -> tuple[int, int]:
    """Give the rows of the upper and the lower wall, which are the same if there are not two lines."""
    rows = len(profile)
    strengths, along, strongest = np.zeros(rows), np.empty(_STRIPS), 0.0
    for y in range(rows):
        if abs(profile[y]) > _MIN_LINE:
            for strip in range(_STRIPS):
                along[strip] = np.sign(profile[y]) * ridges[strip, _SHIFTS[strip, tilt] + y]
            strengths[y] = _usual(along)
            strongest = max(strongest, strengths[y])
    if not strongest:
        return 0, 0
    # Of the outermost line and its neighbours, which are fringes, the strongest is the wall.
    first, last, least = 0, rows - 1, _WEAKEST * strongest
    while strengths[first] < least:
        first += 1
    while strengths[last] < least:
        last -= 1
    top, bottom = first, last
    for inwards in range(_FRINGE):
        below, above = min(first + inwards, last), max(last - inwards, first)
        top = below if strengths[below] > strengths[top] else top
        bottom = above if strengths[above] > strengths[bottom] else bottom
    return top, bottom


@inner
def _steady_share(
    ridges: _Ridges, tilt: int, profile: NDArray[np.float32], row: int, is_held: Flags
) -> float:
    """Give the share of the strips in which a line has about its usual strength. Mark those that hold it."""
    along = np.full(_STRIPS, -np.inf)
    for strip in range(_STRIPS):
        for y in range(max(row - 1, 0), min(row + 2, len(profile))):
            along[strip] = max(along[strip], np.sign(profile[row]) * ridges[strip, _SHIFTS[strip, tilt] + y])
    usual, steady = _usual(along), 0
    for strip in range(_STRIPS):
        if along[strip] > max(_MIN_HELD, _FADED * usual):
            is_held[strip] = True
            steady += along[strip] < _SWOLLEN * usual
    return steady / _STRIPS


@inner
def _usual(along: Floats) -> float:
    """Give the upper median of the strips: the greatest that has no more than half of them below it."""
    usual = -np.inf
    for strip in range(_STRIPS):
        below = 0
        for other in range(_STRIPS):
            below += along[other] < along[strip]
        usual = max(usual, along[strip] if below <= _STRIPS // 2 else -np.inf)
    return usual


@inner
def seal_frame(foreground: Bytes) -> None:
    """Join parallel walls along the frame, so that a tube which it cuts open is still filled."""
    height, width = foreground.shape
    flat, origin, one = foreground.reshape(foreground.size), np.int64(0), np.int64(1)
    # For each side: its first pixel, its length, the step along it, the step inwards and the frame's depth.
    for first, length, along, inwards, depth in (
        (origin, width, one, width, height),
        ((height - 1) * width, width, one, -width, height),
        (origin, height, width, one, width),
        (width - 1, height, width, -one, width),
    ):
        if depth <= _INWARD + _SEAL:
            continue
        start = -_WIDEST - 1
        for stop in range(length):
            if not _is_marked(flat, first + stop * along, inwards):
                continue
            if 1 < stop - start <= _WIDEST:
                # Bristles spread, whereas walls are as far apart further in.
                walls = 0
                for wall in (start, stop):
                    goes_on = False
                    for at in range(max(wall - _WALL_SLACK, 0), min(wall + _WALL_SLACK + 1, length)):
                        goes_on |= _is_marked(flat, first + at * along + _INWARD * inwards, inwards)
                    walls += goes_on
                for at in range(start, stop if walls == 2 else start):
                    for line in range(_SEAL):
                        flat[first + at * along + line * inwards] = 1
            start = stop


@inner
def _is_marked(flat: Bytes, first: np.int64, inwards: np.int64) -> bool:
    """Tell whether any of `_SEAL` pixels in a line is foreground."""
    marked = np.uint8(0)
    for line in range(_SEAL):
        marked |= flat[np.uint64(first + line * inwards)]
    return bool(marked)
