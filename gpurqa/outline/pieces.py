"""Connected pieces of a binary image, found on its horizontal runs.

On a vignette this costs a fraction of `cv2.connectedComponentsWithStats`, and it needs no label image.
An index cast to unsigned spares Numba's test for negative ones, which lets the loop vectorise.
"""

import numpy as np
from numpy.typing import NDArray

from gpurqa.jit import inner, jit

Bytes = NDArray[np.uint8]
ROW, START, STOP, PIECE, SIZE = range(5)
EIGHT, FOUR = np.int64(1), np.int64(0)  # how far a run reaches sideways into the next row
ONE, ZERO = np.uint8(1), np.uint8(0)


@inner
def label(image: Bytes, value: np.uint8, reach: np.int64) -> NDArray[np.int32]:
    """List the runs of `value` in reading order. PIECE is the first run of a piece, which holds its SIZE."""
    height, width = image.shape
    count = 0
    for y in range(height):
        count += image[y, 0] == value
        for x in range(width - 1):
            count += (image[y, x + 1] == value) & (image[y, x] != value)
    runs = np.empty((count, 5), np.int32)
    edges = np.empty((1, width + 2), np.int32)
    n = above = 0
    for y in range(height):
        held = 0
        for x in range(width):
            held += image[y, x] == value
        found, before = 0, False
        if held == width:
            edges[0, 0], found = 0, 1
        elif held:
            for x in range(width):
                now = image[y, x] == value
                edges[0, np.uint64(found)] = x
                found += now != before
                before = now
        edges[0, found] = width
        first = n
        for k in range(0, found, 2):
            start, stop, mine = edges[0, k], edges[0, k + 1], n
            runs[n, ROW], runs[n, START], runs[n, STOP], runs[n, PIECE], runs[n, SIZE] = y, start, stop, n, 0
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
            n += 1
        above = first
    for k in range(count):
        runs[k, PIECE] = runs[runs[k, PIECE], PIECE]
        runs[runs[k, PIECE], SIZE] += runs[k, STOP] - runs[k, START]
    return runs


@inner
def paint(image: Bytes, runs: NDArray[np.int32], k: int, value: np.uint8) -> None:
    y = runs[k, ROW]
    for x in range(runs[k, START], runs[k, STOP]):
        image[y, np.uint64(x)] = value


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
