"""The foreground on a noisy or shaded background, where an object may be both darker and brighter than it."""

import cv2
import numpy as np

from gpurqa._core.arrays import Bytes
from gpurqa._core.jit import inner, jit
from gpurqa.outline.filters import (
    BLACK,
    GREATEST,
    LEAST,
    MIRRORED,
    NEXT,
    WHITE,
    above,
    closed,
    framed,
    over_square,
    peak,
    squared,
    summed,
    unframed,
    widened,
)
from gpurqa.outline.pieces import Box, keep_seeded
from gpurqa.outline.relief import SUBLEVELS, Heights, Relief, in_levels
from gpurqa.outline.repairs import wipe_debris
from gpurqa.outline.walls import fill_tube, seal_frame

_WEAK, _STRONG, _WALL = 3.5, 7.0, 9.0  # in standard deviations of the smoothed background
_SHARP, _UNSETTLED = 5, 1.2  # deviations: of the step at a sharp edge, and of a glassy cell's inside
_FAINT = 0.2  # of the object's peak
_SOLID = 0.9  # of an object's pixels that outshine half of the other side outshine all of it
_FIFTH, _BLUR_FIFTHS = np.uint8(5), 2  # an edge's blur has so many fifths of its strength
_FRINGE, _HALO = np.uint8(6), np.uint8(5)  # times fainter than the edge that casts them
# Pixels from an edge. The fringes' reach counts from the end of the blur, and the halo's from theirs.
_BLUR_REACH, _FRINGE_REACH, _HALO_REACH, _WALL_REACH = np.int64(2), np.int64(8), np.int64(6), np.int64(14)
_MARGIN = _BLUR_REACH + _FRINGE_REACH + _HALO_REACH
_GLASS, _CRACK = np.int64(14), np.int64(2)  # half the widest gap between a glassy cell's walls, and elsewhere
_CALM_REACH, _CALM_PIXELS = np.int64(4), 81  # of the square over which an inside is judged
_THIRD, _EVENLY = np.int64(3), np.int16(1)  # that square is summed as three times three thirds


def noisy_foreground(found: Relief, side: int) -> Bytes:
    """Mark what stands out: what is brighter (`side` 1), darker (-1) or either (0)."""
    foreground, main, either = _standing_out(found.height, found.sigma, side or found.leading_side, not side)
    left, top, across, down = cv2.boundingRect(foreground)
    if across == 0:
        return foreground
    held = Box(left, top, left + across, top + down).grown(int(_CALM_REACH)).slices
    cell, main, either = (np.ascontiguousarray(each[held]) for each in (foreground, main, either))
    wipe_debris(cell, main)
    foreground[held] = _with_glass(cell, main, either, found.sigma)
    fill_tube(foreground, found.height, SUBLEVELS * found.sigma)
    return _sealed(foreground)


@jit
def _standing_out(height: Heights, sigma: float, side: int, two_sided: bool) -> tuple[Bytes, Bytes, Bytes]:
    """Give the foreground, and in grey levels the relief on the main side and on all sides that count."""
    main, other = _one_side(height, side), _one_side(height, -side)
    two_sided = two_sided and not _outshines(main, other, sigma)
    on_main = framed(main, _MARGIN, BLACK)
    near = over_square(on_main, _BLUR_REACH, GREATEST)
    wide = over_square(near, _FRINGE_REACH, GREATEST)
    lowest = over_square(framed(main, _MARGIN, WHITE), _BLUR_REACH, LEAST)
    _keep_edges(_flat(on_main), _flat(near), _flat(wide), _flat(lowest), sigma, peak(main))
    if two_sided:
        _add_other_side(on_main, framed(other, _MARGIN, BLACK), near, wide, sigma)
        _add(_flat(other), _flat(main))
    depth = unframed(on_main, _MARGIN)
    foreground = above(depth, int(_WEAK * sigma))
    keep_seeded(foreground, above(depth, int(_STRONG * sigma)))
    return foreground, main, other if two_sided else main


@inner
def _one_side(height: Heights, side: int) -> Bytes:
    result = np.empty(height.shape, np.uint8)
    source, target, sign = height.reshape(height.size), _flat(result), np.int16(side)
    for i in range(len(source)):
        target[i] = in_levels(np.int16(sign * source[i]))
    return result


