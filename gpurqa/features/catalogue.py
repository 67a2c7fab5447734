"""The table that names the feature sets."""

from collections.abc import Iterable, Sequence
from importlib import import_module

import numpy as np

from gpurqa.backends import Backend
from gpurqa.errors import GpurqaError, Status
from gpurqa.features.featureset import Measured, Measurer
from gpurqa.outline.shape import Shape
from gpurqa.recurrence.parameters import Parameters

SETS = {
    "standard": "standard",
    "rqa": "recurrence",
    "esq": "recurrence",
}
"""Each set's module, in the order of a table's columns. The module has a `MEASURER`, and if it serves
several sets, a dict `COLUMNS` that says which columns belong to each."""

PAPER = ("standard", "rqa", "esq")
GROUPS = {"paper": PAPER, "default": PAPER, "all": tuple(SETS)}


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
    place = {name: index for index, name in enumerate(columns(sets))}
    values = np.empty((len(shapes), len(place)))
    failed: dict[int, Status] = {}
    for module in dict.fromkeys(SETS[name] for name in sets) if shapes else ():
        measurer: Measurer = import_module(f"gpurqa.features.{module}").MEASURER
        measured = measurer.measure(shapes, parameters, backend)
        for name, column in zip(measurer.columns, measured.values.T, strict=True):
            if name in place:
                values[:, place[name]] = column
        failed = measured.failed | failed
    values[list(failed)] = np.nan
    return Measured(values, failed)
