"""Matching a run's units with the parts that earlier runs made."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import pyarrow as pa

from gpurqa._core.errors import Status
from gpurqa.pipeline import parts
from gpurqa.pipeline.output import Output
from gpurqa.pipeline.settings import Record
from gpurqa.pipeline.slices import Slice
from gpurqa.pipeline.summary import Progress
from gpurqa.pipeline.tables import Table
from gpurqa.pipeline.tasks import Job, Result, Task
from gpurqa.sources.units import Sample, Unit

RETRIED = (Status.READ_ERROR, Status.CRASHED)
"""Failures that may lie with the machine. A part that has one is made again by the next run."""


class Ledger:
    """Which parts the table needs, in which order, and which of them there are."""

    def __init__(self, job: Job, folder: Output | None, report: Callable[[Progress], None]) -> None:
        self._job, self._joins, self._folder, self._report = job, job.joins, folder, report
        self._statuses: dict[str, dict[str, int]] = {}
        self._tables: dict[str, pa.Table] = {}
        self._samples: dict[str, Sample] = {}
        self.progress = Progress()

    def tasks(self, units: Iterator[Unit | Slice]) -> Iterator[Task]:
        """Yield a task for each unit whose part is not there yet."""
        for index, unit in enumerate(units):
            for sample in unit.samples:
                self._samples.setdefault(sample.name, sample)
            task = self._plan(index, unit)
            self._statuses[task.key] = {}
            self.progress.listed += unit.count
            if self._is_done(task):
                self._report(self.progress)
                continue
            if self._folder:
                self._folder.mark_unfinished()
            yield task
        self.progress.listing_ended = True

    def enter(self, task: Task, result: Result) -> None:
        """Take a new part."""
        if self._folder:
            self._folder.commit(task.index, task.key, result.part)
        else:
            self._tables[task.key] = result.part
        self._count(task, result.statuses)
        self.progress.backends.add(result.backend)
        self.progress.examples = result.examples | self.progress.examples
        self._report(self.progress)

    def finish(self, record: Record) -> tuple[Table, list[str]]:
        """Finish the table. Give it, for use if it is in memory, and the labels' ids that match nothing."""
        held = [self._folder.path(key) if self._folder else self._tables[key] for key in self._statuses]
        table = Table("the table", self._job.schema, self.progress.rows, record, (), held)
        unmatched = self._joins.unmatched(table)
        table = replace(table, samples=self._joins.complete(self._samples, table))
        if self._folder:
            self._folder.finish(self._statuses, table.schema, table.samples)
        return table, unmatched

    def _plan(self, index: int, unit: Unit | Slice) -> Task:
        joins = self._joins
        pixel_sizes = joins.pixel_sizes(unit.samples)
        masks = joins.masks.fingerprint(unit) if joins.masks is not None and isinstance(unit, Unit) else None
        sizes = sorted(pixel_sizes.items(), key=repr)
        measured = parts.digest(unit.source, unit.fingerprint, masks, sizes, self._job.schema.names)
        return Task(index, parts.make_key(measured, joins.fingerprint), unit)

    def _is_done(self, task: Task) -> bool:
        """Count a part that can be kept. Otherwise, tell the task what an earlier run left."""
        if not self._folder:
            return False
        task.suspect = task.key in self._folder.suspects
        earlier = self._folder.find(task.key)
        if not earlier or (statuses := parts.read_statuses(earlier)) is None:
            return False
        if any(status in statuses for status in RETRIED) and isinstance(task.unit, Unit):
            task.suspect |= Status.CRASHED in statuses
            return False
        if not self._folder.has(task.key):
            task.relabel = earlier if self._job.step is None else None
            return False
        self._count(task, statuses)
        self.progress.reused += sum(statuses.values())
        return True

    def _count(self, task: Task, statuses: dict[str, int]) -> None:
        self._statuses[task.key] = statuses
        self.progress.statuses.update(statuses)
        self.progress.listed += sum(statuses.values()) - task.unit.count
