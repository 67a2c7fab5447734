"""Writing the labelled objects into a folder for each class."""

import logging
import re
from itertools import count
from pathlib import Path

import numpy as np

from gpurqa._core.errors import GpurqaError, counted
from gpurqa._core.outputs import naming_faults, scratch_folder
from gpurqa.review.labels import NONE
from gpurqa.review.session import Session
from gpurqa.sources import IMAGE_SUFFIXES, encode_png, encode_tiff

log = logging.getLogger("gpurqa")

MAX_NAME_BYTES = 200
_UNFIT = re.compile(
    r'[<>:"/\\|?*\x00-\x1f]|^[. ]|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))', re.IGNORECASE
)
"""What Windows, macOS or Linux does not take in a name, or hides."""


def write_folders(session: Session, path: Path) -> None:
    """Write every labelled object's own pixels. The folder appears whole, and must be new."""
    if path.exists():
        raise GpurqaError(f"{path} exists; choose a new name for `folders=`")
    state = session.state
    rows = np.flatnonzero((state.labels != NONE) & session.objects.has_image)
    if not len(rows):
        raise GpurqaError(f"no object of the table has a label in {state.file.path}")
    taken: set[str] = set()
    folders = {
        number: _new_name(state.classes.names[number], "", taken) for number in np.unique(state.labels[rows])
    }
    with naming_faults(path), scratch_folder(path.parent) as scratch:
        for name in folders.values():
            (scratch / "new" / name).mkdir(parents=True)
        for row in rows:
            [facts], folder = session.objects.facts(np.array([row])), folders[state.labels[row]]
            name = str(facts["id"])
            try:
                image = session.pictures.read(facts)
            except GpurqaError as error:
                raise GpurqaError(
                    f"cannot read {name!r} ({error}); if it has moved, give `source=`"
                ) from None
            stem = name.rpartition(".")[0] if name.lower().endswith(IMAGE_SUFFIXES) else name
            is_png = image.pixels.dtype in (np.uint8, np.uint16)
            file = _new_name(stem, f"{folder}/", taken) + (".png" if is_png else ".tif")
            (scratch / "new" / file).write_bytes(encode_png(image) if is_png else encode_tiff(image.pixels))
        (scratch / "new").rename(path)
    log.info("%s: %s in %s.", path, counted(len(rows), "image"), counted(len(folders), "class", "classes"))


def _new_name(wanted: str, folder: str, taken: set[str]) -> str:
    """Give a path that any system takes, and that differs from all before it in more than letter case."""
    name = folder + _UNFIT.sub("_", wanted.encode()[-MAX_NAME_BYTES:].decode(errors="ignore"))
    names = (name if number == 1 else f"{name} ({number})" for number in count(1))
    name = next(each for each in names if each.casefold() not in taken)
    taken.add(name.casefold())
    return name
