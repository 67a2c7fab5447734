"""TIFF files: which of their pages are images of their own, and a page's pixels."""

import copy
import io
import json
import math
import struct
from contextlib import suppress
from typing import TYPE_CHECKING

import cv2
import numpy as np

from gpurqa._core.arrays import Pixels, check_size
from gpurqa._core.errors import Status, Unmeasurable

if TYPE_CHECKING:
    from tifffile import TiffFile, TiffPage

MAGIC = (b"II", b"MM")
MIN_LIKENESS = 0.98
"""A small page that correlates this well with the largest is its thumbnail, whether it says so or not."""
MAX_BYTES_HELD = 1536 * 2**20
"""A larger page, which is a deep scan in colour, is mapped from its file, or decoded to a temporary one."""
_THUMBNAIL_OR_MASK = 0b101  # flags of a page's NewSubfileType
_DESCRIPTION, _METAMORPH_PLANES = 270, 33629  # tags
_IMAGEJ_STACK, _TIFFFILE_STACK = b"\nimages=", b'"truncated": true'  # in a description
_MAX_PADDING = 16
"""A writer may put this many bytes after the pixels, to align what follows."""


def has_one_image(data: bytes) -> bool:
    """Tell cheaply that a classic TIFF's first directory is its last, and speaks of no further planes."""
    order = "<" if data[:2] == b"II" else ">"
    with suppress(struct.error):
        version, start = struct.unpack_from(f"{order}HI", data, 2)
        [tags] = struct.unpack_from(f"{order}H", data, start)
        end = start + 2 + 12 * tags
        if version != 42 or struct.unpack_from(f"{order}I", data, end) != (0,):
            return False
        for tag, size, at in struct.iter_unpack(f"{order}H2xII", data[start + 2 : end]):
            text = data[at : at + size] if tag == _DESCRIPTION else b""
            if tag == _METAMORPH_PLANES or _IMAGEJ_STACK in text or _TIFFFILE_STACK in text:
                return False
        return True
    return False


def decode_first(data: bytes) -> Pixels:
    """Decode a file's first image."""
    import tifffile

    with tifffile.TiffFile(io.BytesIO(data)) as file:
        return decode_page(image_pages(file, data)[0], data)


def image_pages(file: "TiffFile", data: bytes) -> list["TiffPage | None"]:
    """List a file's images, without thumbnails and further channels. None stands for any cut off."""
    every = [page.aspage() for page in file.pages]
    pages = [page for page in every if not page.subfiletype & _THUMBNAIL_OR_MASK]
    # Cameras put the image itself below its thumbnail.
    pages = pages or [page.aspage() for page in every[0].pages or ()][:1] or every[:1]
    promised = [_count_planes(page, data, is_alone=len(every) == 1) for page in pages]
    pages = [
        plane for page, count in zip(pages, promised, strict=True) for plane in _planes(page, count, data)
    ]
    lacks_planes = len(pages) < sum(promised)
    if len(pages) > 1:
        largest = max(pages, key=lambda page: page.imagelength * page.imagewidth)
        if all(page is largest or _is_thumbnail(page, largest, data) for page in pages):
            return [largest]
        pages = pages[:: max(int((file.imagej_metadata or {}).get("channels", 1)), 1)]
    link = file.pages.next_page_offset or 0
    is_cut_short = any(data[link : link + file.tiff.offsetsize]) or link + file.tiff.offsetsize > len(data)
    return [*pages, None] if lacks_planes or (is_cut_short and len(every) > 1) else [*pages]


