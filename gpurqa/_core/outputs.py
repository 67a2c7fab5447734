"""The files that the package writes: how they are marked, when they are replaced, and how they appear whole.

None is replaced unasked. A file that the package did not write, or one of another kind, is never replaced.
"""

import errno
import json
import os
import platform
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from pathlib import Path
from typing import BinaryIO, TypeAlias

from gpurqa._core import VERSION
from gpurqa._core.errors import GpurqaError

PathLike: TypeAlias = str | os.PathLike[str]

SIGNATURE = "Made by gpurqa"
"""It stands in the metadata of every picture, page and archive."""
MADE_BY = f"{SIGNATURE} {VERSION}"
WIDE_MARK = "gpurqa_"
"""It starts the first title of a table of samples by classes, whose other titles are the user's."""
MODEL_HEADER = "model.json"
"""The first member of a model file."""
FILE_LIST = ".gpurqa-files.json"
"""The names that the package has written in a folder of several outputs."""
PICTURE_SUFFIXES = (".png", ".pdf", ".svg")
LITTER = ("thumbs.db", "desktop.ini")
"""What file managers leave in a folder, beside hidden files."""

_SCRATCH = f".gpurqa-scratch-{zlib.crc32(platform.node().encode()):08x}"
_MARKED_BYTES = 1 << 20  # A mark lies this near the start or the end of its file.
_FIRST_ZIP_NAME = 30  # the byte of a zip at which its first member is named
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Kind(StrEnum):
    """The kinds of output, as messages name them."""

    FEATURES = "a table of features"
    PREDICTIONS = "a table of predictions"
    COUNTS = "a table of counts"
    MODEL = "a model"
    ARCHIVE = "an EcoTaxa archive"
    REPORT = "a picture or a page"


def as_path(given: object) -> Path:
    """Take a path from the user, in which `~` is their home."""
    if not isinstance(given, str | os.PathLike):
        raise GpurqaError(f"a path is needed, not a {type(given).__name__}: {given!r:.80}")
    return Path(os.path.expanduser(given))  # noqa: PTH111 (Path's raises on a file named ~x)


