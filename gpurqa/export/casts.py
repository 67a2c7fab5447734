"""The water of a cast: how much an instrument saw at each depth, and which objects were in it."""

import logging
from collections import Counter
from collections.abc import Iterator
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from gpurqa._core.arrays import Flags, Floats
from gpurqa._core.errors import GpurqaError, counted
from gpurqa.export.bins import Binning, check_size
from gpurqa.export.classified import Classified
from gpurqa.export.tracks import MIN_CAST_M, Leg, Route, lengthened
from gpurqa.sources import TRACK_STEP_SECONDS, Direction, Sample, instruments
from gpurqa.table import Chunk

log = logging.getLogger("gpurqa")

MAX_PAUSE_SECONDS = 600
"""After so long without an object, nothing says that the instrument was still running."""
MAX_MISSED_RECORDS = 3
"""Telemetry that stops for longer than this many of its usual steps has a gap."""
MAX_STRAY_SHARE = 0.02
"""So few objects may lack a place on a cast's route without putting its water in doubt."""
_LEAST_OVERLAP = 1e-9  # of a bin, below which an overlap is an error of rounding


class Stretch(NamedTuple):
    """A part of a cast, along which the water is spread evenly. What is unknown is NaN."""

    top: float
    bottom: float
    start: float
    end: float
    """Times are in seconds since 1970."""
    millilitres: float


class _Unknown(Exception):
    """Why a cast's water cannot be worked out."""


