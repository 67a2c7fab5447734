"""The manual annotations of IFCB bins, which are a MATLAB file for each bin."""

from __future__ import annotations

import logging
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from gpurqa._core.errors import GpurqaError, counted
from gpurqa._core.lazy import pd

log = logging.getLogger("gpurqa")

_ROI, _MANUAL, _AUTOMATIC = 0, 1, 2  # the columns of `classlist`
_NOT_JUDGED = "unclassified"


def is_annotations(path: Path) -> bool:
    """Tell such a file, or a folder that may hold them, from a table of labels."""
    return path.suffix.lower() == ".mat" or path.is_dir()


def read_annotations(path: Path) -> pd.DataFrame:
    """Give the `id` and `class` of each image that a person has classified, in a file or below a folder."""
    files = sorted(path.rglob("[!.]*.[mM][aA][tT]")) if path.is_dir() else [path]
    found = [labels for file in files if (labels := _labels_in(file)) is not None]
    if not found:
        raise GpurqaError(
            "it holds no manual annotations of IFCB bins, which are .mat files with a classlist"
        )
    if others := len(files) - len(found):
        log.info("Passed over %s without manual annotations.", counted(others, ".mat file"))
    return pd.DataFrame([row for labels in found for row in labels], columns=["id", "class"])


def _labels_in(file: Path) -> list[tuple[str, str]] | None:
    from scipy.io import loadmat

    with file.open("rb") as opened:
        try:
            content = loadmat(
                opened, variable_names=["classlist", "class2use_manual", "default_class_original"]
            )
        except Exception as error:  # SciPy raises all manner of types on corrupt input.
            raise GpurqaError(
                f"{file.name} is damaged, or is not saved for MATLAB 7 or earlier ({error})"
            ) from None
    if "classlist" not in content:
        return None
    table, classes = content["classlist"], _texts(content.get("class2use_manual", ()))
    if table.dtype.kind not in "fiu" or (table.size and table.shape[1] <= _MANUAL):
        raise GpurqaError(f"the classlist of {file.name} is not a table of images and classes")
    not_judged = {_NOT_JUDGED, ""}
    if not (table[:, _AUTOMATIC : _AUTOMATIC + 1] > 0).any():
        # Without a classifier's results, every image starts out in the default class.
        not_judged.update(name.lower() for name in _texts(content.get("default_class_original", ())))
    labels = []
    for roi, index in table[:, [_ROI, _MANUAL]].tolist() if table.size else ():
        if index > len(classes):
            raise GpurqaError(
                f"{file.name} uses class {index:g}, and its class2use_manual has {len(classes)}"
            )
        if roi >= 1 and index >= 1 and (name := classes[int(index) - 1]).lower() not in not_judged:
            labels.append((f"{file.stem}_{int(roi):05d}", name))
    return labels


def _texts(cells: ArrayLike) -> list[str]:
    """Read a cell array of names, or a matrix of characters."""
    return ["".join(map(str, np.ravel(cell))).strip() for cell in np.ravel(cells)]
