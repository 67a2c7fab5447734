"""Every image gets a row, or is counted as passed over."""

import io
import struct
import zipfile
import zlib

import cv2
import inflate64
import numpy as np
import pytest
import tifffile
from PIL import Image

import gpurqa
from gpurqa._core.errors import Status
from gpurqa.sources import Listing, PixelReader
from tests.export.cruises import organism
from tests.sources.making import encoded, flat, rows, write, zipped

ORGANISMS = [organism(np.random.default_rng(seed)) for seed in range(5)]
LARGE = cv2.resize(ORGANISMS[0], (128, 160))
THUMBNAIL = cv2.resize(LARGE, (32, 40), interpolation=cv2.INTER_AREA)


def stack(*pages, **options):
    file = io.BytesIO()
    with tifffile.TiffWriter(file, **options) as writer:
        for pixels, tags in pages:
            writer.write(pixels, metadata=None, **tags)
    return file.getvalue()


def animation(kind, **options):
    first, *others = map(Image.fromarray, ORGANISMS)
    return encoded(first, kind, save_all=True, append_images=others, **options)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.tif", animation("TIFF", compression="tiff_lzw")),
        ("a.TIFF", stack(*((each, {}) for each in ORGANISMS), bigtiff=True)),
        ("a.gif", animation("GIF")),
        ("a.webp", animation("WEBP", lossless=True)),
    ],
    ids=["tiff", "bigtiff", "gif", "webp"],
)
def test_each_page_is_an_object(tmp_path, name, data):
    table = gpurqa.extract(write(tmp_path, {f"egg/{name}": data}), features="standard")
    assert table["id"].tolist() == [f"egg/{name}", *(f"egg/{name}#{page}" for page in range(2, 6))]
    assert set(table["label"]) == {"egg"}
    with PixelReader() as reader:
        for row, expected in zip(table.itertuples(), ORGANISMS, strict=True):
            np.testing.assert_array_equal(
                reader.read(row.source, row.id, row.locator, row.pixel_hash).pixels, expected
            )


@pytest.mark.parametrize(
    "pages",
    [
        [(THUMBNAIL, {"subfiletype": 1}), (LARGE, {})],
        [(THUMBNAIL, {}), (LARGE, {"compression": "lzw"})],
        [(LARGE, {}), (THUMBNAIL, {})],
        [(THUMBNAIL, {"subfiletype": 1, "subifds": 1}), (LARGE, {})],
    ],
)
def test_a_thumbnail_is_no_object(tmp_path, pages):
    [row] = rows(write(tmp_path, {"a.tif": stack(*pages)}))
    np.testing.assert_array_equal(row.pixels, LARGE)


def test_a_small_object_is_no_thumbnail_and_a_channel_is_no_object(tmp_path):
    write(tmp_path, {"a.tif": stack((cv2.resize(ORGANISMS[3], (32, 40)), {}), (LARGE, {}))})
    tifffile.imwrite(tmp_path / "b.tif", np.array(ORGANISMS[:2]), imagej=True, metadata={"axes": "CYX"})
    assert [row.id for row in rows(tmp_path)] == ["a.tif", "a.tif#2", "b.tif"]


def test_a_stack_that_is_cut_short_says_so(tmp_path):
    data = stack(*((each, {}) for each in ORGANISMS))
    for kept in (0.3, 0.5, 0.7):
        found = rows(write(tmp_path, {"a.tif": data[: int(kept * len(data))]}))
        assert (found[0].status, found[-1].status) == (Status.OK, Status.DAMAGED)


def test_other_formats_are_read_or_counted(source):
    kinds = {"pgm": "PPM", "gif": "GIF", "webp": "WEBP", "jfif": "JPEG"}
    unread = dict.fromkeys(["more.tar", "b.heic", "c.HEIC", "IMG0001", "notes.txt", "volumes.csv"], b"x")
    listing = Listing(
        path := source({f"a.{suffix}": flat(9, kind) for suffix, kind in kinds.items()} | unread)
    )
    assert [row.status for row in rows(path)] == [Status.OK] * 4
    assert list(listing) and listing.findings.passed_over == {
        ".tar files, which are not read": 1,
        ".heic files, which are not read": 2,
        "files with no extension, which are not read": 1,
    }


def test_a_zip_in_deflate64(tmp_path):
    image = encoded(np.tile(LARGE, (3, 3)), "BMP")
    deflater = inflate64.Deflater()
    packed = deflater.deflate(image) + deflater.flush()
    data = bytearray(zipped({"a.bmp": packed}, zipfile.ZIP_STORED))
    for method_at in (8, data.rindex(b"PK\1\2") + 10):
        struct.pack_into("<H4xIII", data, method_at, 9, zlib.crc32(image), len(packed), len(image))
    [row] = rows(write(tmp_path, {"a.zip": bytes(data)}))
    np.testing.assert_array_equal(row.pixels, np.tile(LARGE, (3, 3)))
    data[100:140] = bytes(range(40))
    assert rows(write(tmp_path, {"a.zip": bytes(data)}))[0].status == Status.READ_ERROR
