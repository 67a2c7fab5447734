"""What a frame would look like with nothing in it: its uneven lighting and its streaks.

It is estimated on the host from a sample of the pixels, so every back end starts from the same numbers.
"""

import math
from typing import NamedTuple, TypeAlias

import cv2
import numpy as np
from numpy.polynomial.legendre import legvander
from numpy.typing import NDArray

from gpurqa._core.arrays import Array, Bytes, Flags, Indices, Pixels
from gpurqa._core.jit import inner, jit
from gpurqa.outline import Background

Singles: TypeAlias = NDArray[np.float32]

WHITE = np.float32(255)
CELLS_ACROSS, MIN_CELLS_ACROSS = 40, 8
MIN_CELL_SIDE = 12
SAMPLES_ACROSS_CELL = 7
MEDIAN_RANK, CLEAR_RANK = 24, 42
"""Among a cell's samples, from the objects' side: the median, and one that even a crowd leaves clear."""
MIN_MIXED_STEP, CROWDED_SHARE = 20, 0.05
"""A cell is mostly object if those two differ by so many grey levels more than in clear cells. A frame with
this share of such cells is crowded."""
PEDESTAL = 40
"""Grey levels that are added before taking logarithms, so that the noise of a dark field is no large step."""
MAX_SLOPE = 0.2
"""The most by which lighting changes from cell to cell, in logarithms."""
MIN_EDGE, MAX_EDGE, EDGE_IN_USUAL_STEPS = 0.025, 0.08, 6
"""A step between cells is an object's edge if it departs from the slope by so many times what is usual,
within these limits."""
MIN_BORDER_SHARE, MAX_REGION_STEP = 0.25, 0.3
"""A region that an object cuts off is background too if it has this much of the frame's border, and is this
near to the largest in brightness."""
BAND_COVER = 0.9
"""A step that this share of the rows have is the side of a broad streak."""
DEGREE = 4
RIDGE = 1e-3
STREAK_SAMPLES = 64
STREAK_RANK, CLEAREST_RANK = 48, 63
"""Among a line's samples, from the objects' side: the one that gives its streak, and the clearest."""
MAX_UNEVENNESS, UNEVENNESS_IN_USUAL = 0.05, 3
"""If those two differ by this, and so many times what is usual, a long object lies along the line."""
MAX_SHADE, MAX_DEAD_LINES = 0.5, 4
"""More neighbouring lines than this, with less light than this, are the dark surround and no streak."""
_LINES = np.ones((MAX_DEAD_LINES + 1, 1), np.uint8)
OUTLIER_IN_USUAL_RESIDUALS, MIN_OUTLIER = 8, 16
"""What stands out this far, and by so many grey levels, tells on which side of the background objects lie."""


class Lighting(NamedTuple):
    """The background of a frame, as a few full-width profiles between which each row is interpolated."""

    profiles: Array
    above: Array
    """For each row, the first of its two profiles."""
    weights: Array
    """For each row, the weight of the second."""
    gains: Array
    """For each row, the factor of its streak."""
    is_dark_field: bool

    def at(self, rows: slice | Indices) -> Array:
        """Give the background of some rows."""
        profiles, above = self.profiles, self.above[rows]
        return light_of(
            profiles[above], profiles[above + 1], self.weights[rows, None], self.gains[rows, None]
        )


def light_of(first: Array, second: Array, weight: Array, gain: Array) -> Array:
    """Interpolate the background. Numba compiles this for single pixels, and CuPy runs it on arrays."""
    return (first + weight * (second - first)) * gain


light_of_pixel = inner(light_of)


def estimate_lighting(grey: Bytes, background: Background) -> Lighting:
    """Estimate the background of a frame."""
    height, width = grey.shape
    side = max(math.sqrt(grey.size) / CELLS_ACROSS, MIN_CELL_SIDE)
    down, across = (max(round(length / side), MIN_CELLS_ACROSS) for length in grey.shape)
    rows = spread(height, down * SAMPLES_ACROSS_CELL)
    columns = spread(width, across * SAMPLES_ACROSS_CELL)
    samples = grey[rows].take(columns, axis=1).astype(np.float32)
    ranked = sorted_blocks(samples, down, across)
    cells = _without_objects(ranked[..., MEDIAN_RANK])
    if background == "auto":
        is_dark_field = _is_dark_field(samples - cv2.resize(cells, samples.shape[::-1]), float(cells.mean()))
    else:
        is_dark_field = background == "dark"
    if (seen := _seen_through_crowd(ranked[..., ::-1] if is_dark_field else ranked)) is not None:
        cells = _without_objects(seen)

    left, weights = _between_cells(width, across)
    profiles = (cells.take(left, axis=1) + weights * np.diff(cells).take(left, axis=1)).clip(1)
    smooth = Lighting(profiles, *_between_cells(height, down), np.ones(height, np.float32), is_dark_field)
    return _with_streaks(grey, smooth)


