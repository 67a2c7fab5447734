"""Masks that the user brings, found by the ids of their objects."""

import os
import re
import uuid
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from gpurqa._core.errors import GpurqaError, Status, Unmeasurable
from gpurqa.sources.cutting import fingerprint
from gpurqa.sources.ifcb import BIN
from gpurqa.sources.images import SUFFIXES, array_fingerprint, as_images, load_image
from gpurqa.sources.listing import existing_path, is_tree, open_tree
from gpurqa.sources.stores import STAMP, DiskTree, Files, Store, Tree, as_text
from gpurqa.sources.units import Unit
from gpurqa.sources.zip_index import ZipTree
from gpurqa.sources.zips import Zip

_FOLDERS_KEPT = 1024
_ZIPS_KEPT = 8


class Masks:
    """The user's masks. It can be pickled, and each process lists what it needs of them once.

    Parameters
    ----------
    given
        A folder or zip that mirrors the source's paths, whatever the extensions. The masks of IFCB and
        EcoTaxa objects are named by their ids, at any depth, and may be in a zip for each bin. Or one file,
        for one image. Or a sequence of arrays, for a sequence of images.

    Raises
    ------
    GpurqaError
        If the path is missing, the zip is refused, or an array is not an image.
    """

    def __init__(self, given: str | os.PathLike[str] | NDArray[Any] | Iterable[NDArray[Any]]) -> None:
        self.path = existing_path(given) if isinstance(given, str | os.PathLike) else None
        self._arrays = [] if self.path else as_images(given, "Mask")
        self._is_single = not is_tree(self.path) if self.path else len(self._arrays) == 1
        self._run = uuid.uuid4().hex  # another run in this process must see the files afresh
        if self.path and not self._is_single:
            _shelf(self.path, self._run)

    def load(self, item_id: str) -> NDArray[Any]:
        """Give an object's mask, as `decode` gives an image.

        Raises
        ------
        Unmeasurable
            As `BAD_MASK` if there is none or it cannot be decoded, or as `READ_ERROR` if the disk fails.
        """
        try:
            if self.path is None:
                return self._array(item_id)
            store, path, facts = self._file(self.path, item_id)
            with store.reader() as reader:
                return load_image(reader, path, facts)
        except Unmeasurable as fault:
            status = Status.READ_ERROR if fault.status is Status.READ_ERROR else Status.BAD_MASK
            raise Unmeasurable(status, f"its mask: {fault}") from None

    def fingerprint(self, unit: Unit) -> str:
        """Give a hex digest that changes when one of a unit's masks is added, changed or deleted."""
        states = [self._state(item.id) for item in unit.items()]
        if self._is_single and len(states) > 1:
            raise GpurqaError(
                "One mask was given for several images. Give a folder, a zip or a list of them."
            )
        return fingerprint("\0".join(states))

    def _state(self, item_id: str) -> str:
        try:
            if self.path is None:
                return array_fingerprint(self._array(item_id))
            _, path, facts = self._file(self.path, item_id)
        except Unmeasurable as fault:
            return fault.reason
        return f"{path}{facts[: STAMP + 1]}"

    def _array(self, item_id: str) -> NDArray[Any]:
        if item_id.isdecimal() and int(item_id) < len(self._arrays):
            return self._arrays[int(item_id)]
        if item_id.isdecimal():
            raise Unmeasurable(Status.BAD_MASK, f"only {len(self._arrays)} were given")
        if not self._is_single:
            raise GpurqaError("Masks given as arrays need images given as arrays. Give a folder or a zip.")
        return self._arrays[0]

    def _file(self, root: Path, item_id: str) -> "_Mask":
        if not self._is_single:
            return _shelf(root, self._run).find(item_id)
        tree = DiskTree(root.parent)
        return _Mask(tree.store, *next(iter(tree.files([root.name]))))


class _Mask(NamedTuple):
    store: Store
    path: str
    facts: list[int]


@lru_cache(maxsize=1)
def _shelf(root: Path, run: str) -> "_Shelf":
    return _Shelf(open_tree(root), root.stem)


