"""Tables as CSV files that are safe to open in a spreadsheet."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Iterable, Mapping
from functools import reduce
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from gpurqa._core.errors import GpurqaError
from gpurqa._core.lazy import pd
from gpurqa._core.outputs import OutputFolder, replacing, write_bytes, write_json
from gpurqa.features import catalogue
from gpurqa.sources import read_typed
from gpurqa.table.schema import NO_TEXT, PREDICTIONS

# Text that a spreadsheet would run as a formula gets an apostrophe before it. So does such text that
# already has apostrophes before it, which lets reading take exactly one away.
_FORMULA = r"'*(?:\s*[=+\-@]|[\t\r])"
_SOURCE_AS_R_READS_IT = ("x_source", "x_u_feff_source", "ï_source")  # with the byte order mark in its name


def write_csv(path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    """Write a table whole or not at all, as UTF-8 with the mark by which Excel knows it."""
    from pyarrow import csv

    names = _replace(pa.array(schema.names), f"^({_FORMULA})", r"'\1").to_pylist()
    kinds = [pa.string() if _has_zone(kind) else kind for kind in schema.types]
    header = pa.schema(zip(names, kinds, strict=True))
    with replacing(path) as file:
        file.write(codecs.BOM_UTF8)
        with csv.CSVWriter(file, header) as writer:
            for batch in batches:
                columns = [_replace(_spell(column), f"^({_FORMULA})", r"'\1") for column in batch.columns]
                writer.write_batch(pa.record_batch(columns, schema=header))
        # If the power fails before the new record is written, none is better than another table's.
        _record_path(path).unlink(missing_ok=True)


def write_frame(path: Path, frame: pd.DataFrame) -> None:
    """Write a DataFrame without its index. Two of its columns may have one name."""
    table = pa.table([pa.array(column) for _, column in frame.items()], names=list(frame.columns))
    write_csv(path, table.schema, table.to_batches(100_000))


def write_files(folder: OutputFolder, contents: Mapping[str, pd.DataFrame | bytes]) -> None:
    """Write a folder's files by name. Tables become CSV."""
    path = folder.claim()
    for name, content in contents.items():
        if isinstance(content, bytes):
            write_bytes(path / name, content)
        else:
            write_frame(path / name, content)


def write_table_csv(
    path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch], attrs: Mapping[str, object]
) -> None:
    """Write a table of objects, with its record and samples in a file beside it."""
    write_csv(path, schema, batches)
    write_json(_record_path(path), attrs)


def read_table_csv(path: Path) -> tuple[pa.Table, dict[str, object]]:
    """Undo `write_table_csv`, giving text back as it was. A spreadsheet or R may have saved it since."""
    types = dict.fromkeys(catalogue.columns(catalogue.SETS), pa.float64())
    types |= dict(zip(PREDICTIONS.names, PREDICTIONS.types, strict=True))
    types |= dict.fromkeys(("time", "frame", *_SOURCE_AS_R_READS_IT), pa.string())
    try:
        table = read_typed(path.read_bytes(), types, keys=("id", "label"))
        columns = {
            _title(name): _tidied(name, table[at]) for at, name in enumerate(table.column_names) if name
        }
    except ValueError as error:
        raise GpurqaError(
            f"{path} cannot be read as a table of gpurqa's: {error}. To change its labels, give `labels=`"
        ) from error
    # Spreadsheets add rows of empty cells, and people add totals. Neither is an object.
    is_object = reduce(
        pc.or_, (columns[name].is_valid() for name in ("id", "label", "status") if name in columns)
    )
    beside = _record_path(path)
    try:
        return pa.table(columns).filter(is_object), json.loads(beside.read_bytes()) if beside.exists() else {}
    except ValueError as error:
        raise GpurqaError(f"{beside} is damaged ({error})") from error


def unguarded(text: str) -> str:
    """Take off the apostrophe that keeps a cell from being run as a formula."""
    return re.sub(f"^'({_FORMULA})", r"\1", text) if text[:1] == "'" else text


def _title(written: str) -> str:
    return "source" if written in _SOURCE_AS_R_READS_IT else unguarded(written)


def _tidied(name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_integer(column.type) or pa.types.is_null(column.type):
        return column.cast(pa.float64(), safe=False)
    if not pa.types.is_string(column.type):
        return column
    column = pc.if_else(pc.equal(column, ""), NO_TEXT, column)
    if name == "time":
        return pa.chunked_array([pd.to_datetime(column.to_pandas(), utc=True, format="ISO8601")])
    if name == "status":
        return pc.utf8_lower(pc.utf8_trim_whitespace(column))
    return _replace(column, f"^'({_FORMULA})", r"\1")


def _record_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.gpurqa.json")


def _has_zone(kind: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(kind) and kind.tz)


def _spell(column: pa.Array) -> pa.Array:
    """Write times in UTC. Arrow would look the zone up in a database that Windows may lack."""
    if not _has_zone(column.type):
        return column
    return _replace(column.view(pa.timestamp(column.type.unit)).cast(pa.string()), "$", "Z")


def _replace(column: pa.Array, pattern: str, replacement: str) -> pa.Array:
    is_text = pa.types.is_string(column.type) or pa.types.is_large_string(column.type)
    return pc.replace_substring_regex(column, pattern, replacement, max_replacements=1) if is_text else column
