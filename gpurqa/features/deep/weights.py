"""The network's weights: where they come from, and the hash that tables and models record."""

import hashlib
import os
import platform
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from gpurqa._core.errors import GpurqaError
from gpurqa._core.outputs import as_path

ARCHITECTURE = "convnext_atto"
STAGE_CHANNELS = {2: 80, 3: 160}
"""The stages that give columns, counted from 1."""
REPOSITORY = "timm/convnext_atto.d2_in1k"
REVISION = "435c0a8d02d5b872e90c8cde36887465982cb399"
"""With this named, a new upload changes no table, and a copy in the cache is used without the network."""
FILE = "model.safetensors"
VARIABLE = "GPURQA_WEIGHTS"
MAX_BYTES = 100 << 20
HASH_DIGITS = 16
_LIBRARIES = ("torch", "timm", "safetensors", "huggingface_hub")


class Weights(NamedTuple):
    """A safetensors file, read once, so that what is hashed is what is used."""

    path: Path
    content: bytes
    digest: str
    """The start of its SHA-256."""


def is_installed() -> bool:
    """Say whether the extra `deep` is installed."""
    return all(map(find_spec, _LIBRARIES))


def load_weights() -> Weights:
    """Read the weights from the folder that `GPURQA_WEIGHTS` names, or else from the model hub."""
    if not is_installed():
        raise GpurqaError(
            f"the feature set deep needs PyTorch and timm, which {platform.node()} lacks; install gpurqa "
            "with its extra `deep`"
        )
    path = _in_folder(folder) if (folder := os.environ.get(VARIABLE)) else _from_hub()
    about = path.stat()
    if about.st_size > MAX_BYTES:
        raise GpurqaError(f"{path} is over {MAX_BYTES >> 20} MiB, so it is not the weights of {ARCHITECTURE}")
    return _read(path, about.st_size, about.st_mtime_ns)


def checked_digest(recorded: str | None) -> str:
    """Give the hash of this machine's weights. If a table or a model has recorded one, it must be that."""
    weights = load_weights()
    if recorded not in (None, weights.digest):
        raise GpurqaError(
            f"the deep features must be measured with the weights whose hash is {recorded}, and "
            f"{weights.path} on {platform.node()} has {weights.digest}; set {VARIABLE} to the former's folder"
        )
    return weights.digest


def _in_folder(folder: str) -> Path:
    path = as_path(folder)
    path = path / FILE if path.is_dir() else path
    if not path.is_file() or path.suffix != ".safetensors":
        raise GpurqaError(
            f"{VARIABLE}={folder} must name a folder that holds {FILE}. Weights in other formats are not "
            "read, since loading them can run code"
        )
    return path


def _from_hub() -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(REPOSITORY, FILE, revision=REVISION))
    except Exception as error:  # The hub's client raises its own types, its HTTP library's, and OSError.
        raise GpurqaError(
            f"the weights for the feature set deep could not be downloaded ({type(error).__name__}). With no "
            f"network, fetch https://huggingface.co/{REPOSITORY}/resolve/{REVISION}/{FILE} elsewhere, and "
            f"set {VARIABLE} to its folder"
        ) from error


@lru_cache(1)
def _read(path: Path, _size: int, _changed: int) -> Weights:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise GpurqaError(f"the weights in {path} cannot be read ({error.strerror})") from error
    return Weights(path, content, hashlib.sha256(content).hexdigest()[:HASH_DIGITS])
