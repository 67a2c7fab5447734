"""How unlike every known class an object is, whichever model names it.

Four signs are each ranked among held-out objects of the known classes. Two come from the model's scores, and
find an unknown class among many similar ones:

- `doubt`: the entropy of the classes' probabilities.
- `pattern`: how rarely a known object has scores of this pattern, with the same runners-up.

Two come from the features, and find what the model would name with misplaced confidence:

- `distance`: Mahalanobis's, on transformed features, over the nearest class's own radius. Directions in which
  the known classes differ are stretched, since an unknown class tends to differ there too.
- `outside`: how many features lie outside the training set's range, such as colour in a model of grey images.

A sign's rarity is n if one held-out object in n shows it as strongly. The novelty is the common logarithm of
the rarities' weighted mean, so one very rare sign is enough. The scores of a scarce class are rare just
because it is scarce, so if the model knows that class, their rarity is discounted.
"""

from collections.abc import Iterable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from gpurqa._core.arrays import Array, Flags, Floats, Indices, namespace
from gpurqa.classify.contract import Arrays, TrainingSet
from gpurqa.classify.models import transform
from gpurqa.classify.models.numerics import ABSENT, class_sums, in_blocks, softmax, squared_distances
from gpurqa.classify.models.rows import column_ranges
from gpurqa.classify.models.shrunk_lda import Scatter

NOVEL_ABOVE = 1.7
"""About one object of the known classes in 50 has more novelty than this."""
FEATURE_WEIGHT = 0.12
"""The weight of each sign from the features. The two from the scores share the rest."""
SHRINKAGE = 0.1
MAX_STRETCH = 20
PRIOR_MEMBERS = 10
"""A class's radius is drawn towards the pooled radius, which counts as this many members."""
FAR_OUTSIDE_WEIGHT = 4
"""A feature counts this many times more if it misses the training range by more than that range's width."""
ROUNDING = 1e-12
"""A value at the end of that range may move by this share when a spreadsheet or R saves it."""
PATTERN_WIDTH = 0.05
"""A class's patterns become e times rarer as their cosine with its mean pattern falls by this."""
MIN_STEPS = {"doubt": 0.05, "pattern": 0.05, "distance": 0.05, "outside": 0.2}
"""Each sign is a logarithm. To become e times rarer it must grow by this, even if it never varied."""
USUAL_RARITY = 3
"""The discount brings the scores of a class's median member down to this weighted rarity."""
KNOTS = 12
MAX_LOG_RARITY = 80.0


def fit(
    rows: TrainingSet,
    splits: Iterable[tuple[Flags, Flags]],
    held_out: tuple[NDArray[np.float32], Indices],
    sharpness: Array,
) -> Arrays:
    """Describe the classes, and rank the signs on held-out scores and on the test side of some splits."""
    scores, y = held_out
    patterns = _patterns(scores)
    sums, members = class_sums(patterns, y, len(rows.classes)), np.bincount(y, minlength=len(rows.classes))
    arrays: dict[str, Array] = {
        "sharpness": sharpness,
        "patterns": _unit(sums).T.astype(np.float32),
        "members": members.astype(np.float32),
    }
    cosines = patterns @ arrays["patterns"]
    cosines[np.arange(len(y)), y] = (patterns * _unit(sums[y] - patterns)).sum(axis=1)  # without itself
    of_scores = _score_signs(arrays, scores, cosines)
    of_features = np.concatenate(
        [
            in_blocks(partial(_strangeness, _fit_classes(rows.take(train)[0])), rows.x[test])
            for train, test in splits
        ]
    )
    for name, values in (of_scores | _feature_signs(of_features)).items():
        arrays[f"{name}_knots"], arrays[f"{name}_log_rarities"] = _rank(values, MIN_STEPS[name])
    rarities, best = _weighted_rarity_of_scores(arrays, of_scores), scores.argmax(axis=1)
    arrays["discounts"] = _discounts(rarities, best, y, len(members))
    is_novel = rarities / arrays["discounts"][best] > 10**NOVEL_ABOVE
    arrays["novel_shares"] = (np.bincount(y, is_novel, len(members)) / np.maximum(members, 1)).round(4)
    return arrays | _fit_classes(rows)


def apply(arrays: Arrays, x: Array, scores: Array) -> tuple[Array, Array]:
    """Give each row's novelty, and whether it is novel.

    A model of release 0.1.0 has only a limit on each sign from the features, so its novelty is NaN.
    """
    xp, strangeness = namespace(x), _strangeness(arrays, x)
    if "limits" in arrays:
        return xp.full(len(x), np.nan), (strangeness[:, :2] > arrays["limits"]).any(axis=1)
    signs = _score_signs(arrays, scores, _patterns(scores) @ arrays["patterns"])
    of_scores = _weighted_rarity_of_scores(arrays, signs) / arrays["discounts"][scores.argmax(axis=1)]
    of_features = sum(_rarity(arrays, name, values) for name, values in _feature_signs(strangeness).items())
    novelty = xp.log10(of_scores + FEATURE_WEIGHT * of_features)
    return novelty, novelty > NOVEL_ABOVE


