"""One pass over a table's rows, which leaves a few sums for each sample, bin and class."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpurqa._core.errors import GpurqaError, Status
from gpurqa.export.bins import MAX_ROWS, Binning, check_size
from gpurqa.export.casts import Casts
from gpurqa.export.classified import Classified
from gpurqa.table import Chunk, mapped

UNLABELLED = "(unlabelled)"
NO_CLASS = -1
"""The class number of objects that failed, or that were skipped as novel."""

_KEYS = ["sample", "bin", "class", "is_wet"]
_COUNTS = ("count", "validated", "unsure", "novel", "failed", "sized", "unsized")
_PLACES = {"time": "min", "depth_m": "min", "deepest": "max", "latitude": "first", "longitude": "first"}
_TOTALS = {**dict.fromkeys((*_COUNTS, "size", "size_squared"), "sum"), "largest": "max"}


class Tally(NamedTuple):
    """What is left of a table's rows."""

    sums: pd.DataFrame
    """For each `sample`, `bin` and `class`, by number: objects of several kinds, and their biovolumes.

    `is_wet` is false for the objects of a cast at depths whose water is unknown.
    These four may have more than one row, to be added up."""
    classes: list[str]
    """The names that the classes' numbers stand for."""
    places: pd.DataFrame
    """By sample: its objects' first time and position, and their depth unless it `is_profile`."""


def tally(rows: Classified, casts: Casts, binning: Binning, skip_novel: bool) -> Tally:
    """Sum the rows."""
    places = []
    classes: dict[str, int] = {}
    held: list[pa.Table] = []
    columns = ["unsure", "novel", "biovolume_um3", "time", "depth_m", "latitude", "longitude"]
    for chunk in map(casts.select, rows.chunks(columns)):
        guessed, measured = chunk["known"].is_null(), pc.equal(chunk["status"], Status.OK.value)
        unsure, novel = (pc.and_(guessed, chunk[name].fill_null(False)) for name in ("unsure", "novel"))
        name = pc.coalesce(chunk["known"], chunk["predicted"], pc.if_else(measured, UNLABELLED, None))
        numbers = mapped(name, lambda each: classes.setdefault(each, len(classes)), pa.int32()).fill_null(
            NO_CLASS
        )
        size = chunk["biovolume_um3"].fill_null(0).to_numpy() * 1e-9
        objects = {
            "sample": chunk["sample_number"],
            "bin": binning.of_objects(chunk),
            "class": pc.if_else(novel, pa.scalar(NO_CLASS, pa.int32()), numbers) if skip_novel else numbers,
            "is_wet": chunk["is_wet"],
            "count": np.ones(len(size), bool),
            "validated": chunk["validated"],
            "unsure": unsure,
            "novel": novel,
            "failed": name.is_null(),
            "sized": chunk["biovolume_um3"].is_valid(),
            "unsized": pc.and_(measured, chunk["biovolume_um3"].is_null()),
            "size": size,
            "size_squared": size**2,
            "largest": size,
        }
        places.append(_places(chunk))
        held.append(_summed(pa.table(objects)))
        if sum(map(len, held[1:])) > MAX_ROWS:
            held = [_summed(pa.concat_tables(held))]
            check_size(len(held[0]))
    if not held:
        raise GpurqaError(f"{rows.table.name} has no objects")
    casts.report()
    where = pd.concat(places).groupby(level=0).agg(_PLACES)
    where["is_profile"] = where["depth_m"] < where.pop("deepest")
    where["depth_m"] = where["depth_m"].mask(where["is_profile"])
    sums = pa.concat_tables(held).to_pandas(split_blocks=True)
    del held
    pa.default_memory_pool().release_unused()
    return Tally(sums, list(classes), where)


def _places(chunk: Chunk) -> pd.DataFrame:
    columns = pa.table(chunk | {"deepest": chunk["depth_m"]}).select(["sample_number", *_PLACES])
    places: pd.DataFrame = columns.to_pandas().groupby("sample_number").agg(_PLACES)
    return places


def _summed(table: pa.Table) -> pa.Table:
    sums = table.group_by(_KEYS, use_threads=False).aggregate(list(_TOTALS.items()))
    totals = {name: sums[f"{name}_{function}"] for name, function in _TOTALS.items()}
    counts = {name: totals[name].cast(pa.int32()) for name in _COUNTS}
    return pa.table({name: sums[name] for name in _KEYS} | totals | counts)
