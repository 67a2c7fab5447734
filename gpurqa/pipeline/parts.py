"""The Parquet files of an output folder."""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

NAME = re.compile(r"part-\d{8}-(?P<key>[0-9a-f]{24}-[0-9a-f]{12})\.parquet")
"""A part's place in the table, then its key: a digest of what was measured, and one of the labels."""

_STATUSES = b"gpurqa_statuses"


def digest(*things: object) -> str:
    """Hash plain values."""
    return hashlib.sha256(json.dumps(things).encode()).hexdigest()


def make_key(measured: str, labelled: str) -> str:
    """Join two digests into a part's key."""
    return f"{measured[:24]}-{labelled[:12]}"


def measured_half(key: str) -> str:
    """Give the half of a key that is the same for parts which differ only in their labels."""
    return key.partition("-")[0]


def part_name(index: int, key: str) -> str:
    """Name a part, so that names sort in the table's order."""
    return f"part-{index:08d}-{key}.parquet"


def write_part(path: Path, rows: pa.Table, statuses: Mapping[str, int]) -> None:
    """Write a part through to the disk, with its rows by status in its footer."""
    rows = rows.replace_schema_metadata({**rows.schema.metadata, _STATUSES: json.dumps(statuses)})
    text = [column.name for column in rows.schema if pa.types.is_string(column.type)]
    numbers = [column.name for column in rows.schema if pa.types.is_floating(column.type)]
    encodings = {"use_dictionary": text, "use_byte_stream_split": numbers}
    with path.open("wb") as file:
        pq.write_table(rows, file, **encodings, write_statistics=text, write_page_checksum=True)
        file.flush()
        os.fsync(file.fileno())


def read_part(path: Path, columns: list[str] | None = None) -> pa.Table:
    """Read some columns of a part, by default all."""
    with pq.ParquetFile(path, page_checksum_verification=True) as file:
        return file.read(columns, use_threads=False)


def read_statuses(path: Path) -> dict[str, int] | None:
    """Read a part's rows by status, or give None if it is gone or cut short."""
    try:
        statuses: dict[str, int] = json.loads(pq.read_metadata(path).metadata[_STATUSES])
    except (OSError, ValueError, KeyError, TypeError):
        return None
    return statuses