def _unit(vectors: Array) -> Array:
    xp = namespace(vectors)
    return vectors / xp.maximum(xp.sqrt((vectors * vectors).sum(axis=1, keepdims=True)), 1e-9)


def _patterns(scores: Array) -> Array:
    """Take the offset and the scale out of scores. A class that a fold lacked scores as its worst does."""
    xp = namespace(scores)
    worst = xp.where(scores > ABSENT / 2, scores, np.inf).min(axis=1, keepdims=True)
    scores = xp.maximum(scores, worst).astype(np.float64)
    return _unit(scores - scores.mean(axis=1, keepdims=True)).astype(np.float32)


def _score_signs(arrays: Arrays, scores: Array, cosines: Array) -> dict[str, Array]:
    xp = namespace(scores)
    chances = softmax(scores.astype(np.float32) * arrays["sharpness"])
    entropy = -(chances * xp.log(chances)).sum(axis=1)
    density = xp.exp((cosines - 1) / PATTERN_WIDTH) @ arrays["members"]
    return {"doubt": xp.log(entropy), "pattern": -xp.log(density)}


def _feature_signs(strangeness: Array) -> dict[str, Array]:
    xp, (distance, outside, far_outside) = namespace(strangeness), strangeness.T
    return {
        "distance": xp.log(xp.maximum(distance, 1e-9)),
        "outside": xp.log1p(outside + FAR_OUTSIDE_WEIGHT * far_outside),
    }


def _rank(values: Array, min_step: float) -> tuple[Floats, Floats]:
    """Give a rising curve from a sign to its log-rarity. Past the values, it goes on as in their tail."""
    levels = np.linspace(0, np.log(max(len(values) / 2, 2)), KNOTS)
    quantiles = np.quantile(values, 1 - np.exp(-levels))
    knots = np.maximum.accumulate(quantiles - min_step * levels) + min_step * levels
    step = (knots[-1] - knots[KNOTS // 2]) / (levels[-1] - levels[KNOTS // 2])
    return np.append(knots, knots[-1] + step * (MAX_LOG_RARITY - levels[-1])), np.append(
        levels, MAX_LOG_RARITY
    )


def _rarity(arrays: Arrays, name: str, values: Array) -> Array:
    xp = namespace(values)
    return xp.exp(xp.interp(values, arrays[f"{name}_knots"], arrays[f"{name}_log_rarities"]))


def _weighted_rarity_of_scores(arrays: Arrays, signs: dict[str, Array]) -> Array:
    """These two signs mostly go together, so they count as one, by their geometric mean."""
    doubt, pattern = (_rarity(arrays, name, values) for name, values in signs.items())
    return (1 - 2 * FEATURE_WEIGHT) * (doubt * pattern) ** 0.5


def _discounts(rarities: Floats, best: Indices, y: Indices, classes: int) -> Floats:
    """Give each class's divisor of these rarities. A class that is mostly mistaken for others has none."""
    if_right, medians = np.where(best == y, rarities, 0), np.zeros(classes)
    for k in np.unique(y):
        medians[k] = np.median(if_right[y == k])
    return np.maximum(medians / USUAL_RARITY, 1)


def _fit_classes(rows: TrainingSet) -> dict[str, Array]:
    scatter = Scatter(rows)
    whitening = scatter.stretched(SHRINKAGE, lambda between: between.clip(max=MAX_STRETCH)).astype(np.float32)
    centroids = (scatter.means @ whitening).astype(np.float32)

    def own_squares(chosen: NDArray[np.intp]) -> Array:
        return np.square(scatter.z[chosen] @ whitening - centroids[rows.y[chosen]]).sum(axis=1)

    squares = in_blocks(own_squares, np.arange(len(rows.y)))
    pooled = max(float(squares.mean()), 1e-3)
    radii = (np.bincount(rows.y, squares) + PRIOR_MEMBERS * pooled) / (rows.counts - 1 + PRIOR_MEMBERS)
    lowest, highest = column_ranges(rows.x)
    return scatter.transform | {
        "lowest": lowest,
        "highest": highest,
        "whitening": whitening,
        "centroids": centroids,
        "squared_radii": radii.astype(np.float32),
    }


def _distance(arrays: Arrays, x: Array) -> Array:
    points = transform.apply(arrays, x) @ arrays["whitening"]
    return (squared_distances(points, arrays["centroids"]) / arrays["squared_radii"]).min(axis=1)


def _strangeness(arrays: Arrays, x: Array) -> Array:
    """Give each row's distance, and how many features lie outside the training range, and far outside."""
    xp, lowest, highest = namespace(x), arrays["lowest"], arrays["highest"]
    rounding = ROUNDING * (abs(lowest) + abs(highest))
    outside = (
        xp.count_nonzero((x < lowest - margin) | (x > highest + margin), axis=1).astype(np.float32)
        for margin in (rounding, rounding + highest - lowest)
    )
    return xp.stack([_distance(arrays, x), *outside], axis=1)
