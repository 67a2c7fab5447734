"""LDA on transformed features, with the within-class correlation shrunk towards the identity."""

import numpy as np

from gpurqa._core.arrays import Array
from gpurqa.classify import transform
from gpurqa.classify.contract import Arrays, Fitting, Rows
from gpurqa.classify.scatter import Scatter


def fit(rows: Rows, how: Fitting) -> Arrays:
    """Fit on the host under every back end: the work is one covariance matrix."""
    scatter = Scatter(rows)
    weights, offsets = scatter.discriminant()
    offsets += np.log(how.priors(rows))
    return scatter.transform | {"weights": weights, "offsets": offsets}


def scores(arrays: Arrays, x: Array) -> Array:
    """Give the log-posterior of each class, up to an offset for each row."""
    return transform.apply(arrays, x) @ arrays["weights"] + arrays["offsets"]