def _count_planes(page: "TiffPage", data: bytes, is_alone: bool) -> int:
    """Count the planes that a directory stands for. ImageJ, MetaMorph and tifffile may write one for many."""
    if not page.is_final or _room(page, data) <= page.nbytes + min(_MAX_PADDING, page.nbytes - 1):
        return 1  # A plane that was saved from a stack may have kept the stack's description.
    if is_alone and page.is_imagej:
        return max(int((page.parent.imagej_metadata or {}).get("images", 1)), 1)
    if is_alone and _METAMORPH_PLANES in page.tags:
        return max(page.tags[_METAMORPH_PLANES].count, 1)
    if page.shaped_description and _TIFFFILE_STACK.decode() in page.shaped_description:
        return max(int(math.prod(json.loads(page.shaped_description)["shape"])) // page.size, 1)
    return 1


def _room(page: "TiffPage", data: bytes) -> int:
    """Give the bytes from the start of a page's pixels to its directory, or else to the end of the file."""
    start = page.dataoffsets[0]
    return (page.offset if page.offset > start else len(data)) - start


def _planes(page: "TiffPage", count: int, data: bytes) -> list["TiffPage"]:
    """Give a page for each whole plane of those that lie end to end."""
    planes = [page]
    for number in range(1, min(count, _room(page, data) // page.nbytes) if count > 1 else 1):
        planes.append(copy.copy(page))
        planes[-1].dataoffsets = tuple(at + number * page.nbytes for at in page.dataoffsets)
    return planes


def _is_thumbnail(page: "TiffPage", whole: "TiffPage", data: bytes) -> bool:
    scale = page.imagewidth / whole.imagewidth
    if scale > 0.5 or abs(whole.imagelength * scale - page.imagelength) > 1.5:
        return False
    small, large = (
        np.atleast_3d(decode_page(each, data))[..., :3].mean(2, np.float32) for each in (page, whole)
    )
    reduced = cv2.resize(large, small.shape[::-1], interpolation=cv2.INTER_AREA)
    return bool(cv2.matchTemplate(reduced, small, cv2.TM_CCOEFF_NORMED)[0, 0] >= MIN_LIKENESS)


def decode_page(page: "TiffPage | None", data: bytes) -> Pixels:
    """Decode a page, as (height, width) or with its channels last."""
    import imagecodecs
    from tifffile import COMPRESSION, PHOTOMETRIC

    if page is None:
        raise ValueError("its later pages are cut off")
    check_size(page.imagelength, page.imagewidth)
    if page.is_tiled:
        check_size(page.tilelength, page.tilewidth)
    if page.samplesperpixel > 4 or page.imagedepth > 1 or page.tiledepth > 1:
        raise Unmeasurable(Status.UNREADABLE, "a TIFF of several slices or more than four channels")
    parts = list(zip(page.dataoffsets, page.databytecounts, strict=True))
    if len(parts) < np.prod(page.chunked) or any(not 0 < at < at + n <= len(data) for at, n in parts):
        raise ValueError("part of it is absent")  # tifffile would fill that part with zeros
    is_plain = page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB) and page.bitspersample == 8
    if (
        is_plain
        and page.compression == COMPRESSION.LZW
        and page.axes in ("YX", "YXS")
        and page.treeindex == (0,)
    ):
        return imagecodecs.tiff_decode(data)  # libtiff is twice as fast on these, which FlowCams write.
    pixels = page.asarray(
        out="memmap" if page.nbytes > MAX_BYTES_HELD else None, squeeze=False, maxworkers=1
    )[:, 0]
    pixels = np.moveaxis(pixels[..., 0], 0, 2) if len(pixels) > 1 else pixels[0]
    if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        shift = 8 if page.colormap.max() > 255 else 0
        return np.asarray((page.colormap.T >> shift).astype(np.uint8)[pixels[..., 0].astype(np.intp)])
    is_jpeg = page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG)
    if pixels.dtype.kind not in "buif" or (page.photometric > PHOTOMETRIC.RGB and not is_jpeg):
        raise Unmeasurable(Status.UNREADABLE, "a TIFF that is neither grey, palette nor RGB")
    if isinstance(page.bitspersample, int) and page.bitspersample < 8:
        pixels = pixels.astype(np.uint8) * np.uint8(255 // (2**page.bitspersample - 1))
    if page.photometric == PHOTOMETRIC.MINISWHITE and pixels.dtype.kind == "u":
        pixels[..., 0] = ~pixels[..., 0]
    return np.ascontiguousarray(pixels)
