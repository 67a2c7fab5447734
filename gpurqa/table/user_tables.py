"""Reading the tables that users bring: labels, renamed classes and samples."""

import csv
import logging
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

import pandas as pd

from gpurqa._core.errors import GpurqaError, some
from gpurqa._core.outputs import PathLike, as_path
from gpurqa.sources import Columns, DelimitedText, Sample, annotation_status, column_key, fold_name, values

log = logging.getLogger("gpurqa")

Value = TypeVar("Value")
UserTable: TypeAlias = "PathLike | pd.DataFrame | pd.Series[Any] | Mapping[Any, Any]"
"""A CSV or TSV file, a DataFrame, or a dict or Series by id, class or sample."""
UserTables: TypeAlias = "UserTable | Sequence[UserTable]"
"""One such table, or several of which the later wins."""

_LABELS: Columns = {
    "id": (
        "object_id",
        "object",
        "file",
        "filename",
        "file_name",
        "image",
        "image_id",
        "image_name",
        "path",
        "pid",
    ),
    "class": ("label", "class_name", "category", "taxon", "species", "object_annotation_category"),
    "object_annotation_status": (),
}
_CLASSES: Columns = {
    "old": ("from", "original", "old_class", "old_name", "old_label", "original_class"),
    "new": ("to", "merged", "group", "new_class", "new_name", "new_label", "merged_class"),
}
_SAMPLE_TEXTS: Columns = {
    "sample": ("sample_id", "sample_name", "name", "id", "bin", "haul"),
    "size_fraction": (),
    "time": ("datetime", "date_time", "time_utc", "timestamp"),
    "date": (),
}
_SAMPLE_NUMBERS: Columns = {
    "subsample_fraction": ("fraction", "subsample", "sub_sample_fraction"),
    "subsample_percent": ("fraction_percent", "subsample_fraction_percent", "percent_subsample"),
    "volume_ml": (),
    "volume_l": (),
    "volume_m3": (),
    "pixel_size_um": ("pixel_um", "um_per_pixel"),
    "pixel_size_mm": ("pixel_mm", "mm_per_pixel"),
    "depth_m": ("depth",),
    "latitude": ("lat",),
    "longitude": ("lon", "long"),
}
_UNITS = {
    "subsample_percent": ("subsample_fraction", Fraction(1, 100)),
    "volume_l": ("volume_ml", Fraction(1000)),
    "volume_m3": ("volume_ml", Fraction(1_000_000)),
    "pixel_size_mm": ("pixel_size_um", Fraction(1000)),
}
_RANGES: dict[str, tuple[Callable[[float], bool], str]] = {
    "volume_ml": (lambda value: value > 0, "above 0"),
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


class NameMap(dict[str, Value]):
    """A dict whose keys people typed. `find` forgives letter case, backslashes and Unicode's two forms."""

    def find(self, name: str) -> str | None:
        """Give the key that is this name, or failing that the only key that is spelt like it."""
        if name in self:
            return name
        folded = _fold_path(name)
        return self._respelt.get(folded, folded if folded in self else None)

    @cached_property
    def _respelt(self) -> dict[str, str | None]:
        respelt: dict[str, str | None] = {}
        for key in self:
            if (folded := _fold_path(key)) != key:
                respelt[folded] = None if folded in respelt or folded in self else key
        return respelt


def _fold_path(name: str) -> str:
    return fold_name(name).replace("\\", "/").removeprefix("./").removesuffix("/")


def one_spelling(labels: Mapping[str, int]) -> dict[str, str]:
    """Map counted classes that differ only in letter case or spacing to their commonest spelling."""
    commonest: dict[str, str] = {}
    spelling = {}
    for label, _ in Counter(labels).most_common():
        spaced = " ".join(unicodedata.normalize("NFC", label).split())
        spelling[label] = commonest.setdefault(fold_name(label), spaced)
        if spelling[label] != spaced:
            log.warning("Class %r is taken to be %r.", label, spelling[label])
    return spelling


def listed(given: object) -> list[Any]:
    """Give the values of an option that takes one or several."""
    if isinstance(given, list | tuple):
        return list(given)
    return [] if given is None else [given]


def name_of(given: UserTable) -> str:
    """Name a table for messages and for the record."""
    return (
        str(as_path(given).absolute())
        if isinstance(given, str | os.PathLike)
        else f"a {type(given).__name__}"
    )


def read_labels(given: UserTable) -> NameMap[str]:
    """Read each id's class. Rows without one are left out, and so are EcoTaxa's that are not validated."""
    with _opened(given, _LABELS, required=2) as table:
        checked = "object_annotation_status" in table.present
        rows = [
            (line, name, label)
            for line, (name, label, status) in table
            if label and (not checked or annotation_status(status) == "validated")
        ]
        if not rows:
            raise GpurqaError("it has no validated labels" if checked else "it has no labels")
        spelling = one_spelling(Counter(label for _, _, label in rows))
        return _gather(((line, name, spelling[label]) for line, name, label in rows), "id")


def read_classes(given: UserTable) -> NameMap[str]:
    """Read each old class's new name. A class whose new name is blank keeps its own."""
    with _opened(given, _CLASSES, required=2) as table:
        rows = [(line, old, new) for line, (old, new) in table if new]
        if not rows:
            raise GpurqaError("it has no new names")
        spelling = one_spelling(Counter(new for _, _, new in rows))
        return _gather(((line, old, spelling[new]) for line, old, new in rows), "class")


def read_samples(given: UserTable) -> NameMap[Sample]:
    """Read a table with a row for each sample, or for each size fraction, whose key is `sample/fraction`."""
    with _opened(given, {**_SAMPLE_TEXTS, **_SAMPLE_NUMBERS}, required=1) as table:
        others = table.want_the_rest()
        rows = list(table)
        if rows and column_key(rows[-1][1][0]) in ("total", "totals", "sum"):
            rows.pop()
        known = len(_SAMPLE_TEXTS) + len(_SAMPLE_NUMBERS)
        unused = {title: [cells[known + at] for _, cells in rows] for at, title in enumerate(others)}
        _check_unused(unused, name_of(given))
        if len(table.present) == 1:
            raise GpurqaError(f"it has none of the columns time, {', '.join(_SAMPLE_NUMBERS)}")
        if not rows:
            raise GpurqaError("it has no samples")
        numbers = [cell for _, cells in rows for cell in cells[len(_SAMPLE_TEXTS) : known]]
        mark = values.decimal_mark(numbers)
        if mark is None and table.delimiter != ";" and not any("," in cell for cell in numbers):
            mark = "."
        samples = [(line, _sample(line, cells[:known], mark)) for line, cells in rows]
        parts = [(line, each) for line, each in samples if each.size_fraction]
        # The size fractions of a net share all else, which their rows may repeat or leave blank.
        nets = {each.name: Sample(each.name) for _, each in parts}
        for line, each in parts:
            net = replace(each, size_fraction=None, subsample_fraction=None, pixel_size_um=None)
            if updated(net, nets[each.name]) != updated(nets[each.name], net):
                raise GpurqaError(f"line {line} gives sample {each.name!r} another volume, time or place")
            nets[each.name] = updated(nets[each.name], net)
        keyed = (
            (line, "/".join(filter(None, each.key)) if each.name else "", each) for line, each in samples
        )
        return NameMap(nets | _gather(keyed, "sample"))


def updated(sample: Sample, newer: Sample) -> Sample:
    """Give a sample with the quantities that a newer description has."""
    quantities = (
        "volume_ml",
        "subsample_fraction",
        "pixel_size_um",
        "time",
        "depth_m",
        "latitude",
        "longitude",
    )
    return replace(
        sample, **{name: value for name in quantities if (value := getattr(newer, name)) is not None}
    )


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
                f"{', '.join(_SAMPLE_NUMBERS)}, call it that; if not, end its title with 'note'"
            )
        unused.append(title)
    if unused:
        log.warning("These columns of %s are not used: %s.", name, some(unused, len(unused)))


