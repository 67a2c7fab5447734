"""The folder that `detect` writes: crops that bring their own masks, with a sample for each field."""

import json
import logging
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpurqa._core.errors import Status, Unmeasurable
from gpurqa.sources.cutting import UNIT_BYTES, UNIT_OBJECTS, Cutter, fingerprint
from gpurqa.sources.folders import Folder, Format, Place, Refused
from gpurqa.sources.images import SUFFIXES, load_image
from gpurqa.sources.stores import NOT_THERE, Files, Reader, as_text
from gpurqa.sources.units import Item, Sample, Unit

logger = logging.getLogger("gpurqa")

RECORD = "gpurqa-detection.json"
FORMAT_VERSION = 1
CROPS, MASKS, OVERLAYS = "crops", "masks", "overlays"


@dataclass(frozen=True)
class Field:
    """What the record says of one micrograph."""

    name: str
    """Its sample, which is unique in the record."""
    stem: str
    """How the names of its files begin."""
    source: str
    id: str
    status: str
    reason: str = ""
    objects: int = 0
    rows: int = 0
    """The rows above the data bar, and with `columns` the area that was searched."""
    columns: int = 0

    def crop_names(self) -> list[str]:
        """Name its crops, and so its masks."""
        return [f"{self.stem}_{number:04d}.png" for number in range(1, self.objects + 1)]


def read_fields(record: bytes) -> list[Field]:
    """Give the fields that a record lists, or raise `Unmeasurable`."""
    try:
        data = json.loads(record)
        if data["format"] <= FORMAT_VERSION:
            return [Field(**field) for field in data["fields"]]
    except (ValueError, KeyError, TypeError) as error:
        raise Unmeasurable(Status.DAMAGED, f"it is damaged ({error}); run detect again") from None
    raise Unmeasurable(Status.UNREADABLE, f"it has format {data['format']}, which needs a newer gpurqa")


def with_mask(pixels: NDArray[Any], mask: NDArray[Any]) -> NDArray[Any]:
    """Put a mask in the alpha channel of a grey or RGB image of unsigned integers.

    The ground's alpha is 1, where other programs write 0. That tells a mask from mere transparency.
    """
    alpha = np.where(mask, np.iinfo(pixels.dtype).max, 1).astype(pixels.dtype)
    return np.dstack([pixels, alpha])


def split_mask(pixels: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
    """Undo `with_mask`. Any other image is given back as it is, with no mask."""
    if pixels.shape[2:] == (4,) and pixels.dtype.kind == "u":
        ground = pixels[..., 3] == 1
        if ground.any() and (ground | (pixels[..., 3] == np.iinfo(pixels.dtype).max)).all():
            return pixels[..., :3], ~ground
    return pixels, None


class Detections(Format):
    """Folders with a record of `detect`. Their masks and overlays are not objects."""

    def visit(self, folder: Folder) -> Iterator[Unit]:
        row = folder.files.find(RECORD)
        if row is None:
            return
        crops, masks, _ = (self._claim(folder, name) for name in (CROPS, MASKS, OVERLAYS))
        [(path, facts)] = folder.files.take([row], folder.path)
        try:
            with self.place.tree.store.reader() as reader:
                fields = read_fields(reader.read(path, facts))
        except Unmeasurable as fault:
            yield Refused(self.place, path, fault)
            return
        source = self.place.name(folder.path).rstrip("/")
        rows: defaultdict[str, list[int]] = defaultdict(list)
        for row, name in enumerate(crops.names):
            rows[unicodedata.normalize("NFC", name.rpartition("_")[0])].append(row)
        if failed := [field.name for field in fields if field.status != Status.OK]:
            logger.warning("%s lacks %d unreadable fields, such as %r.", source, len(failed), failed[0])
        groups: list[tuple[Sample | None, list[int]]] = [
            (Sample(self.place.sample_name(field.name, (source, field.name))), rows.pop(field.stem, []))
            for field in fields
            if field.status == Status.OK
        ]
        groups += [(None, renamed) for renamed in rows.values()]
        cuts = Cutter().cuts(
            (sample.name if sample else "" for sample, _ in groups),
            (len(own) * UNIT_BYTES // UNIT_OBJECTS for _, own in groups),
        )
        for start, stop in pairwise(sorted({0, *cuts, len(groups)})):
            yield Crops(source, self.place, folder.path, groups[start:stop], crops, masks)

    def _claim(self, folder: Folder, name: str) -> Files:
        if name not in folder.folders:
            return folder.files.take([])
        inner = self.place.folder(f"{folder.path}{name}/")
        return inner.files.take(inner.claim(inner.unclaimed(*SUFFIXES)))


class Crops(Unit):
    """The crops of a run of fields, given as each field's sample and its rows of `crops`."""

    def __init__(
        self,
        source: str,
        place: Place,
        home: str,
        groups: Sequence[tuple[Sample | None, list[int]]],
        crops: Files,
        masks: Files,
    ) -> None:
        self.source, self._store, self._home = source, place.tree.store, home
        self._crops = crops.take([row for _, rows in groups for row in rows])
        found = map(masks.find, self._crops.names)
        self._masks = Files.of(
            self._crops.names, [NOT_THERE if row is None else masks.facts[row] for row in found]
        )
        self._owners = [sample.name if sample else None for sample, rows in groups for _ in rows]
        self.samples = tuple(sample for sample, _ in groups if sample)
        self.count = len(self._crops)
        self.fingerprint = fingerprint(source, self._crops.state(), self._masks.state(), repr(self.samples))

    def items(self) -> Iterator[Item]:
        with self._store.reader() as reader:
            for (name, crop), (_, mask), sample in zip(self._crops, self._masks, self._owners, strict=True):
                load = partial(self._load, reader, name, crop, mask)
                yield Item(as_text(f"{CROPS}/{name}"), None, load, {"sample": sample})

    def _load(self, reader: Reader, name: str, crop: list[int], mask: list[int]) -> NDArray[Any]:
        """Give a crop with its mask's file, which the user may have corrected, in place of its alpha."""
        pixels = load_image(reader, f"{self._home}{CROPS}/{name}", crop)
        if tuple(mask) == NOT_THERE:
            return pixels
        try:
            drawn = np.atleast_3d(load_image(reader, f"{self._home}{MASKS}/{name}", mask))[..., :3].any(
                axis=2
            )
        except Unmeasurable as fault:
            status = Status.READ_ERROR if fault.status is Status.READ_ERROR else Status.BAD_MASK
            raise Unmeasurable(status, f"its mask: {fault}") from None
        if drawn.shape != pixels.shape[:2] or drawn.all():
            raise Unmeasurable(Status.BAD_MASK, "its mask is of another size, or has no ground")
        return with_mask(pixels[..., :3] if pixels.ndim == 3 else np.dstack([pixels] * 3), np.asarray(drawn))
