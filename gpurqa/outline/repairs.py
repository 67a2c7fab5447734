"""Repairs of a thresholded image: bridging a broken animal, sealing its pockets, and wiping debris."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from gpurqa._core.arrays import Bytes, Pixels
from gpurqa._core.jit import inner, jit
from gpurqa.outline.filters import GREATEST, LEAST, squared
from gpurqa.outline.pieces import (
    EIGHT,
    ONE,
    PIECE,
    ROW,
    SIZE,
    START,
    STOP,
    ZERO,
    fill_holes,
    keep_seeded,
    label,
    paint,
)
from gpurqa.outline.pose import pose_of
from gpurqa.outline.trace import Traced

MIN_ORGANISM = 12  # pixels
_SPECK, _SPECK_SHARE = 3, 2000  # pixels in a speck, and one more for each so many in the largest piece
_MAX_GAP, _SIDES_PER_GAP = 20, 7  # pixels, and the side of an object's square that adds one to its gaps
_FEW_RUNS = 4  # are passed over sooner than halved
_GAP, _FROM, _TO = range(3)

_MIN_POCKETED = 150  # points in the outline of an object with a pocket
_MIN_RAGGEDNESS = 70  # their square, over its area
_MIN_HULL, _MIN_HOLLOW = 1.15, 100  # its convex hull: times its area, and pixels besides
_SIDES_PER_MOUTH = 11  # the side of the hull's square, over half the widest mouth
_MIN_MOUTH, _MAX_MOUTH = 2, 8  # pixels, for that half
_MIN_SHARE = 0.06  # of the convex hull; smaller pockets lie between limbs
_NOWHERE = -(2**31)  # left of every pixel

_LUMP_RADIUS = np.int64(3)  # of the least square that is more than a bristle
_LUMP = np.ones((2 * _LUMP_RADIUS + 1,) * 2, np.uint8)
_MIN_BODY, _MAX_BODY_ASPECT = 20, 5  # pixels across, and its length over that
_BODY_OVER_DEBRIS = 4  # in area
_MIN_SOLIDITY = 0.85  # of a convex body
_FIRM = 4  # a firm stalk is no more times fainter than the object's peak


class PieceCounts(NamedTuple):
    """The pieces of a foreground."""

    kept: int
    """How many are more than specks."""
    pixels: int
    """The area of them all, with the specks."""
    organisms: int
    """How many have `MIN_ORGANISM` pixels."""
    largest: int
    organism_pixels: int


def count_pieces(foreground: Bytes, wipes_specks: bool) -> PieceCounts:
    """Count the pieces of a foreground, and wipe its specks if that is wanted."""
    return PieceCounts(*_count_pieces(foreground, wipes_specks))


@jit
def _count_pieces(foreground: Bytes, wipes_specks: bool) -> tuple[int, int, int, int, int]:
    runs = label(foreground, ONE, EIGHT)
    kept = pixels = organisms = largest = organism_pixels = 0
    for k in range(len(runs)):
        area = runs[k, SIZE]
        pixels += area
        largest = max(largest, area)
        if area >= MIN_ORGANISM:
            organisms += 1
            organism_pixels += area
    speck = _SPECK + largest // _SPECK_SHARE if largest > 2 * _SPECK else 0
    for k in range(len(runs)):
        if runs[runs[k, PIECE], SIZE] > speck:
            kept += runs[k, PIECE] == k
        elif wipes_specks:
            paint(foreground, runs, k, ZERO)
    return kept, pixels, organisms, largest, organism_pixels


def bridged(foreground: Bytes, pieces: PieceCounts, least_reach: int, scattered: float) -> Bytes:
    """Join neighbouring pieces by one-pixel bridges across their narrowest gaps.

    The larger two pieces are, the wider the gap that may lie between them, so that a chain's cells are joined
    and the debris beside it is not. The widest gap is `least_reach` pixels, and more in a large object. If
    the largest piece holds less than the share `scattered` of the whole, the pieces are the dashes of a wall
    or the cells of a colony, and reach twice as far.
    """
    if pieces.kept < 2:
        return foreground
    slack = 2 if pieces.largest < scattered * pieces.pixels else 1
    reach = slack * min(least_reach + int(math.sqrt(pieces.pixels) / _SIDES_PER_GAP), _MAX_GAP)
    pose = pose_of(foreground, 0)  # which settles ties between gaps
    posed = pose.apply(foreground)
    _draw_bridges(posed, pieces.kept, pieces.pixels, reach, slack)
    return pose.undo(posed)


@jit
def _draw_bridges(foreground: Bytes, pieces: int, total: int, reach: int, slack: int) -> None:
    """Draw a minimum spanning forest, by Borůvka's algorithm."""
    runs = label(foreground, ONE, EIGHT)
    count = len(runs)
    links = np.empty((count, 3), np.int32)
    height = len(foreground)
    firsts = np.empty(height + 1, np.int64)  # each row's first run
    run = 0
    for y in range(height + 1):
        while run < count and runs[run, ROW] < y:
            run += 1
        firsts[y] = run
    joined = True
    while joined and pieces > 1:
        for k in range(count):
            links[k, _GAP] = reach * reach + 1
        # Each pair of pieces is looked at from the smaller, whose size limits the gap. The largest is spared.
        for k in range(count):
            mine = runs[k, PIECE]
            size = runs[mine, SIZE]
            if 2 * size > total:
                continue
            limit = slack * slack * size if slack * slack * size < reach * reach else reach * reach
            near = int(math.sqrt(limit))
            for y in range(runs[k, ROW] - near, runs[k, ROW] + near + 1):
                if (y < 0) | (y >= height):
                    continue
                first, beyond = firsts[y], firsts[y + 1]
                while beyond - first > _FEW_RUNS:
                    middle = (first + beyond) // 2
                    if runs[middle, STOP] + near <= runs[k, START]:
                        first = middle
                    else:
                        beyond = middle
                for other in range(first, firsts[y + 1]):
                    if runs[other, START] >= runs[k, STOP] + near:
                        break
                    theirs = runs[other, PIECE]
                    if (theirs == mine) | (runs[theirs, SIZE] < size):
                        continue
                    right = runs[other, START] - runs[k, STOP] + 1
                    left = runs[k, START] - runs[other, STOP] + 1
                    dx, dy = right if right > 0 else left if left > 0 else 0, y - runs[k, ROW]
                    gap = dx * dx + dy * dy
                    for piece in (mine, theirs):
                        if (gap <= limit) & (gap < links[piece, _GAP]):
                            links[piece, _GAP] = gap
                            links[piece, _FROM], links[piece, _TO] = (k, other) if k < other else (other, k)

        joined = False
        for k in range(count):
            if links[k, _GAP] > reach * reach:
                continue
            upper, lower = links[k, _FROM], links[k, _TO]
            a, b = upper, lower
            while runs[a, PIECE] != a:
                a = runs[a, PIECE]
            while runs[b, PIECE] != b:
                b = runs[b, PIECE]
            if a == b:
                continue
            if runs[a, SIZE] < runs[b, SIZE]:
                a, b = b, a
            runs[b, PIECE] = a
            runs[a, SIZE] += runs[b, SIZE]
            joined, pieces = True, pieces - 1

            if runs[lower, START] >= runs[upper, STOP]:
                x0, x1 = runs[upper, STOP] - 1, runs[lower, START] + 0
            elif runs[upper, START] >= runs[lower, STOP]:
                x0, x1 = runs[upper, START] + 0, runs[lower, STOP] - 1
            else:
                later = upper if runs[upper, START] > runs[lower, START] else lower
                x0 = x1 = runs[later, START] + 0
            y0, y1 = runs[upper, ROW], runs[lower, ROW]
            steps = abs(x1 - x0) if abs(x1 - x0) > y1 - y0 else y1 - y0
            for step in range(steps):
                foreground[
                    int(y0 + (y1 - y0) * step / steps + 0.5), int(x0 + (x1 - x0) * step / steps + 0.5)
                ] = 1
        for k in range(count):
            while runs[runs[k, PIECE], PIECE] != runs[k, PIECE]:
                runs[k, PIECE] = runs[runs[k, PIECE], PIECE]


