"""Opening finished tables, and reading their rows."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, Union

import pyarrow as pa
import pyarrow.parquet as pq

from gpurqa._core.errors import GpurqaError, Status, counted
from gpurqa._core.lazy import pd
from gpurqa._core.outputs import PathLike, as_path
from gpurqa.features import catalogue
from gpurqa.sources import Sample
from gpurqa.table import folder, migration
from gpurqa.table.provenance import Provenance, Settings, common_provenance
from gpurqa.table.schema import (
    PANDAS_ATTRS,
    PREDICTIONS,
    Census,
    Chunk,
    Derivation,
    carried_fields,
    take_census,
)
from gpurqa.table.spreadsheet import read_table_csv

BATCH_ROWS = 16_384
CHUNK_ROWS = 100_000
_TYPES = dict(zip(PREDICTIONS.names, PREDICTIONS.types, strict=True))


class RowGroups(NamedTuple):
    """Some of a Parquet file."""

    path: Path
    groups: list[int]


@dataclass(frozen=True)
class Table:
    """A finished table, as `open_table` gives it. Rows stay on disk until they are asked for."""

    name: str
    """What messages call it."""
    schema: pa.Schema
    num_rows: int
    parts: Sequence[Path | RowGroups | pa.Table] = field(repr=False)
    """Its Parquet files in order, or its rows if they are in memory."""
    record: Provenance | None = None
    """How it was made, where that is recorded."""
    samples: tuple[Sample, ...] = ()
    folders: Mapping[str, int] = field(default_factory=dict, repr=False)
    """The whole path of each folder that is in no sample, with its number of objects. Some are empty."""
    sources: Sequence[str] = ()
    """The paths that its run was given, where they are recorded."""
    derivations: tuple[Derivation, ...] = field(default=(), repr=False)

    @property
    def settings(self) -> Settings | None:
        """The settings that its features were measured with, where recorded."""
        return self.record.settings if self.record else None

    @property
    def feature_columns(self) -> list[str]:
        """Its numeric columns other than metadata, sizes in µm, confidence and the instrument's own."""
        numeric = (
            each for each in self.schema if pa.types.is_floating(each.type) or pa.types.is_integer(each.type)
        )
        others = {*_TYPES, *(column.name for column in self.carried)}
        return [column.name for column in numeric if column.name not in others]

    @property
    def carried(self) -> list[pa.Field]:
        """Its objects' places in their frames, and the instrument's own columns."""
        return carried_fields(self.schema, bool(self.record and self.record.frames))

    @property
    def attrs(self) -> dict[str, object]:
        """Its record, samples and folders as plain values, for `DataFrame.attrs` or a JSON file."""
        attrs: dict[str, object] = {"gpurqa": self.record.to_json()} if self.record else {}
        # Each is one string, because pandas copies attrs deeply at every operation.
        if self.samples:
            attrs["gpurqa_samples"] = json.dumps([asdict(sample) for sample in self.samples])
        if self.folders:
            attrs["gpurqa_folders"] = json.dumps(self.folders)
        return attrs

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        """Stream some columns (by default all) in order, at most `BATCH_ROWS` rows at a time."""
        return map(pa.record_batch, self.chunks(self._names(columns), 1))

    def read(self, columns: Sequence[str] | None = None) -> pa.Table:
        """Read some columns (by default all) whole."""
        names = self._names(columns)
        return pa.Table.from_batches(self.batches(names), pa.schema(map(self.schema.field, names)))

    def to_pandas(self, columns: Sequence[str] | None = None) -> pd.DataFrame:
        """Read some columns (by default all) as a DataFrame, with the record and samples in its `attrs`."""
        frame: pd.DataFrame = self.read(columns).to_pandas()
        frame.attrs.update(self.attrs)
        return frame

    def chunks(self, columns: Sequence[str], least_rows: int | None = None) -> Iterator[Chunk]:
        """Stream some columns, in large chunks. One of `PREDICTIONS` that the table lacks is null."""
        wanted, steps = set(columns), list[Derivation]()
        for step in reversed(self.derivations):
            if wanted.intersection(step.gives):
                wanted.update(step.needs)
                steps.insert(0, step)
        for stored in _gathered((batch for part in self.parts for batch in _read(part, wanted)), least_rows):
            rows = {name: self._column(stored, name) for name in wanted}
            for step in steps:
                rows |= step.derive(rows)
            yield {name: rows[name] for name in columns}

    def deriving(self, *steps: Derivation) -> Table:
        """Give the table with more columns worked out as it is read."""
        new = {name: _TYPES[name] for step in steps for name in step.gives if name not in self.schema.names}
        schema = pa.schema([*self.schema, *new.items()]) if new else self.schema
        return replace(self, schema=schema, derivations=(*self.derivations, *steps))

    def census(self) -> Census:
        """Count the rows."""
        census: Census = Counter()
        for rows in self.chunks(["source", "id", "sample", "size_fraction"]):
            census.update(take_census(rows))
        return census

    def with_census(self, census: Census) -> Table:
        """Record each sample's and each folder's number of objects."""
        samples = {sample.key: replace(sample, objects=0) for sample in self.samples}
        folders = dict(self.folders)
        for (name, size_fraction, path), rows in census.items():
            if name is None:
                folders[path or ""] = rows
            else:
                sample = samples.get((name, size_fraction), Sample(name, size_fraction=size_fraction))
                samples[sample.key] = replace(sample, objects=rows)
        return replace(self, samples=tuple(samples.values()), folders=folders)

    def measured_with(self) -> Provenance | None:
        """Say how all its objects were measured, by their own rows. A mixture is refused."""
        if self.record and self.record.settings:
            return common_provenance([self.record], self.name)
        texts = {text for rows in self.chunks(["settings"]) for text in rows["settings"].unique().to_pylist()}
        present = set(self.feature_columns)
        sets = tuple(name for name in catalogue.SETS if present.issuperset(catalogue.columns([name])))
        records = [Provenance.from_text(text, sets) if text else None for text in sorted(texts, key=str)]
        return common_provenance(records, self.name)

    def _names(self, columns: Sequence[str] | None) -> list[str]:
        present = self.schema.names
        if absent := [name for name in columns or () if name not in present]:
            raise GpurqaError(f"{self.name} has no column {', '.join(map(repr, absent))}")
        return list(present if columns is None else columns)

    def _column(self, stored: pa.RecordBatch, name: str) -> pa.Array:
        is_stored = stored.schema.get_field_index(name) >= 0
        column = stored[name] if is_stored else pa.nulls(len(stored), _TYPES[name])
        try:
            if name in _TYPES and column.type != _TYPES[name]:
                is_empty = column.null_count == len(column)
                column = (
                    pa.nulls(len(column), _TYPES[name]) if is_empty else column.cast(_TYPES[name], safe=False)
                )
        except pa.ArrowException as error:
            raise GpurqaError(f"{self.name} has a bad column {name!r}: {error}") from error
        return column.fill_null(Status.OK.value) if name == "status" else column


