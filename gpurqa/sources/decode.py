"""The bytes of an image file to pixels, by decoders that report damage, and pixels to a PNG file."""

import io
import logging
import re
import struct
import zlib
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np
import simplejpeg
import xxhash

from gpurqa._core.arrays import Flags, Pixels, check_size
from gpurqa._core.errors import Status, Unmeasurable
from gpurqa._core.outputs import SIGNATURE
from gpurqa.sources import tiff

if TYPE_CHECKING:
    from PIL.ImageFile import ImageFile

Value = TypeVar("Value")

_MAGIC = re.compile(rb"\xff\xd8|\x89P|BM|II|MM|GIF8|RIFF....WEBP|P[1-6]\s", re.DOTALL)
_PILLOW_FORMATS = {
    b"BM": ("BmpImagePlugin", "BmpImageFile"),
    b"\xff\xd8": ("JpegImagePlugin", "JpegImageFile"),
    b"\x89P": ("PngImagePlugin", "PngImageFile"),
    b"GI": ("GifImagePlugin", "GifImageFile"),
    b"RI": ("WebPImagePlugin", "WebPImageFile"),
    **{b"P%d" % kind: ("PpmImagePlugin", "PpmImageFile") for kind in range(1, 7)},
}
_JPEG_END = b"\xff\xd9"
_SPARE_BYTES = re.compile(r"(\d+) extraneous bytes before marker 0x(\w\w)")
_PNG_START = 33  # the bytes of a PNG file's signature and header, after which its text may come
_PNG_TEXT_END = 512
_FIGURE_MARK = f"tEXtCreator\0{SIGNATURE}".encode()
_MASK_MARK = b"tEXtComment\0gpurqa: the alpha channel is the object's mask"

# Bits, colours and offset of the BMPs that cameras write. Pillow reads every kind, but is slow to start.
_PLAIN_BMP = ((8, 0, 1078), (8, 256, 1078), (24, 0, 54))

