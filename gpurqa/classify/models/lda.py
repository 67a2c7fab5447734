"""Linear discriminant analysis as R's `MASS::lda` does it: the paper's method, on untransformed features.

An LDA needs only each class's count and mean, and the pooled scatter about those means.
"""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np

from gpurqa._core.arrays import Array, Flags, Floats, Indices, to_host
from gpurqa._core.backends import Backend
from gpurqa._core.errors import GpurqaError
from gpurqa.classify.contract import Arrays, FitOptions, TrainingSet, to_device
from gpurqa.classify.models.numerics import ABSENT, class_sums, degrees_of_freedom, in_blocks
from gpurqa.classify.models.rows import class_means, spans

TOLERANCE = 1e-4
"""Directions with less within-class deviation than this, in standardised columns, are collinear."""
ROUNDING = 1e-12
"""A column whose within-class deviation is below this share of its magnitude is constant."""
IMPORTANT = 0.1
"""An important feature's loading reaches this share of the largest with the same sign."""


class NoVariation(GpurqaError):
    """Every feature is constant within every class."""

    def __init__(self) -> None:
        super().__init__("no feature varies within any class, so there is no LDA; are the images copies?")


def varying(covariance: Floats, means: Floats) -> Flags:
    """Mark the columns that vary within classes by more than rounding."""
    return np.asarray(covariance.diagonal() > np.square(ROUNDING * np.abs(means).max(axis=0, initial=0)))


def whitening(covariance: Floats, means: Floats) -> Floats:
    """Give the matrix that makes classes round. It has no column for a constant or a collinear direction."""
    varies = varying(covariance, means)
    scale = varies / np.sqrt(np.where(varies, covariance.diagonal(), 1))
    variances, axes = np.linalg.eigh(covariance * scale * scale[:, None])
    kept = variances > TOLERANCE**2
    return np.asarray(axes[:, kept] * scale[:, None] / np.sqrt(variances[kept]))


def discriminant(sphering: Floats, means: Floats) -> tuple[Floats, Floats]:
    """Give the weights and offsets of each class's Gaussian log-likelihood."""
    centroids = means @ sphering
    return sphering @ centroids.T, -np.square(centroids).sum(axis=1) / 2


def within_scatter(rows: TrainingSet, means: Floats, backend: Backend = "cpu") -> Floats:
    """Give the sums of squares and products of the rows about their classes' means."""
    scatter = np.zeros((means.shape[1], means.shape[1]))
    for span in spans(rows.x):
        x, y, centroids = (to_device(array, backend) for array in (rows.x[span], rows.y[span], means))
        residuals = x - centroids[y]
        scatter += to_host(residuals.T @ residuals)
    return scatter


def fit(rows: TrainingSet, options: FitOptions) -> Arrays:
    """Find the roots, each with unit pooled within-class variance and its largest loading positive."""
    priors, means = options.priors(rows), class_means(rows.x, rows.y)
    sphering = whitening(within_scatter(rows, means, options.backend) / degrees_of_freedom(rows.y), means)
    if not sphering.size:
        raise NoVariation
    centre = priors @ means
    weighted = np.sqrt(priors)[:, None] * (means - centre) @ sphering
    _, spreads, directions = np.linalg.svd(weighted, full_matrices=False)
    roots = min(int(np.count_nonzero(spreads > TOLERANCE * spreads[0])), len(means) - 1)
    loadings = sphering @ directions[:roots].T
    loadings *= np.sign(loadings[np.abs(loadings).argmax(axis=0), np.arange(roots)])
    return {
        "centre": centre,
        "loadings": loadings,
        "proportion_of_trace": np.square(spreads[:roots]) / np.square(spreads).sum(),
        "centroids": (means - centre) @ loadings,
        "log_priors": np.log(priors),
    }


def canonical_scores(arrays: Arrays, x: Array) -> Array:
    """Project rows of features on the roots."""
    return (x - arrays["centre"]) @ arrays["loadings"]


def scores(arrays: Arrays, x: Array) -> Array:
    """Give the log-posterior of each class, up to an offset for each row."""
    centroids = arrays["centroids"]
    offsets = arrays["log_priors"] - (centroids * centroids).sum(axis=1) / 2
    return canonical_scores(arrays, x) @ centroids.T + offsets


def important(loadings: Floats) -> Flags:
    """Mark the loadings that reach 10% of the largest on their side of their root."""
    side = np.where(loadings > 0, loadings.max(axis=0), loadings.min(axis=0))
    return np.asarray((loadings != 0) & (np.abs(loadings) / IMPORTANT >= np.abs(side)))


class FoldedLDA:
    """Nested cross-validation that is cheap enough for every setting of a sweep.

    Sums are taken once for each fold, and added up for each training set.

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
        self._origins = class_sums(x, y, classes) / np.maximum(np.bincount(y, minlength=classes), 1)[:, None]
        self._centre = self._origins.mean(axis=0)
        edges = np.searchsorted(fold, np.arange(1, self.folds))
        self._x, self._y = np.split(x - self._centre, edges), np.split(y, edges)
        residuals = np.split(x - self._origins[y], edges)
        self._counts = np.array([np.bincount(each, minlength=classes) for each in self._y])
        self._sums = np.array([class_sums(*each, classes) for each in zip(residuals, self._y, strict=True)])
        self._grams = np.array([each.T @ each for each in residuals])

    def hits(self, columns: Sequence[int]) -> Indices:
        """Count the right answers that some columns give.

        Returns
        -------
        array of shape (folds, folds)
            At [i, j], those in fold j from an LDA that saw neither fold i nor fold j. The diagonal is plain
            cross-validation, and the rest of row i is a cross-validation that never met fold i.
        """
        hits = np.zeros((self.folds, self.folds), np.intp)
        for pair in combinations_with_replacement(range(self.folds), 2):
            weights, offsets = self._fit(pair, list(columns))
            for unseen, tested in {pair, pair[::-1]}:
                best = _best_classes(self._x[tested][:, columns], weights, offsets)
                hits[unseen, tested] = np.count_nonzero(best == self._y[tested])
        return hits

    def _fit(self, unseen: tuple[int, int], columns: list[int]) -> tuple[Floats, Floats]:
        seen = [fold for fold in range(self.folds) if fold not in unseen]
        counts, sums = self._counts[seen].sum(axis=0), self._sums[seen].sum(axis=0)[:, columns]
        gram = self._grams[seen].sum(axis=0)[np.ix_(columns, columns)]
        known = counts > 0
        shifts = sums / np.maximum(counts, 1)[:, None]
        means = self._origins[:, columns] + shifts
        scatter = gram - sums.T @ shifts
        scatter *= scatter.diagonal() > ROUNDING * gram.diagonal()  # Less is only what that subtraction left.
        sphering = whitening(scatter / max(counts.sum() - known.sum(), 1), means[known])
        weights, offsets = discriminant(sphering, means - self._centre[columns])
        return weights, np.where(known, offsets + np.log(np.maximum(counts, 1)), ABSENT)


def _best_classes(x: Floats, weights: Floats, offsets: Floats) -> Indices:
    return np.asarray(in_blocks(lambda block: (block @ weights + offsets).argmax(axis=1), x))
