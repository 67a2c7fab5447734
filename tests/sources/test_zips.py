import struct
import zipfile

import pytest

from gpurqa._core.errors import GpurqaError, Status
from tests.sources.making import flat, rows, write, zipped


@pytest.fixture
def read(tmp_path):
    return lambda data: rows(write(tmp_path, {"a.zip": bytes(data)}) / "a.zip")


def patched(data, at, layout, value):
    """Change a field of the first member's record in the directory."""
    data = bytearray(data)
    struct.pack_into(layout, data, data.index(b"PK\1\2") + at, value)
    return data


@pytest.mark.parametrize(
    "method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA]
)
def test_methods_and_checksums(read, method):
    data = zipped({"1.png": flat(1), "in.zip": zipped({"2.png": flat(2)}, method)}, method)
    assert {row.id: row.pixels[0, 0] for row in read(data)} == {"1.png": 1, "in.zip/2.png": 2}
    data = patched(zipped({"1.png": flat(1), "2.png": flat(2)}, method), 16, "<I", 7)
    assert [row.status for row in read(data)] == [Status.READ_ERROR, Status.OK]


def test_zip64_and_a_prefix(read, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    monkeypatch.setattr(zipfile, "ZIP_FILECOUNT_LIMIT", 1)
    data = zipped({"1.png": flat(1), "2.png": flat(2)})
    assert b"PK\6\6" in data
    assert [row.pixels[0, 0] for row in read(data) + read(b"#!/bin/sh\n" + data)] == [1, 2, 1, 2]


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_repeated_and_foreign_names(read):
    names = ["c/a.png", "c/a.png", "c/a (2).png", "./c//a.png", "d\\b.png", "e/#.png", "f/##.png"]
    data = zipped([(name, flat(value)) for value, name in enumerate(names)])
    data = data.replace(b"/##.", "/é.".encode()).replace(b"/#.", "/é.".encode("cp437"))
    assert {row.id: row.pixels[0, 0] for row in read(data)} == {
        "c/a.png": 0,
        "c/a (3).png": 1,
        "c/a (2).png": 2,
        "c/a (4).png": 3,
        "d/b.png": 4,
        "e/é.png": 5,
        "f/é.png": 6,
    }


@pytest.mark.parametrize("name", ["../x.png", "a/../../x.png", "/x.png", "C:/x.png", "..\\x.png"])
def test_paths_that_lead_out_are_refused(read, name):
    with pytest.raises(GpurqaError, match="leads out"):
        read(zipped({"fine.png": flat(), name: flat()}))


def test_limits(read):
    data = zipped({"1.png": flat(), "2.png": flat()})
    with pytest.raises(GpurqaError, match="encrypted"):
        read(patched(data, 8, "<H", 1))
    with pytest.raises(GpurqaError, match="expands"):
        read(patched(data, 24, "<I", 2**31))
    with pytest.raises(GpurqaError, match="expands"):
        read(zipped({"in.zip": bytes(patched(data, 24, "<I", 2**31))}))
    with pytest.raises(GpurqaError, match="overlap"):
        read(patched(data, 20, "<I", 200))
    assert read(patched(data, 24, "<I", 2**29 + 1))[0].status is Status.TOO_LARGE
    assert read(patched(data, 24, "<I", 5))[0].status is Status.READ_ERROR
    assert read(patched(data, 10, "<H", 98))[0].status is Status.UNREADABLE
    data = zipped({"b.zip": zipped({"c.zip": data})})
    assert len(read(data)) == 2
    with pytest.raises(GpurqaError, match="nested"):
        read(zipped({"d.zip": data}))


def test_a_damaged_zip_in_a_cruise_is_a_named_row(tmp_path, caplog):
    data = zipped({"egg/1.png": flat()})
    found = rows(write(tmp_path, {"day1/cut.zip": data[:-30], "day2/whole.zip": data}))
    assert [(row.id, row.label, row.status) for row in found] == [
        ("day1/cut.zip", None, Status.DAMAGED),
        ("day2/whole.zip/egg/1.png", "egg", Status.OK),
    ]
    assert "day1/cut.zip" in caplog.text


def test_a_directory_of_several_blocks(read):
    names = [f"{number:03}{'x' * 30_000}.png" for number in range(300)]
    assert [row.id for row in read(zipped(dict.fromkeys(names, b""), 0))] == names
