"""From tables and images to the labelled rows that a model learns from."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpurqa._core.arrays import Flags, Floats, Indices
from gpurqa._core.errors import GpurqaError, Status, counted, some
from gpurqa.classify.contract import TrainingSet
from gpurqa.classify.models.rows import Matrix, collected, column_ranges, some_rows, spans
from gpurqa.features import catalogue
from gpurqa.pipeline import Data, Executor, ProgressCallback, Run, split_inputs
from gpurqa.table import (
    LABELLING,
    MAX_COPIES,
    Annotations,
    Chunk,
    Labelling,
    Provenance,
    Settings,
    Table,
    common_provenance,
    one_spelling,
)

log = logging.getLogger("gpurqa")

Features = str | Sequence[str] | None

MAX_CLASSES = 1000
MAX_SOURCES_LISTED = 20
PIXEL_TOLERANCE = 0.05
"""Pixel sizes within this share of each other count as one magnification."""
MIN_TELLING_COLUMNS = 8
"""Objects that are equal in this many features may be copies, whatever their hashes."""
_KEPT = ["source", "id", "locator", "pixel_hash"]
_READ = [*_KEPT, "status", "sample", "speck", "pixel_size_um"]


@dataclass(frozen=True, eq=False)
class Labelled:
    """The measured and labelled objects of some tables."""

    rows: TrainingSet
    objects: pd.DataFrame
    """Their `source`, `id`, `locator` and `pixel_hash`. The index is each one's row in the tables."""
    samples: Indices
    """A number for each one's sample, or -1."""
    images: Indices
    """A number for each one's image, which is shared by objects that may be copies of each other."""
    features: tuple[str, ...]
    record: Provenance | None
    pixel_size_um: tuple[float, float] | None
    left_out: dict[str, int]
    """The tables' other rows, counted by why they were not used."""

    def with_features(self, sets: tuple[str, ...]) -> "Labelled":
        """Give the same objects with some of their feature sets."""
        rows = self.rows.with_columns([*map(self.rows.columns.index, catalogue.columns(sets))])
        return replace(self, rows=rows, features=sets, record=self.record and self.record.with_features(sets))


def load(
    data: Data,
    features: Features,
    columns: Sequence[str] | None,
    annotations: Annotations,
    use_folders: bool | None,
    backend: str,
    progress: ProgressCallback | None,
) -> Labelled:
    """Read tables, and measure images as those were. `train` describes the options."""
    if features is not None and columns is not None:
        raise GpurqaError("give `features=` or `columns=`, not both")
    tables, images = split_inputs(data)
    tables = list(map(annotations.join, tables))
    if images is not None:
        if columns is not None:
            raise GpurqaError("`columns=` picks from a table; for images, give `features=`")
        earlier = _measured_with(tables)
        settings = earlier.settings if earlier and earlier.settings else Settings()
        features = _choose_sets(tables, features)
        record = Provenance(replace(settings, features=features))
        with Executor() as executor:
            run = Run(record, annotations, None, backend, executor, progress, only_labelled=True)
            tables.append(run.make(images).table)
    annotations.check_labels(tables)
    return gather(tables, features, columns, use_folders)


