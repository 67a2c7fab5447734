"""Connected pieces of a binary image, and the boxes round them.

Pieces are found on the image's horizontal runs. On a vignette this costs a fraction of
`cv2.connectedComponentsWithStats`, and it needs no label image. An index cast to unsigned spares Numba's
test for negative ones, which lets the loop vectorise.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from gpurqa._core.arrays import Bytes
from gpurqa._core.jit import inner, jit

Moments = tuple[int, int, int]
"""The number of some pixels, and the sums of their x and of their y."""

ROW, START, STOP, PIECE, SIZE = range(5)
EIGHT, FOUR = np.int64(1), np.int64(0)  # how far a run reaches sideways into the next row
_BYTE, _LAST_BYTE = np.uint64(8), np.uint64(56)  # shifts within a word of eight pixels
ONE, ZERO = np.uint8(1), np.uint8(0)
LEFT, TOP, RIGHT, BOTTOM = range(4)

_MAX_BOXES = 256


@inner
def label(image: Bytes, value: np.uint8, reach: np.int64) -> NDArray[np.int32]:
    """List the runs of `value` in reading order. PIECE is the first run of a piece, which holds its SIZE."""
    height, width = image.shape
    size = height * width
    flat = image.reshape(size)
    words = flat[: size - size % 8].view(np.uint64)

    # Where the flattened image changes, eight pixels at a time.
    edges = np.empty(size + 2, np.int32)
    found, now = 0, np.uint64(1 - value)
    for word in range(len(words)):
        changes = words[word] ^ ((words[word] << _BYTE) | now)
        now = words[word] >> _LAST_BYTE
        while changes:
            edges[np.uint64(found)] = 8 * word + np.int64(trailing_zeros(changes) // _BYTE)
            found += 1
            changes &= changes - np.uint64(1)
    for i in range(8 * len(words), size):
        edges[found] = i
        found += flat[i] != now
        now = np.uint64(flat[i])
    edges[found] = size

    runs = np.empty((found // 2 + height + 1, 5), np.int32)
    count = above = first = y = 0  # `above` to `first` are the runs of the row before
    for k in range(0, found, 2):
        start, end = edges[k] - y * width, edges[k + 1] - y * width
        while start < end:
            if start >= width:
                y, start, end, above, first = y + 1, start - width, end - width, first, count
                continue
            stop, mine = end if end < width else width, count
            runs[mine, ROW], runs[mine, START], runs[mine, STOP] = y, start, stop
            runs[mine, PIECE], runs[mine, SIZE] = mine, 0
            while above < first and runs[above, STOP] + reach <= start:
                above += 1
            for other in range(above, first):
                if runs[other, START] >= stop + reach:
                    break
                root = other
                while runs[root, PIECE] != root:
                    runs[root, PIECE] = runs[runs[root, PIECE], PIECE]
                    root = runs[root, PIECE]
                if root < mine:
                    root, mine = mine, root
                runs[root, PIECE] = mine
            count, start = count + 1, stop
    for k in range(count):
        runs[k, PIECE] = runs[runs[k, PIECE], PIECE]
        runs[runs[k, PIECE], SIZE] += runs[k, STOP] - runs[k, START]
    return runs[:count]


@inner
def paint(image: Bytes, runs: NDArray[np.int32], k: int, value: np.uint8) -> None:
    y = runs[k, ROW]
    for x in range(runs[k, START], runs[k, STOP]):
        image[y, np.uint64(x)] = value


@jit
def keep_seeded(foreground: Bytes, seeds: Bytes) -> None:
    """Wipe the pieces of `foreground` that hold none of the `seeds`. Both images hold 0 and 1."""
    runs = label(foreground, ONE, EIGHT)
    for k in range(len(runs)):
        for x in range(runs[k, START], runs[k, STOP]):
            if seeds[runs[k, ROW], x]:
                runs[runs[k, PIECE], SIZE] = 0
                break
    for k in range(len(runs)):
        if runs[runs[k, PIECE], SIZE]:
            paint(foreground, runs, k, ZERO)


@inner
def keep_object(foreground: Bytes) -> tuple[Bytes, int, Moments]:
    """Draw the largest piece of an image of 0 and 1, with its holes filled.

    Also gives the flat index of the object's first pixel, or -1 if there is none, and its moments.
    """
    mask, runs = np.zeros(foreground.shape, np.uint8), label(foreground, ONE, EIGHT)
    moments: Moments = (0, 0, 0)
    if len(runs) == 0:
        return mask, -1, moments
    best = 0
    for k in range(len(runs)):
        if runs[k, SIZE] > runs[best, SIZE]:
            best = k
    top, bottom = np.int64(runs[best, ROW]), 0
    for k in range(len(runs)):
        if runs[k, PIECE] == best:
            paint(mask, runs, k, ONE)
            moments, bottom = _with_run(moments, runs, k), runs[k, ROW]
    area, sum_x, sum_y = fill_holes(mask[top : bottom + 1])
    moments = moments[0] + area, moments[1] + sum_x, moments[2] + sum_y + int(area * top)
    return mask, int(top * foreground.shape[1] + runs[best, START]), moments


@inner
def fill_holes(image: Bytes) -> Moments:
    """Fill the holes of an image of 0 and 1, and give their moments."""
    height, width = image.shape
    gaps, moments = label(image, ZERO, FOUR), (0, 0, 0)
    for k in range(len(gaps)):
        y = gaps[k, ROW]
        if (y == 0) | (y == height - 1) | (gaps[k, START] == 0) | (gaps[k, STOP] == width):
            gaps[gaps[k, PIECE], SIZE] = 0  # open to the outside
    for k in range(len(gaps)):
        if gaps[gaps[k, PIECE], SIZE]:
            paint(image, gaps, k, ONE)
            moments = _with_run(moments, gaps, k)
    return moments


@inner
def _with_run(moments: Moments, runs: NDArray[np.int32], k: int) -> Moments:
    area, sum_x, sum_y = moments
    start, stop = int(runs[k, START]), int(runs[k, STOP])
    length = stop - start
    return area + length, sum_x + length * (start + stop - 1) // 2, sum_y + length * int(runs[k, ROW])


class Box(NamedTuple):
    """A rectangle of pixels. Right and bottom are exclusive."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def width(self) -> int:
        return self.right - self.left

    @property
    def height(self) -> int:
        return self.bottom - self.top

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    @property
    def transposed(self) -> "Box":
        return Box(self.top, self.left, self.bottom, self.right)

    def grown(self, margin: int) -> "Box":
        left, top = max(self.left - margin, 0), max(self.top - margin, 0)
        return Box(left, top, self.right + margin, self.bottom + margin)

    def gaps(self, other: "Box") -> tuple[int, int]:
        """Give the columns and the rows between two boxes, negative where they overlap."""
        across = max(self.left - other.right, other.left - self.right)
        return across, max(self.top - other.bottom, other.top - self.bottom)


