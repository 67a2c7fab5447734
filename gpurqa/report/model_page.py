"""The report on one or more cross-validated models."""

import logging
from collections.abc import Mapping
from typing import Any

from gpurqa.classify.evaluation import Evaluation
from gpurqa.report.objects import thumbnails
from gpurqa.report.outputs import PathLike, check_file, write_file
from gpurqa.report.page import render
from gpurqa.report.views.canonical import canonical_plot
from gpurqa.report.views.confusions import lay_out, worst_confusions

log = logging.getLogger("gpurqa")

ROOTS_SHOWN = 4


def model_page(
    heading: str, results: Mapping[str, Evaluation], images: Any = None, paper: list[float] | None = None
) -> bytes:
    """Make the page for some evaluations on the same objects and folds, each under its title.

    Parameters
    ----------
    images : source, optional
        Where thumbnails come from. By default, the path in each object's `source` column.
    paper : list of float, optional
        The paper's success rate, to show beside each.
    """
    sections: list[dict[str, Any]] = [
        {
            "title": title,
            "result": result,
            "matrix": lay_out(result.confusion),
            "worst": worst_confusions(result),
            "roots": _roots(result) if result.name == "lda" else None,
        }
        for title, result in results.items()
    ]
    keys = {key for each in sections for pair in each["worst"] for key in (*pair.mistaken, *pair.examples)}
    pictures, missing = thumbnails(keys, images)
    if missing:
        log.warning("The report lacks %s thumbnails. %s", "some" if pictures else "its", missing)
    # A report is passed around, so it names its sources without the folders that they lie in.
    paths = sections[0]["result"].labelled.objects["source"].dropna().unique()
    sources = [str(path).rpartition("/")[2] for path in paths]
    for path, name in zip(paths, sources, strict=True):
        missing = missing.replace(str(path), name)
    values = {"sections": sections, "pictures": pictures, "missing": missing, "sources": sources}
    return render("models.html", heading=heading, paper=paper, **values)


def _roots(result: Evaluation) -> dict[str, Any] | None:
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
    result: Evaluation, output: PathLike, *, images: Any = None, overwrite: bool = False
) -> None:
    """Write one self-contained HTML page on a model's cross-validation.

    Parameters
    ----------
    result : Evaluation
        What `evaluate` gave.
    output : path
    images : source, optional
        The images, for thumbnails, if they were arrays. Files are found by the table's `source` column.
    overwrite : bool
        Replace an earlier report.
    """
    path = check_file(output, overwrite)
    write_file(path, model_page("Cross-validation of a model", {result.name: result}, images))
