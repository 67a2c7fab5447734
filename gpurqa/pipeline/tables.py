"""Finished tables as the input of a run, which takes them in slices."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias, cast

import pyarrow as pa

from gpurqa._core.errors import GpurqaError
from gpurqa._core.outputs import Kind, as_path, kind_of
from gpurqa.sources import Source
from gpurqa.table import RowGroups, Table, TableLike, footer_of, is_table, open_table

Data: TypeAlias = TableLike | Source | Sequence[TableLike]
"""Tables, images, or a list of paths with both."""

SLICE_ROWS = 65_536
"""Row groups are gathered until a slice has this many rows."""
SECONDS_PER_ROW = 1e-5


def split_inputs(data: Data) -> tuple[list[Table], Source | None]:
    """Open the inputs that are tables, and give the rest as a source of images if there are any."""
    data = list(data) if isinstance(data, Iterator) else data
    inputs = data if isinstance(data, list | tuple) else [data]
    if inputs and isinstance(inputs[0], str | os.PathLike) and kind_of(as_path(inputs[0])) == Kind.MODEL:
        raise GpurqaError(f"{inputs[0]} is a model, where a table or images belong")
    tables = [open_table(each) for each in inputs if is_table(each)]
    images = ([each for each in inputs if not is_table(each)] or None) if tables else data
    return tables, cast("Source | None", images)


def images_only(data: Data, command: str) -> Source:
    """Refuse a table where images are needed."""
    tables, images = split_inputs(data)
    if tables or images is None:
        raise GpurqaError(f"{command} needs the images, and a table holds no outlines; give its source")
    return images


@dataclass(frozen=True)
class Slice:
    """Some consecutive rows of a table, which stand where a shard of images would."""

    table: Table
    fingerprint: str

    @property
    def count(self) -> int:
        return self.table.num_rows

    @property
    def seconds(self) -> float:
        return SECONDS_PER_ROW * self.count


def slices(table: Table, position: int) -> Iterator[Slice]:
    """Cut the table that has this position among a run's inputs."""
    bare = replace(table, samples=(), folders={}, sources=())
    held, rows, digest = [], 0, hashlib.sha256(str(position).encode())
    for part, count, stamp in _pieces(table):
        held.append(part)
        digest.update(stamp)
        if (rows := rows + count) >= SLICE_ROWS:
            yield Slice(replace(bare, parts=held, num_rows=rows), digest.hexdigest())
            held, rows, digest = [], 0, hashlib.sha256(f"{position} {digest.hexdigest()}".encode())
    if held:
        yield Slice(replace(bare, parts=held, num_rows=rows), digest.hexdigest())


def _pieces(table: Table) -> Iterator[tuple[RowGroups | pa.Table, int, bytes]]:
    """Yield each row group, or stretch of rows in memory, with its size and a stamp of its contents."""
    for part in table.parts:
        if isinstance(part, Path):
            footer, stat = footer_of(part), part.stat()
            for group in range(footer.num_row_groups):
                stamp = ascii((part.name, stat.st_size, stat.st_mtime_ns, group)).encode()
                yield RowGroups(part.resolve(), [group]), footer.row_group(group).num_rows, stamp
        elif isinstance(part, pa.Table):
            for batch in part.to_batches(SLICE_ROWS):
                # A slice would be pickled with all the rows of its table, and one from a stream is not.
                sink = pa.BufferOutputStream()
                with pa.ipc.new_stream(sink, batch.schema) as writer:
                    writer.write_batch(batch)
                stream = sink.getvalue()
                yield pa.ipc.open_stream(stream).read_all(), len(batch), hashlib.sha256(stream).digest()
