"""The objects of the table under review: where their pixels are, and what they can be filtered by."""

import posixpath
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpurqa._core.arrays import Flags, Floats, Indices
from gpurqa._core.errors import GpurqaError
from gpurqa._core.threads import usable_cores
from gpurqa.table import LABELLING, Labelling, Table, whole_paths

MAX_OBJECTS = 20_000_000
_FACTS = ("time", "depth_m", "esd_um", "biovolume_um3", "pixel_size_um", "locator", "pixel_hash", "status")
PREDICTION = ("predicted", "confidence", "unsure", "novel", "novelty")


class ObjectIndex:
    """A few columns of every row, in memory. An object is known by the number of its row."""

    def __init__(self, table: Table, use_folders: bool) -> None:
        if absent := [name for name in ("source", "id") if name not in table.schema.names]:
            raise GpurqaError(
                f"{table.name} has no column {absent[0]!r}; give a table from extract or predict"
            )
        if not 0 < table.num_rows <= MAX_OBJECTS:
            raise GpurqaError(f"{table.name} has {table.num_rows:,} rows; review takes 1 to {MAX_OBJECTS:,}")
        self.table = table
        labelling = Labelling([table], use_folders)
        names = [*LABELLING, *_FACTS, *PREDICTION, *(["area"] if "area" in table.schema.names else [])]

        def read(part: Table) -> list[pa.Table]:
            return [
                pa.table(
                    {name: rows[name] for name in names if name not in LABELLING[3:]}
                    | {"validated": labelling.of(rows).validated}
                )
                for rows in part.chunks(names)
            ]

        threads = usable_cores()
        share = -(-len(table.parts) // threads)
        parts = [
            replace(table, parts=table.parts[at : at + share]) for at in range(0, len(table.parts), share)
        ]
        with ThreadPoolExecutor(threads) as pool:
            self.columns: pa.Table = pa.concat_tables(each for own in pool.map(read, parts) for each in own)
        self.count: int = len(self.columns)

    def facts(self, rows: Indices) -> list[dict[str, object]]:
        """Give all that is held of some objects."""
        return [self.columns.slice(row, 1).to_pylist()[0] for row in rows.tolist()]

    def numbers(self, name: str) -> Floats:
        """Give a column with NaN for null."""
        return np.asarray(self.columns[name].to_numpy(), np.float64)

    @cached_property
    def has_image(self) -> Flags:
        """Whether each object's pixels could be read when it was measured."""
        is_measured = pc.equal(self.columns["status"], "ok")
        return np.asarray(pc.or_(is_measured, self.columns["pixel_hash"].is_valid()).to_numpy())

    @cached_property
    def sizes(self) -> Floats:
        """What objects are sorted by for size: in µm if all have it, and otherwise in pixels."""
        diameters = self.numbers("esd_um")
        is_whole = np.isfinite(diameters[pc.equal(self.columns["status"], "ok").to_numpy()]).all()
        return diameters if is_whole or "area" not in self.columns.column_names else self.numbers("area")

    @cached_property
    def samples(self) -> tuple[list[str], Indices]:
        """The samples' names, and each object's place among them. A folder stands in for a missing sample."""
        names = self.columns["sample"]
        if names.null_count:
            folders = pc.list_element(
                pc.split_pattern(whole_paths(self.columns), "/", max_splits=1, reverse=True), 0
            )
            shared = posixpath.commonpath([posixpath.dirname(each) for each in folders.unique().to_pylist()])
            names = pc.coalesce(names, pc.utf8_ltrim(pc.utf8_slice_codeunits(folders, len(shared)), "/"))
        coded = names.combine_chunks().dictionary_encode()
        return coded.dictionary.to_pylist(), coded.indices.to_numpy()

    @cached_property
    def bare_names(self) -> pa.ChunkedArray:
        """Each id without its folders and its extension, in lower case."""
        return bare_names(self.columns["id"])


def bare_names(ids: pa.Array) -> pa.Array:
    """Reduce ids to what all the spellings of one object's id have in common."""
    last = pc.list_element(pc.split_pattern(pc.utf8_reverse(ids), "/", max_splits=1), 0)
    return pc.utf8_lower(pc.list_element(pc.split_pattern(pc.utf8_reverse(last), ".", max_splits=1), 0))
