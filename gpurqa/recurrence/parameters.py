"""The parameters of a recurrence plot and its measures, and the limits on a plot's size."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Self

import numpy as np

from gpurqa._core.errors import GpurqaError

NORMS = ("euclidean", "maximum", "manhattan")

MAX_LENGTH = 2_000_000
"""The most vectors in a plot. Its cube, which bounds every sum, still fits 64 bits."""
MAX_KEPT_LENGTH = 65_536
"""The most for the closed walks and the eyes, which keep the plot. It then takes 512 MiB as bits."""
MAX_SPAN = 65_536
MAX_MAGNITUDE = 1e100
"""Samples and eps stay within this, and eps above its inverse, so that their squares fit a float64."""

_WHOLE, _REAL = (int, Integral), (float, Real)  # The usual type comes first, as it is far quicker to test.
_WHOLE_NUMBERS = {
    "m": (1, 256),
    "tau": (1, MAX_SPAN),
    "theiler": (0, MAX_LENGTH),
    "lmin": (1, MAX_LENGTH),
    "vmin": (1, MAX_LENGTH),
}


@dataclass(frozen=True)
class Parameters:
    """How a series becomes a plot, and which of its lines count. `quantify` describes each field."""

    m: int = 6
    tau: int = 6
    eps: float = 3.0
    theiler: int = 1
    lmin: int = 2
    vmin: int = 2
    zscore: bool = True
    circular: bool = True
    norm: str = "euclidean"
    rate: float | None = None

    def __post_init__(self) -> None:
        # Values are stored as plain Python types: kernels and JSON must not see NumPy scalars.
        for name, (least, most) in _WHOLE_NUMBERS.items():
            value = getattr(self, name)
            if isinstance(value, bool) or not isinstance(value, _WHOLE) or not least <= int(value) <= most:
                raise GpurqaError(f"{name}={value!r} must be a whole number from {least} to {most:,}")
            object.__setattr__(self, name, int(value))
        if not isinstance(self.eps, _REAL) or not 1 / MAX_MAGNITUDE <= float(self.eps) <= MAX_MAGNITUDE:
            raise GpurqaError(f"eps={self.eps!r} must be a positive number, from 1e-100 to 1e100")
        object.__setattr__(self, "eps", float(self.eps))
        if self.rate is not None:
            if not isinstance(self.rate, _REAL) or not 0 < float(self.rate) < 1:
                raise GpurqaError(f"rate={self.rate!r} must be a share between 0 and 1, such as 0.1")
            if self.eps != Parameters.eps:
                raise GpurqaError(f"eps={self.eps!r} and rate={self.rate!r} exclude each other; give one")
            object.__setattr__(self, "rate", float(self.rate))
        for name in ("zscore", "circular"):
            value = getattr(self, name)
            if not isinstance(value, bool | np.bool_):
                raise GpurqaError(f"{name}={value!r} must be True or False")
            object.__setattr__(self, name, bool(value))
        if self.norm not in NORMS:
            raise GpurqaError(f"norm={self.norm!r} is unknown; choose {', '.join(NORMS)}")
        if self.span > MAX_SPAN:
            raise GpurqaError(f"m={self.m} and tau={self.tau} span more than {MAX_SPAN:,} samples")

    def with_values(self, values: Mapping[str, float]) -> Self:
        """Give these parameters with some of their numbers changed."""
        return replace(self, **values)  # type: ignore[arg-type]

    @property
    def span(self) -> int:
        """The distance from a vector's first sample to its last."""
        return (self.m - 1) * self.tau