def seal_pockets(foreground: Bytes, found: Traced) -> bool:
    """Draw a wall round any large pocket that has only narrow mouths. Tell whether there was one.

    Such is the inside of a transparent animal, into which the outline leaks through a gap in its thin wall.
    """
    length = len(found.outline)
    if length < _MIN_POCKETED or length * length < _MIN_RAGGEDNESS * found.area:
        return False
    pockets, hull = _pockets(found.mask, found.outline, found.area)
    if not len(pockets):
        return False
    large = [wall for wall in _contours(pockets) if cv2.contourArea(wall) >= _MIN_SHARE * hull]
    cv2.drawContours(foreground, large, -1, 1)
    return bool(large)


@jit
def _pockets(mask: Bytes, outline: NDArray[np.int32], area: int) -> tuple[Bytes, float]:
    """Mark an object's pockets, in an image of no rows if it has none, and give its convex hull's area."""
    hull = _hull_area(outline, len(mask))
    if hull < _MIN_HULL * area + _MIN_HOLLOW:
        return mask[:0], hull
    radius = np.int64(min(max(round(math.sqrt(hull) / _SIDES_PER_MOUTH), _MIN_MOUTH), _MAX_MOUTH))
    cores = squared(mask, radius, GREATEST)
    filled = cores.copy()
    if not fill_holes(filled)[0]:
        return mask[:0], hull
    is_core, is_filled = cores.reshape(mask.size), filled.reshape(mask.size)
    for i in range(mask.size):
        is_core[i] ^= is_filled[i]
    pockets, within = squared(cores, 2 * radius, GREATEST), squared(filled, radius, LEAST).reshape(mask.size)
    is_pocket, is_object = pockets.reshape(mask.size), mask.reshape(mask.size)
    for i in range(mask.size):
        is_pocket[i] &= within[i] > is_object[i]
    return pockets, hull


