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
CELLS_ACROSS, MIN_CELLS_ACROSS = 40, 4
MIN_CELL_SIDE = 12
SAMPLES_ACROSS_CELL = 7
PEDESTAL = 40
"""Grey levels that are added before taking logarithms, so that the noise of a dark field is no large step."""
MIN_EDGE, EDGE_IN_USUAL_STEPS = 0.025, 6
"""A step between cells is an object's edge if it departs this far from the slope, in logarithms, and by so
many times the usual departure."""
MIN_REGION_SHARE, MAX_REGION_STEP = 0.15, 0.3
"""A region that an object cuts off is background too if it is this large, and this near in brightness."""
DEGREE = 4
RIDGE = 1e-3
STREAK_SAMPLES = 64
STREAK_COVER = 0.75
"""A streak covers at least this share of its row or column."""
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

    def at(self, rows: slice) -> Array:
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
    cells = _without_objects(sorted_blocks(samples, down, across)[..., SAMPLES_ACROSS_CELL**2 // 2])

    left, weights = _between_cells(width, across)
    profiles = cells.take(left, axis=1) + weights * np.diff(cells).take(left, axis=1)
    profiles = profiles.clip(1)
    smooth = Lighting(profiles, *_between_cells(height, down), np.ones(height, np.float32), False)
    if background == "auto":
        residuals = samples - cv2.resize(cells, samples.shape[::-1])
        is_dark_field = _is_dark_field(residuals, float(cells.mean()))
    else:
        is_dark_field = background == "dark"
    return _with_streaks(grey, smooth._replace(is_dark_field=is_dark_field))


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
    regions = cv2.connectedComponents(links, connectivity=4)[1][::2, ::2]
    sizes = np.bincount(regions.ravel())
    levels = np.bincount(regions.ravel(), logarithms.ravel()) / np.maximum(sizes, 1)
    largest = sizes.argmax()
    is_large = sizes >= min(MIN_REGION_SHARE * regions.size, sizes[largest])
    return np.asarray((is_large & (np.abs(levels - levels[largest]) < MAX_REGION_STEP))[regions])


def _is_gradual(logarithms: Singles) -> Flags:
    """Mark the steps to the right that the slope round them explains, or a band of full height."""
    steps = np.ascontiguousarray(np.diff(logarithms))
    departures = steps - cv2.medianBlur(steps, 5)
    beside_bands = departures - np.sort(departures, axis=0)[len(steps) // 2]
    limit = max(MIN_EDGE, EDGE_IN_USUAL_STEPS * _middle(np.abs(beside_bands)))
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
    limit = max(MIN_OUTLIER, OUTLIER_IN_USUAL_RESIDUALS * _middle(np.abs(residuals[::4, ::4])))
    brighter, darker = (np.count_nonzero(side > limit) + 1 for side in (residuals, -residuals))
    return bool(brighter * (WHITE - level) ** 4 > darker * level**4)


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
    grey: Bytes, profiles: Singles, above: Indices, weights: Singles, gains: Singles, rows: Indices, columns: Indices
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
    ratios.sort()
    factors = ratios[:, round(STREAK_SAMPLES * (1 - STREAK_COVER if is_dark_field else STREAK_COVER))]
    return np.asarray(factors / _middle(factors), np.float32)


def _middle(values: Pixels) -> float:
    """Give the median, at a fraction of the cost of `np.median`."""
    return float(np.sort(values, axis=None)[values.size // 2])
