"""Masks that the user brings, found by the ids of their objects."""

import os
import re
import uuid
from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple, TypeAlias

from gpurqa._core.arrays import Pixels
from gpurqa._core.errors import GpurqaError, Status, Unmeasurable
from gpurqa._core.outputs import PathLike
from gpurqa.sources.decode import Image, decode
from gpurqa.sources.ifcb import BIN
from gpurqa.sources.images import IMAGE_SUFFIXES, Arrays, as_images
from gpurqa.sources.listing import existing_path, is_tree, open_tree
from gpurqa.sources.lookup import Browser
from gpurqa.sources.shards import Shard, fingerprint
from gpurqa.sources.stores import DiskTree, File, Store
from gpurqa.sources.zips import ZipTree

MaskSource: TypeAlias = PathLike | Arrays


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

    def __init__(self, given: MaskSource) -> None:
        self.path = existing_path(given) if isinstance(given, str | os.PathLike) else None
        self._arrays = [] if isinstance(given, str | os.PathLike) else as_images(given, "Mask")
        self._is_single = not is_tree(self.path) if self.path else len(self._arrays) == 1
        self._run = uuid.uuid4().hex  # another run in this process must see the files afresh
        if self.path and not self._is_single:
            _finder(self.path, self._run)

    def load(self, item_id: str) -> Pixels:
        """Give an object's mask, or raise `Unmeasurable`: as a bad mask, unless it is the disk that fails."""
        try:
            if self.path is None:
                return self._array(item_id).pixels
            store, file = self._file(self.path, item_id)
            with store.reader() as reader:
                return decode(reader.read(file))
        except Unmeasurable as fault:
            raise fault.of_mask() from None

    def fingerprint(self, shard: Shard) -> str:
        """Give a hex digest that changes when one of a shard's masks is added, changed or deleted."""
        states = [self._state(item.id) for item in shard.items()]
        if self._is_single and len(states) > 1:
            raise GpurqaError(
                "One mask was given for several images. Give a folder, a zip or a list of them."
            )
        return fingerprint("\0".join(states))

    def _state(self, item_id: str) -> str:
        try:
            if self.path is None:
                return self._array(item_id).pixel_hash()
            file = self._file(self.path, item_id).file
        except Unmeasurable as fault:
            return fault.reason
        return f"{file.path} {file.size} {file.stamp}"

    def _array(self, item_id: str) -> Image:
        if item_id.isdecimal() and int(item_id) < len(self._arrays):
            return self._arrays[int(item_id)]
        if item_id.isdecimal():
            raise Unmeasurable(Status.BAD_MASK, f"only {len(self._arrays)} were given")
        if not self._is_single:
            raise GpurqaError("Masks given as arrays need images given as arrays. Give a folder or a zip.")
        return self._arrays[0]

    def _file(self, root: Path, item_id: str) -> "_MaskFile":
        if self._is_single:
            tree = DiskTree(root.parent)
            return _MaskFile(tree.store, tree.file(root.name))
        finder = _finder(root, self._run)
        found = finder.by_path(item_id, root.stem) if item_id.lower().endswith(IMAGE_SUFFIXES) else None
        if found := found or finder.by_name(item_id):
            return found
        raise Unmeasurable(Status.BAD_MASK, "there is none")


class _MaskFile(NamedTuple):
    store: Store
    file: File


@lru_cache(maxsize=1)
def _finder(root: Path, run: str) -> "_MaskFinder":
    return _MaskFinder(open_tree(root))


class _MaskFinder(Browser):
    """Looks masks up in a folder or zip."""

    def by_path(self, path: str, own_name: str) -> _MaskFile | None:
        """Follow a path, allowing for a folder that wraps either the images or the masks in their zip."""
        cut = path.rfind("/") + 1
        folder, name = path[:cut], path[cut:]
        unwrapped = folder.partition("/")[2]
        tries = [folder, unwrapped] if unwrapped else [folder]
        top = self.contents("")
        if isinstance(self.tree, ZipTree) and len(top.folders) == 1 and not top.files:
            [wrapper] = top.folders
            tries.append(f"{wrapper}/{folder}")
            if wrapper == own_name or re.search("mask|blob", wrapper, re.IGNORECASE):
                tries.append(f"{wrapper}/{unwrapped}")
        for finder, there in filter(None, map(self.locate, tries)):
            for start in (name, name.rpartition(".")[0]):
                if found := finder._beginning(there, start):
                    return found
        return None

    def by_name(self, item_id: str) -> _MaskFile | None:
        """Find the image that is named after an id, at any depth or in the zip of its bin."""
        if item_id.lower().endswith(IMAGE_SUFFIXES) and "/" in item_id:
            return None
        if item_id in self._places:
            folder = self._places[item_id]
            if folder is None:
                raise Unmeasurable(Status.BAD_MASK, "several folders have one")
            return self._beginning(folder, item_id)
        match = BIN.match(item_id)
        for path in self._blobs.get(match[0], ()) if match else ():
            if found := self.inner_zip(path).by_name(item_id):
                return found
        return None

    def _beginning(self, folder: str, start: str) -> _MaskFile | None:
        """Find the image with this name, or with this name and an extension."""
        files, names, _ = self.contents(folder)
        rows = range(bisect_left(names, start), bisect_left(names, start + "/"))
        if rows and names[rows[0]] == start and start.lower().endswith(IMAGE_SUFFIXES):
            found = [rows[0]]
        else:
            rows = range(bisect_left(names, start + ".", rows.start, rows.stop), rows.stop)
            found = [row for row in rows if names[row][len(start) :].lower() in IMAGE_SUFFIXES]
        if len(found) > 1:
            raise Unmeasurable(Status.BAD_MASK, f"it could be {' or '.join(names[row] for row in found)}")
        return _MaskFile(self.tree.store, files.file(found[0], folder)) if found else None

    def _everything(self) -> Iterator[tuple[str, str]]:
        waiting = [""]
        while waiting:
            folder = waiting.pop()
            _, names, inner = self.contents(folder)
            yield from ((folder, name) for name in names)
            waiting += [f"{folder}{name}/" for name in inner.values()]

    @cached_property
    def _places(self) -> dict[str, str | None]:
        """The folder of each image, by its name without the extension, or none if there are several."""
        places: dict[str, str | None] = {}
        for folder, name in self._everything():
            stem = name.rpartition(".")[0]
            if name.lower().endswith(IMAGE_SUFFIXES) and places.setdefault(stem, folder) != folder:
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
