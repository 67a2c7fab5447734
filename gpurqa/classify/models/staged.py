"""Two stages of LDA: the first chooses a group of classes, and that group's own LDA chooses the class.

Every LDA is linear in the features, so the model is two matrices with a column for each class. A feature
that a stage does not use has the weight 0 there.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpurqa._core.arrays import Array, namespace
from gpurqa._core.errors import GpurqaError
from gpurqa.classify.contract import Arrays, FitOptions, TrainingSet
from gpurqa.classify.models import lda
from gpurqa.classify.models.numerics import degrees_of_freedom
from gpurqa.classify.models.rows import class_means, column_means
from gpurqa.classify.stages import FIRST, Stages

BY_CHANCE = 0.5
"""The search stops when this many of the remaining features would do as well as the best by chance alone."""
_COLLINEAR = 1e-6
"""A feature is left out once the chosen ones explain all but this share of its within-class variance."""


class _Discriminant(NamedTuple):
    weights: NDArray[np.float64]
    offsets: NDArray[np.float64]
    centroids: NDArray[np.float64]


def fit(rows: TrainingSet, options: FitOptions) -> Arrays:
    """Fit the stages of `options.stages`, finding from these rows whatever it leaves open."""
    degrees_of_freedom(rows.y)
    stages = options.stages or Stages()
    centre = column_means(rows.x)
    first = _fit_stage(rows, stages.features.get(FIRST), centre, options)
    if not first.weights.any() and not choose_features(rows).size:
        raise lda.NoVariation
    if stages.groups:
        names, group = np.unique([stages.group_of(name) for name in rows.classes], return_inverse=True)
        features = [stages.features.get(name) for name in names]
    else:
        group = find_groups(first.centroids)
        features = [None] * (group.max() + 1)

    weights, offsets = np.zeros_like(first.weights), np.zeros_like(first.offsets)
    for number, wanted in enumerate(features):
        members, kept = rows.take(group[rows.y] == number)
        weights[:, kept], offsets[kept], _ = _fit_stage(members, wanted, centre, options)
    return {
        "centre": centre,
        "group": group.astype(np.int64),
        "first_weights": first.weights,
        "first_offsets": first.offsets,
        "second_weights": weights,
        "second_offsets": offsets,
    }


def _fit_stage(
    rows: TrainingSet, features: Sequence[str] | None, centre: NDArray[np.float64], options: FitOptions
) -> _Discriminant:
    """Fit one LDA, for features measured from `centre`. Rows too few or too alike leave only the priors."""
    count = len(rows.classes)
    weights = np.zeros((len(centre), count))
    priors_only = _Discriminant(weights, np.log(options.priors(rows)), np.zeros((count, 0)))
    if count == 1:
        return priors_only
    used = choose_features(rows) if features is None else [rows.columns.index(name) for name in features]
    try:
        fitted = lda.fit(rows.with_columns(list(used)), options)
    except GpurqaError:
        return priors_only
    weights[used] = fitted["loadings"] @ fitted["centroids"].T
    return _Discriminant(weights, lda.scores(fitted, centre[used]), fitted["centroids"])


def scores(arrays: Arrays, x: Array) -> Array:
    """Score each class by its group's log-posterior, less how far it trails the best class of that group."""
    xp = namespace(x)
    x = x - arrays["centre"]
    first = x @ arrays["first_weights"] + arrays["first_offsets"]
    second = x @ arrays["second_weights"] + arrays["second_offsets"]
    for number in xp.unique(arrays["group"]).tolist():
        members = xp.flatnonzero(arrays["group"] == number)
        odds, own = first[:, members], second[:, members]
        top = odds.max(axis=1, keepdims=True)
        of_group = top + xp.log(xp.exp(odds - top).sum(axis=1, keepdims=True))
        second[:, members] = of_group + (own - own.max(axis=1, keepdims=True))
    return second


def stages_of(arrays: Arrays, classes: Sequence[str], columns: Sequence[str]) -> Stages:
    """Read a fitted model's groups, which are named by number, and the features that each stage uses."""

    def used(weights: NDArray[np.float64]) -> list[str]:
        return [columns[k] for k in np.flatnonzero(weights.any(axis=1)).tolist()]

    members = {str(number + 1): arrays["group"] == number for number in np.unique(arrays["group"])}
    features = {FIRST: used(arrays["first_weights"])}
    features |= {name: used(arrays["second_weights"][:, inside]) for name, inside in members.items()}
    groups = {name: [classes[k] for k in np.flatnonzero(inside).tolist()] for name, inside in members.items()}
    return Stages(groups, {name: names for name, names in features.items() if names})


def choose_features(rows: TrainingSet) -> NDArray[np.intp]:
    """Choose columns one at a time, each lowering Wilks' lambda most. The best is taken even if weak."""
    from scipy.special import fdtrc

    means = class_means(rows.x, rows.y)
    offsets = (means - column_means(rows.x)) * np.sqrt(rows.counts)[:, None]
    within = lda.within_scatter(rows, means)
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
