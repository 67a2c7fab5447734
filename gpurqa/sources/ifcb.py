"""Raw Imaging FlowCytobot bins: a header (.hdr), a line for each trigger (.adc), and pixels (.roi)."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from functools import partial
from typing import IO, NamedTuple

import numpy as np

from gpurqa._core.arrays import Bytes, check_size
from gpurqa._core.errors import Status, Unmeasurable
from gpurqa.sources.decode import Image
from gpurqa.sources.folders import Folder, Format, Place, Refused, fail
from gpurqa.sources.instruments import ifcb
from gpurqa.sources.instruments.conventions import Water
from gpurqa.sources.samples import Sample
from gpurqa.sources.shards import Item, Reader, Shard, fingerprint
from gpurqa.sources.stores import ABSENT, File, FileReader, Files, as_text, read_error

log = logging.getLogger("gpurqa")

SUFFIXES = (".adc", ".hdr", ".roi")
BIN = re.compile(r"D(\d{8}T\d{6})_IFCB\d+|IFCB\d+_(\d{4}_\d{3}_\d{6})", re.IGNORECASE)
"""A bin's name. The first group is the time of a new one, and the second that of an old one."""

_TAIL_BYTES = 2**14  # of an .adc file, which are enough to see that its header is right
_OLD_X, _NEW_X = 9, 13  # the field where x, y, width, height and offset begin
_EMPTY_ROI_BYTES = 2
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
        is_set_aside = not set(ifcb.NOT_SAMPLES).isdisjoint(folder.path.lower().split("/"))
        for name, rows in bins.items():
            if BIN.search(name) or {".adc", ".roi"} <= rows.keys():
                folder.claim(list(rows.values()))
                files = {suffix: folder.files.file(row, folder.path) for suffix, row in rows.items()}
                if not is_set_aside and (shard := self._bin(folder.path + name, files)):
                    yield shard
                else:
                    self.place.findings.passed_over["IFCB bins of beads, or in a folder named skip"] += 1
        annotated = [row for row in folder.unclaimed(".mat") if BIN.fullmatch(folder.files.names[row][:-4])]
        self.place.pass_over(
            folder, annotated, "annotations of IFCB bins, which are read if given as `labels=`"
        )

    def _bin(self, path: str, files: dict[str, File]) -> Shard | None:
        """Make a bin's shard, unless it is a run of beads."""
        adc, hdr, roi = (files.get(end, File(path + end)) for end in SUFFIXES)
        # Such a bin must not pass for an empty sample.
        if adc.size == ABSENT:
            return Refused(self.place, path, Unmeasurable(Status.MISSING, "the bin has no .adc file"))
        if adc.size == 0 and roi.size > _EMPTY_ROI_BYTES:
            return Refused(self.place, path, Unmeasurable(Status.DAMAGED, "the bin's .adc file is empty"))
        if roi.size == ABSENT:
            log.warning("%s has no .roi file, so its images are missing.", self.place.name(path))
        name = as_text(path.rpartition("/")[2])
        try:
            with self.place.tree.store.reader() as reader:
                header = ifcb.Header(b"" if hdr.size == ABSENT else reader.read(hdr))
                if header.is_beads:
                    return None
                sample = _sample(name, header, _water(reader, name, header, adc, roi))
        except Unmeasurable as fault:
            return Refused(self.place, path, fault)
        if not sample.volume_ml:
            log.warning("%s has no volume: %s.", self.place.name(path), sample.volume_note)
        if self.place.findings.samples.setdefault(sample.name, self.place.name(path)) != self.place.name(
            path
        ):
            log.warning(
                "%s is a second copy of its bin. Both are listed, and it is counted once.",
                self.place.name(path),
            )
        return Bin(self.place, path, adc, roi, sample, header.fields)


def _is_blobs(name: str) -> bool:
    match = BIN.match(name)
    return match is not None and name.startswith("_blob", match.end())


def _water(reader: FileReader, name: str, header: ifcb.Header, adc: File, roi: File) -> Water:
    """Work out a bin's volume. Most need only the last lines of their .adc file."""
    with reader.open(adc) as file:
        is_partial = file.seek(max(adc.size - _TAIL_BYTES, 0)) > 0
        lines = file.read().splitlines()[is_partial:]
    is_old = _is_old(name, lines)
    clocks = None if is_old else ifcb.read_clocks(lines)
    if is_partial and not (clocks and ifcb.agree(header, clocks) and _lists_all(lines, is_old, roi)):
        lines = reader.read(adc).splitlines()
        clocks = None if is_old else ifcb.read_clocks(lines)
    if not _lists_all(lines, is_old, roi):
        return Water(None, "its .adc file is cut short, and does not list all the images of its .roi file")
    return ifcb.water_of_old_bin(name, lines) if is_old else ifcb.water_of_bin(header, clocks)


def _lists_all(lines: list[bytes], is_old: bool, roi: File) -> bool:
    """Tell whether the last image that these lines list is at the end of the .roi file, or near it."""
    first = _OLD_X if is_old else _NEW_X
    regions = (_region(line.split(b",", first + 5)[first:]) for line in reversed(lines))
    last = next(
        (region for region in regions if region and region.width * region.height), Region(0, 0, 0, 0, 0)
    )
    return roi.size - (last.offset + last.width * last.height) <= max(
        ifcb.TOLERANCE * roi.size, _EMPTY_ROI_BYTES
    )


def _sample(name: str, header: ifcb.Header, water: Water) -> Sample:
    latitude, longitude = header.number("gpslatitude", "latitude"), header.number("gpslongitude", "longitude")
    if (
        latitude is None
        or longitude is None
        or abs(latitude) > 90
        or abs(longitude) > 360
        or latitude == longitude == 0
    ):
        latitude = longitude = None
    return Sample(
        name,
        water.volume_ml,
        time=_start(name),
        latitude=latitude,
        longitude=longitude,
        instrument=ifcb.IFCB.name,
        volume_note=water.note,
    )


def _start(name: str) -> str | None:
    if match := BIN.search(name):
        with suppress(ValueError):
            start = datetime.strptime(match[1] or match[2], "%Y%m%dT%H%M%S" if match[1] else "%Y_%j_%H%M%S")
            return start.replace(tzinfo=UTC).isoformat()
    return None


class Bin(Shard):
    """One bin, which is one sample."""

    def __init__(
        self, place: Place, path: str, adc: File, roi: File, sample: Sample, fields: list[str]
    ) -> None:
        self.source, self._store, self._adc, self._roi = place.name(path), place.tree.store, adc, roi
        self.samples = (sample,)
        self._kept = [fields.index(name) if name in fields else -1 for name in place.findings.kept_columns]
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
                own = _cells(lines[line - 1], self._kept) if self._kept else ()
                yield Item(
                    f"{sample.name}_{line:05d}", partial(roi.load, regions), locator, metadata, own=own
                )


def _cells(line: bytes, places: list[int]) -> list[str]:
    fields = line.decode("latin-1").split(",")
    return [fields[at] if 0 <= at < len(fields) else "" for at in places]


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
