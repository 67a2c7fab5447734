"""The contract of a feature set."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpurqa._core.backends import Backend
from gpurqa._core.errors import Status
from gpurqa.outline import Shape
from gpurqa.recurrence import Parameters


def slots(*names: str) -> np.dtype[np.void]:
    """Make a record with a float for each name. Compiled code views its output so, to fill it by name."""
    return np.dtype([(name, np.float64) for name in names])


class Measured(NamedTuple):
    """Features of a batch of shapes."""

    values: NDArray[np.float64]
    """A row for each shape and a column for each feature, finite unless the shape failed."""
    failed: dict[int, Status]
    """The shapes that could not be measured, by position, and why."""


@dataclass(frozen=True)
class Measurer:
    """A function that measures a batch of shapes, and the columns that it gives.

    A shape's values never depend on the batch that it is in, nor, beyond `tolerance`, on the back end.
    """

    columns: tuple[str, ...]
    measure: Callable[[Sequence[Shape], Parameters, Backend], Measured]
    max_threads: int = 1
    """The most threads that it uses on the CPU."""
    tolerance: float = 0
    seconds_per_shape: float = 0
    """About what one core takes, if that is far more than the rest of a run does."""
