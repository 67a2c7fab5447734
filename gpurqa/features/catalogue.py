"""The table that names the feature sets."""

from collections.abc import Iterable, Sequence
from importlib import import_module

import numpy as np

from gpurqa._core.backends import Backend
from gpurqa._core.errors import GpurqaError, Status
from gpurqa.features.featureset import Measured, PatchMeasurer
from gpurqa.outline.shape import Shape
from gpurqa.recurrence.parameters import Parameters

SETS = {
    "standard": "standard",
    "rqa": "recurrence",
    "esq": "recurrence",
    "grey": "grey",
    "levels": "levels",
    "thickness": "thickness",
    "texture": "texture",
    "profile": "profile",
    "symmetry": "symmetry",
    "fourier": "fourier",
    "curvature": "curvature",
    "hull": "hull",
    "colour": "colour",
    "loops": "loops",
    "coccolith": "coccolith",
}
"""Each set's module, in the order of a table's columns. The module has a `MEASURER`, and if it serves
several sets, a dict `COLUMNS` that says which columns belong to each."""

PAPER = ("standard", "rqa", "esq")
DEFAULT = (
    *PAPER,
    *(
        "grey",
        "levels",
        "thickness",
        "texture",
        "profile",
        "symmetry",
        "fourier",
        "curvature",
        "hull",
        "colour",
    ),
)
GROUPS = {"paper": PAPER, "default": DEFAULT, "all": tuple(SETS)}


def resolve(features: str | Iterable[str] | None) -> tuple[str, ...]:
    """Turn names of sets and groups, in a list or with commas, into sets in the order of `SETS`."""
    text = "default" if features is None else features if isinstance(features, str) else ",".join(features)
    chosen: set[str] = set()
    for name in filter(None, (word.strip().lower() for word in text.split(","))):
        if name not in SETS and name not in GROUPS:
            raise GpurqaError(f"feature set {name!r} is unknown; choose from {', '.join([*GROUPS, *SETS])}")
        chosen.update(GROUPS.get(name, (name,)))
    if not chosen:
        raise GpurqaError(f"features={features!r} names no feature set")
    return tuple(name for name in SETS if name in chosen)


def columns(sets: Iterable[str]) -> tuple[str, ...]:
    """List the columns of some sets."""
    names: list[str] = []
    for name in sets:
        module = import_module(f"gpurqa.features.{SETS[name]}")
        names += module.COLUMNS[name] if hasattr(module, "COLUMNS") else module.MEASURER.columns
    return tuple(names)


def measure(
    shapes: Sequence[Shape], sets: Sequence[str], parameters: Parameters, backend: Backend
) -> Measured:
    """Measure a batch of shapes, giving `columns(sets)`. Sets that share a module share its work."""
    modules = dict.fromkeys(SETS[name] for name in sets)
    measurers = [import_module(f"gpurqa.features.{module}").MEASURER for module in modules]
    names = [name for measurer in measurers for name in measurer.columns]
    values = np.zeros((len(shapes), len(names)))
    blocks = np.hsplit(values, np.cumsum([len(measurer.columns) for measurer in measurers[:-1]], dtype=int))
    failed: dict[int, Status] = {}
    one_by_one = []
    for measurer, block in zip(measurers, blocks, strict=True):
        if isinstance(measurer, PatchMeasurer):
            one_by_one.append((measurer.fill, block))
        elif shapes:
            block[:], failures = measurer.measure(shapes, parameters, backend)
            failed = failures | failed
    if one_by_one:
        from gpurqa.features.patch import Patch

        for row, patch in enumerate(map(Patch, shapes)):
            for fill, block in one_by_one:
                fill(patch, block[row])
        # They start from float32 images. Digits beyond those are noise, and would double the table on disk.
        for _, block in one_by_one:
            block[:] = block.astype(np.float32)
    values[list(failed)] = np.nan
    place = {name: index for index, name in enumerate(names)}
    return Measured(values[:, [place[name] for name in columns(sets)]], failed)