def gather(
    tables: Sequence[Table], features: Features, columns: Sequence[str] | None, use_folders: bool | None
) -> Labelled:
    """Read the usable rows of tables that have their annotations."""
    name = _name_of(tables)
    if not sum(table.num_rows for table in tables):
        raise GpurqaError(f"{name} has no rows")
    record = _measured_with(tables)
    sets = () if columns is not None else _choose_sets(tables, features)
    names = catalogue.columns(sets) if columns is None else _check_columns(tables, columns)

    about = _describe(tables, use_folders)
    measured, named = (about["status"] == Status.OK).to_numpy(), about["label"].notna().to_numpy()
    if not named.any():
        raise GpurqaError(
            f"no object in {name} has a label; sort the images into a folder for each class, or give a "
            "table of ids and classes with `labels=`"
        )
    x, finite = _read_finite(tables, names, measured & named)
    total, about = len(about), about[finite]
    images, is_copy = _find_copies(about, x)
    listed_twice = is_copy & about.duplicated(["id", "label"]).to_numpy()
    reasons = {
        "not ok": ~measured,
        "unlabelled": measured & ~named,
        "missing values": measured & named & ~finite,
        "listed twice": listed_twice,
        "copies": is_copy & ~listed_twice,
    }
    if is_copy.any():
        x, about, images = some_rows(x, ~is_copy), about[~is_copy], images[~is_copy]
    left_out = {reason: int(which.sum()) for reason, which in reasons.items() if which.any()}
    if left_out:
        counts = ", ".join(f"{count:,} {reason}" for reason, count in left_out.items())
        log.warning("Using %s of %s rows; left out: %s.", f"{len(x):,}", f"{total:,}", counts)

    y, classes = pd.factorize(about["label"], sort=True)
    rows = TrainingSet(x, y, tuple(classes), names)
    _check_classes(rows, name)
    _report_origins(about)
    samples = pd.factorize(about["sample"].replace("", None))[0]
    record = record.with_features(sets) if record and sets else record
    return Labelled(rows, about[_KEPT], samples, images, sets, record, _pixel_sizes(about), left_out)


def feature_matrix(rows: Mapping[str, pa.Array], columns: Sequence[str]) -> Floats:
    """Give some numeric columns as one array, with NaN for null."""
    matrix = np.empty((len(columns), len(rows[columns[0]])))
    for values, name in zip(matrix, columns, strict=True):
        values[:] = rows[name].to_numpy(zero_copy_only=False)
    return matrix.T


def _name_of(tables: Sequence[Table]) -> str:
    return tables[0].name if len(tables) == 1 else "the input"


def _measured_with(tables: Sequence[Table]) -> Provenance | None:
    """Say how the tables were all measured. Features that were measured differently are never mixed."""
    records = [table.measured_with() for table in tables]
    if any(records) and not all(records):
        raise GpurqaError(
            f"{tables[records.index(None)].name} does not record how it was measured, so it cannot be mixed "
            "with other input; extract its images again"
        )
    return common_provenance(records, _name_of(tables))


def _choose_sets(tables: Sequence[Table], features: Features) -> tuple[str, ...]:
    sets = catalogue.resolve(features)
    deep = catalogue.columns([catalogue.DEEP])
    if features is None and tables and all(set(deep) <= set(table.feature_columns) for table in tables):
        sets = (*sets, catalogue.DEEP)  # Nobody pays for it in order to leave it out.
    for table in tables:
        present = set(table.feature_columns)
        if not present and "predicted" in table.schema.names:
            raise GpurqaError(
                f"{table.name} holds predictions and no features. Give a table from extract, or score this "
                "one with gpurqa.evaluate_predictions"
            )
        found = tuple(name for name in sets if present.issuperset(catalogue.columns([name])))
        if absent := [name for name in sets if name not in found]:
            if features is not None or not found:
                column = next(name for name in catalogue.columns(absent) if name not in present)
                raise GpurqaError(
                    f"{table.name} lacks the feature sets {', '.join(absent)} (it has no numeric column "
                    f"{column!r}); extract them, or name the sets that it has with `features=`"
                )
            log.info("Using the default feature sets that %s has: %s.", table.name, ", ".join(found))
        sets = found
    return sets


def _check_columns(tables: Sequence[Table], columns: Sequence[str]) -> tuple[str, ...]:
    names = tuple(dict.fromkeys([columns] if isinstance(columns, str) else columns))
    if not names:
        raise GpurqaError("`columns=` names no feature")
    for table in tables:
        if unfit := sorted(set(names).difference(table.feature_columns), key=names.index):
            raise GpurqaError(
                f"{table.name} has no numeric feature {some(unfit)}; metadata is never a feature"
            )
    return names


def _describe(tables: Sequence[Table], use_folders: bool | None) -> pd.DataFrame:
    """Give a row for each object, with its `label` and whether that is `validated`."""

    labelling = Labelling(tables, use_folders)

    def describe(rows: Chunk) -> pa.Table:
        validated, _, known = labelling.of(rows)
        label = pc.if_else(pc.equal(pc.utf8_trim_whitespace(known), ""), None, known)
        return pa.table(
            {name: rows[name] for name in _READ} | {"label": label, "validated": validated.is_valid()}
        )

    chunks = (rows for table in tables for rows in table.chunks([*_READ, *LABELLING]))
    about: pd.DataFrame = pa.concat_tables(map(describe, chunks)).to_pandas()
    if use_folders is None and about["label"].nunique() < 2:  # Only the folders can be meant.
        return _describe(tables, use_folders=True)
    about["label"] = about["label"].map(one_spelling(Counter(about["label"].dropna())))
    return about


