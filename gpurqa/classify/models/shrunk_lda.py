"""LDA on transformed features, with the within-class correlation shrunk towards the identity.

The other models, and the test for novelty, work in metrics that follow from the same scatter.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from gpurqa._core.arrays import Array
from gpurqa._core.errors import GpurqaError
from gpurqa.classify.contract import Arrays, FitOptions, TrainingSet
from gpurqa.classify.models import lda, steadiness, transform
from gpurqa.classify.models.numerics import degrees_of_freedom
from gpurqa.classify.models.rows import class_means, transformed

SAMPLE_ROWS = 50_000
"""The most rows behind the within-class covariance."""
MIN_SHRINKAGE = 1e-3
MIN_DEVIATION = 0.02
"""A floor on a column's within-class deviation, as a share of its whole deviation."""
LAMP = 1.1
"""How much stronger the light of another image is taken to be."""
CHANGED_ROWS, CHANGE_WEIGHT = 4000, 8.0
"""Light and noise are tried on this many rows, and the covariance of what they change has this weight."""


class Scatter:
    """The transform fitted to some rows, with their class means and pooled within-class correlation.

    Attributes
    ----------
    transform : dict of arrays
        What `transform.apply` takes.
    z : array or LazyRows
        The transformed rows.
    means : array
        A row for each class.
    shrinkage : float
        Ledoit and Wolf's estimate of how far to shrink the correlation towards the identity.
    """

    def __init__(self, rows: TrainingSet) -> None:
        from sklearn.covariance import ledoit_wolf_shrinkage

        correction = len(rows.y) / degrees_of_freedom(rows.y)
        self.transform = transform.fit(rows.x, rows.y)
        if not self.transform["transform_gain"].any():
            raise GpurqaError("every feature is constant, so nothing tells the classes apart")
        self.z = transformed(partial(transform.apply, self.transform), rows.x)
        self.means = class_means(self.z, rows.y)

        sample = slice(None, None, -(-len(rows.y) // SAMPLE_ROWS))
        residuals = (self.z[sample] - self.means[rows.y[sample]]) * np.sqrt(correction)
        self._deviation = np.maximum(np.sqrt(np.square(residuals).mean(axis=0)), MIN_DEVIATION)
        residuals /= self._deviation
        self.shrinkage = float(ledoit_wolf_shrinkage(residuals, assume_centered=True))
        self._correlation = residuals.T @ residuals / len(residuals)
        self._unseen = np.zeros(self._correlation.shape)

    def allow_for_other_images(self, rows: TrainingSet) -> None:
        """Widen the classes by what the rows do not show: how other images of their objects would differ."""
        sample = slice(None, None, -(-len(rows.y) // CHANGED_ROWS))
        x, z, resolutions = rows.x[sample], self.z[sample], steadiness.resolutions(rows.columns)
        brighter, higher, lower = (
            (transform.apply(self.transform, changed) - z) / self._deviation
            for changed in (
                x * LAMP ** steadiness.powers_of_light(rows.columns),
                x + resolutions,
                x - resolutions,
            )
        )
        # Light moves its columns together, and noise moves each alone.
        fading = steadiness.faintness(rows.columns, x)
        noise = fading * (higher * higher + lower * lower).mean(axis=0) / 2
        self._unseen = CHANGE_WEIGHT * (brighter.T @ brighter / len(x) + np.diag(noise))
        self._unseen += np.diag(steadiness.unsteadiness(rows.columns, fading))

    def whitening(self, least: float = MIN_SHRINKAGE) -> NDArray[np.float64]:
        """Give the matrix that makes classes round, under a shrinkage of `least` or more.

        It is the symmetric root, so each column that it gives stays close to one feature.
        """
        shrinkage = max(self.shrinkage, least)
        variances, axes = np.linalg.eigh((1 - shrinkage) * self._correlation + self._unseen)
        return np.asarray((axes / np.sqrt(variances + shrinkage)) @ axes.T / self._deviation[:, None])

    def stretched(
        self, least: float, stretch: Callable[[NDArray[np.float64]], NDArray[np.float64]]
    ) -> NDArray[np.float64]:
        """Give a whitening in which a direction with between-class deviation s is 1 + stretch(s) long."""
        whitening = self.whitening(least)
        centroids = (self.means - self.means.mean(axis=0)) @ whitening
        _, between, directions = np.linalg.svd(centroids / np.sqrt(len(centroids)), full_matrices=False)
        return np.asarray(whitening + (whitening @ directions.T * stretch(between)) @ directions)

    def metric(self, least: float, emphasis: float) -> NDArray[np.float32]:
        """Give a whitening that also stretches the directions in which classes differ.

        A direction with between-class variance b, in units of the within-class variance, is stretched
        by 1 + emphasis·√(b / (1 + b)). The transformed rows come out with a mean square of 1.
        """
        matrix = self.stretched(least, lambda between: emphasis * between / np.hypot(1, between))
        sample = self.z[:: -(-len(self.z) // SAMPLE_ROWS)]
        return np.asarray(matrix / np.sqrt(np.square(sample @ matrix).mean()), dtype=np.float32)

    def discriminant(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Give the weights and offsets of each class's Gaussian log-likelihood, which is linear in `z`."""
        weights, offsets = lda.discriminant(self.whitening(), self.means)
        return weights.astype(np.float32), offsets.astype(np.float32)


def fit(rows: TrainingSet, options: FitOptions) -> Arrays:
    """Fit on the host under every back end: the work is one covariance matrix."""
    scatter = Scatter(rows)
    weights, offsets = scatter.discriminant()
    offsets += np.log(options.priors(rows))
    return scatter.transform | {"weights": weights, "offsets": offsets}


def scores(arrays: Arrays, x: Array) -> Array:
    """Give the log-posterior of each class, up to an offset for each row."""
    return transform.apply(arrays, x) @ arrays["weights"] + arrays["offsets"]