# Without a handler, these libraries' remarks on harmless oddities would go to standard error.
for _library in ("imagecodecs", "tifffile"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


class Image(NamedTuple):
    """An object's picture, with its mask if the file that holds it says what that is."""

    pixels: Pixels
    mask: Flags | None = None

    def pixel_hash(self) -> str:
        """Name the pixels by 64 bits. The letter before them keeps a spreadsheet from seeing a number."""
        pixels = _fewest_channels(self.pixels)
        digest = xxhash.xxh3_64(f"{pixels.shape}{pixels.dtype.char}".encode())
        digest.update(np.ascontiguousarray(pixels).data)
        return "h" + digest.hexdigest()


def _fewest_channels(pixels: Pixels) -> Pixels:
    """Drop an even alpha, and the repeats of grey that is stored as colour, as a conversion may have."""
    if pixels.ndim == 2:
        return pixels
    if pixels.shape[2] in (2, 4) and (pixels[..., -1] == pixels[:1, :1, -1]).all():
        pixels = pixels[..., :-1]
    if pixels.dtype == np.uint8 and pixels.shape[2] == 3 and pixels.flags.carray:
        from gpurqa.sources.channels import copy_if_grey

        grey = np.empty(pixels.shape[:2], np.uint8)
        return grey if copy_if_grey(pixels, grey) else pixels
    return pixels[..., 0] if all((row == row[:, :1]).all() for row in pixels) else pixels


class OwnOutput(Exception):
    """A file among the images is a figure that the package drew, and so is no object."""


def read_image(data: bytes) -> Image:
    """Decode a file, heeding the marks that the package puts in its own PNG files."""
    if data.find(_FIGURE_MARK, _PNG_START, _PNG_TEXT_END) >= 0:
        raise OwnOutput
    pixels = decode(data)
    if data.find(_MASK_MARK, _PNG_START, _PNG_TEXT_END) >= 0 and pixels.shape[2:] == (4,):
        return Image(pixels[..., :3], pixels[..., 3] == np.iinfo(pixels.dtype).max)
    return Image(_fewest_channels(pixels))


def encode_png(image: Image) -> bytes:
    """Encode unsigned integers. A mask goes into the alpha channel, and a mark in the file says so."""
    import imagecodecs

    if image.mask is None:
        return bytes(imagecodecs.png_encode(np.ascontiguousarray(image.pixels), level=3))
    # Some programs drop the pixels whose alpha is 0.
    alpha = np.where(image.mask, np.iinfo(image.pixels.dtype).max, 1).astype(image.pixels.dtype)
    data = encode_png(Image(np.dstack([image.pixels, alpha])))
    chunk = (len(_MASK_MARK) - 4).to_bytes(4) + _MASK_MARK + zlib.crc32(_MASK_MARK).to_bytes(4)
    return data[:_PNG_START] + chunk + data[_PNG_START:]


def encode_tiff(pixels: Pixels) -> bytes:
    """Encode numbers of any type."""
    import imagecodecs

    return bytes(imagecodecs.tiff_encode(np.ascontiguousarray(pixels)))


def decode(data: bytes) -> Pixels:
    """Decode an image file, whose format is told by its content.

    Parameters
    ----------
    data
        The whole file. Of several images in it, the first is decoded.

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
    if not is_image(data):
        raise Unmeasurable(Status.UNREADABLE, "not a PNG, JPEG, TIFF, BMP, GIF, WebP or PGM image")
    return _grey_or_rgb(guarded(_DECODERS[data[:2]], data))


def is_image(head: bytes) -> bool:
    """Tell whether a file's first twelve bytes are those of a format that `decode` reads."""
    return _MAGIC.match(head) is not None


def plain_image(pixels: Pixels) -> Image:
    """Make an image that has no mask, with no more channels than it needs."""
    return Image(_fewest_channels(_grey_or_rgb(pixels)))


def _grey_or_rgb(pixels: Pixels) -> Pixels:
    if pixels.ndim == 2 or pixels.shape[2] > 2:
        return pixels
    return pixels[..., 0] if pixels.shape[2] == 1 else pixels.take([0, 0, 0, 1], axis=2)


def guarded(decoder: Callable[..., Value], *arguments: object) -> Value:
    """Call a decoder. Whatever it raises on corrupt input, which is of all manner of types, is damage."""
    try:
        return decoder(*arguments)
    except (Unmeasurable, ImportError):
        raise
    except Exception as error:
        raise Unmeasurable(Status.DAMAGED, f"the image is damaged: {error}") from None


def _jpeg(data: bytes) -> Pixels:
    try:
        height, width, colours, _ = simplejpeg.decode_jpeg_header(data)
        check_size(height, width)
        return np.asarray(simplejpeg.decode_jpeg(data, "GRAY" if colours == "Gray" else "RGB", strict=True))
    except ValueError as complaint:
        if not _is_only_padded(data, str(complaint)):
            raise
    return _rarer(data)


def _is_only_padded(data: bytes, complaint: str) -> bool:
    """Tell filler from the bytes that are left over when damage ends a JPEG's picture early."""
    end = data.rfind(_JPEG_END)
    if not (match := _SPARE_BYTES.search(complaint)) or end < 0:
        return False
    if bytes.fromhex(match[2]) != _JPEG_END[1:]:
        return not re.fullmatch("d[0-7]", match[2])  # Those mark restarts within the picture.
    spare = data[:end].rstrip(b"\xff")[-int(match[1]) - 1 :]
    return len(set(spare)) == 1 or not spare[1:].strip(b"\0") or (len(spare) > 4 and spare.isascii())


def open_with_pillow(data: bytes) -> "ImageFile":
    """Open a file of one of the rarer formats. The limit on pixels is ours, and not Pillow's."""
    plugin, kind = _PILLOW_FORMATS[data[:2]]
    image: ImageFile = getattr(import_module(f"PIL.{plugin}"), kind)(io.BytesIO(data))
    return image


def from_pillow(image: "ImageFile", frame: int = 0) -> Pixels:
    """Decode one frame of an opened file."""
    check_size(image.height, image.width)
    image.seek(frame)
    if image.mode in ("P", "PA", "CMYK", "1"):
        return np.array(
            image.convert("L" if image.mode == "1" else "RGBA" if image.has_transparency_data else "RGB")
        )
    return np.array(image, np.uint16) if image.mode.startswith("I") else np.array(image)


def _rarer(data: bytes) -> Pixels:
    return from_pillow(open_with_pillow(data))


def _png(data: bytes) -> Pixels:
    import imagecodecs

    chunk, width, height = struct.unpack_from(">4sII", data, 12)
    if chunk != b"IHDR":
        raise ValueError("no PNG header")
    check_size(height, width)
    return imagecodecs.png_decode(data)


def _bmp(data: bytes) -> Pixels:
    start, header, width, height, bits, packing, colours = struct.unpack_from(
        "<10xIIii2xHI12xI", data.ljust(50)
    )
    if header == 40 and not packing and (bits, colours, start) in _PLAIN_BMP:
        import imagecodecs

        check_size(abs(height), width)
        if len(data) >= start + abs(height) * ((width * bits + 31) // 32 * 4):
            return imagecodecs.bmp_decode(data)

    return _rarer(data)


_DECODERS = dict.fromkeys(_PILLOW_FORMATS, _rarer) | dict.fromkeys(tiff.MAGIC, tiff.decode_first)
_DECODERS |= {b"\xff\xd8": _jpeg, b"\x89P": _png, b"BM": _bmp}
