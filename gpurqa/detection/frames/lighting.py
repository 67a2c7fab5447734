"""What a frame would look like with nothing in it: its uneven lighting and its streaks.

It is estimated on the host from a sample of the pixels, so every back end starts from the same numbers.
"""

import math
from functools import lru_cache
from typing import NamedTuple, Self

import cv2
import numpy as np
from numpy.polynomial.legendre import legvander

from gpurqa._core.arrays import Array, Bytes, Flags, Floats, Indices, Pixels
from gpurqa._core.jit import inner, jit
from gpurqa.detection.frames.sampling import Shorts, Singles, median_of, sample_blocks, spread, value_at_rank
from gpurqa.outline import Background, Box

WHITE = np.float32(255)
MIN_LIGHT = np.float32(8)
"""Dividing by less would make objects of single grey levels."""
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
SLOPE_CELLS = 5
"""The slope at a cell is the median in a square of this side."""
DEGREE = 4
RIDGE = 1e-3
BEND_WINDOWS = (27, 9, 3)
"""The narrowest of these squares of cells that reaches some clear ones decides how the polynomial is bent."""
_IN_Y, _IN_X = np.nonzero(np.add.outer(np.arange(DEGREE + 1), np.arange(DEGREE + 1)) <= DEGREE)
STREAK_SAMPLES = 64
STREAK_RANK = 48
"""Among a line's samples, from the darkest: the one that gives its streak."""
RATIO_UNIT, MAX_RATIO = np.float32(512), np.float32(3.99)
"""A sample's ratio to its background is counted in this many steps, up to this limit."""
MAX_UNEVENNESS, UNEVENNESS_IN_USUAL = 0.05, 3
"""If that and the clearest differ by this, and so many times what is usual, an object lies along the line."""
MAX_SHADE, MAX_DEAD_LINES = 0.5, 4
"""More neighbouring lines than this, with less light than this, are the dark surround and no streak."""
_LINES = np.ones((MAX_DEAD_LINES + 1, 1), np.uint8)
OUTLIER_IN_USUAL_RESIDUALS, MIN_OUTLIER = 8, 16
"""What stands out this far, and by so many grey levels, tells on which side of the background objects lie."""


class Lighting(NamedTuple):
    """The background of a frame, as a few full-width profiles between which each row is interpolated.

    That of a dark field is the background of its negative, so objects are always darker.
    """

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

    def within(self, box: Box) -> Self:
        """Give the lighting of a part of the frame."""
        rows, columns = box.slices
        profiles = self.profiles[:, columns].copy()
        return type(self)(
            profiles, self.above[rows], self.weights[rows], self.gains[rows], self.is_dark_field
        )

    def with_margins(self, view: Box, height: int, width: int) -> Self:
        """Extend the lighting of a picture to the frame that holds it."""
        profiles = np.pad(self.profiles, ((0, 0), (view.left, width - view.right)), "edge")
        above, weights, gains = (
            np.pad(each, (view.top, height - view.bottom), "edge") for each in self[1:-1]
        )
        return type(self)(profiles, above, weights, gains, self.is_dark_field)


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
    samples = sample_blocks(grey, rows, columns, SAMPLES_ACROSS_CELL)
    medians = value_at_rank(samples, MEDIAN_RANK).reshape(down, across)
    cells = _without_objects(medians)
    is_dark_field = _is_dark_field(samples, cells) if background == "auto" else background == "dark"
    clear = value_at_rank(samples, len(samples) - 1 - CLEAR_RANK if is_dark_field else CLEAR_RANK)
    if (seen := _seen_through_crowd(medians, clear.reshape(down, across))) is not None:
        cells = _without_objects(seen)

    profiles = _stretched(WHITE - cells if is_dark_field else cells, *_between_cells(width, across))
    smooth = Lighting(profiles, *_between_cells(height, down), np.ones(height, np.float32), is_dark_field)
    return _with_streaks(grey, smooth)


