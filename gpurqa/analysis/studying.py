"""`study`: the whole analysis of Schulz, Mentges and Zielinski (2016), on any labelled set or its own."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pandas as pd

from gpurqa import report
from gpurqa._core.backends import Backends
from gpurqa._core.outputs import OutputFolder, PathLike
from gpurqa.classify import Evaluation, canonical_scores, cross_validate, evaluate
from gpurqa.features.combinations import COMBINATIONS, PAPER_SHAPES, WITH_EYES, title
from gpurqa.pipeline import Data, ProgressCallback, Summary, extract_to
from gpurqa.sources import ARRAYS, Source
from gpurqa.synthetic import write_shapes
from gpurqa.table import UserTables, is_table, write_files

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
DEMO_IMAGES, DEMO_TABLE = "shapes", "shapes.parquet"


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
    output: PathLike | None = None,
    *,
    folds: int | str = 5,
    repeats: int = 1,
    seed: int = 0,
    labels: "UserTables | None" = None,
    classes: "UserTables | None" = None,
    folder_labels: bool | None = None,
    backend: str = "auto",
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
) -> Study:
    """Compare the paper's four combinations of features by linear discriminant analysis.

    Parameters
    ----------
    data : path, DataFrame or source
        A table with the `paper` features, or labelled images, which are then measured with default settings.
    output : path, optional
        A folder for `report.html` and the CSV tables.
    folds, repeats, seed, labels, classes, folder_labels, backend, progress
        As for `evaluate`.
    overwrite : bool
        Replace an earlier study in `output`.

    Returns
    -------
    Study
    """
    folder = None if output is None else OutputFolder(output, FILES, overwrite)
    data = list(data) if isinstance(data, Iterator) else data
    whole = evaluate(
        data,
        features="paper",
        model="lda",
        folds=folds,
        repeats=repeats,
        seed=seed,
        labels=labels,
        classes=classes,
        folder_labels=folder_labels,
        backend=backend,
        progress=progress,
    )
    result = Study({name: whole if name == WITH_EYES else _part(whole, name) for name in COMBINATIONS})
    if folder:
        is_arrays = (whole.labelled.objects["source"] == ARRAYS).all() and not is_table(data)
        _write(result, folder, data if is_arrays else None)  # type: ignore[arg-type]
    return result


def demo(
    output: PathLike | None, overwrite: bool, backend: str, progress: ProgressCallback | None
) -> tuple[Path, Summary, Study]:
    """Draw the paper's shapes, measure them and study them, in `output` or else in a new temporary folder."""
    Backends(backend).check()  # before anything is written, which a second try would have to overwrite
    folder = OutputFolder(
        output or mkdtemp(prefix="gpurqa-demo-"), (DEMO_IMAGES, DEMO_TABLE, *FILES), overwrite
    )
    images, table = folder.claim() / DEMO_IMAGES, folder.path / DEMO_TABLE
    write_shapes(images)
    summary = extract_to(images, table, features="paper", backend=backend, overwrite=True, progress=progress)
    result = study(table, backend=backend)
    _write(result, folder, paper=list(PAPER_SHAPES.values()))
    return folder.path, summary, result


def _write(
    result: Study, folder: OutputFolder, images: Source | None = None, paper: list[float] | None = None
) -> None:
    titled = {title(name): each for name, each in result.evaluations.items()}
    tables = {"accuracy.csv": result.accuracy.reset_index()}
    for name, each in result.evaluations.items():
        tables |= {f"{name}/{table}.csv": rows for table, rows in zip(_TABLES, _tables(each), strict=True)}
    page = report.render_models("Study of shape and recurrence features", titled, images, paper)
    write_files(folder, {**tables, PAGE: page})


def _part(whole: Evaluation, name: str) -> Evaluation:
    """Repeat an evaluation on one combination's columns."""
    return cross_validate(
        whole.labelled.with_features(COMBINATIONS[name]), whole.learner, whole.folds, whole.repeats
    )


def _tables(result: Evaluation) -> list[pd.DataFrame]:
    """Give one combination's `_TABLES`."""
    model, rows = result.model, result.labelled.rows
    loadings, trace = model.loadings().rename_axis("feature"), model.proportion_of_trace()
    root, feature = np.nonzero(model.important_features().to_numpy().T)
    important = {"root": trace.index[root], "feature": loadings.index[feature]}
    scores = canonical_scores(model.arrays, rows.x[:])[:, : report.ROOTS_SHOWN]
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
        first.drop(columns="repeat").join(
            pd.DataFrame(scores, columns=loadings.columns[: report.ROOTS_SHOWN])
        ),
    ]
