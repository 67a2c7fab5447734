"""Reading finished tables."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from gpurqa._core.errors import GpurqaError
from gpurqa.pipeline.manifest import MANIFEST, SAMPLES, Manifest
from gpurqa.pipeline.parts import NAME
from gpurqa.pipeline.schema import LEADING, attrs_of, from_attrs, to_attrs
from gpurqa.pipeline.settings import Record, Settings
from gpurqa.sources.stores import as_path
from gpurqa.sources.units import Sample

if TYPE_CHECKING:
    import pandas as pd

BATCH_ROWS = 16_384


@dataclass(frozen=True)
class Table:
    """A finished table, as `open_table` gives it. Rows stay on disk until they are asked for."""

    name: str
    """What messages call it."""
    schema: pa.Schema
    num_rows: int
    record: Record | None
    """How it was made, where that is recorded."""
    samples: tuple[Sample, ...]
    parts: Sequence[Path | pa.Table]
    """Its Parquet files in order, or its rows if they are in memory."""

    @property
    def settings(self) -> Settings | None:
        """The settings that its features were measured with, where recorded."""
        return self.record.settings if self.record else None

    @property
    def measurement_version(self) -> int | None:
        """The measurement version of its features, where recorded."""
        return self.record.measurement_version if self.record else None

    @property
    def feature_columns(self) -> list[str]:
        """Its numeric columns other than metadata and sizes in µm."""
        return [
            column.name
            for column in self.schema
            if column.name not in LEADING.names
            and (pa.types.is_floating(column.type) or pa.types.is_integer(column.type))
        ]

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        """Stream some columns (by default all) in order, at most `BATCH_ROWS` rows at a time."""
        names = self._names(columns)
        for part in self.parts:
            if isinstance(part, pa.Table):
                yield from part.select(names).to_batches(BATCH_ROWS)
                continue
            try:
                with pq.ParquetFile(part, page_checksum_verification=True) as file:
                    yield from file.iter_batches(BATCH_ROWS, columns=names, use_threads=False)
            except (OSError, pa.ArrowInvalid) as error:
                raise unreadable(part, error) from error

    def read(self, columns: Sequence[str] | None = None) -> pa.Table:
        """Read some columns (by default all) whole."""
        names = self._names(columns)
        return pa.Table.from_batches(self.batches(names), pa.schema(map(self.schema.field, names)))

    def texts(self, column: str) -> Iterator[str]:
        """Stream the values of one column that are not null, as text."""
        for batch in self.batches([column]):
            yield from (str(value) for value in batch[0].to_pylist() if value is not None)

    def to_pandas(self, columns: Sequence[str] | None = None) -> "pd.DataFrame":
        """Read some columns (by default all) as a DataFrame, with the record and samples in its `attrs`."""
        frame: pd.DataFrame = self.read(columns).to_pandas()
        frame.attrs.update(to_attrs(self.record, self.samples))
        return frame

    def _names(self, columns: Sequence[str] | None) -> list[str]:
        present = self.schema.names
        if absent := [name for name in columns or () if name not in present]:
            raise GpurqaError(f"{self.name} has no column {', '.join(map(repr, absent))}")
        return list(present if columns is None else columns)


def is_table(path: object) -> bool:
    """Tell a table, finished or not, from a source of images. A DataFrame or a `Table` is a table."""
    if not isinstance(path, str | os.PathLike):
        return isinstance(path, Table | pa.Table) or hasattr(path, "to_parquet")
    path = as_path(path)
    return path.suffix.lower() in (".parquet", ".csv") or (path / MANIFEST).is_file()


def open_table(path: "str | os.PathLike[str] | pd.DataFrame | pa.Table | Table") -> Table:
    """Open a finished table.

    Parameters
    ----------
    path : path, DataFrame or Arrow table
        An output folder, one Parquet file, a CSV that gpurqa wrote, or a table in memory.

    Raises
    ------
    GpurqaError
        If the run is unfinished, a part is missing, or a later release wrote the table in a newer format.
    """
    if isinstance(path, Table):
        return path
    if not isinstance(path, str | os.PathLike):
        rows = path if isinstance(path, pa.Table) else _from_pandas(path)
        attrs = attrs_of(rows.schema) if isinstance(path, pa.Table) else path.attrs
        return Table("the table", rows.schema, len(rows), *from_attrs(attrs, "the table"), [rows])
    path = as_path(path)
    if not path.exists():
        raise GpurqaError(f"{path} does not exist")
    if path.is_dir():
        return _open_folder(path)
    if path.suffix.lower() == ".csv":
        return _open_csv(path)
    schema, count = _footer(path)
    return Table(str(path), schema, count, *from_attrs(attrs_of(schema), str(path)), [path])


def unreadable(path: Path, error: Exception) -> GpurqaError:
    """Describe a Parquet file that cannot be read."""
    cure = "; delete it, and run the command that made it again" if NAME.fullmatch(path.name) else ""
    return GpurqaError(f"{path} is damaged or is not a Parquet file ({str(error).strip()}){cure}")


def _from_pandas(frame: "pd.DataFrame") -> pa.Table:
    """Convert a DataFrame. Named levels of its index, as after `set_index("id")`, are columns."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    try:
        return pa.Table.from_pandas(frame.reset_index(levels), preserve_index=False)
    except (ValueError, TypeError) as error:
        raise GpurqaError(f"the table needs columns of distinct names and one type each: {error}") from error


def _open_folder(folder: Path) -> Table:
    manifest = Manifest.read(folder)
    again = "run the command that made it again"
    if not manifest.finished:
        raise GpurqaError(f"{folder} is unfinished; let its run end, or {again} to resume")
    present = {path.name for path in folder.iterdir()}
    if missing := [name for name in (*manifest.parts, SAMPLES) if name not in present]:
        raise GpurqaError(f"{folder} is missing {len(missing)} of its files, such as {missing[0]}; {again}")
    parts = [folder / name for name in manifest.parts]
    count = sum(sum(statuses.values()) for statuses in manifest.parts.values())
    try:
        samples = tuple(Sample(**row) for row in json.loads((folder / SAMPLES).read_bytes()))
    except (ValueError, TypeError) as error:
        raise GpurqaError(f"{folder / SAMPLES} is damaged ({error}); {again}") from error
    return Table(str(folder), _footer(parts[0])[0], count, manifest.record, samples, parts)


def _open_csv(path: Path) -> Table:
    from gpurqa.pipeline.spreadsheet import read_csv, record_path

    rows, beside = read_csv(path), record_path(path)
    try:
        attrs = json.loads(beside.read_bytes()) if beside.exists() else {}
    except ValueError as error:
        raise GpurqaError(f"{beside} is damaged ({error})") from error
    return Table(str(path), rows.schema, len(rows), *from_attrs(attrs, str(path)), [rows])


def _footer(path: Path) -> tuple[pa.Schema, int]:
    try:
        with pq.ParquetFile(path) as file:
            return file.schema_arrow, file.metadata.num_rows
    except (OSError, pa.ArrowInvalid) as error:
        raise unreadable(path, error) from error
