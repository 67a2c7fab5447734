"""Two stages of LDA: the first chooses a group of classes, and that group's own LDA chooses the class.

Every LDA is linear in the features, so the model is two matrices with a column for each class. A feature
that a stage does not use has the weight 0 there.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpurqa._core.arrays import Array, namespace
from gpurqa._core.errors import GpurqaError
from gpurqa.classify import lda
from gpurqa.classify.contract import Arrays, Fitting, Rows
from gpurqa.classify.numerics import degrees_of_freedom
from gpurqa.classify.staged_plan import FIRST, Stages
from gpurqa.classify.staged_search import choose_features, find_groups


class _Stage(NamedTuple):
    weights: NDArray[np.float64]
    offsets: NDArray[np.float64]
    centroids: NDArray[np.float64]


def fit(rows: Rows, how: Fitting) -> Arrays:
    """Fit the stages of `how.stages`, finding from these rows whatever it leaves open."""
    degrees_of_freedom(rows.y)
    # The stages are many and small, so every back end fits them on the host.
    stages, how = how.stages or Stages(), replace(how, backend="numpy")
    centre = rows.x.mean(axis=0)
    first = _fit_stage(rows, stages.features.get(FIRST), centre, how)
    if not first.weights.any() and not choose_features(rows).size:
        raise GpurqaError("no feature varies within any class, so there is no LDA; are the images copies?")
    if stages.groups:
        names, group = np.unique([stages.group_of(name) for name in rows.classes], return_inverse=True)
        features = [stages.features.get(name) for name in names]
    else:
        group = find_groups(first.centroids)
        features = [None] * (group.max() + 1)

    weights, offsets = np.zeros_like(first.weights), np.zeros_like(first.offsets)
    for number, wanted in enumerate(features):
        members, kept = rows.take(group[rows.y] == number)
        weights[:, kept], offsets[kept], _ = _fit_stage(members, wanted, centre, how)
    return {
        "centre": centre,
        "group": group.astype(np.int64),
        "first_weights": first.weights,
        "first_offsets": first.offsets,
        "second_weights": weights,
        "second_offsets": offsets,
    }


def _fit_stage(
    rows: Rows, features: Sequence[str] | None, centre: NDArray[np.float64], how: Fitting
) -> _Stage:
    """Fit one LDA, for features measured from `centre`. Rows too few or too alike leave only the priors."""
    count = len(rows.classes)
    weights = np.zeros((len(centre), count))
    priors_only = _Stage(weights, np.log(how.priors(rows)), np.zeros((count, 0)))
    if count == 1:
        return priors_only
    used = choose_features(rows) if features is None else [rows.columns.index(name) for name in features]
    try:
        fitted = lda.fit(replace(rows, x=rows.x[:, used], columns=tuple(rows.columns[k] for k in used)), how)
    except GpurqaError:
        return priors_only
    weights[used] = fitted["loadings"] @ fitted["centroids"].T
    return _Stage(weights, lda.scores(fitted, centre[used]), fitted["centroids"])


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
