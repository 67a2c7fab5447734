"""An instrument's way through the water, and the legs of it on which it went down or up."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from gpurqa._core.arrays import Flags, Floats
from gpurqa.sources import Direction, spikes

MIN_CAST_M = 5.0
"""An instrument that keeps within this range of depth goes neither down nor up."""
REVERSAL_M = 10.0
"""Swell moves an instrument less than this. To go back so far, or half of a shallow cast, is to turn."""


class Leg(NamedTuple):
    """One way down or up, from its first point of the track to its last."""

    first: int
    last: int
    direction: Direction


@dataclass(frozen=True)
class Route:
    """Depths in metres, at times in seconds since 1970. A depth may be NaN."""

    times: Floats
    depths: Floats
    max_pause: float
    """Nothing is known of what lies between two points that are further apart in time."""

    @classmethod
    def through(cls, times: Floats, depths: Floats) -> Self:
        """Make the route that passes through some objects, and goes on a little beyond them."""
        is_sound = ~spikes(depths)
        return cls(lengthened(times[is_sound]), lengthened(depths[is_sound]).clip(0), max_pause=np.inf)

    @cached_property
    def legs(self) -> list[Leg]:
        """Its ways down and up, without the time for which it hung at their ends."""
        known = self.depths[np.isfinite(self.depths)]
        span = float(np.ptp(known)) if len(known) else 0
        reversal = min(max(span / 2, MIN_CAST_M), REVERSAL_M)
        return [self._leg(*ends, reversal / 2) for ends in pairwise(_turns(self.depths.tolist(), reversal))]

    @property
    def in_water(self) -> Leg:
        """All of it from entering the water to leaving it."""
        wet = np.flatnonzero(self.depths > 0)
        first, last = (wet[0] - 1, wet[-1] + 1) if len(wet) else (0, len(self.times))
        return Leg(max(first, 0), min(last, len(self.times) - 1), Direction.BOTH)

    @property
    def pauses(self) -> Flags:
        """For each step from a point to the next, whether it is too long for anything to be known of it."""
        return np.diff(self.times) > self.max_pause

    def during(self, leg: Leg, seconds: Floats) -> Flags:
        """Mark the times that lie in a leg."""
        return np.asarray((self.times[leg.first] <= seconds) & (seconds <= self.times[leg.last]))

    def in_pause(self, seconds: Floats) -> Flags:
        """Mark the times that lie within a pause."""
        before, after = (np.searchsorted(self.times, seconds, side) for side in ("left", "right"))
        return np.asarray(np.pad(self.pauses, 1)[before] & (before == after))

    def _leg(self, first: int, last: int, heave: float) -> Leg:
        way = self.depths[first : last + 1]
        sets_off = int(np.flatnonzero(np.abs(way - way[0]) <= heave)[-1])
        arrives = int(np.flatnonzero(np.abs(way - way[-1]) <= heave)[0])
        is_onward = np.diff(way) * np.sign(way[-1] - way[0]) > 0
        while sets_off > 0 and is_onward[sets_off - 1]:
            sets_off -= 1
        while arrives < len(is_onward) and is_onward[arrives]:
            arrives += 1
        return Leg(first + sets_off, first + arrives, Direction.DOWN if way[-1] > way[0] else Direction.UP)


def lengthened(values: Floats) -> Floats:
    """Add half a step at each end, for the water before the first object and after the last."""
    if len(values) < 2:
        return values
    step = np.abs(np.diff(values)).mean() / 2
    before, after = np.sign(values[1] - values[0]) * step, np.sign(values[-1] - values[-2]) * step
    return np.concatenate([[values[0] - before], values[1:-1], [values[-1] + after]])


def _turns(depths: list[float], reversal: float) -> list[int]:
    """Give the points at which an instrument set off, turned round, or stopped."""
    turns: list[int] = []
    shallowest = deepest = 0
    is_sinking = None
    for at, depth in enumerate(depths):
        shallowest = at if depth < depths[shallowest] else shallowest
        deepest = at if depth > depths[deepest] else deepest
        if is_sinking is not True and depth - depths[shallowest] > reversal:
            turns.append(shallowest)
            is_sinking, deepest = True, at
        elif is_sinking is not False and depths[deepest] - depth > reversal:
            turns.append(deepest)
            is_sinking, shallowest = False, at
    return [*turns, deepest if is_sinking else shallowest] if turns else []
