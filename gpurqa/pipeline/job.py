"""One shard's way from file to part, which is the same in every process."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from pathlib import Path
from typing import Protocol, TypeAlias
from uuid import uuid4

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gpurqa._core.backends import Backends, Choice
from gpurqa._core.errors import Status
from gpurqa.pipeline.frames import FrameSearch, frame_columns
from gpurqa.pipeline.kept import kept_columns, no_kept_columns
from gpurqa.pipeline.measure import JOURNAL_SUFFIX, Journal, Measuring, Recipe
from gpurqa.pipeline.tables import Slice
from gpurqa.sources import METADATA, FrameShard, Item, OwnOutput, Shard
from gpurqa.table import LEADING, Annotations, Census, Chunk, Provenance, Table, folder, take_census

log = logging.getLogger("gpurqa")

_SLICE_BATCH_ROWS = 16_384

Revision: TypeAlias = Callable[[slice], Chunk]
"""Gives new values of some columns, for a range of a table's rows."""


class Classifier(Protocol):
    """How `predict` streams through a run: it turns features into classes wherever they were measured."""

    @property
    def columns(self) -> Sequence[str]:
        """The features that it reads."""

    def __call__(self, rows: Chunk, backends: Backends) -> Chunk:
        """Give the columns of `PREDICTIONS` for rows of `LEADING` and its features, `ok` or not."""

    def revision(self, table: Table, scratch: Path) -> Revision | None:
        """Work out the columns that depend on other rows, once the table is whole."""


@dataclass(frozen=True)
class Part:
    """A part that is to be made."""

    index: int
    key: str
    shard: Shard | Slice
    relabel: Path | None = None
    """A part that has these rows already, but for their labels and samples."""


@dataclass
class Result:
    """What was made."""

    rows: Path | pa.Table
    counts: folder.PartCounts
    choices: dict[str, Choice]
    examples: dict[Status, str] = field(default_factory=dict)


@dataclass
class PartMaker:
    """What all the tasks of a run share."""

    recipe: Recipe
    record: Provenance
    schema: pa.Schema
    annotations: Annotations
    classifier: Classifier | None
    backends: Backends
    work: Path
    """A folder for journals and new parts."""
    is_stored: bool
    """Whether parts are files. If not, they go back to the caller."""
    only_labelled: bool

    def __call__(self, part: Part) -> Result:
        """Make a part."""
        if not self.is_stored:
            self.work.mkdir(0o700, parents=True, exist_ok=True)  # The caller may be on another machine.
        examples: dict[Status, str] = {}
        census: Census = Counter()
        chunks: Iterable[Chunk]
        if isinstance(part.shard, Slice):
            assert self.classifier
            kept = [column.name for column in part.shard.table.carried]
            chunks = part.shard.table.chunks(
                [*LEADING.names, *kept, *self.classifier.columns], _SLICE_BATCH_ROWS
            )
        elif part.relabel:
            earlier = pq.ParquetFile(part.relabel, page_checksum_verification=True).read(use_threads=False)
            names = set(earlier["id"].to_pylist())
            with self._journal(part) as journal:
                items = [item for item in self._items(part.shard, self.backends, journal) if item.id in names]
            rows, census = self._describe(part.shard, items)
            chunks = [{name: earlier[name].combine_chunks() for name in earlier.column_names} | rows]
        else:
            with self._journal(part) as journal:
                measuring = Measuring(self.recipe, self.backends, journal, any(self.pixel_sizes(part.shard)))
                rows, census = self._describe(part.shard, list(self._measured(part.shard, measuring)))
                chunks, examples = [measuring.finish(rows["pixel_size_um"]) | rows], measuring.examples

        statuses: Counter[str] = Counter()
        batches = []
        for rows in (rows for rows in chunks if len(rows["id"])):
            if self.classifier and not part.relabel:
                rows = (
                    no_kept_columns(len(rows["id"]), self.schema)
                    | rows
                    | self.classifier(rows, self.backends)
                )
            statuses.update(rows["status"].to_pylist())
            batches.append(pa.record_batch([rows[name] for name in self.schema.names], schema=self.schema))
        table, counts = pa.Table.from_batches(batches, self.schema), folder.PartCounts(dict(statuses), census)
        if not self.is_stored:
            return Result(table, counts, dict(self.backends.choices), examples)
        folder.write_part(path := self.work / uuid4().hex, table, counts)
        return Result(path, counts, dict(self.backends.choices), examples)

    def pixel_sizes(self, shard: Shard) -> list[tuple[object, float]]:
        """List the pixel sizes that a shard's objects may have, each with its sample."""
        samples = map(self.annotations.describe, shard.samples or self.annotations.samples.values())
        sizes: dict[object, float | None] = {sample.key: sample.pixel_size_um for sample in samples}
        usual = self.annotations.pixel_size
        return [
            (key, size)
            for key, size in ({None: usual} | sizes).items()
            if size and (not key or size != usual)
        ]

    def _journal(self, part: Part) -> Journal:
        return Journal(self.work / f"{part.key}{JOURNAL_SUFFIX}")

    def _items(self, shard: Shard, backends: Backends, journal: Journal) -> Iterator[Item]:
        if not (isinstance(shard, FrameShard) and self.record.frames):
            return shard.items()
        segmentation, check_depth = self.recipe.settings.segmentation, self.recipe.check_depth
        return FrameSearch(shard, self.record.frames, segmentation, backends, check_depth, journal).objects()

    def _measured(self, shard: Shard, measuring: Measuring) -> Iterator[Item]:
        """Measure a shard's items, and yield those that are objects."""
        wanted: Iterable[bool] = repeat(True)
        if self.only_labelled:
            rows, _ = self._describe(shard, list(shard.items()))
            wanted = pc.coalesce(rows["label"], rows["source_label"]).is_valid().to_pylist()
        items = self._items(shard, measuring.backends, measuring.journal)
        for item, is_wanted in zip(items, wanted, strict=False):
            try:
                measuring.add(item, is_wanted)
            except OwnOutput:
                log.info("%r is a figure of gpurqa's, and no object.", item.id)
            else:
                yield item

    def _describe(self, shard: Shard, items: Sequence[Item]) -> tuple[Chunk, Census]:
        """Give the columns that need no pixels, annotated, and the census from before that."""
        texts = {
            "source": [shard.source] * len(items),
            "id": [item.id for item in items],
            "label": [item.label for item in items],
            "label_source": [item.label_source for item in items],
            "locator": [item.locator for item in items],
            "settings": [self.record.to_text()] * len(items),
        }
        rows = {name: pa.array(values, pa.string()) for name, values in texts.items()}
        rows["source_label"] = rows["label"]
        known = set().union(*(item.metadata for item in items))
        for name, kind in zip(METADATA.names, METADATA.types, strict=True):
            if name in known:  # A value that does not equal itself is NaN, and so unknown.
                values = (item.metadata.get(name) for item in items)
                rows[name] = pa.array([value if value == value else None for value in values], kind)
            else:
                rows[name] = pa.nulls(len(items), kind)
        census = take_census(rows)
        for step in self.annotations.derivations(shard.samples):
            rows |= step.derive(rows)
        enlargements = pa.array([item.enlargement for item in items], pa.float64())
        rows["pixel_size_um"] = pc.divide(self.annotations.pixel_sizes(rows, shard.samples), enlargements)
        rows |= kept_columns(items, self.annotations.keep, self.schema)
        return rows | (frame_columns(items) if isinstance(shard, FrameShard) else {}), census
