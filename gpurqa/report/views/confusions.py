"""Which classes a model mixes up, laid out for a page."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from gpurqa.classify.evaluation import Evaluation
from gpurqa.report.objects import Key

ROOMY = 16
"""The most classes whose matrix has a number in each cell."""
MOST_CLASSES = 150
"""A page's matrix shows this many of the largest classes. The CSV file has them all."""
WORST, MISTAKES, EXAMPLES = 6, 5, 3


@dataclass(frozen=True)
class Confusion:
    """One class taken for another."""

    label: str
    predicted: str
    count: int
    share: float
    """Of the true class."""
    mistaken: list[Key]
    examples: list[Key]
    """Objects that really are of the predicted class."""


class Matrix(NamedTuple):
    """A confusion matrix, as a template reads it."""

    names: list[str]
    rows: list[list[tuple[int, float]]]
    """Each cell's count, and its share of the true class."""
    roomy: bool
    left_out: int


def worst_confusions(result: Evaluation) -> list[Confusion]:
    """Give the commonest out-of-fold mistakes, each with a few objects drawn at random."""
    counts, classes = result.confusion.to_numpy(), result.labelled.rows.classes
    wrong = counts - np.diag(counts.diagonal())
    label, predicted = (result.predictions[name].cat.codes.to_numpy() for name in ("label", "predicted"))

    def draw(chosen: np.ndarray, count: int) -> list[Key]:
        objects = result.predictions.loc[chosen, ["source", "id"]].astype("string").fillna("")
        drawn = objects.drop_duplicates().sample(frac=1, random_state=0).head(count)
        return list(zip(drawn["source"], drawn["id"], strict=True))

    pairs = zip(
        *np.unravel_index(np.argsort(-wrong, axis=None, kind="stable")[:WORST], wrong.shape), strict=True
    )
    return [
        Confusion(
            classes[true],
            classes[called],
            int(wrong[true, called]),
            wrong[true, called] / counts[true].sum(),
            draw((label == true) & (predicted == called), MISTAKES),
            draw(label == called, EXAMPLES),
        )
        for true, called in pairs
        if wrong[true, called]
    ]


def lay_out(confusion: pd.DataFrame) -> Matrix:
    """Order a large matrix so that classes which are taken for each other stand together."""
    counts = confusion.to_numpy()
    shares = counts / counts.sum(axis=1, keepdims=True)
    order = np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[:MOST_CLASSES])
    if len(order) > ROOMY:
        mixed = np.sqrt((shares + shares.T) / 2)[np.ix_(order, order)]
        tree = hierarchy.linkage(squareform(1 - mixed, checks=False), "average", optimal_ordering=True)
        order = order[hierarchy.leaves_list(tree)]
    rows = [list(zip(counts[k, order].tolist(), shares[k, order].tolist(), strict=True)) for k in order]
    return Matrix(list(confusion.index[order]), rows, len(order) <= ROOMY, len(counts) - len(order))
