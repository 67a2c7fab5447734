"""Finding the rows of a table that are copies, because the disk held a file, folder, archive or bin twice.

Rows are compared by place: a folder, or an instrument's sample within one bin or table. A row is a copy if:

1. another has the same id and source, or the same sample and the same id that an instrument gave it;
2. it is an image file, and another of the same sample has the same pixels, and is no speck; or
3. its place is a copy of another, which has a row of the same pixels for it, even if that is a speck.

One place is a copy of another if they share most of the objects of either, leaving specks aside. A place of
nothing but specks is a copy only if it equals the other throughout. A sample that has objects of its own
beside those of another sample keeps them all, since nothing says whose they are.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gpurqa._core.errors import Status
from gpurqa._core.lazy import pd
from gpurqa.sources import Reader
from gpurqa.table.reading import Table
from gpurqa.table.schema import NO_TEXT, Chunk, folder_of, reader_of

MIN_DISTINCT_SPECKS = 5
"""Two folders with this many different specks, and the same number of each, are not equal by chance."""
MAX_COPIES = 3
"""A folder that has one image more often than this holds drawings or test patterns, which are all objects."""
_PLACE = ["source", "sample", "size_fraction", "folder", "reader"]
_COLUMNS = (
    "source",
    "id",
    "sample",
    "size_fraction",
    "locator",
    "pixel_hash",
    "speck",
    "status",
    "annotation_status",
)
_MIX = np.uint64(0x9E3779B97F4A7C15)  # odd, so that multiplying by it loses no bits


class Copies(NamedTuple):
    """What is repeated in a table."""

    rows: NDArray[np.intp]
    """The numbers of the rows to leave out, in order."""
    places: pd.DataFrame
    """Each place's `source`, `sample`, `size_fraction` and `folder`; how many distinct `rows` it has, and how
    many are `kept`; and the number of the place that it is a `copy_of`, or -1."""


def hash_texts(column: pa.Array) -> NDArray[np.uint64]:
    """Hash a column of text. Nulls give 0."""
    hashes = pd.util.hash_array(column.fill_null("").to_numpy(zero_copy_only=False), categorize=False)
    return np.asarray(hashes * column.is_valid().to_numpy(zero_copy_only=False), np.uint64)


def find_copies(table: Table) -> Copies:
    """Choose which rows to leave out. One that a person has judged is kept before any other."""
    rows, places = _read(table)
    by_instrument = (
        places["reader"].isin([Reader.IFCB, Reader.ECOTAXA, Reader.FLOWCAM]) & places["sample"].notna()
    )
    listed_twice = _repeats(rows, places["source"].fillna(""))
    is_copy = listed_twice | _repeats(
        rows, (places["sample"] + "/" + places["size_fraction"].fillna("")).where(by_instrument)
    )
    places["rows"] = np.bincount(rows["place"][~listed_twice], minlength=len(places))
    volumes = {sample.name for sample in table.samples if sample.has_volume}
    places["has_volume"] = places["sample"].isin(volumes)
    places["water"] = places["sample"].fillna(places["folder"]).fillna(places["source"])
    places["copy_of"] = -1

    del rows["name"]
    rows = rows[~is_copy].copy() if is_copy.any() else rows
    shared = rows[_is_shared(rows["pixels"].to_numpy())]
    if len(shared):
        shared = _without_chance(shared, places)
        rows.loc[shared.index, "telling"] = shared["telling"]
        ranked = _ranked_places(rows, places)
        pairs = pd.concat([_overlapping_places(ranked, shared), _equal_places(ranked, shared)]).astype(
            np.intp
        )
        places.loc[pairs["place"], "copy_of"] = pairs["original"].to_numpy()
        is_copy[_rows_in_both(shared, pairs, places)] = True
        files = shared[shared["telling"] & ~is_copy[shared.index]].join(
            places[["reader", "water"]], on="place"
        )
        files = files[files["reader"] == Reader.FILE].sort_values("doubt", kind="stable")
        is_copy[files.index[files.duplicated(["water", "pixels"])]] = True
    places["kept"] = np.bincount(rows["place"][~is_copy[rows.index]], minlength=len(places))
    return Copies(np.flatnonzero(is_copy), places)


def _read(table: Table) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Reduce each row to a few numbers."""
    numbers: dict[tuple[str | None, ...], int] = {}
    rows = pd.DataFrame(
        {
            "place": np.empty(table.num_rows, np.int32),
            "name": np.empty(table.num_rows, np.uint64),
            "pixels": np.empty(table.num_rows, np.uint64),
            "telling": np.empty(table.num_rows, bool),
            "doubt": np.empty(table.num_rows, np.int8),
        }
    )
    start = 0
    for chunk in table.chunks(_COLUMNS):
        block = slice(start, start := start + len(chunk["id"]))
        for column, values in enumerate(_reduce(chunk, numbers)):
            rows.iloc[block, column] = values.astype(rows.dtypes.iloc[column])
    return rows, pd.DataFrame(list(numbers), columns=_PLACE, dtype=object)


