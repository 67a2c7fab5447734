"""The output folder: naming its files, and putting it in place whole without harming what is there."""

import re
import shutil
import unicodedata
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from gpurqa.errors import GpurqaError, Unmeasurable
from gpurqa.sources.crops import CROPS, MASKS, OVERLAYS, RECORD, read_fields
from gpurqa.sources.images import SUFFIXES

TABLE = "objects.csv"
_LONGEST_STEM = 50  # characters, of up to four bytes each
_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini")


class Names:
    """Gives each field a name for its sample and a stem for its files, which no other field has."""

    def __init__(self) -> None:
        self._names: set[str] = set()
        self._stems: set[str] = set()

    def take(self, field_id: str) -> tuple[str, str]:
        """Name the next field, given its path within its source."""
        name = field_id.rpartition(".")[0] if field_id.lower().endswith(SUFFIXES) else field_id
        name = _unused(name, "{} ({})", self._names)
        stem = re.sub(r"[^\w-]+", "-", unicodedata.normalize("NFC", name))[-_LONGEST_STEM:].strip("-_")
        if re.fullmatch(r"|con|prn|aux|nul|(com|lpt)\d", stem, re.IGNORECASE):  # Windows keeps these names
            stem = f"field-{stem}".rstrip("-")
        return name, _unused(stem, "{}-{}", self._stems)


def _unused(name: str, pattern: str, used: set[str]) -> str:
    tries = (pattern.format(name, number) if number > 1 else name for number in count(1))
    name = next(each for each in tries if each.casefold() not in used)
    used.add(name.casefold())
    return name


def check(folder: Path, overwrite: bool) -> None:
    """Refuse a folder that holds anything, unless `detect` wrote all of it and it may be replaced."""
    if not folder.exists() or (folder.is_dir() and all(path.name in _LITTER for path in folder.iterdir())):
        return
    if not (folder / RECORD).is_file():
        raise GpurqaError(f"{folder} exists and is not the output of detect; choose another output")
    if not overwrite:
        raise GpurqaError(f"{folder} exists; choose another output, or replace this one with --overwrite")
    try:
        fields = read_fields((folder / RECORD).read_bytes())
    except Unmeasurable as fault:
        raise GpurqaError(f"{folder / RECORD}: {fault}, with another output") from None
    ours = {RECORD, TABLE, CROPS, MASKS, OVERLAYS, *(f"{OVERLAYS}/{field.stem}.jpg" for field in fields)}
    ours |= {f"{inner}/{name}" for field in fields for name in field.crop_names() for inner in (CROPS, MASKS)}
    for path in folder.rglob("*"):
        name = unicodedata.normalize("NFC", path.relative_to(folder).as_posix())
        if name not in ours and path.name not in _LITTER:
            raise GpurqaError(
                f"{folder} holds {name!r}, which detect did not write; move it, or choose another output"
            )


@contextmanager
def staged(folder: Path, overwrite: bool) -> Iterator[Path]:
    """Give a hidden folder to write in, whose contents become those of `folder` if all goes well."""
    check(folder, overwrite)
    staging, earlier = (folder.with_name(f".{folder.name}.{uuid.uuid4().hex[:8]}") for _ in range(2))
    try:
        for inner in (CROPS, MASKS, OVERLAYS):
            (staging / inner).mkdir(parents=True)
        yield staging
        check(folder, overwrite)
        if folder.exists():
            folder.rename(earlier)
        staging.rename(folder)
        shutil.rmtree(earlier, ignore_errors=True)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
