"""From a table or a source of images to the labelled rows that a model learns from."""

import logging
import os
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from gpurqa._core.errors import GpurqaError, Status
from gpurqa.classify.contract import Rows
from gpurqa.classify.inputs import PIXEL_TOLERANCE, feature_matrix, one_table
from gpurqa.features import catalogue
from gpurqa.pipeline.api import extract_to
from gpurqa.pipeline.joins import Joins
from gpurqa.pipeline.settings import Record
from gpurqa.pipeline.summary import Progress
from gpurqa.pipeline.tables import Table

Data: TypeAlias = Any
"""A table (a path, a DataFrame or a `Table`), or anything that `extract` takes."""
File: TypeAlias = str | os.PathLike[str]

MAX_CLASSES = 1000
_DESCRIBING = ["source", "id", "label", "status", "sample", "pixel_size_um"]

log = logging.getLogger("gpurqa")


@dataclass(frozen=True, eq=False)
class Labelled:
    """The measured and labelled objects of a table."""

    rows: Rows
    objects: pd.DataFrame
    """Their `source` and `id`."""
    samples: NDArray[np.intp]
    """A number for each one's sample, or -1."""
    features: tuple[str, ...]
    record: Record | None
    pixel_size_um: tuple[float, float] | None
    left_out: dict[str, int]
    """The table's other rows, counted by why they were not used."""


def some(names: Sequence[str], most: int = 5) -> str:
    """List the first few names for a message."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more


def gather(
    data: Data,
    features: str | Sequence[str] | None = None,
    columns: Sequence[str] | None = None,
    labels: File | None = None,
    classes: File | None = None,
    backend: str = "auto",
    progress: Callable[[Progress], None] | None = None,
    pixel_size: float | None = None,
) -> Labelled:
    """Read a table's usable rows, measuring them first if `data` is images. `train` describes the options."""
    if features is not None and columns is not None:
        raise GpurqaError("give features or columns, not both")
    table = one_table(data)
    if table is None:
        if columns is not None:
            raise GpurqaError("columns picks from a table; for images, give features")
        options: dict[str, Any] = {"features": features, "labels": labels, "classes": classes}
        table = extract_to(
            data, None, backend=backend, progress=progress, pixel_size=pixel_size, **options
        ).table
        table, labels, classes = replace(table, name="the source"), None, None
    elif pixel_size is not None:
        raise GpurqaError(f"{table.name} is a table, so it is too late for pixel_size; give that to extract")
    if not table.num_rows:
        raise GpurqaError(f"{table.name} has no rows")
    sets = () if columns is not None else _choose_sets(table, features)
    names = catalogue.columns(sets) if columns is None else _check_columns(table, columns)

    about = table.to_pandas([name for name in _DESCRIBING if name in table.schema.names])
    about = about.reindex(columns=_DESCRIBING)
    about.attrs = {}
    if labels is not None or classes is not None:
        about["label"] = _relabel(table, labels, classes)
    # Whole numbers with gaps among them come as floats, and the class 5 must not be named "5.0".
    label = _one_spelling(about["label"].convert_dtypes().astype("string").fillna(""))
    measured = (about["status"].astype("string").fillna(Status.OK) == Status.OK).to_numpy(bool)
    named = (label != "").to_numpy(bool)
    if not named.any():
        raise GpurqaError(
            f"no object in {table.name} has a label; sort the images into a folder for each class, or give "
            "a table of ids and classes with --labels"
        )

    x, finite = _read_finite(table, names, measured & named)
    # A copy of an object would be scored by a model that had learned the original.
    keys = about.loc[finite, ["id"]].assign(label=label[finite], features=x.sum(axis=1))
    used = finite.copy()
    if (copies := (keys.duplicated() & keys["id"].notna()).to_numpy()).any():
        x, used[finite] = x[~copies], ~copies
    reasons = {
        "not ok": ~measured,
        "unlabelled": measured & ~named,
        "missing values": measured & named & ~finite,
        "listed twice": finite & ~used,
    }
    left_out = {reason: int(which.sum()) for reason, which in reasons.items() if which.any()}
    if left_out:
        counts = ", ".join(f"{count:,} {reason}" for reason, count in left_out.items())
        log.warning("Using %s of %s rows; left out: %s.", f"{len(x):,}", f"{len(about):,}", counts)

    about = about[used].reset_index(drop=True)
    y, found = pd.factorize(label[used], sort=True)
    rows = Rows(x, y, tuple(found), names)
    _check_classes(rows, table.name)
    samples = pd.factorize(about["sample"].astype("string").replace("", None))[0]
    record = table.record
    if record and record.settings and sets:
        record = replace(record, settings=replace(record.settings, features=sets))
    return Labelled(rows, about[["source", "id"]], samples, sets, record, _pixel_sizes(about), left_out)


