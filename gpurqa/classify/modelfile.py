"""The model file: a zip of `model.json` and arrays in NumPy's format. Loading it runs no code."""

import hashlib
import io
import json
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

import gpurqa
from gpurqa._core.errors import GpurqaError
from gpurqa.classify.contract import MODELS
from gpurqa.classify.model import Model
from gpurqa.pipeline.manifest import replacing
from gpurqa.pipeline.settings import Record

FORMAT = "gpurqa model"
FORMAT_VERSION = 1
"""Rises whenever an earlier release could misread a file. A predictor never changes within a version."""
HEADER = "model.json"
GROUPS = ("arrays", "calibration", "novelty")
"""The fields of `Model` that hold arrays. Each is a folder in the zip."""
MAX_BYTES = 1 << 30
_FIRST_NAME = 30  # the byte of a zip at which its first member is named


def to_bytes(model: Model) -> bytes:
    """Give the contents of a model's file. Equal models give equal bytes."""
    header = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "model": model.name,
        "classes": model.classes,
        "counts": model.counts,
        "features": model.features,
        "columns": model.columns,
        "balanced": model.balanced,
        "seed": model.seed,
        "record": model.record and model.record.to_json(),
        "pixel_size_um": model.pixel_size_um,
        "arrays": {group: sorted(getattr(model, group)) for group in GROUPS},
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo(HEADER), json.dumps(header, indent=1))
        for group in GROUPS:
            for name, array in sorted(getattr(model, group).items()):
                with archive.open(zipfile.ZipInfo(f"{group}/{name}.npy"), "w") as member:
                    np.save(member, array, allow_pickle=False)
    return buffer.getvalue()


def digest(model: Model) -> str:
    """Name a model by its contents."""
    return hashlib.sha256(to_bytes(model)).hexdigest()[:16]


def is_model(path: object) -> bool:
    """Tell whether a path names a file that starts as `save` starts one. The rest may be damaged."""
    if not isinstance(path, str | os.PathLike) or not Path(path).is_file():
        return False
    with Path(path).open("rb") as file:
        return file.read(_FIRST_NAME + len(HEADER))[_FIRST_NAME:] == HEADER.encode()


def check_writable(path: str | os.PathLike[str], overwrite: bool) -> None:
    """Refuse a path where a model should not go. Training asks before it starts."""
    path = Path(path)
    if path.is_dir():
        raise GpurqaError(f"{path} is a folder; name a file for the model")
    if path.exists() and path.stat().st_size and not is_model(path):
        raise GpurqaError(f"{path} exists and is not a model, so it is never replaced; choose another name")
    if path.exists() and not overwrite:
        raise GpurqaError(f"{path} exists; choose another name, or replace it with --overwrite")
    path.parent.mkdir(parents=True, exist_ok=True)


def save(model: Model, path: str | os.PathLike[str], overwrite: bool) -> None:
    """Write a model atomically."""
    check_writable(path, overwrite)
    with replacing(Path(path)) as file:
        file.write(to_bytes(model))


def load_model(path: str | os.PathLike[str]) -> Model:
    """Read a model file.

    Parameters
    ----------
    path : path
        A file that `train` or `Model.save` wrote, on any machine and back end.

    Raises
    ------
    GpurqaError
        If the file is missing, damaged, not a model, or in the format of a later release.
    """
    if not Path(path).is_file():
        raise GpurqaError(f"{path} {'is not a model file' if Path(path).exists() else 'does not exist'}")
    with Path(path).open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                model = _read(archive, str(path))
            _try_out(model)
        except _Refusal:
            raise
        except Exception as error:  # zipfile and NumPy raise a dozen types on damaged bytes
            raise GpurqaError(f"{path} is damaged or is not a gpurqa model ({error})") from error
    return model


class _Refusal(GpurqaError):
    """The file may be sound, but this release will not load it."""


def _read(archive: zipfile.ZipFile, name: str) -> Model:
    if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
        raise _Refusal(f"{name} holds more than {MAX_BYTES >> 30} GiB, which is the limit for a model")
    header = json.loads(archive.read(HEADER))
    if header["format"] != FORMAT:
        raise ValueError(f"its format is {header['format']!r}")
    if header["format_version"] > FORMAT_VERSION or header["model"] not in MODELS:
        raise _Refusal(
            f"{name} is a {header['model']!r} model in format version {header['format_version']!r}, which is "
            f"newer than gpurqa {gpurqa.__version__}; upgrade gpurqa"
        )
    groups = {
        group: {
            key: np.load(io.BytesIO(archive.read(f"{group}/{key}.npy")), allow_pickle=False)
            for key in header["arrays"][group]
        }
        for group in GROUPS
    }
    sizes = header["pixel_size_um"]
    return Model(
        name=header["model"],
        classes=_names(header, "classes"),
        counts=tuple(map(int, header["counts"])),
        features=_names(header, "features"),
        columns=_names(header, "columns"),
        balanced=bool(header["balanced"]),
        seed=int(header["seed"]),
        record=Record.from_json(header["record"], name) if header["record"] else None,
        pixel_size_um=(float(sizes[0]), float(sizes[1])) if sizes else None,
        **groups,
    )


def _names(header: dict[str, Any], key: str) -> tuple[str, ...]:
    names = header[key]
    if not isinstance(names, list) or len({name for name in names if isinstance(name, str)}) < len(names):
        raise ValueError(f"its {key} are not a list of distinct names")
    return tuple(names)


def _try_out(model: Model) -> None:
    """Check that the arrays are finite and fit together, by classifying some rows."""
    for group in GROUPS:
        for name, array in getattr(model, group).items():
            if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
                raise ValueError(f"{group}/{name} is not an array of finite numbers")
    x = np.zeros((3, len(model.columns)))
    if model.scores(x).shape != (3, len(model.classes)) or len(model.counts) != len(model.classes):
        raise ValueError("its arrays do not match its classes")
    model.classify(x)
