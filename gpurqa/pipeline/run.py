"""A run: list the input, do the tasks that an earlier run has not, and finish the table."""

import errno
import logging
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa

from gpurqa import backends
from gpurqa.errors import GpurqaError, Status
from gpurqa.features import catalogue
from gpurqa.pipeline import destination, parts
from gpurqa.pipeline.dispatch import Compute, dispatch
from gpurqa.pipeline.inputs import Input
from gpurqa.pipeline.joins import Joins
from gpurqa.pipeline.output import Output
from gpurqa.pipeline.schema import feature_schema, with_record
from gpurqa.pipeline.settings import Record, Settings
from gpurqa.pipeline.slices import Slice
from gpurqa.pipeline.step import Step
from gpurqa.pipeline.summary import Progress, Summary
from gpurqa.pipeline.tables import Table
from gpurqa.pipeline.tasks import Job, Result, Task
from gpurqa.sources.units import Sample, Unit

log = logging.getLogger("gpurqa")

RETRIED = (Status.READ_ERROR, Status.CRASHED)
"""Failures that may lie with the machine. A part that has one is made again by the next run."""


def run(
    source: Any,
    settings: Settings,
    *,
    step: Step | None = None,
    output: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    backend: str = "auto",
    compute: Compute | None = None,
    joins: Joins | None = None,
    progress: Callable[[Progress], None] | None = None,
) -> Summary:
    """Make a table, or resume it.

    Parameters
    ----------
    source : path, paths, or sequence of arrays
        Images. With a step, finished tables too: whatever `tables.is_table` accepts.
    settings : Settings
        How images are measured.
    step : Step, optional
        Turns features into the output's columns.
    output : path, optional
        A `.parquet` folder or a `.csv` file. Without one, the rows stay in memory.
    compute : Compute, optional
        Workers, a client or a scheduler. By default, all of this machine's cores.
    joins : Joins, optional
        Masks, labels, samples and a pixel size for the images.
    progress : callable, optional
        Called whenever a part is done.
    """
    start = time.perf_counter()
    compute, joins = compute or Compute(), joins or Joins()
    path = None if output is None else Path(output).expanduser()
    if path:
        destination.check(path, overwrite)
    if backend not in ("auto", *backends.BACKENDS) or compute.is_local:
        backends.resolve(backend)
    # The input is listed, up to its first unit, before the output is touched.
    given = Input(source, step, path)
    units = given.units()
    first = next(units)
    sources, units = given.sources(first), chain([first], units)
    record = Record(settings, step and step.identity, joins.masks is not None)
    schema = with_record(
        step.schema if step else feature_schema(catalogue.columns(settings.features)), record
    )
    with ExitStack() as stack:
        folder = stack.enter_context(destination.opened(path, record, sources, overwrite)) if path else None
        work = folder.work if folder else Path(stack.enter_context(TemporaryDirectory(prefix="gpurqa-")))
        job = Job(settings, schema, joins.masks, joins.labelling, step, backend, work, stored=bool(folder))
        ledger = _Ledger(joins, folder, step is None, progress or (lambda _: None))
        try:
            with ExitStack() as workers:
                for task, result in dispatch(job, ledger.tasks(units), compute, workers):
                    ledger.enter(task, result)
            table = ledger.finish(schema, record)
            unmatched = joins.unmatched(table)
            if folder and path and destination.is_csv(path):
                destination.export(folder.folder, path)
        except (OSError, GpurqaError) as error:
            raise GpurqaError(_explain(error) + _advice(path)) from error
        except KeyboardInterrupt:
            log.warning("Stopped%s", _advice(path))
            raise
    seconds = time.perf_counter() - start
    return Summary(**vars(ledger.progress), output=path or table, seconds=seconds, unmatched=unmatched)


class _Ledger:
    """Which parts the table needs, in which order, and which of them there are."""

    def __init__(
        self, joins: Joins, folder: Output | None, can_relabel: bool, report: Callable[[Progress], None]
    ) -> None:
        self._joins, self._folder, self._can_relabel, self._report = joins, folder, can_relabel, report
        self._statuses: dict[str, dict[str, int]] = {}
        self._tables: dict[str, pa.Table] = {}
        self._samples: dict[str, Sample] = {}
        self.progress = Progress()

    def tasks(self, units: Iterator[Unit | Slice]) -> Iterator[Task]:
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
        if self._folder:
            self._folder.commit(task.index, task.key, result.part)
        else:
            self._tables[task.key] = result.part
        self._count(task, result.statuses)
        self.progress.backends.add(result.backend)
        self.progress.examples = result.examples | self.progress.examples
        self._report(self.progress)

    def finish(self, schema: pa.Schema, record: Record) -> Table:
        samples = self._joins.complete(self._samples)
        stored: Sequence[Path | pa.Table]
        if self._folder:
            stored = self._folder.finish(self._statuses, samples)
        else:
            stored = [self._tables[key] for key in self._statuses]
        return Table("the table", schema, self.progress.rows, record, samples, stored)

    def _plan(self, index: int, unit: Unit | Slice) -> Task:
        joins = self._joins
        pixel_sizes = joins.pixel_sizes(unit.samples)
        masks = joins.masks.fingerprint(unit) if joins.masks is not None and isinstance(unit, Unit) else None
        measured = parts.digest(unit.source, unit.fingerprint, masks, sorted(pixel_sizes.items(), key=repr))
        return Task(index, parts.make_key(measured, joins.fingerprint), unit, pixel_sizes)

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
            task.relabel = earlier if self._can_relabel else None
            return False
        self._count(task, statuses)
        self.progress.reused += sum(statuses.values())
        return True

    def _count(self, task: Task, statuses: dict[str, int]) -> None:
        self._statuses[task.key] = statuses
        self.progress.statuses.update(statuses)
        self.progress.listed += sum(statuses.values()) - task.unit.count


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"the disk is full ({error.strerror}); make room"
    return str(error).rstrip(".")


def _advice(path: Path | None) -> str:
    if path is None or destination.is_csv(path):
        return ""
    return f". The finished parts of {path} are kept; run the same command again to resume"
