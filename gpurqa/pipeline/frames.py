"""Whole frames in a run: from a shard of frames to its objects, and from a row back to its pixels."""

import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Self, TypeVar
from urllib.parse import parse_qs, urlencode
from zlib import crc32

import pyarrow as pa

from gpurqa._core.arrays import Pixels
from gpurqa._core.backends import Backends
from gpurqa._core.errors import GpurqaError, Status, Unmeasurable, counted
from gpurqa.detection import MIN_STILL_FRAMES, FrameFinder, Framing, SearchedFrame
from gpurqa.outline import Segmentation
from gpurqa.pipeline.measure import Journal
from gpurqa.sources import FrameShard, Image, Item, PixelReader, Reader, Sample, Source, fail
from gpurqa.table import IN_FRAME, Census, Chunk, Settings

Result = TypeVar("Result")

_FIRST_FRAME_POSITION = 1 << 32
"""In a journal, frames have positions from here on, and objects below."""
_FINDERS_KEPT = 8
_FINDING_OPTIONS = {"background": str, "threshold": float, "bit_depth": int}


def framing_of(
    frames: bool,
    min_size: float | None,
    frame_volume: float | None,
    keep_still: bool,
    masks: object,
    footer: int | None = None,
) -> Framing | None:
    """Check a command's options for whole frames. None means that its images are single objects."""
    if frames:
        if masks is not None or footer:
            option = "footer" if footer else "masks"
            raise GpurqaError(f"`{option}=` is for images of one object, so it excludes `frames=True`")
        return Framing(Framing.min_size if min_size is None else min_size, frame_volume, keep_still)
    options = {"min_size=": min_size, "frame_volume=": frame_volume, "keep_still=True": keep_still or None}
    if given := [name for name, value in options.items() if value is not None]:
        raise GpurqaError(f"`{given[0]}` is for whole frames, so it needs `frames=True`")
    return None


@dataclass(frozen=True)
class FrameLocator:
    """All that decides the pixels of a frame's objects. An object's locator adds its number."""

    frame: str
    references: tuple[str, ...]
    """The names, within the frame's folder, of the frames that showed what is still."""
    segmentation: Segmentation

    def to_text(self) -> str:
        """Spell it as a locator that lacks only the number."""
        options = {name: getattr(self.segmentation, name) for name in _FINDING_OPTIONS}
        given = {name: value for name, value in options.items() if value != getattr(Segmentation(), name)}
        query = urlencode({"frame": self.frame, "still": self.references, **given}, doseq=True, safe="/#")
        return f"{Reader.FRAME}:{query}&object="

    @classmethod
    def parse(cls, place: str) -> tuple[Self, int]:
        """Read what follows a locator's colon, and give the object's number too."""
        values = parse_qs(place)
        try:
            given = {name: kind(values[name][0]) for name, kind in _FINDING_OPTIONS.items() if name in values}
            locator = cls(values["frame"][0], tuple(values.get("still", ())), Segmentation(**given))
            return locator, int(values["object"][0])
        except (KeyError, ValueError):
            raise Unmeasurable(Status.MISSING, "its locator is damaged") from None


class FrameSearch:
    """Searches the frames of one shard."""

    def __init__(
        self,
        shard: FrameShard,
        framing: Framing,
        segmentation: Segmentation,
        backends: Backends,
        check_depth: Callable[[Pixels], None] = lambda _: None,
        journal: Journal | None = None,
    ) -> None:
        self._shard, self._min_size, self._segmentation = shard, framing.min_size, segmentation
        self._check_depth, self._journal = check_depth, journal
        self._finder = FrameFinder(segmentation, backends)
        is_alone = framing.keep_still or len(shard.references) < MIN_STILL_FRAMES
        add = self._finder.add_reference
        references = () if is_alone else shard.reference_items()
        self._references = _learn_still(
            self._finder,
            ((posixpath.basename(item.id), partial(self._give, item, add)) for item in references),
        )

    def scene(self, frame: Item) -> SearchedFrame:
        """Find a frame's objects, or raise `Unmeasurable`."""
        return self._give(frame, self._finder.find)

    def objects(self) -> Iterator[Item]:
        """Yield the objects of every frame. A frame that fails is one item, in a sample with no water."""
        for frame in self._shard.items():
            try:
                held = [self.scene(frame)]
            except Unmeasurable as fault:
                metadata = {"frame": frame.id, "sample": _not_searched(self._shard)}
                yield Item(frame.id, partial(fail, fault.status, fault.reason), None, metadata)
                continue
            yield from self._objects_of(frame, held)
            held.clear()  # The items outlive their frame, and must not keep its pixels.

    def _objects_of(self, frame: Item, held: list[SearchedFrame]) -> Iterator[Item]:
        locator = FrameLocator(frame.id, self._references, self._segmentation).to_text()
        x, y = held[0].objects.regions.x, held[0].objects.regions.y
        for index in held[0].at_least(self._min_size):
            left, top, right, bottom = held[0].objects.box(index)
            place = frame.id, x[index], y[index], left, top, right - left, bottom - top
            metadata = dict(zip(IN_FRAME.names, place, strict=True), touches_border=held[0].is_cut(index))
            load, number = partial(_vignette, held, index), index + 1
            yield Item(object_id(frame.id, index), load, f"{locator}{number}", {**frame.metadata, **metadata})

    def _give(self, frame: Item, use: Callable[[Pixels], Result]) -> Result:
        """Decode a frame and use it, so that a frame which kills its worker is known by the journal."""
        position = _FIRST_FRAME_POSITION + crc32(ascii(frame.id).encode())
        try:
            with self._journal.watching(position) if self._journal else nullcontext():
                pixels = frame.load().pixels
                self._check_depth(pixels)
                return use(pixels)
        except MemoryError:
            raise GpurqaError(
                f"there is too little memory to search {frame.id!r}; free some, or lower `workers=`"
            ) from None


