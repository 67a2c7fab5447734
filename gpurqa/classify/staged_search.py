"""Finding groups of classes, and the features that tell some classes apart."""

import numpy as np
from numpy.typing import NDArray

from gpurqa.classify import lda
from gpurqa.classify.contract import Rows
from gpurqa.classify.numerics import class_means

BY_CHANCE = 0.5
"""The search stops when this many of the remaining features would do as well as the best by chance alone."""
_COLLINEAR = 1e-6
"""A feature is left out once the chosen ones explain all but this share of its within-class variance."""


def choose_features(rows: Rows) -> NDArray[np.intp]:
    """Choose columns one at a time, each lowering Wilks' lambda most. The best is taken even if weak."""
    from scipy.special import fdtrc

    means = class_means(rows.x, rows.y)
    residuals = rows.x - means[rows.y]
    offsets = (means - rows.x.mean(axis=0)) * np.sqrt(rows.counts)[:, None]
    within = residuals.T @ residuals
    total = within + offsets.T @ offsets
    floor = np.maximum(_COLLINEAR * within.diagonal(), len(rows.y) * (lda.ROUNDING * abs(means).max(0)) ** 2)
    chosen: list[int] = []
    while (freedom := len(rows.y) - len(means) - len(chosen)) > 0:
        candidates = np.flatnonzero(within.diagonal() > floor)
        if not len(candidates):
            break
        gains = total.diagonal()[candidates] / within.diagonal()[candidates] - 1
        chance = fdtrc(len(means) - 1, freedom, gains.max() * freedom / (len(means) - 1))
        if chosen and not chance * len(candidates) < BY_CHANCE:
            break
        chosen.append(best := int(candidates[gains.argmax()]))
        for scatter in (within, total):
            scatter -= np.outer(scatter[best], scatter[best] / scatter[best, best])
    return np.sort(np.array(chosen, np.intp))


def find_groups(centroids: NDArray[np.float64]) -> NDArray[np.intp]:
    """Number each class's group, given the classes' centroids on the roots of an LDA.

    Ward's tree of the k classes is cut into √k / 2 groups, so the best separated ones branch off first.
    """
    from scipy.cluster.hierarchy import fcluster, linkage

    if not centroids.size:
        return np.zeros(len(centroids), np.intp)
    count = max(2, round(len(centroids) ** 0.5 / 2))
    labels = fcluster(linkage(centroids, "ward"), count, "maxclust")
    return np.unique(labels, return_inverse=True)[1]
