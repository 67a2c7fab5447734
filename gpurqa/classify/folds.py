"""Dividing objects into folds, and scoring each fold by a model that never saw it."""

import logging
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import timedelta
from numbers import Integral
from time import monotonic

import numpy as np
from numpy.typing import NDArray

from gpurqa._core.arrays import Array
from gpurqa._core.errors import GpurqaError
from gpurqa.classify.contract import Learner, TrainingSet, method
from gpurqa.classify.data import Labelled
from gpurqa.classify.models.numerics import ABSENT, in_blocks
from gpurqa.classify.models.rows import some_rows

MAX_FOLDS = 5000
"""Each fold is a fit, so this is also the most objects for leave-one-out."""
LOG_SECONDS = 10
"""The least time between reports of progress."""

log = logging.getLogger("gpurqa")


@dataclass(frozen=True)
class Folds:
    """One division of the objects."""

    fold: NDArray[np.intp]
    """Each object's fold."""
    grouped: bool
    """Whether samples were kept whole."""
    split_classes: tuple[int, ...] = ()
    """The classes that lie in one sample, whose objects were placed singly although `grouped`."""

    def __iter__(self) -> Iterator[NDArray[np.bool_]]:
        return (self.fold == fold for fold in np.unique(self.fold))


class Countdown:
    """Logs how far a long series of fits has come, and how long the rest will take."""

    def __init__(self, fits: int) -> None:
        self._fits, self._done = fits, 0
        self._start = self._last = monotonic()

    def count(self) -> None:
        """Note that a fit has ended."""
        self._done += 1
        if (now := monotonic()) - self._last >= LOG_SECONDS and self._done < self._fits:
            left = timedelta(seconds=round((now - self._start) * (self._fits / self._done - 1)))
            log.info("%s of %s fits done, about %s to go", f"{self._done:,}", f"{self._fits:,}", left)
            self._last = now


def make_folds(labelled: Labelled, folds: int | str, seed: int) -> Folds:
    """Make stratified folds, in which objects that may be copies of each other stay together."""
    _, first, image = np.unique(labelled.images, return_index=True, return_inverse=True)
    made = stratify(labelled.rows.y[first], labelled.samples[first], folds, seed)
    return replace(made, fold=np.unique(made.fold, return_inverse=True)[1][image])


def stratify(y: NDArray[np.intp], samples: NDArray[np.intp], folds: int | str, seed: int) -> Folds:
    """Make stratified folds, which keep samples whole if there are as many samples as folds.

    `samples` numbers each object's sample, with -1 for none. A class that lies in one sample could never
    be both learned and tested, so its objects are placed singly, like those with no sample.
    """
    count = len(y) if folds == "loo" else folds
    if not isinstance(count, Integral) or not 2 <= int(count) <= len(y):
        raise GpurqaError(f"folds={folds!r} must be loo or a whole number from 2 to the {len(y):,} objects")
    count = int(count)
    if count > MAX_FOLDS:
        raise GpurqaError(
            f"folds={folds!r} needs {count:,} fits and the limit is {MAX_FOLDS:,}; give `folds=10`"
        )
    if folds == "loo":
        return Folds(np.arange(count), grouped=False)

    order = np.lexsort((np.random.default_rng(seed).random(len(y)), y))
    fold = np.empty_like(y)
    fold[order] = np.arange(len(y)) % count

    places = np.bincount(np.unique(y * (samples.max() + 2) + samples + 1) // (samples.max() + 2))
    whole = (samples >= 0) & (places[y] > 1)
    if len(np.unique(samples[whole])) < count or np.bincount(y[whole]).max() < count:
        return Folds(fold, grouped=False)

    from sklearn.model_selection import StratifiedGroupKFold

    # Renumbering the samples breaks the splitter's ties at random.
    groups = np.random.default_rng(seed).permutation(samples.max() + 1)[samples[whole]]
    members = np.flatnonzero(whole)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        for number, (_, test) in enumerate(StratifiedGroupKFold(count).split(members, y[whole], groups)):
            fold[members[test]] = number
    return Folds(fold, True, tuple(np.unique(y[(samples >= 0) & ~whole]).tolist()))


def held_out_scores(
    learner: Learner, rows: TrainingSet, train: NDArray[np.bool_], test: NDArray[np.bool_]
) -> NDArray[np.float32]:
    """Fit on some rows and score others, with 0 for each row's best class."""
    training, kept = rows.take(train)
    scores = np.full((np.count_nonzero(test), len(rows.classes)), ABSENT, dtype=np.float32)
    if len(kept) == 1:
        scores[:, kept] = 0
        return scores
    arrays = learner.fit(training)

    def below_best(x: Array) -> Array:
        found = method(learner.name).scores(arrays, x)
        return np.maximum(found - found.max(axis=1, keepdims=True), ABSENT).astype(np.float32)

    scores[:, kept] = in_blocks(below_best, some_rows(rows.x, test))
    return scores