TableLike: TypeAlias = Union[PathLike, "pd.DataFrame", pa.Table, Table]


def _read(part: Path | RowGroups | pa.Table, wanted: set[str]) -> Iterator[pa.RecordBatch]:
    if isinstance(part, pa.Table):
        yield from part.select([name for name in part.column_names if name in wanted]).to_batches(BATCH_ROWS)
        return
    path, groups = part if isinstance(part, RowGroups) else (part, None)
    try:
        # With pre_buffer, Arrow would hold every row group that it has read until the file is closed.
        with pq.ParquetFile(
            path, metadata=footer_of(path), pre_buffer=False, page_checksum_verification=True
        ) as file:
            names = [name for name in file.schema_arrow.names if name in wanted]
            yield from file.iter_batches(BATCH_ROWS, groups, names, use_threads=False)
    except (OSError, pa.ArrowInvalid) as error:
        raise _unreadable(path, error) from error


def _gathered(batches: Iterable[pa.RecordBatch], least_rows: int | None) -> Iterator[pa.RecordBatch]:
    held, rows = [], 0
    for batch in batches:
        held.append(batch)
        if (rows := rows + len(batch)) >= (least_rows or CHUNK_ROWS):
            yield held[0] if len(held) == 1 else pa.concat_batches(held)
            held, rows = [], 0
    if rows:
        yield pa.concat_batches(held)


def footer_of(path: Path) -> pq.FileMetaData:
    """Read a Parquet file's footer. The last is kept, since a merged table has thousands of row groups."""
    try:
        stat = path.stat()
        return _parse_footer(path, stat.st_mtime_ns, stat.st_size, stat.st_ino)
    except (OSError, pa.ArrowInvalid) as error:
        raise _unreadable(path, error) from error


@lru_cache(maxsize=1)
def _parse_footer(path: Path, *_version: int) -> pq.FileMetaData:
    return pq.read_metadata(path)


def _unreadable(path: Path, error: Exception) -> GpurqaError:
    cure = (
        "; delete it, and run the command that made it again" if folder.PART_NAME.fullmatch(path.name) else ""
    )
    return GpurqaError(f"{path} is damaged or is not a Parquet file ({str(error).strip()}){cure}")


