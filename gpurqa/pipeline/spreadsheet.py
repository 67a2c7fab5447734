"""Tables as CSV files that are safe to open in a spreadsheet."""

import codecs
import re
from collections.abc import Iterable
from csv import Error, reader
from functools import reduce
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from gpurqa._core.errors import GpurqaError
from gpurqa.features import catalogue
from gpurqa.pipeline.manifest import replacing
from gpurqa.pipeline.schema import LEADING
from gpurqa.sources.tables import column_key

# Text that a spreadsheet would run as a formula gets an apostrophe before it. So does such text that
# already has apostrophes before it, which lets reading take exactly one away.
_FORMULA = r"'*(?:\s*[=+\-@]|[\t\r])"


def write_csv(path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    """Write a table atomically, as UTF-8 with the mark by which Excel knows it."""
    schema = schema.remove_metadata()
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
        record_path(path).unlink(missing_ok=True)


def _has_zone(kind: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(kind) and kind.tz)


def _spell(column: pa.Array) -> pa.Array:
    """Write times in UTC. Arrow would look the zone up in a database that Windows may lack."""
    if not _has_zone(column.type):
        return column
    return _replace(column.view(pa.timestamp(column.type.unit)).cast(pa.string()), "$", "Z")


def is_ours(path: Path) -> bool:
    """Say whether a file is empty, has a record beside it, or starts with the columns of a feature table."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        header = file.readline(4096).removeprefix(codecs.BOM_UTF8).replace(b'"', b"")
    return not header or record_path(path).exists() or header.startswith(b"source,id,label,status,")


def read_csv(path: Path) -> pa.Table:
    """Read what `write_csv` wrote, giving text back as it was. A spreadsheet may have saved it since."""
    try:
        table = _parse(path)
    except (pa.ArrowInvalid, UnicodeError, Error) as error:
        raise GpurqaError(
            f"{path} cannot be read as a table of gpurqa's: {ascii(str(error))[1:-1][:300]}. Such a table is "
            "UTF-8, with its titles on line 1; to change its labels, give --labels FILE"
        ) from error
    # Spreadsheets add rows of empty cells, and people add totals. Neither is an object.
    keys = [name for name in ("id", "label", "status") if name in table.column_names]
    table = table.filter(reduce(pc.or_, (table[name].is_valid() for name in keys)))
    columns = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_integer(column.type) or pa.types.is_null(column.type):
            column = column.cast(pa.float64(), safe=False)
        elif name == "time":
            column = column.cast(LEADING.field(name).type, safe=False)
        elif name == "status":
            column = pc.utf8_lower(pc.utf8_trim_whitespace(column))
        if name:
            columns[re.sub(f"^'({_FORMULA})", r"\1", name)] = _replace(column, f"^'({_FORMULA})", r"\1")
    return pa.table(columns)


def _parse(path: Path) -> pa.Table:
    with path.open(encoding="utf-8-sig") as file:
        header, start = file.readline(1 << 20), file.read(1 << 16)
    delimiter = max(",;\t", key=header.count)
    types = dict.fromkeys(catalogue.columns(catalogue.SETS), pa.float64())
    types |= {"predicted": pa.string(), "confidence": pa.float64(), "unsure": pa.bool_(), "novel": pa.bool_()}
    types |= dict(zip(LEADING.names, LEADING.types, strict=True))
    types["time"] = pa.timestamp("us", "UTC")  # as pandas writes it
    titles = next(reader([header], delimiter=delimiter, skipinitialspace=True))
    names = [key if (key := column_key(title)) in types else title for title in titles]
    if not {"id", "label"} & set(names):
        raise pa.ArrowInvalid("its first line names neither id nor label")
    has_commas = delimiter != "," and re.search(rf"{delimiter}-?\d+,\d+{delimiter}", start)
    options = (
        csv.ReadOptions(column_names=names, skip_rows=1),
        csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            invalid_row_handler=lambda row: "error" if row.text.strip() else "skip",
        ),
        csv.ConvertOptions(
            column_types=types,
            null_values=[""],
            strings_can_be_null=True,
            decimal_point="," if has_commas else ".",
        ),
    )
    try:
        return csv.read_csv(path, *options)
    except pa.ArrowInvalid as error:
        named = re.sub(
            r"^In CSV column #(\d+)", lambda found: f"in column {names[int(found[1])]!r}", str(error)
        )
        raise pa.ArrowInvalid(named) from error


def record_path(path: Path) -> Path:
    """Name the file beside a CSV that holds its record and samples."""
    return path.with_name(f"{path.name}.gpurqa.json")


def _replace(column: pa.Array, pattern: str, replacement: str) -> pa.Array:
    is_text = pa.types.is_string(column.type) or pa.types.is_large_string(column.type)
    return pc.replace_substring_regex(column, pattern, replacement, max_replacements=1) if is_text else column
