"""An output folder, while a run holds it.

Workers write into a scratch folder that belongs to one run, and only the holder of the lock moves their
files into the table. So the orphaned workers of a killed run can change nothing.
"""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from uuid import uuid4

import locket
import pyarrow as pa
import pyarrow.parquet as pq

from gpurqa._core.errors import GpurqaError
from gpurqa.pipeline import journal, parts
from gpurqa.pipeline.manifest import MANIFEST, SAMPLES, Manifest, replacing, sync_folder, write_json
from gpurqa.pipeline.schema import with_record
from gpurqa.pipeline.settings import Record
from gpurqa.sources.stores import is_hidden
from gpurqa.sources.units import Sample

LOCK = "_lock"
WORK = "_work"
DROPPED = "_dropped"
HEADER = "header.parquet"
"""It has no rows. pandas takes `attrs` from the first file, and no part can know all the samples."""
_OTHER_OUTPUT = "choose another output, or replace this one with --overwrite"


class Output:
    """A locked output folder. `claim` makes one."""

    def __init__(self, folder: Path, record: Record, sources: list[str], overwrite: bool) -> None:
        self.folder = folder
        self._manifest = Manifest(record, sources)
        earlier = Manifest.read(folder) if (folder / MANIFEST).exists() and not overwrite else None
        resuming = earlier is not None and (earlier.finished or bool(list_parts(folder)))
        if earlier and resuming:
            _check_resumable(folder, earlier, self._manifest)
        self.suspects = {path.stem for path in folder.glob(f"{WORK}/*/*{journal.SUFFIX}")}
        """The keys of the tasks that were running when an earlier run was killed."""
        shutil.rmtree(folder / WORK, ignore_errors=True)
        if not resuming:
            # The old rows go before the new record comes, so that it can never vouch for them.
            if list_parts(folder):
                Manifest(Record(None, measurement_version=None), []).write(folder)
            for path in (folder / HEADER, *list_parts(folder), *list_parts(folder / DROPPED)):
                path.unlink(missing_ok=True)
            sync_folder(folder)
            self._manifest.write(folder)
        self._marked = not resuming
        self._paths = {_key(path): path for path in (*list_parts(folder / DROPPED), *list_parts(folder))}
        self._relatives = {parts.measured_half(key): path for key, path in self._paths.items()}
        self.work = folder / WORK / uuid4().hex
        self.work.mkdir(parents=True)

    def find(self, key: str) -> Path | None:
        """Find the part with this key, or else one that differs from it only in its labels."""
        return self._paths.get(key) or self._relatives.get(parts.measured_half(key))

    def path(self, key: str) -> Path:
        """Give the part that has this key."""
        return self._paths[key]

    def has(self, key: str) -> bool:
        """Say whether there is a part with this very key."""
        return key in self._paths

    def mark_unfinished(self) -> None:
        """Say that the table is about to change."""
        if not self._marked:
            self._manifest.write(self.folder)
            self._marked = True

    def commit(self, index: int, key: str, written: Path) -> None:
        """Move a worker's file into the table."""
        self.mark_unfinished()
        self._paths[key] = written.replace(self._paths.get(key, self.folder / parts.part_name(index, key)))

    def finish(
        self, statuses: Mapping[str, dict[str, int]], schema: pa.Schema, samples: Sequence[Sample]
    ) -> None:
        """Finish the table with just the parts that have these keys, in this order."""
        wanted = {key: self.folder / parts.part_name(index, key) for index, key in enumerate(statuses)}
        for key, path in wanted.items():
            if self._paths[key] != path:
                self.mark_unfinished()
                self._paths[key].replace(path)
        if stale := set(list_parts(self.folder)) - set(wanted.values()):
            self.mark_unfinished()
            self._drop(stale, {parts.measured_half(key) for key in wanted})
        sync_folder(self.folder)
        write_json(self.folder / SAMPLES, [asdict(sample) for sample in samples])
        if samples:
            with replacing(self.folder / HEADER) as file:
                pq.ParquetWriter(file, with_record(schema, self._manifest.record, samples)).close()
        else:
            (self.folder / HEADER).unlink(missing_ok=True)
        self._manifest.finished = True
        self._manifest.parts = {wanted[key].name: counts for key, counts in statuses.items()}
        self._manifest.write(self.folder)

    def _drop(self, stale: set[Path], replaced: set[str]) -> None:
        # Input that seems deleted may be on a disk that is not mounted, so its rows are kept aside.
        for path in stale:
            if parts.measured_half(_key(path)) in replaced:
                path.unlink()
            else:
                (self.folder / DROPPED).mkdir(exist_ok=True)
                path.replace(self.folder / DROPPED / path.name)


@contextmanager
def claim(folder: Path, record: Record, sources: list[str], overwrite: bool) -> Iterator[Output]:
    """Lock a folder for a run that starts, resumes or overwrites the table in it."""
    if folder.exists() and not _is_ours(folder):
        raise GpurqaError(
            f"{folder} exists and is not the output of a gpurqa run; move it, or choose another output"
        )
    folder.mkdir(parents=True, exist_ok=True)
    # The wait outlasts the moment for which `is_running` holds the lock.
    lock = locket.lock_file(str(folder / LOCK), timeout=0.3)
    try:
        lock.acquire()
    except locket.LockError:
        raise GpurqaError(f"another run is writing to {folder}; wait for it to end, or stop it") from None
    except OSError as error:
        raise GpurqaError(
            f"{folder} cannot be locked ({error.strerror}); choose an output on a disk that you may write "
            "to, and that has file locks"
        ) from error
    try:
        output = Output(folder, record, sources, overwrite)
        try:
            yield output
        finally:
            shutil.rmtree(folder / WORK, ignore_errors=True)
    finally:
        lock.release()


def is_running(folder: Path) -> bool:
    """Say whether a run holds this folder."""
    try:
        with locket.lock_file(str(folder.resolve() / LOCK), timeout=0):
            return False
    except locket.LockError:
        return True
    except PermissionError:  # Someone else's output cannot be locked, but shows a scratch folder.
        return (folder / WORK).exists()


def list_parts(folder: Path) -> list[Path]:
    """List the files in a folder that are named as parts."""
    return [path for path in folder.glob("part-*") if parts.NAME.fullmatch(path.name)]


def _key(path: Path) -> str:
    return path.stem.split("-", 2)[2]


def _is_ours(folder: Path) -> bool:
    if not folder.is_dir():
        return False
    # A run that was killed before its first manifest leaves at most these two files.
    names = {path.name for path in folder.iterdir() if not is_hidden(path.name)}
    if names <= {LOCK, f"_{MANIFEST}.tmp"}:
        return True
    return MANIFEST in names and (LOCK in names or b'"gpurqa_version"' in (folder / MANIFEST).read_bytes())


def _check_resumable(folder: Path, old: Manifest, new: Manifest) -> None:
    if differences := old.record.differences(new.record):
        raise GpurqaError(f"{folder} was made with {'; '.join(differences)}; {_OTHER_OUTPUT}")
    if old.sources != new.sources and not _overlap(old.sources, new.sources):
        made_from = ", ".join(old.sources[:3])
        raise GpurqaError(f"{folder} was made from {made_from}, which this run leaves out; {_OTHER_OUTPUT}")


def _overlap(old: list[str], new: list[str]) -> bool:
    """Say whether any old source is named again, lies in a folder that is, or has moved."""
    named = set(map(Path, new))
    names = {path.name for path in named}
    return any(
        not named.isdisjoint((path, *path.parents)) or (path.name in names and not path.exists())
        for path in map(Path, old)
    )
