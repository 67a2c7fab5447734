import io
import struct

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from gpurqa._core.errors import Status, Unmeasurable
from gpurqa.sources.decode import decode, read_image
from tests.sources.making import encoded

RGBA = np.random.default_rng(0).integers(0, 256, (37, 45, 4), np.uint8)
RGB, GREY = RGBA[..., :3].copy(), RGBA[..., 0].copy()


def status(data):
    with pytest.raises(Unmeasurable) as caught:
        decode(data)
    return caught.value.status


def tiff(pixels, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, pixels, **options)
    return file.getvalue()


@pytest.mark.parametrize("kind", ["PNG", "BMP", "TIFF"])
def test_grey_colour_palette_and_one_bit(kind):
    np.testing.assert_array_equal(decode(encoded(GREY, kind)), GREY, strict=True)
    np.testing.assert_array_equal(decode(encoded(RGB, kind)), RGB, strict=True)
    palette = Image.fromarray(RGB).quantize(13)
    np.testing.assert_array_equal(
        decode(encoded(palette, kind)), np.array(palette.convert("RGB")), strict=True
    )
    np.testing.assert_array_equal(decode(encoded(GREY > 99, kind)), np.uint8(255) * (GREY > 99), strict=True)


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_alpha_and_sixteen_bits(kind):
    np.testing.assert_array_equal(decode(encoded(RGBA, kind)), RGBA)
    np.testing.assert_array_equal(decode(encoded(RGBA[..., 2:].copy(), kind)), RGBA[..., [2, 2, 2, 3]])
    for deep in (GREY * np.uint16(13), RGB * np.uint16(251)):
        data = cv2.imencode(f".{kind.lower()}", deep if deep.ndim == 2 else deep[..., ::-1])[1].tobytes()
        np.testing.assert_array_equal(decode(data), deep, strict=True)


def test_bmp_with_a_full_palette_or_stored_from_the_top():
    palette = Image.fromarray(GREY).convert("P")
    palette.putpalette(RGB.tobytes()[:768])
    np.testing.assert_array_equal(decode(encoded(palette, "BMP")), np.array(palette.convert("RGB")))
    for pixels in (GREY, RGB):
        data = bytearray(encoded(pixels, "BMP"))
        struct.pack_into("<i", data, 22, -len(pixels))
        np.testing.assert_array_equal(decode(bytes(data)), pixels[::-1])


def test_tiff_layouts():
    real = GREY / np.float32(7)
    np.testing.assert_array_equal(decode(tiff(real, byteorder=">")), real, strict=True)
    np.testing.assert_array_equal(decode(tiff(GREY, photometric="miniswhite")), 255 - GREY)
    np.testing.assert_array_equal(decode(tiff(GREY, tile=(16, 16), compression="lzw", bigtiff=True)), GREY)
    planes = tiff(np.moveaxis(RGB, 2, 0), photometric="rgb", planarconfig="separate")
    np.testing.assert_array_equal(decode(planes), RGB)
    assert status(tiff(RGBA, photometric="separated")) is Status.UNREADABLE


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("pixels", [GREY, RGB])
def test_jpeg_is_what_pillow_gives(pixels, progressive):
    data = encoded(pixels, "JPEG", progressive=progressive)
    np.testing.assert_allclose(decode(data), np.array(Image.open(io.BytesIO(data)), int), atol=2)


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "BMP", "TIFF", "GIF", "WEBP", "PPM"])
@pytest.mark.parametrize("kept", [0.02, 0.5, 0.97])
def test_truncated_files_are_damaged_and_silent(kind, kept, capfd):
    data = encoded(RGB, kind)
    assert status(data[: int(len(data) * kept)]) is Status.DAMAGED
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
def test_a_hole_in_the_middle_is_damage(kind, capfd):
    data = encoded(RGB, kind)
    assert status(data[:1000] + data[1200:]) is Status.DAMAGED
    assert capfd.readouterr() == ("", "")


def test_the_limit_is_checked_from_the_header():
    def patched(data, at, layout):
        data = bytearray(data)
        struct.pack_into(layout, data, at, 10_001, 10_000)
        return bytes(data)

    jpeg = encoded(GREY, "JPEG")
    assert status(patched(jpeg, jpeg.index(b"\xff\xc0") + 5, ">HH")) is Status.TOO_LARGE
    assert status(patched(encoded(GREY), 16, ">II")) is Status.TOO_LARGE
    assert status(patched(encoded(GREY, "BMP"), 18, "<II")) is Status.TOO_LARGE
    file = io.BytesIO(tiff(GREY))
    with tifffile.TiffFile(file) as opened:
        opened.pages.first.tags["ImageWidth"].overwrite(3_000_000)
    assert status(file.getvalue()) is Status.TOO_LARGE


@pytest.mark.parametrize("data", [b"", b"hello", b"P1x", b"RIFF\0\0\0\0AVI "])
def test_other_content_is_unreadable(data):
    assert status(data) is Status.UNREADABLE


def test_rarer_formats():
    np.testing.assert_array_equal(decode(encoded(GREY, "PPM")), GREY, strict=True)
    np.testing.assert_array_equal(decode(encoded(RGB, "PPM")), RGB, strict=True)
    deep = GREY * np.uint16(251)
    np.testing.assert_array_equal(decode(cv2.imencode(".pgm", deep)[1].tobytes()), deep, strict=True)
    np.testing.assert_array_equal(decode(encoded(RGB, "WEBP", lossless=True)), RGB, strict=True)
    np.testing.assert_array_equal(read_image(encoded(GREY, "GIF")).pixels, GREY, strict=True)


@pytest.mark.parametrize(
    "padding", [b"\0", b"\0" * 3, b"\0" * 9, b"\0" * 500, b"\xff" * 9, b"U" * 40, b"CAMERA 12345678 END"]
)
@pytest.mark.parametrize("progressive", [False, True])
def test_padding_in_a_jpeg_is_no_damage(padding, progressive, capfd):
    data = encoded(RGB, "JPEG", progressive=progressive)
    for at in (len(data) - 2, len(data), data.index(b"\xff\xdb")):
        np.testing.assert_array_equal(decode(data[:at] + padding + data[at:]), decode(data))
    assert capfd.readouterr() == ("", "")


def test_a_jpeg_whose_picture_ends_early_is_still_damaged():
    data = encoded(RGB, "JPEG")
    assert status(data[:1000] + data[900:]) is Status.DAMAGED
