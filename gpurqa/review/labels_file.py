"""The user's file of labels, which is rewritten whole at every change, and may be changed by others too."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import locket
import pyarrow as pa

from gpurqa._core.errors import GpurqaError, counted
from gpurqa._core.outputs import Kind, kind_of, naming_faults, write_bytes
from gpurqa.table import NameMap, read_classes, read_label_rows, write_csv

log = logging.getLogger("gpurqa")

LOCK_SECONDS = 30


class LabelsFile:
    """Classes by id. Rows and columns that are of no use here stay in the file."""

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() != ".csv":
            raise GpurqaError(f"the labels are written as CSV, so {path} must end in .csv")
        if (kind := kind_of(path)) in (Kind.FEATURES, Kind.PREDICTIONS, Kind.COUNTS):
            raise GpurqaError(f"{path} is {kind}; give review a file of labels, or a new name")
        self.path = path.resolve()
        self.renames_path = self.path.with_suffix(".classes.csv")
        """The predicted classes that have been renamed, as `classes=` takes them."""
        self.labels: NameMap[str] = NameMap()
        self.notice: str | None = None
        """What the user must be told, if another program has taken labels out."""
        self._titles: list[str] = []
        self._notes: dict[str, list[str]] = {}
        self._version: object = ()
        with self.locked():
            self.renames = self._read_renames()
            if not self.path.exists():
                self.update({})
            self.reload()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other processes of gpurqa from changing the file."""
        with naming_faults(self.path):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            lock = locket.lock_file(self.path.with_name(f".{self.path.name}.lock"), timeout=LOCK_SECONDS)
            try:
                lock.acquire()
            except locket.LockError:
                raise GpurqaError(f"another program is holding {self.path}") from None
        try:
            yield
        finally:
            lock.release()

    def reload(self) -> bool:
        """Read the file again if another program has changed it, and say whether one has."""
        version = self._on_disk()
        if (
            version == self._version or version is None
        ):  # If it has been deleted, the next change restores it.
            return False
        labels, titles, notes = read_label_rows(self.path)
        is_ours = self._is_ours()
        if lost := sum(
            key not in labels or (labels[key] != old and not is_ours) for key, old in self.labels.items()
        ):
            # A spreadsheet that was opened a while ago may have been saved over newer labels.
            copy = self.path.with_suffix(f".before-{datetime.now():%Y%m%d-%H%M%S}.csv")
            _write(copy, self._table(self.labels))
            self.notice = (
                f"Another program has removed or changed {counted(lost, 'label')}. "
                f"The labels as they were are in {copy.name}."
            )
            log.warning("%s", self.notice)
        self.labels, self._titles, self._notes = labels, titles, notes
        self._version = version
        return True

    def update(self, changes: Mapping[str, str | None]) -> None:
        """Set or remove some ids' classes. If the disk refuses, nothing has changed here either."""
        labels = NameMap({name: label for name, label in {**self.labels, **changes}.items() if label})
        original = self.path.with_name(f"{self.path.name}.bak")
        if self.path.exists() and not original.exists() and not self._is_ours():
            write_bytes(original, self.path.read_bytes())  # Rewriting loses its layout and comments.
        _write(self.path, self._table(labels))
        self.labels, self._version = labels, self._on_disk()

    def rename(self, changes: Mapping[str, str]) -> None:
        """Give some predicted classes new names, or their own again."""
        if not changes:
            return
        renames = {old: new for old, new in {**self._read_renames(), **changes}.items() if old != new}
        if renames:
            _write(self.renames_path, pa.table({"old": list(renames), "new": list(renames.values())}))
        else:
            self.renames_path.unlink(missing_ok=True)
        self.renames = renames

    def _read_renames(self) -> dict[str, str]:
        return dict(read_classes(self.renames_path)) if self.renames_path.exists() else {}

    def _table(self, labels: Mapping[str, str]) -> pa.Table:
        ids = list(dict.fromkeys([*self._notes, *labels])) if self._notes else list(labels)
        blank = [""] * len(self._titles)
        others = zip(*(self._notes.get(name, blank) for name in ids), strict=True) if self._titles else ()
        columns = [ids, list(map(labels.get, ids)), *others]
        names = ["id", "class", *self._titles][: len(columns)]
        return pa.table([pa.array(each, pa.string()) for each in columns], names=names)

    def _is_ours(self) -> bool:
        with self.path.open("rb") as file:
            return file.readline().startswith('\ufeff"id","class"'.encode())

    def _on_disk(self) -> tuple[int, int, int] | None:
        try:
            stat = self.path.stat()
        except FileNotFoundError:
            return None
        return stat.st_mtime_ns, stat.st_size, stat.st_ino


def _write(path: Path, table: pa.Table) -> None:
    write_csv(path, table.schema, table.to_batches())
