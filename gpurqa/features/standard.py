"""The set `standard`: the paper's eight shape and texture features.

Back ends only count. The sums are whole numbers, exact in float64 up to 2**53, and the formulas are here.
"""

from collections.abc import Sequence
from importlib import import_module
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpurqa._core.backends import Backend
from gpurqa.features.featureset import Measured, Measurer
from gpurqa.outline.shape import Shape
from gpurqa.recurrence.parameters import Parameters

Floats = NDArray[np.float64]

LEVELS = 8
"""The grey levels of the co-occurrence features."""
ORDERS = ((0, 0), (1, 0), (0, 1), (2, 0), (0, 2), (1, 1))
"""The powers of y and x in each moment, which are counted from the corner of the bounding box."""


class Sums(NamedTuple):
    """What a back end counts, with a row for each shape."""

    moments: Floats
    """The raw moments `ORDERS` of the mask."""
    weighted: Floats
    """The same, weighted by the grey values."""
    level_steps: Floats
    """Horizontal neighbours within the object, by their difference in level, from 0 to 7."""
    hull: Floats
    """Pixels in the convex hull."""
    diagonal_steps: Floats
    """Steps along the outline that are √2 long."""


def _measure(shapes: Sequence[Shape], _parameters: Parameters, backend: Backend) -> Measured:
    if backend == "cpu":
        sums: Sums = import_module("gpurqa.features.standard_cpu").count(shapes)
    else:
        sums = import_module("gpurqa.features.standard_labels").count(shapes, backend)
    length = np.array([len(shape.outline) for shape in shapes], np.float64)
    white = np.array([shape.white for shape in shapes], np.float64)
    area = sums.moments[:, 0]
    perimeter = np.where(length > 1, length + (np.sqrt(2) - 1) * sums.diagonal_steps, 0)

    # With s and r the sum and the difference of the eigenvalues, 1 - λ₂/λ₁ is 2r / (s + r).
    yy, xx, xy = _central(sums.moments)
    difference = np.sqrt((yy - xx) ** 2 + 4 * xy**2)
    eccentricity = np.sqrt(2 * difference / (yy + xx + area / 6 + difference))

    weighted_yy, weighted_xx, _ = _central(sums.weighted)
    step = np.arange(LEVELS)
    pairs = sums.level_steps.sum(axis=1)
    columns = (
        area,
        length,
        _ratio(2 * np.sqrt(np.pi * area), perimeter),
        eccentricity,
        area / sums.hull,
        _ratio((weighted_yy + weighted_xx) * white, sums.weighted[:, 0] ** 2),
        _ratio(sums.level_steps @ step**2, pairs),
        # 840 is a multiple of 1 to 8, which keeps the sum whole.
        np.where(pairs > 0, _ratio(sums.level_steps @ (840 // (1 + step)), 840 * pairs), 1),
    )
    return Measured(np.stack(columns, axis=1), {})


def _central(raw: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the second central moments yy, xx and xy.

    The origin first moves to the pixel nearest the centroid, which is exact. Little is then left to cancel,
    and a flip or a quarter turn does not change a bit.
    """
    mass, y, x, yy, xx, xy = raw.T
    down, across = np.rint(_ratio(y, mass)), np.rint(_ratio(x, mass))
    y_near, x_near = y - down * mass, x - across * mass
    return (
        yy - down * (y + y_near) - _ratio(y_near * y_near, mass),
        xx - across * (x + x_near) - _ratio(x_near * x_near, mass),
        xy - down * x - across * y_near - _ratio(y_near * x_near, mass),
    )


def _ratio(top: Floats, bottom: Floats) -> Floats:
    return np.divide(top, bottom, out=np.zeros(len(top)), where=bottom > 0)


MEASURER = Measurer(
    ("area", "boundary_length", "compactness", "eccentricity", "solidity", "hu1", "contrast", "homogeneity"),
    _measure,
)
