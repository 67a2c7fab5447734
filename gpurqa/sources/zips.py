"""Zip archives, read in place, and the limits on them.

`zipfile` reads the directory, once. It spends longer opening a member than a small JPEG takes to decode,
and would want the whole directory in every worker, so members are read by their offsets.
"""

from __future__ import annotations

import bz2
import io
import lzma
import os
import re
import struct
import tempfile
import threading
import weakref
import zipfile
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import IO

from gpurqa._core.errors import Status, Unmeasurable
from gpurqa._core.outputs import SIGNATURE
from gpurqa.sources.stores import (
    NO_FILES,
    File,
    FileReader,
    Files,
    Store,
    Tree,
    check_file,
    is_hidden,
    read_error,
)

MAX_NESTING = 3
MAX_EXPANSION = 500
"""An archive, with all that is nested in it, may hold this many times its size, or `FREE_EXPANSION`."""
FREE_EXPANSION = 2**30
MAX_FOLDER_DEPTH = 100
_MEMBER_COST = 4096  # counted against the expansion for each member, so that empty ones are bounded too
_ENCRYPTED, _NAMED_IN_UTF8 = 0x1, 0x800  # a member's flags
_DEFLATE64 = 9  # the method by which Windows packs large zips
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, _DEFLATE64, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_LOCAL = struct.Struct("<4s22xHH")


@dataclass(frozen=True, slots=True)
class Zip(Store):
    """An archive, as a file of another store."""

    parent: Store
    file: File

    def reader(self) -> closing[ZipReader]:
        return closing(ZipReader(self))


def _damaged(reason: object) -> Unmeasurable:
    """Give the fault of a corrupt archive."""
    return Unmeasurable(Status.DAMAGED, f"the zip is damaged: {reason}")


def _mismatch(reason: object) -> Unmeasurable:
    """Give the fault of a member whose bytes are not what the directory says.

    Fingerprints come from the directory, so a sound copy of the archive would not change them. As a read
    error, the member is tried again by the next run.
    """
    return Unmeasurable(Status.READ_ERROR, str(_damaged(reason)))


class ZipReader(FileReader):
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
            self._file = self._opened.enter_context(parent.open(self._archive.file))
        return self._file

    def read(self, file: File) -> bytes:
        check_file(file)
        if file.method not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            with self.open(file) as member:
                return member.read()
        data = self._start_of(file, file.packed_size, file.size + 1)
        if len(data) != file.size or zlib.crc32(data) != file.stamp:
            raise _mismatch("a file fails its checksum")
        return data

    def head(self, file: File, size: int) -> bytes:
        if file.method not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            return super().head(file, size)
        return self._start_of(file, min(file.packed_size, size), size)

    def _start_of(self, file: File, packed_size: int, most: int) -> bytes:
        """Read some packed bytes of a member that is stored or deflated, and give at most `most` unpacked."""
        try:
            self.seek_member(file)
            data = self.file.read(packed_size)
            if file.method == zipfile.ZIP_DEFLATED:
                data = zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, most)
        except OSError as error:
            raise read_error(error) from None
        except zlib.error as error:
            raise _mismatch(error) from None
        return data

    @contextmanager
    def open(self, file: File) -> Iterator[IO[bytes]]:
        check_file(file, float("inf"))
        try:
            if file.method == zipfile.ZIP_STORED and file.path.lower().endswith(
                ".zip"
            ):  # its members have CRCs
                window = _Window(self.file, self.seek_member(file), file.size)
            else:
                window = _Window(_expand(self._archive, file, os.getpid()), 0, file.size)
            yield io.BufferedReader(window)
        except OSError as error:
            raise read_error(error) from None

    def seek_member(self, member: File) -> int:
        """Go to the start of a member's packed bytes."""
        file = self.file
        file.seek(member.offset)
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

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        with self._lock:
            self._file.seek(self._start + min(self._position, self._size))
            data = self._file.read(max(0, min(len(buffer), self._size - self._position)))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


@lru_cache(maxsize=MAX_NESTING)
def _expand(archive: Zip, file: File, process: int) -> _Window:
    """Expand a member for seeking, into memory or past 32 MiB a nameless temporary file.

    The last few are kept, since a worker's next shard is likely to need the same nested zip. `process` keeps
    a forked process from sharing their positions.
    """
    size, method = file.size, file.method
    if method not in _METHODS:
        raise Unmeasurable(Status.UNREADABLE, f"zip method {method} is not supported: unpack the zip")
    with ExitStack() as on_failure, archive.reader() as reader:
        copy = on_failure.enter_context(tempfile.SpooledTemporaryFile(32 * 2**20))
        packed = _Window(reader.file, reader.seek_member(file), file.packed_size)
        found = 0
        try:
            for block in _unpacked(io.BufferedReader(packed), file):
                copy.write(block)
                found = zlib.crc32(block, found)
                if copy.tell() > size:
                    break
        except Unmeasurable:
            raise
        except (zlib.error, lzma.LZMAError, EOFError, OSError, ValueError) as error:
            if getattr(error, "errno", None):  # bzip2 reports damage as an OSError without one
                raise
            raise _mismatch(error) from None
        if (copy.tell(), found) != (size, file.stamp):
            raise _mismatch("a file fails its checksum")
        window = _Window(copy, 0, size)
        weakref.finalize(window, on_failure.pop_all().close)
    return window


