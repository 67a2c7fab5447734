"""Finding what an archive needs beside a table of predictions: the images, and the features."""

import logging
import os
import zipfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import takewhile
from operator import eq
from pathlib import Path
from typing import IO, Any

from gpurqa._core.errors import GpurqaError
from gpurqa.features import catalogue
from gpurqa.pipeline.dispatch import Compute
from gpurqa.pipeline.joins import Joins
from gpurqa.pipeline.manifest import Manifest
from gpurqa.pipeline.run import run
from gpurqa.pipeline.settings import Settings
from gpurqa.pipeline.summary import Progress
from gpurqa.pipeline.tables import Table, is_table, open_table
from gpurqa.report.objects import place_of
from gpurqa.sources import ecotaxa

log = logging.getLogger("gpurqa")


@dataclass
class Origin:
    """Where a table's objects came from. `gpurqa.export` describes the arguments."""

    table: Table
    given: Sequence[Any]
    features: str | Iterable[str] | None = None
    masks: Any = None
    workers: int | None = None
    progress: Callable[[Progress], None] | None = None

    @cached_property
    def sources(self) -> list[str]:
        """The values of the table's `source` column."""
        if "source" not in self.table.schema.names:
            return [""]
        batches = self.table.batches(["source"])
        return sorted({name or "" for batch in batches for name in batch[0].unique().to_pylist()})

    def holds(self, path: Path) -> bool:
        """Say whether a file is one that the objects are read from."""
        named = [*self.sources, *(each for each in self.given if isinstance(each, str | os.PathLike))]
        return any(Path(each).resolve().is_relative_to(path.resolve()) for each in named if each)

    def images(self) -> list[Any]:
        """List the paths to read the images from."""
        if given := [each for each in self.given if not is_table(each)]:
            return given
        recorded = [path for table in (self.table, *self._tables) for path in _inputs(table)]
        roots = [_root(source) for source in self.sources]
        # What the run was given holds more than a bare table does: the images in a folder beside it.
        whole = [path for path in recorded if path.exists() and not is_table(path)]
        return [*whole, *dict.fromkeys(roots)]

    def matcher(self) -> Callable[[str], str | None]:
        """Give a function from a source as it is now to its name in the table. It may have been moved."""
        sources = set(self.sources)
        alike: dict[str, list[str]] = {}
        for source in self.sources if self.given else ():
            alike.setdefault(source.rpartition("/")[2], []).append(source)
        claimed: dict[str, str] = {}

        @cache
        def match(now: str) -> str | None:
            candidates = [now] if now in sources else alike.get(now.rpartition("/")[2], [])
            if not candidates and self.given and len(sources) == 1:
                candidates = self.sources  # renamed as well
            shared = [_shared_end(now, each) for each in candidates]
            if not shared:
                return None
            best = candidates[shared.index(max(shared))]
            if shared.count(max(shared)) > 1 or claimed.setdefault(best, now) != now:
                raise GpurqaError(
                    f"cannot tell whether {now} is the table's source {best}; give just that one"
                )
            return best

        return match

    def measurements(self, scratch: Path) -> tuple[list[Table], list[str]]:
        """Give tables that hold the objects' features, and the columns to take. Images may be measured."""
        wanted = None if self.features is None else catalogue.resolve(self.features)
        columns = None if wanted is None else list(catalogue.columns(wanted))
        for tables in ([self.table], self._tables):
            present = [_features(table) for table in tables]
            names = columns or next(iter(present), [])
            if present and names and all(set(names) <= set(each) for each in present):
                return tables, names
        record = self.table.record
        if record and record.masks != (self.masks is not None):
            advice = "with masks, so give --masks" if record.masks else "without masks, so leave out --masks"
            raise GpurqaError(f"the features must be measured again, and {self.table.name} was made {advice}")
        settings = self.table.settings or Settings()
        images = self.images()
        log.info("%s lacks the features, so the images are measured again.", self.table.name)
        measured = run(
            images,
            replace(settings, features=wanted or settings.features),
            output=scratch / "features.parquet",
            compute=Compute(self.workers),
            joins=Joins(self.masks),
            progress=self.progress,
        ).table
        return [measured], _features(measured)

    @cached_property
    def _tables(self) -> list[Table]:
        """The feature tables that were given, or else those that the predictions were made from."""
        if given := [open_table(each) for each in self.given if is_table(each)]:
            return given
        inputs = _inputs(self.table)
        if not all(is_table(path) and path.exists() for path in inputs):
            return []
        tables = [open_table(path) for path in inputs]
        if mine := self.table.settings:  # they may have been made again since, with other settings
            theirs = (table.settings or mine for table in tables)
            if any(replace(each, features=mine.features) != mine for each in theirs):
                return []
        return tables


def is_from_ecotaxa(source: str) -> bool:
    """Say whether a value of the `source` column is an EcoTaxa table."""
    return ecotaxa.is_table(source.rpartition("/")[2])


def has_statuses(source: str) -> bool:
    """Say whether an EcoTaxa table, in a folder or a zip, can be seen to have a column of statuses."""
    path, root = Path(source), place_of(source)
    with suppress(OSError, KeyError, zipfile.BadZipFile), ExitStack() as stack:
        if root == path:
            file: IO[bytes] = path.open("rb")
        else:
            file = stack.enter_context(zipfile.ZipFile(root)).open(path.relative_to(root).as_posix())
        return b"object_annotation_status" in stack.enter_context(file).readline(1 << 20).lower()
    return False


def _shared_end(one: str, other: str) -> int:
    """Count the names with which two paths end alike."""
    return len(list(takewhile(bool, map(eq, one.split("/")[::-1], other.split("/")[::-1]))))


def _features(table: Table) -> list[str]:
    return [name for name in table.feature_columns if name != "confidence"]


def _inputs(table: Table) -> list[Path]:
    """List what the run that made a table was given, where its folder records that."""
    folder = Path(table.name)
    is_folder = isinstance(table.parts[0], Path) and folder.is_dir()
    return [Path(name) for name in Manifest.read(folder).sources] if is_folder else []


def _root(source: str) -> Path:
    if (path := place_of(source)).is_absolute() and path.exists():
        return path
    raise GpurqaError(f"the images are needed, and are not at {source!r}; give their place with --source")
