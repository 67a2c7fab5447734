"""EcoTaxa archives and folders: tables of objects, each of which names its images."""

import logging
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache, partial
from itertools import islice
from typing import IO, NamedTuple

from gpurqa._core.errors import GpurqaError, Status, Unmeasurable
from gpurqa.sources import ecotaxa_columns as columns
from gpurqa.sources.delimited import DelimitedText, NoHeader, tidy
from gpurqa.sources.folders import Folder, Format, Place, Refused
from gpurqa.sources.images import IMAGE_SUFFIXES, load_image
from gpurqa.sources.instruments import uvp
from gpurqa.sources.shards import Item, LabelSource, Reader, Shard, fingerprint, shard_slices
from gpurqa.sources.stores import ABSENT, File, Files, as_text
from gpurqa.sources.values import decimal_mark

log = logging.getLogger("gpurqa")

_TABLE_SUFFIXES = (".tsv", ".txt", ".csv")
_BLOCK_BYTES = 16 * 2**20
_JOIN = "\0"
_ELSEWHERE = re.compile(r"/|\.\.(/|$)|[A-Za-z]:/")

_PLAIN_NUMBER = re.compile(r"-?\d+[.,]\d+")
_ORIGINAL = str(uvp.ORIGINAL_RANK)
_SAMPLED_ROWS = 100  # that are searched for the decimal mark


class _ImageRow(NamedTuple):
    """One image of an object."""

    rank: str
    cells: str
    """Those of `WANTED` after the image's name, joined."""
    own: Sequence[str]
    folder: Folder | None
    image: int | str
    """Its row in that folder, or its name if it is absent."""

    @property
    def file(self) -> File:
        folder, image = self.folder, self.image
        return (
            folder.files.file(image, folder.path) if folder and isinstance(image, int) else File(str(image))
        )


def is_table(path: str) -> bool:
    """Tell whether a file is named as EcoTaxa's tables are."""
    name = path.rpartition("/")[2].lower()
    return name.startswith("ecotaxa") and name.endswith(_TABLE_SUFFIXES)


class Tables(Format):
    """Tables, and the images that they name."""

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        self._listed: set[str] = set()  # folders whose images have gone to other formats
        self._refused: tuple[str, ...] = ()  # folders whose tables cannot be read

    def visit(self, folder: Folder) -> Iterator[Shard]:
        yield from self._tables(folder)
        for inner in (f"{folder.path}{name}/" for name in folder.folders):
            # Tables in a folder to themselves name images beside it, which must not be listed first.
            if all(name.lower().endswith(_TABLE_SUFFIXES) for name in self.place.tree.some_names(inner)):
                yield from self._tables(self.place.folder(inner))
        if folder.path.startswith(self._refused):
            # As plain images they would lose their ids, and take predicted classes for labels.
            folder.claim(folder.unclaimed(*IMAGE_SUFFIXES))
        elif folder.unclaimed(*IMAGE_SUFFIXES):
            self._listed.add(folder.path)

    def _tables(self, folder: Folder) -> Iterator[Shard]:
        names = folder.files.names
        rows = folder.claim([row for row in folder.unclaimed(*_TABLE_SUFFIXES) if is_table(names[row])])
        originals = {names[row][:-4] for row in rows if names[row].lower().endswith(".tsv")}
        for file in folder.files.take(rows, folder.path):
            if file.path.lower().endswith(".tsv") or file.path[len(folder.path) : -4] not in originals:
                yield from self._table(folder, file)

    def _table(self, folder: Folder, file: File) -> Iterator[Shard]:
        path, images = file.path, _ImageFinder(self.place, folder.path, self._listed)
        source, kept = self.place.name(path), self.place.findings.kept_columns
        wanted = dict.fromkeys((*columns.WANTED, *kept), ())
        try:
            with self.place.tree.store.reader() as reader, reader.open(file) as opened:
                table = DelimitedText(_blocks(opened), wanted, required=1)
                if "img_file_name" not in table.present:
                    log.warning("%s names no images, and is left out.", source)
                    return
                objects, originals = _objects(table, images, [list(wanted).index(name) for name in kept])
        except GpurqaError as error:
            if isinstance(error, NoHeader) and not path.lower().endswith(".tsv"):
                log.warning("%s is left out: %s.", self.place.name(path), error)
                return
            self._refused += (folder.path,)
            status = error.status if isinstance(error, Unmeasurable) else Status.UNREADABLE
            yield Refused(self.place, path, Unmeasurable(status, f"{error}; its images are left out"))
            return
        first_cells = (
            tidy(cell) for row in islice(objects.values(), _SAMPLED_ROWS) for cell in row.cells.split(_JOIN)
        )
        context = columns.TableContext(
            self.place,
            source,
            decimal_mark(filter(_PLAIN_NUMBER.fullmatch, first_cells)),
            has_own_columns=columns.OWN_MARK in table.header,
            is_from_camera=f"{uvp.ARCHIVE_END}/" in source.lower()
            or folder.files.find(uvp.RECIPE_FILE) is not None,
        )
        of_sample = cache(lambda cells: columns.acquisition(cells.split(_JOIN), context))

        def acquisition(cells: str) -> columns.Acquisition:
            return of_sample(cells.split(_JOIN, columns.OBJECT_CELLS)[-1])

        for name, original in originals.items():
            if acquisition(original.cells).enlargement != 1:
                objects[name] = objects[name]._replace(
                    rank=_ORIGINAL, folder=original.folder, image=original.image
                )
        remaining = iter(objects.items())
        for part in shard_slices(objects, [row.file.size for row in objects.values()]):
            rows = list(islice(remaining, part.stop - part.start))
            yield Objects(source, self.place, folder.path, rows, acquisition)


