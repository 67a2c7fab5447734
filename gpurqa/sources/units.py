"""What every source format gives the pipeline: units of work, and the objects in them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from numpy.typing import NDArray

METADATA = pa.schema(
    [
        ("sample", pa.string()),
        ("time", pa.timestamp("ms", tz="UTC")),
        ("depth_m", pa.float64()),
        ("latitude", pa.float64()),
        ("longitude", pa.float64()),
        ("temperature_c", pa.float64()),
        ("salinity", pa.float64()),
        ("oxygen", pa.float64()),
        ("annotation_status", pa.string()),
        ("annotation_category", pa.string()),
    ]
)
"""An object's metadata, under the same names whatever the instrument. Null where unknown."""


@dataclass(frozen=True, slots=True)
class Sample:
    """A body of water whose objects are counted together. It may have none."""

    name: str
    volume_ml: float | None = None
    subsample_fraction: float | None = None
    pixel_size_um: float | None = None
    time: str | None = None
    """In UTC, as ISO 8601 text."""
    depth_m: float | None = None
    latitude: float | None = None
    longitude: float | None = None


@dataclass(slots=True)
class Item:
    """One object of a source."""

    id: str
    label: str | None
    load: Callable[[], NDArray[Any]]
    """Read and decode the pixels, as (height, width) or (height, width, RGB or RGBA), or raise
    `Unmeasurable`. Valid until the unit yields its next item."""
    metadata: Mapping[str, object]
    """Values for some of the columns of `METADATA`."""


class Unit(ABC):
    """A bin, or a slice of an archive or folder: what one task reads, and what a run resumes by.

    Units are pickled and sent to workers, so those of files hold names and offsets, never pixels.
    """

    source: str
    """The `source` column of its rows."""
    fingerprint: str
    """A hex digest that changes whenever its rows would. No two units of a listing share one."""
    count: int
    """About how many objects it holds."""
    samples: tuple[Sample, ...] = ()
    """The samples that its objects belong to, and any empty ones that it stands for."""

    @abstractmethod
    def items(self) -> Iterator[Item]:
        """Yield its objects in a fixed order. No pixels are decoded until `load` is called."""
