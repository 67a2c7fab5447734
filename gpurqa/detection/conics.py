"""Many ellipses at once: fitting them to points, and tracing their rims."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gpurqa._core.geometry import fit_conics
from gpurqa.detection.found import Floats, Points


class Ellipses(NamedTuple):
    """Ellipses, one to a row of each array."""

    centre: Points
    major: Points
    """The major semi-axis, with its direction."""
    minor: Floats

    def take(self, rows: NDArray[np.bool_] | NDArray[np.intp] | list[int]) -> Self:
        """Select some."""
        return type(self)(self.centre[rows], self.major[rows], self.minor[rows])

    def rims(self, count: int) -> tuple[Points, Points]:
        """Give `count` points round each ellipse, and the unit normals there that point inwards."""
        turn = np.exp(2j * np.pi * np.arange(count) / count).astype(np.complex64)
        major, minor = abs(self.major)[:, None], self.minor[:, None]
        axis = self.major[:, None] / major
        normals = -axis * (minor * turn.real + 1j * major * turn.imag)
        return self.centre[:, None] + axis * (major * turn.real + 1j * minor * turn.imag), normals / abs(
            normals
        )

    def radii(self, points: Points) -> Floats:
        """Give how far out a row of points lies in each ellipse: 0 at its centre, and 1 on its rim."""
        major = self.major[:, None]
        own = (points - self.centre[:, None]) * major.conj() / abs(major)
        return np.asarray(np.hypot(own.real / abs(major), own.imag / self.minor[:, None]))


def fit(points: Points, weights: Floats | None = None) -> Ellipses:
    """Fit an ellipse to each row of five or more points, by least squares. Other conics give NaN."""
    weights = np.ones(points.shape, np.float32) if weights is None else weights + np.float32(1e-6)
    weights = weights / weights.sum(axis=1, keepdims=True)
    middle = (points * weights).sum(axis=1, keepdims=True)
    spread = np.sqrt((abs(points - middle) ** 2 * weights).sum(axis=1, keepdims=True)) + 1e-6
    unit = ((points - middle) / spread).astype(np.complex128)
    p, q, f = fit_conics(unit, weights, ridge=1e-10)
    with np.errstate(invalid="ignore", divide="ignore"):
        centre = (q + p * q.conj()) / (1 - abs(p) ** 2)
        level = np.where(abs(p) < 1, f + (q.conj() * centre).real, np.nan)
        major = np.sqrt(level / (1 - abs(p))) * np.exp(0.5j * np.angle(p))
        minor = np.sqrt(level / (1 + abs(p)))
    return Ellipses(
        (middle[:, 0] + centre * spread[:, 0]).astype(np.complex64),
        (major * spread[:, 0]).astype(np.complex64),
        (minor * spread[:, 0]).astype(np.float32),
    )