def _seen_through_crowd(ranked: Singles) -> Singles | None:
    """Give the level between the objects of each cell, or None if the medians will do."""
    median, clear = ranked[..., MEDIAN_RANK], ranked[..., CLEAR_RANK]
    steps = np.abs(clear - median)
    usual = np.sort(steps, axis=None)[steps.size // 4]
    is_mixed = steps > 2 * usual + MIN_MIXED_STEP
    if is_mixed.mean() < CROWDED_SHARE:
        return None
    return np.asarray(clear - np.sign(clear - median) * np.minimum(steps, usual))


def spread(length: int, count: int) -> Indices:
    """Give the middles of so many equal parts of a length."""
    return (2 * np.arange(count) + 1) * length // (2 * count)


def sorted_blocks(samples: Pixels, down: int, across: int) -> Pixels:
    """Cut a lattice of samples into blocks, and sort the values of each along a third axis."""
    blocks = samples.reshape(down, len(samples) // down, across, -1).swapaxes(1, 2)
    return np.sort(blocks.reshape(down, across, -1))


def _between_cells(length: int, cells: int) -> tuple[Indices, Singles]:
    """Give each pixel the cell before it, and the weight of the next. The outer slopes run on to the edge."""
    position = (np.arange(length) + 0.5) * cells / length - 0.5
    before = np.clip(position, 0, cells - 2).astype(np.intp)
    return before, (position - before).astype(np.float32)


def _without_objects(cells: Singles) -> Singles:
    """Replace the cells that objects cover by a polynomial, bent to meet the cells round them."""
    logarithms = np.log(cells + PEDESTAL)
    is_clear = _clear_cells(logarithms)
    if is_clear.all():
        return cells
    trend = _polynomial_through(logarithms, is_clear)
    weights = is_clear.astype(np.float32)
    residuals, bend = (logarithms - trend) * weights, np.zeros_like(trend)
    for side in (27, 9, 3):  # The narrowest window that reaches some clear cells decides.
        near, cover = (cv2.blur(each, (side, side)) for each in (residuals, weights))
        bend = (near + RIDGE * bend) / (cover + RIDGE)
    return np.where(is_clear, cells, np.exp(trend + bend) - PEDESTAL).clip(0, WHITE).astype(np.float32)


def _clear_cells(logarithms: Singles) -> Flags:
    """Mark the cells that show background: lighting changes gradually, and an object has an edge."""
    down, across = logarithms.shape
    # Cells lie at the even places of this image, and the links between them at the odd ones.
    links = np.zeros((2 * down - 1, 2 * across - 1), np.uint8)
    links[::2, ::2] = 1
    links[::2, 1::2] = _is_gradual(logarithms)
    links[1::2, ::2] = _is_gradual(logarithms.T).T
    regions: Pixels = cv2.connectedComponents(links, connectivity=4)[1][::2, ::2]
    sizes = np.bincount(regions.ravel())
    levels = np.bincount(regions.ravel(), logarithms.ravel()) / np.maximum(sizes, 1)
    largest = sizes.argmax()
    border = np.concatenate([regions[0], regions[-1], regions[:, 0], regions[:, -1]])
    is_clear = np.bincount(border, minlength=len(sizes)) >= MIN_BORDER_SHARE * len(border)
    is_clear &= np.abs(levels - levels[largest]) < MAX_REGION_STEP
    is_clear[largest] = True
    return np.asarray(is_clear[regions])


def _is_gradual(logarithms: Singles) -> Flags:
    """Mark the steps to the right that the slope round them explains, or a band of full height."""
    steps = np.ascontiguousarray(np.diff(logarithms))
    slope = cv2.medianBlur(cv2.copyMakeBorder(steps, 2, 2, 2, 2, cv2.BORDER_REFLECT), 5)[2:-2, 2:-2]
    departures = steps - slope.clip(-MAX_SLOPE, MAX_SLOPE)
    ranked, spare = np.sort(departures, axis=0), int((1 - BAND_COVER) * len(steps))
    beside_bands = departures - np.clip(0, ranked[spare], ranked[-1 - spare])
    limit = np.clip(EDGE_IN_USUAL_STEPS * median_of(np.abs(beside_bands)), MIN_EDGE, MAX_EDGE)
    return np.asarray(np.minimum(np.abs(departures), np.abs(beside_bands)) < limit)


def _polynomial_through(values: Singles, is_known: Flags) -> Singles:
    down, across = (legvander(np.linspace(-1, 1, length), DEGREE) for length in values.shape)
    in_y, in_x = np.nonzero(np.add.outer(np.arange(DEGREE + 1), np.arange(DEGREE + 1)) <= DEGREE)
    terms = down[:, None, in_y] * across[None, :, in_x]
    known, mean = terms[is_known], values[is_known].mean()
    normal = known.T @ known + RIDGE * len(known) * np.eye(len(in_y))
    fitted = terms @ np.linalg.solve(normal, known.T @ (values[is_known] - mean))
    return np.asarray(mean + fitted, np.float32)


def _is_dark_field(residuals: Singles, level: float) -> bool:
    """Weigh what is brighter than the background against what is darker, and the room for each."""
    limit = max(MIN_OUTLIER, OUTLIER_IN_USUAL_RESIDUALS * median_of(np.abs(residuals[::4, ::4])))
    brighter, darker = (np.count_nonzero(side > limit) + 1 for side in (residuals, -residuals))
    return bool(brighter * (WHITE - level) ** 2 > darker * level**2)


def _with_streaks(grey: Bytes, lighting: Lighting) -> Lighting:
    """Add what whole columns share, and then what whole rows do. A line-scan camera draws either."""
    height, width = grey.shape
    of_columns = _ratios(grey, *lighting[:-1], spread(height, STREAK_SAMPLES), np.arange(width))
    by_column = _streaks(cv2.transpose(of_columns), lighting.is_dark_field)
    lighting = lighting._replace(profiles=lighting.profiles * by_column)
    of_rows = _ratios(grey, *lighting[:-1], np.arange(height), spread(width, STREAK_SAMPLES))
    return lighting._replace(gains=_streaks(of_rows, lighting.is_dark_field))


@jit
def _ratios(
    grey: Bytes,
    profiles: Singles,
    above: Indices,
    weights: Singles,
    gains: Singles,
    rows: Indices,
    columns: Indices,
) -> Singles:
    """Divide some rows and columns of a frame by their background."""
    ratios, one = np.empty((len(rows), len(columns)), np.float32), np.float32(1)
    for row, y in enumerate(rows):
        values, first, second = grey[y], profiles[above[y]], profiles[above[y] + 1]
        for column in range(len(columns)):
            x = np.uint64(columns[column])
            light = light_of_pixel(first[x], second[x], weights[y], gains[y])
            ratios[row, column] = (values[x] + one) / (max(light, one) + one)
    return ratios


def _streaks(ratios: Pixels, is_dark_field: bool) -> Singles:
    """Give each line's factor, from a quantile on the side away from the objects."""
    sign = np.float32(-1 if is_dark_field else 1)
    ratios *= sign
    ratios.sort()
    factors, clearest = ratios[:, STREAK_RANK], ratios[:, CLEAREST_RANK]
    usual_factor, usual_gap = median_of(factors), median_of(clearest - factors)
    has_object = clearest - factors > MAX_UNEVENNESS + UNEVENNESS_IN_USUAL * usual_gap
    factors = np.where(has_object, np.maximum(factors, usual_factor), factors) / np.float32(usual_factor)
    is_shaded = (factors < MAX_SHADE).view(np.uint8)
    factors[cv2.morphologyEx(is_shaded, cv2.MORPH_OPEN, _LINES).ravel() > 0] = 1
    return np.asarray(factors, np.float32)


def median_of(values: Pixels) -> float:
    """Give the median, at a fraction of the cost of `np.median`."""
    return float(np.sort(values, axis=None)[values.size // 2])