def _reduce(chunk: Chunk, numbers: dict[tuple[str | None, ...], int]) -> list[NDArray[np.generic]]:
    reader = reader_of(chunk)
    has_folder = pc.or_kleene(chunk["sample"].is_null(), pc.equal(reader, Reader.FILE.value))
    chunk = chunk | {"reader": reader, "folder": pc.if_else(has_folder, folder_of(chunk), NO_TEXT)}
    coded = pc.binary_join_element_wise(
        *(chunk[name] for name in _PLACE), "\0", null_handling="replace"
    ).dictionary_encode()
    keys = (tuple(part or None for part in text.split("\0")) for text in coded.dictionary.to_pylist())
    place = np.array([numbers.setdefault(key, len(numbers)) for key in keys])[coded.indices.to_numpy()]

    # A file that could not be decoded has no pixels, and is known by its name.
    is_undecoded = pc.and_(chunk["pixel_hash"].is_null(), pc.not_equal(chunk["status"], Status.OK.value))
    name = pc.replace_substring_regex(pc.if_else(is_undecoded, chunk["id"], NO_TEXT), ".*/", "")
    pixels = hash_texts(pc.coalesce(chunk["pixel_hash"], name))
    telling = ~chunk["speck"].fill_null(True).to_numpy(zero_copy_only=False) & (pixels != 0)
    judgement = (
        pc.index_in(chunk["annotation_status"], pa.array(["validated", "dubious"])).fill_null(2).to_numpy()
    )
    failed = pc.not_equal(chunk["status"], Status.OK.value).to_numpy(zero_copy_only=False)
    return [place, hash_texts(chunk["id"]), pixels, telling, 2 * judgement + failed]


def _is_shared(keys: NDArray[np.uint64]) -> NDArray[np.bool_]:
    """Mark the keys that occur more than once, other than 0. Sorting takes less memory than a hash table."""
    ordered = np.sort(keys)
    repeated = ordered[1:][(ordered[1:] == ordered[:-1]) & (ordered[1:] != 0)]
    return (
        pd.Series(keys, copy=False).isin(repeated).to_numpy() if len(repeated) else np.zeros(len(keys), bool)
    )


def _repeats(rows: pd.DataFrame, scopes: pd.Series[str]) -> NDArray[np.bool_]:
    """Mark the rows whose id another has too, within the scope of their places. Null is no scope."""
    scope = (pd.factorize(scopes)[0] + 1).astype(np.uint64)[rows["place"]]
    names = rows["name"].to_numpy()
    keys = (names + scope * _MIX) * ((scope > 0) & (names > 0))
    shared = np.flatnonzero(_is_shared(keys))
    shared = shared[np.argsort(rows["doubt"].to_numpy()[shared], kind="stable")]
    repeats = np.zeros(len(rows), bool)
    repeats[shared[pd.Series(keys[shared]).duplicated()]] = True
    return repeats


def _without_chance(shared: pd.DataFrame, places: pd.DataFrame) -> pd.DataFrame:
    """Take for specks the pixels that one place repeats more often than copying files explains."""
    repeats = shared.groupby(["place", "pixels"])["place"].transform("size")
    allowed = np.where(places["reader"].to_numpy()[shared["place"]] == Reader.FILE, MAX_COPIES, 1)
    by_chance = shared["pixels"].isin(shared["pixels"][repeats > allowed])
    return shared.assign(telling=shared["telling"] & ~by_chance)


def _ranked_places(rows: pd.DataFrame, places: pd.DataFrame) -> pd.DataFrame:
    """Put each original before its copies: it has a volume, judged rows, or more rows."""
    sums = rows.groupby("place").agg(
        doubt=("doubt", "min"), digest=("pixels", "sum"), telling=("telling", "sum")
    )
    ranked = places.join(sums, how="inner")
    return ranked.sort_values(["has_volume", "doubt", "rows"], ascending=[False, True, False], kind="stable")


def _overlapping_places(ranked: pd.DataFrame, shared: pd.DataFrame) -> pd.DataFrame:
    """Pair each `place` with an `original` that shares most of the telling images of either."""
    telling = shared[shared["telling"]]
    is_repeat = telling.duplicated(["place", "pixels"])
    distinct = ranked["telling"].sub(is_repeat.groupby(telling["place"]).sum(), fill_value=0)
    telling = telling[~is_repeat]
    rank = pd.Series(np.arange(len(ranked)), ranked.index)
    first_with_image = ranked.index[telling["place"].map(rank).groupby(telling["pixels"]).transform("min")]
    pairs = pd.DataFrame({"place": telling["place"], "original": first_with_image})
    pairs = pairs[pairs["place"] != pairs["original"]].value_counts().reset_index(name="shared")
    smaller = np.minimum(pairs["place"].map(distinct), pairs["original"].map(distinct))
    return pairs.loc[2 * pairs["shared"] > smaller, ["place", "original"]]


def _equal_places(ranked: pd.DataFrame, shared: pd.DataFrame) -> pd.DataFrame:
    """Pair each `place` of nothing but specks with an `original` that equals it throughout.

    That must be of the same water, unless the specks are too varied for chance and the place has no volume.
    """
    plain = ranked[(ranked["telling"] == 0) & (ranked["digest"] != 0)]
    place = plain.index.to_series()
    kinds = shared.groupby("place")["pixels"].nunique().reindex(plain.index, fill_value=0)
    in_same_water = place.groupby([plain["digest"], plain["water"]]).transform("first")
    anywhere = place.groupby(plain["digest"]).transform("first")
    original = anywhere.where((kinds >= MIN_DISTINCT_SPECKS) & ~plain["has_volume"], in_same_water)
    return pd.DataFrame({"place": place, "original": original})[place != original]


def _rows_in_both(shared: pd.DataFrame, pairs: pd.DataFrame, places: pd.DataFrame) -> NDArray[np.intp]:
    """Give the rows of each copied place that its original has too, one for one."""
    numbered = shared[["place", "pixels"]].assign(turn=shared.groupby(["place", "pixels"]).cumcount())
    copies = numbered.reset_index(names="row").merge(pairs, on="place")
    both = copies.merge(numbered.rename(columns={"place": "original"}))
    place, original = (places.iloc[both[name]].reset_index(drop=True) for name in ("place", "original"))
    is_whole = both.groupby("place")["row"].transform("size") == place["rows"]
    return np.asarray(
        both["row"][is_whole | place["sample"].isna() | (place["sample"] == original["sample"])], np.intp
    )
