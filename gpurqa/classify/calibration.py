"""Calibration: from a model's scores to the chance that its best class is right.

Two steps are fitted to held-out objects. A temperature makes the scores the best log-probabilities that
they can be. A rising curve then maps the best class's odds to how often such a choice was right.
"""

import numpy as np
from numpy.typing import NDArray

from gpurqa._core.arrays import Array, namespace
from gpurqa.classify.contract import Arrays
from gpurqa.classify.models.numerics import softmax

MAX_ROWS = 20_000
SURPRISE = 1e-3
"""A floor on the true class's probability, so that a few wrong labels do not set the temperature."""
MAX_PIECES, PIECE_ERRORS = 6, 40
"""The curve is piecewise linear in log-odds, with a piece for each PIECE_ERRORS held-out errors."""
MIN_SLOPE = 0.1
"""No piece is flat, so sorting by confidence keeps the order of the odds."""
TIES = 4
"""Imagined objects with even odds, half of them right. They fix the curve where no real ones lie."""


def _evidence(scores: Array, sharpness: Array) -> Array:
    """Give the log-odds of the best class, drawn in where they are extreme."""
    xp = namespace(scores)
    scaled = (scores - scores.max(axis=1, keepdims=True)).astype(np.float32) * sharpness
    odds = xp.exp(xp.maximum(scaled, -40))
    odds[xp.arange(len(odds)), scores.argmax(axis=1)] = 0
    return xp.arcsinh(-xp.log(odds.sum(axis=1).astype(np.float64)) / 4)


def _pieces(evidence: Array, knots: Array) -> Array:
    """Give a column for each piece of the curve. The first has no lower end; above the last it is flat."""
    xp = namespace(evidence)
    capped = xp.minimum(evidence[:, None], knots)
    return xp.concatenate([capped[:, :1], xp.diff(capped, axis=1)], axis=1)


def fit(scores: NDArray[np.float32], y: NDArray[np.intp]) -> Arrays:
    """Calibrate on held-out scores and their true classes."""
    from scipy.optimize import minimize
    from scipy.special import expit

    step = -(-len(y) // MAX_ROWS)
    scores, y = scores[::step], y[::step]

    def likelihood(sharpness: np.float32) -> float:
        # One imagined error keeps the sharpness finite when there are no real ones.
        chances = softmax(scores * sharpness)
        error = np.log(1 - chances.max(axis=1) + 1e-6).mean()
        return float(np.log(chances[np.arange(len(y)), y] + SURPRISE).sum() + error)

    # With its floor the likelihood is not concave, so it is searched on a grid.
    sharpness = max(np.geomspace(1 / 256, 4, 41, dtype=np.float32), key=likelihood)
    evidence = _evidence(scores, sharpness)

    # Platt's targets stop short of 0 and 1, so that a small set with no errors does not give certainty.
    right = scores.argmax(axis=1) == y
    hits, misses = right.sum(), (~right).sum()
    targets = np.append(np.where(right, (hits + 1) / (hits + 2), 1 / (misses + 2)), [0.5] * TIES)
    pieces = int(np.clip(min(hits, misses) // PIECE_ERRORS, 1, MAX_PIECES))
    knots = np.quantile(evidence, np.arange(1, pieces + 1) / pieces)
    design = np.column_stack([np.ones(len(targets)), _pieces(np.append(evidence, [0] * TIES), knots)])

    def loss(curve: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        logits = design @ curve
        return (np.logaddexp(0, logits) - targets * logits).sum(), (expit(logits) - targets) @ design

    bounds = [(None, None)] + [(MIN_SLOPE, None)] * pieces
    curve = minimize(loss, [0] + [4] * pieces, jac=True, bounds=bounds).x
    return {"sharpness": np.array([sharpness]), "knots": knots, "intercept": curve[:1], "slopes": curve[1:]}


def apply(arrays: Arrays, scores: Array) -> Array:
    """Give the chance that each row's best class is right."""
    pieces = _pieces(_evidence(scores, arrays["sharpness"]), arrays["knots"])
    return (1 + namespace(scores).tanh((pieces @ arrays["slopes"] + arrays["intercept"]) / 2)) / 2
