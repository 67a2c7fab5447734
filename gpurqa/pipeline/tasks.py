"""One unit's way from file to part, which is the same in every process."""

import os
import platform
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import pyarrow as pa

from gpurqa._core import backends, gpu
from gpurqa._core.backends import Backend
from gpurqa._core.errors import Status
from gpurqa.features import catalogue
from gpurqa.pipeline import columns, journal, parts
from gpurqa.pipeline.joins import Joins
from gpurqa.pipeline.measure import Measuring
from gpurqa.pipeline.schema import feature_schema
from gpurqa.pipeline.settings import Settings
from gpurqa.pipeline.slices import Slice
from gpurqa.pipeline.step import Step
from gpurqa.pipeline.worker import DeviceFault
from gpurqa.sources.units import METADATA, Unit

ROWS_PER_OBJECT = 50
"""About how many stored rows can be rewritten in the time that one small image takes."""


@dataclass
class Task:
    """The making of one part."""

    index: int
    key: str
    unit: Unit | Slice
    relabel: Path | None = None
    """A part that has these rows already, but for their labels."""
    suspect: bool = False
    """Whether it may kill its process, and so must not run in the caller's."""

    @property
    def effort(self) -> float:
        """Its work, counted in small images. Even an empty unit makes some."""
        return 10 + self.unit.count / (ROWS_PER_OBJECT if self.relabel or isinstance(self.unit, Slice) else 1)


@dataclass
class Result:
    """What a task made."""

    part: Path | pa.Table
    statuses: dict[str, int]
    backend: Backend
    examples: dict[Status, str]


def _this_process() -> tuple[str, int]:
    return platform.node(), os.getpid()


@dataclass
class Job:
    """What all the tasks of a run share."""

    settings: Settings
    schema: pa.Schema
    """That of the parts, with the record."""
    joins: Joins
    step: Step | None
    backend: str
    """As the user named it. Each worker settles `auto` for itself."""
    work: Path
    """A folder for journals and new parts."""
    stored: bool
    """Whether parts are files. If not, they go back to the caller."""
    origin: tuple[str, int] = field(default_factory=_this_process)

    def started_here(self) -> bool:
        """Say whether this is the caller's process."""
        return self.origin == _this_process()

    def do(self, task: Task) -> Result:
        """Make a task's part."""
        if not self.stored:
            self.work.mkdir(0o700, parents=True, exist_ok=True)  # The caller may be on another machine.
        with journal.Journal(self.work / f"{task.key}{journal.SUFFIX}") as notes:
            try:
                return self._do(task, notes, backends.resolve(self.backend))
            except Exception as error:
                if gpu.is_cuda_error(error):
                    raise DeviceFault(f"CUDA failed on {platform.node()} ({error})") from error
                raise

    def _do(self, task: Task, notes: journal.Journal, backend: Backend) -> Result:
        examples: dict[Status, str] = {}
        if isinstance(task.unit, Slice):
            tables = task.unit.batches(self.step.columns if self.step else ())
        else:
            measuring = Measuring(self.settings, self.joins.masks, backend, notes)
            tables, examples = iter([self._rows(task, task.unit, measuring)]), measuring.examples
        statuses: Counter[str] = Counter()
        made = []
        for rows in tables:
            statuses.update(map(str, rows["status"].to_pylist()))
            made.append(self.step(rows, backend).cast(self.schema) if self.step and len(rows) else rows)
        batches = [batch for rows in made if len(rows) for batch in rows.to_batches()]
        table = pa.Table.from_batches(batches, self.schema)
        if not self.stored:
            return Result(table, dict(statuses), backend, examples)
        path = self.work / uuid4().hex
        parts.write_part(path, table, statuses)
        return Result(path, dict(statuses), backend, examples)

    def _rows(self, task: Task, unit: Unit, measuring: Measuring) -> pa.Table:
        ids, labels, metadata, pixel_sizes = [], [], [], []
        by_sample: dict[Any, float | None] = self.joins.pixel_sizes(unit.samples)
        for item in self.joins.items(unit):
            pixel_size = by_sample.get(item.metadata.get("sample"), by_sample[None])
            ids.append(item.id)
            labels.append(item.label)
            metadata.append(item.metadata)
            pixel_sizes.append(pixel_size)
            if not task.relabel:
                measuring.add(item, pixel_size)
        found = {
            "source": columns.texts([unit.source] * len(ids)),
            "id": columns.texts(ids),
            "label": columns.texts(self.joins.labelling.apply(ids, labels)),
            "pixel_size_um": columns.floats(np.array(pixel_sizes, dtype=float)),
        }
        given = set().union(*metadata)
        for name, kind in zip(METADATA.names, METADATA.types, strict=True):
            values = [row.get(name) for row in metadata] if name in given else [None] * len(ids)
            found[name] = columns.any_type(values, kind)
        schema = feature_schema(catalogue.columns(self.settings.features))
        if task.relabel:
            earlier = parts.read_part(task.relabel)
            found = dict(zip(earlier.column_names, earlier.columns, strict=True)) | found
        else:
            found |= measuring.finish()
        return pa.Table.from_arrays([found[name] for name in schema.names], schema=schema)
