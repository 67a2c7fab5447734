"""The output folder: naming its files, and putting it in place whole without harming what is there."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from gpurqa._core.errors import GpurqaError, Unmeasurable
from gpurqa._core.outputs import LITTER, check_replaceable, naming_faults, scratch_folder
from gpurqa.sources import IMAGE_SUFFIXES, crops

TABLE = "objects.csv"
_LONGEST_STEM = 50  # characters, of up to four bytes each
_PARTS = (TABLE, crops.CROPS, crops.MASKS, crops.OVERLAYS)
_KIND = "an output of detect"


class FieldNames:
    """Gives each field a name for its sample and a stem for its files, which no other field has."""

    def __init__(self) -> None:
        self._names: set[str] = set()
        self._stems: set[str] = set()

    def take(self, source: str, field_id: str) -> tuple[str, str]:
        """Name the next field, given its source and its path within that."""
        name = field_id.rpartition(".")[0] if field_id.lower().endswith(IMAGE_SUFFIXES) else field_id
        if name.casefold() in self._names:
            name = f"{source.rpartition('/')[2]}/{field_id}"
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
    if not folder.exists() or (folder.is_dir() and all(_is_litter(path.name) for path in folder.iterdir())):
        return
    check_replaceable(folder, _KIND if (folder / crops.RECORD).is_file() else None, _KIND, overwrite)
    try:
        fields = crops.read_fields((folder / crops.RECORD).read_bytes())
    except Unmeasurable as fault:
        raise GpurqaError(f"{folder / crops.RECORD}: {fault}, with another output") from None
    ours = {crops.RECORD, *_PARTS, *(f"{crops.OVERLAYS}/{field.stem}.jpg" for field in fields)}
    ours |= {
        f"{inner}/{name}"
        for field in fields
        for name in field.crop_names()
        for inner in (crops.CROPS, crops.MASKS)
    }
    for path in folder.rglob("*"):
        name = unicodedata.normalize("NFC", path.relative_to(folder).as_posix())
        if name not in ours and not _is_litter(name):
            raise GpurqaError(
                f"{folder} holds {name!r}, which detect did not write; move it, or choose another output"
            )


def _is_litter(name: str) -> bool:
    """Tell whether a path in the folder is a file manager's, or the work of a run that was killed."""
    return any(part.startswith(".") or part.lower() in LITTER for part in name.split("/"))


@contextmanager
def staged(folder: Path, overwrite: bool) -> Iterator[Path]:
    """Give a hidden folder to write in, whose contents replace those of `folder` if all goes well."""
    check(folder, overwrite)
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with naming_faults(folder), scratch_folder(folder) as staging:
            for inner in (crops.CROPS, crops.MASKS, crops.OVERLAYS, "earlier"):
                (staging / inner).mkdir()
            yield staging
            check(folder, overwrite)
            # Without the record the pictures would pass for plain images, so it goes last and comes first.
            for part in (*_PARTS, crops.RECORD):
                if (folder / part).exists():
                    (folder / part).rename(staging / "earlier" / part)
            for part in (crops.RECORD, *_PARTS):
                (staging / part).rename(folder / part)
    finally:
        if is_new and not any(folder.iterdir()):
            folder.rmdir()
