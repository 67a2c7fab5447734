"""The boxes, areas and moments of sets of runs, and the runs sorted by the object that they belong to."""

from typing import NamedTuple, Self

import numpy as np

from gpurqa._core.arrays import Floats, Indices
from gpurqa._core.jit import jit
from gpurqa.detection.frames.labelling import Integers, RunTable
from gpurqa.outline import Box

NOBODY = -1
"""The owner of a piece that is dropped."""


class Regions(NamedTuple):
    """Boxes, whose right and bottom are exclusive, and sums over pixels as in `RunTable`."""

    left: Floats
    top: Floats
    right: Floats
    bottom: Floats
    area: Floats
    contrast: Floats
    distinct: Floats
    solid: Floats
    sum_x: Floats
    sum_y: Floats
    sum_xx: Floats
    sum_xy: Floats
    sum_yy: Floats

    @property
    def x(self) -> Floats:
        """The column of each centroid."""
        return self.sum_x / self.area

    @property
    def y(self) -> Floats:
        """The row of each centroid."""
        return self.sum_y / self.area

    def variances(self) -> tuple[Floats, Floats]:
        """Give the variances along the major and the minor axes."""
        x, y = self.x, self.y
        xx, xy, yy = (
            self.sum_xx / self.area - x * x,
            self.sum_xy / self.area - x * y,
            self.sum_yy / self.area - y * y,
        )
        mean, half_range = (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
        return mean + half_range, np.maximum(mean - half_range, 0)


_FIELDS, _BOX_FIELDS = len(Regions._fields), 4


class Grouped(NamedTuple):
    """A frame's objects in reading order."""

    regions: Regions
    runs: Integers
    """The row, start and stop of each run, object by object."""
    firsts: Indices
    """Where each object's runs begin, and where the last one's end."""

    @classmethod
    def of(cls, runs: RunTable, piece_sums: Floats, owner: Integers) -> Self:
        """Gather the pieces, given the number of each one's owner."""
        sums = _merged(piece_sums, owner)
        return cls(Regions(*sums.T), *_sorted_runs(*runs[:4], owner, len(sums)))

    def box(self, index: int) -> Box:
        """Give the box round an object."""
        left, top, right, bottom = self.regions[:_BOX_FIELDS]
        return Box(int(left[index]), int(top[index]), int(right[index]), int(bottom[index]))

    def runs_of(self, index: int) -> Integers:
        """Give an object's runs in reading order."""
        return self.runs[self.firsts[index] : self.firsts[index + 1]]


@jit
def add_up_pieces(
    row: Integers,
    start: Integers,
    stop: Integers,
    piece: Integers,
    contrast: Integers,
    distinct: Integers,
    solid: Integers,
) -> Floats:
    """Give a row of the fields of `Regions` for each piece of a `RunTable`."""
    sums = np.zeros((piece.max() + 1 if len(piece) else 0, _FIELDS))
    sums[:, 0] = sums[:, 1] = np.inf
    for run in range(len(piece)):
        own, y, left, right = sums[piece[run]], float(row[run]), float(start[run]), float(stop[run])
        own[0], own[1], own[2], own[3] = min(own[0], left), min(own[1], y), max(own[2], right), y + 1
        length, x = right - left, (left + right - 1) / 2
        counts = length, float(contrast[run]), float(distinct[run]), float(solid[run])
        squares = length * (x * x + length * length / 12), length * x * y, length * (y * y + 1 / 12)
        terms = (*counts, length * x, length * y, *squares)
        for term in range(len(terms)):
            own[_BOX_FIELDS + term] += terms[term]
    return sums


@jit
def _merged(piece_sums: Floats, owner: Integers) -> Floats:
    sums = np.zeros((owner.max() + 1 if len(owner) else 0, _FIELDS))
    sums[:, 0] = sums[:, 1] = np.inf
    for piece in range(len(owner)):
        if owner[piece] != NOBODY:
            own, part = sums[owner[piece]], piece_sums[piece]
            own[0], own[1] = min(own[0], part[0]), min(own[1], part[1])
            own[2], own[3] = max(own[2], part[2]), max(own[3], part[3])
            for term in range(_BOX_FIELDS, _FIELDS):
                own[term] += part[term]
    return sums


@jit
def _sorted_runs(
    row: Integers, start: Integers, stop: Integers, piece: Integers, owner: Integers, owners: int
) -> tuple[Integers, Indices]:
    """Sort by counting."""
    firsts = np.zeros(owners + 1, np.intp)
    for run in range(len(piece)):
        firsts[owner[piece[run]] + 1] += 1
    firsts[0] = 0
    for at in range(owners):
        firsts[at + 1] += firsts[at]
    runs, places = np.empty((firsts[-1], 3), np.int32), firsts.copy()
    for run in range(len(piece)):
        own = owner[piece[run]]
        if own != NOBODY:
            place = places[own]
            runs[place, 0], runs[place, 1], runs[place, 2] = row[run], start[run], stop[run]
            places[own] += 1
    return runs, firsts
