"""The page on one or more cross-validated models, with the classes that they mix up."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from gpurqa._core.outputs import Kind, PathLike, check_output, write_bytes
from gpurqa.classify import Evaluation
from gpurqa.report.canonical import canonical_plot
from gpurqa.report.figures import render
from gpurqa.report.thumbnails import Located, read_thumbnails
from gpurqa.sources import Source

ROOMY = 16
"""The most classes whose matrix has a number in each cell."""
MAX_CLASSES = 150
"""A page's matrix shows this many of the largest classes. The CSV file has them all."""
WORST, MISTAKES, EXAMPLES = 6, 5, 3

log = logging.getLogger("gpurqa")

ROOTS_SHOWN = 4


@dataclass(frozen=True)
class Confusion:
    """One class taken for another."""

    label: str
    predicted: str
    count: int
    share: float
    """Of the true class."""
    mistaken: list[Located]
    examples: list[Located]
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

    def draw(chosen: np.ndarray, count: int) -> list[Located]:
        objects = result.labelled.objects.iloc[np.flatnonzero(chosen.reshape(result.repeats, -1).any(axis=0))]
        return Located.of(objects.sample(frac=1, random_state=0).head(count))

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
    order = np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[:MAX_CLASSES])
    if len(order) > ROOMY:
        mixed = np.sqrt((shares + shares.T) / 2)[np.ix_(order, order)]
        tree = hierarchy.linkage(squareform(1 - mixed, checks=False), "average", optimal_ordering=True)
        order = order[hierarchy.leaves_list(tree)]
    rows = [list(zip(counts[k, order].tolist(), shares[k, order].tolist(), strict=True)) for k in order]
    return Matrix(list(confusion.index[order]), rows, len(order) <= ROOMY, len(counts) - len(order))


def render_models(
    heading: str,
    results: Mapping[str, Evaluation],
    images: Source | None = None,
    paper: list[float] | None = None,
) -> bytes:
    """Make the page for some evaluations on the same objects and folds, each under its title.

    Parameters
    ----------
    images : source, optional
        Where thumbnails come from. By default, the path in each object's `source` column.
    paper : list of float, optional
        The paper's success rate, to show beside each.
    """
    worst = {title: worst_confusions(result) for title, result in results.items()}
    sections = [
        {
            "title": title,
            "result": result,
            "matrix": lay_out(result.confusion),
            "worst": worst[title],
            "roots": _roots(result) if result.name == "lda" else None,
        }
        for title, result in results.items()
    ]
    keys = {key for pairs in worst.values() for pair in pairs for key in (*pair.mistaken, *pair.examples)}
    pictures, missing = read_thumbnails(keys, images)
    if missing:
        log.warning("The report lacks %s thumbnails. %s", "some" if pictures else "its", missing)
    # A report is passed around, so it names its sources without the folders that they lie in.
    paths = next(iter(results.values())).labelled.objects["source"].dropna().unique()
    sources = [str(path).rpartition("/")[2] for path in paths]
    for path, name in zip(paths, sources, strict=True):
        missing = missing.replace(str(path), name)
    values = {"sections": sections, "pictures": pictures, "missing": missing, "sources": sources}
    return render("models.html", heading=heading, paper=paper, **values)


def _roots(result: Evaluation) -> dict[str, object] | None:
    model = result.model
    loadings, important = model.loadings(), model.important_features()
    if loadings.empty:
        return None
    shown = list(loadings.columns[:ROOTS_SHOWN])
    ranked = {root: loadings[root][important[root]].sort_values(key=abs, ascending=False) for root in shown}
    return {
        "shown": shown,
        "loadings": loadings,
        "important": important,
        "ranked": ranked,
        "trace": model.proportion_of_trace(),
        "plot": canonical_plot(result),
    }


def write_report(
    result: Evaluation, output: PathLike, *, images: Source | None = None, overwrite: bool = False
) -> None:
    """Write one self-contained HTML page on a model's cross-validation.

    Parameters
    ----------
    result : Evaluation
        What `evaluate` gave.
    output : path
    images : source, optional
        The images, for thumbnails, if they were arrays or have moved.
    overwrite : bool
        Replace an earlier report.
    """
    path = check_output(output, Kind.REPORT, overwrite)
    write_bytes(path, render_models("Cross-validation of a model", {result.name: result}, images))
