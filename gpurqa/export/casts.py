"""The water of a cast: how much an instrument saw at each depth, and which objects were in it."""

import logging
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from gpurqa._core.arrays import Flags, Floats
from gpurqa._core.errors import GpurqaError, counted
from gpurqa.export.bins import Binning, check_size
from gpurqa.export.classified import Classified
from gpurqa.sources import Direction, Sample, instruments
from gpurqa.table import Chunk

log = logging.getLogger("gpurqa")

REVERSAL_M = 5.0
"""An instrument has turned round once it has gone back this far. Swell moves it less."""
HEAVE_M = 2.0
"""An instrument that stays this near to where it turns is hanging there, and is on neither way."""
MAX_PAUSE_SECONDS = 600
"""After so long without an object, nothing says that the instrument was still running."""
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
        objects = objects.assign(depth_m=objects["depth_m"] + self._offset)
        self._depths = objects["depth_m"].dropna().drop_duplicates().sort_values().to_numpy()
        if sample.track:
            self._times, self._track = (np.array(sample.track) + np.array([0, self._offset])).T
        else:
            by_time = objects.groupby("seconds")["depth_m"]
            mean_depths = by_time.mean()
            self._times, self._track = mean_depths.index.to_numpy(float), mean_depths.to_numpy(float)
            if sample.ml_per_second and np.diff(self._times).max(initial=0) > MAX_PAUSE_SECONDS:
                raise _Unknown("they have long pauses, in which the instrument may have been off")
            # Several objects may share one time, as when an archive gives them all that of their cast.
            if (by_time.max() - by_time.min()).max() > REVERSAL_M or objects["seconds"].isna().any():
                self._times = self._track = np.empty(0)
            self._times, self._track = _lengthened(self._times), _lengthened(self._track).clip(0)
        if not sample.track and not sample.ml_per_second and objects["depth_m"].isna().any():
            raise _Unknown("some of their objects have no depth")
        self._legs = self._sampled_legs()
        self.stretches = [each for each in self._stretches() if each.millilitres > 0]
        if not self.stretches:
            raise _Unknown("their objects lack the depths or times that their volume needs")
        self.volume_ml = sum(each.millilitres for each in self.stretches)

    def place(self, seconds: Floats, depths: Floats) -> tuple[Floats, Flags, Flags]:
        """Give objects' depths, and mark those that were on the sampled way, and those in known water."""
        sample, depths = self._sample, depths + self._offset
        if sample.track:  # An object's own depth is that of the nearest record, which may be metres away.
            depths = np.where(np.isnan(depths), np.nan, np.interp(seconds, self._times, self._track))
        on_the_way = np.full(len(depths), self._legs is None)
        for first, last in self._legs or ():
            on_the_way |= (self._times[first] <= seconds) & (seconds <= self._times[last])
        if not sample.depth_volumes:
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
        if is_by_depth and not self._sample.track and not self._sample.depth_volumes:
            # The ends of such a cast are estimates, and open no bin of their own.
            shallowest, deepest = binning.number(self._depths[[0, -1]])
            return litres.loc[shallowest:deepest]
        return litres

    def _sampled_legs(self) -> list[tuple[int, int]] | None:
        """Give the first and last point of each part of the track that counts. None stands for all of it."""
        sample, depths = self._sample, self._track
        legs = list(_legs(depths))
        if not legs:
            is_timed = sample.ml_per_second and len(self._times)
            return [(0, len(self._times) - 1)] if is_timed else None
        ways = [Direction.DOWN if depths[last] > depths[first] else Direction.UP for first, last in legs]
        usual = instruments.usual_direction(sample.instrument) if len(set(ways)) > 1 else ways[0]
        if not (direction := sample.direction or usual):
            raise GpurqaError(
                f"the cast {sample.name!r} went both down and up; say in a column direction of the samples "
                "whether its water was sampled on the way down, up, or both"
            )
        if direction not in (*ways, Direction.BOTH):
            raise GpurqaError(f"the samples say that {sample.name!r} went {direction}, and it never did")
        if sample.depth_volumes and (direction == Direction.BOTH or len(set(ways)) == 1):
            return None
        if direction == Direction.BOTH and sample.ml_per_second:
            return [(legs[0][0], legs[-1][1])]
        return [leg for leg, way in zip(legs, ways, strict=True) if direction in (way, Direction.BOTH)]

    def _stretches(self) -> Iterator[Stretch]:
        sample, times, depths = self._sample, self._times, self._track
        for top, bottom, millilitres in sample.depth_volumes:
            yield Stretch(top, bottom, np.nan, np.nan, millilitres)
        if sample.ml_per_metre and self._legs is None and len(self._depths):
            top, bottom = _lengthened(self._depths).clip(0)[[0, -1]]
            yield Stretch(top, bottom, np.nan, np.nan, sample.ml_per_metre * (bottom - top))
        for first, last in self._legs or ():
            # Only the metres that are gained count: swell takes an instrument through the same water again.
            furthest = np.maximum if depths[last] > depths[first] else np.minimum
            way = depths[first : last + 1]
            way = furthest.accumulate(way) if sample.ml_per_metre else way
            for (start, end), ends in zip(pairwise(times[first : last + 1]), pairwise(way), strict=True):
                by_length = sample.ml_per_metre * abs(ends[1] - ends[0]) if sample.ml_per_metre else 0
                by_time = (sample.ml_per_second or 0) * (end - start)
                yield Stretch(min(ends), max(ends), start, end, by_length + by_time)


def _lengthened(values: Floats) -> Floats:
    """Add half a step at each end, for the water before the first object and after the last."""
    if len(values) < 2:
        return values
    step = np.abs(np.diff(values)).mean() / 2
    before, after = np.sign(values[1] - values[0]) * step, np.sign(values[-1] - values[-2]) * step
    return np.concatenate([[values[0] - before], values[1:-1], [values[-1] + after]])


def _legs(depths: Floats) -> Iterator[tuple[int, int]]:
    """Yield the first and last point of each way down or up, without the time spent hanging at its ends."""
    for first, last in pairwise(_turns(depths.tolist())):
        way = depths[first : last + 1]
        has_left = np.abs(way - way[0]) > HEAVE_M
        is_short_of_end = np.abs(way - way[-1]) > HEAVE_M
        sets_off, arrives = int(has_left.argmax()) - 1, len(way) - int(is_short_of_end[::-1].argmax())
        onward = np.diff(way) * np.sign(way[-1] - way[0]) > 0
        while sets_off > 0 and onward[sets_off - 1]:
            sets_off -= 1
        while arrives < len(onward) and onward[arrives]:
            arrives += 1
        yield first + sets_off, first + arrives


def _turns(depths: list[float]) -> list[int]:
    """Give the points at which an instrument set off, turned round, or stopped."""
    turns: list[int] = []
    shallowest = deepest = 0
    is_sinking = None
    for at, depth in enumerate(depths):
        shallowest = at if depth < depths[shallowest] else shallowest
        deepest = at if depth > depths[deepest] else deepest
        if is_sinking is not True and depth - depths[shallowest] > REVERSAL_M:
            turns.append(shallowest)
            is_sinking, deepest = True, at
        elif is_sinking is not False and depths[deepest] - depth > REVERSAL_M:
            turns.append(deepest)
            is_sinking, shallowest = False, at
    return [*turns, deepest if is_sinking else shallowest] if turns else []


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
                "%s left out, from %s such as %r: the instrument was then at rest, or on the way that "
                "it does not sample. A column direction in the samples says which way it does.",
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
