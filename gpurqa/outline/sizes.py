"""An object's area, axes and biovolume, from a map of each pixel's distance to the object's edge."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpurqa._core.arrays import Flags, Floats, Pixels
from gpurqa._core.geometry import principal_axes
from gpurqa._core.jit import inner, jit
from gpurqa.outline.edge import mask_edge, move_to_edge
from gpurqa.outline.shape import Shape

Distances = NDArray[np.int32]

_UNIT = 1000
"""Distances are whole numbers of this many to a pixel."""
_STRAIGHT, _DIAGONAL, _KNIGHT = 1000, 1414, 2236
"""The steps of a chamfer distance, which exceeds the Euclidean distance by 0 to 3%."""
_UNREACHED, _OFF_MASK = 1 << 29, 1 << 30
"""What the map holds while it is made, on and off the mask."""
_LANES = 8
"""The rows' loops are padded to a multiple of this, so that they run on whole vectors."""
_MARGIN = 2
"""The map is this much wider than the object on each side, so that no step leaves it."""

_NO_ELLIPSE, _ELLIPSE = 0.97, 0.99
"""Between these ellipticities, the biovolume passes evenly from the distance map's to the spheroid's.

Ellipticity is the area over that of the ellipse with the same second moments: 1 at most, and 0.95 for a box.
"""
_ROUNDING = (4 * math.pi - math.pi**2) / 3
"""The volume of a sphere of radius 1, less π times the sum of its distance map."""
_OFF_CENTRE = round(0.38 * _UNIT)
"""The mean distance from a summit to the nearest pixel's centre, where the map is lower by as much."""
_COARSE = 32
"""Distances are divided by this before they are cubed, so that the cubes fit into 64 bits."""
_BLOCK = 3
"""Summits are counted among blocks of this side, which hide the ripple that pixels give to a ridge."""


class Sizes(NamedTuple):
    """An object's sizes in pixels, in the order of the table's columns."""

    area: float
    major_axis: float
    """With `minor_axis`, of the ellipse that has the area, and the elongation of the second moments."""
    minor_axis: float
    diameter: float
    """Of the disc that has the area."""
    biovolume: float


_DIMENSIONS = np.array(Sizes(area=2, major_axis=1, minor_axis=1, diameter=1, biovolume=3))


def measure_sizes(shape: Shape) -> Sizes:
    """Measure an object within its edge, or within its mask if that is exact."""
    return Sizes(*_measure(shape.outline, shape.mask, shape.bright, not shape.mask_is_exact))


def in_micrometres(sizes: list[Sizes], pixel_size_um: Floats) -> Floats:
    """Scale each object's sizes by its own pixel size. The result has a row for each object."""
    return np.asarray(np.array(sizes) * pixel_size_um[:, None] ** _DIMENSIONS)


def size_mask(shape: Shape) -> Flags:
    """Mark the pixels that `measure_sizes` measures. They are some or all of those of `shape.mask`."""
    distances, top, left = _distance_map(shape.outline, shape.mask, shape.bright, not shape.mask_is_exact)
    rows, columns = np.nonzero(distances)
    mask = np.zeros_like(shape.mask)
    mask[rows + top, columns + left] = True
    return mask


@jit
def _measure(
    outline: NDArray[np.int32], mask: Flags, grey: Pixels, finds_edge: bool
) -> tuple[float, float, float, float, float]:
    distances = _distance_map(outline, mask, grey, finds_edge)[0]
    area = total = sum_x = sum_y = sum_xx = sum_xy = sum_yy = 0.0
    for y in range(distances.shape[0]):
        held = row_total = row_x = row_xx = 0
        for x in range(distances.shape[1]):
            inside = distances[y, x] > 0
            held += inside
            row_total += distances[y, x]
            row_x += x if inside else 0
            row_xx += x * x if inside else 0
        area += held
        total += row_total
        sum_x += row_x
        sum_y += y * held
        sum_xx += row_xx
        sum_xy += y * row_x
        sum_yy += y * y * held

    mean_x, mean_y = sum_x / area, sum_y / area
    along, across, _ = principal_axes(
        sum_xx / area - mean_x * mean_x, sum_xy / area - mean_x * mean_y, sum_yy / area - mean_y * mean_y
    )
    stretch = math.sqrt(math.sqrt(along / across))
    diameter = 2 * math.sqrt(area / math.pi)
    major, minor = diameter * stretch, diameter / stretch

    # Moberg and Sosik's sum is exact for a tube, however bent. Each summit adds what round ends hold besides.
    from_map = math.pi * total / _UNIT + _ROUNDING * _cubed_summits(_block_maxima(distances))
    # No figure of this area holds more than a sphere, though the map of a few pixels may say so.
    from_map = min(from_map, math.pi / 6 * diameter * diameter * diameter)
    spheroid = math.pi / 6 * major * minor * minor
    ellipticity = area / (4 * math.pi * math.sqrt(along * across))
    weight = min(max((ellipticity - _NO_ELLIPSE) / (_ELLIPSE - _NO_ELLIPSE), 0.0), 1.0)
    return area, major, minor, diameter, weight * spheroid + (1 - weight) * from_map


