"""Reading a zip's members in place.

`zipfile` spends longer opening a member than a small JPEG takes to decode, and wants the whole central
directory in every process. So `zip_index` parses the directory once, and members are read by offset.
"""

from __future__ import annotations

import bz2
import io
import lzma
import os
import struct
import tempfile
import threading
import weakref
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import IO, Any

from gpurqa._core.errors import Status, Unmeasurable
from gpurqa.sources.stores import (
    SIZE,
    Reader,
    Store,
    check_file,
    read_error,
)

MAX_NESTING = 3
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_LOCAL = struct.Struct("<4s22xHH")


@dataclass(frozen=True, slots=True)
class Zip(Store):
    """An archive, as a file of another store. Its members' facts: size, CRC, offset, packed size, method."""

    parent: Store
    path: str
    facts: tuple[int, ...]

    def reader(self) -> closing[ZipReader]:
        return closing(ZipReader(self))


def damaged(reason: object) -> Unmeasurable:
    """Give the fault of a corrupt archive."""
    return Unmeasurable(Status.DAMAGED, f"the zip is damaged: {reason}")


def _mismatch(reason: object) -> Unmeasurable:
    """Give the fault of a member whose bytes are not what the directory says.

    Fingerprints come from the directory, so a sound copy of the archive would not change them. As a read
    error, the member is tried again by the next run.
    """
    return Unmeasurable(Status.READ_ERROR, str(damaged(reason)))


class ZipReader(Reader):
    """Reads members by their offsets, and checks their CRCs."""

    def __init__(self, archive: Zip) -> None:
        self._archive = archive
        self._opened = ExitStack()
        self._file: IO[bytes] | None = None

    def close(self) -> None:
        self._opened.close()

    @property
    def file(self) -> IO[bytes]:
        """The archive itself."""
        if self._file is None:
            parent = self._opened.enter_context(self._archive.parent.reader())
            self._file = self._opened.enter_context(parent.open(self._archive.path, self._archive.facts))
        return self._file

    def read(self, path: str, facts: Sequence[int]) -> bytes:
        size, crc, _, packed, method = facts
        check_file(path, max(size, packed) if size >= 0 else size)
        if method not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            with self.open(path, facts) as member:
                return member.read()
        try:
            self.seek_member(facts)
            data = self.file.read(packed)
            if method == zipfile.ZIP_DEFLATED:
                data = zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, size + 1)
        except OSError as error:
            raise read_error(error) from None
        except zlib.error as error:
            raise _mismatch(error) from None
        if len(data) != size or zlib.crc32(data) != crc:
            raise _mismatch("a file fails its checksum")
        return data

    @contextmanager
    def open(self, path: str, facts: Sequence[int]) -> Iterator[IO[bytes]]:
        check_file(path, facts[SIZE], float("inf"))
        try:
            if facts[-1] == zipfile.ZIP_STORED and path.lower().endswith(".zip"):  # its members have CRCs
                window = _Window(self.file, self.seek_member(facts), facts[SIZE])
            else:
                window = _Window(_expand(self._archive, tuple(facts), os.getpid()), 0, facts[SIZE])
            yield io.BufferedReader(window)
        except OSError as error:
            raise read_error(error) from None

    def seek_member(self, facts: Sequence[int]) -> int:
        """Go to the start of a member's packed bytes."""
        file = self.file
        file.seek(facts[2])
        header = file.read(_LOCAL.size)
        if len(header) < _LOCAL.size or header[:4] != b"PK\3\4":
            raise _mismatch("a file is not where its directory says")
        _, name, extra = _LOCAL.unpack(header)
        return file.seek(name + extra, os.SEEK_CUR)


class _Window(io.RawIOBase):
    """A stretch of a file that others may be reading too, with a position of its own."""

    def __init__(self, file: IO[bytes] | _Window, start: int, size: int) -> None:
        self._file, self._start, self._size = file, start, size
        self._lock: threading.RLock = file._lock if isinstance(file, _Window) else threading.RLock()
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        with self._lock:
            self._file.seek(self._start + min(self._position, self._size))
            data = self._file.read(max(0, min(len(buffer), self._size - self._position)))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


@lru_cache(maxsize=MAX_NESTING)
def _expand(archive: Zip, facts: tuple[int, ...], process: int) -> _Window:
    """Expand a member for seeking, into memory or past 32 MiB a nameless temporary file.

    The last few are kept, since a worker's next unit is likely to need the same nested zip. `process` keeps
    a forked process from sharing their positions.
    """
    size, crc, _, packed, method = facts
    if method not in _METHODS:
        raise Unmeasurable(Status.UNREADABLE, f"zip method {method} is not supported: unpack the zip")
    with ExitStack() as on_failure, archive.reader() as reader:
        copy = on_failure.enter_context(tempfile.SpooledTemporaryFile(32 * 2**20))
        member = _unpacking(io.BufferedReader(_Window(reader.file, reader.seek_member(facts), packed)), facts)
        found = 0
        try:
            while copy.tell() <= size and (
                block := member.read(4096 if method == zipfile.ZIP_LZMA else 2**20)
            ):
                copy.write(block)
                found = zlib.crc32(block, found)
        except (zlib.error, lzma.LZMAError, EOFError, OSError) as error:
            if getattr(error, "errno", None):  # bzip2 reports damage as an OSError without one
                raise
            raise _mismatch(error) from None
        if (copy.tell(), found) != (size, crc):
            raise _mismatch("a file fails its checksum")
        window = _Window(copy, 0, size)
        weakref.finalize(window, on_failure.pop_all().close)
    return window


def _unpacking(packed: IO[bytes], facts: Sequence[int]) -> io.BufferedIOBase:
    if facts[-1] == zipfile.ZIP_BZIP2:
        return bz2.BZ2File(packed)  # zipfile would let one read expand without bound
    info = zipfile.ZipInfo()
    info.file_size, _, _, info.compress_size, info.compress_type = facts
    return zipfile.ZipExtFile(packed, "r", info)
