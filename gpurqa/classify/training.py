"""Training a model, with its confidence and its limit of novelty set on held-out objects."""

import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gpurqa._core import backends
from gpurqa._core.errors import GpurqaError, check_whole
from gpurqa.classify import confidence, modelfile, novelty
from gpurqa.classify.contract import DEFAULT_MODEL, Fitting, Rows, method
from gpurqa.classify.folds import Pace, deal, held_out_scores
from gpurqa.classify.labelled import Data, File, Labelled, gather
from gpurqa.classify.model import Model
from gpurqa.classify.staged_plan import Stages, as_stages
from gpurqa.pipeline.summary import Progress

FOLDS = 5
HELD_OUT_ROWS = 4000
"""Folds are held out one by one until this many objects have been. Each costs a fit."""
MOST_ROWS = 200_000
"""The fits for calibration see at most about this many objects."""
LDA_OBJECTS = 3
"""With fewer objects than this for each feature, the covariance of `lda` is nearly singular."""

log = logging.getLogger("gpurqa")

Split = tuple[NDArray[np.bool_], NDArray[np.bool_]]


def fitting(balanced: bool, seed: int, backend: str) -> Fitting:
    """Check the options that `train` and `evaluate` share."""
    check_whole("seed", seed, 0)
    return Fitting(bool(balanced), int(seed), backends.resolve(backend))


def with_stages(
    how: Fitting,
    model: str,
    stages: Stages | File | None,
    features: str | Sequence[str] | None,
    columns: Sequence[str] | None,
) -> tuple[Fitting, str | Sequence[str] | None]:
    """Add `stages` to a fitting. The features default to the sets that the stages name."""
    if stages is None:
        return how, features
    if model != "staged":
        raise GpurqaError(f"stages are for --model staged, and the model is {model}")
    stages = as_stages(stages)
    if features is None and columns is None:
        features = stages.sets() or None
    return replace(how, stages=stages), features


def warn_if_singular(rows: Rows, model: str) -> None:
    """Say why `lda` will do badly on these rows, if it will, and what to use."""
    if model == "lda" and len(rows.y) - len(rows.classes) < LDA_OBJECTS * len(rows.columns):
        log.warning(
            "%s objects are too few for lda to estimate the covariance of %d features, so it will fit noise. "
            "Use --model shrunk-lda, or fewer features (the paper's method is --features paper).",
            f"{len(rows.y):,}",
            len(rows.columns),
        )


def _splits(labelled: Labelled, seed: int) -> list[Split]:
    """Choose the (train, test) rows for calibration."""
    y = labelled.rows.y
    sample = np.random.default_rng(seed).random(len(y)) < MOST_ROWS / len(y)
    splits: list[Split] = []
    for test in deal(y, labelled.samples, min(FOLDS, len(y)), seed):
        if (test & sample).any() and sum(held.sum() for _, held in splits) < HELD_OUT_ROWS:
            splits.append((~test & sample, test & sample))
    return splits


def fit_model(
    labelled: Labelled,
    name: str,
    how: Fitting,
    held_out: tuple[NDArray[np.float32], NDArray[np.intp]] | None = None,
) -> Model:
    """Fit a model to all rows. `held_out` gives out-of-fold scores and their classes, if some are at hand."""
    rows = labelled.rows
    splits = _splits(labelled, how.seed)
    if held_out is None:
        pace, scores = Pace(len(splits) + 1), []
        for split in splits:
            scores.append(held_out_scores(method(name), rows, *split, how))
            pace.count()
        held_out = np.concatenate(scores), np.concatenate([rows.y[test] for _, test in splits])
    return Model(
        name=name,
        classes=rows.classes,
        counts=tuple(rows.counts.tolist()),
        features=labelled.features,
        columns=rows.columns,
        balanced=how.balanced,
        seed=how.seed,
        record=labelled.record,
        pixel_size_um=labelled.pixel_size_um,
        arrays=method(name).fit(rows, how),
        calibration=confidence.fit(*held_out),
        novelty=novelty.fit(rows, splits),
    )


def train(
    data: Data,
    output: str | os.PathLike[str] | None = None,
    *,
    features: str | Sequence[str] | None = None,
    columns: Sequence[str] | None = None,
    model: str = DEFAULT_MODEL,
    stages: Stages | File | None = None,
    balanced: bool = False,
    seed: int = 0,
    labels: File | None = None,
    classes: File | None = None,
    pixel_size: float | None = None,
    backend: str = "auto",
    overwrite: bool = False,
    progress: Callable[[Progress], None] | None = None,
) -> Model:
    """Train a classifier on labelled objects.

    Parameters
    ----------
    data : path, DataFrame or source
        A feature table, or anything that `extract` takes, which is then measured with default settings.
    output : path, optional
        Where to write the model file.
    features : str or list of str, optional
        Feature sets. By default, those of the default sets that the table has.
    columns : list of str, optional
        Numeric columns of a table, to use in place of feature sets.
    model : {"mlp", "svm", "shrunk-lda", "lda", "staged"}
    stages : "paper", path or Stages, optional
        The groups and features of `staged`. By default it finds them.
    balanced : bool
        Give every class the same prior, in place of its share of the training objects.
    seed : int
        The same seed and rows give the same model on the same machine.
    labels, classes : path, optional
        A table of ids and their classes, and one that renames or merges classes, as for `extract`.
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
    method(model)
    how, features = with_stages(fitting(balanced, seed, backend), model, stages, features, columns)
    if output is not None:
        modelfile.check_writable(output, overwrite)
    labelled = gather(data, features, columns, labels, classes, backend, progress, pixel_size)
    warn_if_singular(labelled.rows, model)
    trained = fit_model(labelled, model, how.settle(labelled.rows))
    if output is not None:
        trained.save(output, overwrite=overwrite)
    return trained
