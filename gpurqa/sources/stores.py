"""Where files are kept: what a folder on disk and a zip archive have in common."""

import os
import re
from abc import ABC, abstractmethod
from array import array
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from gpurqa._core.errors import GpurqaError, Status, Unmeasurable

MAX_FILE_BYTES = 512 * 2**20
"""The most that is read into memory as one file."""

ABSENT = -1
"""The size of a file that is named but is not there."""

NOT_DATA = frozenset(
    ["__MACOSX", "$RECYCLE.BIN", "$Recycle.Bin", "System Volume Information", "lost+found", "@eaDir"]
)


class File(NamedTuple):
    """A file of a store."""

    path: str
    size: int = ABSENT
    stamp: int = 0
    """Its time of change on a disk, and its CRC in a zip."""
    offset: int = 0
    packed_size: int = 0
    method: int = 0
    """These three say where and how a zip holds it."""

    def shortcut(self) -> str:
        """Spell for the end of a locator what finds it in its zip, whose directory takes long to read."""
        return "|{} {} {} {} {}".format(*self[1:]) if self.packed_size else ""


def split_shortcut(place: str) -> tuple[str, File | None]:
    """Undo `File.shortcut`."""
    match = re.fullmatch(r"(.*)\|(\d+(?: \d+){4})", place, re.DOTALL)
    return (match[1], File(match[1], *map(int, match[2].split()))) if match else (place, None)


_ENTRY = np.dtype([(name, "<i8") for name in File._fields[1:]])


@dataclass(frozen=True, slots=True)
class Files:
    """A list of `File`, packed so that a million take little memory."""

    names: list[str]
    entries: NDArray[np.void]

    @classmethod
    def of(cls, files: Iterable[File]) -> Self:
        """Pack some files."""
        names, numbers = [], array("q")
        for file in files:
            names.append(file.path)
            numbers.extend(file[1:])
        return cls(names, np.frombuffer(numbers, _ENTRY))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Put several lists end to end."""
        names = [name for part in parts for name in part.names]
        return cls(names, np.concatenate([part.entries for part in parts]))

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[File]:
        return map(File, self.names, *(self.entries[name].tolist() for name in File._fields[1:]))

    @property
    def sizes(self) -> NDArray[np.int64]:
        """Each file's bytes."""
        return self.entries["size"]

    def file(self, row: int, prefix: str = "") -> File:
        """Give one file, with a prefix before its name."""
        return File(prefix + self.names[row], *self.entries[row].tolist())

    def take(self, rows: Sequence[int], prefix: str = "") -> "Files":
        """Select rows, and put a prefix before their names."""
        names = self.names
        return Files([prefix + names[row] for row in rows], self.entries[np.asarray(rows, dtype=np.intp)])

    def in_order(self) -> "Files":
        """Sort by name."""
        return self.take(sorted(range(len(self)), key=self.names.__getitem__))

    def find(self, name: str) -> int | None:
        """Give the row of a name in a sorted list."""
        row = bisect_left(self.names, name)
        return row if row < len(self.names) and self.names[row] == name else None

    def state(self) -> bytes:
        """Give bytes that change with any name or content, but not when a file moves within its zip."""
        names = "\0".join(self.names).encode(errors="surrogatepass")
        return names + self.sizes.tobytes() + self.entries["stamp"].tobytes()


NO_FILES = Files.of([])


class FileReader(Protocol):
    """Reads a store's files. Faults raise `Unmeasurable`."""

    def read(self, file: File) -> bytes:
        """Read a whole file, of at most `MAX_FILE_BYTES`."""

    def open(self, file: File) -> AbstractContextManager[IO[bytes]]:
        """Open a file of any size, for reading and seeking."""

    def head(self, file: File, size: int) -> bytes:
        """Read at most so many bytes from the start of a file. No checksum need vouch for them."""
        with self.open(file) as opened:
            return opened.read(size)


class Store(ABC):
    """A folder or an archive. It is small, hashable and can be pickled."""

    @abstractmethod
    def reader(self) -> AbstractContextManager[FileReader]:
        """Give a reader for one thread. Nothing is opened, and so nothing fails, until it reads."""


