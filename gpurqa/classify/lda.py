"""Linear discriminant analysis as R's `MASS::lda` does it: the paper's method, on untransformed features."""

import os

import numpy as np
from numpy.typing import NDArray

from gpurqa._core.arrays import Array, to_host
from gpurqa._core.errors import GpurqaError
from gpurqa.classify.contract import Arrays, Fitting, Rows
from gpurqa.classify.numerics import class_means, degrees_of_freedom

TOLERANCE = 1e-4
"""Directions with less within-class deviation than this, in standardised columns, are collinear."""
ROUNDING = 1e-12
"""A column whose within-class deviation is below this share of its magnitude is constant."""
IMPORTANT = 0.1
"""An important feature's loading reaches this share of the largest with the same sign."""


def fit(rows: Rows, how: Fitting) -> Arrays:
    """Find the roots, each with unit pooled within-class variance and its largest loading positive."""
    freedom = degrees_of_freedom(rows.y)
    priors = how.priors(rows)
    means = class_means(rows.x, rows.y)
    centre = priors @ means
    residuals = rows.x - means[rows.y]
    deviation = np.sqrt(np.einsum("ij,ij->j", residuals, residuals) / freedom)

    # scikit-learn would blow up the rounding error of a constant column's mean to unit variance.
    varies = deviation > ROUNDING * np.abs(means).max(axis=0)
    if not varies.any():
        raise GpurqaError("no feature varies within any class, so there is no LDA; are the images copies?")
    standard = (rows.x[:, varies] - centre[varies]) / deviation[varies]
    scalings, trace = _solve(how.to_device(standard), how.to_device(rows.y), how.to_device(priors))

    roots = min(scalings.shape[1], len(trace))
    loadings = np.zeros((len(centre), roots))
    loadings[varies] = to_host(scalings)[:, :roots] / deviation[varies, None]
    loadings /= np.sqrt(np.square(residuals @ loadings).sum(axis=0) / freedom)
    loadings *= np.sign(loadings[np.abs(loadings).argmax(axis=0), np.arange(roots)])
    return {
        "centre": centre,
        "loadings": loadings,
        "proportion_of_trace": trace[:roots],
        "centroids": (means - centre) @ loadings,
        "log_priors": np.log(priors),
    }


def _solve(x: Array, y: Array, priors: Array) -> tuple[Array, NDArray[np.float64]]:
    """Run scikit-learn's LDA on the device that holds the arrays."""
    on_device = not isinstance(x, np.ndarray)
    if on_device:
        # scikit-learn refuses to dispatch without this. The SVD solver then calls nothing in SciPy, so
        # it does not matter if SciPy was imported first.
        os.environ["SCIPY_ARRAY_API"] = "1"
    from sklearn import config_context
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    # Classes with equal means have no trace to share out: 0 / 0, and no roots.
    with config_context(array_api_dispatch=on_device), np.errstate(invalid="ignore"):
        fitted = LinearDiscriminantAnalysis(solver="svd", priors=priors, tol=TOLERANCE).fit(x, y)
    return fitted.scalings_, to_host(fitted.explained_variance_ratio_)


def canonical_scores(arrays: Arrays, x: Array) -> Array:
    """Project rows of features on the roots."""
    return (x - arrays["centre"]) @ arrays["loadings"]


def scores(arrays: Arrays, x: Array) -> Array:
    """Give the log-posterior of each class, up to an offset for each row."""
    centroids = arrays["centroids"]
    offsets = arrays["log_priors"] - (centroids * centroids).sum(axis=1) / 2
    return canonical_scores(arrays, x) @ centroids.T + offsets


def important(loadings: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Mark the loadings that reach 10% of the largest on their side of their root."""
    side = np.where(loadings > 0, loadings.max(axis=0), loadings.min(axis=0))
    return np.asarray((loadings != 0) & (np.abs(loadings) / IMPORTANT >= np.abs(side)))
