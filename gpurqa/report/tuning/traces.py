"""Reading and tracing a labelled source once, for a sweep to measure many times."""

import logging
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpurqa._core.backends import Backend
from gpurqa._core.errors import GpurqaError, Status, Unmeasurable
from gpurqa.classify.labelled import Labelled, gather, some
from gpurqa.features import catalogue
from gpurqa.outline.options import Segmentation
from gpurqa.pipeline.joins import Joins
from gpurqa.pipeline.measure import shape_of
from gpurqa.pipeline.summary import Progress
from gpurqa.pipeline.tables import open_table
from gpurqa.recurrence.inputs import SeriesSet
from gpurqa.recurrence.parameters import Parameters
from gpurqa.report.objects import load
from gpurqa.sources.listing import list_units
from gpurqa.sources.units import Unit

log = logging.getLogger("gpurqa")

_STANDARD = ("standard",)
_PIXELS_HELD = 1 << 22
_Traced = tuple[pd.DataFrame, list[NDArray[np.float64]]]


@dataclass(frozen=True)
class Traces:
    """Labelled objects with their STANDARD features, and the distance series of each."""

    labelled: Labelled
    series: SeriesSet
    """Views of a temporary file, so that long outlines need not fit in memory."""


def trace_source(
    source: Any,
    segmentation: Segmentation,
    joins: Joins,
    backend: Backend,
    threads: int,
    progress: Callable[[Progress], None] | None = None,
) -> Traces:
    """Trace every labelled object of a source. Too few classes or members raise, as for `evaluate`."""
    frames, state = [], Progress()
    with TemporaryFile() as store, ThreadPoolExecutor(threads) as pool:

        def work(unit: Unit) -> _Traced:
            return _trace_unit(unit, segmentation, joins, backend)

        units = list_units(source, joins.masks.path if joins.masks else None)
        for frame, series in _in_order(pool, work, units, 2 * threads):
            frames.append(frame)
            store.writelines(each.tobytes() for each in series)
            state.statuses.update(frame["status"])
            if progress:
                progress(state)
        if not state.rows:
            raise GpurqaError("there are no objects in the source")
        rows = pd.concat([frame for frame in frames if len(frame)], ignore_index=True)
        table = replace(open_table(rows), name="the source")
        if unmatched := joins.unmatched(table):
            log.warning("Ids in the labels that match no object: %s.", some(unmatched))
        labelled = gather(table, _STANDARD)
        store.flush()
        samples = np.asarray(np.memmap(store, np.float64, "r"))
    used = pd.MultiIndex.from_frame(rows[["source", "id"]]).get_indexer(
        pd.MultiIndex.from_frame(labelled.objects)
    )
    lengths = rows["points"].to_numpy(np.int64)
    ends, lengths = lengths.cumsum()[used], lengths[used]
    views = [samples[end - length : end] for end, length in zip(ends, lengths, strict=True)]
    return Traces(labelled, SeriesSet(views, lengths))


def _in_order(
    pool: ThreadPoolExecutor, work: Callable[[Unit], _Traced], units: Iterator[Unit], ahead: int
) -> Iterator[_Traced]:
    """Map as `pool.map` does, but without taking every unit at once."""
    running: deque[Future[_Traced]] = deque()
    for unit in units:
        running.append(pool.submit(work, unit))
        if len(running) >= ahead:
            yield running.popleft().result()
    yield from (each.result() for each in running)


def _trace_unit(unit: Unit, segmentation: Segmentation, joins: Joins, backend: Backend) -> _Traced:
    names = catalogue.columns(_STANDARD)
    rows, series, shapes, blocks, pixels = [], [], [], [], 0
    for item in joins.items(unit):
        [label] = joins.labelling.apply([item.id], [item.label])
        status, points = Status.OK, 0
        try:
            if label:
                shapes.append(shape_of(item, load(item), segmentation, joins.masks))
                series.append(shapes[-1].series)
                points, pixels = len(series[-1]), pixels + shapes[-1].mask.size
        except Unmeasurable as error:
            status = error.status
        rows.append(
            (unit.source, item.id, label or "", str(status), item.metadata.get("sample") or "", points)
        )
        if pixels > _PIXELS_HELD:
            blocks.append(catalogue.measure(shapes, _STANDARD, Parameters(), backend).values)
            shapes, pixels = [], 0
    blocks.append(catalogue.measure(shapes, _STANDARD, Parameters(), backend).values)
    frame = pd.DataFrame(rows, columns=["source", "id", "label", "status", "sample", "points"])
    return frame.join(pd.DataFrame(np.vstack(blocks), frame.index[frame["points"] > 0], list(names))), series
