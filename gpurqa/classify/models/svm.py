"""A support vector machine with a Gaussian kernel in a learned metric, for each pair of classes.

cuML and scikit-learn store a multi-class machine differently, but a two-class one alike. So the pairs
are gone through here, and either library fits them.
"""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import combinations, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpurqa._core import gpu
from gpurqa._core.arrays import Array, namespace, to_host
from gpurqa._core.backends import Backend
from gpurqa._core.errors import GpurqaError
from gpurqa._core.threads import usable_threads
from gpurqa.classify.contract import Arrays, FitOptions, TrainingSet
from gpurqa.classify.models import transform
from gpurqa.classify.models.numerics import in_blocks, squared_distances
from gpurqa.classify.models.shrunk_lda import Scatter

MAX_ROWS = 50_000
"""Fitting takes time with the square of the rows or worse, and predicting with their number."""
COST = 10.0
GAMMA = 1.0
"""The kernel is exp(-GAMMA · mean squared difference), over columns with a mean square of 1."""
SHRINKAGE = 0.5
EMPHASIS = 0.5
"""These two shape the metric: see `Scatter.metric`."""
SHARPNESS = 4.0
"""The log-odds of one class against another at a margin of 1. Stored models depend on it."""
BLOCK_CELLS = 1 << 23
"""The most kernel values or margins held at once."""


@cache
def _library(backend: Backend) -> tuple[Callable[..., Any], bool]:
    """Give the two-class estimator, and whether it runs on the GPU."""
    if backend == "cuda":
        try:
            with gpu.importing_library():
                import cuml.svm

            return partial(cuml.svm.SVC, output_type="numpy"), True
        except ImportError:
            logging.getLogger("gpurqa").warning("cuML is not installed, so the SVM is fitted on the CPU.")
    from sklearn.svm import SVC

    return SVC, False


def fit(rows: TrainingSet, options: FitOptions) -> Arrays:
    """Fit every pair of classes, and keep each row that supports any of them once."""
    if len(rows.y) > MAX_ROWS:
        raise GpurqaError(f"svm fits at most {MAX_ROWS:,} objects, not {len(rows.y):,}; use the model mlp")
    scatter = Scatter(rows)
    metric = scatter.metric(SHRINKAGE, EMPHASIS) * np.float32(np.sqrt(GAMMA / len(rows.columns)))
    order = np.argsort(rows.y, kind="stable")
    points, y = scatter.z[order] @ metric, rows.y[order]
    classes = len(rows.classes)
    importance = options.priors(rows) * len(y) / rows.counts
    estimator, on_gpu = _library(options.backend)

    # weights[s, k] is how strongly row s speaks for its own class against class k.
    weights = np.zeros((len(y), classes), dtype=np.float32)
    offsets = np.zeros((classes, classes), dtype=np.float32)

    def fit_pair(pair: tuple[int, int]) -> None:
        first, second = pair
        members = np.flatnonzero((y == first) | (y == second))
        machine = estimator(C=COST, kernel="rbf", gamma=1.0)
        machine.fit(points[members], (y[members] == first).astype(np.int32), importance[y[members]])
        support = members[to_host(machine.support_)]
        weights[support, first + second - y[support]] = np.abs(to_host(machine.dual_coef_)).ravel()
        offsets[first, second] = to_host(machine.intercept_).item()

    with ThreadPoolExecutor(usable_threads()) as pool:
        each = map if on_gpu else pool.map  # The choice of GPU holds in the calling thread alone.
        list(each(fit_pair, combinations(range(classes), 2)))
    used = weights.any(axis=1)
    starts: NDArray[np.intp] = np.searchsorted(y[used], np.arange(classes + 1))
    return scatter.transform | {
        "metric": metric,
        "support": points[used],
        "class_starts": starts,
        "weights": weights[used],
        "offsets": offsets,
    }


def margins(arrays: Arrays, x: Array) -> Array:
    """Give each row's margin for class i against class j, at [row, i, j]."""
    xp = namespace(x)
    points = transform.apply(arrays, x) @ arrays["metric"]
    kernel = xp.exp(-xp.minimum(squared_distances(points, arrays["support"]), 40))
    spans = pairwise(arrays["class_starts"].tolist())
    cases = xp.stack([kernel[:, start:end] @ arrays["weights"][start:end] for start, end in spans], axis=1)
    cases += arrays["offsets"]
    return cases - cases.transpose(0, 2, 1)


def scores(arrays: Arrays, x: Array) -> Array:
    """Couple the pairs: a class's probability is 1 over the sum of every class's odds against it."""
    xp = namespace(x)

    def couple(block: Array) -> Array:
        return -xp.log(xp.exp((-SHARPNESS * margins(arrays, block)).clip(-40, 40)).sum(axis=2))

    return in_blocks(couple, x, 1 + BLOCK_CELLS // max(len(arrays["support"]), arrays["offsets"].size))
