"""Writing a command's files. None is replaced unasked, and none that the package did not write, ever."""

import json
import os
from collections.abc import Callable, Iterable
from pathlib import Path

import pandas as pd
import pyarrow as pa

from gpurqa._core.errors import GpurqaError
from gpurqa.pipeline.manifest import replacing, write_json
from gpurqa.pipeline.spreadsheet import write_csv
from gpurqa.report.figures import SIGNATURE

PathLike = str | os.PathLike[str]

LIST = ".gpurqa-files.json"
"""The names in a folder that the package has written."""
_MAX_PAGE_BYTES = 1 << 28


def is_signed(path: Path) -> bool:
    """Say whether the package made a picture or a page."""
    return path.stat().st_size < _MAX_PAGE_BYTES and SIGNATURE.encode() in path.read_bytes()


def check_file(given: PathLike, overwrite: bool, is_ours: Callable[[Path], bool] = is_signed) -> Path:
    """Refuse a place for a file that may not be written, before any work is done."""
    path = Path(given).expanduser()
    if os.path.lexists(path):
        _refuse(path, path.is_file() and is_ours(path), overwrite)
    _check_folder(path.parent)
    return path


def write_file(path: Path, content: bytes) -> None:
    """Write a file whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(content)


class Folder:
    """A folder in which some names are about to be written. Making one checks them, and writes nothing."""

    def __init__(self, given: PathLike, names: Iterable[str], overwrite: bool) -> None:
        self.path, self._names = Path(given).expanduser(), list(names)
        _check_folder(self.path)
        ours = self._ours()
        for name in sorted(self._names, key=ours.__contains__):
            if os.path.lexists(self.path / name):
                _refuse(self.path / name, name in ours, overwrite)

    def claim(self) -> None:
        """Make the folder and list the names as ours, so that a run that is cut short can be redone."""
        self.path.mkdir(parents=True, exist_ok=True)
        write_json(self.path / LIST, {"format_version": 1, "files": sorted({*self._ours(), *self._names})})

    def write(self, contents: dict[str, pd.DataFrame | bytes]) -> None:
        """Write files by name. Tables become CSV, without their index."""
        self.claim()
        for name, content in contents.items():
            if isinstance(content, bytes):
                write_file(self.path / name, content)
            else:
                # Column by column, since a class may have the name of the column that lists the classes.
                columns = [pa.array(column) for _, column in content.items()]
                table = pa.table(columns, names=list(content.columns))
                (self.path / name).parent.mkdir(exist_ok=True)
                write_csv(self.path / name, table.schema, table.to_batches())

    def _ours(self) -> set[str]:
        try:
            return set(json.loads((self.path / LIST).read_bytes())["files"])
        except FileNotFoundError:
            return set()
        except (ValueError, KeyError, TypeError) as error:
            raise GpurqaError(f"{self.path / LIST} is damaged ({error}); choose another output") from error


def _check_folder(path: Path) -> None:
    nearest = next(each for each in (path.absolute(), *path.absolute().parents) if os.path.lexists(each))
    if not nearest.is_dir():
        raise GpurqaError(f"{nearest} is not a folder; choose another output")
    if not os.access(nearest, os.W_OK):
        raise GpurqaError(f"{nearest} may not be written to; choose another output")


def _refuse(path: Path, ours: bool, overwrite: bool) -> None:
    if not ours:
        raise GpurqaError(f"{path} exists and gpurqa did not write it; move it, or choose another output")
    if not overwrite:
        raise GpurqaError(f"{path} exists; choose another output, or replace this one with --overwrite")
