"""Where files are kept: what a folder on disk and a zip archive have in common."""

import os
from abc import ABC, abstractmethod
from array import array
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpurqa._core.errors import GpurqaError, Status, Unmeasurable

MAX_FILE_BYTES = 512 * 2**20
"""The most that is read into memory as one file."""

SIZE, STAMP = 0, 1
"""Columns of `Files.facts`. The stamp is a time of change, or a CRC. The rest are the store's own."""
FACTS = 5
ABSENT = -1
"""The size of a file that is named but is not there."""
NOT_THERE = (ABSENT, 0, 0, 0, 0)

NOT_DATA = frozenset(
    ["__MACOSX", "$RECYCLE.BIN", "$Recycle.Bin", "System Volume Information", "lost+found", "@eaDir"]
)


@dataclass(frozen=True, slots=True)
class Files:
    """Files' names, and a row of `FACTS` integers for each: a million take little memory this way."""

    names: list[str]
    facts: NDArray[np.int64]

    @classmethod
    def of(cls, names: list[str], facts: ArrayLike) -> Self:
        """Build from names and their facts, in rows or flat."""
        return cls(names, np.asarray(facts, dtype=np.int64).reshape(-1, FACTS))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Put several lists end to end."""
        return cls([name for part in parts for name in part.names], np.vstack([part.facts for part in parts]))

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[tuple[str, list[int]]]:
        return zip(self.names, self.facts.tolist(), strict=True)

    def take(self, rows: Sequence[int], prefix: str = "") -> "Files":
        """Select rows, and put a prefix before their names."""
        names = self.names
        return Files([prefix + names[row] for row in rows], self.facts[np.asarray(rows, dtype=np.intp)])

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
        return names + self.facts[:, : STAMP + 1].astype("<i8").tobytes()


NONE = Files.of([], [])


class Reader(Protocol):
    """Reads a store's files, given their paths and facts. Faults raise `Unmeasurable`."""

    def read(self, path: str, facts: Sequence[int]) -> bytes:
        """Read a whole file, of at most `MAX_FILE_BYTES`."""

    def open(self, path: str, facts: Sequence[int]) -> AbstractContextManager[IO[bytes]]:
        """Open a file of any size, for reading and seeking."""


class Store(ABC):
    """A folder or an archive. It is small, hashable and can be pickled."""

    @abstractmethod
    def reader(self) -> AbstractContextManager[Reader]:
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


def as_path(given: object) -> Path:
    """Take a path from the user, in which `~` is their home."""
    if not isinstance(given, str | os.PathLike):
        raise GpurqaError(f"a path is needed, not a {type(given).__name__}: {given!r:.80}")
    return Path(os.path.expanduser(given))  # noqa: PTH111 (Path's raises on a file named ~x)


def as_text(name: str) -> str:
    """Spell out the bytes of a file name that are not UTF-8, which no table could hold."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")


def check_file(path: str, size: int, limit: float = MAX_FILE_BYTES) -> None:
    """Refuse to read a file that is absent or too large."""
    if size == ABSENT:
        raise Unmeasurable(Status.MISSING, f"{as_text(path)} is missing")
    if size > limit:
        raise Unmeasurable(Status.TOO_LARGE, f"{size:,} bytes is past the limit of {limit:,} for one file")


def read_error(error: OSError) -> Unmeasurable:
    """Turn a disk's fault into the status that the next run tries again."""
    return Unmeasurable(Status.READ_ERROR, f"cannot be read: {error.strerror or error}")


@dataclass(frozen=True, slots=True)
class Disk(Store):
    """A folder on disk, by its absolute path. It is its own reader."""

    root: str

    @contextmanager
    def reader(self) -> Iterator[Reader]:
        yield self

    def read(self, path: str, facts: Sequence[int]) -> bytes:
        check_file(path, facts[SIZE])
        try:
            with open(f"{self.root}/{path}", "rb", buffering=0) as file:  # noqa: PTH123 (Path is slower)
                return file.readall()
        except OSError as error:
            raise read_error(error) from None

    @contextmanager
    def open(self, path: str, facts: Sequence[int]) -> Iterator[IO[bytes]]:
        check_file(path, facts[SIZE], float("inf"))
        try:
            with Path(self.root, path).open("rb") as file:
                yield file
        except OSError as error:
            raise read_error(error) from None


class DiskTree(Tree):
    """The contents of a folder on disk. Links are followed, but never to a folder that is listed anyway."""

    def __init__(self, root: Path) -> None:
        self.store = Disk(str(root))
        self._root = root
        self._links: dict[Path, Path] = {}  # a folder outside the root -> the one link that leads to it

    def contents(self, folder: str) -> tuple[Files, list[str]]:
        names, folders = [], []
        facts = array("q")
        try:
            with os.scandir(self._root / folder) as entries:
                for entry in entries:
                    if is_hidden(entry.name):
                        continue
                    if entry.is_symlink() and not Path(entry).exists():
                        facts.extend(NOT_THERE)
                        names.append(entry.name)
                    elif entry.is_file():
                        stat = entry.stat()
                        facts.extend((stat.st_size, stat.st_mtime_ns, 0, 0, 0))
                        names.append(entry.name)
                    elif entry.is_dir():
                        folders.append((entry.name, entry.is_symlink()))
        except OSError as error:
            raise GpurqaError(
                f"Cannot list {as_text(str(error.filename or self._root / folder))}: {error.strerror}."
            ) from None
        kept = [
            name for name, link in sorted(folders) if not link or self._follows(self._root / folder / name)
        ]
        return Files.of(names, facts).in_order(), kept

    def some_names(self, folder: str) -> Iterator[str]:
        with suppress(OSError), os.scandir(self._root / folder) as entries:  # `contents` reports the fault
            yield from (entry.name for entry in entries if not is_hidden(entry.name))

    def files(self, names: list[str]) -> Files:
        """Give the facts of some files at the top, without listing the others."""
        stats = [(self._root / name).stat() for name in names]
        return Files.of(names, [(stat.st_size, stat.st_mtime_ns, 0, 0, 0) for stat in stats])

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