def _sample(line: int, cells: list[str], mark: str | None) -> Sample:
    name, size_fraction, time, date, *numbers = cells
    column, text = "time", " ".join(cell for cell in (date, time) if not values.is_blank(cell))
    try:
        moment = values.moment(text)
        fields: dict[str, Any] = {"time": moment and moment.isoformat()}
        for column, text in zip(_SAMPLE_NUMBERS, numbers, strict=True):
            field, factor = _UNITS.get(column, (column, Fraction(1)))
            if column == "subsample_fraction":
                value = _fraction(text, mark)
            elif column == "subsample_percent":
                value = values.number(text.removesuffix("%"), mark)
            else:  # degrees never reach a thousand
                value = values.number(text, mark, no_thousands=column in ("latitude", "longitude"))
            if value is not None:
                value = float(Fraction(str(value)) * factor)  # 0.0106 mm is 10.6 µm, to the last bit
                if field in _RANGES and not _RANGES[field][0](value):
                    raise ValueError(f"must be {_RANGES[field][1]}")
                if fields.setdefault(field, value) != value:
                    raise ValueError("disagrees with the same quantity in another unit")
    except (ValueError, OverflowError) as error:
        raise GpurqaError(f"line {line}: {column} {text!r} {error}") from None
    return Sample(name, size_fraction=size_fraction or None, **fields)


