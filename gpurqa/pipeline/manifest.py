"""`_run.json`: the state of an output folder, and the parts of its table."""

import errno
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import BinaryIO, Self

from gpurqa._core.errors import GpurqaError
from gpurqa.pipeline.settings import Record

MANIFEST = "_run.json"
SAMPLES = "_samples.json"


@dataclass
class Manifest:
    """What an output folder holds."""

    record: Record
    sources: list[str]
    """The absolute paths that the run was given."""
    finished: bool = False
    parts: dict[str, dict[str, int]] = field(default_factory=dict)
    """Each part's file name and its rows by status, in the table's order, as of the last finished run."""

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Read a folder's manifest."""
        path = folder / MANIFEST
        try:
            data = json.loads(path.read_bytes())
            record = Record.from_json(data["record"], str(folder))
            return cls(record, data["sources"], data["finished"], data["parts"])
        except FileNotFoundError:
            raise GpurqaError(f"{folder} is not the output of a gpurqa run: it has no {MANIFEST}") from None
        except (json.JSONDecodeError, UnicodeError, KeyError, TypeError) as error:
            raise GpurqaError(
                f"{path} is damaged ({error}); make the table again with --overwrite"
            ) from error

    def write(self, folder: Path) -> None:
        """Replace a folder's manifest."""
        write_json(folder / MANIFEST, asdict(self) | {"record": self.record.to_json()})


def write_json(path: Path, data: object) -> None:
    """Replace a JSON file, atomically and durably."""
    with replacing(path) as file:
        file.write(json.dumps(data, indent=1).encode())


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write a file so that, even after a power cut, it holds all the old bytes or all the new."""
    temporary = path.with_name(f"_{path.name}.tmp")
    try:
        with temporary.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
    sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    """Make the renames in a folder durable. Windows cannot open a folder, and journals them itself."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some network shares cannot do it.
                raise
        finally:
            os.close(descriptor)
