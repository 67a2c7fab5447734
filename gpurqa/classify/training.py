"""Training a model, with its confidence and its limit of novelty set on held-out objects."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gpurqa._core.arrays import Flags, Indices
from gpurqa._core.backends import Backends
from gpurqa._core.errors import GpurqaError, check_whole
from gpurqa._core.outputs import Kind, PathLike, check_output
from gpurqa.classify import calibration, novelty, probabilities
from gpurqa.classify.contract import DEFAULT_MODEL, FitOptions, Learner, TrainingSet, method
from gpurqa.classify.data import Features, Labelled, load
from gpurqa.classify.folds import Countdown, held_out_scores, make_folds
from gpurqa.classify.model import Model
from gpurqa.classify.stages import Stages, as_stages
from gpurqa.pipeline import Data, ProgressCallback
from gpurqa.table import Annotations, UserTables

FOLDS = 5
HELD_OUT_ROWS = 4000
"""Folds are held out one by one until this many objects have been. Each costs a fit."""
MAX_ROWS = 200_000
"""The fits for calibration see at most about this many objects."""
LDA_OBJECTS = 3
"""With fewer objects than this for each feature, the covariance of `lda` is nearly singular."""

log = logging.getLogger("gpurqa")

Split = tuple[Flags, Flags]
HeldOut = tuple[NDArray[np.float32], Indices]
"""Out-of-fold scores, and their objects' classes."""


def make_learner(
    model: str, stages: Stages | PathLike | None, balanced: bool, seed: int, backend: str
) -> Learner:
    """Check the options that `train` and `evaluate` share."""
    method(model)
    check_whole("seed", seed, 0)
    if stages is not None and model != "staged":
        raise GpurqaError(f"stages are for `model='staged'`, and the model is {model}")
    options = FitOptions(bool(balanced), int(seed), stages=None if stages is None else as_stages(stages))
    return Learner(model, options, Backends(backend).check())


def features_for(learner: Learner, features: Features, columns: Sequence[str] | None) -> Features:
    """Give the feature sets that were asked for. They default to those that the stages name."""
    stages = learner.options.stages
    return (stages.sets() or None) if stages and features is None and columns is None else features


def validate(learner: Learner, rows: TrainingSet) -> Learner:
    """Check a learner against all the labelled rows, before any fold leaves a class out."""
    if learner.name == "lda" and len(rows.y) - len(rows.classes) < LDA_OBJECTS * len(rows.columns):
        log.warning(
            "%s objects are too few for lda to estimate the covariance of %d features, so it will fit noise. "
            "Give `model='shrunk-lda'`, or fewer features (the paper's method is `features='paper'`).",
            f"{len(rows.y):,}",
            len(rows.columns),
        )
    stages = learner.options.stages and learner.options.stages.validate(rows.classes, rows.columns)
    return replace(learner, options=replace(learner.options, stages=stages))


def _splits(labelled: Labelled, seed: int) -> list[Split]:
    """Choose the (train, test) rows for calibration."""
    y = labelled.rows.y
    sample = np.random.default_rng(seed).random(len(y)) < MAX_ROWS / len(y)
    splits: list[Split] = []
    for test in make_folds(labelled, min(FOLDS, len(np.unique(labelled.images))), seed):
        if (test & sample).any() and sum(held.sum() for _, held in splits) < HELD_OUT_ROWS:
            splits.append((~test & sample, test & sample))
    return splits


def fit_model(labelled: Labelled, learner: Learner, held_out: HeldOut | None = None) -> Model:
    """Fit a model to all rows. Without `held_out`, further fits give the scores to calibrate it on."""
    rows = labelled.rows
    splits = _splits(labelled, learner.options.seed)
    if held_out is None:
        countdown, scores = Countdown(len(splits) + 1), []
        for split in splits:
            scores.append(held_out_scores(learner, rows, *split))
            countdown.count()
        held_out = np.concatenate(scores), np.concatenate([rows.y[test] for _, test in splits])
    curve = calibration.fit(*held_out)
    regression = probabilities.fit(*held_out, curve["sharpness"], learner.options.priors(rows))
    return Model(
        name=learner.name,
        classes=rows.classes,
        counts=tuple(rows.counts.tolist()),
        features=labelled.features,
        columns=rows.columns,
        balanced=learner.options.balanced,
        seed=learner.options.seed,
        record=labelled.record,
        pixel_size_um=labelled.pixel_size_um,
        arrays=learner.fit(rows),
        calibration={**curve, **regression},
        novelty=novelty.fit(rows, splits, held_out, curve["sharpness"]),
    )


def train(
    data: Data,
    output: PathLike | None = None,
    *,
    features: str | Sequence[str] | None = None,
    columns: Sequence[str] | None = None,
    model: str = DEFAULT_MODEL,
    stages: Stages | PathLike | None = None,
    balanced: bool = False,
    seed: int = 0,
    labels: "UserTables | None" = None,
    classes: "UserTables | None" = None,
    folder_labels: bool | None = None,
    pixel_size: float | None = None,
    backend: str = "auto",
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
) -> Model:
    """Train a classifier on labelled objects.

    Parameters
    ----------
    data : path, DataFrame, source, or a list of them
        Feature tables that were measured alike, and anything that `extract` takes. Images are measured with
        the tables' settings, or else with the defaults.
    output : path, optional
        Where to write the model file.
    features : str or list of str, optional
        Feature sets. By default, those of the default sets that the table has, and `deep` if it has that.
    columns : list of str, optional
        Numeric columns of a table, to use in place of feature sets.
    model : {"mlp", "svm", "shrunk-lda", "lda", "staged"}
    stages : "paper", path or Stages, optional
        The groups and features of `staged`. By default it finds them.
    balanced : bool
        Give every class the same prior, in place of its share of the training objects.
    seed : int
        The same seed and rows give the same model on the same machine.
    labels, classes : path, DataFrame, dict, or a list of them, optional
        Tables of ids and their classes, and tables that rename or merge classes, as for `extract`.
    folder_labels : bool, optional
        Whether an object with no validated label has its folder's name as its class. By default it has,
        unless there are `labels` and none of their classes is that folder or one beside it.
    pixel_size : float, optional
        Of the images, in µm, as for `extract`. The model then refuses other magnifications.
    backend : {"auto", "cuda", "cpu", "numpy"}
    overwrite : bool
        Replace `output` if it exists.
    progress : callable, optional
        Called as images are measured, as for `extract`.

    Returns
    -------
    Model
    """
    learner = make_learner(model, stages, balanced, seed, backend)
    if output is not None:
        check_output(output, Kind.MODEL, overwrite)
    annotations = Annotations(labels, classes, pixel_size=pixel_size)
    features = features_for(learner, features, columns)
    labelled = load(data, features, columns, annotations, folder_labels, backend, progress)
    trained = fit_model(labelled, validate(learner, labelled.rows))
    if output is not None:
        trained.save(output, overwrite=overwrite)
    return trained