def _fraction(text: str, mark: str | None) -> float | None:
    """Read 0.25, 1/4 or 25%."""
    if values.is_blank(text):
        return None
    top, _, bottom = text.replace("%", "/100").partition("/")
    part, whole = values.number(top, mark), values.number(bottom or "1", mark)
    if part is None or not whole:
        raise ValueError("is not a fraction")
    return part / whole


@contextmanager
def _opened(given: UserTable, columns: Columns, required: int) -> Iterator[DelimitedText]:
    """Open a table, and put its name to any fault that is found in it."""
    try:
        if isinstance(given, pd.DataFrame | pd.Series | Mapping):
            data = _as_csv(given, columns)
        else:
            data = as_path(given).read_bytes()
        if data.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
            raise GpurqaError("it is a workbook; save it as CSV")
        yield DelimitedText([data], columns, required, bare_pair=required == 2)
    except OSError as error:
        raise GpurqaError(f"Cannot read {name_of(given)}: {error.strerror}.") from None
    except GpurqaError as error:
        raise GpurqaError(f"Cannot use {name_of(given)}: {error}.") from None


def _as_csv(given: "pd.DataFrame | pd.Series[Any] | Mapping[Any, Any]", columns: Columns) -> bytes:
    """Write a table that is in memory as a file would have it, so that the same rules hold for both."""
    key, value = list(columns)[:2]
    if isinstance(given, Mapping):
        first = next(iter(given.values()), None)
        if isinstance(first, Mapping):
            given = pd.DataFrame.from_dict(dict(given), orient="index").rename_axis(key)
        else:
            given = pd.DataFrame(given) if pd.api.types.is_list_like(first) else pd.Series(given)
    if isinstance(given, pd.Series):
        if key == "sample" and given.name is None:
            raise GpurqaError("it does not say what its numbers are; give them as {'st1': {'volume_l': 10}}")
        given = given.rename_axis(key).to_frame(value if key != "sample" else given.name)
    if {key, *columns[key]}.isdisjoint(column_key(str(title)) for title in given.columns):
        is_pair = key != "sample" and given.shape[1] == 2 and given.index.name is None
        given = given.set_axis([key, value], axis=1) if is_pair else given.rename_axis(key).reset_index()
    return given.convert_dtypes().to_csv(index=False, quoting=csv.QUOTE_ALL).encode()


def _gather(rows: Iterable[tuple[int, str, Value]], what: str) -> NameMap[Value]:
    gathered: NameMap[Value] = NameMap()
    for line, name, value in rows:
        if not name:
            raise GpurqaError(f"line {line} has no {what}")
        if gathered.setdefault(name, value) != value:
            both = f", {gathered[name]!r} and {value!r}" if isinstance(value, str) else ""
            raise GpurqaError(f"line {line} repeats {what} {name!r} with another value{both}")
    return gathered