def enclosing(boxes: Iterable[Box]) -> Box:
    """Give the smallest box round some boxes."""
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return Box(min(lefts), min(tops), max(rights), max(bottoms))


def piece_boxes(binary: NDArray[np.bool_] | NDArray[np.uint8]) -> list[Box]:
    """Box an image's pieces. Of very many, only the longest are given, which bounds the work done on them."""
    return list(map(Box._make, box_table(np.ascontiguousarray(binary != 0).view(np.uint8)).tolist()))


@jit
def box_table(image: Bytes) -> NDArray[np.int64]:
    """Give the boxes of `piece_boxes` as rows, in reading order."""
    runs = label(image, ONE, EIGHT)
    boxes, count = np.empty((len(runs), 4), np.int64), 0
    for k in range(len(runs)):
        if runs[k, PIECE] == k:
            runs[k, SIZE] = count  # which now says where its box is
            boxes[count, LEFT], boxes[count, TOP], boxes[count, RIGHT] = runs[k, START], runs[k, ROW], 0
            count += 1
        own = runs[runs[k, PIECE], SIZE]
        boxes[own, LEFT] = min(boxes[own, LEFT], runs[k, START])
        boxes[own, RIGHT] = max(boxes[own, RIGHT], runs[k, STOP])
        boxes[own, BOTTOM] = runs[k, ROW] + 1
    shortest = 0
    while count > _MAX_BOXES:
        shortest += 1
        kept = 0
        for k in range(count):
            if max(boxes[k, RIGHT] - boxes[k, LEFT], boxes[k, BOTTOM] - boxes[k, TOP]) > shortest:
                for side in range(4):
                    boxes[kept, side] = boxes[k, side]
                kept += 1
        count = kept
    return boxes[:count]
