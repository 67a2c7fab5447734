"""Carrying an instrument's own columns through to the table."""

import re
from collections.abc import Iterable, Mapping, Sequence

import pyarrow as pa

from gpurqa._core.errors import GpurqaError
from gpurqa.sources import Item, Shard, values
from gpurqa.table import AS_TEXT, KEPT, Chunk, Table, carried_fields

_LEADING_ZERO = re.compile(r"0\d")


def kept_fields(
    wanted: Mapping[str, bool], shards: Iterable[Shard], tables: Sequence[Table]
) -> list[pa.Field]:
    """Give the fields of the columns that are wanted, and of those that the input tables have kept.

    A column is one of numbers if the first shard that fills it has nothing else in it.
    """
    fields = {each.name: each for table in tables for each in table.carried}
    for shard in shards if wanted else ():
        rows = [item.own for item in shard.items() if item.own]
        for (name, as_text), cells in zip(wanted.items(), zip(*rows, strict=True), strict=False):
            if filled := [cell for cell in cells if not values.is_blank(cell)]:
                kind = pa.float64() if not as_text and _are_numbers(filled) else pa.string()
                fields.setdefault(KEPT + name, pa.field(KEPT + name, kind))
        if all(KEPT + name in fields for name in wanted):
            break
    if absent := [name for name in wanted if KEPT + name not in fields]:
        raise GpurqaError(f"`keep=` names the column {absent[0]!r}, which no object of the input has")
    return [fields[name] for name in dict.fromkeys([*(KEPT + name for name in wanted), *fields])]


def no_kept_columns(rows: int, schema: pa.Schema) -> Chunk:
    """Give the schema's kept columns for rows that have none."""
    return {each.name: pa.nulls(rows, each.type) for each in carried_fields(schema)}


def kept_columns(items: Sequence[Item], wanted: Iterable[str], schema: pa.Schema) -> Chunk:
    """Give the items' cells in the schema's kept columns."""
    columns = no_kept_columns(len(items), schema)
    for at, name in enumerate(wanted):
        cells, kind = [item.own[at] if item.own else "" for item in items], columns[KEPT + name].type
        if kind == pa.string():
            columns[KEPT + name] = pa.array([cell or None for cell in cells], kind)
            continue
        try:
            columns[KEPT + name] = pa.array(_numbers(cells), kind)
        except ValueError:
            raise GpurqaError(
                f"the column {name!r} began with numbers, and goes on with text; "
                f"give it to `keep=` as {name}{AS_TEXT}"
            ) from None
    return columns


def _numbers(cells: Sequence[str]) -> list[float | None]:
    mark = values.decimal_mark(cells) or (None if any("," in cell for cell in cells) else ".")
    return [values.number(cell, mark) for cell in cells]


def _are_numbers(cells: Sequence[str]) -> bool:
    try:
        _numbers(cells)
    except ValueError:
        return False
    return not any(map(_LEADING_ZERO.match, cells))
