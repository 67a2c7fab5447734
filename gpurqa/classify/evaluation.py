"""Cross-validation, and the figures that come of it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpurqa._core.errors import GpurqaError, check_whole, some
from gpurqa._core.outputs import PathLike
from gpurqa.classify.contract import DEFAULT_MODEL, Learner
from gpurqa.classify.data import Labelled, load
from gpurqa.classify.folds import Countdown, held_out_scores, make_folds
from gpurqa.classify.model import Model
from gpurqa.classify.models.numerics import in_blocks
from gpurqa.classify.stages import Stages
from gpurqa.classify.training import HeldOut, features_for, fit_model, make_learner, validate
from gpurqa.pipeline import Data, ProgressCallback
from gpurqa.table import Annotations, UserTables

MAX_REPEATS = 100
CALIBRATION_ROWS = 20_000

log = logging.getLogger("gpurqa")


@dataclass(frozen=True, eq=False)
class Evaluation:
    """How well a model classifies objects that it was not fitted to. Accuracies are fractions."""

    name: str
    """The kind of model."""
    labelled: Labelled = field(repr=False)
    """The objects that were used."""
    learner: Learner = field(repr=False)
    folds: int | str
    grouped: bool
    """Whether each sample stayed within one fold."""
    split_classes: tuple[str, ...]
    """Classes that lie in one sample, and so were split although `grouped`. Their figures are optimistic."""
    predictions: pd.DataFrame = field(repr=False)
    """Out-of-fold: `source`, `id`, `label`, `predicted`, `repeat` and `fold`, for each object and repeat."""
    _held_out: HeldOut = field(repr=False)

    @cached_property
    def model(self) -> Model:
        """The model fitted to all rows. It is fitted when first asked for."""
        return fit_model(self.labelled, self.learner, self._held_out)

    @cached_property
    def training_choices(self) -> NDArray[np.intp]:
        """The place in the classes of what `model` calls each object of its own training set."""
        return np.asarray(in_blocks(lambda x: self.model.scores(x).argmax(axis=1), self.labelled.rows.x))

    @property
    def training_accuracy(self) -> float:
        """The accuracy of `model` on its own training set, which is optimistic."""
        return float(np.mean(self.training_choices == self.labelled.rows.y))

    @property
    def repeats(self) -> int:
        """How many times the objects were divided into folds."""
        return len(self.predictions) // len(self.labelled.rows.y)

    @property
    def accuracy(self) -> float:
        """The share of out-of-fold predictions that are right."""
        return float(self._right.mean())

    @property
    def fold_accuracies(self) -> list[float]:
        """The accuracy of each fold of each repeat."""
        by_fold = self._right.astype(float).groupby([self.predictions["repeat"], self.predictions["fold"]])
        return by_fold.mean().tolist()

    @property
    def accuracy_sd(self) -> float | None:
        """The standard deviation between folds. None for leave-one-out, whose folds score 0 or 1."""
        return None if self.folds == "loo" else float(np.std(self.fold_accuracies, ddof=1))

    @property
    def accuracy_interval(self) -> tuple[float, float]:
        """Wilson's 95% interval, for the number of objects. It takes the objects to be independent."""
        from scipy.stats import binomtest

        count = len(self.labelled.rows.y)
        low, high = binomtest(round(self.accuracy * count), count).proportion_ci(method="wilson")
        return float(low), float(high)

    @property
    def balanced_accuracy(self) -> float:
        """The mean of the classes' recalls."""
        return float(self.per_class["recall"].mean())

    @cached_property
    def confusion(self) -> pd.DataFrame:
        """Out-of-fold counts over all repeats: a row for each true class, a column for each predicted."""
        classes = self.labelled.rows.classes
        counts = np.zeros((len(classes), len(classes)), dtype=np.int64)
        np.add.at(counts, (self.predictions["label"].cat.codes, self.predictions["predicted"].cat.codes), 1)
        return pd.DataFrame(counts, pd.Index(classes, name="label"), pd.Index(classes, name="predicted"))

    @cached_property
    def per_class(self) -> pd.DataFrame:
        """Each class's `objects`, `recall` (its success), `precision` (0 if never predicted) and `f1`."""
        counts = self.confusion.to_numpy()
        right, true, called = counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0)
        figures = {
            "objects": self.labelled.rows.counts,
            "recall": right / true,
            "precision": right / np.maximum(called, 1),
            "f1": 2 * right / (true + called),
        }
        return pd.DataFrame(figures, self.confusion.index)

    def to_json(self) -> dict[str, Any]:
        """Give the figures as plain values that `json.dumps` takes."""
        return {
            "accuracy": self.accuracy,
            "balanced_accuracy": self.balanced_accuracy,
            "accuracy_sd": self.accuracy_sd,
            "accuracy_interval": list(self.accuracy_interval),
            "training_accuracy": self.training_accuracy,
            "model": self.name,
            "features": list(self.labelled.features),
            "columns": len(self.labelled.rows.columns),
            "objects": len(self.labelled.rows.y),
            "left_out": self.labelled.left_out,
            "balanced": self.learner.options.balanced,
            "seed": self.learner.options.seed,
            "folds": self.folds,
            "repeats": self.repeats,
            "grouped_by_sample": self.grouped,
            "split_classes": list(self.split_classes),
            "per_class": self.per_class.to_dict("index"),
        }

    @property
    def _right(self) -> "pd.Series[bool]":
        return self.predictions["label"] == self.predictions["predicted"]