def _seen_through_crowd(median: Singles, clear: Singles) -> Singles | None:
    """Give the level between the objects of each cell, or None if the medians will do."""
    steps = np.abs(clear - median)
    usual = np.sort(steps, axis=None)[steps.size // 4]
    if np.count_nonzero(steps > 2 * usual + MIN_MIXED_STEP) < CROWDED_SHARE * steps.size:
        return None
    return np.asarray(clear - np.sign(clear - median) * np.minimum(steps, usual))


@jit
def _stretched(cells: Singles, before: Indices, weights: Singles) -> Singles:
    """Interpolate each row of cells to the frame's width."""
    profiles = np.empty((len(cells), len(before)), np.float32)
    starts = np.searchsorted(before, np.arange(cells.shape[1]))
    for row in range(len(cells)):
        for cell in range(cells.shape[1] - 1):
            level, slope = cells[row, cell], cells[row, cell + 1] - cells[row, cell]
            for x in range(np.uint64(starts[cell]), np.uint64(starts[cell + 1])):
                profiles[row, x] = max(level + weights[x] * slope, np.float32(1))
    return profiles


@lru_cache(4)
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
    for side in BEND_WINDOWS:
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
    rim = SLOPE_CELLS // 2
    padded = cv2.copyMakeBorder(steps, rim, rim, rim, rim, cv2.BORDER_REFLECT)
    slope = cv2.medianBlur(padded, SLOPE_CELLS)[rim:-rim, rim:-rim]
    departures = steps - slope.clip(-MAX_SLOPE, MAX_SLOPE)
    ranked, spare = np.sort(departures, axis=0), int((1 - BAND_COVER) * len(steps))
    beside_bands = np.abs(departures - np.minimum(np.maximum(ranked[spare], 0), ranked[-1 - spare]))
    limit = min(max(EDGE_IN_USUAL_STEPS * median_of(beside_bands), MIN_EDGE), MAX_EDGE)
    return np.asarray(np.minimum(np.abs(departures), beside_bands) < limit)


@lru_cache(4)
def _powers(cells: int) -> tuple[Floats, Floats]:
    """Give each Legendre polynomial along a side, and each product of two, with a row for each cell."""
    powers = np.asarray(legvander(np.linspace(-1, 1, cells), DEGREE), np.float64)
    return powers, (powers[:, :, None] * powers[:, None]).reshape(cells, -1)


def _polynomial_through(values: Singles, is_known: Flags) -> Singles:
    """Fit by least squares. Each term is a function of the row times one of the column, which is quick."""
    (down, down_pairs), (across, across_pairs) = map(_powers, values.shape)
    mean = values[is_known].mean()
    products = (down_pairs.T @ is_known @ across_pairs).reshape([DEGREE + 1] * 4)
    normal = products[_IN_Y[:, None], _IN_Y, _IN_X[:, None], _IN_X]
    normal += RIDGE * np.count_nonzero(is_known) * np.eye(len(normal))
    factors = np.linalg.solve(normal, (down.T @ ((values - mean) * is_known) @ across)[_IN_Y, _IN_X])
    return np.asarray(mean + (down[:, _IN_Y] * factors) @ across[:, _IN_X].T, np.float32)


def _is_dark_field(samples: Shorts, cells: Singles) -> bool:
    """Weigh what is brighter than the background against what is darker, and the room for each."""
    level, residuals = float(cells.mean()), samples - cells.astype(np.int16).ravel()
    noise = median_of(np.abs(residuals[MEDIAN_RANK]))  # That sample is the one in the middle of its cell.
    slopes = cv2.morphologyEx(cells, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)).ravel() / 4
    limits = (max(MIN_OUTLIER, OUTLIER_IN_USUAL_RESIDUALS * noise) + slopes).astype(np.int16)
    brighter, darker = np.count_nonzero(residuals > limits) + 1, np.count_nonzero(residuals < -limits) + 1
    return bool(brighter * (WHITE - level) ** 2 > darker * level**2)


def _with_streaks(grey: Bytes, lighting: Lighting) -> Lighting:
    """Add what whole columns share, and then what whole rows do. A line-scan camera draws either."""
    height, width = grey.shape
    rows, columns = spread(height, STREAK_SAMPLES), spread(width, STREAK_SAMPLES)
    profiles, above, weights, _, is_dark_field = lighting
    profiles *= _streaks(_ratios(grey[rows], profiles, above[rows], weights[rows], is_dark_field))
    sampled = _take_columns(grey, columns), profiles.take(columns, axis=1)
    return lighting._replace(gains=_streaks(cv2.transpose(_ratios(*sampled, above, weights, is_dark_field))))


@jit
def _take_columns(grey: Bytes, columns: Indices) -> Bytes:
    taken = np.empty((len(grey), len(columns)), np.uint8)
    for y in range(len(grey)):
        for column in range(len(columns)):
            taken[y, column] = grey[y, np.uint64(columns[column])]
    return taken


@jit
def _ratios(grey: Bytes, profiles: Singles, above: Indices, weights: Singles, is_dark_field: bool) -> Shorts:
    """Divide some pixels by their background."""
    ratios, one = np.empty(grey.shape, np.int16), np.float32(1)
    for y in range(len(grey)):
        values, first, second, weight = grey[y], profiles[above[y]], profiles[above[y] + 1], weights[y]
        for x in range(len(values)):
            value = WHITE - np.float32(values[x]) if is_dark_field else np.float32(values[x])
            light = light_of_pixel(first[x], second[x], weight, one)
            ratios[y, x] = np.int32(RATIO_UNIT * min((value + one) / (max(light, one) + one), MAX_RATIO))
    return ratios


def _streaks(ratios: Pixels) -> Singles:
    """Give the factor of each column of samples, from a quantile on the side away from the objects."""
    factors = value_at_rank(ratios, STREAK_RANK)
    gaps, usual = ratios.max(axis=0) - factors, max(median_of(factors), 1)
    has_object = gaps > MAX_UNEVENNESS * RATIO_UNIT + UNEVENNESS_IN_USUAL * median_of(gaps)
    factors[has_object & (factors < usual)] = usual
    factors /= usual
    if (is_shaded := factors < MAX_SHADE).any():
        factors[cv2.morphologyEx(is_shaded.view(np.uint8), cv2.MORPH_OPEN, _LINES).ravel() > 0] = 1
    return factors
