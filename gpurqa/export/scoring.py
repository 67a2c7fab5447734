"""`evaluate_predictions`: how a table's predictions and abundances compare with its validated objects."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gpurqa._core.arrays import Indices
from gpurqa._core.errors import GpurqaError
from gpurqa._core.outputs import scratch_folder
from gpurqa.export.bins import check_size
from gpurqa.export.classified import Classified
from gpurqa.export.correction import Correction, Placement
from gpurqa.export.intervals import ClassSums
from gpurqa.export.tally import NO_CLASS
from gpurqa.table import Annotations, Chunk, TableLike, UserTables, is_table, mapped, open_table

MIN_OBJECTS = 10
"""Coverage is of the classes that have this many true or predicted objects in a sample."""


@dataclass(frozen=True, eq=False)
class PredictionScores:
    """Predictions beside the labels of the objects that have both. Shares and errors are fractions."""

    objects: pd.DataFrame = field(repr=False)
    """A row for each such object: its `sample`, `label`, `predicted` and `confidence`."""
    abundances: pd.DataFrame = field(repr=False)
    """For each `sample` and `class`, those objects: `true`, plain `count`, and `estimate`, `low` and `high`.

    The estimate is made as `export` makes it, from the whole sample, and without any of the labels."""
    corrected: bool
    """Whether the table has probabilities. If not, the estimate is the plain count."""

    @property
    def accuracy(self) -> float:
        """The share of the predictions that are right."""
        return float((self.objects["label"] == self.objects["predicted"]).mean())

    @property
    def balanced_accuracy(self) -> float:
        """The mean of the recalls of the classes that are among the labels."""
        return float(self.per_class["recall"].mean())

    @property
    def abundance_error(self) -> float:
        """The absolute errors of the estimates, summed over samples and classes, for each object."""
        return self._error("estimate")

    @property
    def plain_abundance_error(self) -> float:
        """The same for plain counting."""
        return self._error("count")

    @property
    def intervals(self) -> int:
        """How many intervals `coverage` is of."""
        return len(self._judged)

    @property
    def coverage(self) -> float | None:
        """The share of 95% intervals that hold the true number, among classes with 10 or more objects."""
        rows = self._judged
        return float(rows["true"].between(rows["low"], rows["high"]).mean()) if len(rows) else None

    @property
    def per_class(self) -> pd.DataFrame:
        """Each class's `true`, `count` and `estimate`, and its `recall`, `precision` and `confidence`."""
        table = self.abundances.groupby("class")[["true", "count", "estimate"]].sum()
        is_right = self.objects["label"] == self.objects["predicted"]
        return table.assign(
            recall=is_right.groupby(self.objects["label"]).mean(),
            precision=is_right.groupby(self.objects["predicted"]).mean(),
            confidence=self.objects.groupby("predicted")["confidence"].mean(),
        )

    def to_json(self) -> dict[str, Any]:
        """Give the figures as plain values that `json.dumps` takes."""
        names = ("accuracy", "balanced_accuracy", "abundance_error", "plain_abundance_error", "coverage")
        per_class = self.per_class.astype(object)
        return {name: getattr(self, name) for name in (*names, "intervals", "corrected")} | {
            "objects": len(self.objects),
            "samples": self.objects["sample"].nunique(),
            "per_class": per_class.where(per_class.notna(), None).to_dict("index"),
        }

    @property
    def _judged(self) -> pd.DataFrame:
        return self.abundances[self.abundances[["true", "count"]].max(axis=1) >= MIN_OBJECTS]

    def _error(self, column: str) -> float:
        return float((self.abundances[column] - self.abundances["true"]).abs().sum() / len(self.objects))


