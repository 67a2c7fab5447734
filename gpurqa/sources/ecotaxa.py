"""EcoTaxa archives and folders: tables of objects, each of which names its images."""

import logging
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import chain, islice
from typing import IO

from gpurqa.errors import GpurqaError, Status, Unmeasurable
from gpurqa.sources import ecotaxa_columns as columns
from gpurqa.sources.cutting import UNIT_OBJECTS, Cutter, fingerprint
from gpurqa.sources.folders import Folder, Format, Place, Refused
from gpurqa.sources.images import SUFFIXES, load_image
from gpurqa.sources.stores import NOT_THERE, SIZE, Files
from gpurqa.sources.tables import NoHeader, Table, tidy
from gpurqa.sources.units import Item, Sample, Unit

logger = logging.getLogger("gpurqa")

_TABLE_SUFFIXES = (".tsv", ".txt", ".csv")
_BLOCK_BYTES = 16 * 2**20
_JOIN = "\0"  # a row is kept as one string, since a table may have millions
_ELSEWHERE = re.compile(r"/|\.\.(/|$)|[A-Za-z]:/")


def is_table(name: str) -> bool:
    """Tell whether a file is named as EcoTaxa's tables are."""
    return name.lower().startswith("ecotaxa") and name.lower().endswith(_TABLE_SUFFIXES)


class Tables(Format):
    """Tables, and the images that they name."""

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        self._listed: set[str] = set()  # folders whose images have gone to other formats
        self._refused: tuple[str, ...] = ()  # folders whose tables cannot be read

    def visit(self, folder: Folder) -> Iterator[Unit]:
        yield from self._tables(folder)
        for inner in (f"{folder.path}{name}/" for name in folder.folders):
            # Tables in a folder to themselves name images beside it, which must not be listed first.
            if all(name.lower().endswith(_TABLE_SUFFIXES) for name in self.place.tree.some_names(inner)):
                yield from self._tables(self.place.folder(inner))
        if folder.path.startswith(self._refused):
            # As plain images they would lose their ids, and take predicted classes for labels.
            folder.claim(folder.unclaimed(*SUFFIXES))
        elif folder.unclaimed(*SUFFIXES):
            self._listed.add(folder.path)

    def _tables(self, folder: Folder) -> Iterator[Unit]:
        names = folder.files.names
        rows = folder.claim([row for row in folder.unclaimed(*_TABLE_SUFFIXES) if is_table(names[row])])
        originals = {names[row][:-4] for row in rows if names[row].lower().endswith(".tsv")}
        for path, facts in folder.files.take(rows, folder.path):
            if path.lower().endswith(".tsv") or path[len(folder.path) : -4] not in originals:
                yield from self._table(folder, path, facts)

    def _table(self, folder: Folder, path: str, facts: Sequence[int]) -> Iterator[Unit]:
        images = _Images(self.place, folder.path, self._listed)
        try:
            with self.place.tree.store.reader() as reader, reader.open(path, facts) as file:
                table = Table(_blocks(file), dict.fromkeys(columns.WANTED, ()), required=1)
                if "img_file_name" not in table.present:
                    logger.warning("%s names no images, and is left out.", self.place.name(path))
                    return
                objects = _objects(table, images)
        except GpurqaError as error:
            if isinstance(error, NoHeader) and not path.lower().endswith(".tsv"):
                logger.warning("%s is left out: %s.", self.place.name(path), error)
                return
            self._refused += (folder.path,)
            status = error.status if isinstance(error, Unmeasurable) else Status.UNREADABLE
            yield Refused(self.place, path, Unmeasurable(status, f"{error}; its images are left out"))
            return
        yield from self._units(self.place.name(path), objects, images)

    def _units(self, source: str, objects: dict[str, str], images: "_Images") -> Iterator[Unit]:
        @cache
        def sample(cells: str) -> Sample | None:
            return columns.sample(list(map(tidy, cells.split(_JOIN))), self.place, source)

        def unit(stop: int) -> Unit:
            made = Objects(source, self.place, held[:stop], paths[:stop], facts[:stop], sample)
            del held[:stop], paths[:stop], facts[:stop]
            return made

        cutter, remaining = Cutter(), iter(objects.items())
        held: list[tuple[str, str]] = []
        paths: list[str] = []
        facts: list[Sequence[int]] = []
        while batch := list(islice(remaining, UNIT_OBJECTS)):
            found = [images.locate(row.split(_JOIN, 2)[1]) for _, row in batch]
            before = len(held)
            held += batch
            paths += [path for path, _ in found]
            facts += [fact for _, fact in found]
            for cut in cutter.cuts((name for name, _ in batch), (fact[SIZE] for _, fact in found)):
                yield unit(before + cut)
                before = -cut
        if held:
            yield unit(len(held))


