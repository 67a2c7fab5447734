"""Raw Imaging FlowCytobot bins: a header (.hdr), a line for each trigger (.adc), and pixels (.roi)."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from functools import partial
from typing import IO, NamedTuple

import numpy as np

from gpurqa._core.arrays import Bytes
from gpurqa._core.errors import Status, Unmeasurable
from gpurqa.sources.decode import Image, check_size
from gpurqa.sources.folders import Folder, Format, Place, Refused, fail
from gpurqa.sources.samples import Sample
from gpurqa.sources.shards import Item, Reader, Shard, fingerprint
from gpurqa.sources.stores import ABSENT, File, FileReader, Files, as_text, read_error
from gpurqa.sources.values import number

log = logging.getLogger("gpurqa")

SUFFIXES = (".adc", ".hdr", ".roi")
BIN = re.compile(r"D(\d{8}T\d{6})_IFCB\d+|IFCB\d+_(\d{4}_\d{3}_\d{6})", re.IGNORECASE)
"""A bin's name. The first group is the time of a new one, and the second that of an old one."""

_ML_PER_MINUTE = 0.25
_OLD_X, _NEW_X = 9, 13  # the field where x, y, width, height and offset begin
_LINE_BYTES = 160  # roughly
_OVERLAP = 2  # pixels that two images must exceed to be one object, as in WHOI's own software


class Region(NamedTuple):
    """One image: its place in the camera's frame, and in the .roi file."""

    x: int
    y: int
    width: int
    height: int
    offset: int

    def overlaps(self, other: "Region") -> bool:
        across = self.x + _OVERLAP < other.x + other.width and other.x + _OVERLAP < self.x + self.width
        return (
            across
            and self.y + _OVERLAP < other.y + other.height
            and other.y + _OVERLAP < self.y + self.height
        )


class Bins(Format):
    """Files named as bins are, and any other .adc that has a .roi beside it."""

    def visit(self, folder: Folder) -> Iterator[Shard]:
        for row in folder.claim(
            [row for row in folder.unclaimed(".zip") if _is_blobs(folder.files.names[row])]
        ):
            log.info("%s holds masks, not objects.", self.place.name(folder.path + folder.files.names[row]))
        bins: dict[str, dict[str, int]] = {}
        for row in folder.unclaimed(*SUFFIXES):
            name = folder.files.names[row]
            bins.setdefault(name[:-4], {})[name[-4:].lower()] = row
        for name, rows in bins.items():
            if BIN.search(name) or {".adc", ".roi"} <= rows.keys():
                folder.claim(list(rows.values()))
                files = {suffix: folder.files.file(row, folder.path) for suffix, row in rows.items()}
                yield self._bin(folder.path + name, files)

    def _bin(self, path: str, files: dict[str, File]) -> Shard:
        adc, hdr, roi = (files.get(end, File(path + end)) for end in SUFFIXES)
        # Such a bin must not pass for an empty sample.
        if adc.size == ABSENT:
            return Refused(self.place, path, Unmeasurable(Status.MISSING, "the bin has no .adc file"))
        if adc.size == 0 and roi.size > 2:
            return Refused(self.place, path, Unmeasurable(Status.DAMAGED, "the bin's .adc file is empty"))
        if roi.size == ABSENT:
            log.warning("%s has no .roi file, so its images are missing.", self.place.name(path))
        header = b""
        try:
            with self.place.tree.store.reader() as reader:
                header = reader.read(hdr)
        except Unmeasurable as fault:
            if fault.status is Status.READ_ERROR:
                return Refused(self.place, path, fault)
            log.warning("%s has no usable header, and so no volume: %s.", self.place.name(path), fault)
        sample = _sample(as_text(path.rpartition("/")[2]), header)
        if self.place.findings.samples.setdefault(sample.name, self.place.name(path)) != self.place.name(
            path
        ):
            log.warning(
                "%s is a second copy of its bin. Both are listed, and it is counted once.",
                self.place.name(path),
            )
        return Bin(self.place, path, adc, roi, sample)


def _is_blobs(name: str) -> bool:
    match = BIN.match(name)
    return match is not None and name.startswith("_blob", match.end())


def _sample(name: str, header: bytes) -> Sample:
    fields = dict(re.findall(rb"(\w+) *: *([^\r\n]*)", header.lower()))

    def field(*keys: bytes) -> float | None:
        with suppress(ValueError):
            return number(
                next((fields[key] for key in keys if key in fields), b"").decode().strip(), no_thousands=True
            )
        return None

    run, inhibited = field(b"runtime"), field(b"inhibittime")
    volume = None
    if run is not None and inhibited is not None and run > inhibited >= 0:
        volume = _ML_PER_MINUTE * (run - inhibited) / 60
    elif b"runtime" in fields:
        log.warning("The header of %s has no usable runTime and inhibitTime, and so no volume.", name)
    latitude, longitude = field(b"gpslatitude", b"latitude"), field(b"gpslongitude", b"longitude")
    if latitude is None or longitude is None or abs(latitude) > 90 or latitude == longitude == 0:
        latitude = longitude = None
    return Sample(name, volume, time=_start(name), latitude=latitude, longitude=longitude)


