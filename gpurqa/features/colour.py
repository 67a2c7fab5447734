"""The set `colour`: the hue of the object's largest piece. All are 0 for a grey image.

With R, G and B from 0 to 1 and S = R + G + B + 0.1, `red` is (R - G)/S and `blue` is (2B - R - G)/2S.
For each of the two:

- `mean`, `sd`, `p10`, `p50`, `p90`: over the object.
- `slope`: its covariance with (R + G + B)/3, over that one's deviation.
- `core`: its mean in a disc round the centroid that has a quarter of the object's area.
- `rough`: the mean absolute difference between neighbouring cells.

Colours are first averaged in cells of 4 × 4 pixels, since cameras and JPEG keep no finer colour. A large
object has about 1,024 larger cells. Each counts by the object's pixels in it.
"""

import math

import numpy as np
from numpy.typing import NDArray

from gpurqa._core.arrays import Bytes, Flags, Floats
from gpurqa._core.jit import inner, jit
from gpurqa.features.featureset import slots
from gpurqa.features.standard_cpu import Outline
from gpurqa.features.summaries import deviation, quantile, ratio

_NAMES = ("mean", "sd", "p10", "p50", "p90", "slope", "core", "rough")
_HUE = slots(*_NAMES)
_BINS = 512
_CELLS = 1024
_MIN_SIDE, _MAX_SIDE = 4, 255  # The sum down a cell has 16 bits.
_RED, _BLUE, _LEVEL, _FROM_CENTROID = range(4)

COLUMNS = tuple(f"{hue}_{name}" for hue in ("red", "blue") for name in _NAMES)


@jit
def fill(rgb: Bytes, mask: Flags, outline: Outline, x0: float, y0: float, area: int, out: Floats) -> None:
    side = min(max(_MIN_SIDE, int(math.sqrt(area / _CELLS))), _MAX_SIDE)
    cells, counts = _cells(rgb, mask, outline, x0, y0, side)
    for channel in (_RED, _BLUE):
        histogram, n = np.zeros(_BINS + 1, np.int64), 0
        first = squares = light = light_squares = product = core = in_core = rough = pairs = 0.0
        for y in range(1, counts.shape[0]):
            for x in range(1, counts.shape[1]):
                count, hue, level = counts[y, x], cells[y, x, channel], cells[y, x, _LEVEL]
                if not count:
                    continue
                histogram[int((hue + 1) * (_BINS / 2))] += count
                n, first, squares = n + count, first + count * hue, squares + count * hue * hue
                light, light_squares = light + count * level, light_squares + count * level * level
                product += count * level * hue
                if 4 * np.pi * cells[y, x, _FROM_CENTROID] < area:
                    core, in_core = core + count * hue, in_core + count
                upper, left = min(count, counts[y - 1, x]), min(count, counts[y, x - 1])
                rough += upper * abs(hue - cells[y - 1, x, channel]) + left * abs(
                    hue - cells[y, x - 1, channel]
                )
                pairs += upper + left
        if squares == 0:  # a grey object
            continue
        own = out.view(_HUE)[channel]
        own["mean"], own["sd"] = first / n, deviation(float(n), first, squares)
        own["p10"] = quantile(histogram, n, 0.1) / (_BINS / 2) - 1
        own["p50"] = quantile(histogram, n, 0.5) / (_BINS / 2) - 1
        own["p90"] = quantile(histogram, n, 0.9) / (_BINS / 2) - 1
        own["slope"] = (product - light * first / n) / n / (deviation(float(n), light, light_squares) + 0.01)
        own["core"], own["rough"] = core / in_core if in_core else first / n, ratio(rough, pairs)


@inner
def _cells(
    rgb: Bytes, mask: Flags, outline: Outline, x0: float, y0: float, side: int
) -> tuple[Floats, NDArray[np.int64]]:
    """Describe each cell, and count the object's pixels in it. The first row and column are empty."""
    (top, bottom, tall), (left, right, wide) = _grid(outline, 1, side), _grid(outline, 0, side)
    rows, columns = (bottom - top) // side, (right - left) // side
    cells, counts = np.zeros((rows + 1, columns + 1, 4)), np.zeros((rows + 1, columns + 1), np.int64)
    height, width = mask.shape
    start, stop = max(left, 0), min(right, width)
    for row in range(rows):
        # The sums down each column: 16 bits for each colour, and the count above them.
        sums, y = np.zeros(stop - start, np.uint64), top + row * side
        for line in range(max(y, 0), min(y + tall, height)):
            colours, inside = rgb[line].reshape(-1)[3 * start :], mask[line, start:]
            for x in range(len(sums)):
                packed = np.int64(colours[3 * x]) | np.int64(colours[3 * x + 1]) << 16
                sums[x] += np.uint64(
                    (packed | np.int64(colours[3 * x + 2]) << 32 | 1 << 48) if inside[x] else 0
                )
        for column in range(columns):
            r = g = b = count = np.int64(0)
            x = left + column * side
            for place in range(max(x, start) - start, min(x + wide, stop) - start):
                word = np.int64(sums[place])
                r, g, b = r + (word & 0xFFFF), g + (word >> 16 & 0xFFFF), b + (word >> 32 & 0xFFFF)
                count += word >> 48
            if count:
                cell, per_sum = cells[row + 1, column + 1], 1 / (r + g + b + 0.1 * 255 * count)
                cell[_RED], cell[_BLUE] = (r - g) * per_sum, (b - (r + g) / 2) * per_sum
                dx, dy = x + (wide - 1) / 2 - x0, y + (tall - 1) / 2 - y0
                cell[_LEVEL], cell[_FROM_CENTROID] = (r + g + b) / (3 * 255 * count), dx * dx + dy * dy
                counts[row + 1, column + 1] = count
    return cells, counts


@inner
def _grid(outline: Outline, axis: int, side: int) -> tuple[int, int, int]:
    """Centre cells on the object along one axis. Gives their start and stop, and the size of each.

    Where the centre would fall between pixels, each cell takes one more pixel, and shares it with the next.
    """
    low = high = outline[0, axis]
    for i in range(len(outline)):
        low, high = min(low, outline[i, axis]), max(high, outline[i, axis])
    excess = (low - high - 1) % side
    return low - (excess + 1) // 2, high + 1 + (excess + 1) // 2, side + excess % 2
