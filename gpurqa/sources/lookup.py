"""Finding files and objects again, by the paths and locators that a table holds."""

import os
import posixpath
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import lru_cache
from itertools import takewhile
from operator import eq
from pathlib import Path
from typing import NamedTuple, Self, cast

from gpurqa._core.arrays import Pixels
from gpurqa._core.errors import GpurqaError, Status, Unmeasurable
from gpurqa.sources import crops, flowcam, ifcb, pages
from gpurqa.sources.decode import Image
from gpurqa.sources.frame_files import SERIES_SUFFIXES, Frame, FrameDecoder
from gpurqa.sources.images import ARRAYS, load_image
from gpurqa.sources.listing import Listing, Source, is_tree, open_tree
from gpurqa.sources.shards import Reader
from gpurqa.sources.stores import DiskTree, File, FileReader, Files, Store, Tree, as_text, split_shortcut
from gpurqa.sources.zips import Zip, ZipTree

_FOLDERS_KEPT = 1024
_ZIPS_KEPT = 64


class Contents(NamedTuple):
    """A folder, in the order of its names as tables spell them."""

    files: Files
    names: list[str]
    """The files' names, so spelt."""
    folders: dict[str, str]
    """The folders' own names, by that spelling."""


class Browser:
    """Looks into a folder or zip, and the zips within it. It keeps the listings that were used last."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.contents = lru_cache(_FOLDERS_KEPT)(self._list)
        self._inner_zips = lru_cache(_ZIPS_KEPT)(self._open_zip)
        self._located = lru_cache(_FOLDERS_KEPT)(self._walk)

    def inner_zip(self, path: str) -> Self:
        """Look into a zip that lies here."""
        return cast(Self, self._inner_zips(path))

    def locate(self, folder: str) -> tuple[Self, str] | None:
        """Find a folder. Where the path passes through a zip, that may have been unpacked since."""
        return cast("tuple[Self, str] | None", self._located(folder))

    def _list(self, folder: str) -> Contents:
        files, inner = self.tree.contents(folder)
        names = list(map(as_text, files.names))
        if names != files.names:
            files = files.take(sorted(range(len(names)), key=names.__getitem__))
            names.sort()
        return Contents(files, names, {as_text(name): name for name in inner})

    def _open_zip(self, path: str) -> Self:
        cut = path.rfind("/") + 1
        files, names, _ = self.contents(path[:cut])
        archive = Zip(self.tree.store, files.file(names.index(path[cut:]), path[:cut]))
        return type(self)(ZipTree(archive, self.tree))

    def _walk(self, folder: str) -> tuple[Self, str] | None:
        browser, there = self, ""
        for part in folder.split("/")[:-1]:
            _, names, inner = browser.contents(there)
            is_zip = part.lower().endswith(".zip")
            if is_zip and part in names:
                browser, there = browser.inner_zip(there + part), ""
            elif name := inner.get(part) or (is_zip and inner.get(part[:-4])):
                there += name + "/"
            else:
                return None
        return browser, there


class PixelReader(ExitStack):
    """Reads a table's objects in any order. It is quickest in the table's own.

    Parameters
    ----------
    elsewhere
        Where the images are now if they have moved, or the arrays that were measured.
    roots
        The paths that the table's run was given.
    """

    def __init__(self, elsewhere: Source | None = None, roots: Sequence[str] = ()) -> None:
        super().__init__()
        listing = None if elsewhere is None else Listing(elsewhere)
        self._moved_to, self._arrays = (listing.paths, listing.arrays) if listing else ([], [])
        self._roots = [*self._moved_to, *map(Path, roots)]
        self._browser = lru_cache(_ZIPS_KEPT)(lambda root: Browser(open_tree(root)))
        self._locators = lru_cache(1)(_list_locators)
        self._collages = lru_cache(1)(lambda path: load_image(*self._find(path)))
        self._places: dict[str, list[str]] = {}
        self._open: tuple[Store, FileReader] | None = None
        self._frames: FrameDecoder | None = None
        self._opened = self.enter_context(ExitStack())

    def read(self, source: str, name: str, locator: str | None, pixel_hash: str | None) -> Image:
        """Give the image of a row, or raise `Unmeasurable` if that very image is no longer to be had."""
        if locator is None:
            raise Unmeasurable(Status.MISSING, "the table does not say where its image is")
        places = self._places.get(source) or self._candidates(source)
        for place in places:
            try:
                image = self._read_at(place, name, *locator.split(":", 1))
            except GpurqaError as error:
                fault = Unmeasurable(getattr(error, "status", Status.MISSING), str(error))
                continue
            if pixel_hash in (None, image.pixel_hash()):
                self._places[source] = [place] + [other for other in places if other != place]
                return image
            fault = Unmeasurable(Status.MISSING, f"the image in {place} has changed since it was measured")
        raise fault

    def read_frame(self, source: str, name: str) -> Pixels:
        """Give a whole frame. Only the pipeline's `ObjectReader` can find the objects in it."""
        if source == ARRAYS:
            return self._read_at(source, name, Reader.ARRAY, name).pixels
        path, page = pages.split_name(name, SERIES_SUFFIXES)
        reader, file = self._find(posixpath.normpath(f"{source}/{path}"))
        if self._frames is None:
            self._frames = self._opened.enter_context(FrameDecoder(reader))
        return self._frames.decode(Frame(file, page)).pixels

    def first_line(self, source: str) -> bytes:
        """Give the first line of a source that is a file, or nothing if it cannot be found."""
        for place in self._candidates(source):
            try:
                reader, file = self._find(place)
                with reader.open(file) as opened:
                    return opened.readline(1 << 20)
            except GpurqaError:
                continue
        return b""

    def whole_sources(self, sources: Sequence[str]) -> Source:
        """Give something to list that has all the objects of these sources."""
        if self._moved_to or self._arrays:
            return self._moved_to or self._arrays
        # What the run was given holds more than a bare table does: the images in a folder beside it.
        paths = [root for root in self._roots if root.exists()]
        folders_of_files = {path.parent.as_posix() for path in paths if not is_tree(path)}
        for source in (source for source in sources if source not in folders_of_files):
            try:
                paths.append(
                    Path(source)
                    if Path(source).is_absolute() and Path(source).is_dir()
                    else _listable(source)
                )
            except Unmeasurable:
                raise GpurqaError(
                    f"the images are needed, and are not at {source!r}; give their place with `source=`"
                ) from None
        return paths

    def _candidates(self, source: str) -> list[str]:
        """List where a source may be now. Paths that end as it does come first."""
        parts = source.split("/")
        found = []
        for path in self._moved_to:
            is_bin = path.suffix.lower() in ifcb.SUFFIXES
            for start in range(1, len(parts) + 1) if is_tree(path) else ():
                found.append("/".join([path.as_posix(), *parts[start:]]))
            found += [(path.with_suffix("") if is_bin else path).as_posix(), path.parent.as_posix()]

        def shared_end(place: str) -> int:
            return sum(takewhile(bool, map(eq, place.split("/")[::-1], parts[::-1])))

        return sorted(dict.fromkeys(found), key=shared_end, reverse=True) or [source]

    def _read_at(self, source: str, name: str, kind: str, place: str) -> Image:
        if kind == Reader.ARRAY:
            if int(place) >= len(self._arrays):
                raise Unmeasurable(Status.MISSING, "it was an array in memory")
            return self._arrays[int(place)]
        if not place:  # Tables of format 1 name only the reader.
            root = next((root for root in self._roots if Path(source).is_relative_to(root)), None)
            place = self._locators(root or _listable(source)).get((source, name), "")
        if kind == Reader.CROP:
            mask = self._find(f"{source}/{crops.MASKS}/{place}")[1]
            return crops.load_crop(*self._find(f"{source}/{crops.CROPS}/{place}"), mask)
        if kind == Reader.IFCB:
            reader, file = self._find(f"{source}.roi", f"{source}.ROI")
            with ExitStack() as opened:
                return ifcb.RoiFile(reader, file, opened).load(ifcb.regions_of(place))
        if kind == Reader.FLOWCAM:
            box, _, collage = place.partition("/")
            return flowcam.cut_tile(self._collages(f"{posixpath.dirname(source)}/{collage}"), box)
        folder = posixpath.dirname(source) if kind == Reader.ECOTAXA else source
        place, member = split_shortcut(place)
        name, page = pages.split_name(place)
        return pages.read_page(self._read_file(posixpath.normpath(f"{folder}/{name}"), member), page)

    def _read_file(self, path: str, member: File | None) -> bytes:
        """Read a file by its shortcut, or by its path if its zip is nested, unpacked or changed."""
        if member and (archive := _nearest(path)).is_file() and archive != Path(path):
            disk = DiskTree(archive.parent)
            with suppress(Unmeasurable):  # Its checksum tells.
                return self._reader(Zip(disk.store, disk.file(archive.name))).read(member)
        reader, file = self._find(path)
        return reader.read(file)

    def _find(self, *spellings: str) -> tuple[FileReader, File]:
        """Find a file by its whole path, which may pass through zips. One that is absent fails when read."""
        for path in spellings:
            root = _nearest(path)
            if root == Path(path) and root.is_file():
                disk = DiskTree(Path(root.anchor))
                return self._reader(disk.store), disk.file(root.relative_to(root.anchor).as_posix())
            within, _, name = Path(path).relative_to(root).as_posix().rpartition("/")
            if root.is_absolute() and (found := self._browser(root).locate(within and f"{within}/")):
                browser, folder = found
                files, names, _ = browser.contents(folder)
                if (row := Files(names, files.entries).find(name)) is not None:
                    return self._reader(browser.tree.store), files.file(row, folder)
        return self._reader(DiskTree(Path()).store), File(spellings[0])

    def _reader(self, store: Store) -> FileReader:
        if self._open is None or self._open[0] != store:
            self._opened.close()
            self._frames = None
            self._open = store, self._opened.enter_context(store.reader())
        return self._open[1]


def _nearest(path: str) -> Path:
    """Give the longest part of a path that is on the disk."""
    return next(filter(os.path.exists, (Path(path), *Path(path).parents)))


def _listable(source: str) -> Path:
    """Give the path that lists a table or a bin: its own file, or the zip that it lies in."""
    files = (Path(source + suffix) for suffix in (".adc", ".ADC"))
    if (found := next(filter(os.path.isfile, (*files, _nearest(source))), None)) is None:
        raise Unmeasurable(Status.MISSING, f"{source} is missing")
    return found


def _list_locators(root: Path) -> dict[tuple[str, str], str]:
    return {
        (shard.source, item.id): item.locator.partition(":")[2]
        for shard in Listing(root)
        for item in shard.items()
        if item.locator
    }
