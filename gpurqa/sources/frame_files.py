"""Decoding whole frames: images, the pages of stacks and the frames of videos, up to the size of a scan."""

import io
import mmap
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import IO, NamedTuple, cast

from gpurqa._core.arrays import allowing_pixels
from gpurqa._core.errors import Status, Unmeasurable
from gpurqa.sources import pages, tiff, videos
from gpurqa.sources.decode import Image, OwnOutput, guarded, read_image
from gpurqa.sources.stores import File, FileReader, check_file

MAX_FRAME_PIXELS = 500_000_000
MAX_FRAME_BYTES = 1536 * 2**20
"""The limit on an image file that must be read whole, which a TIFF or a video need not be."""
SERIES_SUFFIXES = (*pages.SUFFIXES, *videos.SUFFIXES)
"""These files may hold several frames."""


class Frame(NamedTuple):
    """A frame's file, and its number there from 1."""

    file: File
    page: int = 1


class FrameDecoder(ExitStack):
    """Decodes the frames of one store. The latest stack or video stays open."""

    def __init__(self, reader: FileReader) -> None:
        super().__init__()
        self.reader = reader
        self._series: tuple[File, Sequence[Callable[[], Image]]] | None = None

    def count(self, file: File) -> int:
        """Count a file's frames. One that cannot be opened has one, which fails when it is decoded."""
        if not file.path.lower().endswith(videos.SUFFIXES) and pages.is_one_image(self.reader, file):
            return 1
        try:
            return len(self._loaders(file))
        except Unmeasurable:
            return 1

    def decode(self, frame: Frame) -> Image:
        """Decode a frame, or raise `Unmeasurable`."""
        loaders = self._loaders(frame.file)
        if frame.page > len(loaders):
            raise Unmeasurable(Status.MISSING, f"its file has no frame {frame.page}")
        try:
            with allowing_pixels(MAX_FRAME_PIXELS):
                return loaders[frame.page - 1]()
        except OwnOutput:
            raise Unmeasurable(Status.UNREADABLE, "it is a figure of gpurqa's, and no frame") from None

    def _loaders(self, file: File) -> Sequence[Callable[[], Image]]:
        if not file.path.lower().endswith(SERIES_SUFFIXES):
            return [lambda: read_image(self._whole(file))]
        if self._series is None or self._series[0] != file:
            self.close()
            self._series = None
            self._series = file, self._open_series(file)
        return self._series[1]

    def _whole(self, file: File) -> bytes:
        check_file(file, MAX_FRAME_BYTES)
        with self.reader.open(file) as opened:
            return opened.read()

    def _open_series(self, file: File) -> list[Callable[[], Image]]:
        opened = self.enter_context(self.reader.open(file))
        if file.path.lower().endswith(videos.SUFFIXES):
            video = self.enter_context(videos.Video(opened))
            return [partial(pages.load_page, video.read, index) for index in range(video.count)]
        if opened.read(2) not in tiff.MAGIC:
            return list(pages.page_loaders(self._whole(file)))
        import tifffile

        data = self._mapped(file, opened)
        opened.seek(0)
        stack = self.enter_context(guarded(partial(tifffile.TiffFile, name="frames.tif"), opened))
        with allowing_pixels(MAX_FRAME_PIXELS):
            found = guarded(tiff.image_pages, stack, data)
        return [partial(pages.load_page, tiff.decode_page, page, data) for page in found]

    def _mapped(self, file: File, opened: IO[bytes]) -> bytes:
        """Give a file's bytes, without reading them if it lies on a disk."""
        try:
            return cast(bytes, self.enter_context(mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ)))
        except (io.UnsupportedOperation, OSError):
            return self._whole(file)
