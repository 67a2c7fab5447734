"""One series' phase space and recurrence plot, at a size that can be drawn."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from gpurqa.recurrence.dense import eye_labels
from gpurqa.recurrence.driver import for_each_batch
from gpurqa.recurrence.inputs import gather
from gpurqa.recurrence.parameters import Parameters
from gpurqa.recurrence.tallies import Batch

_METRICS = {"euclidean": "sqeuclidean", "maximum": "chebyshev", "manhattan": "cityblock"}


@dataclass(frozen=True)
class Embedding:
    """Every `step`-th vector of a series, and the cells of its recurrence plot that they meet in."""

    size: int
    """The number of vectors before thinning."""
    step: int
    vectors: NDArray[np.float64]
    distances: NDArray[np.float64]
    eps: float
    """Under a fixed rate, the one that was found."""
    plot: NDArray[np.bool_]


def embed(series: NDArray[np.float64], parameters: Parameters, most: int) -> Embedding | None:
    """Embed a series as `quantify` does, keeping at most `most` vectors. None if it is too short."""
    batches: list[Batch] = []
    for_each_batch(lambda batch, _: batches.append(batch), gather(series), parameters, "cpu")
    if not batches:
        return None
    [samples], [size], [eps] = batches[0]
    step = -(-int(size) // most)
    vectors = samples[np.arange(0, size, step)[:, None] + np.arange(0, parameters.span + 1, parameters.tau)]
    distances = cdist(vectors, vectors, _METRICS[parameters.norm])
    if parameters.norm == "euclidean":
        return Embedding(int(size), step, vectors, np.sqrt(distances), float(eps), distances < eps * eps)
    return Embedding(int(size), step, vectors, distances, float(eps), distances < eps)


def label_eyes(plot: NDArray[np.bool_], circular: bool) -> NDArray[np.intp]:
    """Number a plot's eyes from 1, largest first, joining them across the edges. Recurrent cells get 0."""
    labels = eye_labels(plot, circular)
    order = np.argsort(-np.bincount(labels[~plot], minlength=labels.max() + 1), kind="stable")
    return np.where(plot, 0, np.argsort(order)[labels] + 1)
