"""A trained model: its classes, how its features were measured, and its predictions."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpurqa._core.arrays import Array, namespace
from gpurqa._core.errors import GpurqaError
from gpurqa.classify import confidence, lda, novelty, staged
from gpurqa.classify.contract import Arrays, method
from gpurqa.classify.numerics import BLOCK_ROWS, in_blocks
from gpurqa.classify.staged_plan import Stages
from gpurqa.pipeline.settings import Record

if TYPE_CHECKING:
    import pandas as pd


class Verdicts(NamedTuple):
    """What a model says of each row, in arrays of the kind that it was given."""

    best: Array
    """The best class's place in `Model.classes`."""
    confidence: Array
    """The chance that it is right."""
    novel: Array
    """Whether the row is far from every class."""


@dataclass(frozen=True, eq=False)
class Model:
    """A trained classifier, as `train` and `load_model` give it."""

    name: str
    """The kind of model, such as `lda` or `mlp`."""
    classes: tuple[str, ...]
    counts: tuple[int, ...]
    """The training objects in each class."""
    features: tuple[str, ...]
    """The feature sets that it reads. Empty if it was trained on columns given by name."""
    columns: tuple[str, ...]
    balanced: bool
    seed: int
    record: Record | None
    """How the training table was measured, where that is recorded."""
    pixel_size_um: tuple[float, float] | None
    """The least and greatest pixel size in training, where known."""
    arrays: Arrays = field(repr=False)
    calibration: Arrays = field(repr=False)
    novelty: Arrays = field(repr=False)

    def scores(self, x: Array) -> Array:
        """Score each row of `columns` for each class. `x` is a NumPy or a CuPy array."""
        return in_blocks(self._scorer(x), x)

    def classify(self, x: Array) -> Verdicts:
        """Classify rows of finite values of `columns`. `x` is a NumPy or a CuPy array."""
        xp = namespace(x)
        score = self._scorer(x)
        calibration, known = _beside(x, self.calibration), _beside(x, self.novelty)
        verdicts = Verdicts(xp.empty(len(x), np.intp), xp.empty(len(x)), xp.empty(len(x), bool))
        for start in range(0, len(x), BLOCK_ROWS):
            block = slice(start, start + BLOCK_ROWS)
            scores = score(x[block])
            verdicts.best[block] = scores.argmax(axis=1)
            verdicts.confidence[block] = confidence.apply(calibration, scores)
            verdicts.novel[block] = novelty.apply(known, x[block])
        return verdicts

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the model file, whole or not at all. An existing file is kept unless `overwrite`."""
        from gpurqa.classify import modelfile

        modelfile.save(self, path, overwrite)

    def loadings(self) -> "pd.DataFrame":
        """Give an `lda` model's loadings: a row for each feature and a column for each root."""
        return self._by_root(self._lda()["loadings"], self.columns)

    def important_features(self) -> "pd.DataFrame":
        """Mark the loadings that reach 10% of the largest with the same sign on the same root."""
        return self._by_root(lda.important(self._lda()["loadings"]), self.columns)

    def proportion_of_trace(self) -> "pd.Series[float]":
        """Give each root's share of the between-class variance, for an `lda` model."""
        shares: pd.Series[float] = self._by_root(self._lda()["proportion_of_trace"][None], ["share"]).iloc[0]
        return shares

    def canonical_scores(self, table: "pd.DataFrame") -> "pd.DataFrame":
        """Project a table's rows on the roots of an `lda` model."""
        x = table[list(self.columns)].to_numpy(np.float64)
        return self._by_root(lda.canonical_scores(self._lda(), x), table.index)

    def stages(self) -> Stages:
        """Give a `staged` model's groups, named by number, and the features that each stage uses."""
        if self.name != "staged":
            raise GpurqaError(f"only the model staged has stages, and this is {self.name}")
        return staged.stages_of(self.arrays, self.classes, self.columns)

    def _scorer(self, x: Array) -> Callable[[Array], Array]:
        if x.ndim != 2 or x.shape[1] != len(self.columns):
            raise GpurqaError(f"the model reads rows of {len(self.columns)} features, not shape {x.shape}")
        if not namespace(x).isfinite(x).all():
            raise GpurqaError("features must be finite; leave out the rows whose status is not ok")
        return partial(method(self.name).scores, _beside(x, self.arrays))

    def _lda(self) -> Arrays:
        if self.name != "lda":
            raise GpurqaError(f"only the model lda has roots and loadings, and this is {self.name}")
        return self.arrays

    @staticmethod
    def _by_root(values: Array, index: Any) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(values, index=index, columns=[f"LD{k + 1}" for k in range(values.shape[1])])


def _beside(x: Array, arrays: Mapping[str, Array]) -> Arrays:
    """Put arrays where `x` is."""
    return {name: namespace(x).asarray(array) for name, array in arrays.items()}
