"""The ellipse that has a figure's second moments, and the conic that fits some points."""

from typing import TypeVar

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from gpurqa._core.arrays import Floats

Number = TypeVar("Number", float, Floats)
Points = NDArray[np.complex128]

PIXEL_VARIANCE = 1 / 12
"""A pixel is a unit square, with this variance of its own. It keeps a line of pixels from having no width."""


@register_jitable  # type: ignore[untyped-decorator]
def principal_axes(
    xx: Number, xy: Number, yy: Number, own: float = PIXEL_VARIANCE
) -> tuple[Number, Number, Number]:
    """Give a figure's variance along its major and its minor axis, and the angle of the major one.

    The arguments are the variances and the covariance of its pixels' centres, as numbers or arrays. Each
    pixel adds a variance of its `own`. Compiled code may call this too.
    """
    mean = (xx + yy) / 2 + own
    half_gap = np.sqrt((xx - yy) * (xx - yy) / 4 + xy * xy)
    return mean + half_gap, np.maximum(mean - half_gap, own), np.arctan2(2 * xy, xx - yy) / 2


def fit_conics(points: Points, weights: NDArray[np.floating], ridge: float) -> tuple[Points, Points, Floats]:
    """Fit |z|² = Re(p̄ z²) + 2 Re(q̄ z) + f to each row of points z = x + iy, and give p, q and f.

    This form has a fixed trace, so least squares give the same conic whichever way the points are turned. It
    is an ellipse if |p| < 1. The ridge gives an answer for points that lie on a line.
    """
    squares = points * points
    terms = np.stack(
        [squares.real, squares.imag, 2 * points.real, 2 * points.imag, np.ones(points.shape)], axis=1
    )
    weighted = terms * weights[:, None]
    normal = weighted @ terms.transpose(0, 2, 1) + ridge * np.eye(5)
    p_real, p_imag, q_real, q_imag, f = np.linalg.solve(normal, weighted @ abs(points[..., None]) ** 2)[
        ..., 0
    ].T
    return p_real + 1j * p_imag, q_real + 1j * q_imag, f
