"""One pass over a table's rows, which leaves a few sums for each sample, bin and class."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpurqa._core.errors import GpurqaError, Status
from gpurqa.export.bins import MAX_ROWS, Binning, check_size
from gpurqa.export.casts import Casts
from gpurqa.export.classified import Classified
from gpurqa.export.correction import Correction
from gpurqa.export.sizes import MM3_PER_UM3, SizeClasses
from gpurqa.table import Chunk, mapped

UNLABELLED = "(unlabelled)"
ALL_CLASSES = "(all)"
NO_CLASS = -1
"""The class number of objects that failed, or that were skipped as novel."""

_KEYS = ["sample", "bin", "octave", "class", "is_wet", "is_estimated"]
_COUNTS = ("count", "validated", "unsure", "novel", "failed", "uncorrected", "sized", "unsized")
_PLACES = {"time": "min", "depth_m": "min", "deepest": "max", "latitude": "first", "longitude": "first"}
_TOTALS = {**dict.fromkeys((*_COUNTS, "size", "size_squared"), "sum"), "largest": "max"}


@dataclass(frozen=True)
class Counting:
    """Which objects are counted, and as what. `gpurqa.export` describes the options."""

    sizes: SizeClasses
    skip_novel: bool
    plain: bool
    all_classes: bool


class Tally(NamedTuple):
    """What is left of a table's rows."""

    sums: pd.DataFrame
    """For each `sample`, `bin`, `octave` and `class`, by number: objects of several kinds, and biovolumes.

    `is_wet` is false for the objects of a cast at depths whose water is unknown.
    `is_estimated` is true for the objects that the correction shares among the classes.
    These six may have more than one row, to be added up."""
    classes: list[str]
    """The names that the classes' numbers stand for."""
    places: pd.DataFrame
    """By sample: its objects' first time and position, and their depth unless it `is_profile`."""
    correction: Correction | None
    """It holds the objects, and has their `sample`, `bin`, `octave`, `is_wet` and `size` for placing them."""


def tally(
    rows: Classified, casts: Casts, binning: Binning, counting: Counting, scratch: Path | None
) -> Tally:
    """Sum the rows. Given a scratch folder, also set them aside for the correction."""
    places = []
    classes: dict[str, int] = {}
    held: list[pa.Table] = []
    columns = ["unsure", "novel", "biovolume_um3", "time", "depth_m", "latitude", "longitude"]
    columns += counting.sizes.columns

    def number(name: str) -> int:
        return classes.setdefault(ALL_CLASSES if counting.all_classes else name, len(classes))

    merged = list(map(number, rows.model_classes))
    correction = Correction(scratch, rows.reliability, merged) if scratch and rows.reliability else None
    for chunk in map(casts.select, rows.chunks([*columns, "probabilities"] if correction else columns)):
        guessed, measured = chunk["known"].is_null(), pc.equal(chunk["status"], Status.OK.value)
        unsure, novel = (pc.and_(guessed, chunk[name].fill_null(False)) for name in ("unsure", "novel"))
        name = pc.coalesce(chunk["known"], chunk["predicted"], pc.if_else(measured, UNLABELLED, None))
        numbers = mapped(name, number, pa.int32()).fill_null(NO_CLASS).to_numpy()
        if counting.skip_novel:
            numbers = np.where(novel.to_numpy(zero_copy_only=False), NO_CLASS, numbers)
        known_size = chunk["biovolume_um3"].to_numpy(zero_copy_only=False) * MM3_PER_UM3
        size = np.nan_to_num(known_size)
        place = {
            "sample": chunk["sample_number"],
            "bin": binning.of_objects(chunk),
            "octave": counting.sizes.of_objects(chunk),
            "is_wet": chunk["is_wet"],
        }
        is_estimated = np.zeros(len(size), bool)
        if correction:
            is_estimated = correction.add(chunk, numbers, place | {"size": known_size})
        is_predicted = pc.and_(guessed, chunk["predicted"].is_valid()).to_numpy(zero_copy_only=False)
        objects = {
            **place,
            "class": numbers,
            "is_estimated": is_estimated,
            "uncorrected": is_predicted & ~is_estimated & (numbers != NO_CLASS),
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
    return Tally(sums, list(classes), where, correction)


def _places(chunk: Chunk) -> pd.DataFrame:
    columns = pa.table(chunk | {"deepest": chunk["depth_m"]}).select(["sample_number", *_PLACES])
    places: pd.DataFrame = columns.to_pandas().groupby("sample_number").agg(_PLACES)
    return places


def _summed(table: pa.Table) -> pa.Table:
    sums = table.group_by(_KEYS, use_threads=False).aggregate(list(_TOTALS.items()))
    totals = {name: sums[f"{name}_{function}"] for name, function in _TOTALS.items()}
    counts = {name: totals[name].cast(pa.int32()) for name in _COUNTS}
    return pa.table({name: sums[name] for name in _KEYS} | totals | counts)
