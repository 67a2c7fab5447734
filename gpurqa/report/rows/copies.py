"""Objects that a table lists twice, because the disk held two copies of a bin or an archive."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from gpurqa._core.errors import Status
from gpurqa.pipeline.tables import Table
from gpurqa.sources.images import SUFFIXES

log = logging.getLogger("gpurqa")


def without(batches: Iterable[pa.RecordBatch], numbers: NDArray[np.int64]) -> Iterator[pa.RecordBatch]:
    """Leave out of a table's batches the rows that `copied_rows` gave."""
    start = 0
    for batch in batches:
        first, last = np.searchsorted(numbers, [start, start + len(batch)])
        kept = np.delete(np.arange(len(batch)), numbers[first:last] - start)
        start += len(batch)
        if len(kept):
            yield batch if first == last else batch.take(kept)


def copied_rows(table: Table) -> NDArray[np.int64]:
    """Give, in order, the numbers of the rows that repeat a sample's object.

    The copy that is kept is one that a person has judged, or else one that was measured.
    Image files are never taken for copies, since two folders may each have a `1.png`.
    """
    hashes, numbers, ranks, start = [], [], [], 0
    shared = _samples_of_several_sources(table)
    names = [name for name in ("sample", "id", "status", "annotation_status") if name in table.schema.names]
    for batch in table.batches(names) if shared else ():
        rows = batch.to_pandas().reset_index(drop=True).reindex(columns=[*names[:3], "annotation_status"])
        is_file = rows["id"].astype(str).str.lower().str.endswith(SUFFIXES)
        rows = rows[rows["sample"].isin(shared) & ~is_file]
        hashes.append(pd.util.hash_pandas_object(rows[["sample", "id"]], index=False).to_numpy())
        numbers.append(start + rows.index.to_numpy())
        unjudged = (rows["annotation_status"] != "validated") * 2 + (rows["annotation_status"] != "dubious")
        ranks.append((unjudged * 2 + (rows["status"] != Status.OK.value)).to_numpy(np.int8))
        start += len(batch)
    if not hashes:
        return np.zeros(0, np.int64)
    keys = np.concatenate(hashes)
    order = np.lexsort((np.concatenate(ranks), keys))
    copies = np.sort(np.concatenate(numbers)[order[1:][np.diff(keys[order]) == 0]])
    if len(copies):
        log.warning("%s objects are in the table more than once, and are taken once.", f"{len(copies):,}")
    return copies


def _samples_of_several_sources(table: Table) -> set[str]:
    keys = ["sample", "source"]
    pairs: set[tuple[str, str]] = set()
    for batch in table.batches(keys) if set(keys) <= set(table.schema.names) else ():
        found = pa.table(batch).group_by(keys, use_threads=False).aggregate([])
        pairs.update(zip(*(found[name].to_pylist() for name in keys), strict=True))
    return {name for name, sources in Counter(name for name, _ in pairs).items() if name and sources > 1}
