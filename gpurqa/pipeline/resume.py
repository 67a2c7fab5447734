"""An output folder while a run holds it: what an earlier run left, what may be kept, and how parts come in.

Workers write into a scratch folder that belongs to one run, and only the holder of the lock moves their
files into the table. So the orphaned workers of a killed run can change nothing.
"""

import shutil
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal
from uuid import uuid4

import locket
import pyarrow.parquet as pq

from gpurqa._core.errors import GpurqaError, some
from gpurqa._core.outputs import (
    LITTER,
    Kind,
    PathLike,
    as_path,
    check_output,
    check_replaceable,
    kind_of,
    replacing,
    sync_folder,
    write_json,
)
from gpurqa.pipeline.measure import JOURNAL_SUFFIX
from gpurqa.sources import IMAGE_SUFFIXES
from gpurqa.table import Provenance, Table, open_table, with_attrs
from gpurqa.table import folder as layout

LOCK = "_lock"
WORK = "_work"
DROPPED = "_dropped"
_LOCK_SECONDS = 0.3  # This outlasts the moment for which `read_state` holds the lock.
_DATA_FILES = (*IMAGE_SUFFIXES, ".zip", ".adc", ".hdr", ".roi", ".lst")
_OTHER_OUTPUT = "choose another output, or start afresh with `overwrite=True`"
_AGAIN = f"give that again, {_OTHER_OUTPUT}"


class OutputTable:
    """A locked output folder. `claim` makes one."""

    def __init__(self, folder: Path, manifest: layout.Manifest, overwrite: bool) -> None:
        self.folder, self.manifest = folder, manifest
        self.earlier = None
        """The record of the run that this one goes on from, if it does."""
        if (folder / layout.MANIFEST).exists() and not overwrite:
            earlier = layout.Manifest.read(folder)
            if earlier.finished or layout.list_parts(folder):
                _check_resumable(folder, earlier, manifest)
                self.earlier = earlier.record
        self.suspects = {path.stem for path in folder.glob(f"{WORK}/*/*{JOURNAL_SUFFIX}")}
        """The keys of the tasks that were running when an earlier run was killed."""
        shutil.rmtree(folder / WORK, ignore_errors=True)
        self._is_marked = False
        parts = layout.list_parts(folder / DROPPED) | layout.list_parts(folder)
        if not self.earlier:
            self.mark_unfinished()
            while parts:
                parts.popitem()[0].unlink()
        self.paths = {key: path for path, key in parts.items()}
        """The parts that there are, by key."""
        self._relatives = {_measured_half(key): path for key, path in self.paths.items()}
        self.work = folder / WORK / uuid4().hex
        self.work.mkdir(parents=True)

    def find(self, key: str) -> Path | None:
        """Find the part with this key, or else one that differs from it only in its annotations."""
        return self.paths.get(key) or self._relatives.get(_measured_half(key))

    def mark_unfinished(self) -> None:
        """Say, to this package and to any other reader, that the table is about to change."""
        if not self._is_marked:
            (self.folder / layout.UNFINISHED).write_text("This table is unfinished. Run its command again.\n")
            self.manifest.write(self.folder)
            self._is_marked = True

    def change_record(self, record: Provenance) -> None:
        """Take another record for the parts that are still to come."""
        self.manifest.record = record
        if self._is_marked:
            self.manifest.write(self.folder)

    def commit(self, index: int, key: str, written: Path) -> None:
        """Move a worker's file into the table."""
        self.mark_unfinished()
        self.paths[key] = written.replace(self.paths.get(key, self.folder / layout.part_name(index, key)))

    def finish(self, table: Table, statuses: Mapping[str, dict[str, int]]) -> None:
        """Finish the table with just the parts that have these keys, in this order."""
        wanted = {key: self.folder / layout.part_name(index, key) for index, key in enumerate(statuses)}
        for key, path in wanted.items():
            if self.paths[key] != path:
                self.mark_unfinished()
                self.paths[key].replace(path)
        replaced = set(map(_measured_half, wanted))
        for path, key in layout.list_parts(self.folder).items():
            if path != wanted.get(key):
                self.mark_unfinished()
                if _measured_half(key) in replaced:
                    path.unlink()
                else:  # Input that seems deleted may be on a disk that is not mounted.
                    (self.folder / DROPPED).mkdir(exist_ok=True)
                    path.replace(self.folder / DROPPED / path.name)
        write_json(self.folder / layout.SAMPLES, [asdict(sample) for sample in table.samples])
        write_json(self.folder / layout.FOLDERS, table.folders)
        with replacing(self.folder / layout.HEADER) as file:
            pq.ParquetWriter(file, with_attrs(table.schema, table.attrs)).close()
        self.manifest.finished = True
        self.manifest.parts = {wanted[key].name: counts for key, counts in statuses.items()}
        self.manifest.write(self.folder)
        (self.folder / layout.UNFINISHED).unlink(missing_ok=True)
        sync_folder(self.folder)


def _measured_half(key: str) -> str:
    return key.partition("-")[0]


def is_csv(path: Path) -> bool:
    """Say whether an output is a CSV file."""
    return path.suffix.lower() == ".csv"


def _folder_for(path: Path) -> Path:
    """Name the folder that holds an output's parts. That of a CSV file lasts only as long as its run."""
    return path.with_name(f".{path.name}.parts") if is_csv(path) else path


