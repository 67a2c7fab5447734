"""A zip's central directory as a tree of folders, and the limits on archives."""

import os
import re
import struct
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import IO

from gpurqa._core.errors import Status, Unmeasurable
from gpurqa.sources.stores import SIZE, Files, Tree, is_hidden, read_error
from gpurqa.sources.zips import MAX_NESTING, Zip, damaged

MAX_EXPANSION = 500
"""An archive, with all that is nested in it, may hold this many times its size, or `FREE_EXPANSION`."""
FREE_EXPANSION = 2**30
MAX_FOLDER_DEPTH = 100
_MEMBER_COST = 4096  # counted against the expansion for each member, so that empty ones are bounded too

_RECORD = struct.Struct("<4s4xHH4xIIIHHH8xI")
_LONGEST_RECORD = _RECORD.size + 3 * 0xFFFF
_WIDE = 0xFFFFFFFF  # stands for a value in the zip64 field
_ENCRYPTED = 0x1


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

    def __init__(self, archive: Zip, within: Tree | None = None) -> None:
        self.store = archive
        self._outermost: ZipTree = within._outermost if isinstance(within, ZipTree) else self
        self._nesting: int = within._nesting + 1 if isinstance(within, ZipTree) else 1
        self._allowance = max(FREE_EXPANSION, MAX_EXPANSION * archive.facts[SIZE])
        self._files: dict[str, tuple[bytearray, array[int]]] = {}  # names, each ended by NUL, and facts
        self._folders: defaultdict[str, set[str]] = defaultdict(set)
        if self._nesting > MAX_NESTING:
            raise Unmeasurable(Status.TOO_LARGE, f"zips are nested past the limit of {MAX_NESTING} deep")
        with archive.reader() as reader:
            try:
                self._index(reader.file)
            except OSError as error:
                raise read_error(error) from None
            except (struct.error, OverflowError):
                raise damaged("its directory is corrupt") from None

    def contents(self, folder: str) -> tuple[Files, list[str]]:
        packed, facts = self._files.get(folder, (bytearray(), array("q")))
        files = Files.of(packed.decode().split("\0")[:-1], facts).in_order()
        if any(map(str.__eq__, files.names, files.names[1:])):
            files = Files(_numbered(files.names), files.facts).in_order()
        return files, sorted(self._folders.get(folder, ()))

    def some_names(self, folder: str) -> Iterator[str]:
        yield from self._folders.get(folder, ())
        if folder in self._files:
            yield from (name[0].decode() for name in re.finditer(b"[^\0]+", self._files[folder][0]))

    def _index(self, file: IO[bytes]) -> None:
        start, length, shift = _find_directory(file)
        allowance, room = self._outermost._allowance, start
        shelves: dict[bytes, tuple[bytearray, array[int]] | None] = {}
        for name, flags, method, crc, packed, size, offset in _records(file, start, length):
            allowance -= size + _MEMBER_COST
            room -= packed
            if allowance < 0:
                raise Unmeasurable(
                    Status.TOO_LARGE, f"the zip expands past the limit of {MAX_EXPANSION} times its size"
                )
            if room < 0 or not 0 <= offset + shift < start:
                raise damaged("its files overlap, or lie outside it")
            if not name.isascii():
                name = _as_utf8(name)
            if flags & _ENCRYPTED:
                raise Unmeasurable(Status.UNREADABLE, f"{name.decode()!r} is encrypted: unpack the zip")
            cut = name.rfind(b"/") + 1
            try:
                shelf = shelves[name[:cut]]
            except KeyError:
                shelf = shelves[name[:cut]] = self._shelf(name[:cut].decode(), name.decode())
            if shelf and name[cut : cut + 1] not in b".":  # neither a folder nor hidden
                shelf[0].extend(name[cut:] + b"\0")
                shelf[1].extend((size, crc, offset + shift, packed, method))
        self._outermost._allowance = allowance

    def _shelf(self, folder: str, member: str) -> tuple[bytearray, "array[int]"] | None:
        """Give the place for a folder's files, or none if it is hidden."""
        parts = [part for part in folder.split("/") if part not in ("", ".")]
        if ".." in parts or re.match("/|[A-Za-z]:/", folder):
            raise Unmeasurable(Status.UNREADABLE, f"the path {member!r} leads out of the zip")
        if len(parts) > MAX_FOLDER_DEPTH:
            raise Unmeasurable(Status.TOO_LARGE, f"folders are past the limit of {MAX_FOLDER_DEPTH} deep")
        if any(map(is_hidden, parts)):
            return None
        path = ""
        for part in parts:
            self._folders[path].add(part)
            path += part + "/"
        return self._files.setdefault(path, (bytearray(), array("q")))


def _find_directory(file: IO[bytes]) -> tuple[int, int, int]:
    """Give the directory's start and length, and the number of bytes put before the archive."""
    tail_start = file.seek(max(0, file.seek(0, os.SEEK_END) - 2**16 - 128))
    tail = file.read()
    end = tail.rfind(b"PK\5\6", 0, max(0, len(tail) - 18))
    if end < 0:
        raise damaged("it has no directory, so it is cut short or is no zip")
    length, start = struct.unpack_from("<II", tail, end + 12)
    if end >= 76 and tail.startswith(b"PK\6\7", end - 20) and tail.startswith(b"PK\6\6", end - 76):
        end -= 76
        length, start = struct.unpack_from("<QQ", tail, end + 40)
    shift = tail_start + end - length - start
    if shift < 0:
        raise damaged("part of it is absent")
    return start + shift, length, shift


def _records(
    file: IO[bytes], start: int, length: int
) -> Iterator[tuple[bytes, int, int, int, int, int, int]]:
    """Yield each member's name, flags, method, CRC, packed size, size and offset."""
    file.seek(start)
    block, at, unpack = b"", 0, _RECORD.unpack_from
    while length:
        more = file.read(min(length, 2**22))
        if not more:
            raise damaged("its directory is cut short")
        block, at, length = block[at:] + more, 0, length - len(more)
        stop = len(block) - (_LONGEST_RECORD if length else 0)
        while at < stop:
            magic, flags, method, crc, packed, size, named, extra, comment, offset = unpack(block, at)
            at += 46 + named
            name = block[at - named : at]
            if magic != b"PK\1\2" or 0 in name or at > len(block):
                raise damaged("its directory is corrupt")
            if offset == _WIDE or size == _WIDE or packed == _WIDE:
                size, packed, offset = _widen(block[at : at + extra], (size, packed, offset))
            at += extra + comment
            yield name.replace(b"\\", b"/"), flags, method, crc, packed, size, offset


def _widen(extra: bytes, values: tuple[int, ...]) -> list[int]:
    """Replace the values that are too large for 32 bits by those of the zip64 field."""
    while extra[:2] != b"\1\0":
        extra = extra[4 + struct.unpack_from("<H", extra, 2)[0] :]
    wide = iter(struct.unpack_from(f"<{values.count(_WIDE)}Q", extra, 4))
    return [next(wide) if value == _WIDE else value for value in values]


def _as_utf8(name: bytes) -> bytes:
    """Names are in code page 437 unless flagged as UTF-8, but macOS and Linux leave the flag out."""
    return name if name.decode(errors="ignore").encode() == name else name.decode("cp437").encode()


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
