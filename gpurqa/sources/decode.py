"""The bytes of an image file to pixels, by decoders that report damage."""

import io
import logging
import struct
from typing import Any

import numpy as np
import simplejpeg
from numpy.typing import NDArray

from gpurqa._core.errors import Status, Unmeasurable

MAX_PIXELS = 100_000_000

# Bits, colours and offset of the BMPs that cameras write. Pillow reads every kind, but is slow to start.
_PLAIN_BMP = ((8, 0, 1078), (8, 256, 1078), (24, 0, 54))

# Without a handler, these libraries' remarks on harmless oddities would go to standard error.
for _library in ("imagecodecs", "tifffile"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


def decode(data: bytes) -> NDArray[Any]:
    """Decode a PNG, JPEG, BMP or TIFF file, told by its content.

    Parameters
    ----------
    data
        The whole file. Of a TIFF with several pages, the first is decoded.

    Returns
    -------
    ndarray
        Grey as (height, width), and colour as (height, width, RGB or RGBA), at the file's own depth.
        One-bit images come as 0 and 255.

    Raises
    ------
    Unmeasurable
        If the file is no such image, is damaged, or has more than `MAX_PIXELS` pixels.
    """
    decoder = _DECODERS.get(data[:2])
    if decoder is None:
        raise Unmeasurable(Status.UNREADABLE, "not a PNG, JPEG, BMP or TIFF image")
    try:
        pixels = decoder(data)
    except (Unmeasurable, ImportError):
        raise
    except Exception as error:  # the decoders raise all manner of types on corrupt input
        raise Unmeasurable(Status.DAMAGED, f"the image is damaged: {error}") from None
    if pixels.ndim == 2 or pixels.shape[2] > 2:
        return pixels
    return pixels[..., 0] if pixels.shape[2] == 1 else pixels.take([0, 0, 0, 1], axis=2)


def is_image(head: bytes) -> bool:
    """Tell whether a file's first bytes are those of a format that `decode` reads."""
    return head[:2] in _DECODERS


def check_size(height: int, width: int) -> None:
    """Refuse an image of no pixels, or of more than `MAX_PIXELS`."""
    if height <= 0 or width <= 0:
        raise Unmeasurable(Status.DAMAGED, f"the image is {width} × {height} pixels")
    if height * width > MAX_PIXELS:
        raise Unmeasurable(
            Status.TOO_LARGE, f"{width} × {height} pixels is past the limit of {MAX_PIXELS:,} pixels"
        )


def _jpeg(data: bytes) -> NDArray[Any]:
    height, width, colours, _ = simplejpeg.decode_jpeg_header(data)
    check_size(height, width)
    return np.asarray(simplejpeg.decode_jpeg(data, "GRAY" if colours == "Gray" else "RGB", strict=True))


def _png(data: bytes) -> NDArray[Any]:
    import imagecodecs

    chunk, width, height = struct.unpack_from(">4sII", data, 12)
    if chunk != b"IHDR":
        raise ValueError("no PNG header")
    check_size(height, width)
    return imagecodecs.png_decode(data)


def _bmp(data: bytes) -> NDArray[Any]:
    start, header, width, height, bits, packing, colours = struct.unpack_from(
        "<10xIIii2xHI12xI", data.ljust(50)
    )
    if header == 40 and not packing and (bits, colours, start) in _PLAIN_BMP:
        import imagecodecs

        check_size(abs(height), width)
        if len(data) >= start + abs(height) * ((width * bits + 31) // 32 * 4):
            return imagecodecs.bmp_decode(data)

    from PIL import BmpImagePlugin

    image = BmpImagePlugin.BmpImageFile(io.BytesIO(data))
    check_size(image.height, image.width)
    return np.array(image.convert("RGB" if image.mode == "P" else "L") if image.mode in "P1" else image)


def _tiff(data: bytes) -> NDArray[Any]:
    import tifffile
    from tifffile import PHOTOMETRIC

    with tifffile.TiffFile(io.BytesIO(data)) as file:
        page = file.pages.first
        check_size(page.imagelength, page.imagewidth)
        if page.is_tiled:
            check_size(page.tilelength, page.tilewidth)
        if page.samplesperpixel > 4 or page.imagedepth > 1 or page.tiledepth > 1:
            raise Unmeasurable(Status.UNREADABLE, "a TIFF of several slices or more than four channels")
        parts = list(zip(page.dataoffsets, page.databytecounts, strict=True))
        if len(parts) < np.prod(page.chunked) or any(not 0 < at < at + n <= len(data) for at, n in parts):
            raise ValueError("part of it is absent")  # tifffile would fill that part with zeros
        pixels = page.asarray(squeeze=False, maxworkers=1)[:, 0]
        pixels = np.moveaxis(pixels[..., 0], 0, 2) if len(pixels) > 1 else pixels[0]
        if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
            shift = 8 if page.colormap.max() > 255 else 0
            return np.asarray((page.colormap.T >> shift).astype(np.uint8)[pixels[..., 0].astype(np.intp)])
    is_jpeg = page.compression in (tifffile.COMPRESSION.JPEG, tifffile.COMPRESSION.OJPEG)
    if pixels.dtype.kind not in "buif" or (page.photometric > PHOTOMETRIC.RGB and not is_jpeg):
        raise Unmeasurable(Status.UNREADABLE, "a TIFF that is neither grey, palette nor RGB")
    if isinstance(page.bitspersample, int) and page.bitspersample < 8:
        pixels = pixels.astype(np.uint8) * np.uint8(255 // (2**page.bitspersample - 1))
    if page.photometric == PHOTOMETRIC.MINISWHITE and pixels.dtype.kind == "u":
        pixels[..., 0] = ~pixels[..., 0]
    return np.ascontiguousarray(pixels)


_DECODERS = {b"\xff\xd8": _jpeg, b"\x89P": _png, b"BM": _bmp, b"II": _tiff, b"MM": _tiff}
