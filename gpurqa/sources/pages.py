"""Files that may hold several images: TIFF stacks, and animated PNG, GIF and WebP files."""

import io
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import islice

from gpurqa._core.arrays import Pixels
from gpurqa._core.errors import Status, Unmeasurable
from gpurqa.sources import tiff
from gpurqa.sources.decode import Image, from_pillow, guarded, open_with_pillow, plain_image, read_image
from gpurqa.sources.stores import File, FileReader

SUFFIXES = (".png", ".apng", ".tif", ".tiff", ".gif", ".webp")
HEAD_BYTES = 4096
"""Nearly every PNG file says within so many bytes whether it is animated."""
SMALL_FILE_BYTES = 65_536
"""A file up to this size is read whole about as quickly as its head is."""
_PNG_MAGIC = b"\x89PNG\r\n\x1a\n"
_PNG_DEPTH, _PNG_COLOURS = 24, 25  # their places in the file; plain grey has the colour type 0
_PNG_CHUNK = struct.Struct(">I4sI")  # its length, its kind and the first number in it, or else its checksum


def page_name(path: str, number: int) -> str:
    """Name a page, counted from 1. The first has its file's own name."""
    return path if number == 1 else f"{path}#{number}"


def split_name(name: str, suffixes: tuple[str, ...] = SUFFIXES) -> tuple[str, int]:
    """Undo `page_name`, for the kinds of file that have pages."""
    path, _, page = name.rpartition("#")
    return (path, int(page)) if page.isdecimal() and path.lower().endswith(suffixes) else (name, 1)


def is_one_image(reader: FileReader, file: File) -> bool:
    """Tell, where that saves reading it, that a file has no later pages. If not, ask `page_loaders`."""
    path = file.path.lower()
    if path.endswith(".png") and file.size > SMALL_FILE_BYTES:
        with suppress(Unmeasurable):
            return _count_png_images(reader.head(file, HEAD_BYTES)) == 1
    return not path.endswith(SUFFIXES)


def page_loaders(data: bytes) -> Iterator[Callable[[], Image]]:
    """Yield a function that decodes each image of a file. There is always one, which raises any fault."""
    yield partial(read_image, data)
    with suppress(Unmeasurable):
        yield from (partial(load_page, decoder) for decoder in guarded(_later_pages, data))


def _later_pages(data: bytes) -> list[Callable[[], Pixels]]:
    if data.startswith(_PNG_MAGIC):
        return _later_png_frames(data)
    if data.startswith((b"GIF8", b"RIFF")):
        animation = open_with_pillow(data)
        return [
            partial(from_pillow, animation, frame) for frame in range(1, getattr(animation, "n_frames", 1))
        ]
    if data[:2] not in tiff.MAGIC or tiff.has_one_image(data):
        return []
    import tifffile

    pages = tiff.image_pages(tifffile.TiffFile(io.BytesIO(data)), data)
    return [partial(tiff.decode_page, page, data) for page in pages[1:]]


def _count_png_images(data: bytes) -> int | None:
    """Count a PNG file's images from the chunks before its pixels. None if `data` does not reach those."""
    at, frames, first_is_frame = len(_PNG_MAGIC), 0, False
    while data.startswith(_PNG_MAGIC) and at + _PNG_CHUNK.size <= len(data):
        length, kind, number = _PNG_CHUNK.unpack_from(data, at)
        if kind == b"IDAT":
            return frames if frames and first_is_frame else frames + 1
        if kind == b"acTL":
            frames = number
        first_is_frame |= kind == b"fcTL"
        at += _PNG_CHUNK.size + length
    return None


def _later_png_frames(data: bytes) -> list[Callable[[], Pixels]]:
    count = _count_png_images(data) or 1
    if count == 1:
        return []
    animation = cache(partial(open_with_pillow, data))

    def decode(frame: int) -> Pixels:
        if data[_PNG_DEPTH] == 16 and data[_PNG_COLOURS]:  # Pillow would keep only the upper 8 bits.
            raise Unmeasurable(
                Status.UNREADABLE, "a later frame of a PNG in 16-bit colour; save it as a TIFF"
            )
        return from_pillow(animation(), frame)

    # One frame past the last that is there stands for all that are cut off.
    present = 1 + data.count(b"fcTL", data.index(b"IDAT"))
    return [partial(decode, frame) for frame in range(1, min(count, present + 1))]


def read_page(data: bytes, number: int) -> Image:
    """Decode one image of a file."""
    for load in islice(page_loaders(data), number - 1, None):
        return load()
    raise Unmeasurable(Status.MISSING, f"its file has no page {number}")


def load_page(decoder: Callable[..., Pixels], *arguments: object) -> Image:
    """Decode one image of a file that is already open."""
    return plain_image(guarded(decoder, *arguments))