def is_table(given: object) -> bool:
    """Tell a table, finished or not, from a source of images."""
    if not isinstance(given, str | os.PathLike):
        return isinstance(given, Table | pa.Table | pd.DataFrame)
    path = as_path(given)
    return path.suffix.lower() in (".parquet", ".csv") or (path / folder.MANIFEST).is_file()


def open_table(path: TableLike) -> Table:
    """Open a finished table, of any released format.

    Parameters
    ----------
    path : path, DataFrame or Arrow table
        An output folder, one Parquet file, a CSV that gpurqa wrote, or a table in memory.

    Returns
    -------
    Table

    Raises
    ------
    GpurqaError
        If the run is unfinished, a part is missing, or a later release wrote the table in a newer format.
    """
    if isinstance(path, Table):
        return path
    if isinstance(path, pa.Table):
        return _upgraded(_described("the table", path, _attrs_in(path.schema)), is_whole=False)
    if not isinstance(path, str | os.PathLike) and isinstance(path, pd.DataFrame):
        return _upgraded(_described("the table", _from_pandas(path), path.attrs), is_whole=False)
    path = as_path(path)
    if not path.exists():
        raise GpurqaError(f"{path} does not exist")
    if path.is_dir():
        table = _open_folder(path)
    elif path.suffix.lower() == ".csv":
        table = _described(str(path), *read_table_csv(path))
    else:
        schema = footer_of(path).schema.to_arrow_schema()
        table = _described(str(path), schema.empty_table(), _attrs_in(schema))
        table = replace(table, num_rows=footer_of(path).num_rows, parts=[path])
    return _upgraded(table, is_whole=True)


def _attrs_in(schema: pa.Schema) -> dict[str, object]:
    return dict(json.loads((schema.metadata or {}).get(PANDAS_ATTRS, "{}")))


def _described(name: str, rows: pa.Table, attrs: Mapping[Any, Any]) -> Table:
    record = Provenance.from_json(attrs["gpurqa"], name) if "gpurqa" in attrs else None
    samples = tuple(Sample(**row) for row in json.loads(attrs.get("gpurqa_samples", "[]")))
    return Table(
        name, rows.schema, len(rows), [rows], record, samples, json.loads(attrs.get("gpurqa_folders", "{}"))
    )


def _from_pandas(frame: pd.DataFrame) -> pa.Table:
    """Convert a DataFrame. Named levels of its index, as after `set_index("id")`, are columns."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    try:
        return pa.Table.from_pandas(frame.reset_index(levels), preserve_index=False)
    except (ValueError, TypeError) as error:
        raise GpurqaError(f"the table needs columns of distinct names and one type each: {error}") from error


def _open_folder(path: Path) -> Table:
    manifest = folder.Manifest.read(path)
    again = "run the command that made it again"
    if not manifest.finished:
        raise GpurqaError(f"{path} is unfinished; let its run end, or {again} to resume")
    present = {each.name for each in path.iterdir()}
    if missing := [name for name in (*manifest.parts, folder.SAMPLES) if name not in present]:
        raise GpurqaError(f"{path} lacks {counted(len(missing), 'file')}, such as {missing[0]}; {again}")
    try:
        samples = tuple(Sample(**row) for row in json.loads((path / folder.SAMPLES).read_bytes()))
        folders = json.loads((path / folder.FOLDERS).read_bytes()) if folder.FOLDERS in present else {}
    except (ValueError, TypeError) as error:
        raise GpurqaError(f"the samples of {path} are damaged ({error}); {again}") from error
    parts = [path / name for name in manifest.parts]
    count = sum(sum(statuses.values()) for statuses in manifest.parts.values())
    schema = footer_of(parts[0]).schema.to_arrow_schema()
    return Table(str(path), schema, count, parts, manifest.record, samples, folders, manifest.sources)


def _upgraded(table: Table, is_whole: bool) -> Table:
    """Give a table the types and columns of today's format. Only a file of format 1 is known to be whole."""
    present = table.schema.names
    schema = pa.schema([(column.name, _TYPES.get(column.name, column.type)) for column in table.schema])
    table = replace(table, schema=schema).deriving(*migration.derivations(present, table.record))
    if "locator" in present or "size_fraction" in present:
        return table
    if fractions := migration.size_fractions(table.samples, table.chunks(["source", "sample"])):
        samples = tuple(fractions.get(sample.name, sample) for sample in table.samples)
        split = Derivation(
            ("sample",), ("sample", "size_fraction"), partial(migration.split_names, fractions)
        )
        table = replace(table, samples=samples).deriving(split)
    if is_whole and not table.folders and all(sample.objects is None for sample in table.samples):
        table = table.with_census(table.census())
    return table