class Cast:
    """One cast, from its sample and the distinct `seconds` and `depth_m` of its objects."""

    def __init__(self, sample: Sample, objects: pd.DataFrame) -> None:
        self._sample, self._offset = sample, sample.depth_offset_m or 0
        self._objects = objects = objects.assign(depth_m=objects["depth_m"] + self._offset)
        goes_by_depth = sample.depth_volumes or (sample.ml_per_metre and not sample.track)
        if goes_by_depth and objects["depth_m"].isna().any():
            raise _Unknown("some of their objects have no depth")
        self._route = self._recorded_route() if sample.track else self._route_of_objects()
        self._legs = self._sampled_legs()
        """The parts of the route that count. With none, times say nothing, and every object counts."""
        self.stretches = [each for each in self._stretches() if each.millilitres > 0]
        if not self.stretches:
            raise _Unknown("their objects lack the depths or times that their volume needs")
        self.volume_ml = sum(each.millilitres for each in self.stretches)

    def place(self, seconds: Floats, depths: Floats) -> tuple[Floats, Flags, Flags]:
        """Give objects' depths, and mark those that were on the sampled way, and those in known water."""
        sample, route, depths = self._sample, self._route, depths + self._offset
        if sample.track:  # An object's own depth is that of the nearest record, which may be metres away.
            depths = np.where(np.isnan(depths), np.nan, np.interp(seconds, route.times, route.depths))
        on_the_way = np.full(len(depths), not self._legs)
        is_passed = np.zeros(len(depths), bool)
        for leg in self._legs:
            on_the_way |= route.during(leg, seconds) & ~is_passed
            if sample.depth_volumes:  # Such a volume is that of one pass, without a soak before it.
                top, bottom = sorted(route.depths[[leg.first, leg.last]])
                is_passed |= (top <= depths) & (depths <= bottom)
        if not sample.depth_volumes:
            on_the_way &= ~route.in_pause(seconds) if self._legs else True
            return depths, on_the_way, on_the_way
        top, bottom, _ = np.array(sample.depth_volumes).T
        nearest = (np.searchsorted(top, depths, side="right") - 1).clip(0)
        return depths, on_the_way, (top[nearest] <= depths) & (depths <= bottom[nearest])

    def litres_by_bin(self, binning: Binning) -> "pd.Series[float] | None":
        """Share the water among bins, unless its depths or times are unknown."""
        top, bottom, start, end, millilitres = np.array(self.stretches).T
        is_by_depth = binning.by == "depth"
        low, high = np.array([top, bottom] if is_by_depth else [start * 1e3, end * 1e3]) / binning.width
        if binning.by == "sample" or np.isnan(low).any():
            return None
        first = np.floor(low + _LEAST_OVERLAP)
        counts = np.maximum(np.ceil(high - _LEAST_OVERLAP) - first, 1)
        check_size(counts.sum())
        stretch = np.repeat(np.arange(len(low)), counts.astype(int))
        bins = first[stretch] + np.arange(len(stretch)) - (counts.cumsum() - counts)[stretch]
        low, high = low[stretch], high[stretch]
        overlap = np.minimum(high, bins + 1) - np.maximum(low, bins)
        share = np.divide(overlap, high - low, out=np.ones(len(bins)), where=high > low)
        litres = pd.Series(share * millilitres[stretch] / 1e3).groupby(bins).sum()
        if self._sample.track or self._sample.depth_volumes:
            return litres
        # The ends of any other cast are estimates, and open no bin of their own.
        places = self._objects["depth_m"] if is_by_depth else self._objects["seconds"] * 1e3
        first_bin, last_bin = binning.number([places.min(), places.max()])
        return litres.loc[first_bin:last_bin]

    def _recorded_route(self) -> Route:
        times, depths = np.array(self._sample.track).T
        usual_step = max(float(np.median(np.diff(times))) if len(times) > 1 else 0, TRACK_STEP_SECONDS)
        return Route(times, depths + self._offset, MAX_MISSED_RECORDS * usual_step)

    def _route_of_objects(self) -> Route:
        depths = self._objects.groupby("seconds")["depth_m"].mean()
        route = Route.through(depths.index.to_numpy(float), depths.to_numpy(float))
        if self._sample.ml_per_second and np.diff(route.times).max(initial=0) > MAX_PAUSE_SECONDS:
            raise _Unknown("they have long pauses, in which the instrument may have been off")
        return route

    def _sampled_legs(self) -> list[Leg]:
        """Choose the legs whose water is meant, the longest first."""
        sample, route = self._sample, self._route
        ways = {leg.direction for leg in route.legs}
        usual = instruments.usual_direction(sample.instrument)
        direction = sample.direction or (usual if len(ways) > 1 else min(ways, default=Direction.BOTH))
        if not direction:
            raise GpurqaError(
                f"the cast {sample.name!r} went both down and up; say in a column direction of the samples "
                "whether its water was sampled on the way down, up, or both"
            )
        if ways and direction not in (*ways, Direction.BOTH):
            raise GpurqaError(f"the samples say that {sample.name!r} went {direction}, and it never did")
        if sample.depth_volumes and sample.direction == Direction.BOTH:
            return []
        if not self._follows_objects():
            if sample.track and (sample.depth_volumes or (not sample.direction and direction != usual)):
                raise _Unknown("their telemetry does not cover all their pictures")
            if not sample.track and (len(ways) > 1 or sample.ml_per_second):
                raise _Unknown("their objects' times are missing, or too coarse to follow the instrument")
            if not sample.track:
                return []
        if sample.ml_per_second and (direction == Direction.BOTH or not ways):
            return [route.in_water] if len(route.times) else []
        if sample.depth_volumes and len(ways) < 2:
            return []
        legs = [leg for leg in route.legs if direction in (leg.direction, Direction.BOTH)]
        return sorted(legs, key=lambda leg: -abs(route.depths[leg.last] - route.depths[leg.first]))

    def _follows_objects(self) -> bool:
        """Tell whether the route says where nearly every object was."""
        seconds, times = self._objects["seconds"], self._route.times
        if self._sample.track:
            step = float(np.diff(times).min(initial=TRACK_STEP_SECONDS))
            is_stray = ~seconds.between(times[0] - step, times[-1] + step)
        else:  # Objects far apart may share a time, as when an archive gives them all that of their cast.
            depths = self._objects.groupby("seconds")["depth_m"]
            is_stray = seconds.isna() | (depths.transform("max") - depths.transform("min") > MIN_CAST_M)
        return bool(is_stray.sum() <= MAX_STRAY_SHARE * len(is_stray))

    def _stretches(self) -> Iterator[Stretch]:
        sample, route = self._sample, self._route
        for top, bottom, millilitres in sample.depth_volumes:
            yield Stretch(top, bottom, np.nan, np.nan, millilitres)
        depths = np.unique(self._objects["depth_m"].dropna())
        if sample.ml_per_metre and not self._legs and len(depths):
            top, bottom = lengthened(depths).clip(0)[[0, -1]]
            yield Stretch(top, bottom, np.nan, np.nan, sample.ml_per_metre * (bottom - top))
        for first, last, direction in self._legs:
            way = route.depths[first : last + 1]
            if sample.ml_per_metre:  # Only metres gained count: swell takes it through the same water again.
                way = (np.maximum if direction == Direction.DOWN else np.minimum).accumulate(way)
            steps = zip(pairwise(route.times[first : last + 1]), pairwise(way), strict=True)
            for (start, end), ends in compress(steps, ~route.pauses[first:last]):
                by_length = sample.ml_per_metre * abs(ends[1] - ends[0]) if sample.ml_per_metre else 0
                by_time = (sample.ml_per_second or 0) * (end - start)
                yield Stretch(min(ends), max(ends), start, end, by_length + by_time)