@inner
def _outshines(main: Bytes, other: Bytes, sigma: float) -> bool:
    """Tell whether an object is solid and so strong that marks of the other sign are pores and shadows."""
    top, mains, others = peak(other), _flat(main), _flat(other)
    half = np.uint8(top >> 1)
    bold = dim = rivals = np.int32(0)
    for i in range(len(mains)):
        bold = np.int32(bold + (mains[i] > top))
        dim = np.int32(dim + (mains[i] > half))
        rivals = np.int32(rivals + (others[i] > half))
    return bool(top > _STRONG * sigma and bold > _SOLID * dim > rivals)


@inner
def _keep_edges(main: Bytes, near: Bytes, wide: Bytes, lowest: Bytes, sigma: float, top: np.uint8) -> None:
    """Wipe a strong edge's own blur and diffraction fringes, and shadows, which are both faint and soft."""
    sharp, faint = _level(_SHARP * sigma), _level(_FAINT * top)
    for i in range(len(main)):
        flank = max(np.uint8(near[i] // _FIFTH * _BLUR_FIFTHS), np.uint8(wide[i] // _FRINGE))
        is_firm = (np.uint8(near[i] - lowest[i]) > sharp) | (main[i] > faint)
        main[i] = main[i] if is_firm & (main[i] > flank) else np.uint8(0)


@inner
def _add_other_side(depth: Bytes, other: Bytes, near: Bytes, wide: Bytes, sigma: float) -> None:
    """Add what is more than the halo of the opposite sign, with which refraction rings an object."""
    own = over_square(wide, _HALO_REACH, GREATEST)
    owns, others, nears, wides = _flat(own), _flat(other), _flat(near), _flat(wide)
    for i in range(len(owns)):
        owns[i] = others[i] if others[i] > max(wides[i], np.uint8(owns[i] // _HALO)) else np.uint8(0)
    # Where that is strong, it is a wall or a part of the animal, and reaches up to the rest.
    strong = _level(_STRONG * sigma)
    if peak(own) > strong:
        around = _flat(over_square(own, _WALL_REACH, GREATEST))
        for i in range(len(owns)):
            is_wall = (around[i] > strong) & (others[i] > np.uint8(max(around[i], nears[i]) >> 1))
            owns[i] = others[i] if is_wall else owns[i]
    _add(_flat(depth), owns)


@jit
def _with_glass(cell: Bytes, main: Bytes, either: Bytes, sigma: float) -> Bytes:
    """Fill a glassy cell, which shows little but its walls. Between them, all that is not calm is cell."""
    between, walls = squared(cell, NEXT, GREATEST), above(main, int(_WALL * sigma))
    cells, betweens, eithers, on_walls = _flat(cell), _flat(between), _flat(either), _flat(walls)
    for i in range(len(cells)):
        betweens[i] = np.uint8(0) if betweens[i] else eithers[i]
        on_walls[i] &= cells[i]
    canvas = framed(between, _CALM_REACH, MIRRORED)
    sums = summed(summed(widened(canvas), NEXT, _EVENLY), _THIRD, _EVENLY).reshape(canvas.size)
    is_unsettled, calm = _flat(canvas), np.int16(_CALM_PIXELS * (_level(_UNSETTLED * sigma) + 0.5))
    for i in range(len(sums)):
        is_unsettled[i] = sums[i] > calm
    filled, unsettled = closed(walls, _GLASS), _flat(unframed(canvas, _CALM_REACH))
    is_filled = _flat(filled)
    for i in range(len(cells)):
        is_filled[i] = cells[i] | (is_filled[i] & unsettled[i])
    return filled


@jit
def _sealed(foreground: Bytes) -> Bytes:
    seal_frame(foreground)
    return closed(foreground, _CRACK)


@inner
def _add(target: Bytes, source: Bytes) -> None:
    """Add one side of a relief to the other. No pixel lies on both."""
    for i in range(len(target)):
        target[i] |= source[i]


@inner
def _level(value: float) -> np.uint8:
    return np.uint8(min(value, 255))


@inner
def _flat(image: Bytes) -> Bytes:
    return image.reshape(image.size)
