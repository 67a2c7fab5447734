"""The table that names the feature sets."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from importlib import import_module
from itertools import cycle, islice

import numpy as np

from gpurqa._core.arrays import Floats
from gpurqa._core.backends import Backend, Backends
from gpurqa._core.errors import GpurqaError, Status
from gpurqa._core.trials import Stage
from gpurqa.features.featureset import Measured, Measurer, PatchMeasurer
from gpurqa.features.patch import Patch
from gpurqa.outline import Shape, find_shape
from gpurqa.recurrence import Parameters
from gpurqa.synthetic import draw_shapes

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
TRIAL_SHAPES = 1024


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


def example_shapes(count: int) -> list[Shape]:
    """Give drawn shapes of three sizes, filled with noise."""
    rng = np.random.default_rng(0)
    masks = (mask.repeat(scale, 0).repeat(scale, 1) for scale in (1, 2, 3) for _, mask in draw_shapes(1))
    shapes = (find_shape(rng.integers(0, 256, mask.shape, np.uint8), mask=mask) for mask in masks)
    return list(islice(cycle(shapes), count))


def _measurers(sets: Iterable[str]) -> dict[str, Measurer | PatchMeasurer]:
    return {SETS[name]: import_module(f"gpurqa.features.{SETS[name]}").MEASURER for name in sets}


def _stage(module: str, measurer: Measurer) -> Stage:
    def example(count: int) -> Callable[[Backend], Floats]:
        shapes = example_shapes(count)
        return lambda backend: measurer.measure(shapes, Parameters(), backend).values

    return Stage(f"{module} features", example, TRIAL_SHAPES, max_threads=measurer.max_threads)


def stages() -> list[Stage]:
    """List the parts of measuring that a GPU can do."""
    return [_stage(module, each) for module, each in _measurers(SETS).items() if isinstance(each, Measurer)]


def measure(
    shapes: Sequence[Shape], sets: Sequence[str], parameters: Parameters, backends: Backends
) -> Measured:
    """Measure a batch of shapes, giving `columns(sets)`. Sets that share a module share its work."""
    measurers = _measurers(sets)
    names = [name for measurer in measurers.values() for name in measurer.columns]
    values = np.zeros((len(shapes), len(names)))
    blocks = np.hsplit(values, np.cumsum([len(measurer.columns) for measurer in measurers.values()])[:-1])
    failed: dict[int, Status] = {}
    one_by_one = []
    for (module, measurer), block in zip(measurers.items(), blocks, strict=True):
        if isinstance(measurer, PatchMeasurer):
            one_by_one.append((measurer.fill, block))
        elif shapes:
            block[:], failures = backends.run(
                _stage(module, measurer), partial(measurer.measure, shapes, parameters)
            )
            failed = failures | failed
    if one_by_one:
        for row, patch in enumerate(map(Patch, shapes)):
            for fill, block in one_by_one:
                fill(patch, block[row])
        # They start from float32 images. Digits beyond those are noise, and would double the table on disk.
        for _, block in one_by_one:
            block[:] = block.astype(np.float32)
    values[list(failed)] = np.nan
    place = {name: index for index, name in enumerate(names)}
    return Measured(values[:, [place[name] for name in columns(sets)]], failed)
