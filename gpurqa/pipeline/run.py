"""A run: list the input, do the tasks that an earlier run has not, and finish the table."""

import errno
import logging
import os
import time
from collections.abc import Callable
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any

from gpurqa._core import backends
from gpurqa._core.errors import GpurqaError
from gpurqa.features import catalogue
from gpurqa.pipeline import destination
from gpurqa.pipeline.cluster import scratch_folder
from gpurqa.pipeline.dispatch import Compute, dispatch
from gpurqa.pipeline.inputs import Input
from gpurqa.pipeline.joins import Joins
from gpurqa.pipeline.ledger import Ledger
from gpurqa.pipeline.schema import feature_schema, with_record
from gpurqa.pipeline.settings import Record, Settings
from gpurqa.pipeline.step import Step
from gpurqa.pipeline.summary import Progress, Summary
from gpurqa.pipeline.tasks import Job
from gpurqa.sources.stores import as_path

log = logging.getLogger("gpurqa")


def run(
    source: Any,
    settings: Settings | None,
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
    settings : Settings or None
        How images are measured. None if the input is only tables that have no record.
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
    path = None if output is None else as_path(output)
    if path:
        destination.check(path, overwrite)
    if backend not in ("auto", *backends.BACKENDS) or compute.is_local:
        backends.resolve(backend)
    # The input is listed, up to its first unit, before the output is touched.
    given = Input(source, step, path, joins.masks.path if joins.masks else None)
    units = given.units()
    first = next(units)
    sources, units = given.sources(first), chain([first], units)
    record = Record(
        settings,
        step.identity if step else None,
        masks=joins.masks is not None,
        labels=joins.labelling.labels is not None or given.has_joined_labels(),
    )
    settings = settings or Settings()
    schema = with_record(
        step.schema if step else feature_schema(catalogue.columns(settings.features)), record
    )
    with ExitStack() as stack:
        folder = stack.enter_context(destination.opened(path, record, sources, overwrite)) if path else None
        work = folder.work if folder else Path(stack.enter_context(scratch_folder()))
        job = Job(settings, schema, joins, step, backend, work, stored=bool(folder))
        ledger = Ledger(job, folder, progress or (lambda _: None))
        try:
            with ExitStack() as workers:
                for task, result in dispatch(job, ledger.tasks(units), compute, workers):
                    ledger.enter(task, result)
            table, unmatched = ledger.finish(record)
            if folder and path and destination.is_csv(path):
                destination.export(folder.folder, path)
        except (OSError, GpurqaError) as error:
            raise GpurqaError(_explain(error) + _advice(path, overwrite)) from error
        except KeyboardInterrupt:
            log.warning("Stopped%s", _advice(path, overwrite))
            raise
    if unmatched:
        some = ", ".join(map(repr, unmatched[:5]))
        log.warning("%d of the labels' ids match no object, such as %s", len(unmatched), some)
    seconds = time.perf_counter() - start
    return Summary(**vars(ledger.progress), output=path or table, seconds=seconds, unmatched=unmatched)


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"the disk is full ({error.strerror}); make room"
    return str(error).rstrip(".")


def _advice(path: Path | None, overwrite: bool) -> str:
    if path is None or destination.is_csv(path):
        return ""
    without = " without --overwrite" if overwrite else ""
    return f". The finished parts of {path} are kept; run again{without} to resume"