@inner
def _hull_area(outline: NDArray[np.int32], height: int) -> float:
    """Give the area of the convex hull of an outline's points: that within its right side and its left."""
    twice, rows = 0, np.empty(height, np.int64)
    for sign in (1, -1):
        reach, top, bottom = np.full(height, _NOWHERE), height, 0
        for i in range(len(outline)):
            y = outline[i, 1]
            reach[y], top, bottom = max(reach[y], sign * outline[i, 0]), min(top, y), max(bottom, y)
        corners = 0
        for y in range(top, bottom + 1):
            while corners > 1:
                last, before = rows[corners - 1], rows[corners - 2]
                rise, whole_rise = reach[last] - reach[before], reach[y] - reach[before]
                if rise * (y - before) > whole_rise * (last - before):
                    break
                corners -= 1
            rows[corners] = y
            corners += 1
        for k in range(1, corners):
            twice += (reach[rows[k]] + reach[rows[k - 1]]) * (rows[k] - rows[k - 1])
    return twice / 2


def wipe_debris(foreground: Bytes, depth: Bytes) -> None:
    """Wipe small lumps that lie apart from one large, convex body, or hang on it by something faint.

    On a noisy background, a bristle or a halo would otherwise join them to it.
    `depth` is how far each pixel stands out from the background.
    """
    if not _is_stout(*foreground.shape):
        return
    thick, lumps = _lumps(foreground)
    if lumps < 2:
        return
    *others, largest = sorted(_contours(thick), key=cv2.contourArea)
    area = cv2.contourArea(largest)
    if (
        area < _BODY_OVER_DEBRIS * sum(map(cv2.contourArea, others))
        or area < _MIN_SOLIDITY * cv2.contourArea(cv2.convexHull(largest))
        or not _is_stout(*cv2.minAreaRect(largest)[1])
    ):
        return
    body = np.zeros_like(foreground)
    cv2.drawContours(body, [largest], -1, 1, cv2.FILLED)
    attached: Pixels = cv2.dilate(body, _LUMP, iterations=2) | (depth > depth.max() // _FIRM)
    keep_seeded(attached, body)
    kept: Pixels = thick.copy()
    keep_seeded(kept, attached)
    foreground[cv2.dilate(cv2.bitwise_xor(thick, kept), _LUMP) > kept] = 0


@jit
def _lumps(foreground: Bytes) -> tuple[Bytes, int]:
    """Give a foreground with its holes filled and without its bristles, and the number of its pieces."""
    solid = foreground.copy()
    fill_holes(solid)
    thick = squared(squared(solid, _LUMP_RADIUS, LEAST), _LUMP_RADIUS, GREATEST)
    runs, count = label(thick, ONE, EIGHT), 0
    for k in range(len(runs)):
        count += runs[k, PIECE] == k
    return thick, count


def _is_stout(*sides: float) -> bool:
    """Tell a body from a speck, and from a chain, whose end cells may seem to lie apart."""
    return min(sides) >= max(_MIN_BODY, max(sides) / _MAX_BODY_ASPECT)


def _contours(binary: Bytes) -> list[Pixels]:
    return list(cv2.findContours(binary, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0])
