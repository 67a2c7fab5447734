"""From a unit's objects to the measured columns of its rows."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gpurqa._core import gpu
from gpurqa._core.backends import Backend
from gpurqa._core.errors import GpurqaError, Status, Unmeasurable
from gpurqa.features import catalogue
from gpurqa.outline.options import Segmentation
from gpurqa.outline.segment import find_shape
from gpurqa.outline.shape import Shape
from gpurqa.pipeline import columns
from gpurqa.pipeline.journal import Journal
from gpurqa.pipeline.schema import SIZES
from gpurqa.pipeline.settings import Settings
from gpurqa.pipeline.sizes import sizes
from gpurqa.sources.crops import split_mask
from gpurqa.sources.masks import Masks
from gpurqa.sources.units import Item

log = logging.getLogger("gpurqa")

MAX_PIXELS_HELD = 1 << 24
"""Shapes are measured once they hold this many pixels, at 4 to 12 bytes each."""
MAX_SHAPES_HELD = 4096


def shape_of(item: Item, pixels: NDArray[Any], segmentation: Segmentation, masks: Masks | None) -> Shape:
    """Find an object by the user's mask, else by one that its image carries, else by segmentation."""
    pixels, own_mask = split_mask(pixels)
    return find_shape(pixels, segmentation, own_mask if masks is None else masks.load(item.id))


@dataclass
class Measuring:
    """Takes objects one by one, and measures them in batches of bounded memory."""

    settings: Settings
    masks: Masks | None
    backend: Backend
    journal: Journal
    statuses: list[Status] = field(default_factory=list)
    examples: dict[Status, str] = field(default_factory=dict)
    """For each failure, the first object that met it and why."""

    def __post_init__(self) -> None:
        self._names = catalogue.columns(self.settings.features)
        self._held: list[tuple[int, str, Shape]] = []
        self._pixels_held = 0
        self._touching: list[int] = []
        self._sizes: dict[int, Sequence[float]] = {}
        self._blocks: list[tuple[list[int], np.ndarray]] = []

    def add(self, item: Item, pixel_size: float | None) -> None:
        """Take the next object."""
        row = len(self.statuses)
        self.statuses.append(Status.OK)
        if not self.journal.careful:
            self._hold(row, item, pixel_size)
            if self._pixels_held >= MAX_PIXELS_HELD or len(self._held) >= MAX_SHAPES_HELD:
                self._flush()
        elif row in self.journal.deadly:
            self._fail(row, item.id, Status.CRASHED, "it kills the process that measures it")
        else:
            with self.journal.watching(row):
                self._hold(row, item, pixel_size)
                self._flush()

    def finish(self) -> dict[str, pa.Array]:
        """Give the status, `touches_border`, sizes and features of every object taken."""
        self._flush()
        count = len(self.statuses)
        ok = np.array([status is Status.OK for status in self.statuses], dtype=bool)
        touching = np.zeros(count, bool)
        touching[self._touching] = True
        values = np.full((len(SIZES) + len(self._names), count), np.nan)
        if self._sizes:
            values[: len(SIZES), list(self._sizes)] = np.array(list(self._sizes.values())).T
        for rows, block in self._blocks:
            values[len(SIZES) :, rows] = block.T
        values[:, ~ok] = np.nan
        return {
            "status": columns.texts(self.statuses),
            "touches_border": columns.flags(touching, ok),
            **dict(zip((*SIZES, *self._names), map(columns.floats, values), strict=True)),
        }

    def _hold(self, row: int, item: Item, pixel_size: float | None) -> None:
        try:
            shape = shape_of(item, item.load(), self.settings.segmentation, self.masks)
            if pixel_size:
                self._sizes[row] = sizes(shape, pixel_size)
        except Unmeasurable as error:
            self._fail(row, item.id, error.status, error.reason)
        except OSError as error:
            self._fail(row, item.id, Status.READ_ERROR, str(error))
        except Exception as error:
            self._blame(row, item.id, error)
        else:
            if shape.touches_border:
                self._touching.append(row)
            self._held.append((row, item.id, shape))
            self._pixels_held += shape.mask.size

    def _flush(self) -> None:
        held, self._held, self._pixels_held = self._held, [], 0
        if held:
            self._measure(held)

    def _measure(self, held: list[tuple[int, str, Shape]]) -> None:
        rows, ids, shapes = zip(*held, strict=True)
        try:
            measured = catalogue.measure(
                shapes, self.settings.features, self.settings.recurrence, self.backend
            )
        except Exception as error:
            if len(held) == 1 or _is_not_the_objects_fault(error):
                self._blame(rows[0], ids[0], error)
                return
        else:
            self._blocks.append((list(rows), measured.values))
            for position, status in measured.failed.items():
                reason = f"its outline has {len(shapes[position].series):,} points"
                self._fail(rows[position], ids[position], status, reason)
            return
        self._measure(held[: len(held) // 2])
        self._measure(held[len(held) // 2 :])

    def _blame(self, row: int, name: str, error: Exception) -> None:
        if _is_not_the_objects_fault(error):
            raise error
        log.debug("Measuring %r failed", name, exc_info=error)
        status = error.status if isinstance(error, Unmeasurable) else Status.CRASHED
        self._fail(row, name, status, f"{type(error).__name__}: {error}")

    def _fail(self, row: int, name: str, status: Status, reason: str) -> None:
        self.statuses[row] = status
        self.examples.setdefault(status, f"{name!r}: {reason}")


def _is_not_the_objects_fault(error: Exception) -> bool:
    if isinstance(error, Unmeasurable):
        return False
    return isinstance(error, GpurqaError | ImportError | OSError) or gpu.is_cuda_error(error)
