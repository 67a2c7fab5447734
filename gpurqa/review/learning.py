"""A quick model of the labels so far, which suggests a class for every other object."""

from typing import NamedTuple

import numpy as np

from gpurqa._core.arrays import Floats, Indices
from gpurqa._core.errors import GpurqaError
from gpurqa.classify import FitOptions, TrainingSet, method, softmax
from gpurqa.review.labels import NONE
from gpurqa.review.likeness import Likeness

MAX_TRAINING_ROWS = 4000
MIN_CLASS_ROWS = 2
MAX_ROWS_FOR_NETWORK = 100_000
"""For more objects than this, the model is a linear one, so that suggesting still takes seconds."""
_BLOCK_ROWS = 20_000


class Suggestions(NamedTuple):
    """A class for each object, or `NONE`, and the model's uncalibrated chance that it is right."""

    classes: Indices
    confidence: Floats


def learn(likeness: Likeness, labels: Indices) -> Suggestions:
    """Fit a model to the labelled objects, and apply it to all."""
    rows = _training_rows(np.where(likeness.is_known, labels, NONE))
    classes, targets = np.unique(labels[rows], return_inverse=True)
    if len(classes) < 2:
        raise GpurqaError(f"label at least {MIN_CLASS_ROWS} objects in each of two classes first")
    vectors = likeness.vectors
    names, columns = (tuple(map(str, each)) for each in (classes, range(vectors.shape[1])))
    model = method("mlp" if len(vectors) <= MAX_ROWS_FOR_NETWORK else "shrunk-lda")
    # People label whatever they come across first, so the sizes of the classes say little.
    arrays = model.fit(
        TrainingSet(vectors[rows].astype(np.float64), targets, names, columns), FitOptions(balanced=True)
    )
    arrays = {
        name: array.astype(np.float32) if array.dtype == np.float64 else array
        for name, array in arrays.items()
    }
    suggested, confidence = np.empty(len(vectors), np.int32), np.empty(len(vectors))
    for block in (slice(start, start + _BLOCK_ROWS) for start in range(0, len(vectors), _BLOCK_ROWS)):
        chances = softmax(model.scores(arrays, vectors[block]).astype(np.float64))
        suggested[block], confidence[block] = classes[chances.argmax(axis=1)], chances.max(axis=1)
    return Suggestions(
        np.where(likeness.is_known, suggested, NONE), np.where(likeness.is_known, confidence, np.nan)
    )


def _training_rows(labels: Indices) -> Indices:
    """Choose labelled objects at random, and thin only the large classes."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(labels != NONE))
    rows = rows[np.bincount(labels[rows])[labels[rows]] >= MIN_CLASS_ROWS] if len(rows) else rows
    rows = rows[np.argsort(labels[rows], kind="stable")]
    place_in_class = np.arange(len(rows)) - np.searchsorted(labels[rows], labels[rows])
    return rows[np.argsort(place_in_class, kind="stable")[:MAX_TRAINING_ROWS]]
