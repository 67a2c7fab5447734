"""Objects set aside on disk, and given back pool by pool, so that memory does not grow with a table."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from gpurqa._core.arrays import Indices
from gpurqa._core.outputs import naming_faults
from gpurqa.classify.mixes import Pools
from gpurqa.classify.packing import unpack
from gpurqa.classify.probabilities import Reliability
from gpurqa.table import Chunk

MAX_POOL = 100_000
"""A larger pool is dealt into parts. More objects would say no more of its mix than the model can tell."""
BLOCK_OBJECTS = 200_000
LEARNING_OBJECTS, LEARNING_POOL = 200_000, 2000
"""A prior is learnt from about this many objects in all, and at most about this many of one pool."""


class Spool:
    """Rows with a column `probabilities`, in a scratch folder. Add them all, arrange them, and then read."""

    def __init__(self, folder: Path, reliability: Reliability) -> None:
        self.reliability = reliability
        self._folder = folder
        self._schemas: dict[str, pa.Schema] = {}
        self._blocks: list[str] = []

    def __bool__(self) -> bool:
        return bool(self._schemas)

    def add(self, rows: pa.RecordBatch) -> None:
        """Set some rows aside."""
        self._append("unsorted", rows)

    def arrange(self, pool_of: Callable[[pa.RecordBatch], Indices], pools: int) -> None:
        """Sort the rows into blocks of whole pools. They gain the column `pool`."""
        sizes = np.zeros(pools, np.intp)
        for rows in self._read("unsorted"):
            sizes += np.bincount(pool_of(rows), minlength=pools)
        parts = -(-sizes // MAX_POOL)
        first_part = np.cumsum(parts) - parts
        part_sizes = np.repeat(sizes / np.maximum(parts, 1), parts)
        # Even the smallest pool needs room for a number for each class.
        block_of = (np.cumsum(part_sizes + len(self.reliability.priors)) // BLOCK_OBJECTS).astype(np.intp)

        rng = np.random.default_rng(0)
        order, taken = rng.permutation(len(part_sizes)), np.minimum(part_sizes, LEARNING_POOL)
        room = np.cumsum(np.maximum(taken[order], len(self.reliability.priors)))
        taken[order[room > LEARNING_OBJECTS]] = 0
        for rows in self._read("unsorted"):
            pool = pool_of(rows)
            deal, draw = rng.random((len(pool), 2)).T
            part = first_part[pool] + (deal * parts[pool]).astype(np.intp)
            rows = rows.append_column("pool", pa.array(pool)).append_column("part", pa.array(part))
            self._append("learning", rows.filter(draw < taken[part] / part_sizes[part]))
            for block in np.unique(block_of[part]):
                self._append(f"block {block}", rows.filter(block_of[part] == block))
        (self._folder / "unsorted").unlink()
        self._blocks = [name for block in np.unique(block_of) if (name := f"block {block}") in self._schemas]

    def for_learning(self) -> tuple[Chunk, Pools]:
        """Give a random choice of the pools, each thinned."""
        return self._pools("learning")

    def blocks(self) -> Iterator[tuple[Chunk, Pools]]:
        """Give all the rows, some pools at a time."""
        return map(self._pools, self._blocks)

    def _pools(self, name: str) -> tuple[Chunk, Pools]:
        table = pa.Table.from_batches(self._read(name)).sort_by("part")
        rows = {column: table[column].combine_chunks() for column in table.column_names}
        priors = np.array(self.reliability.priors)
        probabilities = unpack(rows.pop("probabilities"), len(priors))
        return rows, Pools.of(rows.pop("part").to_numpy(), probabilities, priors)

    def _append(self, name: str, rows: pa.RecordBatch) -> None:
        if len(rows):
            self._schemas[name] = rows.schema
            with naming_faults(self._folder), (self._folder / name).open("ab") as file:
                file.write(rows.serialize())

    def _read(self, name: str) -> Iterator[pa.RecordBatch]:
        with pa.OSFile(str(self._folder / name)) as file:
            for message in pa.ipc.MessageReader.open_stream(file):
                yield pa.ipc.read_record_batch(message, self._schemas[name])