@jit
def _distance_map(
    outline: NDArray[np.int32], mask: Flags, grey: Pixels, finds_edge: bool
) -> tuple[Distances, int, int]:
    """Give each pixel's distance to the edge, or 0 outside it, and the map's top and left in the picture."""
    left, top, right, bottom = mask.shape[1], mask.shape[0], 0, 0
    for i in range(len(outline)):
        left, right = min(left, outline[i, 0]), max(right, outline[i, 0] + 1)
        top, bottom = min(top, outline[i, 1]), max(bottom, outline[i, 1] + 1)
    padded_width = (right - left + _LANES - 1) // _LANES * _LANES
    distances = np.empty((bottom - top + 2 * _MARGIN, padded_width + 2 * _MARGIN), np.int32)
    map_top, map_left = top - _MARGIN, left - _MARGIN

    normals, depths = mask_edge(outline)
    if finds_edge:
        move_to_edge(outline, normals, depths, mask, grey)
    while True:
        _mark_mask(distances, mask[top:bottom], left, right)
        _spread_along_rows(distances, outline, depths, map_top, map_left)
        _spread_across_rows(distances)
        if _clear_outside(distances):
            return distances, map_top, map_left
        # An edge that leaves nothing of the object was no edge. The mask's own edge leaves all of it.
        depths = mask_edge(outline)[1]


@inner
def _mark_mask(distances: Distances, rows: Flags, left: int, right: int) -> None:
    """Start the map from the rows of the mask that hold the object, between its left and right."""
    flat = distances.reshape(distances.size)
    for i in range(len(flat)):
        flat[i] = _OFF_MASK
    for y in range(len(rows)):
        for x in range(right - left):
            on_mask = rows[y, np.uint64(left + x)]
            distances[y + _MARGIN, x + _MARGIN] = _UNREACHED if on_mask else _OFF_MASK


@inner
def _spread_along_rows(
    distances: Distances, outline: NDArray[np.int32], depths: Floats, top: int, left: int
) -> None:
    """Enter the depths of the outline's pixels, and carry each to the left and the right."""
    for i in range(len(outline)):
        y, x = np.uint64(outline[i, 1] - top), np.uint64(outline[i, 0] - left)
        distances[y, x] = min(distances[y, x], int(depths[i] * _UNIT))
    for i in range(len(outline)):
        y, start = np.uint64(outline[i, 1] - top), outline[i, 0] - left
        for direction in (1, -1):
            x, distance = start + direction, distances[y, np.uint64(start)] + _STRAIGHT
            while distance < distances[y, np.uint64(x)] < _OFF_MASK:
                distances[y, np.uint64(x)] = distance
                x += direction
                distance += _STRAIGHT


@inner
def _spread_across_rows(distances: Distances) -> None:
    """Carry the distances down and then up. Each row takes them from the two rows before it."""
    height, width = distances.shape
    for direction in (1, -1):
        for passed in range(_MARGIN, height - _MARGIN):
            y = passed if direction > 0 else height - 1 - passed
            row, near, far = distances[y], distances[y - direction], distances[y - 2 * direction]
            for before in range(width - 2 * _MARGIN):
                x = before + _MARGIN
                straight = np.int32(near[x] + _STRAIGHT)
                diagonal = np.int32(min(near[x - 1], near[x + 1]) + _DIAGONAL)
                knight = np.int32(min(near[x - 2], near[x + 2], far[x - 1], far[x + 1]) + _KNIGHT)
                reached = min(row[x], straight, diagonal, knight)
                row[x] = reached if row[x] < _OFF_MASK else row[x]


@inner
def _clear_outside(distances: Distances) -> bool:
    """Set all that lies outside the edge to 0, and tell whether anything is left."""
    flat = distances.reshape(distances.size)
    greatest = np.int32(0)
    for i in range(len(flat)):
        kept = max(flat[i], np.int32(0)) if flat[i] < _OFF_MASK else np.int32(0)
        flat[i] = kept
        greatest = max(greatest, kept)
    return bool(greatest > 0)


@inner
def _block_maxima(distances: Distances) -> Distances:
    """Give the greatest distance in each block, with a border of empty blocks."""
    height, width = distances.shape
    rows, columns = (height + _BLOCK - 1) // _BLOCK, (width + _BLOCK - 1) // _BLOCK
    blocks = np.zeros((rows + 2, columns + 2), np.int32)
    bands = np.zeros((rows, columns * _BLOCK), np.int32)
    for y in range(height):
        for x in range(width):
            bands[y // _BLOCK, x] = max(bands[y // _BLOCK, x], distances[y, x])
    for row in range(rows):
        for column in range(columns):
            greatest = np.int32(0)
            for x in range(_BLOCK):
                greatest = max(greatest, bands[row, column * _BLOCK + x])
            blocks[row + 1, column + 1] = greatest
    return blocks


@inner
def _cubed_summits(blocks: Distances) -> float:
    """Sum the cubes of a map's summits, less those of the passes between them.

    That is r³ for a sphere or an even tube, and n r³ for a string of n beads. Summits and passes need not be
    found: the sum is the Euler characteristic of each level, integrated, and so a sum over 2 × 2 neighbours.
    """
    cubes = np.empty(blocks.shape, np.int64)
    flat_blocks, flat_cubes = blocks.reshape(blocks.size), cubes.reshape(blocks.size)
    for i in range(len(flat_blocks)):
        radius = (flat_blocks[i] + _OFF_CENTRE) // _COARSE if flat_blocks[i] else 0
        flat_cubes[i] = radius * radius * radius

    # The border is empty, so it does no harm that the end of one row lies beside the start of the next.
    width = blocks.shape[1]
    total = 0
    for i in range(len(flat_cubes) - width - 1):
        here, beside = flat_cubes[i], flat_cubes[i + 1]
        below, across = flat_cubes[np.uint64(i + width)], flat_cubes[np.uint64(i + width + 1)]
        total += here - max(here, beside) - max(here, below) + max(here, beside, below, across)
    return total * (_COARSE / _UNIT) ** 3
