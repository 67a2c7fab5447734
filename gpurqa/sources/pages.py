"""Files that may hold several images: TIFF stacks, and animated GIF and WebP files."""

import io
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice

from gpurqa._core.arrays import Pixels
from gpurqa._core.errors import Status, Unmeasurable
from gpurqa.sources import tiff
from gpurqa.sources.decode import Image, from_pillow, guarded, open_with_pillow, plain_image, read_image

SUFFIXES = (".tif", ".tiff", ".gif", ".webp")


def page_name(path: str, number: int) -> str:
    """Name a page, counted from 1. The first has its file's own name."""
    return path if number == 1 else f"{path}#{number}"


def split_name(name: str, suffixes: tuple[str, ...] = SUFFIXES) -> tuple[str, int]:
    """Undo `page_name`, for the kinds of file that have pages."""
    path, _, page = name.rpartition("#")
    return (path, int(page)) if page.isdecimal() and path.lower().endswith(suffixes) else (name, 1)


def page_loaders(data: bytes) -> Iterator[Callable[[], Image]]:
    """Yield a function that decodes each image of a file. There is always one, which raises any fault."""
    yield partial(read_image, data)
    with suppress(Unmeasurable):
        yield from (partial(load_page, decoder) for decoder in guarded(_later_pages, data))


def _later_pages(data: bytes) -> list[Callable[[], Pixels]]:
    if data.startswith((b"GIF8", b"RIFF")):
        animation = open_with_pillow(data)
        return [
            partial(from_pillow, animation, frame) for frame in range(1, getattr(animation, "n_frames", 1))
        ]
    if data[:2] not in tiff.MAGIC or _has_one_page(data):
        return []
    import tifffile

    pages = tiff.image_pages(tifffile.TiffFile(io.BytesIO(data)), data)
    return [partial(tiff.decode_page, page, data) for page in pages[1:]]


def read_page(data: bytes, number: int) -> Image:
    """Decode one image of a file."""
    for load in islice(page_loaders(data), number - 1, None):
        return load()
    raise Unmeasurable(Status.MISSING, f"its file has no page {number}")


def load_page(decoder: Callable[..., Pixels], *arguments: object) -> Image:
    """Decode one image of a file that is already open."""
    return plain_image(guarded(decoder, *arguments))


def _has_one_page(data: bytes) -> bool:
    """Tell cheaply that a classic TIFF's first directory is its last."""
    order = "<" if data[:2] == b"II" else ">"
    with suppress(struct.error):
        version, start = struct.unpack_from(f"{order}HI", data, 2)
        [tags] = struct.unpack_from(f"{order}H", data, start)
        return bool(version == 42 and struct.unpack_from(f"{order}I", data, start + 2 + 12 * tags) == (0,))
    return False
