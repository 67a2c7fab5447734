"""Disks and systems other than a Linux machine's own."""

import errno
import os
import stat
from pathlib import Path

import locket
import pytest

from gpurqa import GpurqaError
from tests.pipeline.conftest import assert_same, extract, picture


def refuse(number):
    raise OSError(number, os.strerror(number))


def test_a_share_that_cannot_flush_folders_takes_a_table(out, monkeypatch):
    monkeypatch.setattr(
        os, "fsync", lambda file: stat.S_ISDIR(os.fstat(file).st_mode) and refuse(errno.EINVAL)
    )
    assert_same(out, extract([picture(0)], output=out))


def test_a_disk_without_locks_is_named(out, monkeypatch):
    monkeypatch.setattr(locket, "_lock_file_non_blocking", lambda _: refuse(errno.ENOSYS))
    with pytest.raises(GpurqaError, match=r"out\.parquet cannot be locked"):
        extract([picture(0)], output=out)


def test_a_folder_that_only_the_finder_has_touched_is_empty(out):
    out.mkdir()
    (out / ".DS_Store").write_bytes(b"\0")
    assert_same(out, extract([picture(0)], output=out))


def test_a_csv_that_is_open_elsewhere_is_refused_before_any_work(tmp_path, monkeypatch):
    path, opened = tmp_path / "out.csv", Path.open
    extract([picture(0)], output=path)

    def held_by_excel(file, mode="r", *arguments, **options):
        return (
            refuse(errno.EACCES)
            if file == path and "+" in mode
            else opened(file, mode, *arguments, **options)
        )

    monkeypatch.setattr(Path, "open", held_by_excel)
    with pytest.raises(GpurqaError, match="open in another program"):
        extract([picture(0)], output=path, overwrite=True, progress=pytest.fail)
