"""The set `standard`: the paper's eight shape and texture features.

Back ends only count. The sums are whole numbers, exact in float64 up to 2**53, and the formulas are here.
"""

from collections.abc import Sequence

import numpy as np

from gpurqa._core.arrays import Floats
from gpurqa._core.backends import Backend
from gpurqa._core.geometry import principal_axes
from gpurqa.features import standard_cpu, standard_labels
from gpurqa.features.featureset import Measured, Measurer
from gpurqa.features.standard_cpu import LEVELS
from gpurqa.outline import Shape
from gpurqa.recurrence import Parameters


def _measure(shapes: Sequence[Shape], _parameters: Parameters, backend: Backend) -> Measured:
    sums = standard_cpu.count(shapes) if backend == "cpu" else standard_labels.count(shapes, backend)
    length = np.array([len(shape.outline) for shape in shapes], np.float64)
    white = np.array([shape.white for shape in shapes], np.float64)
    area = sums.moments[:, 0]
    perimeter = np.where(length > 1, length + (np.sqrt(2) - 1) * sums.diagonal_steps, 0)

    yy, xx, xy = _central(sums.moments)
    along, across, _ = principal_axes(xx / area, xy / area, yy / area)
    eccentricity = np.sqrt((along - across) / along)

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
