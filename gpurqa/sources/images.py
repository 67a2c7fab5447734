"""Plain image files, labelled by the folders that hold them, and images given as arrays."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpurqa._core.errors import GpurqaError
from gpurqa.sources.cutting import Cutter, fingerprint
from gpurqa.sources.decode import check_size, decode
from gpurqa.sources.folders import Folder, Format, Place
from gpurqa.sources.stores import SIZE, Files, Reader, as_text
from gpurqa.sources.units import Item, Unit

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff")
ARRAYS = "arrays"
"""The `source` of images given as arrays."""
_NOTHING: Mapping[str, object] = {}


def load_image(reader: Reader, path: str, facts: Sequence[int]) -> NDArray[Any]:
    """Read and decode one file of a store."""
    return decode(reader.read(path, facts))


class ImageUnit(Unit):
    """A run of image files, given for each folder as its label and its files."""

    def __init__(self, place: Place, parts: Sequence[tuple[str | None, Files]]) -> None:
        self.source, self.store, self._prefix = place.source, place.tree.store, place.prefix
        self.files = Files.join([files for _, files in parts])
        self._labels = [(label, len(files)) for label, files in parts]
        self.count = len(self.files)
        self.fingerprint = fingerprint(self.source, self._prefix, self.files.state(), repr(self._labels))

    def items(self) -> Iterator[Item]:
        labels = (label for label, count in self._labels for _ in range(count))
        with self.store.reader() as reader:
            for (path, facts), label in zip(self.files, labels, strict=True):
                yield Item(
                    as_text(self._prefix + path), label, partial(load_image, reader, path, facts), _NOTHING
                )


class Images(Format):
    """The image files that no instrument's format has claimed. A unit may span many small folders."""

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        self._cutter = Cutter()
        self._held: list[tuple[str | None, Files]] = []

    def visit(self, folder: Folder) -> Iterator[Unit]:
        return self.add(folder, folder.unclaimed(*SUFFIXES))

    def add(self, folder: Folder, rows: Sequence[int]) -> Iterator[Unit]:
        """Take some files of a folder as images, whatever their names."""
        if not rows:
            return
        label = as_text(folder.path.split("/")[-2]) if folder.path and folder.is_class else None
        paths = (folder.path + folder.files.names[row] for row in rows)
        start = 0
        for stop in self._cutter.cuts(paths, folder.files.facts[rows, SIZE].tolist()):
            self._held.append((label, folder.files.take(rows[start:stop], folder.path)))
            yield from self.flush()
            start = stop
        if start < len(rows):
            self._held.append((label, folder.files.take(rows[start:], folder.path)))

    def finish(self) -> Iterator[Unit]:
        return self.flush()

    def flush(self) -> Iterator[Unit]:
        """End the unit that is being filled."""
        held, self._held = self._held, []
        if held:
            yield self.unit(held)

    def unit(self, parts: Sequence[tuple[str | None, Files]]) -> Unit:
        """Make a unit of some folders' labels and files."""
        return ImageUnit(self.place, parts)


class ArrayUnit(Unit):
    """A run of images that are already in memory, numbered from `start`."""

    source = ARRAYS

    def __init__(self, start: int, images: Sequence[NDArray[Any]]) -> None:
        self._start, self._images, self.count = start, images, len(images)
        self.fingerprint = fingerprint(str(start), *map(array_fingerprint, images))

    def items(self) -> Iterator[Item]:
        for number, image in enumerate(self._images, self._start):
            yield Item(str(number), None, partial(_checked, image), _NOTHING)


def _checked(image: NDArray[Any]) -> NDArray[Any]:
    check_size(*image.shape[:2])
    return image


def array_fingerprint(image: NDArray[Any]) -> str:
    """Give a hex digest of an image's shape, type and pixels."""
    return fingerprint(f"{image.shape}{image.dtype}", image.tobytes())


def as_images(arrays: Any, what: str = "Image") -> list[NDArray[Any]]:
    """Check a sequence of images, or take one array as a sequence.

    An array is one image if it is 2-D, or 3-D with 3 or 4 channels last. Otherwise it is a stack.
    """
    if isinstance(arrays, np.ndarray) and (arrays.ndim < 3 or arrays.shape[2:] in ((3,), (4,))):
        arrays = arrays if arrays.dtype == object and arrays.ndim == 1 else [arrays]
    images = []
    for number, given in enumerate(arrays):
        # The array of a Pillow image with a palette would hold its indices.
        image = np.asarray(given.convert() if getattr(given, "palette", None) else given)
        if image.ndim < 2 or image.shape[2:] not in ((), (1,), (3,), (4,)) or image.dtype.kind not in "buif":
            raise GpurqaError(
                f"{what} {number} has shape {image.shape} and type {image.dtype}. It must be an array of "
                "numbers, shaped (height, width) or (height, width, 3 or 4)."
            )
        images.append(image[..., 0] if image.shape[2:] == (1,) else image)
    return images


def array_units(images: Sequence[NDArray[Any]]) -> Iterator[Unit]:
    """Cut a sequence of images into units."""
    cuts = Cutter().cuts(map(str, range(len(images))), (image.nbytes for image in images))
    for start, stop in pairwise(sorted({0, *cuts, len(images)})):
        yield ArrayUnit(start, images[start:stop])
