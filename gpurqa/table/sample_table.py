"""Reading the user's table of samples: their water, subsamples, pixel sizes, times and places."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gpurqa._core.errors import GpurqaError, some
from gpurqa.sources import MAX_DEPTH_M, Columns, Direction, Sample, column_key, values
from gpurqa.table import ecopart
from gpurqa.table.user_tables import NameMap, UserTable, gather, name_of, opened

log = logging.getLogger("gpurqa")

_GIVEN = "given in the table of samples"
_MILLILITRES = {"ml": 1, "l": 1000, "m3": 1_000_000}
_RATES = {"m": ("ml_per_metre", ("m", "metre", "meter")), "s": ("ml_per_second", ("s", "sec", "second"))}


def _titles_of_rate(unit: str, spellings: Sequence[str]) -> list[str]:
    """Spell a volume for each metre or second as people may title it, such as `Volume (l/m)`."""
    forms = ("volume_{0}_per_{1}", "volume_{0}_{1}", "volume_per_{1}_{0}", "{0}_per_{1}")
    return [form.format(unit, per) for form in forms for per in spellings]


_SAMPLE_TEXTS: Columns = {
    "sample": ("sample_id", "sample_name", "name", "id", "bin", "haul", "profile", "profile_id"),
    "size_fraction": (),
    "time": ("datetime", "date_time", "time_utc", "timestamp"),
    "date": (),
    "direction": ("way", "cast_direction"),
}
_SAMPLE_NUMBERS: Columns = {
    "subsample_fraction": ("fraction", "subsample", "sub_sample_fraction"),
    "subsample_percent": ("fraction_percent", "subsample_fraction_percent", "percent_subsample"),
    **{f"volume_{unit}": (f"sampled_volume_{unit}", f"volume_sampled_{unit}") for unit in _MILLILITRES},
    **{
        f"volume_{unit}_per_{per}": _titles_of_rate(unit, spellings)
        for unit in _MILLILITRES
        for per, (_, spellings) in _RATES.items()
    },
    "depth_from_m": (
        "depth_from",
        "depth_min",
        "depth_min_m",
        "min_depth",
        "min_depth_m",
        "depth_top_m",
        "top_m",
    ),
    "depth_to_m": (
        "depth_to",
        "depth_max",
        "depth_max_m",
        "max_depth",
        "max_depth_m",
        "depth_bottom_m",
        "bottom_m",
    ),
    "pixel_size_um": ("pixel_um", "um_per_pixel"),
    "pixel_size_mm": ("pixel_mm", "mm_per_pixel"),
    "depth_m": ("depth",),
    "depth_offset_m": ("depth_offset",),
    "latitude": ("lat",),
    "longitude": ("lon", "long"),
}
_CHIEF_COLUMNS = (
    "volume_ml, volume_l, volume_m3, volume_l_per_m, volume_l_per_s, subsample_fraction, subsample_percent, "
    "pixel_size_um, pixel_size_mm, depth_m, depth_from_m, depth_to_m, depth_offset_m, latitude, longitude"
)
_UNITS = {
    "subsample_percent": ("subsample_fraction", Fraction(1, 100)),
    **{f"volume_{unit}": ("volume_ml", Fraction(size)) for unit, size in _MILLILITRES.items()},
    **{
        f"volume_{unit}_per_{per}": (field, Fraction(size))
        for unit, size in _MILLILITRES.items()
        for per, (field, _) in _RATES.items()
    },
    "pixel_size_mm": ("pixel_size_um", Fraction(1000)),
}
_RANGES: dict[str, tuple[Callable[[float], bool], str]] = {
    "volume_ml": (lambda value: value >= 0, "above 0"),  # A range of depth may have no water.
    "ml_per_metre": (lambda value: value > 0, "above 0"),
    "ml_per_second": (lambda value: value > 0, "above 0"),
    **dict.fromkeys(
        ("depth_m", "depth_from_m", "depth_to_m"),
        (lambda value: abs(value) <= MAX_DEPTH_M, f"at most {MAX_DEPTH_M:,} m"),
    ),
    "pixel_size_um": (lambda value: value > 0, "above 0"),
    "subsample_fraction": (
        lambda value: 0 < value <= 1,
        "above 0 and at most the whole, such as 0.25, 1/4 or 25%",
    ),
    "latitude": (lambda value: -90 <= value <= 90, "from -90 to 90"),
    "longitude": (lambda value: -180 <= value <= 360, "from -180 to 360"),
}
_QUANTITY = re.compile("vol|pixel|split|aliquot|sub_?sampl|fract|factor|dilut")
_CONTEXT = re.compile(
    r"(^|_)(comments?|remarks?|cruise|leg|station|site|cast|year|month|day|mesh|temp|temperature|salinity"
    r"|oxygen|chl|chla|chlorophyll|fluorescence|ph|par|nitrate|phosphate|silicate)($|_)"
)
"""Titles of numbers that no count or size depends on."""
_ROW_NUMBERS = ("", "x", "unnamed_0", "index", "row", "no", "nr")  # as R, pandas and people title them

_KINDS_OF_TOW = ("oblique", "vertical", "horizontal")
_WAYS = {
    Direction.DOWN: "down|downward|descent|descending|d",
    Direction.UP: "up|upward|ascent|ascending|u",
    Direction.BOTH: "both|all",
}


class _Row(NamedTuple):
    line: int
    sample: Sample
    depths: tuple[float, float] | None
    """The top and bottom of the range that its volume is for."""


def read_samples(given: UserTable) -> NameMap[Sample]:
    """Read a table with a row for each sample, or for each size fraction, whose key is `sample/fraction`."""
    with opened(given, {**_SAMPLE_TEXTS, **_SAMPLE_NUMBERS}, 1, ecopart.as_ranges) as table:
        others = table.want_the_rest()
        rows = list(table)
        if rows and column_key(rows[-1][1][0]) in ("total", "totals", "sum"):
            rows.pop()
        known = len(_SAMPLE_TEXTS) + len(_SAMPLE_NUMBERS)
        unused = {title: [cells[known + at] for _, cells in rows] for at, title in enumerate(others)}
        _check_unused(unused, name_of(given))
        if len(table.present) == 1:
            raise GpurqaError(f"it has none of the columns time, {_CHIEF_COLUMNS}")
        if not rows:
            raise GpurqaError("it has no samples")
        numbers = [cell for _, cells in rows for cell in cells[len(_SAMPLE_TEXTS) : known]]
        mark = values.decimal_mark(numbers)
        if mark is None and table.delimiter != ";" and not any("," in cell for cell in numbers):
            mark = "."
        rows_of: defaultdict[str, list[_Row]] = defaultdict(list)
        for row in (_row(line, cells[:known], mark) for line, cells in rows):
            rows_of["/".join(filter(None, row.sample.key))].append(row)
        samples = {key: _of_rows(own) for key, own in rows_of.items()}
        # The size fractions of a net share all else, which their rows may repeat or leave blank.
        nets: dict[str, Sample] = {}
        for key, part in ((key, each) for key, each in samples.items() if each.size_fraction):
            net = replace(part, size_fraction=None, subsample_fraction=None, pixel_size_um=None)
            earlier = nets.get(part.name, net)
            if net.updated(earlier) != earlier.updated(net):
                line = rows_of[key][0].line
                raise GpurqaError(f"line {line} gives sample {part.name!r} another volume, time or place")
            nets[part.name] = earlier.updated(net)
        return NameMap(nets | samples)


def _of_rows(rows: Sequence[_Row]) -> Sample:
    """Make one sample of its rows, which may each give the volume in a range of depth."""
    middles = sorted({row.sample.depth_m for row in rows if row.sample.depth_m is not None})
    has_middles = all(row.depths is None and row.sample.volume_ml is not None for row in rows)
    if has_middles and len(middles) > 1:
        ranges = _ranges_round(middles, rows[-1])
        rows = [row._replace(depths=ranges.get(row.sample.depth_m)) for row in rows]
    if all(row.depths is None for row in rows):
        if dry := [row.line for row in rows if row.sample.volume_ml == 0]:
            raise GpurqaError(f"line {dry[0]}: the volume must be above 0")
        return gather(((row.line, row.sample.name, row.sample) for row in rows), "sample").popitem()[1]

    sample = Sample(rows[0].sample.name, size_fraction=rows[0].sample.size_fraction)
    volumes: dict[tuple[float, float], float | None] = {}
    for line, own, depths in rows:
        if depths is None:
            raise GpurqaError(f"line {line} has no range of depth, and other rows of {own.name!r} have")
        volume = own.ml_per_metre * (depths[1] - depths[0]) if own.ml_per_metre else own.volume_ml
        if own.ml_per_second or (volume is None and len(rows) > 1):
            raise GpurqaError(
                f"line {line} needs the volume of its range of depth, or the volume for each metre"
            )
        if volumes.setdefault(depths, volume) != volume:
            raise GpurqaError(f"line {line} repeats a depth of sample {own.name!r} with another volume")
        rest = replace(own, volume_ml=None, ml_per_metre=None, depth_m=None, volume_note=None)
        if any(_differ(sample, rest, name) for name in ("subsample_fraction", "pixel_size_um", "direction")):
            raise GpurqaError(
                f"line {line} gives sample {own.name!r} another subsample, pixel size or direction"
            )
        sample = rest.updated(sample)
    for upper, lower in pairwise(sorted(volumes)):
        if upper[1] > lower[0]:
            raise GpurqaError(f"the depths {upper} and {lower} of sample {sample.name!r} overlap")
    wet = tuple((*depths, volume) for depths, volume in sorted(volumes.items()) if volume)
    sample = replace(sample, depth_volumes=wet, volume_note=_GIVEN if wet else None)
    if len(volumes) > 1:
        return sample
    if not wet and 0 in volumes.values():
        raise GpurqaError(f"line {rows[0].line}: the volume must be above 0")
    # One range may be that of a net, whose objects have no depths of their own.
    [(depths, volume)], stated = volumes.items(), rows[0].sample.depth_m
    return replace(sample, volume_ml=volume or None, depth_m=sum(depths) / 2 if stated is None else stated)


def _differ(first: Sample, second: Sample, name: str) -> bool:
    return len({getattr(first, name), getattr(second, name)} - {None}) > 1


def _ranges_round(middles: Sequence[float], row: _Row) -> dict[float | None, tuple[float, float]]:
    """Find the equal bins, counted from the surface, of which these depths are the middles."""
    width = float(np.diff(middles).min())
    if not np.allclose(np.array(middles) / width % 1, 0.5):
        raise GpurqaError(
            f"line {row.line} repeats sample {row.sample.name!r} at another depth; for a volume in each "
            "range of depth, give the columns depth_from_m and depth_to_m"
        )
    return {middle: (round(middle - width / 2, 6), round(middle + width / 2, 6)) for middle in middles}


def _check_unused(columns: Mapping[str, list[str]], name: str) -> None:
    """Refuse numbers under an unknown title, since they may be a subsample or a volume. Report the rest."""
    unused = []
    for title, cells in columns.items():
        key, filled = column_key(title), [cell for cell in cells if not values.is_blank(cell)]
        counts_rows = filled in ([str(row + first) for row in range(len(cells))] for first in (0, 1))
        if not filled or (counts_rows and key in _ROW_NUMBERS):
            continue
        has_numbers = any(re.match(r"[-+.,]?[\d¼-¾⅐-⅞]", cell) for cell in filled)
        may_matter = _QUANTITY.search(key) or (has_numbers and not _CONTEXT.search(key))
        if may_matter and not re.search("^notes?(_|$)|_note$", key):
            raise GpurqaError(
                f"the meaning or unit of column {title!r} is unknown, and it may matter. If it is one of "
                f"{_CHIEF_COLUMNS}, call it that; if not, end its title with 'note'"
            )
        unused.append(title)
    if unused:
        log.warning("These columns of %s are not used: %s.", name, some(unused, len(unused)))


def _row(line: int, cells: list[str], mark: str | None) -> _Row:
    name, size_fraction, time, date, way, *numbers = cells
    if not name:
        raise GpurqaError(f"line {line} has no sample")
    column, text = "time", " ".join(cell for cell in (date, time) if not values.is_blank(cell))
    try:
        moment = values.moment(text)
        fields: dict[str, Any] = {"time": moment and moment.isoformat()}
        column, text = "direction", way
        fields["direction"] = _direction(way)
        for column, text in zip(_SAMPLE_NUMBERS, numbers, strict=True):
            field, factor = _UNITS.get(column, (column, Fraction(1)))
            if column == "subsample_fraction":
                value = _fraction(text, mark)
            elif column == "subsample_percent":
                value = values.number(text.removesuffix("%"), mark)
            elif column in ("latitude", "longitude"):
                value = values.degrees(text)
            else:
                value = values.number(text, mark)
            if value is not None:
                value = float(Fraction(str(value)) * factor)  # 0.0106 mm is 10.6 µm, to the last bit
                if field in _RANGES and not _RANGES[field][0](value):
                    raise ValueError(f"must be {_RANGES[field][1]}")
                if fields.setdefault(field, value) != value:
                    raise ValueError("disagrees with the same quantity in another unit")
    except (ValueError, OverflowError) as error:
        raise GpurqaError(f"line {line}: {column} {text!r} {error}") from None
    ends = sorted(fields.pop(end) for end in ("depth_from_m", "depth_to_m") if end in fields)
    if len(ends) == 1:
        raise GpurqaError(f"line {line} gives one end of a range of depth; give both, or just depth_m")
    if ends and ends[0] == ends[1]:
        fields["depth_m"], ends = ends[0], []
    volumes = fields.keys() & {"volume_ml", "ml_per_metre", "ml_per_second"}
    if len(volumes) > 1:
        raise GpurqaError(f"line {line} gives the volume in two ways; keep one")
    note = _GIVEN if volumes else None
    sample = Sample(name, size_fraction=size_fraction or None, volume_note=note, pixel_note=_GIVEN, **fields)
    return _Row(line, sample, (ends[0], ends[1]) if ends else None)


def _direction(text: str) -> str | None:
    if values.is_blank(text) or column_key(text) in _KINDS_OF_TOW:
        return None
    for direction, spellings in _WAYS.items():
        if re.fullmatch(f"({spellings})_?(cast)?", column_key(text)):
            return direction.value
    raise ValueError("must be down, up or both")


def _fraction(text: str, mark: str | None) -> float | None:
    """Read 0.25, 1/4 or 25%."""
    if values.is_blank(text):
        return None
    top, _, bottom = text.replace("%", "/100").partition("/")
    part, whole = values.number(top, mark), values.number(bottom or "1", mark)
    if part is None or not whole:
        raise ValueError("is not a fraction")
    return part / whole
