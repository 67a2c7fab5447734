"""Each object's confirmed and suggested class, and the changes that the user makes to them."""

from collections import Counter
from collections.abc import Callable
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
    restore_rest: Callable[[], None] = lambda: None
    """Puts back whatever else than these objects' labels it changed."""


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
        self.take_predictions(objects.columns)

    def take_predictions(self, rows: pa.Table) -> None:
        """Suggest what a model from outside this review has predicted for every object."""
        self.predicted = self.classes.numbers(rows["predicted"])
        """Its classes, before any renaming."""
        unsure, self.novel = (rows[name].fill_null(False).to_numpy() for name in ("unsure", "novel"))
        self.novelty: Floats = rows["novelty"].to_numpy()
        self.suggest(self.renamed(self.predicted), rows["confidence"].to_numpy(), unsure)

    def suggest(self, classes: Indices, confidence: Floats, unsure: Flags) -> None:
        """Take a model's classes for the objects."""
        self.suggested, self.confidence, self.unsure = classes.copy(), confidence, unsure

    def renamed(self, classes: Indices) -> Indices:
        """Give the classes that these predicted ones have been renamed to or merged with."""
        pairs = {self.classes.number(old): self.classes.number(new) for old, new in self.file.renames.items()}
        new = np.append(np.arange(len(self.classes.names)), NONE)
        new[list(pairs)] = list(pairs.values())
        return np.asarray(new[classes])

    def refresh(self) -> None:
        """Take in what another program has written to the file."""
        if self.file.reload():
            self._read_file()

    def label(self, rows: Indices, names: list[str | None], shown: list[str | None]) -> str:
        """Give objects classes, or none, if they still have those that were shown. Name the action."""
        numbers = {name: self.classes.number(self._usable(name)) for name in dict.fromkeys(names)}
        expected = np.array(list(map(self.classes.number, shown)), np.intp)
        return self._apply(rows, expected, np.array([numbers[name] for name in names], np.intp))

    def rename(self, old: str, new: str) -> str:
        """Rename a class, or merge it with another."""
        source = self.classes.find(old)
        if source is None:
            raise GpurqaError(f"there is no class {old!r}")
        with self.file.locked():
            self.refresh()
            old, renames = self.classes.names[source], self.file.renames
            is_back = any(
                fold_name(first) == fold_name(new) and last == old for first, last in renames.items()
            )
            target = self.classes.number(name := _checked(new) if is_back else self._usable(new))
            name = str(name) if target == source else self.classes.names[target]
            keys = [key for key, label in self.file.labels.items() if fold_name(label) == fold_name(old)]
            rows, suggested = np.flatnonzero(self.labels == source), np.flatnonzero(self.suggested == source)
            self.file.update(dict.fromkeys(keys, name))
            self.classes.names[target] = name
            self._read_file()
            earlier = rows[self.labels[rows] == source] if target != source else rows[:0]
            if len(earlier):  # These have their labels from the table.
                self._write(earlier, np.full(len(earlier), target))
            self.suggested[suggested] = target
            # The file of renamed classes is for the predictions, which keep their old names in the table.
            firsts = [first for first, last in renames.items() if last == old]
            firsts += [old] if (self.predicted == source).any() and old not in renames else []
            self.file.rename(dict.fromkeys(firsts, name))

        def restore_rest() -> None:
            with self.file.locked():
                self.classes.names[source] = old
                self.file.update({key: old for key in keys if self.file.labels.get(key) == name})
                self.file.rename({first: renames.get(first, first) for first in firsts})
            self.suggested[suggested[self.suggested[suggested] == target]] = source

        return self._remember(_Change(rows, np.full(len(rows), source), self.labels[rows], restore_rest))

    def undo(self, action: str) -> None:
        """Take an action back, unless its objects have been changed since."""
        if not (change := self._history.get(action)):
            raise Conflict("that action is from before review was started again, and cannot be undone")
        self._history.pop(self._apply(change.rows, change.after, change.before))
        del self._history[action]
        change.restore_rest()

    def _usable(self, name: str | None) -> str | None:
        """Refuse the old name of a predicted class, which `classes=` would rename in the labels too."""
        for old, new in self.file.renames.items():
            if name and fold_name(old) == fold_name(name) != fold_name(new):
                raise GpurqaError(f"the predicted class {old!r} is now {new!r}; use that, or another name")
        return _checked(name)

    def _apply(self, rows: Indices, expected: Indices, after: Indices) -> str:
        with self.file.locked():
            self.refresh()
            before = self.labels[rows]
            if changed := int(np.count_nonzero((before != expected) & (before != after))):
                raise Conflict(
                    f"{counted(changed, 'of these objects has', 'of these objects have')} been labelled "
                    "elsewhere since they were shown, so nothing was changed"
                )
            self._write(rows, after)
        return self._remember(_Change(rows, before, self.labels[rows]))

    def _remember(self, change: _Change) -> str:
        self._history[action := uuid4().hex] = change
        if len(self._history) > MAX_UNDO:
            del self._history[next(iter(self._history))]
        return action

    def _write(self, rows: Indices, classes: Indices) -> None:
        """Write objects' labels. An id that fitted one of them in another spelling gives way."""
        names = self._objects.bare_names
        is_namesake = pc.is_in(names, names.take(rows).combine_chunks()).to_numpy()
        namesakes = self._places(np.flatnonzero(is_namesake))
        keys = _keys(namesakes)
        old_keys = {
            row: match_id(name, self.file.labels, source) for row, (source, name) in namesakes.items()
        }
        outdated = {key for row in rows.tolist() if (key := old_keys[row]) and key != keys[row]}
        changes: dict[str, str | None] = dict.fromkeys(outdated)
        changes |= {keys[row]: self.file.labels[key] for row, key in old_keys.items() if key in outdated}
        changes |= {
            keys[row]: self.classes.name(number) for row, number in zip(rows.tolist(), classes, strict=True)
        }
        self.file.update(changes)
        self.labels[rows] = np.where(classes == NONE, self._earlier[rows], classes)

    def _places(self, rows: Indices) -> dict[int, tuple[str, str]]:
        """Give some objects' sources and ids."""
        own = self._objects.columns.select(["source", "id"]).take(rows).to_pydict()
        return dict(zip(rows.tolist(), zip(own["source"], own["id"], strict=True), strict=True))

    def _read_file(self) -> None:
        """Find the object of each id in the file, by the rules that `train` follows."""
        objects, labels = self._objects, self.file.labels
        self.labels: Indices = self._earlier.copy()
        self.unmatched: list[str] = []
        """The ids in the file that fit no object."""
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
            matched = set()
            for row, (source, name) in self._places(rows).items():
                if key := match_id(name, labels, source):
                    self.labels[row] = self.classes.number(labels[key])
                    matched.add(key)
            self.unmatched = [key for key in keys.filter(is_unmatched).to_pylist() if key not in matched]


def _keys(places: dict[int, tuple[str, str]]) -> dict[int, str]:
    """Name objects by their ids, or by their whole paths where an id would fit another of them too."""
    spellings = (fold_name(name).split("/") for _, name in places.values())
    ends = Counter("/".join(parts[start:]) for parts in spellings for start in range(len(parts)))
    return {
        row: name if ends[fold_name(name)] == 1 else f"{source}/{name}"
        for row, (source, name) in places.items()
    }


def _checked(name: str | None) -> str | None:
    if name is None:
        return None
    spaced = " ".join(name.split())
    if not spaced or len(spaced) > MAX_NAME or not spaced.isprintable():
        raise GpurqaError(f"a class's name must have 1 to {MAX_NAME} printable characters")
    if spaced in _READ_AS_BLANK:
        raise GpurqaError(f"{spaced!r} means no class in a file of labels; choose another name")
    return spaced
