"""The contract of a feature set."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpurqa.backends import Backend
from gpurqa.errors import Status
from gpurqa.outline.shape import Shape
from gpurqa.recurrence.parameters import Parameters


class Measured(NamedTuple):
    """Features of a batch of shapes."""

    values: NDArray[np.float64]
    """A row for each shape and a column for each feature, finite unless the shape failed."""
    failed: dict[int, Status]
    """The shapes that could not be measured, by position, and why."""


@dataclass(frozen=True)
class Measurer:
    """A function that measures a batch of shapes, and the columns that it gives.

    A shape's values never depend on the batch that it is in.
    """

    columns: tuple[str, ...]
    measure: Callable[[Sequence[Shape], Parameters, Backend], Measured]
