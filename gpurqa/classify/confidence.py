"""Calibration: from a model's scores to the chance that its best class is right.

Two steps are fitted to held-out objects. A temperature makes the scores the best log-probabilities that
they can be. A logistic curve then maps the best class's odds to how often such a choice was right.
"""

import numpy as np
from numpy.typing import NDArray

from gpurqa.arrays import Array, namespace
from gpurqa.classify.contract import Arrays
from gpurqa.classify.numerics import softmax

MOST_ROWS = 20_000
SURPRISE = 1e-3
"""A floor on the true class's probability, so that a few wrong labels do not set the temperature."""


def _evidence(scores: Array, sharpness: Array) -> Array:
    """Give the log-odds of the best class, drawn in where they are extreme."""
    xp = namespace(scores)
    scaled = (scores - scores.max(axis=1, keepdims=True)).astype(np.float32) * sharpness
    odds = xp.exp(xp.maximum(scaled, -40))
    odds[xp.arange(len(odds)), scores.argmax(axis=1)] = 0
    return xp.arcsinh(-xp.log(odds.sum(axis=1).astype(np.float64)) / 4)


def fit(scores: NDArray[np.float32], y: NDArray[np.intp]) -> Arrays:
    """Calibrate on held-out scores and their true classes."""
    from scipy.optimize import minimize
    from scipy.special import expit

    step = -(-len(y) // MOST_ROWS)
    scores, y = scores[::step], y[::step]
    truth = np.arange(len(y)), y
    # The loss is not convex with its floor, so it is searched on a grid.
    grid = np.geomspace(1 / 256, 4, 41, dtype=np.float32)
    sharpness = max(grid, key=lambda factor: np.log(softmax(scores * factor)[truth] + SURPRISE).sum())

    # Platt's targets stop short of 0 and 1, so that a small set with no errors does not give certainty.
    right = scores.argmax(axis=1) == y
    hits, misses = right.sum(), (~right).sum()
    targets = np.where(right, (hits + 1) / (hits + 2), 1 / (misses + 2))
    design = np.column_stack([_evidence(scores, sharpness), np.ones(len(y))])

    def loss(line: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        logits = design @ line
        return (np.logaddexp(0, logits) - targets * logits).sum(), (expit(logits) - targets) @ design

    line = minimize(loss, [4.0, 0.0], jac=True, bounds=[(0, None), (None, None)]).x
    return {"sharpness": np.array([sharpness]), "line": line}


def apply(arrays: Arrays, scores: Array) -> Array:
    """Give the chance that each row's best class is right."""
    slope, intercept = arrays["line"]
    logits = slope * _evidence(scores, arrays["sharpness"]) + intercept
    return (1 + namespace(scores).tanh(logits / 2)) / 2
