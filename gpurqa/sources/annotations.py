"""The tables that users bring: labels, renamed classes and samples."""

import logging
import os
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from fractions import Fraction
from functools import cached_property
from typing import Any, TypeVar

from gpurqa._core.errors import GpurqaError
from gpurqa.sources import values
from gpurqa.sources.ecotaxa_columns import annotation_status
from gpurqa.sources.images import SUFFIXES
from gpurqa.sources.stores import as_path, as_text
from gpurqa.sources.tables import Columns, Table, column_key
from gpurqa.sources.units import Sample

logger = logging.getLogger("gpurqa")

Value = TypeVar("Value")
PathLike = str | os.PathLike[str]

_LABELS: Columns = {
    "id": [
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
    ],
    "class": ["label", "class_name", "category", "taxon", "species", "object_annotation_category"],
    "object_annotation_status": (),
}
_CLASSES: Columns = {
    "old": ["from", "original", "old_class", "old_name", "old_label", "original_class"],
    "new": ["to", "merged", "group", "new_class", "new_name", "new_label", "merged_class"],
}
_SAMPLES: Columns = {
    "sample": ["sample_id", "sample_name", "name", "id", "bin", "haul"],
    "time": ["datetime", "date_time", "time_utc", "timestamp"],
    "date": (),
    "subsample_fraction": ["fraction", "subsample", "sub_sample_fraction"],
    "volume_ml": (),
    "volume_l": (),
    "volume_m3": (),
    "pixel_size_um": ["pixel_um", "um_per_pixel"],
    "pixel_size_mm": ["pixel_mm", "mm_per_pixel"],
    "depth_m": ["depth"],
    "latitude": ["lat"],
    "longitude": ["lon", "long"],
}
_UNITS = {
    "volume_l": ("volume_ml", 1e3),
    "volume_m3": ("volume_ml", 1e6),
    "pixel_size_mm": ("pixel_size_um", 1e3),
}
_RANGES: dict[str, tuple[Callable[[float], bool], str]] = {
    "volume_ml": (lambda value: value > 0, "above 0"),
    "pixel_size_um": (lambda value: value > 0, "above 0"),
    "subsample_fraction": (lambda value: 0 < value <= 1, "above 0 and at most 1, such as 0.25 or 1/4"),
    "latitude": (lambda value: -90 <= value <= 90, "from -90 to 90"),
    "longitude": (lambda value: -180 <= value <= 360, "from -180 to 360"),
}


class Names(dict[str, Value]):
    """A dict whose keys people typed. `find` forgives letter case, backslashes and Unicode's two forms."""

    def find(self, name: str) -> str | None:
        """Give the key that is this name, or failing that the only key that is spelt like it."""
        if name in self:
            return name
        folded = _fold(name)
        return self._respelt.get(folded, folded if folded in self else None)

    @cached_property
    def _respelt(self) -> dict[str, str | None]:
        respelt: dict[str, str | None] = {}
        for key in self:
            if (folded := _fold(key)) != key:
                respelt[folded] = None if folded in respelt or folded in self else key
        return respelt


