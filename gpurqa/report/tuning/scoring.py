"""Nested cross-validation of the paper's LDA, cheap enough to run for every setting of a sweep.

An LDA needs only each class's count and sum, and the rows' Gram matrix. These are taken once for each fold
and added up for each training set, and a combination of features reads its own columns of them.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpurqa.classify.folds import ABSENT
from gpurqa.classify.lda import ROUNDING, TOLERANCE
from gpurqa.classify.numerics import BLOCK_ROWS

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]


class FoldedLDA:
    """The sufficient statistics of some rows, fold by fold.

    Parameters
    ----------
    x, y, fold : array
        Each object's features, class and fold. Rows with NaN are never learned from, and never right.
    """

    def __init__(self, x: Floats, y: Indices, fold: Indices) -> None:
        self.folds, classes = int(fold.max()) + 1, int(y.max()) + 1
        usable = np.flatnonzero(np.isfinite(x).all(axis=1))
        usable = usable[np.argsort(fold[usable], kind="stable")]
        x, y, fold = x[usable], y[usable], fold[usable]
        # Sums are taken about the classes' means, or their squares would lose the scatter to rounding.
        self._origins = _sums(x, y, classes) / np.maximum(np.bincount(y, minlength=classes), 1)[:, None]
        self._centre = self._origins.mean(axis=0)
        edges = np.searchsorted(fold, np.arange(1, self.folds))
        self._x, self._y = np.split(x - self._centre, edges), np.split(y, edges)
        residuals = np.split(x - self._origins[y], edges)
        self._counts = np.array([np.bincount(each, minlength=classes) for each in self._y])
        self._sums = np.array([_sums(*each, classes) for each in zip(residuals, self._y, strict=True)])
        self._grams = np.array([each.T @ each for each in residuals])

    def hits(self, choices: Sequence[list[int]], mapper: Callable[..., Iterable[Any]] = map) -> Indices:
        """Count right answers, for each choice of columns.

        Returns
        -------
        array of shape (choices, folds, folds)
            At [c, i, j], those in fold j from an LDA that saw neither fold i nor fold j. The diagonal is
            plain cross-validation, and the rest of row i is a cross-validation that never met fold i.
        """
        hits = np.zeros((len(choices), self.folds, self.folds), np.intp)

        def count(pair: tuple[int, int]) -> None:
            for choice, columns in enumerate(choices):
                model = self._fit(pair, columns)
                for unseen, tested in {pair, pair[::-1]}:
                    right = self._predict(tested, columns, *model) == self._y[tested]
                    hits[choice, unseen, tested] = np.count_nonzero(right)

        list(mapper(count, combinations_with_replacement(range(self.folds), 2)))
        return hits

    def _fit(self, unseen: tuple[int, int], columns: list[int]) -> tuple[Floats, Floats]:
        """Give the weights and offsets of the classes' scores. The cut-offs are those of `classify.lda`."""
        seen = [fold for fold in range(self.folds) if fold not in unseen]
        counts, sums = self._counts[seen].sum(axis=0), self._sums[seen].sum(axis=0)[:, columns]
        gram = self._grams[seen].sum(axis=0)[np.ix_(columns, columns)]
        known = counts > 0
        shifts = sums / np.maximum(counts, 1)[:, None]
        means = self._origins[:, columns] + shifts
        scatter = gram - sums.T @ shifts
        freedom = max(counts.sum() - known.sum(), 1)
        squares = scatter.diagonal()
        floor = freedom * np.square(ROUNDING * np.abs(means[known]).max(axis=0, initial=0))
        varies = squares > np.maximum(floor, ROUNDING * gram.diagonal())
        scale = varies / np.sqrt(np.where(varies, squares, 1))
        variances, axes = np.linalg.eigh(scatter * scale * scale[:, None])
        kept = variances > TOLERANCE**2
        whitening = axes[:, kept] * scale[:, None] * np.sqrt(freedom / variances[kept])
        centroids = (means - self._centre[columns]) @ whitening
        offsets = np.log(np.maximum(counts, 1)) - np.square(centroids).sum(axis=1) / 2
        return whitening @ centroids.T, np.where(known, offsets, ABSENT)

    def _predict(self, fold: int, columns: list[int], weights: Floats, offsets: Floats) -> Indices:
        x = self._x[fold]
        best = np.empty(len(x), np.intp)
        for start in range(0, len(x), BLOCK_ROWS):
            scores = x[start : start + BLOCK_ROWS, columns] @ weights
            scores += offsets
            scores.argmax(axis=1, out=best[start : start + BLOCK_ROWS])
        return best


def _sums(x: Floats, y: Indices, classes: int) -> Floats:
    return np.stack([np.bincount(y, column, classes) for column in x.T], axis=1).astype(np.float64)


def choose(hits: Indices) -> tuple[int, Indices]:
    """Choose among settings, given `FoldedLDA.hits` for each.

    Returns
    -------
    int
        The setting with the best cross-validated accuracy. The first wins a tie.
    array
        The right answers in each fold, at the setting that the other folds chose without it.
    """
    outer = hits.diagonal(axis1=1, axis2=2)
    chosen = (hits.sum(axis=2) - outer).argmax(axis=0)
    return int(outer.sum(axis=1).argmax()), outer[chosen, np.arange(len(chosen))]