class Casts:
    """The casts among a table's samples, by their numbers."""

    def __init__(self, objects: Classified) -> None:
        self.known: dict[int, Cast] = {}
        self.faults: dict[int, str] = {}
        """Why each of the others gives no concentration."""
        self._left_out: Counter[str] = Counter()
        self._samples = samples = objects.samples
        numbers = [number for number, sample in enumerate(samples) if sample.is_cast]
        places = _places(objects, [samples[number].name for number in numbers]) if numbers else {}
        for number in numbers:
            sample = samples[number]
            own = places.get(sample.name, pd.DataFrame({"seconds": [], "depth_m": []}))
            if sample.volume_ml and not sample.track and own["depth_m"].nunique() < 2:
                continue  # A net that was hauled through one range of depth says nothing of what lay where.
            try:
                self.known[number] = Cast(sample, own)
            except _Unknown as reason:
                self.faults[number] = str(reason)

    def select(self, rows: Chunk) -> Chunk:
        """Leave out objects that were not on the sampled way. `is_wet` marks those whose water is known."""
        is_kept, is_wet = np.ones((2, len(rows["id"])), bool)
        if not self.known:
            return rows | {"is_wet": pa.array(is_wet)}
        seconds, depths = _seconds(rows["time"]), rows["depth_m"].to_numpy(zero_copy_only=False).copy()
        numbers = rows["sample_number"].to_numpy()
        for number in self.known.keys() & set(np.unique(numbers).tolist()):
            own = numbers == number
            depths[own], is_kept[own], is_wet[own] = self.known[number].place(seconds[own], depths[own])
            self._left_out[self._samples[number].name] += int(np.count_nonzero(~is_kept[own]))
        rows = rows | {"depth_m": pa.array(depths, from_pandas=True), "is_wet": pa.array(is_wet)}
        return {name: column.filter(is_kept) for name, column in rows.items()}

    def water(self, binning: Binning) -> pd.DataFrame:
        """Give the `litres` of each `sample` in each `bin`, for the casts whose water can be shared so."""
        shared = {number: cast.litres_by_bin(binning) for number, cast in self.known.items()}
        parts = [
            pd.DataFrame({"sample": number, "bin": litres.index, "litres": litres.to_numpy()})
            for number, litres in shared.items()
            if litres is not None
        ]
        return pd.concat([pd.DataFrame({"sample": np.empty(0, int), "bin": [], "litres": []}), *parts])

    def report(self) -> None:
        """Say how many objects `select` has left out."""
        if left_out := +self._left_out:
            log.warning(
                "%s left out, from %s such as %r: the instrument was then at rest, out of the water, "
                "in a gap of its telemetry, or on another way than the samples' direction or its usual one.",
                counted(left_out.total(), "object is", "objects are"),
                counted(len(left_out), "cast"),
                next(iter(left_out)),
            )


def _places(objects: Classified, names: list[str]) -> dict[str, pd.DataFrame]:
    """Give the distinct times and depths of the objects of some samples."""
    chunks = (
        pd.DataFrame(
            {"sample": rows["sample"], "seconds": _seconds(rows["time"]), "depth_m": rows["depth_m"]}
        ).astype({"depth_m": float})
        for rows in objects.table.chunks(["sample", "time", "depth_m"])
    )
    distinct = [chunk[chunk["sample"].isin(names)].drop_duplicates() for chunk in chunks]
    return {str(name): own for name, own in pd.concat(distinct).groupby("sample")} if distinct else {}


def _seconds(times: pa.Array) -> Floats:
    return np.asarray(times.cast(pa.int64()).to_numpy(zero_copy_only=False) / 1e3)
