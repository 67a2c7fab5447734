"""What the image feature sets share: views of one object, and small compiled summaries."""

import math
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from gpurqa._core.arrays import Floats, Pixels
from gpurqa._core.geometry import principal_axes
from gpurqa._core.jit import inner, jit
from gpurqa.outline import Shape

Image = NDArray[np.float32]
Region = NDArray[np.uint8]

OCTAVES = 3
"""Images in the pyramid: the object at full, half and quarter size."""
SMALL_PIXELS = 128 * 128
"""Larger objects are reduced to this many pixels for the features that need no fine detail."""
LOOP_POINTS = 128
_MARGIN = 4

COSINES = np.cos(2 * np.pi * np.arange(LOOP_POINTS) / LOOP_POINTS)
SINES = np.sin(2 * np.pi * np.arange(LOOP_POINTS) / LOOP_POINTS)


class Pose(NamedTuple):
    """An object's own axes, weighted by contrast. Each points to the side where the object tails off."""

    x: float
    y: float
    along_x: float
    along_y: float
    across_x: float
    across_y: float
    length: float
    """The standard deviation along the major axis, in pixels."""
    width: float
    """The same along the minor axis."""


class Patch:
    """An object with all its pieces, cut out of its picture with a margin of background."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape

    @cached_property
    def full(self) -> tuple[Image, Region, tuple[int, int]]:
        """The contrast (B less the background; 0 off the object), the region, and their top and left."""
        shape = self.shape
        return _cut_out(
            shape.bright, shape.mask, shape.foreground, float(shape.background), float(shape.white)
        )

    @cached_property
    def pyramid(self) -> list[tuple[Image, Region]]:
        """The contrast and the region's cover (0 to 255) at each of the `OCTAVES`."""
        levels: list[tuple[Pixels, Pixels]] = [self.full[:2]]
        for _ in range(OCTAVES - 1):
            levels.append((cv2.pyrDown(levels[-1][0]), cv2.pyrDown(levels[-1][1])))
        return levels

    @cached_property
    def scale(self) -> float:
        """The width of a pixel of `small`, in the picture's pixels."""
        return max(1.0, math.sqrt(self.full[0].size / SMALL_PIXELS))

    @cached_property
    def small(self) -> tuple[Image, Region]:
        """The contrast and the region, reduced to `SMALL_PIXELS` if they are larger."""
        if self.scale == 1:
            return self.full[:2]
        size = [max(1, round(side / self.scale)) for side in self.full[0].shape[::-1]]
        octave = min(int(math.log2(self.scale)), OCTAVES - 1)
        method = cv2.INTER_LINEAR if self.scale < 2**OCTAVES else cv2.INTER_AREA
        contrast, cover = (
            cv2.copyMakeBorder(cv2.resize(image, size, interpolation=method), 1, 1, 1, 1, cv2.BORDER_CONSTANT)
            for image in self.pyramid[octave]
        )
        # A quarter of the greatest cover keeps hairs that are thinner than the new pixels.
        region = cv2.threshold(cover, int(cover.max()) // 4, 255, cv2.THRESH_BINARY)[1]
        if not region.any():  # specks so far apart that they fade to nothing
            region[region.shape[0] // 2, region.shape[1] // 2] = 255
        return np.asarray(contrast, np.float32), np.asarray(region, np.uint8)

    @cached_property
    def depth(self) -> Image:
        """The distance from each pixel of `small` to the background, in those pixels."""
        return np.asarray(cv2.distanceTransform(self.small[1], cv2.DIST_L2, 3), np.float32)

    @cached_property
    def pose(self) -> Pose:
        """The axes of `small`."""
        return Pose(*_axes(*self.small))

    @cached_property
    def loop(self) -> Floats:
        """The outline as rows x and y of `LOOP_POINTS` points at equal steps, about the centroid."""
        return resample(self.shape.outline, *self.shape.centroid, LOOP_POINTS)


@jit
def _cut_out(
    bright: Pixels, mask: NDArray[np.bool_], foreground: NDArray[np.bool_], background: float, white: float
) -> tuple[Image, Region, tuple[int, int]]:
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
    size = (bottom - top + 2 * _MARGIN, right - left + 2 * _MARGIN)
    contrast, region = np.zeros(size, np.float32), np.zeros(size, np.uint8)
    offset, unit = np.float32(background), np.float32(1 / white)
    for y in range(top, bottom):
        values, one, other = bright[y, left:right], mask[y, left:right], foreground[y, left:right]
        out, cover = contrast[y - top + _MARGIN, _MARGIN:], region[y - top + _MARGIN, _MARGIN:]
        for x in range(len(values)):
            inside = np.uint8(one[x] | other[x])
            out[x] = (np.float32(values[x]) - offset) * unit * np.float32(inside)
            cover[x] = 255 * inside
    return contrast, region, (top - _MARGIN, left - _MARGIN)


@jit
def _axes(contrast: Image, region: Region) -> tuple[float, float, float, float, float, float, float, float]:
    height, width = region.shape
    mass = mx = my = xx = yy = xy = 0.0
    for y in range(height):
        w0 = w1 = w2 = 0.0
        for x in range(width):
            if region[y, x]:
                weight = abs(contrast[y, x]) + 1e-3
                w0, w1, w2 = w0 + weight, w1 + weight * x, w2 + weight * x * x
        mass, mx, my = mass + w0, mx + w1, my + w0 * y
        xx, yy, xy = xx + w2, yy + w0 * y * y, xy + w1 * y
    mx, my = mx / mass, my / mass
    along, across, angle = principal_axes(xx / mass - mx * mx, xy / mass - mx * my, yy / mass - my * my)
    cos, sin = math.cos(angle), math.sin(angle)
    skew_along = skew_across = 0.0
    for y in range(height):
        for x in range(width):
            if region[y, x]:
                u, v = (x - mx) * cos + (y - my) * sin, (y - my) * cos - (x - mx) * sin
                weight = abs(contrast[y, x]) + 1e-3
                skew_along += weight * u * u * u
                skew_across += weight * v * (u * u + v * v)
    a, b = math.copysign(1, skew_along), math.copysign(1, skew_across)
    return mx, my, a * cos, a * sin, -b * sin, b * cos, math.sqrt(along), math.sqrt(across)


@jit
def resample(outline: NDArray[np.int32], x0: float, y0: float, points: int) -> Floats:
    """Return rows x and y of points at equal steps round an outline, measured from (x0, y0)."""
    n = len(outline)
    steps = np.zeros(n)
    total = 0.0
    for i in range(n):
        j = i + 1 if i + 1 < n else 0
        straight = outline[i, 0] == outline[j, 0] or outline[i, 1] == outline[j, 1]
        steps[i] = 1.0 if straight else math.sqrt(2)
        total += steps[i]
    loop = np.zeros((2, points))
    i, passed = 0, 0.0
    for point in range(points):
        place = point * total / points
        while passed + steps[i] < place:
            passed += steps[i]
            i += 1
        j, part = i + 1 if i + 1 < n else 0, (place - passed) / steps[i]
        loop[0, point] = outline[i, 0] + part * (outline[j, 0] - outline[i, 0]) - x0
        loop[1, point] = outline[i, 1] + part * (outline[j, 1] - outline[i, 1]) - y0
    return loop


@inner
def ratio(top: float, bottom: float) -> float:
    """A quotient that is 0 where there is nothing to divide by."""
    return top / bottom if bottom > 1e-12 else 0.0


@inner
def deviation(count: float, total: float, squares: float) -> float:
    """A standard deviation from running sums."""
    mean = ratio(total, count)
    return math.sqrt(max(ratio(squares, count) - mean * mean, 0.0))


@inner
def harmonic(values: Floats, k: int) -> tuple[float, float]:
    """The means of values·cos(kθ) and values·sin(kθ) round a circle whose length divides `LOOP_POINTS`."""
    step = k * (LOOP_POINTS // len(values))
    cos = sin = 0.0
    for i in range(len(values)):
        phase = (i * step) & (LOOP_POINTS - 1)
        cos, sin = cos + values[i] * COSINES[phase], sin + values[i] * SINES[phase]
    return cos / len(values), sin / len(values)


@inner
def amplitude(values: Floats, k: int) -> float:
    """The size of a circular series' k-th Fourier coefficient."""
    cos, sin = harmonic(values, k)
    return math.sqrt(cos * cos + sin * sin)


@inner
def quantile(histogram: Floats, total: float, share: float) -> float:
    """The place, in bins, below which a share of a histogram's total lies."""
    wanted, below = share * total, 0.0
    for index in range(len(histogram)):
        if below + histogram[index] > wanted:
            return float(index + (wanted - below) / histogram[index])
        below += histogram[index]
    return 0.0