def kind_of(path: Path) -> Kind | None:
    """Tell which kind of output a file is by its mark, or give None if the package did not write it."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        head = file.read(_MARKED_BYTES)
        file.seek(max(0, path.stat().st_size - _MARKED_BYTES))
        tail = file.read()
    if head.startswith(b"PK\3\4"):
        if head.startswith(MODEL_HEADER.encode(), _FIRST_ZIP_NAME):
            return Kind.MODEL
        return Kind.ARCHIVE if tail.endswith(SIGNATURE.encode()) else None
    if path.suffix.lower() == ".parquet":
        return Kind.COUNTS if b"samples_with_volume" in tail else None
    if path.suffix.lower() == ".csv":  # It has no room for a mark, and is known by its titles.
        titles = re.findall(rb"\w+", head.partition(b"\n")[0])
        if titles[:4] == [b"source", b"id", b"label", b"status"]:
            return Kind.PREDICTIONS if b"predicted" in titles else Kind.FEATURES
        is_wide = any(title.startswith(WIDE_MARK.encode()) for title in titles[:1])
        return Kind.COUNTS if is_wide or b"samples_with_volume" in titles else None
    return Kind.REPORT if SIGNATURE.encode() in head or SIGNATURE.encode() in tail else None


def check_output(given: PathLike, kind: Kind, overwrite: bool) -> Path:
    """Refuse a place where a file of this kind may not go. Commands ask before they do any work."""
    path = as_path(given)
    _check_writable(path.parent)
    if os.path.lexists(path):
        is_empty = path.is_file() and not path.stat().st_size
        check_replaceable(path, kind if is_empty else kind_of(path), kind, overwrite)
        try:
            path.open("r+b").close()  # Windows replaces no open file, and the work would be lost.
        except PermissionError:
            raise GpurqaError(f"{path} is read-only, or is open in another program") from None
    return path


def check_replaceable(path: Path, found: str | None, wanted: str, overwrite: bool) -> None:
    """Refuse to replace what is at a path, unless it is of the wanted kind and the user has said so."""
    if found is None:
        raise GpurqaError(f"{path} exists and gpurqa did not write it; move it, or choose another output")
    if found != wanted:
        raise GpurqaError(f"{path} is {found}, which is never replaced by {wanted}; choose another output")
    if not overwrite:
        raise GpurqaError(f"{path} exists; choose another output, or replace this one with `overwrite=True`")


def _check_writable(folder: Path) -> None:
    nearest = next(each for each in (folder.absolute(), *folder.absolute().parents) if os.path.lexists(each))
    if not nearest.is_dir():
        raise GpurqaError(f"{nearest} is not a folder; choose another output")
    if not os.access(nearest, os.W_OK):
        raise GpurqaError(f"{nearest} may not be written to; choose another output")


@contextmanager
def naming_faults(path: Path) -> Iterator[None]:
    """Turn a failure to write into a message that names the output."""
    try:
        yield
    except OSError as error:
        cause = f"the disk is full ({error.strerror}); make room" if error.errno in _DISK_FULL else error
        raise GpurqaError(f"cannot write {path}: {cause}") from error


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """Make a private, hidden folder, by default among the system's temporary files, and remove it after.

    Its name holds the machine and the process, so those that killed runs left can be told, and are removed.
    """
    parent = parent or Path(tempfile.gettempdir())
    parent.mkdir(parents=True, exist_ok=True)
    for earlier in parent.glob(f"{_SCRATCH}-*"):
        if not _is_alive(int(earlier.name.split("-")[3])):
            shutil.rmtree(earlier, ignore_errors=True)
    prefix = f"{_SCRATCH}-{os.getpid()}-"
    with tempfile.TemporaryDirectory(prefix=prefix, dir=parent, ignore_cleanup_errors=True) as name:
        yield Path(name)


def _is_alive(process: int) -> bool:
    import psutil

    with suppress(psutil.NoSuchProcess):
        return process == os.getpid() or psutil.Process(process).status() != psutil.STATUS_ZOMBIE
    return False


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write a file so that it holds all the old bytes or all the new, whatever else writes or fails."""
    with naming_faults(path):
        with scratch_folder(path.parent) as scratch:
            with (scratch / "new").open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            (scratch / "new").replace(path)
        sync_folder(path.parent)


def write_bytes(path: Path, content: bytes) -> None:
    """Write a file whole or not at all."""
    with replacing(path) as file:
        file.write(content)


def write_json(path: Path, data: object) -> None:
    """Write a JSON file whole or not at all."""
    write_bytes(path, json.dumps(data, indent=1).encode())


def sync_folder(folder: Path) -> None:
    """Make the renames in a folder outlast a power cut. Windows journals them itself."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some network shares cannot do it.
                raise
        finally:
            os.close(descriptor)


class OutputFolder:
    """A folder in which some names are about to be written. Making one checks them, and writes nothing."""

    def __init__(self, given: PathLike, names: Iterable[str], overwrite: bool) -> None:
        self.path, self._names = as_path(given), list(names)
        _check_writable(self.path)
        ours = self._listed()
        for name in sorted(self._names, key=ours.__contains__):
            if os.path.lexists(self.path / name):
                check_replaceable(self.path / name, name if name in ours else None, name, overwrite)

    def claim(self) -> Path:
        """List the names as ours before they are written, so that a run that is cut short can be redone."""
        write_json(
            self.path / FILE_LIST, {"format_version": 1, "files": sorted({*self._listed(), *self._names})}
        )
        return self.path

    def _listed(self) -> set[str]:
        try:
            return set(json.loads((self.path / FILE_LIST).read_bytes())["files"])
        except FileNotFoundError:
            return set()
        except (ValueError, KeyError, TypeError) as error:
            raise GpurqaError(
                f"{self.path / FILE_LIST} is damaged ({error}); choose another output"
            ) from error
