"""The bytes of an image file to pixels, by decoders that report damage, and pixels to a PNG file."""

import hashlib
import io
import logging
import struct
import zlib
from typing import NamedTuple

import cv2
import numpy as np
import simplejpeg

from gpurqa._core.arrays import MAX_PIXELS, Flags, Pixels
from gpurqa._core.errors import Status, Unmeasurable
from gpurqa._core.outputs import SIGNATURE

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
        digest = hashlib.sha256(f"{pixels.shape}{pixels.dtype.char}".encode())
        digest.update(np.ascontiguousarray(pixels).data)
        return "h" + digest.hexdigest()[:16]


def _fewest_channels(pixels: Pixels) -> Pixels:
    """Drop an even alpha, and the repeats of grey that is stored as colour, as a conversion may have."""
    if pixels.ndim == 2:
        return pixels
    if pixels.shape[2] in (2, 4) and (pixels[..., -1] == pixels[:1, :1, -1]).all():
        pixels = pixels[..., :-1]
    if pixels.size and len(set(pixels[len(pixels) // 2, pixels.shape[1] // 2].tolist())) > 1:
        return pixels  # One pixel rules out most colour images.
    # OpenCV is many times as fast at this, and does not take every type.
    first, *others = (
        cv2.split(pixels) if pixels.dtype == np.uint8 and pixels.size else np.moveaxis(pixels, 2, 0)
    )
    grey = first.tobytes()
    return first if all(each.tobytes() == grey for each in others) else pixels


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


def decode(data: bytes) -> Pixels:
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


def _jpeg(data: bytes) -> Pixels:
    height, width, colours, _ = simplejpeg.decode_jpeg_header(data)
    check_size(height, width)
    return np.asarray(simplejpeg.decode_jpeg(data, "GRAY" if colours == "Gray" else "RGB", strict=True))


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

    from PIL import BmpImagePlugin

    image = BmpImagePlugin.BmpImageFile(io.BytesIO(data))
    check_size(image.height, image.width)
    return np.array(image.convert("RGB" if image.mode == "P" else "L") if image.mode in "P1" else image)


def _tiff(data: bytes) -> Pixels:
    import imagecodecs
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
        is_plain = page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB) and page.bitspersample == 8
        if is_plain and page.compression == tifffile.COMPRESSION.LZW and page.axes in ("YX", "YXS"):
            return imagecodecs.tiff_decode(data)  # libtiff is twice as fast on these, which FlowCams write.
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
