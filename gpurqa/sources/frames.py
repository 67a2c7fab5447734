"""Whole frames as a source: sequences of them, cut into shards that each know some frames from round about.

A sequence is a video, a stack, or the single images of one folder. Finding a frame's objects is the work of
a later layer, so the items of these shards are the frames themselves.
"""

import posixpath
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import TypeAlias

import numpy as np

from gpurqa._core.arrays import allowing_pixels, check_size
from gpurqa.sources import pages, videos
from gpurqa.sources.decode import Image
from gpurqa.sources.folders import Folder, Format, Place
from gpurqa.sources.frame_files import MAX_FRAME_PIXELS, Frame, FrameDecoder
from gpurqa.sources.images import ARRAYS, IMAGE_SUFFIXES
from gpurqa.sources.samples import Sample
from gpurqa.sources.shards import SHARD_BYTES, Item, Shard, fingerprint, shard_slices
from gpurqa.sources.stores import File, Store, as_text

FRAME_SUFFIXES = (*IMAGE_SUFFIXES, *videos.SUFFIXES)
SHARD_FRAMES = 32
SHARD_FILE_BYTES = 256 * 2**20
"""A shard has about so many frames, or fewer if their files have this many bytes."""
REFERENCES, MIN_REFERENCE_SPAN = 7, 96
"""What is still is judged from so many frames, spread over the shard and at least this many frames."""
OBJECTS_PER_FRAME = 200
"""A guess, by which work is shared out."""

SampleOf: TypeAlias = Callable[[str], Sample | None]
"""Gives the sample that the user names for a path, or for a folder above it."""


@dataclass
class FrameShard(Shard):
    """Consecutive frames of one sequence and one sample."""

    source: str
    prefix: str
    store: Store | dict[str, Image]
    """Where the files are, or else the arrays by name."""
    frames: Sequence[Frame]
    references: Sequence[Frame]
    """Frames from along the sequence, which show what does not move."""
    sample: Sample

    def __post_init__(self) -> None:
        self.samples, self.count = (self.sample,), OBJECTS_PER_FRAME * len(self.frames)
        self.size_bytes = sum(frame.file.size for frame in self.frames if frame.page == 1)
        states = ([(*file[:3], page) for file, page in each] for each in (self.frames, self.references))
        self.fingerprint = fingerprint(self.source, self.prefix, *map(ascii, (*states, self.sample.key)))

    def items(self) -> Iterator[Item]:
        return self._items(self.frames)

    def reference_items(self) -> Iterator[Item]:
        """Yield its references as it does its frames."""
        return self._items(self.references)

    def _items(self, frames: Sequence[Frame]) -> Iterator[Item]:
        metadata = {"sample": self.sample.name, "size_fraction": self.sample.size_fraction}
        with self._decoder() as decode:
            for frame in frames:
                yield Item(_name(self.prefix, frame), partial(decode, frame), None, metadata)

    @contextmanager
    def _decoder(self) -> Iterator[Callable[[Frame], Image]]:
        if isinstance(self.store, dict):
            yield partial(_array, self.store)
        else:
            with self.store.reader() as reader, FrameDecoder(reader) as decoder:
                yield decoder.decode


def _name(prefix: str, frame: Frame) -> str:
    return pages.page_name(as_text(prefix + frame.file.path), frame.page)


def _array(arrays: dict[str, Image], frame: Frame) -> Image:
    with allowing_pixels(MAX_FRAME_PIXELS):
        check_size(*arrays[frame.file.path].pixels.shape[:2])
    return arrays[frame.file.path]


def _stretches(sequence: Sequence[Frame], is_one_file: bool) -> Iterator[tuple[Sequence[Frame], list[Frame]]]:
    """Cut a sequence, and give each stretch with its references."""
    names = (f"{posixpath.basename(file.path)}#{page}" for file, page in sequence)
    shares = (0 if is_one_file else frame.file.size / SHARD_FILE_BYTES for frame in sequence)
    for part in shard_slices(names, [int(SHARD_BYTES * max(share, 1 / SHARD_FRAMES)) for share in shares]):
        span = min(max(part.stop - part.start, MIN_REFERENCE_SPAN), len(sequence))
        first = min(max((part.start + part.stop - span) // 2, 0), len(sequence) - span)
        places = np.linspace(first, first + span - 1, min(REFERENCES, span)).round().astype(int)
        yield sequence[part], [sequence[place] for place in places]


class Sequences(Format):
    """Takes every image and video for whole frames. Folders are no classes here."""

    def __init__(self, sample_of: SampleOf, place: Place) -> None:
        super().__init__(place)
        self._sample_of = sample_of

    def visit(self, folder: Folder) -> Iterator[Shard]:
        return self.add(folder, folder.claim(folder.unclaimed(*FRAME_SUFFIXES)))

    def add(self, folder: Folder, rows: Sequence[int]) -> Iterator[Shard]:
        """Take some files of a folder as frames, whatever their names."""
        files = folder.files.take(rows, folder.path).in_order()
        singles = []
        for file in files:
            with self.place.tree.store.reader() as reader, FrameDecoder(reader) as decoder:
                count = decoder.count(file)
            if count > 1:
                yield from self._shards(file.path, [Frame(file, page + 1) for page in range(count)], True)
            else:
                singles.append(Frame(file))
        if singles:
            yield from self._shards(folder.path, singles, False)

    def _shards(self, path: str, sequence: Sequence[Frame], is_one_file: bool) -> Iterator[Shard]:
        place = self.place
        whole_path = place.name(path).rstrip("/")

        def sample_of(frame: Frame) -> Sample:
            """Give the sample that names its file, or the nearest folder. Else its sequence is one."""
            file = place.name(frame.file.path)
            above = self._sample_of(posixpath.dirname(file))
            own = (self._sample_of(each) for each in (file, posixpath.splitext(file)[0]))
            if named := next((each for each in own if each != above), above):
                return Sample(named.name, size_fraction=named.size_fraction)
            above_path, name = posixpath.split(whole_path)
            return Sample(place.sample_name(name, whole_path, posixpath.basename(above_path)))

        for stretch, references in _stretches(sequence, is_one_file):
            for sample, frames in groupby(stretch, sample_of):
                yield FrameShard(place.source, place.prefix, place.tree.store, [*frames], references, sample)


def array_frame_shards(images: Sequence[Image]) -> Iterator[Shard]:
    """Cut a sequence of frames in memory into shards."""
    sequence = [
        Frame(File(str(number), image.pixels.nbytes, int(image.pixel_hash()[1:], 16)))
        for number, image in enumerate(images)
    ]
    for frames, references in _stretches(sequence, False):
        arrays = {file.path: images[int(file.path)] for file, _ in (*frames, *references)}
        yield FrameShard(ARRAYS, "", arrays, frames, references, Sample(ARRAYS))
