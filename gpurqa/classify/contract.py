"""The contract of a model, and the table that names the models."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any, Protocol, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from gpurqa._core import gpu
from gpurqa._core.arrays import Array
from gpurqa._core.backends import Backend
from gpurqa._core.errors import GpurqaError
from gpurqa.classify.staged_plan import Stages

MODELS = {
    "lda": "lda",
    "shrunk-lda": "shrunk_lda",
    "svm": "svm",
    "mlp": "mlp",
    "staged": "staged",
}
"""Each model's module, which has the two functions of `Method`."""

DEFAULT_MODEL = "mlp"

Arrays: TypeAlias = Mapping[str, Array]
"""All that a fitted model knows. The names are part of the model file's format."""


@dataclass(frozen=True)
class Rows:
    """Labelled objects in host memory. Every class has a member."""

    x: NDArray[np.float64]
    """A row of finite features for each object."""
    y: NDArray[np.intp]
    """Each object's place in `classes`."""
    classes: tuple[str, ...]
    columns: tuple[str, ...]

    @property
    def counts(self) -> NDArray[np.intp]:
        """The size of each class."""
        return np.bincount(self.y, minlength=len(self.classes))

    def take(self, chosen: NDArray[Any]) -> tuple["Rows", NDArray[np.intp]]:
        """Give some of the rows, and the places in `classes` of the classes that they still have."""
        kept, y = np.unique(self.y[chosen], return_inverse=True)
        return Rows(self.x[chosen], y, tuple(self.classes[k] for k in kept), self.columns), kept


@dataclass(frozen=True)
class Fitting:
    """How to fit a model."""

    balanced: bool = False
    seed: int = 0
    backend: Backend = "cpu"
    stages: Stages | None = None
    """The groups and features of the model `staged`."""

    def priors(self, rows: Rows) -> NDArray[np.float64]:
        """Give the classes' prior probabilities: their shares of the rows, or all equal."""
        weights = np.ones(len(rows.classes)) if self.balanced else rows.counts
        return np.asarray(weights / weights.sum(), dtype=np.float64)

    def settle(self, rows: Rows) -> "Fitting":
        """Check `stages` against all the labelled rows, before any fold leaves a class out."""
        return replace(self, stages=self.stages and self.stages.settle(rows.classes, rows.columns))

    def to_device(self, array: NDArray[Any]) -> Array:
        """Put an array where the back end computes."""
        return gpu.activate().asarray(array) if self.backend == "cuda" else array


class Method(Protocol):
    """What a model's module has. It imports the library that fits it only inside `fit`."""

    def fit(self, rows: Rows, how: Fitting) -> Arrays:
        """Fit two or more classes, giving finite host arrays."""

    def scores(self, arrays: Arrays, x: Array) -> Array:
        """Score each row for each class, as a log-probability up to an offset and a common factor.

        `arrays` are where `x` is: all NumPy or all CuPy.
        """


def method(name: str) -> Method:
    """Look up a model by name."""
    if name not in MODELS:
        raise GpurqaError(f"model={name!r} is unknown; choose from {', '.join(MODELS)}")
    return cast(Method, import_module(f"gpurqa.classify.{MODELS[name]}"))
