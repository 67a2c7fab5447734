"""From a shard's objects to the measured columns of its rows. A failure costs one row, or stops the run."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from gpurqa._core.arrays import Floats, Pixels
from gpurqa._core.backends import Backends
from gpurqa._core.errors import GpurqaError, Status, Unmeasurable
from gpurqa._core.jit import jit
from gpurqa.features import catalogue
from gpurqa.outline import Segmentation, Shape, Sizes, bits_needed, find_shape, in_micrometres, measure_sizes
from gpurqa.sources import Image, Item, Masks, OwnOutput
from gpurqa.table import SIZES, Chunk, Settings

log = logging.getLogger("gpurqa")

MAX_PIXELS_HELD = 1 << 24
"""Shapes are measured once they hold this many pixels, at 4 to 12 bytes each."""
MAX_SHAPES_HELD = 4096
MAX_PIXELS_DECODED = 1 << 20
"""Images are segmented once they have this many pixels. Decoding some and then segmenting them is a tenth
quicker than taking turns, as the processor keeps each step's code and learns its branches."""
MIN_AREA, MIN_STEPS = 32, 64
"""With fewer pixels, or fewer changes of grey along its rows, an object is a speck: another can have
the very same pixels by chance."""
JOURNAL_SUFFIX = ".journal"
STRIKES = 2
"""Deaths at one object that convict it. One may be chance: a worker can be killed from outside."""


class DeeperImage(Exception):
    """An image needs more bits than the run has allowed for so far."""


def shape_of(name: str, image: Image, segmentation: Segmentation, masks: Masks | None) -> Shape:
    """Find an object by the user's mask, else by one that its file carries, else by segmentation."""
    return find_shape(image.pixels, segmentation, image.mask if masks is None else masks.load(name))


class Journal:
    """Finds the object or the frame that kills its worker.

    A task keeps a journal file while it runs, so one that is there at the start means that an attempt
    died. The next attempt is careful: it tries one object at a time, and notes which.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self.careful = path.exists()
        # An attempt is a line of "+position" on starting an object, and " " on leaving it alive.
        attempts = path.read_bytes().split(b"\n") if self.careful else []
        deaths = Counter(last for line in attempts if (last := line.rpartition(b"+")[2]).isdigit())
        self.deadly = {int(position) for position, count in deaths.items() if count >= STRIKES}

    def __enter__(self) -> Self:
        self._file = self._path.open("ab", buffering=0)
        self._file.write(b"\n")
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()
        self._path.unlink(missing_ok=True)

    @contextmanager
    def watching(self, position: int) -> Iterator[None]:
        """Blame what has this position if the process dies meanwhile, or refuse it if it is convicted."""
        if position in self.deadly:
            raise Unmeasurable(Status.CRASHED, "it kills the process that measures it")
        self._file.write(b"+%d" % position)
        try:
            yield
        finally:
            self._file.write(b" ")


@dataclass(frozen=True)
class Recipe:
    """How a run measures its objects."""

    settings: Settings
    masks: Masks | None = None
    finds_bit_depth: bool = False
    """Whether the bit depth follows from the run's images, rather than from the user or a model."""
    keeps_series: bool = False
    """Whether the rows have a further column `series`, with each object's distance series."""

    def check_depth(self, pixels: Pixels) -> None:
        """Raise `DeeperImage` if the run must start again with more bits."""
        if self.finds_bit_depth and (bits_needed(pixels) or 0) > (self.settings.segmentation.bit_depth or 0):
            raise DeeperImage


class _Held(NamedTuple):
    row: int
    name: str
    shape: Shape