def _fold(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().replace("\\", "/").removeprefix("./")


def match_id(item_id: str, labels: Mapping[str, object]) -> str | None:
    """Give the id in a table of labels that stands for an object, if any does.

    The object's own id is tried first. For an image file, ever shorter ends of its path follow, down to
    the bare name, each with and then without its extension. For other objects, `.png` and `.jpg` may follow
    the id, as they do where the images have been exported for labelling.

    Examples
    --------
    >>> match_id("day1/net2/0007.png", Names({"0007": "copepod"}))
    '0007'
    """
    if item_id in labels:
        return item_id
    find = (labels if isinstance(labels, Names) else Names(labels)).find
    if item_id.lower().endswith(SUFFIXES):
        parts = item_id.split("/")
        ends = ("/".join(parts[start:]) for start in range(len(parts)))
        spellings: Iterable[str] = (name for end in ends for name in (end, end.rpartition(".")[0]))
    else:
        spellings = (item_id, f"{item_id}.png", f"{item_id}.jpg")
    return next(filter(None, map(find, spellings)), None)


def rename(label: str, classes: Names[str]) -> str:
    """Give a class's new name in a table from `read_classes`, or its own if it has none."""
    key = classes.find(label)
    return label if key is None else classes[key]


def read_labels(path: PathLike) -> Names[str]:
    """Read a CSV or TSV of objects' ids and classes.

    Rows without a class are left out, and so are those of an EcoTaxa export that are not validated.

    Parameters
    ----------
    path
        A table with columns `id` and `class`, or with just two columns in that order.

    Returns
    -------
    dict
        Each id's class, both as text. Look objects up with `match_id`.

    Raises
    ------
    GpurqaError
        If the table cannot be read or has no labels, or if an id has two classes.
    """
    with _opened(path, _LABELS, 2) as table:
        checked = "object_annotation_status" in table.present
        rows = [
            (line, name, label)
            for line, (name, label, status) in table
            if label and (not checked or annotation_status(status) == "validated")
        ]
        spelling = _one_spelling(label for _, _, label in rows)
        labels = _gather(((line, name, spelling[label]) for line, name, label in rows), "id")
        if not labels:
            raise GpurqaError("it has no validated labels" if checked else "it has no labels")
    return labels


def read_classes(path: PathLike) -> Names[str]:
    """Read a CSV or TSV that renames or merges classes, with columns `old` and `new` or just those two.

    Returns
    -------
    dict
        Each old name's new one, for `rename`. A class whose new name is blank keeps its own.
    """
    with _opened(path, _CLASSES, 2) as table:
        rows = [(line, old, new) for line, (old, new) in table if new]
        if not rows:
            raise GpurqaError("it has no new names")
        spelling = _one_spelling(new for _, _, new in rows)
        return _gather(((line, old, spelling[new]) for line, old, new in rows), "class")


def read_samples(path: PathLike) -> Names[Sample]:
    """Read a CSV or TSV with a row for each sample.

    Beside `sample`, it has any of `volume_ml` (or `volume_l`, `volume_m3`), `subsample_fraction`,
    `pixel_size_um` (or `pixel_size_mm`), `time`, `date`, `depth_m`, `latitude` and `longitude`.

    Returns
    -------
    dict
        Each name's sample, with None for what the table leaves blank.
    """
    with _opened(path, _SAMPLES, 1) as table:
        for word, known in (("vol", "volume_"), ("pixel", "pixel_size_")):
            titles = [title for title in table.header if word in title]
            if titles and not any(name.startswith(known) for name in table.present):
                choices = ", ".join(name for name in _SAMPLES if name.startswith(known))
                raise GpurqaError(f"the unit of column {titles[0]!r} is unknown; call it one of {choices}")
        if len(table.present) == 1:
            raise GpurqaError(f"it has none of the columns {', '.join(list(_SAMPLES)[1:])}")
        rows = list(table)
        if rows and column_key(rows[-1][1][0]) in ("total", "totals", "sum"):
            rows.pop()
        if not rows:
            raise GpurqaError("it has no samples")
        numbers = [cell for _, cells in rows for cell in cells[3:]]
        mark = values.decimal_mark(numbers)
        if mark is None and table.delimiter != ";" and not any("," in cell for cell in numbers):
            mark = "."
        return _gather(((line, cells[0], _sample(line, cells, mark)) for line, cells in rows), "sample")


def _sample(line: int, cells: list[str], mark: str | None) -> Sample:
    name, time, date, *numbers = cells
    column, text = "time", " ".join(cell for cell in (date, time) if not values.is_blank(cell))
    try:
        moment = values.moment(text)
        fields: dict[str, Any] = {"time": moment and moment.isoformat()}
        for column, text in zip(list(_SAMPLES)[3:], numbers, strict=True):
            if column == "subsample_fraction":
                value = _fraction(text, mark)
            else:  # degrees never reach a thousand
                value = values.number(text, mark, no_thousands=column in ("latitude", "longitude"))
            if value is not None:
                field, factor = _UNITS.get(column, (column, 1))
                if field in _RANGES and not _RANGES[field][0](value):
                    raise ValueError(f"must be {_RANGES[field][1]}")
                value = float(Fraction(str(value)) * int(factor))  # 0.0106 mm is 10.6 µm, to the last bit
                if fields.setdefault(field, value) != value:
                    raise ValueError("disagrees with the same quantity in another unit")
    except (ValueError, OverflowError) as error:
        raise GpurqaError(f"line {line}: {column} {text!r} {error}") from None
    return Sample(name, **fields)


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
def _opened(path: PathLike, columns: Columns, required: int) -> Iterator[Table]:
    """Open a table, and put its name to any fault that is found in it."""
    file = as_path(path)
    name = as_text(str(file))
    try:
        data = file.read_bytes()
        if data.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
            raise GpurqaError("it is a workbook; save it as CSV")
        yield Table([data], columns, required, bare_pair=required == 2)
    except OSError as error:
        raise GpurqaError(f"Cannot read {name}: {error.strerror}.") from None
    except GpurqaError as error:
        raise GpurqaError(f"Cannot use {name}: {error}.") from None


def _gather(rows: Iterable[tuple[int, str, Value]], what: str) -> Names[Value]:
    gathered: Names[Value] = Names()
    for line, name, value in rows:
        if not name:
            raise GpurqaError(f"line {line} has no {what}")
        if gathered.setdefault(name, value) != value:
            both = f", {gathered[name]!r} and {value!r}" if isinstance(value, str) else ""
            raise GpurqaError(f"line {line} repeats {what} {name!r} with another value{both}")
    return gathered


def _one_spelling(labels: Iterable[str]) -> dict[str, str]:
    """Map classes that differ only in letter case or spacing to their commonest spelling."""
    commonest: dict[str, str] = {}
    spelling = {}
    for label, _ in Counter(labels).most_common():
        spaced = " ".join(unicodedata.normalize("NFC", label).split())
        spelling[label] = commonest.setdefault(spaced.casefold(), spaced)
        if spelling[label] != spaced:
            logger.warning("Class %r is taken to be %r.", label, spelling[label])
    return spelling