def check_destination(given: PathLike, kind: Kind, overwrite: bool) -> Path:
    """Refuse an output with the wrong kind of name, or one that holds something other than such a table."""
    path = as_path(given)
    if path.suffix.lower() not in (".parquet", ".csv"):
        raise GpurqaError(f"the output {str(path)!r} must end in .parquet or .csv")
    if is_csv(path):
        return check_output(path, kind, overwrite)
    found = kind_of(path)
    if (path / layout.MANIFEST).is_file():
        found = Kind.PREDICTIONS if layout.Manifest.read(path).record.model else Kind.FEATURES
    elif path.is_dir():
        # A run that was killed before its first manifest leaves at most the lock and the mark.
        names = {
            each.name for each in path.iterdir() if each.name[0] != "." and each.name.lower() not in LITTER
        }
        found = kind if names <= {LOCK, layout.UNFINISHED} else None
    if path.exists():
        check_replaceable(path, found, kind, overwrite=True)
    return path


@contextmanager
def claim(path: Path, manifest: layout.Manifest, overwrite: bool) -> Iterator[OutputTable]:
    """Lock an output's folder for a run that starts, resumes or overwrites the table in it."""
    folder = _folder_for(path).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    lock = locket.lock_file(str(folder / LOCK), timeout=_LOCK_SECONDS)
    try:
        lock.acquire()
    except locket.LockError:
        raise GpurqaError(f"another run is writing to {path}; wait for it to end, or stop it") from None
    except OSError as error:
        raise GpurqaError(
            f"{folder} cannot be locked ({error.strerror}); choose an output on a disk that you may write "
            "to, and that has file locks"
        ) from error
    try:
        output = OutputTable(folder, manifest, overwrite or is_csv(path))
        try:
            yield output
        finally:
            shutil.rmtree(folder / WORK, ignore_errors=True)
    finally:
        lock.release()
        if is_csv(path):
            shutil.rmtree(folder, ignore_errors=True)


def _check_resumable(folder: Path, old: layout.Manifest, new: layout.Manifest) -> None:
    """Refuse a rerun that measures differently, or that would lose rows, labels, samples or sizes."""
    was, now = old.record, new.record
    differences = was.differences(now) + was.framing_differences(now)
    if was.settings and now.settings and was.settings.features != now.settings.features:
        differences.append(
            f"features={was.settings.flat()['features']!r}, not {now.settings.flat()['features']!r}"
        )
    if was.model and now.model:
        changed = [name for name in ("model", "unsure_below") if was.model[name] != now.model[name]]
        differences += [f"{name}={was.model[name]!r}, not {now.model[name]!r}" for name in changed]
    if differences:
        raise GpurqaError(f"{folder} was made with {'; '.join(differences)}; {_OTHER_OUTPUT}")
    for option, names in was.given.items():
        if len(again := now.given.get(option, ())) < len(names):
            lost = [name for name in names if name not in again] or names
            raise GpurqaError(
                f"{folder} was made with `{option}=` {some(lost)}, which this run leaves out; {_AGAIN}"
            )
    if lost := _left_out(old.sources, new.sources):
        raise GpurqaError(f"{folder} was made from {some(lost, 3)}, which this run leaves out; {_AGAIN}")


def _left_out(old: Sequence[str], new: Sequence[str]) -> list[str]:
    """List the old sources that are not named again, nor lie in a folder that is, nor have moved.

    A file that has been deleted from among others, which a shell's `*` then names, is not left out.
    """
    named = set(map(Path, new))
    names, folders = {path.name for path in named.difference(map(Path, old))}, {path.parent for path in named}

    def is_accounted_for(path: Path) -> bool:
        is_deleted_file = path.suffix.lower() in _DATA_FILES and path.parent in folders
        return not named.isdisjoint((path, *path.parents)) or (
            not path.exists() and (path.name in names or is_deleted_file)
        )

    return [source for source in old if not is_accounted_for(Path(source))]


@dataclass(frozen=True)
class State:
    """What `gpurqa status` shows."""

    phase: Literal["running", "unfinished", "finished"]
    statuses: Counter[str]
    """The stored rows by status. Until a rerun finishes, they include those that it will replace."""
    record: Provenance | None
    sources: list[str]


def read_state(given: PathLike) -> State:
    """Look at an output folder, a CSV file or one Parquet file, without changing it."""
    path = as_path(given)
    folder = _folder_for(path)
    if not folder.is_dir():
        table = open_table(path)
        statuses = Counter(
            status for rows in table.chunks(["status"]) for status in rows["status"].to_pylist()
        )
        return State("finished", statuses, table.record, [])
    manifest = layout.Manifest.read(folder)
    is_running = (folder / LOCK).exists() and _is_locked(folder)
    if manifest.finished and not is_running and folder == path:
        open_table(folder)  # It raises if a part is missing.
        return State(
            "finished",
            sum(map(Counter, manifest.parts.values()), Counter()),
            manifest.record,
            manifest.sources,
        )
    stored = (
        Counter(counts.statuses) for counts in map(layout.read_counts, layout.list_parts(folder)) if counts
    )
    return State(
        "running" if is_running else "unfinished", sum(stored, Counter()), manifest.record, manifest.sources
    )


def _is_locked(folder: Path) -> bool:
    try:
        with locket.lock_file(str(folder.resolve() / LOCK), timeout=0):
            return False
    except locket.LockError:
        return True
    except PermissionError:  # Someone else's output cannot be locked, but shows a scratch folder.
        return (folder / WORK).exists()
