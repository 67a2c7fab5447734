"""Each object's confirmed and suggested class, and the changes that the user makes to them."""

from collections.abc import Mapping
from typing import NamedTuple
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpurqa._core.arrays import Flags, Floats, Indices
from gpurqa._core.errors import GpurqaError, counted
from gpurqa.review.labels_file import LabelsFile
from gpurqa.review.objects import ObjectIndex, bare_names
from gpurqa.sources import fold_name
from gpurqa.table import match_id

NONE = -1
"""The class number of an object that has no class."""
MAX_NAME = 250
MAX_UNDO = 1000
_READ_AS_BLANK = ("nan", "NaN", "#N/A", "<NA>")


class Conflict(GpurqaError):
    """An action would overwrite a label that its page has not shown."""


class _Change(NamedTuple):
    """What undoes an action."""

    rows: Indices
    before: Indices
    after: Indices
    renames: Mapping[str, str] | None = None


class Classes:
    """Numbers for the classes' names. Names that differ only in letter case or spacing are one class."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._numbers: dict[str, int] = {}

    def find(self, name: str) -> int | None:
        """Give a class's number, if it has one."""
        return self._numbers.get(fold_name(name))

    def number(self, name: str | None) -> int:
        """Give a class's number, and make it one if it is new."""
        if not name:
            return NONE
        if (number := self._numbers.setdefault(fold_name(name), len(self.names))) == len(self.names):
            self.names.append(name)
        return number

    def numbers(self, names: pa.Array | pa.ChunkedArray) -> Indices:
        """Number a whole column."""
        distinct = names.drop_null().unique()
        known = np.array([*map(self.number, distinct.to_pylist()), NONE], np.int32)
        return np.asarray(known[pc.index_in(names, distinct).fill_null(len(distinct)).to_numpy()])

    def name(self, number: int) -> str | None:
        """Undo `number`."""
        return None if number == NONE else self.names[number]


