"""Connected pieces of a binary image, and the boxes round them.

Pieces are found on the image's horizontal runs. On a vignette this costs a fraction of
`cv2.connectedComponentsWithStats`, and it needs no label image. An index cast to unsigned spares Numba's
test for negative ones, which lets the loop vectorise.
"""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from gpurqa._core.arrays import Bytes, Pixels
from gpurqa._core.jit import inner, jit

ROW, START, STOP, PIECE, SIZE = range(5)
EIGHT, FOUR = np.int64(1), np.int64(0)  # how far a run reaches sideways into the next row
_ONES = np.uint64(0x0101010101010101)
ONE, ZERO = np.uint8(1), np.uint8(0)

_MAX_BOXES = 256


@inner
def label(image: Bytes, value: np.uint8, reach: np.int64) -> NDArray[np.int32]:
    """List the runs of `value` in reading order. PIECE is the first run of a piece, which holds its SIZE."""
    height, width = image.shape
    size = height * width
    flat = image.reshape(size)
    words = flat[: size - size % 8].view(np.uint64)

    # Where the flattened image changes, passing over eight pixels at a time where it does not.
    edges = np.empty((size + 2, 1), np.int32)
    found, now = 0, np.uint8(1 - value)
    for word in range(len(words) + 1):
        if word < len(words) and words[word] == _ONES * now:
            continue
        for i in range(8 * word, 8 * word + 8 if word < len(words) else size):
            edges[np.uint64(found), 0] = i
            found += flat[np.uint64(i)] != now
            now = flat[np.uint64(i)]
    edges[found, 0] = size

    runs = np.empty((found // 2 + height + 1, 5), np.int32)
    count = above = first = y = 0  # `above` to `first` are the runs of the row before
    for k in range(0, found, 2):
        start, end = edges[k, 0] - y * width, edges[k + 1, 0] - y * width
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


@jit
def keep_object(foreground: Bytes, mask: Bytes) -> int:
    """Draw the largest piece of `foreground`, with its holes filled, into the empty `mask`.

    Both images hold 0 and 1. Returns the flat index of the object's first pixel, or -1 if there is none.
    """
    width = mask.shape[1]
    runs = label(foreground, ONE, EIGHT)
    if len(runs) == 0:
        return -1
    best = 0
    for k in range(len(runs)):
        if runs[k, SIZE] > runs[best, SIZE]:
            best = k
    bottom = 0
    for k in range(len(runs)):
        if runs[k, PIECE] == best:
            paint(mask, runs, k, ONE)
            bottom = runs[k, ROW]
    top, left = runs[best, ROW], runs[best, START]

    rows = mask[top : bottom + 1]
    gaps = label(rows, ZERO, FOUR)
    for k in range(len(gaps)):
        y = gaps[k, ROW]
        if (y == 0) | (y == bottom - top) | (gaps[k, START] == 0) | (gaps[k, STOP] == width):
            gaps[gaps[k, PIECE], SIZE] = 0  # open to the outside
    for k in range(len(gaps)):
        if gaps[gaps[k, PIECE], SIZE]:
            paint(rows, gaps, k, ONE)
    return int(top * width + left)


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
    image: Pixels = binary.view(np.uint8)
    left, top, width, height = cv2.boundingRect(image)
    if width == 0:
        return []
    stats: Pixels = cv2.connectedComponentsWithStats(image[top : top + height, left : left + width])[2][1:]
    if len(stats) > _MAX_BOXES:
        stats = stats[np.argsort(-stats[:, 2:4].max(axis=1), kind="stable")[:_MAX_BOXES]]
    return [Box(left + x, top + y, left + x + w, top + y + h) for x, y, w, h, _ in stats.tolist()]
