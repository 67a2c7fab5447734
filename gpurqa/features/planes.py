"""Cutting an object out, smoothing it and reducing it, with no direction preferred.

A plane is a float32 image of one object within a `MARGIN` of zeros. Loops run over it as one long row,
`LANES` pixels at a time, and the margin keeps them from running off either end. Positions are measured from
its centre, so a quarter turn or a mirror only swaps them or changes their sign.
"""

import math

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from gpurqa._core.arrays import Flags, Pixels
from gpurqa._core.jit import inner, jit
from gpurqa.features.lanes import (
    LANES,
    Image,
    Lanes,
    Places,
    count_positive,
    counting_from,
    every,
    larger,
    largest,
    load,
    smaller,
    store,
    whole_part,
)

MARGIN = 8
"""It holds the blur of the coarsest octave and that one's neighbours, and makes a row longer than `LANES`."""
STRAIGHT, DIAGONAL = 61 / 64, 88 / 64
"""The steps that best give Euclidean distances (Borgefors), rounded so that their sums are exact."""


@inner
def blank(height: int, width: int) -> Image:
    """Give zeros that start where a line of the cache does, so that each block is stored in one piece."""
    room = np.zeros(height * width + LANES, np.float32)
    start = np.int64(-(room.ctypes.data // room.itemsize) & (LANES - 1))
    return room[start : start + height * width].reshape(height, width)


@jit
def cut_out(
    bright: Pixels, mask: Flags, foreground: Flags, background: float, light: float
) -> tuple[Image, Image]:
    """Give planes of an object's contrast, and of its region: 1 in all its pieces. Both are 0 elsewhere."""
    height, width = mask.shape
    held = np.zeros(width, np.uint8)
    top, bottom = height, 0
    for y in range(height):
        row = np.uint8(0)
        for x in range(width):
            inside = np.uint8(mask[y, x] | foreground[y, x])
            held[x] |= inside
            row |= inside
        if row:
            top, bottom = min(top, y), y + 1
    left, right = 0, width
    while not held[left]:
        left += 1
    while not held[right - 1]:
        right -= 1
    height, width = bottom - top + 2 * MARGIN, right - left + 2 * MARGIN
    contrast, region = blank(height, width), blank(height, width)
    offset, unit, least = np.float32(background), np.float32(1 / light), np.float32(-1)
    for y in range(top, bottom):
        down = y - top + MARGIN
        for x in range(right - left):
            source, target = np.uint64(left + x), np.uint64(MARGIN + x)  # unsigned indices vectorise
            within = np.float32(mask[y, source] | foreground[y, source])
            value = (np.float32(bright[y, source]) - offset) * unit
            contrast[down, target] = (value if value > least else least) * within
            region[down, target] = within
    return contrast, region


@inner
def smoothed(plane: Image, step: int) -> Image:
    """Smooth with the weights 1, 2, 1 each way, `step` pixels apart. Opposite neighbours are added first."""
    height, width = plane.shape
    result, down = blank(height, width), step * width
    for at in range(((down + step) | (LANES - 1)) + 1, plane.size - down - step - LANES, LANES):
        across = load(plane, at - step) + load(plane, at + step)
        upright = load(plane, at - down) + load(plane, at + down)
        falling = load(plane, at - down - step) + load(plane, at + down + step)
        rising = load(plane, at - down + step) + load(plane, at + down - step)
        store(result, at, (4 * load(plane, at) + 2 * (across + upright) + (falling + rising)) / 16)
    return result


@inner
def _samples(side: int, factor: float) -> tuple[NDArray[np.uint32], Image]:
    """Give the old pixel before each new one along a side, and how far the new one lies past it."""
    count = math.ceil((side - 2 * MARGIN) / factor) + 2
    before, past = np.empty(count, np.uint32), np.empty(count, np.float32)
    for new in range(count):
        place = (side - 1) / 2 + (new - (count - 1) / 2) * factor
        before[new], past[new] = int(place), place - int(place)
    return before, past


@inner
def reduced(plane: Image, factor: float) -> Image:
    """Interpolate a plane about its centre, at pixels that are 1 to 2 times as wide."""
    height, width = plane.shape
    (rows, downs), (columns, rights) = _samples(height, factor), _samples(width, factor)
    result, line = blank(len(rows) + 2 * MARGIN, len(columns) + 2 * MARGIN), blank(1, width + LANES)
    for y in range(len(rows)):
        first = np.int64(rows[y]) * width
        for x in range(0, width, LANES):
            upper = load(plane, first + x)
            store(line, x, upper + downs[y] * (load(plane, first + width + x) - upper))
        for x in range(len(columns)):
            left, right = line[0, columns[x]], line[0, columns[x] + np.uint32(1)]
            result[y + MARGIN, np.uint64(x + MARGIN)] = left + rights[x] * (right - left)
    return result


@inner
def peak(plane: Image) -> float:
    """The greatest value of a plane, and at least 0."""
    most = every(0)
    for at in range(0, plane.size - LANES, LANES):
        most = larger(most, load(plane, at))
    return largest(most)


@inner
def occupied(plane: Image, floor: float) -> Places:
    """List the places of the blocks of `LANES` pixels in which a plane rises above a floor."""
    blocks, count = np.empty(plane.size // LANES, np.int32), 0
    for at in range(0, plane.size - LANES, LANES):
        blocks[count] = at
        count += count_positive(load(plane, at) - floor) > 0
    return blocks[:count]


@inner
def no_bits(plane: Image) -> NDArray[np.uint16]:
    """Give room for the `positive_bits` of each block of a plane, in whole words of 64 bits."""
    return np.zeros(plane.size // 64 + 1, np.int64).view(np.uint16)


@inner
def places(bits: NDArray[np.uint16]) -> Places:
    """List the pixels that are set in some `no_bits`."""
    words, found, count = bits.view(np.int64), np.empty(LANES * len(bits), np.int32), 0
    for index in range(len(words)):
        word = words[index]
        while word:
            found[count] = 64 * index + trailing_zeros(word)
            word, count = word & (word - 1), count + 1
    return found[:count]


@inner
def positions(at: int, height: int, width: int) -> tuple[Lanes, Lanes]:
    """Give x and y, from the centre of a plane, for the block at a place."""
    row = int((at + 0.5) / width)
    x = counting_from(at - row * width)
    wrapped = whole_part((x + 0.5) * (1 / width))
    return x - wrapped * width - (width - 1) / 2, wrapped + (row - (height - 1) / 2)


@inner
def depths(region: Image, blocks: Places) -> Image:
    """Give each pixel's distance to the background, in `STRAIGHT` and `DIAGONAL` steps."""
    height, width = region.shape
    depth, other = blank(height, width), blank(height, width)
    for at in blocks:
        store(depth, at, load(region, at) * height)
    # The steps of a path can be taken in any order: all that change the row, and then those along it.
    for direction in (1, -1):
        for index in range(len(blocks)):
            at = blocks[index if direction > 0 else len(blocks) - 1 - index]
            behind = at - direction * width
            diagonal = smaller(load(depth, behind - 1), load(depth, behind + 1)) + DIAGONAL
            store(depth, at, smaller(load(depth, at), smaller(load(depth, behind) + STRAIGHT, diagonal)))
    stride, deepest = 1, float(height)
    while stride * STRAIGHT < deepest:
        most = every(0)
        for at in blocks:
            beside = smaller(load(depth, at - stride), load(depth, at + stride)) + stride * STRAIGHT
            nearest = smaller(load(depth, at), beside)
            store(other, at, nearest)
            most = larger(most, nearest)
        depth, other, stride, deepest = other, depth, 2 * stride, largest(most)
    return depth
