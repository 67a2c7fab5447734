"""Connected pieces of a binary image, found on its horizontal runs.

On a vignette this costs a fraction of `cv2.connectedComponentsWithStats`, and it needs no label image.
An index cast to unsigned spares Numba's test for negative ones, which lets the loop vectorise.
"""

import numpy as np
from numpy.typing import NDArray

from gpurqa._core.jit import inner, jit

Bytes = NDArray[np.uint8]
ROW, START, STOP, PIECE, SIZE = range(5)
EIGHT, FOUR = np.int64(1), np.int64(0)  # how far a run reaches sideways into the next row
_ONES = np.uint64(0x0101010101010101)
ONE, ZERO = np.uint8(1), np.uint8(0)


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
