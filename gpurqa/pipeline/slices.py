"""A finished table as input to a step."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from gpurqa._core.errors import GpurqaError, Status
from gpurqa.pipeline.parts import digest
from gpurqa.pipeline.schema import LEADING
from gpurqa.pipeline.tables import BATCH_ROWS, Table, unreadable
from gpurqa.sources.units import Sample

SLICE_ROWS = 65_536
"""Row groups are gathered until a slice has this many rows."""


@dataclass
class Slice:
    """Some consecutive rows of a table, which stand where a unit of images would."""

    source: str
    samples: tuple[Sample, ...] = ()
    fingerprint: str = ""
    count: int = 0
    pieces: list[tuple[Path, int] | pa.Buffer] = field(default_factory=list)
    """Row groups of Parquet files, or an Arrow stream."""

    def batches(self, features: Sequence[str]) -> Iterator[pa.Table]:
        """Read the columns of `LEADING` and these features, with the types of a feature table."""
        schema = pa.schema(
            [*LEADING, *((name, pa.float64()) for name in features if name not in LEADING.names)]
        )
        for piece in self.pieces:
            for rows in _read(piece, schema.names):
                try:
                    yield pa.Table.from_arrays([_column(rows, column) for column in schema], schema=schema)
                except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
                    raise GpurqaError(f"{self.source} has a column of the wrong type: {error}") from error


def list_slices(table: Table, features: Sequence[str], position: int) -> Iterator[Slice]:
    """Cut a table, the one at this position among a run's input, into slices."""
    if absent := [name for name in features if name not in table.schema.names]:
        raise GpurqaError(f"{table.name} lacks {len(absent)} needed columns, such as {absent[0]!r}")
    current, start = Slice(table.name, table.samples), 0
    for piece, count, stamp in _pieces(table):
        current.pieces.append(piece)
        current.count += count
        current.fingerprint = digest(current.fingerprint, position, start, stamp)
        start += count
        if current.count >= SLICE_ROWS:
            yield current
            current = Slice(table.name)
    if current.pieces:
        yield current


def _pieces(table: Table) -> Iterator[tuple[tuple[Path, int] | pa.Buffer, int, object]]:
    for part in table.parts:
        if isinstance(part, pa.Table):
            for batch in part.to_batches(SLICE_ROWS):
                sink = pa.BufferOutputStream()
                with pa.ipc.new_stream(sink, batch.schema) as writer:
                    writer.write_batch(batch)
                stream = sink.getvalue()
                yield stream, len(batch), hashlib.sha256(stream).hexdigest()
            continue
        try:
            footer, stat = pq.read_metadata(part), part.stat()
        except (OSError, pa.ArrowInvalid) as error:
            raise unreadable(part, error) from error
        for group in range(footer.num_row_groups):
            stamp = (part.name, stat.st_size, stat.st_mtime_ns, group)
            yield (part.resolve(), group), footer.row_group(group).num_rows, stamp


def _read(piece: tuple[Path, int] | pa.Buffer, names: list[str]) -> Iterator[pa.RecordBatch]:
    if not isinstance(piece, tuple):
        yield from pa.ipc.open_stream(piece).read_all().to_batches(BATCH_ROWS)
        return
    path, group = piece
    try:
        footer = _footer(path, path.stat().st_mtime_ns)
        with pq.ParquetFile(path, metadata=footer, page_checksum_verification=True) as file:
            present = [name for name in file.schema_arrow.names if name in names]
            yield from file.iter_batches(BATCH_ROWS, [group], present, use_threads=False)
    except (OSError, pa.ArrowInvalid) as error:
        raise unreadable(path, error) from error


@lru_cache(maxsize=1)
def _footer(path: Path, _modified: int) -> pq.FileMetaData:
    """Parse a file's footer once for all its row groups, of which a merged table has thousands."""
    return pq.read_metadata(path)


def _column(rows: pa.RecordBatch, column: pa.Field) -> pa.Array:
    if rows.schema.get_field_index(column.name) >= 0:
        return rows[column.name].cast(column.type)
    if column.name == "status":
        return pa.repeat(Status.OK.value, len(rows))
    return pa.nulls(len(rows), column.type)