def _start(name: str) -> str | None:
    if match := BIN.search(name):
        with suppress(ValueError):
            start = datetime.strptime(match[1] or match[2], "%Y%m%dT%H%M%S" if match[1] else "%Y_%j_%H%M%S")
            return start.replace(tzinfo=UTC).isoformat()
    return None


class Bin(Shard):
    """One bin, which is one sample."""

    def __init__(self, place: Place, path: str, adc: File, roi: File, sample: Sample) -> None:
        self.source, self._store, self._adc, self._roi = place.name(path), place.tree.store, adc, roi
        self.samples = (sample,)
        self.count, self.size_bytes = -(-adc.size // _LINE_BYTES), roi.size
        self.fingerprint = fingerprint(self.source, Files.of([adc, roi]).state(), repr(sample))

    def items(self) -> Iterator[Item]:
        [sample] = self.samples
        metadata = {
            "sample": sample.name,
            "time": sample.time and datetime.fromisoformat(sample.time),
            "latitude": sample.latitude,
            "longitude": sample.longitude,
        }
        with self._store.reader() as reader, ExitStack() as opened:
            try:
                lines = reader.read(self._adc).splitlines()
            except Unmeasurable as fault:
                load = partial(fail, fault.status, f"{self.source}: {fault}")
                yield Item(sample.name, load, f"{Reader.IFCB}:", metadata)
                return
            roi = RoiFile(reader, self._roi, opened)
            for line, regions in _objects(lines, _is_old(sample.name, lines)):
                locator = f"{Reader.IFCB}:" + ";".join(" ".join(map(str, region)) for region in regions)
                yield Item(f"{sample.name}_{line:05d}", partial(roi.load, regions), locator, metadata)


def regions_of(place: str) -> list[Region]:
    """Read the regions in a locator."""
    return [Region(*map(int, region.split())) for region in place.split(";") if region]


def _is_old(name: str, lines: list[bytes]) -> bool:
    if match := BIN.search(name):
        return bool(match[2])
    return max((line.count(b",") for line in lines), default=0) < _NEW_X + 5


def _objects(lines: list[bytes], old: bool) -> Iterator[tuple[int, list[Region]]]:
    """Yield each object's line number and regions. A malformed line is an object with none."""
    first = _OLD_X if old else _NEW_X
    held: tuple[int, list[Region]] | None = None
    trigger = b""
    for count, line in enumerate(lines, 1):
        fields = line.split(b",", first + 5)
        region = _region(fields[first:])
        if not line.strip(b", \t\x1a") or (region and 0 in (region.width, region.height)):
            continue
        if old and held and held[1] and region and fields[0] == trigger and region.overlaps(held[1][-1]):
            held[1].append(region)
            continue
        if held:
            yield held
        held, trigger = (count, [region] if region else []), fields[0]
    if held:
        yield held


def _region(fields: list[bytes]) -> Region | None:
    try:
        x, y, width, height, offset, _ = fields  # without a field after it, the offset may be cut short
        region = Region(int(x), int(y), int(width), int(height), int(offset))
    except ValueError:
        return None
    return region if 0 in region[2:4] or (min(region[2:]) >= 0 and max(map(abs, region)) < 2**48) else None


class RoiFile:
    """A .roi file, opened when it is first needed."""

    def __init__(self, reader: FileReader, file: File, opened: ExitStack) -> None:
        self._open: Callable[[], IO[bytes]] = lambda: opened.enter_context(reader.open(file))
        self._size = file.size
        self._file: IO[bytes] | Unmeasurable | None = None

    def load(self, regions: list[Region]) -> Image:
        """Read one object's regions."""
        if not regions:
            raise Unmeasurable(Status.DAMAGED, "its line in the .adc file is malformed")
        return Image(self._read(regions[0]) if len(regions) == 1 else self._stitch(regions))

    def _read(self, region: Region) -> Bytes:
        if self._file is None:
            try:
                self._file = self._open()
            except Unmeasurable as fault:
                self._file = fault
        if isinstance(self._file, Unmeasurable):
            fail(self._file.status, self._file.reason)
        check_size(region.height, region.width)
        count = region.height * region.width
        if region.offset + count > self._size:
            raise Unmeasurable(Status.DAMAGED, "its pixels lie past the end of the .roi file")
        try:
            self._file.seek(region.offset)
            data = bytearray(self._file.read(count))
        except OSError as error:
            raise read_error(error) from None
        if len(data) < count:
            raise Unmeasurable(Status.READ_ERROR, "the .roi file has changed since it was listed")
        return np.frombuffer(data, np.uint8).reshape(region.height, region.width)

    def _stitch(self, regions: list[Region]) -> Bytes:
        """Lay images where the camera saw them. Gaps take the median of the pixels along their edges."""
        left, top = min(region.x for region in regions), min(region.y for region in regions)
        height = max(region.y + region.height for region in regions) - top
        width = max(region.x + region.width for region in regions) - left
        check_size(height, width)
        image, gap = np.zeros((height, width), np.uint8), np.ones((height, width), bool)
        for region in regions:
            y, x = region.y - top, region.x - left
            box = np.s_[y : y + region.height, x : x + region.width]
            image[box], gap[box] = self._read(region), False
        if gap.any():
            around = np.pad(gap, 1)
            edge = (around[:-2, 1:-1] | around[2:, 1:-1] | around[1:-1, :-2] | around[1:-1, 2:]) & ~gap
            image[gap] = np.median(image[edge])
        return image
