"""The columns of a table, and the facts that follow from them directly."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from gpurqa.sources import METADATA, Sample

SIZES = ("area_um2", "major_axis_um", "minor_axis_um", "esd_um", "biovolume_um3")
LEADING = pa.schema(
    [
        *((name, pa.string()) for name in ("source", "id", "label", "status")),
        *METADATA,
        *(
            (name, pa.string())
            for name in ("label_source", "source_label", "locator", "settings", "pixel_hash")
        ),
        ("speck", pa.bool_()),
        ("touches_border", pa.bool_()),
        *((name, pa.float64()) for name in ("pixel_size_um", *SIZES)),
    ]
)
"""The columns that every table starts with. docs/runs.md describes them."""
PREDICTIONS = pa.schema(
    [
        *LEADING,
        ("predicted", pa.string()),
        ("confidence", pa.float64()),
        ("unsure", pa.bool_()),
        ("novel", pa.bool_()),
        ("novelty", pa.float64()),
        ("probabilities", pa.string()),
    ]
)
KEPT = "instrument_"
"""Starts the name of each column that is carried through from an instrument. It is no feature."""
IN_FRAME = pa.schema(
    [
        ("frame", pa.string()),
        *((name, pa.float64()) for name in ("x", "y")),
        *((f"box_{name}", pa.float64()) for name in ("left", "top", "width", "height")),
    ]
)
"""Where an object was. Only tables of frames have these: a user's own features may be called x and y."""
NO_TEXT = pa.scalar(None, pa.string())
PANDAS_ATTRS = b"PANDAS_ATTRS"
"""pandas keeps `DataFrame.attrs` under this key, so they survive `read_parquet` and `to_parquet`."""

Chunk: TypeAlias = dict[str, pa.Array]
"""Some rows, as columns by name."""
Census: TypeAlias = Counter[tuple[str | None, str | None, str | None]]
"""Rows by sample and size fraction, or if they have no sample, by the whole path of their folder."""


class Derivation(NamedTuple):
    """Columns that are worked out from others as a table is read."""

    needs: tuple[str, ...]
    gives: tuple[str, ...]
    derive: Callable[[Chunk], Chunk]


def feature_schema(columns: Iterable[str]) -> pa.Schema:
    """Give the schema of a table with these feature columns."""
    return pa.schema([*LEADING, *((name, pa.float64()) for name in columns)])


def carried_fields(schema: pa.Schema, has_frames: bool = False) -> list[pa.Field]:
    """Give the columns that describe objects in only some tables. They are no features."""
    in_frame = IN_FRAME if has_frames or set(IN_FRAME.names) <= set(schema.names) else ()
    kept = (column for column in schema if column.name.startswith(KEPT))
    return [*(column for column in in_frame if column.name in schema.names), *kept]


def with_attrs(schema: pa.Schema, attrs: Mapping[str, object]) -> pa.Schema:
    """Put in a schema's metadata what pandas should give as `attrs`."""
    return schema.with_metadata({PANDAS_ATTRS: json.dumps(attrs)})


def mapped(column: pa.Array, function: Callable[[str], object], kind: pa.DataType | None = None) -> pa.Array:
    """Apply a function once to each distinct text of a column. Nulls stay null."""
    coded = column.dictionary_encode()
    return pa.array(map(function, coded.dictionary.to_pylist()), kind or pa.string()).take(coded.indices)


def parent_folder(paths: pa.Array) -> pa.Array:
    """Take the last name off each path."""
    return pc.utf8_rtrim(pc.replace_substring_regex(paths, r"[^/]+$", "", max_replacements=1), "/")


def whole_paths(rows: Chunk | pa.Table) -> pa.Array:
    """Join each object's source and id, into a name that no other object has."""
    return pc.binary_join_element_wise(rows["source"], rows["id"], "/", null_handling="replace")


def folder_of(rows: Chunk) -> pa.Array:
    """Give the whole path of the folder that holds each object."""
    return parent_folder(whole_paths(rows))


def reader_of(rows: Chunk) -> pa.Array:
    """Give the `Reader` of each object, which its locator starts with."""
    return pc.list_element(pc.split_pattern(rows["locator"], ":", max_splits=1), 0)


def take_census(rows: Chunk) -> Census:
    """Count some rows."""
    folder = pc.if_else(rows["sample"].is_null(), folder_of(rows), NO_TEXT)
    return Counter(
        zip(*(column.to_pylist() for column in (rows["sample"], rows["size_fraction"], folder)), strict=True)
    )


def samples_of(rows: Chunk, known: Mapping[tuple[str, str | None], Sample]) -> tuple[list[Sample], pa.Array]:
    """Give the distinct samples of some rows, and each row's place among them."""
    coded = pc.binary_join_element_wise(
        rows["sample"], rows["size_fraction"].fill_null(""), "\0"
    ).dictionary_encode()
    keys = (text.rpartition("\0") for text in coded.dictionary.to_pylist())
    fresh = [Sample(name, size_fraction=size_fraction or None) for name, _, size_fraction in keys]
    return [known.get(sample.key, sample) for sample in fresh], coded.indices
