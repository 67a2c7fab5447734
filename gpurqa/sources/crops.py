"""The folder that `detect` writes: crops that bring their own masks, with a sample for each field."""

import json
import logging
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from gpurqa._core.errors import Status, Unmeasurable
from gpurqa.sources.decode import Image
from gpurqa.sources.folders import Folder, Format, Place, Refused
from gpurqa.sources.images import IMAGE_SUFFIXES, load_image
from gpurqa.sources.shards import (
    SHARD_BYTES,
    SHARD_OBJECTS,
    Item,
    Reader,
    Sample,
    Shard,
    fingerprint,
    shard_slices,
)
from gpurqa.sources.stores import ABSENT, NO_FILES, File, FileReader, Files, as_text

log = logging.getLogger("gpurqa")

RECORD = "gpurqa-detection.json"
FORMAT_VERSION = 1
CROPS, MASKS, OVERLAYS = "crops", "masks", "overlays"


@dataclass(frozen=True)
class Micrograph:
    """What the record says of one field."""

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


def read_fields(record: bytes) -> list[Micrograph]:
    """Give the fields that a record lists, or raise `Unmeasurable`."""
    try:
        data = json.loads(record)
        if data["format"] <= FORMAT_VERSION:
            return [Micrograph(**field) for field in data["fields"]]
    except (ValueError, KeyError, TypeError) as error:
        raise Unmeasurable(Status.DAMAGED, f"it is damaged ({error}); run detect again") from None
    raise Unmeasurable(Status.UNREADABLE, f"it has format {data['format']}, which needs a newer gpurqa")


def load_crop(reader: FileReader, crop: File, mask: File) -> Image:
    """Give a crop with its mask: the file, which the user may have corrected, or else its alpha channel."""
    pixels, drawn = load_image(reader, crop)
    if pixels.shape[2:] == (4,):
        pixels, drawn = pixels[..., :3], pixels[..., 3] == np.iinfo(pixels.dtype).max
    if mask.size != ABSENT:
        try:
            drawn = np.asarray(np.atleast_3d(load_image(reader, mask).pixels)[..., :3].any(axis=2))
        except Unmeasurable as fault:
            raise fault.of_mask() from None
        if drawn.shape != pixels.shape[:2] or drawn.all():
            raise Unmeasurable(Status.BAD_MASK, "its mask is of another size, or has no background")
    return Image(pixels, None if drawn is None or drawn.all() else drawn)


class Detections(Format):
    """Folders with a record of `detect`. Their masks and overlays are not objects."""

    def visit(self, folder: Folder) -> Iterator[Shard]:
        row = folder.files.find(RECORD)
        if row is None:
            return
        crops, masks, _ = (self._claim(folder, name) for name in (CROPS, MASKS, OVERLAYS))
        record = folder.files.file(row, folder.path)
        try:
            with self.place.tree.store.reader() as reader:
                fields = read_fields(reader.read(record))
        except Unmeasurable as fault:
            yield Refused(self.place, record.path, fault)
            return
        source = self.place.name(folder.path).rstrip("/")
        rows: defaultdict[str, list[int]] = defaultdict(list)
        for row, name in enumerate(crops.names):
            rows[unicodedata.normalize("NFC", name.rpartition("_")[0])].append(row)
        if failed := [field.name for field in fields if field.status != Status.OK]:
            log.warning("%s lacks %d unreadable fields, such as %r.", source, len(failed), failed[0])
        groups: list[tuple[Sample | None, list[int]]] = [
            (Sample(self.place.sample_name(field.name, (source, field.name))), rows.pop(field.stem, []))
            for field in fields
            if field.status == Status.OK
        ]
        groups += [(None, renamed) for renamed in rows.values()]
        names = (sample.name if sample else "" for sample, _ in groups)
        for part in shard_slices(names, [len(own) * SHARD_BYTES // SHARD_OBJECTS for _, own in groups]):
            yield Crops(source, self.place, folder.path, groups[part], crops, masks)

    def _claim(self, folder: Folder, name: str) -> Files:
        if name not in folder.folders:
            return NO_FILES
        inner = self.place.folder(f"{folder.path}{name}/")
        return inner.files.take(inner.claim(inner.unclaimed(*IMAGE_SUFFIXES)))


class Crops(Shard):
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
        self.source, self._store = source, place.tree.store
        own = [row for _, rows in groups for row in rows]
        self._crops = crops.take(own, f"{home}{CROPS}/")
        found = (masks.find(crops.names[row]) for row in own)
        self._masks = Files.of(
            File("") if row is None else masks.file(row, f"{home}{MASKS}/") for row in found
        )
        self._owners = [sample.name if sample else None for sample, rows in groups for _ in rows]
        self.samples = tuple(sample for sample, _ in groups if sample)
        self.count, self.size_bytes = len(own), int(self._crops.sizes.sum())
        self.fingerprint = fingerprint(source, self._crops.state(), self._masks.state(), repr(self.samples))

    def items(self) -> Iterator[Item]:
        with self._store.reader() as reader:
            for crop, mask, sample in zip(self._crops, self._masks, self._owners, strict=True):
                name, load = as_text(crop.path.rpartition("/")[2]), partial(load_crop, reader, crop, mask)
                yield Item(f"{CROPS}/{name}", load, f"{Reader.CROP}:{name}", {"sample": sample})
