import errno
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from gpurqa._core.errors import GpurqaError, Status, Unmeasurable
from gpurqa.sources import shards, zips
from gpurqa.sources.listing import Listing
from tests.sources.making import NEW_BIN, flat, ifcb_bin, prints, rows, tsv, write, zipped

posix = pytest.mark.skipif(sys.platform != "linux", reason="needs links and arbitrary bytes in names")


def test_ids_labels_and_order(source):
    junk = dict.fromkeys(["a/._1.png", "__MACOSX/a/1.png", ".git/1.png", "a/Thumbs.db", "notes.txt"], flat())
    files = {"b/c/3.TIF": flat(3, "TIFF"), "a/2.jpg": flat(2, "BMP"), "a/1.png": flat(1), "top.png": flat(0)}
    found = [
        (row.id.removeprefix(source.prefix), row.label, row.pixels[0, 0])
        for row in rows(source(files | junk))
    ]
    assert found == [("top.png", None, 0), ("a/1.png", "a", 1), ("a/2.jpg", "a", 2), ("b/c/3.TIF", "c", 3)]


def test_a_wrapping_folder_is_no_class(tmp_path):
    write(tmp_path, {"a.zip": zipped({"set/x.png": flat(), "set/egg/y.png": flat()})})
    assert [row.label for row in rows(tmp_path / "a.zip")] == [None, "egg"]


def test_spellings_of_a_path_are_one_source(tmp_path, monkeypatch):
    write(tmp_path, {"d/a/1.png": flat()})
    monkeypatch.chdir(tmp_path)
    assert prints("d") == prints("./d/") == prints(tmp_path / "d/a/..") == prints(["d", "d/", "d/a/1.png"])
    [unit] = Listing("d")
    monkeypatch.chdir("d")
    assert [item.load().pixels.shape for item in unit.items()] == [(4, 6)]


def test_loose_files_keep_their_order(tmp_path, caplog):
    write(
        tmp_path, {"b.png": flat(1), "a.png": flat(2), "bare": flat(3), "other.png": flat(), "notes.md": "x"}
    )
    found = rows([tmp_path / name for name in ("b.png", "notes.md", "a.png", "b.png", "bare")])
    assert [(row.id, row.label, row.pixels[0, 0]) for row in found] == [
        ("b.png", None, 1),
        ("a.png", None, 2),
        ("bare", None, 3),
    ]
    assert "notes.md" in caplog.text


@pytest.mark.parametrize("bad", ["absent", "empty", "empty.zip", "broken.zip"])
def test_a_bad_path_is_refused_before_any_work(tmp_path, bad):
    write(tmp_path, {"good/1.png": flat(), "empty/x.txt": "", "empty.zip": zipped({}), "broken.zip": "PK"})
    with pytest.raises(GpurqaError, match=bad):
        list(Listing([tmp_path / "good", tmp_path / bad]))


@pytest.mark.parametrize(
    "given", ["", [], 3, [np.zeros(3)], [np.zeros((2, 2)), "a.png"], [np.zeros((2, 2, 7))]]
)
def test_other_things_are_refused(given):
    with pytest.raises(GpurqaError):
        list(Listing(given))


def test_arrays():
    image = np.arange(30).reshape(5, 6)
    assert [row.id for row in rows(image)] == [row.id for row in rows(np.zeros((5, 6, 3)))] == ["0"]
    assert [row.id for row in rows(np.zeros((2, 5, 6)))] == ["0", "1"]
    assert [row.id for row in rows(image for _ in range(5000))] == list(map(str, range(5000)))
    assert [row.status for row in rows([image, image[:0]])] == [Status.OK, Status.DAMAGED]
    assert prints([image]) == prints([image.copy()]) != prints([image + 1])


@posix
def test_links_and_undecodable_names(tmp_path):
    write(tmp_path, {"d/a/1.png": flat(), "out/2.png": flat(), os.fsdecode(b"d/\xe9/\xff.png"): flat()})
    for link, target in {
        "d/a/up": "d",
        "d/again": "d/a",
        "d/b": "out",
        "out/self": "out",
        "d/x.png": "no",
    }.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    (tmp_path / "d/loop").symlink_to("loop")
    os.mkfifo(tmp_path / "d/pipe.png")
    assert [(row.id, row.label, row.status) for row in rows(tmp_path / "d")] == [
        ("x.png", None, Status.MISSING),
        ("a/1.png", "a", Status.OK),
        ("b/2.png", "b", Status.OK),
        ("\\xe9/\\xff.png", "\\xe9", Status.OK),
    ]


def test_a_dropped_disk_is_a_read_error(source):
    files = {"1.png": flat(), "e/ecotaxa.tsv": tsv("object_id|img_file_name", "x|x.png"), "e/x.png": flat()}
    path = source(files | ifcb_bin(NEW_BIN, [(1, 0, 0, 3, 3, 9)]))
    units = list(Listing(path))
    path.rename(path.with_name("gone"))
    zips._expand.cache_clear()  # as in a new worker
    for unit in units:
        with pytest.raises(Unmeasurable) as caught:
            [item.load() for item in unit.items()]
        assert caught.value.status is Status.READ_ERROR
    assert len(units) == 3


def test_a_folder_that_cannot_be_listed_is_an_error(tmp_path, monkeypatch):
    def scandir(path, real=os.scandir):
        if Path(path).name == "locked":
            raise OSError(errno.EIO, "Input/output error", str(path))
        return real(path)

    write(tmp_path, {"1.png": flat(), "locked/2.png": flat()})
    with monkeypatch.context() as patch, pytest.raises(GpurqaError, match="locked: Input/output"):
        patch.setattr(os, "scandir", scandir)
        rows(tmp_path)


def test_one_file_changes_few_units(tmp_path):
    def listed(files):
        return list(Listing(write(tmp_path, {"a.zip": zipped(files, 0)}) / "a.zip"))

    files = {f"class{number // 3}/{number:06}.png": b"x" for number in range(30_000)}
    units = listed(files)
    assert 10 <= len(units) <= 22
    assert sum(unit.count for unit in units) == len(files)
    before = {unit.fingerprint for unit in units}
    for changed in (
        {"class1/new.png": b"x"} | files,
        dict(list(files.items())[1:]),
        files | {"class7/000021.png": b"y"},
    ):
        assert 1 <= len({unit.fingerprint for unit in listed(changed)} - before) <= 2


def test_units_of_large_files_are_bounded():
    cuts = [0, *shards.Cutter().cuts(map(str, range(1000)), [2**20] * 1000)]
    assert len(cuts) > 20
    assert np.diff(cuts).max() * 2**20 <= 2 * shards.SHARD_BYTES


def test_a_touched_file_changes_its_fingerprint(tmp_path):
    before = prints(write(tmp_path, {"1.png": flat()}))
    os.utime(tmp_path / "1.png", ns=(1, 1))
    assert prints(tmp_path) != before


def test_plain_images_need_no_pandas(tmp_path):
    code = (
        "import sys; from gpurqa.sources.listing import Listing;"
        "[item.load() for unit in Listing(sys.argv[1]) for item in unit.items()];"
        "assert not {'pandas', 'scipy', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, write(tmp_path, {"1.png": flat()})], check=True)