def _read_finite(tables: Sequence[Table], names: Sequence[str], wanted: Flags) -> tuple[Matrix, Flags]:
    """Read the wanted rows that have every value, and mark which those were."""
    used = wanted.copy()

    def parts() -> Iterator[Floats]:
        start = 0
        for rows in (rows for table in tables for rows in table.chunks(names, least_rows=1)):
            values = feature_matrix(rows, names)
            keep = used[start : start + len(values)]
            keep &= np.isfinite(values).all(axis=1)
            yield values[keep]
            start += len(values)

    return collected(parts(), int(wanted.sum()), len(names)), used


def _find_copies(about: pd.DataFrame, x: Matrix) -> tuple[Indices, Flags]:
    """Number the objects' images, and mark the copies that add nothing.

    A copy would be scored by a model that had learned its original. Specks are equal by chance, so they and
    objects with no hash are copies only if their file names are equal too. A copy with another label stays,
    unless only its original's label is validated. Whatever may be a copy shares its original's number.
    """
    parts = (pd.DataFrame(x[span], about.index[span], copy=False) for span in spans(x))
    values = pd.concat([pd.util.hash_pandas_object(part, index=False).astype(str) for part in parts])
    alone = pd.Series(about.index, about.index).astype(str)
    by_name = values + about["id"].str.replace(".*/", "", regex=True).fillna(alone)
    same = about["pixel_hash"].where(about["speck"].eq(False)).fillna(by_name)
    ranked = (
        about[["label", "validated"]]
        .assign(same=same)
        .sort_values("validated", ascending=False, kind="stable")
    )
    is_copy = ranked.duplicated(["same", "label"])
    is_copy |= ~ranked["validated"] & ranked.groupby("same")["validated"].transform("first")
    if x.shape[1] >= MIN_TELLING_COLUMNS:
        is_common_speck = about["speck"].eq(True) & (values.groupby(values).transform("size") > MAX_COPIES)
        same = same.where(is_common_speck, values)
    return pd.factorize(same)[0], is_copy.sort_index().to_numpy(bool)


def _check_classes(rows: TrainingSet, name: str) -> None:
    if not rows.classes:
        raise GpurqaError(f"none of the labelled objects in {name} has status ok and all its features")
    if len(rows.classes) == 1:
        raise GpurqaError(f"{name} has only the class {rows.classes[0]!r}; a classifier needs two or more")
    if np.array_equal(*column_ranges(rows.x)):
        raise GpurqaError(f"every feature is constant in {name}, so nothing tells the classes apart")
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


def _report_origins(about: pd.DataFrame) -> None:
    """List the classes that each source gave. Folders that no other source has may be stations."""
    origin = ("the folders of " + about["source"].fillna("the table")).where(
        ~about["validated"], "validated labels"
    )
    classes = about["label"].groupby(origin, sort=False).unique()
    spread = Counter(name for names in classes for name in names)
    is_odd = len(classes) > 1 and any(all(spread[name] == 1 for name in names) for names in classes)
    for place, names in classes[:MAX_SOURCES_LISTED].items():
        count, listed = counted(len(names), "class", "classes"), some(sorted(names), MAX_SOURCES_LISTED)
        log.log(logging.WARNING if is_odd else logging.INFO, "%s from %s: %s.", count, place, listed)


def _pixel_sizes(about: pd.DataFrame) -> tuple[float, float] | None:
    sizes = about["pixel_size_um"].dropna()
    if sizes.empty:
        return None
    least, most = float(sizes.min()), float(sizes.max())
    if most > least * (1 + PIXEL_TOLERANCE):
        log.warning("Pixel sizes run from %g to %g µm, and features are measured in pixels.", least, most)
    return least, most
