"""Reading the tables that users bring: labels and renamed classes, and what all of them share."""

from __future__ import annotations

import csv
import logging
import os
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from gpurqa._core.errors import GpurqaError
from gpurqa._core.lazy import pd
from gpurqa._core.outputs import PathLike, as_path
from gpurqa.sources import Columns, DelimitedText, annotation_status, column_key, fold_name
from gpurqa.table import ifcb_labels
from gpurqa.table.spreadsheet import unguarded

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


class NameMap(dict[str, Value]):
    """A dict whose keys people typed. `find` forgives letter case, backslashes and Unicode's two forms."""

    def find(self, name: str) -> str | None:
        """Give the key that is this name, or failing that the only key that is spelt like it."""
        if name in self:
            return name
        folded = _fold_path(name)
        return self._respelt.get(folded, folded if folded in self else None)

    @cached_property
    def has_whole_paths(self) -> bool:
        """Whether any key may start with an object's source."""
        return any(key.startswith(("/", "arrays/")) or key[1:3] == ":/" for key in self)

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
    with opened(given, _LABELS, required=2) as table:
        checked = "object_annotation_status" in table.present
        rows = [
            (line, unguarded(name), unguarded(label))
            for line, (name, label, status) in table
            if label and (not checked or annotation_status(status) == "validated")
        ]
        if not rows:
            raise GpurqaError("it has no validated labels" if checked else "it has no labels")
        spelling = one_spelling(Counter(label for _, _, label in rows))
        return gather(((line, name, spelling[label]) for line, name, label in rows), "id")


def read_label_rows(path: Path) -> tuple[NameMap[str], list[str], dict[str, list[str]]]:
    """Read labels that are to be written again, with the file's other titles and their cells by id."""
    if not path.stat().st_size:
        return NameMap(), [], {}
    with opened(path, _LABELS, required=2) as table:
        if "object_annotation_status" in table.present:
            raise GpurqaError("it is a table of EcoTaxa's, which review does not write to; choose a new file")
        titles = table.want_the_rest()
        rows = [(line, [unguarded(cell) for cell in cells]) for line, cells in table]
        labelled = [(line, name, label) for line, (name, label, *_) in rows if label]
        spelling = one_spelling(Counter(label for _, _, label in labelled))
        labels = gather(((line, name, spelling[label]) for line, name, label in labelled), "id")
        return labels, titles, {name: cells for _, (name, label, _, *cells) in rows if titles or not label}


def read_classes(given: UserTable) -> NameMap[str]:
    """Read each old class's new name. A class whose new name is blank keeps its own."""
    with opened(given, _CLASSES, required=2) as table:
        rows = [(line, unguarded(old), unguarded(new)) for line, (old, new) in table if new]
        if not rows:
            raise GpurqaError("it has no new names")
        spelling = one_spelling(Counter(new for _, _, new in rows))
        return gather(((line, old, spelling[new]) for line, old, new in rows), "class")


@contextmanager
def opened(
    given: UserTable,
    columns: Columns,
    required: int,
    convert: Callable[[bytes], pd.DataFrame | None] = lambda _: None,
) -> Iterator[DelimitedText]:
    """Open a table, and put its name to any fault in it. `convert` reads it if it is another program's."""
    try:
        if not isinstance(given, str | os.PathLike) and isinstance(given, pd.DataFrame | pd.Series | Mapping):
            data = _as_csv(given, columns)
        elif columns is _LABELS and ifcb_labels.is_annotations(as_path(given)):
            data = _as_csv(ifcb_labels.read_annotations(as_path(given)), columns)
        else:
            data = as_path(given).read_bytes()
        if data.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
            raise GpurqaError("it is a workbook; save it as CSV")
        if (converted := convert(data)) is not None:
            data = _as_csv(converted, columns)
        yield DelimitedText([data], columns, required, bare_pair=required == 2)
    except OSError as error:
        raise GpurqaError(f"Cannot read {name_of(given)}: {error.strerror}.") from None
    except GpurqaError as error:
        raise GpurqaError(f"Cannot use {name_of(given)}: {error}.") from None


def _as_csv(given: pd.DataFrame | pd.Series[Any] | Mapping[Any, Any], columns: Columns) -> bytes:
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


def gather(rows: Iterable[tuple[int, str, Value]], what: str) -> NameMap[Value]:
    gathered: NameMap[Value] = NameMap()
    for line, name, value in rows:
        if not name:
            raise GpurqaError(f"line {line} has no {what}")
        if gathered.setdefault(name, value) != value:
            both = f", {gathered[name]!r} and {value!r}" if isinstance(value, str) else ""
            raise GpurqaError(f"line {line} repeats {what} {name!r} with another value{both}")
    return gathered
