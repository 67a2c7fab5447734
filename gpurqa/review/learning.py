"""A quick model of the labels so far, which suggests a class for every other object."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from gpurqa._core.arrays import Array, Floats, Indices
from gpurqa._core.errors import GpurqaError
from gpurqa.classify import FitOptions, TrainingSet, method, softmax
from gpurqa.review.labels import NONE
from gpurqa.review.likeness import Likeness, Vectors

MAX_TRAINING_ROWS = 4000
MIN_CLASS_ROWS = 2
MIN_LABELS_FOR_NETWORK, MAX_ROWS_FOR_NETWORK = 500, 100_000
"""A linear model is better with fewer labels, and keeps the wait to seconds with more objects."""
_LINEAR_FREEDOM = 0.1
_BLOCK_ROWS = 20_000

Scorer = Callable[[Vectors], Array]
"""Gives each class's log-probability for some objects, up to an offset."""


class Suggestions(NamedTuple):
    """A class for each object, or `NONE`, and the model's uncalibrated chance that it is right."""

    classes: Indices
    confidence: Floats


def learn(likeness: Likeness, labels: Indices) -> Suggestions:
    """Fit a model to the labelled objects, and apply it to all.

    People label whatever they come across first, so every class is taken to be equally likely.
    """
    rows = _training_rows(np.where(likeness.is_known, labels, NONE))
    classes, targets = np.unique(labels[rows], return_inverse=True)
    if len(classes) < 2:
        raise GpurqaError(f"label at least {MIN_CLASS_ROWS} objects in each of two classes first")
    vectors = likeness.vectors
    uses_network = len(rows) >= MIN_LABELS_FOR_NETWORK and len(vectors) <= MAX_ROWS_FOR_NETWORK
    score = (_network if uses_network else _linear)(vectors[rows], targets)
    suggested, confidence = np.empty(len(vectors), np.int32), np.empty(len(vectors))
    for block in (slice(start, start + _BLOCK_ROWS) for start in range(0, len(vectors), _BLOCK_ROWS)):
        chances = softmax(score(vectors[block]).astype(np.float64))
        suggested[block], confidence[block] = classes[chances.argmax(axis=1)], chances.max(axis=1)
    return Suggestions(
        np.where(likeness.is_known, suggested, NONE), np.where(likeness.is_known, confidence, np.nan)
    )


def _network(vectors: Vectors, targets: Indices) -> Scorer:
    classes, columns = (tuple(map(str, range(count))) for count in (targets.max() + 1, vectors.shape[1]))
    rows = TrainingSet(vectors.astype(np.float64), targets, classes, columns)
    return partial(method("mlp").scores, method("mlp").fit(rows, FitOptions(balanced=True)))


def _linear(vectors: Vectors, targets: Indices) -> Scorer:
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(C=_LINEAR_FREEDOM, class_weight="balanced", max_iter=500).fit(vectors, targets)
    weights, offsets = model.coef_.T.astype(np.float32), model.intercept_.astype(np.float32)
    if len(offsets) == 1:  # Of two classes, only the second has a score.
        weights, offsets = np.pad(weights, ((0, 0), (1, 0))), np.pad(offsets, (1, 0))
    return lambda others: others @ weights + offsets


def _training_rows(labels: Indices) -> Indices:
    """Choose labelled objects at random, and thin only the large classes."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(labels != NONE))
    rows = rows[np.bincount(labels[rows])[labels[rows]] >= MIN_CLASS_ROWS] if len(rows) else rows
    rows = rows[np.argsort(labels[rows], kind="stable")]
    place_in_class = np.arange(len(rows)) - np.searchsorted(labels[rows], labels[rows])
    return rows[np.argsort(place_in_class, kind="stable")[:MAX_TRAINING_ROWS]]
