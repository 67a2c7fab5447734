"""How far an object lies from every known class, whichever model names it.

The distance is Mahalanobis's, on transformed features with a shrunk pooled covariance, over the class's
own radius. Directions in which the known classes differ are stretched by their between-class deviation,
since an unknown class tends to differ there too. An object is novel if even its nearest class is farther
than for most held-out objects, or if more of its features lie outside the training set's range. The second
test sees what the first cannot, such as colour in a model of grey images.
"""

from collections.abc import Iterable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from gpurqa._core.arrays import Array, namespace
from gpurqa.classify.contract import Arrays, TrainingSet
from gpurqa.classify.models import transform
from gpurqa.classify.models.numerics import in_blocks, squared_distances
from gpurqa.classify.models.shrunk_lda import Scatter

FALSE_ALARMS = 0.01
"""The share of held-out objects of known classes that each of the two tests calls novel."""
MIN_LIMITS = (1, 2)
SHRINKAGE = 0.1
MAX_STRETCH = 20
PRIOR_MEMBERS = 10
"""A class's radius is drawn towards the pooled radius, which counts as this many members."""


def _fit_classes(rows: TrainingSet) -> dict[str, Array]:
    scatter = Scatter(rows)
    whitening = scatter.stretched(SHRINKAGE, lambda between: between.clip(max=MAX_STRETCH)).astype(np.float32)
    centroids = (scatter.means @ whitening).astype(np.float32)

    def own_squares(chosen: NDArray[np.intp]) -> Array:
        return np.square(scatter.z[chosen] @ whitening - centroids[rows.y[chosen]]).sum(axis=1)

    squares = in_blocks(own_squares, np.arange(len(rows.y)))
    pooled = max(float(squares.mean()), 1e-3)
    radii = (np.bincount(rows.y, squares) + PRIOR_MEMBERS * pooled) / (rows.counts - 1 + PRIOR_MEMBERS)
    return scatter.transform | {
        "lowest": rows.x.min(axis=0),
        "highest": rows.x.max(axis=0),
        "whitening": whitening,
        "centroids": centroids,
        "squared_radii": radii.astype(np.float32),
    }


def _distance(arrays: Arrays, x: Array) -> Array:
    points = transform.apply(arrays, x) @ arrays["whitening"]
    return (squared_distances(points, arrays["centroids"]) / arrays["squared_radii"]).min(axis=1)


def _strangeness(arrays: Arrays, x: Array) -> Array:
    """Give each row's distance, and how many of its features lie outside the training range."""
    xp = namespace(x)
    outside = xp.count_nonzero((x < arrays["lowest"]) | (x > arrays["highest"]), axis=1)
    return xp.stack([_distance(arrays, x), outside.astype(np.float32)], axis=1)


def fit(rows: TrainingSet, splits: Iterable[tuple[NDArray[np.bool_], NDArray[np.bool_]]]) -> Arrays:
    """Describe the classes, and set the limits on the held-out side of some (train, test) splits."""
    held_out = [
        in_blocks(partial(_strangeness, _fit_classes(rows.take(train)[0])), rows.x[test])
        for train, test in splits
    ]
    limits = np.quantile(np.concatenate(held_out), 1 - FALSE_ALARMS, axis=0, method="higher")
    return _fit_classes(rows) | {"limits": np.maximum(limits, MIN_LIMITS).astype(np.float32)}


def apply(arrays: Arrays, x: Array) -> Array:
    """Mark the rows that are far from every class."""
    return (_strangeness(arrays, x) > arrays["limits"]).any(axis=1)