def cross_validate(
    labelled: Labelled, learner: Learner, folds: int | str = 5, repeats: int = 1
) -> Evaluation:
    """Cross-validate on objects that are already in memory. Equal seeds give equal folds."""
    rows = labelled.rows
    categories = partial(pd.Categorical.from_codes, dtype=pd.CategoricalDtype(list(rows.classes)))
    frames, kept_scores, kept_classes = [], [], []
    step = -(-len(rows.y) // CALIBRATION_ROWS)
    countdown = Countdown(repeats * (len(rows.y) if folds == "loo" else int(folds)))
    for repeat in range(repeats):
        division = make_folds(labelled, folds, learner.options.seed + repeat)
        best = np.empty_like(rows.y)
        for test in division:
            scores = held_out_scores(learner, rows, ~test, test)
            countdown.count()
            best[test] = scores.argmax(axis=1)
            if repeat == 0:
                kept_scores.append(scores[::step].copy())
                kept_classes.append(rows.y[test][::step])
        frames.append(
            labelled.objects[["source", "id"]].assign(
                label=categories(rows.y), predicted=categories(best), repeat=repeat, fold=division.fold
            )
        )
    split = tuple(rows.classes[k] for k in division.split_classes)
    held_out = np.concatenate(kept_scores), np.concatenate(kept_classes)
    predictions = pd.concat(frames, ignore_index=True)
    return Evaluation(learner.name, labelled, learner, folds, division.grouped, split, predictions, held_out)


def evaluate(
    data: Data,
    *,
    features: str | Sequence[str] | None = None,
    columns: Sequence[str] | None = None,
    model: str = DEFAULT_MODEL,
    stages: Stages | PathLike | None = None,
    folds: int | str = 5,
    repeats: int = 1,
    balanced: bool = False,
    seed: int = 0,
    labels: "UserTables | None" = None,
    classes: "UserTables | None" = None,
    folder_labels: bool | None = None,
    backend: str = "auto",
    progress: ProgressCallback | None = None,
) -> Evaluation:
    """Measure a model's accuracy by stratified cross-validation.

    Each sample stays within one fold if there are at least as many samples as folds, and copies of an image
    never cross folds. All that is fitted, transforms included, is fitted inside the folds.

    Parameters
    ----------
    data, features, columns, model, stages, balanced, seed, labels, classes, folder_labels, backend, progress
        As for `train`.
    folds : int or "loo"
        The number of folds, or "loo" to leave out one object at a time, whatever its sample.
    repeats : int
        How many times to make the folds afresh.

    Returns
    -------
    Evaluation
    """
    learner = make_learner(model, stages, balanced, seed, backend)
    if folds != "loo":
        if not str(folds).isdecimal() or int(folds) < 2:
            raise GpurqaError(f"folds={folds!r} must be loo or a whole number, 2 or more")
        folds = int(folds)
    check_whole("repeats", repeats, 1, MAX_REPEATS)
    if folds == "loo" and repeats > 1:
        raise GpurqaError(f"repeats={repeats} would give the same folds each time with folds=loo")
    features = features_for(learner, features, columns)
    labelled = load(data, features, columns, Annotations(labels, classes), folder_labels, backend, progress)
    if folds == "loo" and model == "mlp":
        log.warning(
            "Leaving one out trains mlp once for each object, which is slow; `folds=10` is far quicker."
        )
    result = cross_validate(labelled, validate(learner, labelled.rows), folds, repeats)
    if result.split_classes:
        log.warning(
            "These classes each lie in one sample, which was split, so their figures are optimistic: %s.",
            some(result.split_classes),
        )
    return result
