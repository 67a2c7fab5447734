"""The contract of a model, the table that names the models, and where each is fitted."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import NamedTuple, Protocol, TypeAlias, cast

import numpy as np

from gpurqa._core import gpu
from gpurqa._core.arrays import Array, Flags, Floats, Indices
from gpurqa._core.backends import Backend, Backends
from gpurqa._core.errors import GpurqaError
from gpurqa._core.trials import Stage
from gpurqa.classify.models.numerics import softmax
from gpurqa.classify.models.rows import Matrix, some_columns, some_rows
from gpurqa.classify.stages import Stages

MODELS = {
    "lda": "lda",
    "shrunk-lda": "shrunk_lda",
    "svm": "svm",
    "mlp": "mlp",
    "staged": "staged",
}
"""Each model's module in `classify.models`, which has the two functions of `Method`."""

DEFAULT_MODEL = "mlp"
TRIAL_ROWS, TRIAL_COLUMNS, TRIAL_CLASSES = 8192, 64, 4

Arrays: TypeAlias = Mapping[str, Array]
"""All that a fitted model knows. The names are part of the model file's format."""


class _GpuFit(NamedTuple):
    seconds_per_value: float
    """About what one core takes for all the fits of a training, for each object and feature."""
    tolerance: float
    """How far a class's probability may differ between the GPU's model and the CPU's."""
    max_threads: int = sys.maxsize


_GPU_FITS = {
    "lda": _GpuFit(1e-7, 1e-6),
    "svm": _GpuFit(5e-6, 0.02),
    "mlp": _GpuFit(1e-5, 0.02, max_threads=2),
}
"""The models that a GPU can fit. The others are fitted on the host under every back end."""


@dataclass(frozen=True)
class TrainingSet:
    """Labelled objects on the host. Every class has a member."""

    x: Matrix
    """A row of finite features for each object. Many are not held: see `models.rows`."""
    y: Indices
    """Each object's place in `classes`."""
    classes: tuple[str, ...]
    columns: tuple[str, ...]

    @property
    def counts(self) -> Indices:
        """The size of each class."""
        return np.bincount(self.y, minlength=len(self.classes))

    def take(self, chosen: Flags) -> tuple["TrainingSet", Indices]:
        """Give some of the rows, and the places in `classes` of the classes that they still have."""
        kept, y = np.unique(self.y[chosen], return_inverse=True)
        classes = tuple(self.classes[k] for k in kept)
        return TrainingSet(some_rows(self.x, chosen), y, classes, self.columns), kept

    def with_columns(self, places: list[int]) -> "TrainingSet":
        """Give some of the features."""
        return replace(self, x=some_columns(self.x, places), columns=tuple(self.columns[k] for k in places))


@dataclass(frozen=True)
class FitOptions:
    """How to fit a model."""

    balanced: bool = False
    seed: int = 0
    backend: Backend = "cpu"
    stages: Stages | None = None
    """The groups and features of the model `staged`."""

    def priors(self, rows: TrainingSet) -> Floats:
        """Give the classes' prior probabilities: their shares of the rows, or all equal."""
        weights = np.ones(len(rows.classes)) if self.balanced else rows.counts
        return np.asarray(weights / weights.sum(), dtype=np.float64)


def to_device(array: Array, backend: Backend) -> Array:
    """Put an array where a back end computes."""
    return gpu.activate().asarray(array) if backend == "cuda" else array


class Method(Protocol):
    """What a model's module has. It imports the library that fits it only inside `fit`."""

    def fit(self, rows: TrainingSet, options: FitOptions) -> Arrays:
        """Fit two or more classes, giving finite host arrays."""

    def scores(self, arrays: Arrays, x: Array) -> Array:
        """Score each row for each class, as a log-probability up to an offset and a common factor.

        `arrays` are where `x` is: all NumPy or all CuPy.
        """


def method(name: str) -> Method:
    """Look up a model by name."""
    if name not in MODELS:
        raise GpurqaError(f"model={name!r} is unknown; choose from {', '.join(MODELS)}")
    return cast(Method, import_module(f"gpurqa.classify.models.{MODELS[name]}"))


@dataclass(frozen=True)
class Learner:
    """A kind of model with its options, which fits each training set on the back end that suits it."""

    name: str
    options: FitOptions = FitOptions()
    backends: Backends = field(default_factory=Backends)

    def fit(self, rows: TrainingSet) -> Arrays:
        """Fit a model. The choice of back end never depends on a clock, so a seed gives the same model."""

        def fit_on(backend: Backend) -> Arrays:
            return method(self.name).fit(rows, replace(self.options, backend=backend))

        if self.name not in _GPU_FITS:
            return fit_on("cpu")
        seconds = _GPU_FITS[self.name].seconds_per_value * rows.x.size
        return self.backends.run(_fitting_stage(self.name), fit_on, seconds)


def example_set(size: int) -> TrainingSet:
    """Draw overlapping normal classes, for a trial."""
    y = np.arange(size) % TRIAL_CLASSES
    x = np.random.default_rng(0).normal(size=(size, TRIAL_COLUMNS)) + 3 * np.eye(TRIAL_COLUMNS)[y]
    return TrainingSet(x, y, tuple(map(str, range(TRIAL_CLASSES))), tuple(map(str, range(TRIAL_COLUMNS))))


def _fitting_stage(name: str) -> Stage:
    def example(count: int) -> Callable[[Backend], Floats]:
        rows, model = example_set(count), method(name)
        tested = rows.x[:TRIAL_COLUMNS]
        return lambda backend: softmax(model.scores(model.fit(rows, FitOptions(backend=backend)), tested))

    return Stage(f"fit {name}", example, TRIAL_ROWS, _GPU_FITS[name].tolerance, _GPU_FITS[name].max_threads)


def fitting_stages() -> list[Stage]:
    """List the fits that a GPU can do."""
    return list(map(_fitting_stage, _GPU_FITS))