def _blocks(file: IO[bytes]) -> Iterator[bytes]:
    while block := file.read(_BLOCK_BYTES):
        rest = file.readline(_BLOCK_BYTES)
        if len(rest) == _BLOCK_BYTES:
            raise Unmeasurable(Status.TOO_LARGE, f"it has a line past the limit of {_BLOCK_BYTES:,} bytes")
        yield block + rest


def _objects(table: Table, images: "_Images") -> dict[str, str]:
    """Give each object's row of lowest rank, from the rank on, in the order of first mention."""
    objects: dict[str, str] = {}
    for line, cells in table.untidy():
        name, row = tidy(cells[0]), _JOIN.join(cells[1:])
        if not name:
            raise GpurqaError(f"line {line} has no object_id")
        images.claim(cells[2])
        earlier = objects.setdefault(name, row)
        if earlier is not row and _rank(row) < _rank(earlier):
            objects[name] = row
    return objects


def _rank(row: str) -> tuple[bool, float]:
    rank, image, _ = row.split(_JOIN, 2)
    return not tidy(image), columns.rank(tidy(rank))


class _Images:
    """Finds the images that a table in the folder `home` names."""

    def __init__(self, place: Place, home: str, listed: set[str]) -> None:
        self._place, self._home, self._listed = place, home, listed
        self._folders: dict[str, Folder | None] = {}
        self._lower_case: dict[str, dict[str, int]] = {}

    def claim(self, written: str) -> None:
        """Keep other formats from listing an image."""
        folder, row, _ = self._find(written)
        if folder and row is not None:
            folder.claimed[row], folder.is_class = True, False

    def locate(self, written: str) -> tuple[str, Sequence[int]]:
        """Give an image's path and facts."""
        folder, row, name = self._find(written)
        if folder and row is not None:
            return folder.path + folder.files.names[row], folder.files.facts[row].tolist()
        return name or "its img_file_name", NOT_THERE

    def _find(self, written: str) -> tuple[Folder | None, int | None, str]:
        written = tidy(written).replace("\\", "/")
        cut = written.rfind("/") + 1
        within, name = written[:cut], written[cut:]
        if within not in self._folders:
            self._folders[within] = self._open(within, written)
        folder = self._folders[within]
        if folder is None:
            return None, None, written
        row = folder.files.find(name)
        if row is None:  # the table may come from a system that ignores letter case
            if folder.path not in self._lower_case:
                self._lower_case[folder.path] = {
                    tidy(each).lower(): at for at, each in enumerate(folder.files.names)
                }
            row = self._lower_case[folder.path].get(name.lower())
        return folder, row, written

    def _open(self, within: str, written: str) -> Folder | None:
        path = posixpath.normpath(posixpath.join(self._home, within)) + "/"
        if _ELSEWHERE.match(path) or re.match("[A-Za-z]:/", within):
            raise GpurqaError(f"img_file_name {written!r} leads out of the source")
        found = ""
        for part in [] if path == "./" else path.split("/")[:-1]:
            if not self._home.startswith(f"{found}{part}/"):
                inner = self._place.folder(found).folders
                if part not in inner:
                    part = next((name for name in inner if name.lower() == part.lower()), "")
                if not part:
                    return None
            found += part + "/"
        if found in self._listed:
            raise GpurqaError(
                f"img_file_name {written!r} lies outside its folder; move the table above its images"
            )
        return self._place.folder(found)


class Objects(Unit):
    """A run of a table's objects, with their own rows, so that no worker reads the table."""

    def __init__(
        self,
        source: str,
        place: Place,
        rows: list[tuple[str, str]],
        paths: list[str],
        facts: list[Sequence[int]],
        sample: Callable[[str], Sample | None],
    ) -> None:
        self.source, self._store, self._rows, self.count = source, place.tree.store, rows, len(rows)
        self._files = Files.of(paths, facts)
        distinct = dict.fromkeys(row.split(_JOIN, columns.SAMPLE_START)[-1] for _, row in rows)
        self._samples = {cells: sample(cells) for cells in distinct}
        self.samples = tuple(dict.fromkeys(filter(None, self._samples.values())))
        text = _JOIN.join(chain.from_iterable(rows))
        self.fingerprint = fingerprint(source, self._files.state(), text, repr(self.samples))

    def items(self) -> Iterator[Item]:
        faults: dict[str, str] = {}

        @cache
        def describe(cells: str) -> tuple[str | None, dict[str, object]]:
            *own, shared = cells.split(_JOIN, columns.SAMPLE_START - 2)
            return columns.describe(list(map(tidy, own)), self._samples[shared], faults)

        with self._store.reader() as reader:
            for (name, row), (path, facts) in zip(self._rows, self._files, strict=True):
                label, metadata = describe(row.split(_JOIN, 2)[2])
                yield Item(name, label, partial(load_image, reader, path, facts), metadata)
        for fault in faults.values():
            logger.warning("%s: %s, and is left empty.", self.source, fault)
