"""Plain image files, labelled by the folders that hold them, and images given as arrays."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from gpurqa._core.arrays import Pixels, check_size
from gpurqa._core.errors import GpurqaError, Unmeasurable
from gpurqa.sources import pages
from gpurqa.sources.decode import Image, read_image
from gpurqa.sources.folders import Folder, Format, Place, fail
from gpurqa.sources.shards import (
    Cutter,
    Item,
    LabelSource,
    Reader,
    Shard,
    fingerprint,
    fold_name,
    shard_slices,
)
from gpurqa.sources.stores import File, FileReader, Files, as_text

Arrays: TypeAlias = Pixels | Iterable[ArrayLike | Image]
"""One image, a stack of them, or a sequence of them."""

IMAGE_SUFFIXES = (
    ".jpg",
    ".jpeg",
    ".jfif",
    ".jpe",
    ".bmp",
    ".pgm",
    ".ppm",
    ".pbm",
    ".pnm",
    *pages.SUFFIXES,
)
ARRAYS = "arrays"
"""The `source` of images given as arrays."""
_NO_METADATA: Mapping[str, object] = {}


def load_image(reader: FileReader, file: File) -> Image:
    """Read and decode one file of a store."""
    return read_image(reader.read(file))


class ImageShard(Shard):
    """A run of image files, given for each folder as its label and its files."""

    def __init__(self, place: Place, parts: Sequence[tuple[str | None, Files]]) -> None:
        self.source, self.store, self._prefix = place.source, place.tree.store, place.prefix
        self.files = Files.join([files for _, files in parts])
        self._labels = [(label, len(files)) for label, files in parts]
        self.count, self.size_bytes = len(self.files), int(self.files.sizes.sum())
        self.fingerprint = fingerprint(self.source, self._prefix, self.files.state(), repr(self._labels))

    def items(self) -> Iterator[Item]:
        labels = (label for label, count in self._labels for _ in range(count))
        with self.store.reader() as reader:
            for file, label in zip(self.files, labels, strict=True):
                path, source = as_text(self._prefix + file.path), LabelSource.FOLDER if label else None
                for number, load in enumerate(self._loaders(reader, file), 1):
                    name = pages.page_name(path, number)
                    yield Item(
                        name, load, f"{Reader.FILE}:{name}{file.shortcut()}", _NO_METADATA, label, source
                    )

    def _loaders(self, reader: FileReader, file: File) -> Iterable[Callable[[], Image]]:
        """Give a function that decodes each image of a file."""
        if pages.is_one_image(reader, file):
            return [partial(load_image, reader, file)]
        try:
            return pages.page_loaders(reader.read(file))
        except Unmeasurable as fault:
            return [partial(fail, fault.status, fault.reason)]


class Images(Format):
    """The image files that no instrument's format has claimed. A shard may span many small folders."""

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        self._cutter = Cutter()
        self._held: list[tuple[str | None, Files]] = []

    def visit(self, folder: Folder) -> Iterator[Shard]:
        return self.add(folder, folder.unclaimed(*IMAGE_SUFFIXES))

    def add(self, folder: Folder, rows: Sequence[int]) -> Iterator[Shard]:
        """Take some files of a folder as images, whatever their names."""
        if not rows:
            return
        label = None
        if folder.path and folder.is_class:
            name = as_text(folder.path.split("/")[-2])
            label = self.place.findings.classes.setdefault(fold_name(name), name)
        paths = (folder.path + folder.files.names[row] for row in rows)
        start = 0
        for stop in self._cutter.cuts(paths, folder.files.sizes[rows].tolist()):
            self._held.append((label, folder.files.take(rows[start:stop], folder.path)))
            yield from self.flush()
            start = stop
        if start < len(rows):
            self._held.append((label, folder.files.take(rows[start:], folder.path)))

    def finish(self) -> Iterator[Shard]:
        return self.flush()

    def flush(self) -> Iterator[Shard]:
        """End the shard that is being filled."""
        held, self._held = self._held, []
        if held:
            yield self.shard(held)

    def shard(self, parts: Sequence[tuple[str | None, Files]]) -> Shard:
        """Make a shard of some folders' labels and files."""
        return ImageShard(self.place, parts)


class ArrayShard(Shard):
    """A run of images that are already in memory, numbered from `start`."""

    source = ARRAYS

    def __init__(self, start: int, images: Sequence[Image]) -> None:
        self._start, self._images, self.count = start, images, len(images)
        self.size_bytes = sum(image.pixels.nbytes for image in images)
        self.fingerprint = fingerprint(str(start), *map(Image.pixel_hash, images))

    def items(self) -> Iterator[Item]:
        for number, image in enumerate(self._images, self._start):
            yield Item(str(number), partial(_checked, image), f"{Reader.ARRAY}:{number}", _NO_METADATA)


def _checked(image: Image) -> Image:
    check_size(*image.pixels.shape[:2])
    return image


def as_images(arrays: Arrays, what: str = "Image") -> list[Image]:
    """Check a sequence of images, or take one array as a sequence.

    An array is one image if it is 2-D, or 3-D with 3 or 4 channels last. Otherwise it is a stack.
    """
    if isinstance(arrays, np.ndarray) and (arrays.ndim < 3 or arrays.shape[2:] in ((3,), (4,))):
        arrays = arrays if arrays.dtype == object and arrays.ndim == 1 else [arrays]
    return [
        each if isinstance(each, Image) else _as_image(each, f"{what} {at}") for at, each in enumerate(arrays)
    ]


def _as_image(given: ArrayLike, name: str) -> Image:
    # The array of a Pillow image with a palette would hold its indices.
    has_palette = getattr(given, "palette", None)
    pixels = np.asarray(given.convert() if has_palette and hasattr(given, "convert") else given)
    if pixels.ndim < 2 or pixels.shape[2:] not in ((), (1,), (3,), (4,)) or pixels.dtype.kind not in "buif":
        raise GpurqaError(
            f"{name} has shape {pixels.shape} and type {pixels.dtype}. It must be an array of "
            "numbers, shaped (height, width) or (height, width, 3 or 4)."
        )
    return Image(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)


def array_shards(images: Sequence[Image]) -> Iterator[Shard]:
    """Cut a sequence of images into shards."""
    for part in shard_slices(map(str, range(len(images))), [image.pixels.nbytes for image in images]):
        yield ArrayShard(part.start, images[part])