class _Shelf:
    """Looks masks up in a folder or zip, and keeps the folders that were used last."""

    def __init__(self, tree: Tree, name: str) -> None:
        self._tree, self._name = tree, name
        self._contents = lru_cache(_FOLDERS_KEPT)(self._list)
        self._inner = lru_cache(_ZIPS_KEPT)(self._open)
        self._folder = lru_cache(_ZIPS_KEPT)(self._walk)

    def find(self, item_id: str) -> _Mask:
        """Find an object's mask."""
        found = self._mirrored(item_id) if item_id.lower().endswith(SUFFIXES) else None
        if found := found or self._named(item_id):
            return found
        raise Unmeasurable(Status.BAD_MASK, "there is none")

    def _mirrored(self, path: str) -> _Mask | None:
        """Follow a path, allowing for a folder that wraps either the images or the masks in their zip."""
        cut = path.rfind("/") + 1
        folder, name = path[:cut], path[cut:]
        unwrapped = folder.partition("/")[2]
        tries = [folder, unwrapped] if unwrapped else [folder]
        files, inner, _ = self._contents("")
        if isinstance(self._tree, ZipTree) and len(inner) == 1 and not files:
            [wrapper] = inner
            tries.append(f"{wrapper}/{folder}")
            if wrapper == self._name or re.search("mask|blob", wrapper, re.IGNORECASE):
                tries.append(f"{wrapper}/{unwrapped}")
        for shelf, there in filter(None, map(self._folder, tries)):
            for start in (name, name.rpartition(".")[0]):
                if found := shelf._beginning(there, start):
                    return found
        return None

    def _named(self, item_id: str) -> _Mask | None:
        if item_id.lower().endswith(SUFFIXES) and "/" in item_id:
            return None
        if item_id in self._places:
            folder = self._places[item_id]
            if folder is None:
                raise Unmeasurable(Status.BAD_MASK, "several folders have one")
            return self._beginning(folder, item_id)
        match = BIN.match(item_id)
        for path in self._blobs.get(match[0], ()) if match else ():
            if found := self._inner(path)._named(item_id):
                return found
        return None

    def _beginning(self, folder: str, start: str) -> _Mask | None:
        """Find the image with this name, or with this name and an extension."""
        files, _, names = self._contents(folder)
        rows = range(bisect_left(names, start), bisect_left(names, start + "/"))
        if rows and names[rows[0]] == start and start.lower().endswith(SUFFIXES):
            found = [rows[0]]
        else:
            rows = range(bisect_left(names, start + ".", rows.start, rows.stop), rows.stop)
            found = [row for row in rows if names[row][len(start) :].lower() in SUFFIXES]
        if len(found) > 1:
            raise Unmeasurable(Status.BAD_MASK, f"it could be {' or '.join(names[row] for row in found)}")
        return (
            _Mask(self._tree.store, folder + files.names[found[0]], files.facts[found[0]].tolist())
            if found
            else None
        )

    def _list(self, folder: str) -> tuple[Files, dict[str, str], list[str]]:
        """Give a folder's files, its folders by their spelling in ids, and the files' names so spelt."""
        files, inner = self._tree.contents(folder)
        names = list(map(as_text, files.names))
        if names != files.names:
            files = files.take(sorted(range(len(names)), key=names.__getitem__))
            names.sort()
        return files, {as_text(name): name for name in inner}, names

    def _walk(self, path: str) -> "tuple[_Shelf, str] | None":
        """Find a folder. Where the path passes through a zip, the masks may be in a zip or a folder."""
        shelf, there = self, ""
        for part in path.split("/")[:-1]:
            files, inner, _ = shelf._contents(there)
            is_zip = part.lower().endswith(".zip")
            if name := inner.get(part) or (is_zip and inner.get(part[:-4])):
                there += name + "/"
            elif is_zip and files.find(part) is not None:
                shelf, there = shelf._inner(there + part), ""
            else:
                return None
        return shelf, there

    def _open(self, path: str) -> "_Shelf":
        cut = path.rfind("/") + 1
        files = self._contents(path[:cut])[0]
        facts = files.facts[files.names.index(path[cut:])].tolist()
        return _Shelf(ZipTree(Zip(self._tree.store, path, tuple(facts)), self._tree), path[cut:-4])

    def _everything(self) -> Iterator[tuple[str, str]]:
        waiting = [""]
        while waiting:
            folder = waiting.pop()
            files, inner, _ = self._contents(folder)
            yield from ((folder, name) for name in files.names)
            waiting += [f"{folder}{name}/" for name in inner.values()]

    @cached_property
    def _places(self) -> dict[str, str | None]:
        """The folder of each image, by its name without the extension, or none if there are several."""
        places: dict[str, str | None] = {}
        for folder, name in self._everything():
            stem = as_text(name.rpartition(".")[0])
            if name.lower().endswith(SUFFIXES) and places.setdefault(stem, folder) != folder:
                places[stem] = None
        return places

    @cached_property
    def _blobs(self) -> dict[str, list[str]]:
        """The zips that are named after each bin, the latest version first."""
        blobs: dict[str, list[str]] = {}
        for folder, name in self._everything():
            if name.lower().endswith(".zip") and (match := BIN.match(name)):
                blobs.setdefault(match[0], []).insert(0, folder + name)
        return blobs