class Tree(ABC):
    """The contents of a store. Folders are named by paths that end in a slash, and the top by ""."""

    store: Store

    @abstractmethod
    def contents(self, folder: str) -> tuple[Files, list[str]]:
        """Give the files and the names of the folders in a folder, sorted, and without hidden ones."""

    @abstractmethod
    def some_names(self, folder: str) -> Iterator[str]:
        """Yield the names of a folder's files and folders in any order, at little cost for the first few."""


def is_hidden(name: str) -> bool:
    """Tell whether a file or folder is an operating system's, and no part of the data."""
    return name[:1] == "." or name in NOT_DATA


def as_text(name: str) -> str:
    """Spell out the bytes of a file name that are not UTF-8, which no table could hold."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")


def check_file(file: File, limit: float = MAX_FILE_BYTES) -> None:
    """Refuse to read a file that is absent or too large."""
    if file.size == ABSENT:
        raise Unmeasurable(Status.MISSING, f"{as_text(file.path)} is missing")
    if (size := max(file.size, file.packed_size)) > limit:
        raise Unmeasurable(Status.TOO_LARGE, f"{size:,} bytes is past the limit of {limit:,} for one file")


def read_error(error: OSError) -> Unmeasurable:
    """Turn a disk's fault into the status that the next run tries again."""
    return Unmeasurable(Status.READ_ERROR, f"cannot be read: {error.strerror or error}")


@dataclass(frozen=True, slots=True)
class Disk(Store, FileReader):
    """A folder on disk, by its absolute path. It is its own reader."""

    root: str

    @contextmanager
    def reader(self) -> Iterator[FileReader]:
        yield self

    def read(self, file: File) -> bytes:
        check_file(file)
        try:
            with open(f"{self.root}/{file.path}", "rb", buffering=0) as opened:  # noqa: PTH123 (it is faster)
                return opened.readall()
        except OSError as error:
            raise read_error(error) from None

    @contextmanager
    def open(self, file: File) -> Iterator[IO[bytes]]:
        check_file(file, float("inf"))
        try:
            with Path(self.root, file.path).open("rb") as opened:
                yield opened
        except OSError as error:
            raise read_error(error) from None


class DiskTree(Tree):
    """The contents of a folder on disk. Links are followed, but never to a folder that is listed anyway."""

    def __init__(self, root: Path) -> None:
        self.store = Disk(str(root))
        self._root = root
        self._links: dict[Path, Path] = {}  # a folder outside the root -> the one link that leads to it

    def contents(self, folder: str) -> tuple[Files, list[str]]:
        folders = []

        def files(entries: Iterable[os.DirEntry[str]]) -> Iterator[File]:
            for entry in entries:
                if entry.is_symlink() and not Path(entry).exists():
                    yield File(entry.name)
                elif entry.is_file():
                    stat = entry.stat()
                    yield File(entry.name, stat.st_size, stat.st_mtime_ns)
                elif entry.is_dir():
                    folders.append((entry.name, entry.is_symlink()))

        try:
            with os.scandir(self._root / folder) as entries:
                found = Files.of(files(entry for entry in entries if not is_hidden(entry.name)))
        except OSError as error:
            raise GpurqaError(
                f"Cannot list {as_text(str(error.filename or self._root / folder))}: {error.strerror}."
            ) from None
        kept = [
            name for name, link in sorted(folders) if not link or self._follows(self._root / folder / name)
        ]
        return found.in_order(), kept

    def some_names(self, folder: str) -> Iterator[str]:
        with suppress(OSError), os.scandir(self._root / folder) as entries:  # `contents` reports the fault
            yield from (entry.name for entry in entries if not is_hidden(entry.name))

    def file(self, name: str) -> File:
        """Give one file, without listing the others."""
        stat = (self._root / name).stat()
        return File(name, stat.st_size, stat.st_mtime_ns)

    def _follows(self, link: Path) -> bool:
        target = link.resolve()
        if target in self._links:
            return self._links[target] == link
        if target.is_relative_to(self._root) or self._root.is_relative_to(target):
            return False
        if link.parent.resolve().is_relative_to(target) or any(up in self._links for up in target.parents):
            return False
        self._links[target] = link
        return True