@dataclass
class Measuring:
    """Takes objects one by one, and measures them in batches of bounded memory."""

    recipe: Recipe
    backends: Backends
    journal: Journal
    with_sizes: bool
    examples: dict[Status, str] = field(default_factory=dict)
    """For each failure, the first object that met it and why."""

    def __post_init__(self) -> None:
        self.recipe.settings.with_own_weights()  # A worker on another machine has a copy of its own.
        self._statuses: list[Status] = []
        self._hashes: list[str | None] = []
        self._decoded: list[tuple[int, str, Image]] = []
        self._pixels_decoded = 0
        self._held: list[_Held] = []
        self._pixels_held = 0
        self._found: dict[int, dict[str, object]] = {}
        self._sizes: dict[int, Sizes] = {}
        self._blocks: list[tuple[list[int], Floats]] = []
        if self.journal.careful and self.backends.name == "auto":
            self.backends = Backends("cpu")  # It may be the GPU's libraries that crash.

    def add(self, item: Item, is_wanted: bool = True) -> None:
        """Take the next object. It has no row if it raises `OwnOutput`, and no values unless it is wanted."""
        row, status, pixel_hash = len(self._statuses), Status.OK, None
        try:
            if is_wanted:
                if self.journal.careful:
                    self._try_alone(row, item)
                image = item.load()
                pixel_hash = image.pixel_hash()
                self._decoded.append((row, item.id, image))
                self._pixels_decoded += image.pixels.size
        except Exception as error:
            status = self._blame(item.id, error)
        self._statuses.append(status)
        self._hashes.append(pixel_hash)
        if self._pixels_decoded >= MAX_PIXELS_DECODED:
            self._segment()

    def finish(self, pixel_sizes: pa.Array) -> Chunk:
        """Give the status, flags, sizes and features of every object taken."""
        self._segment()
        self._flush()
        names = catalogue.columns(self.recipe.settings.features)
        values = np.full((len(SIZES) + len(names), len(self._statuses)), np.nan)
        if rows := list(self._sizes):
            side = pixel_sizes.to_numpy(zero_copy_only=False)[rows]
            values[: len(SIZES), rows] = in_micrometres(list(self._sizes.values()), side).T
        for rows, block in self._blocks:
            values[len(SIZES) :, rows] = block.T
        values[:, [status is not Status.OK for status in self._statuses]] = np.nan
        found = [
            self._found.get(row) if status is Status.OK else None for row, status in enumerate(self._statuses)
        ]
        kinds = {"speck": pa.bool_(), "touches_border": pa.bool_(), "series": pa.list_(pa.float64())}
        return {
            "status": pa.array(self._statuses, pa.string()),
            "pixel_hash": pa.array(self._hashes, pa.string()),
            **{name: pa.array([each and each[name] for each in found], kind) for name, kind in kinds.items()},
            **{
                name: pa.array(row, mask=np.isnan(row))
                for name, row in zip((*SIZES, *names), values, strict=True)
            },
        }

    def _try_alone(self, row: int, item: Item) -> None:
        """Measure one object on the CPU, so that a crash of the GPU's libraries is never laid to it."""
        settings = self.recipe.settings
        with self.journal.watching(row):
            shape = self._shape(item.id, item.load())
            if self.with_sizes:
                measure_sizes(shape)
            catalogue.measure([shape], settings.features, settings.recurrence, Backends("cpu"))

    def _shape(self, name: str, image: Image) -> Shape:
        self.recipe.check_depth(image.pixels)
        return shape_of(name, image, self.recipe.settings.segmentation, self.recipe.masks)

    def _segment(self) -> None:
        """Find the shapes of the decoded images, and measure them whenever enough are held."""
        decoded, self._decoded, self._pixels_decoded = self._decoded, [], 0
        for row, name, image in decoded:
            try:
                self._hold(row, name, image)
            except Exception as error:
                self._statuses[row] = self._blame(name, error)
            if self._pixels_held >= MAX_PIXELS_HELD or len(self._held) >= MAX_SHAPES_HELD:
                self._flush()

    def _hold(self, row: int, name: str, image: Image) -> None:
        shape = self._shape(name, image)
        self._found[row] = {
            "speck": shape.area < MIN_AREA or _is_plain(shape.bright),
            "touches_border": shape.touches_border,
            "series": shape.series if self.recipe.keeps_series else None,
        }
        if self.with_sizes:
            self._sizes[row] = measure_sizes(shape)
        self._held.append(_Held(row, name, shape))
        self._pixels_held += shape.mask.size

    def _flush(self) -> None:
        held, self._held, self._pixels_held = self._held, [], 0
        if held:
            self._measure(held)

    def _measure(self, held: list[_Held]) -> None:
        """Measure a batch. If that fails, halve it until the object at fault is alone."""
        settings = self.recipe.settings
        try:
            measured = catalogue.measure(
                [each.shape for each in held], settings.features, settings.recurrence, self.backends
            )
        except Exception as error:
            if len(held) == 1 or isinstance(error, GpurqaError):
                self._statuses[held[0].row] = self._blame(held[0].name, error)
                return
        else:
            self._blocks.append(([each.row for each in held], measured.values))
            for position, status in measured.failed.items():
                row, name, shape = held[position]
                self._statuses[row] = self._blame(
                    name, Unmeasurable(status, f"its outline has {len(shape.series):,} points")
                )
            return
        self._measure(held[: len(held) // 2])
        self._measure(held[len(held) // 2 :])

    def _blame(self, name: str, error: Exception) -> Status:
        """Give the status of an object that has failed, or raise if the fault is not the object's."""
        if isinstance(error, Unmeasurable):
            status, reason = error.status, error.reason
        elif isinstance(error, OSError):
            status, reason = Status.READ_ERROR, str(error)
        elif isinstance(error, MemoryError):
            raise GpurqaError(
                f"there is too little memory to measure {name!r}; free some, or lower `workers=`"
            ) from error
        elif isinstance(error, GpurqaError | OwnOutput | DeeperImage | ImportError):
            raise error
        else:
            status, reason = Status.CRASHED, f"{type(error).__name__}: {error}"
            log.debug("Measuring %r failed", name, exc_info=error)
        if status in (Status.CRASHED, Status.READ_ERROR) and status not in self.examples:
            self._check_machine()
        self.examples.setdefault(status, f"{name!r}: {reason}")
        return status

    def _check_machine(self) -> None:
        """Stop the run if even a drawn shape cannot be measured, as when compiled code fails to load."""
        settings = self.recipe.settings
        try:
            catalogue.measure(
                catalogue.example_shapes(1), settings.features, settings.recurrence, self.backends
            )
        except Exception as error:
            raise GpurqaError(
                f"this machine cannot measure even a drawn shape ({error!r}); see `gpurqa doctor`"
            ) from error


@jit
def _is_plain(image: Pixels) -> bool:
    """Tell whether an image has fewer than `MIN_STEPS` changes of grey, row after row."""
    grey, steps = image.reshape(-1), 0
    for at in range(1, len(grey)):
        steps += grey[at] != grey[at - 1]
        if steps == MIN_STEPS:
            return False
    return True
