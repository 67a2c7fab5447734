"""The columns of a feature table, and how a table carries its record."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

import pyarrow as pa

from gpurqa.pipeline.settings import Record
from gpurqa.sources.units import METADATA, Sample

IDENTITY = pa.schema([(name, pa.string()) for name in ("source", "id", "label", "status")])
SIZES = ("area_um2", "major_axis_um", "minor_axis_um", "esd_um", "biovolume_um3")
LEADING = pa.schema(
    [
        *IDENTITY,
        *METADATA,
        ("touches_border", pa.bool_()),
        *((name, pa.float64()) for name in ("pixel_size_um", *SIZES)),
    ]
)
"""The columns that come before the features."""

# pandas keeps `DataFrame.attrs` under this key, so the record survives `read_parquet` and `to_parquet`.
_ATTRS = b"PANDAS_ATTRS"


def feature_schema(columns: Iterable[str]) -> pa.Schema:
    """Give the schema of a table with these feature columns."""
    return pa.schema([*LEADING, *((name, pa.float64()) for name in columns)])


def with_record(schema: pa.Schema, record: Record | None, samples: Iterable[Sample] = ()) -> pa.Schema:
    """Put a record, and any samples, in a schema's metadata."""
    return schema.with_metadata({_ATTRS: json.dumps(to_attrs(record, samples))})


def attrs_of(schema: pa.Schema) -> dict[str, Any]:
    """Read what `with_record` or pandas put in a schema's metadata."""
    attrs: dict[str, Any] = json.loads((schema.metadata or {}).get(_ATTRS, "{}"))
    return attrs


def to_attrs(record: Record | None, samples: Iterable[Sample]) -> dict[str, Any]:
    """Give a table's record and samples as plain values, for `DataFrame.attrs` or a JSON file."""
    attrs: dict[str, Any] = {"gpurqa": record.to_json()} if record else {}
    if rows := [asdict(sample) for sample in samples]:
        # One string, because pandas copies attrs deeply at every operation.
        attrs["gpurqa_samples"] = json.dumps(rows)
    return attrs


def from_attrs(attrs: Mapping[Any, Any], name: str) -> tuple[Record | None, tuple[Sample, ...]]:
    """Undo `to_attrs`. `name` is what messages call the table."""
    record = Record.from_json(attrs["gpurqa"], name) if "gpurqa" in attrs else None
    return record, tuple(Sample(**row) for row in json.loads(attrs.get("gpurqa_samples", "[]")))
