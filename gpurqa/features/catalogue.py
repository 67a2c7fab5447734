"""The table that names the feature sets."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from importlib import import_module
from itertools import cycle, islice

import numpy as np

from gpurqa._core.arrays import Floats
from gpurqa._core.backends import GPU_START_SECONDS, Backend, Backends
from gpurqa._core.errors import GpurqaError, Status
from gpurqa._core.trials import Stage
from gpurqa.features import image_sets
from gpurqa.features.deep.weights import is_installed
from gpurqa.features.featureset import Measured, Measurer
from gpurqa.outline import Shape, find_shape
from gpurqa.recurrence import Parameters
from gpurqa.synthetic import draw_shapes

DEEP = "deep"
"""It needs an extra and a download, so no group has it."""
SETS = {
    "standard": "standard",
    "rqa": "recurrence",
    "esq": "recurrence",
    **dict.fromkeys(image_sets.COLUMNS, "image_sets"),
    "loops": "loops",
    "coccolith": "coccolith",
    DEEP: "deep",
}
"""Each set's module, in the order of a table's columns. The module has a `MEASURER`, and if it serves
several sets, a dict `COLUMNS` that says which columns belong to each. The image sets have no
`MEASURER`, since they run on the CPU under every back end."""

PAPER = ("standard", "rqa", "esq")
DEFAULT = (*PAPER, *image_sets.COLUMNS)
GROUPS = {"paper": PAPER, "default": DEFAULT, "all": tuple(name for name in SETS if name != DEEP)}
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


def _measurers(sets: Iterable[str]) -> dict[str, Measurer]:
    modules = (SETS[name] for name in sets if name not in image_sets.COLUMNS)
    return {module: import_module(f"gpurqa.features.{module}").MEASURER for module in modules}


def _stage(module: str, measurer: Measurer) -> Stage:
    def example(count: int) -> Callable[[Backend], Floats]:
        shapes = example_shapes(count)
        return lambda backend: measurer.measure(shapes, Parameters(), backend).values

    return Stage(f"{module} features", example, TRIAL_SHAPES, measurer.tolerance, measurer.max_threads)


def stages() -> list[Stage]:
    """List the parts of measuring that a GPU can do."""
    sets = SETS if is_installed() else GROUPS["all"]
    return [_stage(module, each) for module, each in _measurers(sets).items()]


def extra_seconds(sets: Iterable[str]) -> float:
    """Give about how much longer one core takes for an object than with the default sets."""
    return sum(measurer.seconds_per_shape for measurer in _measurers(sets).values())


def measure(
    shapes: Sequence[Shape], sets: Sequence[str], parameters: Parameters, backends: Backends
) -> Measured:
    """Measure a batch of shapes, giving `columns(sets)`. Sets that share a module share its work."""
    names: list[str] = []
    blocks = []
    failed: dict[int, Status] = {}
    for module, measurer in _measurers(sets).items():
        names += measurer.columns
        block = np.zeros((0, len(measurer.columns)))
        if shapes:
            # A batch that would pay for a GPU by itself need not be tried on the CPU first.
            seconds = measurer.seconds_per_shape * len(shapes)
            block, failures = backends.run(
                _stage(module, measurer),
                partial(measurer.measure, shapes, parameters),
                seconds if seconds > GPU_START_SECONDS else None,
            )
            failed = failures | failed
        blocks.append(block)
    if of_images := [name for name in image_sets.COLUMNS if name in sets]:
        names += columns(of_images)
        blocks.append(image_sets.measure(shapes, of_images))
    place = {name: index for index, name in enumerate(names)}
    values = np.hstack(blocks).take([place[name] for name in columns(sets)], axis=1)
    values[list(failed)] = np.nan
    return Measured(values, failed)
