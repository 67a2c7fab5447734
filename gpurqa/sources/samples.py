"""What is known of a sample: its water, its place, and the instrument that looked at it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from itertools import compress
from typing import TypeAlias

import cv2
import numpy as np

from gpurqa._core.arrays import Flags, Floats

MAX_DEPTH_M = 11_000
TRACK_TOLERANCE_M = 0.1
"""A track keeps only the points that it needs to stay this near to the recorded depths."""
TRACK_STEP_SECONDS = 20
"""It also keeps a point this often, so that a longer step is a gap in the record."""
SPIKE_M, SPIKE_STEPS = 5, 3
"""A depth is a faulty reading if it lies this far, and so many usual steps, beyond both its neighbours."""

Track: TypeAlias = tuple[tuple[float, float], ...]
"""Where an instrument was: seconds since 1970 and a depth in metres, in order of time."""
DepthVolumes: TypeAlias = tuple[tuple[float, float, float], ...]
"""The top and the bottom in metres of each range of depth, and the millilitres that were seen in it."""

_WATER = ("volume_ml", "depth_volumes", "ml_per_metre", "ml_per_second", "volume_note")
_OTHER_QUANTITIES = (
    *("subsample_fraction", "pixel_size_um", "direction", "depth_offset_m"),
    *("time", "depth_m", "latitude", "longitude"),
)


class Direction(StrEnum):
    """The part of a cast in which water was sampled."""

    DOWN = "down"
    UP = "up"
    BOTH = "both"


@dataclass(frozen=True, slots=True)
class Sample:
    """A body of water whose objects are counted together, or one size fraction of it. It may be empty."""

    name: str
    volume_ml: float | None = None
    subsample_fraction: float | None = None
    pixel_size_um: float | None = None
    time: str | None = None
    """In UTC, as ISO 8601 text."""
    depth_m: float | None = None
    latitude: float | None = None
    longitude: float | None = None
    size_fraction: str | None = None
    """Which part of a sieved catch this is. The size fractions of one sample share its water."""
    objects: int | None = None
    """The rows that it had in the whole table, where that is recorded."""
    instrument: str | None = None
    volume_note: str | None = field(default=None, compare=False)
    """How its volume was found, or why it has none."""
    pixel_note: str | None = field(default=None, compare=False)
    """The same for its pixel size."""
    is_subsampled: bool = False
    """Whether only part of a catch was imaged, though the source gives no `subsample_fraction`. Any volume
    that it gives is then the water that this part stands for."""
    tow_ml: float | None = None
    """The water of the whole catch, which becomes the volume once the user gives the subsample."""
    impossible: tuple[tuple[str, str], ...] = ()
    """Each quantity that its source gives a value which cannot be true, and why. The user must replace it."""
    depth_volumes: DepthVolumes = ()
    ml_per_metre: float | None = None
    ml_per_second: float | None = None
    """These three are the ways to give the water of a cast."""
    direction: str | None = None
    """The `Direction` that the user has given."""
    depth_offset_m: float | None = None
    """How far below the pressure sensor the camera of a cast was."""
    track: Track = ()

    def __post_init__(self) -> None:
        for name in ("impossible", "depth_volumes", "track"):  # JSON gives lists.
            if isinstance(rows := getattr(self, name), list):
                object.__setattr__(self, name, tuple(map(tuple, rows)))

    @property
    def key(self) -> tuple[str, str | None]:
        """What its rows have as `sample` and `size_fraction`."""
        return self.name, self.size_fraction

    @property
    def is_cast(self) -> bool:
        """Whether its water is known along the way, and not only as a whole."""
        return bool(self.depth_volumes or self.ml_per_metre or self.ml_per_second)

    @property
    def has_volume(self) -> bool:
        """Whether its water is known in any way."""
        return bool(self.volume_ml) or self.is_cast

    def updated(self, newer: "Sample") -> "Sample":
        """Give it with the quantities that a newer description has. Any new volume replaces all the old."""
        known = [name for name in _OTHER_QUANTITIES if getattr(newer, name) is not None]
        names = [*known, *(_WATER if newer.has_volume else ())]
        names += ["pixel_note"] if newer.pixel_size_um else []
        impossible = tuple((name, reason) for name, reason in self.impossible if name not in names)
        # One haul may be in several folders.
        track = tuple(sorted((dict(self.track) | dict(newer.track)).items())) if newer.track else self.track
        sample = replace(
            self, impossible=impossible, track=track, **{name: getattr(newer, name) for name in names}
        )
        if sample.tow_ml and sample.subsample_fraction and not sample.has_volume:
            return replace(
                sample, volume_ml=sample.tow_ml, volume_note="that of the tow, with the subsample given"
            )
        return sample


def spikes(depths: Floats) -> Flags:
    """Mark the faulty readings among successive depths."""
    if len(depths) < 3:
        return np.zeros(len(depths), bool)
    steps = np.diff(depths)
    least = max(SPIKE_M, SPIKE_STEPS * float(np.median(np.abs(steps))))
    is_far = np.minimum(np.abs(steps[:-1]), np.abs(steps[1:])) > least
    return np.pad(is_far & (steps[:-1] * steps[1:] < 0), 1)


def thinned_track(points: Sequence[tuple[float, float]]) -> Track:
    """Keep the corners of a record of times and depths, without its spikes."""
    if len(points) < 3:
        return tuple(points)
    points = list(compress(points, ~spikes(np.array(points)[:, 1])))
    from_start = (np.array(points) - (points[0][0], 0)).astype(np.float32)
    corners = cv2.approxPolyDP(from_start, TRACK_TOLERANCE_M, closed=False)
    seconds = from_start[:, 0]
    is_kept = np.isin(seconds, corners[:, 0, 0])
    is_kept[1:] |= np.diff(seconds // TRACK_STEP_SECONDS) > 0
    is_kept[:-1] |= np.diff(seconds) > TRACK_STEP_SECONDS
    return tuple(compress(points, is_kept))