def _blocks(file: IO[bytes]) -> Iterator[bytes]:
    while block := file.read(_BLOCK_BYTES):
        rest = file.readline(_BLOCK_BYTES)
        if len(rest) == _BLOCK_BYTES:
            raise Unmeasurable(Status.TOO_LARGE, f"it has a line past the limit of {_BLOCK_BYTES:,} bytes")
        yield block + rest


def _objects(
    table: DelimitedText, images: "_ImageFinder", kept: Sequence[int]
) -> tuple[dict[str, _ImageRow], dict[str, _ImageRow]]:
    """Give each object's row of lowest rank, in the order of first mention, and any row of its original."""
    objects: dict[str, _ImageRow] = {}
    originals: dict[str, _ImageRow] = {}
    shared = lru_cache(4096)(_JOIN.join)  # most rows differ only in their ids and images
    for line, cells in table.untidy():
        if not (name := tidy(cells[0])):
            raise GpurqaError(f"line {line} has no object_id")
        own = [tidy(cells[at]) for at in kept] if kept else ()
        row = _ImageRow(cells[1], shared(cells[3 : len(columns.WANTED)]), own, *images.claim(cells[2]))
        earlier = objects.setdefault(name, row)
        if earlier is not row and columns.rank(tidy(row.rank)) < columns.rank(tidy(earlier.rank)):
            objects[name] = row
        if _ORIGINAL in row.rank and columns.rank(tidy(row.rank)) == uvp.ORIGINAL_RANK and row.folder:
            originals[name] = row
    return objects, originals


class _ImageFinder:
    """Finds the images that a table in the folder `home` names."""

    def __init__(self, place: Place, home: str, listed: set[str]) -> None:
        self._place, self._home, self._listed = place, home, listed
        self._folders: dict[str, Folder | None] = {}
        self._lower_case: dict[str, dict[str, int]] = {}

    def claim(self, written: str) -> tuple[Folder | None, int | str]:
        """Keep other formats from listing an image. Give its folder and row, or none and its name."""
        written = tidy(written).replace("\\", "/")
        cut = written.rfind("/") + 1
        within, name = written[:cut], written[cut:]
        if within not in self._folders:
            self._folders[within] = self._open(within, written)
        folder = self._folders[within]
        row = folder.files.find(name) if folder else None
        if folder and row is None:  # the table may come from a system that ignores letter case
            if folder.path not in self._lower_case:
                names = enumerate(folder.files.names)
                self._lower_case[folder.path] = {tidy(each).lower(): at for at, each in names}
            row = self._lower_case[folder.path].get(name.lower())
        if folder is None or row is None:
            return None, written or "its img_file_name"
        folder.claimed[row], folder.is_class = True, False
        return folder, row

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


class Objects(Shard):
    """A run of a table's objects, with their own rows, so that no worker reads the table."""

    def __init__(
        self,
        source: str,
        place: Place,
        home: str,
        objects: list[tuple[str, _ImageRow]],
        acquisition: Callable[[str], columns.Acquisition],
    ) -> None:
        self.source, self._store, self.count = source, place.tree.store, len(objects)
        self._ids = [name for name, _ in objects]
        self._cells, self._own = [row.cells for _, row in objects], [row.own for _, row in objects]
        self._originals = {name for name, row in objects if row.rank == _ORIGINAL}
        self._home, self._files = home, Files.of(row.file for _, row in objects)
        self.size_bytes = int(self._files.sizes.sum())
        self._shared = {cells: acquisition(cells) for cells in dict.fromkeys(self._cells)}
        acquisitions = list({id(each): each for each in self._shared.values()}.values())
        self.samples = tuple(dict.fromkeys(each.sample for each in acquisitions if each.sample))
        text = _JOIN.join(self._ids + self._cells)
        self.fingerprint = fingerprint(source, self._files.state(), text, repr(acquisitions), repr(self._own))

    def items(self) -> Iterator[Item]:
        faults: dict[str, str] = {}
        described = {
            cells: columns.describe(
                list(map(tidy, cells.split(_JOIN)[: columns.OBJECT_CELLS])), shared, faults
            )
            for cells, shared in self._shared.items()
        }
        with self._store.reader() as reader:
            for name, cells, own, file in zip(self._ids, self._cells, self._own, self._files, strict=True):
                label, metadata = described[cells]
                load, locator = (
                    partial(load_image, reader, file),
                    f"{Reader.ECOTAXA}:{self._from_table(file)}{file.shortcut()}",
                )
                enlargement = 1 if name in self._originals else self._shared[cells].enlargement
                yield Item(
                    name,
                    load,
                    locator,
                    metadata,
                    label,
                    LabelSource.ECOTAXA if label else None,
                    own,
                    enlargement,
                )
        for fault in faults.values():
            log.warning("%s: %s.", self.source, fault)

    def _from_table(self, file: File) -> str:
        """Spell an image's path from the folder of the table."""
        if file.size == ABSENT or file.path.startswith(self._home):
            return as_text(file.path.removeprefix(self._home))
        return "../" * self._home.count("/") + as_text(file.path)
