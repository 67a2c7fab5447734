"""The coccolith features of the outline and of the filled object, and the ellipse that the rings follow."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from gpurqa._core.arrays import Floats
from gpurqa._core.geometry import PIXEL_VARIANCE, fit_conics, principal_axes
from gpurqa._core.jit import jit
from gpurqa.features.resampling import resample
from gpurqa.outline import Shape

COLUMNS = (
    *("ellipse_misfit", "ellipse_elongation", "long_segments", "short_segments"),
    *("box_fill", "box_log_aspect", "box_perimeter", "square_compactness", "area_elongation"),
    *(f"filled_hu{number}" for number in range(1, 8)),
)
LONG, SHORT = 0.1, 0.05
"""A segment is long above this share of the polygon, and short below that one."""
TOLERANCE, MIN_TOLERANCE = 0.002, 1.0
"""How far the polygon may stray: a share of the outline's length, and at least so many pixels."""

_POINTS = 64
_MAX_STRETCH = 0.8
"""Keeps the fitted conic an ellipse, at most three times as elongated as that of the area."""


class Rims(NamedTuple):
    """An ellipse for each object, in pixels. Points and directions are complex: x + iy."""

    centre: NDArray[np.complex128]
    direction: NDArray[np.complex128]
    """Of the major axis, with length 1."""
    major: Floats
    minor: Floats
    """The semi-axes."""

    def take(self, block: slice) -> "Rims":
        """Give the ellipses of some of the objects."""
        return Rims(self.centre[block], self.direction[block], self.major[block], self.minor[block])


def measure(shapes: Sequence[Shape]) -> tuple[Floats, Rims]:
    """Give a row of `COLUMNS` for each shape, and the ellipses fitted to the outlines."""
    sums = np.zeros((len(shapes), 8))
    for shape, row in zip(shapes, sums, strict=True):
        _count(shape.mask, shape.outline, *shape.centroid, row)
    area = np.array([shape.area for shape in shapes], np.float64)
    sides, xx, xy, yy, xxx, xxy, xyy, yyy = sums.T
    spread, stretch = (
        (xx + yy) / area + 2 * PIXEL_VARIANCE,
        np.asarray((xx - yy + 2j * xy) / area, np.complex128),
    )
    along, across, _ = principal_axes(xx / area, xy / area, yy / area)
    ellipses, misfit = _fit_ellipses(shapes, spread, stretch)
    width, height = np.sort([cv2.minAreaRect(_corners(shape.outline))[1] for shape in shapes], axis=1).T + 1

    # Hu's invariants are products of the complex moments c11, c20, c21 and c30.
    c20 = stretch / area
    c21, c30 = (xxx + xyy + 1j * (xxy + yyy)) / area**2.5, (xxx - 3 * xyy + 1j * (3 * xxy - yyy)) / area**2.5
    skew = c30 * c21.conj() ** 3
    hu = spread / area, abs(c20) ** 2, abs(c30) ** 2, abs(c21) ** 2, skew.real
    columns = (
        misfit,
        ellipses.major / ellipses.minor,
        *_segment_shares(shapes),
        area / (height * width),
        np.log10(height / width),
        sides / (2 * height + 2 * width),
        16 * area / sides**2,
        np.sqrt(along / across),
        *hu,
        (c20 * c21.conj() ** 2).real,
        skew.imag,
    )
    return np.stack(columns, axis=1), ellipses


@jit
def _count(mask: NDArray[np.bool_], outline: NDArray[np.int32], x0: float, y0: float, sums: Floats) -> None:
    """Add up the exposed pixel sides, and the central moments xx, xy, yy, xxx, xxy, xyy and yyy."""
    left, top, right, bottom = mask.shape[1], mask.shape[0], 0, 0
    for i in range(len(outline)):
        left, right = min(left, outline[i, 0]), max(right, outline[i, 0] + 1)
        top, bottom = min(top, outline[i, 1]), max(bottom, outline[i, 1] + 1)
    for y in range(top, bottom):
        row, above = mask[y, left:right], mask[max(y - 1, 0), left:right]
        joined = 0
        for x in range(len(row) if y else 0):
            joined += row[x] & above[x]
        # A run of n pixels about m has the power sums n, nm, nm² + s and nm³ + 3ms, with s = (n³ - n) / 12.
        start, v = -1, y - y0
        for x in range(len(row) + 1):
            if x < len(row) and row[x]:
                start = x if start < 0 else start
            elif start >= 0:
                n, m = float(x - start), left + (start + x - 1) / 2 - x0
                s, start = (n * n * n - n) / 12, -1
                sums[0] += 2 * n + 2
                sums[1] += n * m * m + s
                sums[2] += n * m * v
                sums[3] += n * v * v
                sums[4] += n * m * m * m + 3 * m * s
                sums[5] += (n * m * m + s) * v
                sums[6] += n * m * v * v
                sums[7] += n * v * v * v
        sums[0] -= 2 * joined


