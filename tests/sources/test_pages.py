"""Every image gets a row, or is counted as passed over."""

import io
import struct
import zipfile
import zlib

import cv2
import imagecodecs
import inflate64
import numpy as np
import pytest
import tifffile
from PIL import Image

import gpurqa
from gpurqa._core.errors import Status
from gpurqa.sources import Listing, PixelReader, pages
from tests.export.cruises import organism
from tests.sources.making import encoded, flat, rows, write, zipped

ORGANISMS = [organism(np.random.default_rng(seed)) for seed in range(5)]
LARGE = cv2.resize(ORGANISMS[0], (128, 160))
THUMBNAIL = cv2.resize(LARGE, (32, 40), interpolation=cv2.INTER_AREA)


def stack(*images, **options):
    file = io.BytesIO()
    with tifffile.TiffWriter(file, **options) as writer:
        for pixels, tags in images:
            writer.write(pixels, metadata=None, **tags)
    return file.getvalue()


def one_directory(planes=ORGANISMS, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, np.array(planes), truncate=True, **options)
    with tifffile.TiffFile(io.BytesIO(file.getvalue())) as written:
        assert len(written.pages) == 1
    return file.getvalue()


def imagej(planes=ORGANISMS, axes="TYX", **options):
    return one_directory(planes, imagej=True, metadata={"axes": axes}, **options)


def animation(kind, frames=ORGANISMS, **options):
    first, *others = map(Image.fromarray, frames)
    return encoded(first, kind, save_all=True, append_images=others, **options)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.tif", animation("TIFF", compression="tiff_lzw")),
        ("a.TIFF", stack(*((each, {}) for each in ORGANISMS), bigtiff=True)),
        ("a.gif", animation("GIF")),
        ("a.webp", animation("WEBP", lossless=True)),
        ("a.png", animation("PNG")),
        ("a.apng", animation("PNG", default_image=True)),
        ("a.tif", imagej(byteorder=">")),
        ("a.tif", one_directory()),
    ],
    ids=["tiff", "bigtiff", "gif", "webp", "png", "png with a cover", "imagej", "tifffile"],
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
    "images",
    [
        [(THUMBNAIL, {"subfiletype": 1}), (LARGE, {})],
        [(THUMBNAIL, {}), (LARGE, {"compression": "lzw"})],
        [(LARGE, {}), (THUMBNAIL, {})],
        [(THUMBNAIL, {"subfiletype": 1, "subifds": 1}), (LARGE, {})],
    ],
)
def test_a_thumbnail_is_no_object(tmp_path, images):
    [row] = rows(write(tmp_path, {"a.tif": stack(*images)}))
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


@pytest.mark.parametrize(
    ("name", "data"), [("a.png", animation("PNG")), ("a.tif", imagej())], ids=["png", "tif"]
)
def test_frames_and_planes_that_are_cut_off_have_a_row(tmp_path, name, data):
    for kept in (0.3, 0.5, 0.7):
        found = rows(write(tmp_path, {name: data[: int(kept * len(data))]}))
        assert (found[0].status, found[-1].status) == (Status.OK, Status.DAMAGED)


def test_planes_that_are_channels_or_were_left_behind_are_no_objects(tmp_path):
    channels = imagej(np.reshape(ORGANISMS[:4], (2, 2, *ORGANISMS[0].shape)), "TCYX")
    saved_alone = stack((ORGANISMS[0], {"description": "ImageJ=1.54f\nimages=5\nslices=5\n"}))
    found = rows(write(tmp_path, {"a.tif": channels, "b.tif": saved_alone}))
    assert [row.id for row in found] == ["a.tif", "a.tif#2", "b.tif"]
    np.testing.assert_array_equal(found[1].pixels, ORGANISMS[2])


NOISE = np.random.default_rng(0).integers(2**16, size=(3, 200, 200), dtype=np.uint16)


@pytest.mark.parametrize("frames", [False, True])
def test_large_files_of_several_images(source, frames):
    late = animation("PNG", NOISE, icc_profile=NOISE[0].tobytes())  # Its head does not say what it is.
    files = {"a.png": animation("PNG", NOISE), "b.png": late, "c.tif": imagej(NOISE, byteorder=">")}
    path, found = source(files), []
    listing = Listing(path, frames=lambda name: None) if frames else Listing(path)
    with PixelReader() as reader:
        for shard in listing:
            for item in shard.items():
                found.append((item.id.removeprefix("inner.zip/"), image := item.load()))
                if frames:
                    again = reader.read_frame(shard.source, item.id)
                else:
                    again = reader.read(shard.source, item.id, item.locator, image.pixel_hash()).pixels
                np.testing.assert_array_equal(again, image.pixels)
    assert [name for name, _ in found] == [name + page for name in files for page in ("", "#2", "#3")]
    np.testing.assert_array_equal([image.pixels for _, image in found], [*NOISE] * 3)


def test_frames_are_never_read_at_less_than_their_depth(tmp_path):
    found = rows(write(tmp_path, {"a.png": imagecodecs.apng_encode(NOISE.reshape(2, 100, 200, 3))}))
    assert [row.status for row in found] == [Status.OK, Status.UNREADABLE]


def test_a_large_still_png_is_listed_without_being_read(source, monkeypatch):
    path = source({"a.png": encoded(NOISE[0], "PNG")})
    monkeypatch.delattr(pages, "page_loaders")
    for listing in (Listing(path), Listing(path, frames=lambda name: None)):
        assert sum(1 for shard in listing for _ in shard.items()) == 1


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