def _learn_still(
    finder: FrameFinder, references: Iterable[tuple[str, Callable[[], bool]]]
) -> tuple[str, ...]:
    """Add to a finder each reference that can be read, and name those that made a difference."""
    names = []
    for name, add in references:
        with suppress(Unmeasurable):
            if not add():
                break
            names.append(name)
    return tuple(names) if finder.learn_still() else ()


def _not_searched(shard: FrameShard) -> str:
    return f"{shard.sample.name} (frames not searched)"


def object_id(frame: str, index: int) -> str:
    """Name an object. Objects of every size are counted, so `min_size` changes no id."""
    return f"{frame}_{index + 1:04d}"


def vignette_settings(settings: Settings) -> Settings:
    """Say how an object is measured once it is cut out of its frame, whatever footer a model's images had."""
    return replace(settings, segmentation=replace(settings.segmentation, footer=0))


def _vignette(held: list[SearchedFrame], index: int) -> Image:
    return Image(held[0].vignette(index))


def frame_columns(items: Sequence[Item]) -> Chunk:
    """Give the items' places in their frames, and whether the frame's edge cuts them."""
    return {
        column.name: pa.array([item.metadata.get(column.name) for item in items], column.type)
        for column in (*IN_FRAME, pa.field("touches_border", pa.bool_()))
    }


def frames_searched(shard: FrameShard, census: Census) -> int:
    """Count the frames whose water was seen, with or without objects in it."""
    return len(shard.frames) - sum(rows for key, rows in census.items() if key[0] == _not_searched(shard))


def with_water(sample: Sample, frames: int, framing: Framing | None) -> Sample:
    """Give a sample the volume of its frames."""
    if not (frames and framing and framing.frame_volume):
        return sample
    note = f"{counted(frames, 'frame')} of {framing.frame_volume:g} ml"
    return replace(sample, volume_ml=frames * framing.frame_volume, volume_note=note)


class ObjectReader(PixelReader):
    """Reads a table's objects, also those of whole frames, which it finds again as the run did."""

    def __init__(self, elsewhere: Source | None = None, roots: Sequence[str] = ()) -> None:
        super().__init__(elsewhere, roots)
        self._finders = lru_cache(_FINDERS_KEPT)(self._make_finder)
        self._scene: tuple[tuple[str, FrameLocator], SearchedFrame] | None = None

    def _read_at(self, source: str, name: str, kind: str, place: str) -> Image:
        if kind != Reader.FRAME:
            return super()._read_at(source, name, kind, place)
        locator, number = FrameLocator.parse(place)
        if self._scene is None or self._scene[0] != (source, locator):
            self._scene = None  # Two scans might not fit in memory.
            folder = posixpath.dirname(locator.frame)
            finder = self._finders(source, folder, locator.references, locator.segmentation)
            self._scene = (source, locator), finder.find(self.read_frame(source, locator.frame))
        if not 0 < number <= len(self._scene[1].areas):
            raise Unmeasurable(Status.MISSING, f"the frame {locator.frame!r} has changed")
        return Image(self._scene[1].vignette(number - 1))

    def _make_finder(
        self, source: str, folder: str, references: tuple[str, ...], segmentation: Segmentation
    ) -> FrameFinder:
        finder = FrameFinder(segmentation, Backends("cpu"))

        def add(name: str) -> bool:
            return finder.add_reference(self.read_frame(source, posixpath.join(folder, name)))

        _learn_still(finder, ((name, partial(add, name)) for name in references))
        return finder
