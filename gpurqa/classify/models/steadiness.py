"""Which columns move when the image changes and the object does not, so that a model can lean on the others.

A model is trained from a table, and cannot try other images of its objects. What it needs to know of them is
here, by the columns' names. `benchmarks/steadiness.py` measures the result.
"""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from gpurqa._core.arrays import Floats

_MOVED_BY_POSE = {
    # The paper defines these along the image's rows, so a quarter turn gives other values.
    "contrast|homogeneity": 100.0,
    # It walks the outline clockwise, so a mirror does.
    "rr|det|l_mean|entr|lam|tt|v_max|t1|t2|rpde|clustering|transitivity|eye_(count|mean|median)": 20.0,
}
_MOVED_BY_FAINT_PIXELS = {
    # A few faint pixels join a hair to the outline or cut it off, which moves every point along it.
    r"bulge\d+_\w+|fourier_\w+|bays|skeleton_p\d+|thickness_centre": 3.0,
    # They also make or merge a piece.
    r"level\d_(pieces|holes|largest)|level0_area": 3.0,
    # These follow the object's faintest or farthest parts.
    r"compactness|solidity|hull_(perimeter|box)|bay\d_depth|bay_\w+|radius_max|skeleton_length": 1.5,
    r"grey_p10?|profile_(tail|head|side|other_side)|(red|blue)_rough": 1.5,
}
_LEAST_FAINTNESS = 0.1
_STAND_INS = 200
"""The default features have over this many steady columns. With fewer, the others cannot be spared."""
_RESOLUTIONS = {
    r"grey_(p\d+|mean|sd|shell\w+)": 0.008,
    "grey_skew": 0.1,
    "grey_kurtosis": 0.3,
    r"level\d_area": 0.01,
    r"texture\d_\w+_(slope|rough)": 0.001,
    r"texture\d_\w+_(ridge|spot|groove|pit)": 0.008,
    r"texture1_lbp\d": 0.006,
    r"texture[24]_lbp\d": 0.003,
    r"(red|blue)_\w+": 0.002,
}
_POWERS_OF_LIGHT = {r"grey_(p\d+|mean|sd|mass|shell\w+)|texture\d_\w+_(slope|rough)": 1.0, "hu1": -1.0}


def faintness(columns: Sequence[str], x: Floats) -> float:
    """Tell how far the objects in some rows fade into their background: 1 if fully, and little if not at all.

    A silhouette has no faint pixels to gain or lose, so its outline can be trusted.
    """
    if not {"grey_p10", "grey_p90"} <= set(columns):
        return 1.0
    faint, strong = (float(np.median(x[:, columns.index(name)])) for name in ("grey_p10", "grey_p90"))
    return min(max(1 - faint / strong, _LEAST_FAINTNESS), 1.0) if strong > 0 else 1.0


def unsteadiness(columns: Sequence[str], fading: float) -> Floats:
    """Give the variance to add to each column, in multiples of its variance within a class.

    `fading` is the objects' `faintness`.
    """
    variances = _look_up(_MOVED_BY_POSE, columns) + fading * _look_up(_MOVED_BY_FAINT_PIXELS, columns)
    return variances * min(1.0, np.count_nonzero(variances == 0) / _STAND_INS) ** 2


def resolutions(columns: Sequence[str]) -> Floats:
    """Give the difference in each column that JPEG alone can make. Classes that differ by less do not."""
    return _look_up(_RESOLUTIONS, columns)


def powers_of_light(columns: Sequence[str]) -> Floats:
    """Give the power of the lamp's strength with which each column grows in a dark field."""
    return _look_up(_POWERS_OF_LIGHT, columns)


def _look_up(table: Mapping[str, float], columns: Sequence[str]) -> Floats:
    found = np.zeros(len(columns))
    for pattern, value in table.items():
        found[[re.fullmatch(pattern, column) is not None for column in columns]] = value
    return found
