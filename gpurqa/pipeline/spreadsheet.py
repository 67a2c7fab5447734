"""Tables as CSV files that are safe to open in a spreadsheet."""

import codecs
import functools
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from gpurqa.errors import GpurqaError
from gpurqa.features import catalogue
from gpurqa.pipeline.manifest import replacing
from gpurqa.pipeline.schema import LEADING

# Text that a spreadsheet would run as a formula gets an apostrophe before it. So does such text that
# already has apostrophes before it, which lets reading take exactly one away.
_FORMULA = r"'*(?:\s*[=+\-@]|[\t\r])"


def write_csv(path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    """Write a table atomically, as UTF-8 with the mark by which Excel knows it."""
    schema = schema.remove_metadata()
    names = _replace(pa.array(schema.names), f"^({_FORMULA})", r"'\1").to_pylist()
    header = pa.schema(zip(names, schema.types, strict=True))
    with replacing(path) as file:
        file.write(codecs.BOM_UTF8)
        with csv.CSVWriter(file, header) as writer:
            for batch in batches:
                columns = [_replace(column, f"^({_FORMULA})", r"'\1") for column in batch.columns]
                writer.write_batch(pa.record_batch(columns, schema=header))
        # If the power fails before the new record is written, none is better than another table's.
        record_path(path).unlink(missing_ok=True)


def is_ours(path: Path) -> bool:
    """Say whether a file is empty, has a record beside it, or starts with the columns of a feature table."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        header = file.readline(4096).removeprefix(codecs.BOM_UTF8).replace(b'"', b"")
    return not header or record_path(path).exists() or header.startswith(b"source,id,label,status,")


def read_csv(path: Path) -> pa.Table:
    """Read what `write_csv` wrote, giving text back as it was. A spreadsheet may have saved it since."""
    with path.open("rb") as file:
        header = file.readline(1 << 20)
    delimiter = max(",;\t", key=lambda mark: header.count(mark.encode()))
    types = dict.fromkeys(catalogue.columns(catalogue.SETS), pa.float64()) | {"predicted": pa.string()}
    types |= dict(zip(LEADING.names, LEADING.types, strict=True))
    parse = csv.ParseOptions(delimiter=delimiter, newlines_in_values=True)
    convert = csv.ConvertOptions(column_types=types, null_values=[""], strings_can_be_null=True)
    try:
        table = csv.read_csv(path, parse_options=parse, convert_options=convert)
        if not {"id", "label"} & set(table.column_names):
            raise pa.ArrowInvalid("its first line names neither id nor label")
    except (pa.ArrowInvalid, UnicodeError) as error:
        raise GpurqaError(
            f"{path} is not a CSV file as gpurqa writes it, in UTF-8 with one line of titles, decimal points "
            f"and ISO times: {ascii(str(error))[1:-1][:300]}. To change labels, give --labels FILE instead"
        ) from error
    filled = functools.reduce(pc.or_, (column.is_valid() for column in table.columns))
    table = table.filter(filled)  # Spreadsheets save rows of empty cells.
    columns = [
        column.cast(pa.float64())
        if pa.types.is_integer(column.type) or pa.types.is_null(column.type)
        else _replace(column, f"^'({_FORMULA})", r"\1")
        for column in table.columns
    ]
    return pa.table(
        columns, names=_replace(pa.array(table.column_names), f"^'({_FORMULA})", r"\1").to_pylist()
    )


def record_path(path: Path) -> Path:
    """Name the file beside a CSV that holds its record and samples."""
    return path.with_name(f"{path.name}.gpurqa.json")


def _replace(column: pa.Array, pattern: str, replacement: str) -> pa.Array:
    is_text = pa.types.is_string(column.type) or pa.types.is_large_string(column.type)
    return pc.replace_substring_regex(column, pattern, replacement, max_replacements=1) if is_text else column