def evaluate_predictions(
    table: TableLike,
    *,
    labels: "UserTables | None" = None,
    classes: "UserTables | None" = None,
    folder_labels: bool | None = None,
) -> PredictionScores:
    """Score a table of predictions against its validated objects, which the model should not have seen.

    Parameters
    ----------
    table : path or DataFrame
        A finished table from `predict`. Give the whole of it, even if few of its objects are validated.
    labels, classes, folder_labels
        As for `export`. Labels that the table already has are used too.

    Returns
    -------
    PredictionScores
    """
    if not is_table(table) or "predicted" not in (opened := open_table(table)).schema.names:
        raise GpurqaError("`table` has no predictions; give a table from predict")
    rows = Classified(opened, Annotations(labels, classes), folder_labels)
    numbers: dict[str, int] = {}

    def number(name: str) -> int:
        return numbers.setdefault(name, len(numbers))

    with scratch_folder() as scratch:
        merged = list(map(number, rows.model_classes))
        correction = Correction(scratch, rows.reliability, merged) if rows.reliability else None
        found = []
        for chunk in rows.chunks(["confidence", "novel", "unsure", "probabilities"]):
            predicted = mapped(chunk["predicted"], number, pa.int32()).fill_null(NO_CLASS).to_numpy()
            is_scored = chunk["validated"].to_numpy(zero_copy_only=False) & (predicted != NO_CLASS)
            is_estimated = np.zeros(len(predicted), bool)
            if correction:
                hidden = {"known": pa.nulls(len(predicted)), "validated": pa.array(np.zeros_like(is_scored))}
                carried = {"sample": chunk["sample_number"], "is_scored": is_scored}
                is_estimated = correction.add(chunk | hidden, predicted, carried)
            columns = {name: chunk[name] for name in ("sample_number", "predicted", "confidence")}
            columns |= {"label": chunk["known"], "is_estimated": is_estimated}
            found.append(pa.table(columns).filter(is_scored))
        if not sum(map(len, found)):
            raise GpurqaError(
                f"no object of {opened.name} has both a prediction and a validated label; give `labels=`, or "
                "`folder_labels=True` if a person sorted the images"
            )
        objects = pa.concat_tables(found).to_pandas()
        for name in objects["label"].unique():
            number(name)
        names = np.array([sample.name for sample in rows.samples], object)
        objects.insert(0, "sample", names[objects.pop("sample_number")])
        abundances = _abundances(objects, pd.Index(names), pd.Index(list(numbers)), correction)
    return PredictionScores(
        objects[["sample", "label", "predicted", "confidence"]], abundances, bool(correction)
    )


def _abundances(
    objects: pd.DataFrame, fractions: "pd.Index[str]", classes: "pd.Index[str]", correction: Correction | None
) -> pd.DataFrame:
    """Count and estimate the scored objects. `fractions` names the sample of each size fraction."""
    row, samples = pd.factorize(objects["sample"])
    check_size(len(samples) * len(classes))
    row_of_fraction = samples.get_indexer(fractions)

    def counts(column: str, weights: "pd.Series[bool] | None" = None) -> Any:
        cells = row * len(classes) + classes.get_indexer(pd.Index(objects[column]))
        return np.bincount(cells, weights, len(samples) * len(classes)).reshape(len(samples), -1)

    def pool_of(rows: pa.RecordBatch) -> Indices:
        return np.asarray(rows["sample"], np.intp)

    def place(rows: Chunk) -> Placement:
        at = np.where(np.asarray(rows["is_scored"]), row_of_fraction[np.asarray(rows["sample"])], -1)
        return Placement(at, {"objects": np.ones(len(at))})

    as_they_are = counts("predicted", ~objects["is_estimated"]).astype(float)
    sums = ClassSums.zeros(*as_they_are.shape)._replace(value=as_they_are, squares=as_they_are.copy())
    if correction:
        correction.estimate({"objects": sums}, pool_of, np.arange(len(fractions)), place)
    low, high = sums.interval(np.ones(1))
    columns = {
        "true": counts("label"),
        "count": counts("predicted"),
        "estimate": sums.value,
        "low": low,
        "high": high,
    }
    index = pd.MultiIndex.from_product([samples, classes], names=["sample", "class"])
    return (
        pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index)
        .sort_index()
        .reset_index()
    )
