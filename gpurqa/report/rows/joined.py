"""A table's rows as every export sees them: each with its sample, and any label that it has."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import count
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpurqa._core.errors import GpurqaError, Status
from gpurqa.classify.predictor import SCHEMA
from gpurqa.pipeline.joins import Joins
from gpurqa.pipeline.schema import IDENTITY
from gpurqa.pipeline.tables import Table, open_table
from gpurqa.report.outputs import PathLike
from gpurqa.report.rows.copies import copied_rows, without
from gpurqa.report.rows.labels import NOTHING, Labels, mapped
from gpurqa.sources.annotations import rename
from gpurqa.sources.units import Sample

log = logging.getLogger("gpurqa")

CHUNK_ROWS = 100_000
_PLACE = ("time", "depth_m", "latitude", "longitude")
_LATE = ("volume_ml", "subsample_fraction", *_PLACE)
_ALWAYS = (*IDENTITY.names, "sample", *_PLACE, "annotation_status", "annotation_category", "predicted")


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
        self._joins = Joins(labels=labels, classes=classes, samples=samples)
        self._labels = Labels(self.table, self._joins, folder_labels)
        self._stored = {sample.name: sample for sample in self.table.samples}
        self._is_selection = isinstance(data, pd.DataFrame) and not data.index.sort_values().equals(
            pd.RangeIndex(len(data))
        )
        self._copies = copied_rows(self.table)
        self._reported = False
        self._seen: dict[str, Sample] = {}
        self._places: dict[str, str] = {}

    def chunks(self, columns: Sequence[str]) -> Iterator[dict[str, pa.Array]]:
        """Stream the rows, with these columns of a table of predictions beside the usual ones.

        A column that the table lacks is null. `known` is the class that the object had before any prediction,
        and `validated` says that a person gave it. `folder` is true where its sample is only its folder.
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
        rows |= self._labels.of(rows)
        self._find_samples(rows, rows.pop("in_class_folder"))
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

    def _find_samples(self, rows: dict[str, pa.Array], class_folder: pa.Array) -> None:
        rows["folder"] = lacking = rows["sample"].is_null()
        if lacking.true_count:
            holder = pc.replace_substring_regex(rows["id"], r"/?[^/]*$", "", max_replacements=1)
            above = pc.replace_substring_regex(holder, r"/?[^/]*$", "", max_replacements=1)
            place = pc.binary_join_element_wise(rows["source"], pc.if_else(class_folder, above, holder), "\0")
            place = pc.if_else(lacking, place, NOTHING)
            named = mapped(place, self._named_sample)
            rows["folder"] = pc.and_(lacking, named.is_null())
            unnamed = mapped(pc.if_else(rows["folder"], place, NOTHING), self._folder_sample)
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
        self._labels.report()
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
