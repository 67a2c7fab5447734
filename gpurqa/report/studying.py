"""`study`: the whole analysis of Schulz, Mentges and Zielinski (2016), on any labelled set."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from gpurqa.classify import lda
from gpurqa.classify.evaluation import Evaluation, cross_validate, evaluate
from gpurqa.classify.labelled import Data, File
from gpurqa.pipeline.summary import Progress
from gpurqa.report.combinations import COMBINATIONS, WITH_EYES, places, title
from gpurqa.report.model_page import ROOTS_SHOWN, model_page
from gpurqa.report.outputs import Folder

PAGE = "report.html"
_TABLES = (
    "loadings",
    "proportion_of_trace",
    "important_features",
    "confusion",
    "training_confusion",
    "classes",
    "objects",
)
FILES = (PAGE, "accuracy.csv", *(f"{name}/{table}.csv" for name in COMBINATIONS for table in _TABLES))


@dataclass(frozen=True, eq=False)
class Study:
    """An LDA for each of the paper's combinations of features, on the same objects and folds."""

    evaluations: Mapping[str, Evaluation] = field(repr=False)
    """By combination: "standard", "rqa", "standard+rqa" and "standard+rqa+esq"."""

    @property
    def accuracy(self) -> pd.DataFrame:
        """A row for each combination, in fractions. All but `training_accuracy` are cross-validated."""
        rows = [
            {
                "training_accuracy": result.training_accuracy,
                "accuracy": result.accuracy,
                "accuracy_sd": result.accuracy_sd,
                "accuracy_low": result.accuracy_interval[0],
                "accuracy_high": result.accuracy_interval[1],
                "balanced_accuracy": result.balanced_accuracy,
            }
            for result in self.evaluations.values()
        ]
        return pd.DataFrame(rows, pd.Index(list(self.evaluations), name="features"), dtype=float)

    def __repr__(self) -> str:
        return self.accuracy.to_string(float_format="{:.3f}".format)


def study(
    data: Data,
    output: File | None = None,
    *,
    folds: int | str = 5,
    repeats: int = 1,
    seed: int = 0,
    labels: File | None = None,
    classes: File | None = None,
    backend: str = "auto",
    overwrite: bool = False,
    progress: Callable[[Progress], None] | None = None,
) -> Study:
    """Compare the paper's four combinations of features by linear discriminant analysis.

    Parameters
    ----------
    data : path, DataFrame or source
        A table with the `paper` features, or labelled images, which are then measured with default settings.
    output : path, optional
        A folder for `report.html` and the CSV tables.
    folds, repeats, seed, labels, classes, backend, progress
        As for `evaluate`.
    overwrite : bool
        Replace an earlier study in `output`.

    Returns
    -------
    Study
    """
    folder = None if output is None else Folder(output, FILES, overwrite)
    data = list(data) if isinstance(data, Iterator) else data
    options: dict[str, Any] = {"labels": labels, "classes": classes, "backend": backend, "progress": progress}
    whole = evaluate(data, features="paper", model="lda", folds=folds, repeats=repeats, seed=seed, **options)
    result = Study({name: whole if name == WITH_EYES else _part(whole, name) for name in COMBINATIONS})
    if folder:
        folder.write(contents(result, data if _is_arrays(data) else None))
    return result


def contents(result: Study, images: Any = None, paper: list[float] | None = None) -> dict[str, Any]:
    """Give the content of each of `FILES`."""
    titled = {title(name): each for name, each in result.evaluations.items()}
    files: dict[str, Any] = {"accuracy.csv": result.accuracy.reset_index()}
    for name, each in result.evaluations.items():
        files |= {f"{name}/{table}.csv": rows for table, rows in zip(_TABLES, _tables(each), strict=True)}
    return files | {PAGE: model_page("Study of shape and recurrence features", titled, images, paper)}


def _is_arrays(data: Data) -> bool:
    first = data[0] if isinstance(data, list | tuple) else data
    return hasattr(first, "__array__") and not hasattr(first, "columns")


def _part(whole: Evaluation, name: str) -> Evaluation:
    """Repeat an evaluation on one combination's columns."""
    labelled, sets, columns = whole.labelled, COMBINATIONS[name], places(name)
    rows, record = labelled.rows, labelled.record
    rows = replace(rows, x=rows.x[:, columns], columns=tuple(rows.columns[k] for k in columns))
    if record and record.settings:
        record = replace(record, settings=replace(record.settings, features=sets))
    labelled = replace(labelled, rows=rows, features=sets, record=record)
    return cross_validate(labelled, whole.name, whole.how, whole.folds, whole.repeats)


def _tables(result: Evaluation) -> list[pd.DataFrame]:
    """Give one combination's `_TABLES`."""
    model, rows = result.model, result.labelled.rows
    loadings, trace = model.loadings().rename_axis("feature"), model.proportion_of_trace()
    root, feature = np.nonzero(model.important_features().to_numpy().T)
    important = {"root": trace.index[root], "feature": loadings.index[feature]}
    scores = lda.canonical_scores(model.arrays, rows.x)[:, :ROOTS_SHOWN]
    fitted = np.zeros(result.confusion.shape, np.int64)
    np.add.at(fitted, (rows.y, result.training_choices), 1)
    training = pd.DataFrame(fitted, result.confusion.index, result.confusion.columns)
    first = result.predictions.iloc[: len(rows.y)].astype({"label": "string", "predicted": "string"})
    return [
        loadings.reset_index(),
        pd.DataFrame({"root": trace.index, "proportion": trace, "cumulative": trace.cumsum()}),
        pd.DataFrame(important | {"loading": loadings.to_numpy()[feature, root]}),
        result.confusion.reset_index(allow_duplicates=True),
        training.reset_index(allow_duplicates=True),
        result.per_class.reset_index(),
        first.drop(columns="repeat").join(pd.DataFrame(scores, columns=loadings.columns[:ROOTS_SHOWN])),
    ]
