"""The contract of a feature set."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpurqa._core.backends import Backend
from gpurqa._core.errors import Status
from gpurqa.outline.shape import Shape
from gpurqa.recurrence.parameters import Parameters

if TYPE_CHECKING:
    from gpurqa.features.patch import Patch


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


@dataclass(frozen=True)
class PatchMeasurer:
    """A function that measures one object on the CPU, under every back end, and the columns that it gives.

    It fills a row of zeros with finite values. The sets of this kind share one `Patch` for each object.
    """

    columns: tuple[str, ...]
    fill: Callable[["Patch", NDArray[np.float64]], None]