def _choose_sets(table: Table, features: str | Sequence[str] | None) -> tuple[str, ...]:
    present = set(table.feature_columns)
    wanted = catalogue.resolve(features)
    found = tuple(name for name in wanted if present.issuperset(catalogue.columns([name])))
    if absent := [name for name in wanted if name not in found]:
        if features is not None or not found:
            column = next(name for name in catalogue.columns(absent) if name not in present)
            raise GpurqaError(
                f"{table.name} lacks the feature sets {', '.join(absent)} (it has no numeric column "
                f"{column!r}); extract them, or name the sets that it has with --features"
            )
        log.info("Using the default feature sets that %s has: %s.", table.name, ", ".join(found))
    return found


def _check_columns(table: Table, columns: Sequence[str]) -> tuple[str, ...]:
    names = tuple(dict.fromkeys([columns] if isinstance(columns, str) else columns))
    present = table.feature_columns
    if unfit := [name for name in names if name not in present]:
        raise GpurqaError(f"{table.name} has no numeric feature {some(unfit)}; metadata is never a feature")
    if not names:
        raise GpurqaError("columns names no feature")
    return names


def _relabel(table: Table, labels: File | None, classes: File | None) -> list[str | None]:
    """Give a table's labels as `extract` would have with these files."""
    joins = Joins(labels=labels, classes=classes)
    ids = table.read(["id"])["id"].cast(pa.string()).to_pylist()
    known = table.read(["label"])["label"] if "label" in table.schema.names else pa.nulls(len(ids))
    if unmatched := joins.unmatched(table):
        log.warning("Ids in %s that match no object: %s.", labels, some(unmatched))
    return list(joins.labelling.apply(ids, known.cast(pa.string()).to_pylist()))


def _one_spelling(labels: "pd.Series[str]") -> "pd.Series[str]":
    """Merge labels that look alike: they differ only in outer spaces, or in how accents are encoded."""
    first: dict[str, str] = {}
    names = {text: text.strip() for text in labels.unique()}
    return labels.map(
        {text: first.setdefault(unicodedata.normalize("NFC", name), name) for text, name in names.items()}
    )


def _read_finite(
    table: Table, names: Sequence[str], wanted: NDArray[np.bool_]
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Read the wanted rows that have every value, and mark which those were."""
    x, used = np.empty((np.count_nonzero(wanted), len(names))), wanted.copy()
    start = filled = 0
    for batch in table.batches(names):
        values = feature_matrix(batch, names)
        keep = used[start : start + len(batch)]
        keep &= np.isfinite(values).all(axis=1)
        count = int(keep.sum())
        x[filled : filled + count] = values[keep]
        start, filled = start + len(batch), filled + count
    return x[:filled], used


def _check_classes(rows: Rows, name: str) -> None:
    if not rows.classes:
        raise GpurqaError(f"none of the labelled objects in {name} has status ok and all its features")
    if len(rows.classes) == 1:
        raise GpurqaError(f"{name} has only the class {rows.classes[0]!r}; a classifier needs two or more")
    if len(rows.classes) > MAX_CLASSES:
        raise GpurqaError(
            f"{name} has {len(rows.classes):,} classes, such as {some(rows.classes, 2)}, and the limit is "
            f"{MAX_CLASSES:,}; are those labels really classes?"
        )
    if lone := [label for label, count in zip(rows.classes, rows.counts, strict=True) if count == 1]:
        if len(rows.classes) - len(lone) < 2:
            raise GpurqaError(
                f"a classifier needs two classes with two or more objects each, and in {name} there is only "
                f"one object of {some(lone)}"
            )
        log.warning("Classes with one object are barely learned, and fail cross-validation: %s.", some(lone))


def _pixel_sizes(about: pd.DataFrame) -> tuple[float, float] | None:
    sizes = pd.to_numeric(about["pixel_size_um"], errors="coerce").dropna()
    if sizes.empty:
        return None
    least, most = float(sizes.min()), float(sizes.max())
    if most > least * (1 + PIXEL_TOLERANCE):
        log.warning("Pixel sizes run from %g to %g µm, and features are measured in pixels.", least, most)
    return least, most
