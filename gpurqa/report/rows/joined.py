"""A table's rows as every export sees them: each with its sample, and the label that a person gave it."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import count
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpurqa.classify.predictor import SCHEMA
from gpurqa.errors import GpurqaError, Status
from gpurqa.pipeline.joins import Joins
from gpurqa.pipeline.schema import IDENTITY
from gpurqa.pipeline.tables import Table, open_table
from gpurqa.report.rows.copies import copied_rows, without
from gpurqa.sources.annotations import match_id, rename
from gpurqa.sources.units import Sample

log = logging.getLogger("gpurqa")

PathLike = str | os.PathLike[str]
CHUNK_ROWS = 100_000
_NOTHING = pa.scalar(None, pa.string())
_PLACE = ("time", "depth_m", "latitude", "longitude")
_LATE = ("volume_ml", "subsample_fraction", *_PLACE)
_ALWAYS = (*IDENTITY.names, "sample", *_PLACE, "annotation_status", "annotation_category", "predicted")


def mapped(column: pa.Array, function: Callable[[str], Any], kind: pa.DataType | None = None) -> pa.Array:
    """Apply a function once to each distinct text of a column. Nulls stay null."""
    coded = column.dictionary_encode()
    return pa.array(map(function, coded.dictionary.to_pylist()), kind or pa.string()).take(coded.indices)


def _class_folders(table: Table) -> set[str]:
    """Name the predicted classes, and the folders that lie among folders that mostly have such names."""
    predicted: set[str] = set()
    siblings: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    has_folders = {"source", "label"} <= set(table.schema.names)
    for batch in table.batches(["predicted", *("source", "id", "label") * has_folders]):
        predicted.update(batch["predicted"].drop_null().unique().to_pylist())
        if has_folders and batch["label"].null_count < len(batch):
            ids = batch["id"].cast(pa.string())
            above = pc.replace_substring_regex(ids, r"[^/]*/[^/]*$", "", max_replacements=1)
            places = pa.table({"source": batch["source"], "above": above, "label": batch["label"]})
            places = places.filter(pc.match_substring(ids, "/")).drop_null()
            for place in places.group_by(places.column_names, use_threads=False).aggregate([]).to_pylist():
                siblings[place["source"], place["above"]].add(place["label"])
    return predicted.union(*(names for names in siblings.values() if 2 * len(names & predicted) > len(names)))


class Rows:
    """A finished table, joined with what the user gives late. `gpurqa.export` describes the arguments."""

    def __init__(
        self,
        data: Any,
        labels: PathLike | None = None,
        classes: PathLike | None = None,
        samples: PathLike | None = None,
        folder_labels: bool | None = None,
    ) -> None:
        self.table: Table = open_table(data)
        if absent := [name for name in ("id", "status") if name not in self.table.schema.names]:
            raise GpurqaError(f"{self.table.name} has no column {absent[0]!r}; give a table from predict")
        self.has_predictions = "predicted" in self.table.schema.names
        self._joins = Joins(labels=labels, classes=classes, samples=samples)
        self._folder_labels = folder_labels
        self._class_folders = _class_folders(self.table) if self.has_predictions else set()
        self._stored = {sample.name: sample for sample in self.table.samples}
        self._is_selection = isinstance(data, pd.DataFrame) and not data.index.sort_values().equals(
            pd.RangeIndex(len(data))
        )
        self._copies = copied_rows(self.table)
        self._reported = False
        self._seen: dict[str, Sample] = {}
        self._places: dict[str, str] = {}
        self._folders: dict[bool, Counter[str]] = {True: Counter(), False: Counter()}
        self._matched: set[str | None] = set()

    def chunks(self, columns: Sequence[str]) -> Iterator[dict[str, pa.Array]]:
        """Stream the rows, with these columns of a table of predictions beside the usual ones.

        A column that the table lacks is null. `known` is the class that a person gave the object. `folder`
        is true where its sample is only the folder that it lies in.
        """
        wanted = [SCHEMA.field(name) for name in dict.fromkeys((*_ALWAYS, *columns))]
        present = [field.name for field in wanted if field.name in self.table.schema.names]
        held: list[pa.RecordBatch] = []
        for batch in without(self.table.batches(present), self._copies):
            held.append(batch)
            if sum(map(len, held)) >= CHUNK_ROWS:
                yield self._complete(pa.Table.from_batches(held), wanted)
                held = []
        if held:
            yield self._complete(pa.Table.from_batches(held), wanted)
        if not self._reported:
            self._report()
        self._reported = True

    def sample(self, name: str) -> Sample:
        """Describe a sample. What the user's file says replaces what the table stored."""
        if name not in self._seen:
            stored = self._stored.get(name, Sample(name))
            key = self._joins.samples.find(name)
            given = Sample(name) if key is None else self._joins.samples[key]
            late = {field: value for field in _LATE if (value := getattr(given, field)) is not None}
            self._seen[name] = replace(stored, **late)
        return self._seen[name]

    def samples(self) -> list[Sample]:
        """List the samples, empty ones included. Call it once the rows have been read."""
        if self._is_selection and self._stored.keys() - self._seen.keys():
            log.warning("Rows have been taken out of the table, so samples without rows are left out.")
        names = [name for name in self._stored if name in self._seen or not self._is_selection]
        return [self.sample(name) for name in dict.fromkeys([*names, *self._seen])]

    def _complete(self, chunk: pa.Table, wanted: list[pa.Field]) -> dict[str, pa.Array]:
        rows = {field.name: self._column(chunk, field) for field in wanted}
        rows["source"] = rows["source"].fill_null("")
        rows["status"] = rows["status"].fill_null(Status.OK.value)
        rows["known"], class_folder = self._known(rows)
        self._find_samples(rows, class_folder)
        if classes := self._joins.labelling.classes:
            for name in ("known", "predicted"):
                rows[name] = mapped(rows[name], lambda label: rename(label, classes))
        for name in _PLACE:
            rows[name] = self._placed(rows, name)
        return rows

    def _column(self, chunk: pa.Table, field: pa.Field) -> pa.Array:
        if field.name not in chunk.column_names:
            return pa.nulls(len(chunk), field.type)
        try:
            return chunk[field.name].cast(field.type, safe=False).combine_chunks()
        except pa.ArrowException as error:
            raise GpurqaError(f"{self.table.name} has a bad column {field.name!r}: {error}") from error

    def _known(self, rows: dict[str, pa.Array]) -> tuple[pa.Array, pa.Array]:
        """Give each object's validated label, and whether it lies in a class folder."""
        label = rows["label"]
        in_folder = pa.repeat(False, len(label))
        if label.null_count < len(label):
            folder = pc.struct_field(pc.extract_regex(rows["id"], r"(?P<name>[^/]*)/[^/]*$"), "name")
            in_folder = pc.and_(pc.equal(label, folder).fill_null(False), rows["annotation_status"].is_null())
        folders = pc.if_else(in_folder, label, _NOTHING)
        is_class = mapped(folders, self._is_class, pa.bool_()).fill_null(False)
        for entry in folders.drop_null().value_counts().to_pylist():
            self._folders[self._is_class(entry["values"])][entry["values"]] += entry["counts"]
        validated = pc.equal(rows["annotation_status"], "validated")
        known = [
            pc.if_else(pc.equal(in_folder, is_class), label, _NOTHING),
            pc.if_else(validated, rows["annotation_category"], _NOTHING),
        ]
        if labels := self._joins.labelling.labels:
            keys = mapped(rows["id"], lambda name: match_id(name, labels))
            self._matched.update(keys.unique().to_pylist())
            known.insert(0, mapped(keys, labels.__getitem__))
        return pc.coalesce(*known), is_class

    def _is_class(self, folder: str) -> bool:
        """Tell a folder such as `copepod` from one such as `day 1`."""
        if self._folder_labels is not None:
            return self._folder_labels
        if self.has_predictions:
            return folder in self._class_folders
        return folder not in self._stored and self._joins.samples.find(folder) is None

    def _find_samples(self, rows: dict[str, pa.Array], class_folder: pa.Array) -> None:
        rows["folder"] = lacking = rows["sample"].is_null()
        if lacking.true_count:
            holder = pc.replace_substring_regex(rows["id"], r"/?[^/]*$", "", max_replacements=1)
            above = pc.replace_substring_regex(holder, r"/?[^/]*$", "", max_replacements=1)
            place = pc.binary_join_element_wise(rows["source"], pc.if_else(class_folder, above, holder), "\0")
            place = pc.if_else(lacking, place, _NOTHING)
            named = mapped(place, self._named_sample)
            rows["folder"] = pc.and_(lacking, named.is_null())
            unnamed = mapped(pc.if_else(rows["folder"], place, _NOTHING), self._folder_sample)
            rows["sample"] = pc.coalesce(rows["sample"], named, unnamed)
        for name in rows["sample"].unique().to_pylist():
            self.sample(name)

    def _named_sample(self, place: str) -> str | None:
        """Give the nearest folder or zip that the file of samples names, as `extract` does."""
        folders = reversed(place.replace("\0", "/").split("/"))
        names = (name for folder in folders for name in (folder, folder.removesuffix(".zip")))
        return next(filter(None, map(self._joins.samples.find, names)), None)

    def _folder_sample(self, place: str) -> str:
        source, _, folder = place.partition("\0")
        name = folder or source.rpartition("/")[2] or "all"
        names = (f"{name} ({number})" if number > 1 else name for number in count(1))
        free = (each for each in names if each not in self._stored)
        return next(each for each in free if self._places.setdefault(each, place) == place)

    def _placed(self, rows: dict[str, pa.Array], field: str) -> pa.Array:
        """Give objects their sample's time or place, unless they have one of their own."""
        own = rows[field]

        def column(describe: Callable[[str], Sample | None]) -> pa.Array:
            def value(name: str) -> Any:
                found = getattr(describe(name), field, None)
                return datetime.fromisoformat(found) if isinstance(found, str) else found

            return mapped(rows["sample"], value, own.type)

        inherited = pc.equal(own, column(self._stored.get)).fill_null(False)
        return pc.if_else(pc.or_(own.is_null(), inherited), column(self.sample), own)

    def _report(self) -> None:
        advice = {
            True: "are taken as validated labels; if they are not, give --no-folder-labels",
            False: "are not taken as labels; if they are classes, give --folder-labels",
        }
        for is_class, folders in self._folders.items():
            if folders and self._folder_labels is None:
                some = f"{folders.total():,}", next(iter(folders)), advice[is_class]
                log.warning("The folder names of %s objects, such as %r, %s.", *some)
        if unmatched := [key for key in self._joins.labelling.labels or () if key not in self._matched]:
            log.warning("%d of the labels' ids match no object, such as %r.", len(unmatched), unmatched[0])
        given = self._joins.samples
        keys = {name: given.find(name) for name in self._stored | self._seen}
        if unused := sorted(given.keys() - keys.values()):
            log.warning("%d of the file's samples match nothing, such as %r.", len(unused), unused[0])
        for name, key in keys.items():
            if key and given[key].pixel_size_um not in (None, self.sample(name).pixel_size_um):
                log.warning(
                    "The file's pixel size for %r is not used, because sizes are measured with the images. "
                    "Give the file to extract, or to predict.",
                    name,
                )
                break
