"""LOKI hauls: pictures named by their time, and a telemetry file for each second or so."""

import logging
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache, partial

from gpurqa._core.errors import Status, Unmeasurable, counted
from gpurqa.sources.decode import Image
from gpurqa.sources.folders import Folder, Place, fail
from gpurqa.sources.images import IMAGE_SUFFIXES, Images, ImageShard, load_image
from gpurqa.sources.instruments import loki
from gpurqa.sources.samples import Sample, thinned_track
from gpurqa.sources.shards import Item, Shard, fingerprint
from gpurqa.sources.stores import NO_FILES, File, FileReader, Files, as_text

log = logging.getLogger("gpurqa")

MAX_GAP_SECONDS = 600
"""A record further than this from a picture says nothing about it."""

_PICTURE = re.compile(r"(\d{8}) +(\d{6}) +(\d{3}) +\d+ +\d+ +\d+", re.ASCII)
_RECORD = re.compile(r"(\d{8}) +(\d{6})", re.ASCII)
_IN_PICTURES = re.compile(r"/pictures/([^/]*/)?$", re.IGNORECASE)
_DEVICE = re.compile(r"/LOKI_[^/]*/$", re.IGNORECASE)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@lru_cache(maxsize=1024)
def _second(date: str, clock: str) -> int | None:
    """Give milliseconds since 1970."""
    with suppress(ValueError):
        return int(datetime.fromisoformat(f"{date}T{clock}Z").timestamp()) * 1000
    return None


def _taken(path: str) -> int | None:
    match = _PICTURE.match(path, path.rfind("/") + 1)
    second = match and _second(match[1], match[2])
    return None if not match or second is None else second + int(match[3])


class _Haul:
    """What one camera recorded in one haul. `device` is the whole path of the folder that holds it."""

    def __init__(self, place: Place, device: str, telemetry: Folder | None) -> None:
        self.device, self.is_empty = device, True
        location = _DEVICE.sub("/", device).rstrip("/")
        name = location[len(place.source) :].strip("/") or location.rpartition("/")[2]
        files = _telemetry_files(telemetry) if telemetry else {}
        self._times = sorted(files)
        with place.tree.store.reader() as reader:
            self.records = [_read(reader, files[time]) for time in self._times]
        if doubtful := [
            files[time] for time, each in zip(self._times, self.records, strict=True) if not each[1]
        ]:
            message = "%s of telemetry cannot all be read, or cannot be true, such as %s."
            log.warning(message, counted(len(doubtful), "file"), place.name(doubtful[0].path))
        depths = [
            (time / 1000, round(record["depth_m"], 3))
            for time, (record, _) in zip(self._times, self.records, strict=True)
            if isinstance(record, dict) and "depth_m" in record
        ]
        self.sample = Sample(
            place.sample_name(name, location),
            instrument=loki.LOKI.name,
            volume_note=loki.NO_VOLUME,
            track=thinned_track(depths),
        )

    def nearest(self, time: int | None) -> int:
        """Give the row of the nearest record, or -1."""
        times = self._times
        if time is None or not times:
            return -1
        row = bisect_left(times, time)
        if row == len(times) or (row and time - times[row - 1] <= times[row] - time):
            row -= 1
        return row if abs(times[row] - time) <= 1000 * MAX_GAP_SECONDS else -1


class Hauls(Images):
    """Pictures in hauls, and those that have been sorted into class folders, which keep only their time."""

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        self._haul: _Haul | None = None

    def visit(self, folder: Folder) -> Iterator[Shard]:
        whole = self.place.name(folder.path)
        inner = {name.lower(): f"{folder.path}{name}/" for name in folder.folders}
        if "telemetrie" in inner or ("pictures" in inner and _DEVICE.search(whole)):
            telemetry = self.place.folder(inner["telemetrie"]) if "telemetrie" in inner else None
            yield from self._begin(_Haul(self.place, whole, telemetry))
        names = folder.files.names
        rows = [
            row
            for row in folder.unclaimed(*IMAGE_SUFFIXES)
            if names[row][8:9] == " " and _PICTURE.match(names[row])
        ]
        pictures = _IN_PICTURES.search(whole)
        device = whole[: pictures.start() + 1] if pictures else None
        if self._haul and device == self._haul.device:
            rows = folder.unclaimed(*IMAGE_SUFFIXES)
        elif rows and pictures and device and not re.search("[A-Za-z]", pictures[1] or ""):
            yield from self._begin(_Haul(self.place, device, None))
        elif rows and self._haul:
            yield from self._begin(None)
        if rows and self._haul:
            if self._haul.is_empty and not self._haul.records:
                log.warning("The source has no telemetry for %s, so its depths are unknown.", device)
            self._haul.is_empty = folder.is_class = False
        yield from self.add(folder, folder.claim(rows))

    def finish(self) -> Iterator[Shard]:
        return self._begin(None)

    def shard(self, parts: Sequence[tuple[str | None, Files]]) -> Shard:
        return Pictures(self.place, parts, self._haul)

    def _begin(self, haul: _Haul | None) -> Iterator[Shard]:
        yield from self.flush()
        if self._haul and self._haul.is_empty:
            yield self.shard([(None, NO_FILES)])
        self._haul = haul


class Pictures(ImageShard):
    """A run of pictures, with the records of telemetry that are nearest to them."""

    def __init__(self, place: Place, parts: Sequence[tuple[str | None, Files]], haul: _Haul | None) -> None:
        super().__init__(place, parts)
        nearest = (haul.nearest(_taken(path)) if haul else -1 for path in self.files.names)
        self._records = [haul.records[row][0] if haul and row >= 0 else {} for row in nearest]
        self.samples = (haul.sample,) if haul else ()
        described = repr(self._records)
        self.fingerprint = fingerprint(
            self.fingerprint, described, *((haul.sample.name, haul.device) if haul else ())
        )

    def _loaders(self, reader: FileReader, file: File) -> Iterable[Callable[[], Image]]:
        return [partial(load_image, reader, file)]  # A picture is one object, with one record.

    def items(self) -> Iterator[Item]:
        sample = self.samples[0].name if self.samples else None
        for item, record in zip(super().items(), self._records, strict=True):
            if isinstance(record, Unmeasurable):
                item.load, record = partial(fail, record.status, record.reason), {}
            taken = _taken(item.id)
            time = None if taken is None else _EPOCH + timedelta(milliseconds=taken)
            item.metadata = {"sample": sample, "time": time, **record}
            yield item


def _telemetry_files(folder: Folder) -> dict[int, File]:
    """Give the records by their times. Of two for one second, the .tmd file is taken."""
    files = {}
    for row in [*folder.unclaimed(".dat"), *folder.unclaimed(".tmd")]:
        match = _RECORD.match(folder.files.names[row])
        if match and (time := _second(match[1], match[2])) is not None:
            files[time] = folder.files.file(row, folder.path)
    return files


def _read(reader: FileReader, file: File) -> tuple[dict[str, float] | Unmeasurable, bool]:
    """Read a record, and say if it is sound. A disk's fault is given back, so that a rerun tries again."""
    try:
        data = reader.read(file)
    except Unmeasurable as fault:
        if fault.status is Status.READ_ERROR:
            return Unmeasurable(fault.status, f"its telemetry {as_text(file.path)} {fault}"), True
        data = b""
    return loki.read_record(data, file.path.lower().endswith(".tmd"))