@jit
def _corners(outline: NDArray[np.int32]) -> NDArray[np.int32]:
    """Keep the points where a clockwise outline turns right or back: no other can be on its convex hull."""
    kept, count = np.empty((len(outline), 2), np.int32), 0
    for i in range(-1, len(outline) - 1):
        x, y, before = outline[i, 0], outline[i, 1], max(i - 1, -len(outline))
        ax, ay, bx, by = (
            x - outline[before, 0],
            y - outline[before, 1],
            outline[i + 1, 0] - x,
            outline[i + 1, 1] - y,
        )
        kept[count, 0], kept[count, 1] = x, y
        count += (ax * by > ay * bx) | ((ax == -bx) & (ay == -by))
    return kept[:count]


def _fit_ellipses(
    shapes: Sequence[Shape], spread: Floats, stretch: NDArray[np.complex128]
) -> tuple[Rims, Floats]:
    """Fit conics by least squares, in the frame where each object's area is round.

    The misfit is the root mean square of (r - 1), where r is a point's radius as a share of the ellipse's.
    """
    loops = np.array([resample(shape.outline, *shape.centroid, _POINTS) for shape in shapes])
    to_pixels = _root(_symmetric(2 * spread, 2 * stretch))
    points = np.linalg.inv(to_pixels) @ loops
    stretched, shifted, _ = fit_conics(
        points[:, 0] + 1j * points[:, 1], np.ones(loops[:, 0].shape), ridge=1e-6
    )
    squeeze = -stretched / np.maximum(abs(stretched) / _MAX_STRETCH, 1)
    form = _symmetric(np.full(len(shapes), 2.0), 2 * squeeze)
    inverse = np.linalg.inv(form)
    centre = inverse @ np.stack([shifted.real, shifted.imag], axis=1)[..., None]
    points -= centre
    squares = (points * (form @ points)).sum(axis=1)
    size = np.maximum(squares.mean(axis=1), 1e-12)
    misfit = np.sqrt(np.square(np.sqrt((squares + 1e-12) / size[:, None]) - 1).mean(axis=1))

    (xx, xy), (_, yy) = (to_pixels @ inverse @ to_pixels * size[:, None, None]).transpose(1, 2, 0)
    along, across, angle = principal_axes(xx, xy, yy, own=0.0)
    # The outline runs through pixels' centres, half a pixel inside the object's edge.
    major, minor = np.sqrt(along) + 0.5, np.sqrt(across) + 0.5
    x, y = ((to_pixels @ centre)[..., 0] + [shape.centroid for shape in shapes]).T
    return Rims(x + 1j * y, np.exp(1j * angle), major, minor), misfit


def _symmetric(trace: Floats, lean: NDArray[np.complex128]) -> Floats:
    """Give the 2 x 2 matrices whose xx + yy is `trace`, and whose xx - yy + 2i·xy is `lean`."""
    return np.stack([trace + lean.real, lean.imag, lean.imag, trace - lean.real], 1).reshape(-1, 2, 2) / 2


def _root(matrices: Floats) -> Floats:
    """Give the square roots of positive 2 x 2 matrices."""
    (xx, xy), (_, yy) = matrices.transpose(1, 2, 0)[..., None, None]
    mean = np.sqrt(xx * yy - xy * xy)
    return np.asarray((matrices + mean * np.eye(2)) / np.sqrt(xx + yy + 2 * mean))


def _segment_shares(shapes: Sequence[Shape]) -> tuple[Floats, Floats]:
    """Give the shares of each Douglas-Peucker polygon that lie in long sides and in short ones."""
    polygons = [
        cv2.approxPolyDP(shape.outline, max(TOLERANCE * len(shape.outline), MIN_TOLERANCE), True)
        for shape in shapes
    ]
    counts = np.array([len(polygon) for polygon in polygons])
    ends, owner = counts.cumsum(), np.arange(len(shapes)).repeat(counts)
    following = np.arange(1, ends[-1] + 1)
    following[ends - 1] = ends - counts
    corners = np.concatenate(polygons)[:, 0]
    lengths = np.hypot(*(corners[following] - corners).T)
    shares = lengths / np.maximum(np.bincount(owner, lengths), 1)[owner]
    long, short = (np.bincount(owner, shares * kind) for kind in (shares > LONG, shares < SHORT))
    return np.asarray(long, np.float64), np.asarray(short, np.float64)