def _unpacked(packed: IO[bytes], file: File) -> Iterator[bytes]:
    """Give a member's bytes in blocks, none of which can be huge however well it was packed."""
    if file.method == _DEFLATE64:
        from inflate64 import Inflater

        return map(Inflater().inflate, iter(partial(packed.read, 1024), b""))
    member: io.BufferedIOBase
    if file.method == zipfile.ZIP_BZIP2:
        member = bz2.BZ2File(packed)  # zipfile would let one read expand without bound
    else:
        info = zipfile.ZipInfo()
        info.file_size, info.compress_size, info.compress_type = file.size, file.packed_size, file.method
        member = zipfile.ZipExtFile(packed, "r", info)
    return iter(partial(member.read, 4096 if file.method == zipfile.ZIP_LZMA else 2**20), b"")


class ZipTree(Tree):
    """The contents of an archive.

    Parameters
    ----------
    archive
        The zip.
    within
        The tree that holds it, against whose limits it counts if that is a zip too.

    Raises
    ------
    Unmeasurable
        If it is damaged, encrypted or past a limit, or if a path leads out of it.
    """

    store: Zip

    def __init__(self, archive: Zip, within: Tree | None = None) -> None:
        self.store = archive
        self._outermost: ZipTree = within._outermost if isinstance(within, ZipTree) else self
        self._nesting: int = within._nesting + 1 if isinstance(within, ZipTree) else 1
        self._allowance = max(FREE_EXPANSION, MAX_EXPANSION * archive.file.size)
        if self._nesting > MAX_NESTING:
            raise Unmeasurable(Status.TOO_LARGE, f"zips are nested past the limit of {MAX_NESTING} deep")
        try:
            with archive.reader() as reader, zipfile.ZipFile(reader.file) as opened:
                self.is_own_output = opened.comment == SIGNATURE.encode()
                members = opened.infolist()
        except OSError as error:
            raise read_error(error) from None
        except Unmeasurable:
            raise
        except (zipfile.BadZipFile, ValueError, NotImplementedError, OverflowError, struct.error):
            raise _damaged("its directory is corrupt, so it is cut short or is no zip") from None
        self._check_limits(members)
        self._files: dict[str, Files] = {}
        self._folders: defaultdict[str, set[str]] = defaultdict(set)
        self._index(members)

    def contents(self, folder: str) -> tuple[Files, list[str]]:
        files = self._files.get(folder, NO_FILES).in_order()
        if any(map(str.__eq__, files.names, files.names[1:])):
            files = Files(_numbered(files.names), files.entries).in_order()
        return files, sorted(self._folders.get(folder, ()))

    def some_names(self, folder: str) -> Iterator[str]:
        yield from self._folders.get(folder, ())
        yield from self._files.get(folder, NO_FILES).names

    def _check_limits(self, members: list[zipfile.ZipInfo]) -> None:
        self._outermost._allowance -= sum(member.file_size + _MEMBER_COST for member in members)
        if self._outermost._allowance < 0:
            raise Unmeasurable(
                Status.TOO_LARGE, f"the zip expands past the limit of {MAX_EXPANSION} times its size"
            )
        end = self.store.file.size
        stray = any(not 0 <= member.header_offset < end for member in members)
        if stray or sum(member.compress_size + _LOCAL.size for member in members) > end:
            raise _damaged("its files overlap, or lie outside it")
        for member in members:
            if member.flag_bits & _ENCRYPTED:
                raise Unmeasurable(Status.UNREADABLE, f"{member.filename!r} is encrypted: unpack the zip")

    def _index(self, members: list[zipfile.ZipInfo]) -> None:
        by_folder: defaultdict[str, list[File]] = defaultdict(list)
        for member in members:
            folder, slash, name = _name_of(member).replace("\\", "/").rpartition("/")
            held = by_folder[folder + slash]
            if name[:1] not in ".":  # neither a folder nor hidden
                place = member.header_offset, member.compress_size, member.compress_type
                held.append(File(name, member.file_size, member.CRC, *place))
        for folder, files in by_folder.items():
            parts = [part for part in folder.split("/") if part not in ("", ".")]
            if ".." in parts or re.match("/|[A-Za-z]:/", folder):
                raise Unmeasurable(Status.UNREADABLE, f"the path {folder!r} leads out of the zip")
            if len(parts) > MAX_FOLDER_DEPTH:
                raise Unmeasurable(Status.TOO_LARGE, f"folders are past the limit of {MAX_FOLDER_DEPTH} deep")
            if not any(map(is_hidden, parts)):
                path = ""
                for part in parts:
                    self._folders[path].add(part)
                    path += part + "/"
                self._files[path] = Files.join([self._files.get(path, NO_FILES), Files.of(files)])


def _name_of(member: zipfile.ZipInfo) -> str:
    """Names are in code page 437 unless flagged as UTF-8, but macOS and Linux leave the flag out."""
    if member.filename.isascii() or member.flag_bits & _NAMED_IN_UTF8:
        return member.filename
    try:
        return member.filename.encode("cp437").decode()
    except UnicodeError:
        return member.filename


def _numbered(names: list[str]) -> list[str]:
    """Call the second `a.png` of a folder `a (2).png`."""
    taken, counts, unique = set(names), Counter[str](), []
    for name in names:
        stem, dot, suffix = name.rpartition(".")
        counts[name] += 1
        new = name
        if counts[name] > 1:
            while (new := f"{stem} ({counts[name]}){dot}{suffix}") in taken:
                counts[name] += 1
        unique.append(new)
    return unique