class ClassState:
    """The classes of all the objects. A change is in the file before it is here."""

    def __init__(self, objects: ObjectIndex, file: LabelsFile) -> None:
        self._objects, self.file, self.classes = objects, file, Classes()
        self._history: dict[str, _Change] = {}
        self._earlier = self.classes.numbers(objects.columns["validated"])
        """What people had validated before the table was made."""
        self._read_file()
        self.predicted = self.classes.numbers(objects.columns["predicted"])
        """What a model from outside this review said, before any renaming."""
        self.suggest(self.predicted, objects.numbers("confidence"), objects.flags("unsure"))
        self.novel = objects.flags("novel")

    def suggest(self, classes: Indices, confidence: Floats, unsure: Flags) -> None:
        """Take a model's classes for the objects."""
        self._suggested, self.confidence, self.unsure = classes.copy(), confidence, unsure

    @property
    def suggested(self) -> Indices:
        """Each object's suggested class, under its new name."""
        return self.renamed(self._suggested)

    def renamed(self, classes: Indices) -> Indices:
        """Give the classes that these have been renamed to or merged with."""
        pairs = [
            (self.classes.number(old), self.classes.number(new)) for old, new in self.file.renames.items()
        ]
        if not pairs:
            return classes
        new = np.append(np.arange(len(self.classes.names)), NONE)
        new[[old for old, _ in pairs]] = [number for _, number in pairs]
        return np.asarray(new[classes])

    def set_aside(self, rows: Indices) -> None:
        """Withdraw suggestions that the user has rejected without naming a better class."""
        self._suggested[rows] = NONE

    def refresh(self) -> None:
        """Take in what another program has written to the file."""
        if self.file.reload():
            self._read_file()

    def label(self, rows: Indices, names: list[str | None], shown: list[str | None]) -> str:
        """Give objects classes, or none, if they still have those that were shown. Name the action."""
        after = np.array([self.classes.number(_checked(name)) for name in names], np.intp)
        return self._apply(rows, np.array(list(map(self.classes.number, shown)), np.intp), after)

    def rename(self, old: str, new: str) -> str:
        """Rename a class, or merge it with another."""
        source = self.classes.find(old)
        if source is None or not (name := _checked(new)):
            raise GpurqaError(f"there is no class {old!r} to rename, or it has no new name")
        with self.file.locked():
            self.refresh()
            target = self.classes.number(name)
            if target == source:  # Only its spelling changes.
                self.classes.names[source] = name
            name = self.classes.names[target]
            rows, renames = np.flatnonzero(self.labels == source), self.file.renames
            elsewhere = {
                key: name for key, label in self.file.labels.items() if fold_name(label) == fold_name(old)
            }
            self._write(rows, np.full(len(rows), target), elsewhere)
            if target != source and (self.suggested == source).any():
                chained = {
                    first: name if self.classes.find(last) == source else last
                    for first, last in renames.items()
                }
                self.file.rename(
                    {first: last for first, last in (chained | {old: name}).items() if first != last}
                )
        return self._remember(_Change(rows, np.full(len(rows), source), np.full(len(rows), target), renames))

    def undo(self, action: str) -> None:
        """Take an action back, unless its objects have been changed since."""
        if not (change := self._history.get(action)):
            raise Conflict("that action is from before review was started again, and cannot be undone")
        self._history.pop(self._apply(change.rows, change.after, change.before))
        del self._history[action]
        if change.renames is not None:
            self.file.rename(change.renames)

    def _apply(self, rows: Indices, expected: Indices, after: Indices) -> str:
        with self.file.locked():
            self.refresh()
            before = self.labels[rows]
            if changed := int(np.count_nonzero((before != expected) & (before != after))):
                raise Conflict(
                    f"{counted(changed, 'of these objects has', 'of these objects have')} been labelled "
                    "elsewhere since they were shown, so nothing was changed"
                )
            self._write(rows, after, {})
        return self._remember(_Change(rows, before, self.labels[rows]))

    def _remember(self, change: _Change) -> str:
        self._history[action := uuid4().hex] = change
        if len(self._history) > MAX_UNDO:
            del self._history[next(iter(self._history))]
        return action

    def _write(self, rows: Indices, classes: Indices, others: Mapping[str, str]) -> None:
        keys = dict(zip(rows.tolist(), self._keys_for(rows), strict=True))
        # An id that was written another way gives way, unless other objects go by it too.
        loose = {self._loose_keys[row] for row in keys.keys() & self._loose_keys.keys()}
        loose -= {key for row, key in self._loose_keys.items() if row not in keys} if loose else set()
        changes: dict[str, str | None] = {**others, **dict.fromkeys(loose)}
        self.file.update(
            changes | dict(zip(keys.values(), map(self.classes.name, classes.tolist()), strict=True))
        )
        self.labels[rows] = np.where(classes == NONE, self._earlier[rows], classes)
        if loose or others or not self._loose_keys.keys().isdisjoint(keys):
            self._read_file()

    def _keys_for(self, rows: Indices) -> list[str]:
        """Name objects by their ids, or by their whole paths where an id would fit another object too."""
        columns, names = self._objects.columns, self._objects.bare_names
        own = columns.select(["source", "id"]).take(rows).to_pydict()
        ids = set(own["id"])
        namesakes = columns["id"].filter(pc.is_in(names, names.take(rows).combine_chunks())).to_pylist()
        seen: set[str] = set()
        shared: set[str] = set()
        for name in namesakes:
            ends = {name, *(name[at + 1 :] for at, letter in enumerate(name) if letter == "/")} & ids
            shared |= ends & seen
            seen |= ends
        return [
            f"{source}/{name}" if name in shared else name for source, name in zip(*own.values(), strict=True)
        ]

    def _read_file(self) -> None:
        """Find the object of each id in the file, by the rules that `train` follows."""
        objects, labels = self._objects, self.file.labels
        self.labels: Indices = self._earlier.copy()
        self._loose_keys: dict[int, str] = {}
        if not labels:
            return
        keys, classes = pa.array(list(labels)), self.classes.numbers(pa.array(labels.values()))
        places = pc.index_in(objects.columns["id"], keys).fill_null(NONE).to_numpy()
        self.labels[places != NONE] = classes[places[places != NONE]]
        is_unmatched = np.ones(len(keys), bool)
        is_unmatched[places[places != NONE]] = False
        if is_unmatched.any():
            unmatched = bare_names(pc.replace_substring(keys.filter(is_unmatched), "\\", "/"))
            rows = np.flatnonzero(pc.is_in(objects.bare_names, unmatched).to_numpy())
            own = objects.columns.select(["source", "id"]).take(rows).to_pydict()
            for row, source, name in zip(rows.tolist(), *own.values(), strict=True):
                if key := match_id(name, labels, source):
                    self.labels[row] = self.classes.number(labels[key])
                    if key not in (name, f"{source}/{name}"):
                        self._loose_keys[row] = key


def _checked(name: str | None) -> str | None:
    if name is None:
        return None
    spaced = " ".join(name.split())
    if not spaced or len(spaced) > MAX_NAME or not spaced.isprintable():
        raise GpurqaError(f"a class's name must have 1 to {MAX_NAME} printable characters")
    if spaced in _READ_AS_BLANK:
        raise GpurqaError(f"{spaced!r} means no class in a file of labels; choose another name")
    return spaced
