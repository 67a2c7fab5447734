"""Which objects a view of the page has, and in which order."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from gpurqa._core.arrays import Flags, Floats, Indices
from gpurqa.review.labels import NONE, ClassState, Conflict
from gpurqa.review.likeness import Groups, Likeness
from gpurqa.review.objects import ObjectIndex

PAGE_SIZE = 200


@dataclass(frozen=True)
class View:
    """What the page asks to see."""

    kind: Literal["groups", "group", "class", "similar", "random", "rest"] = "groups"
    name: str | None = None
    """The class."""
    confirmed: bool = False
    """Whether to show the objects that have that label, rather than those for which it is suggested."""
    group: int = 0
    grouping: int = 0
    """Counts the times that groups have been made, so that an old page cannot be shown another group."""
    like: list[int] = field(default_factory=list)
    without: list[int] = field(default_factory=list)
    """The objects that the user has said are not of the class."""
    sort: Literal["confidence", "similarity", "size", "novelty"] = "confidence"
    reverse: bool = False
    page: int = 0
    sample: str | None = None
    min_depth: float | None = None
    max_depth: float | None = None
    unsure: bool = False
    novel: bool = False


class Finder:
    """Answers views."""

    def __init__(self, objects: ObjectIndex, state: ClassState, likeness: Likeness) -> None:
        self._objects, self._state, self._likeness = objects, state, likeness
        self._groups: Groups | None = None
        self._grouped: object = None
        self.grouping = 0

    def page(self, view: View) -> tuple[Indices, int, int]:
        """Give a page's objects, its number, which may be less than was asked, and the view's total."""
        rows = self._members(view)
        page = max(min(view.page, (len(rows) - 1) // PAGE_SIZE), 0)
        keys = self._sort_keys(view, rows)
        keys = np.nan_to_num(-keys if view.reverse else keys, nan=np.inf, neginf=np.inf)
        return rows[smallest(keys, (page + 1) * PAGE_SIZE)[page * PAGE_SIZE :]], page, len(rows)

    def groups(self, view: View, shown: int) -> list[tuple[int, int, Indices]]:
        """Group the unlabelled objects. Give each group's number, its size, and some typical members."""
        rows = np.flatnonzero(self._wanted(view) & (self._state.labels == NONE) & self._likeness.is_known)
        if self._groups is None or self._grouped != (len(rows), int(rows.sum())):
            self._groups, self._grouped = self._likeness.group(rows), (len(rows), int(rows.sum()))
            self.grouping += 1
        found = []
        for number, centre in enumerate(self._groups.centres):
            if len(members := np.flatnonzero(self._groups.members == number)):
                some = members[:: -(-len(members) // PAGE_SIZE)]
                typical = some[
                    np.argsort(self._likeness.distances(some, centre))[: max(len(some) // 2, shown)]
                ]
                found.append((number, len(members), typical[:: max(len(typical) // shown, 1)][:shown]))
        return found

    def neighbours(self, row: int, count: int) -> Indices:
        """Give the labelled objects that look most like one."""
        rows = np.flatnonzero((self._state.labels != NONE) & self._likeness.is_known)
        rows = rows[rows != row]
        if not self._likeness.is_known[row] or not len(rows):
            return np.empty(0, np.intp)
        distances = self._likeness.distances(rows, self._likeness.vectors[row])
        return np.take(rows, smallest(distances, count))

    def check(self, view: View) -> tuple[int, int]:
        """Count the random sample's objects up to the first with no label, and those predicted rightly."""
        state = self._state
        rows = self._shuffled[self._wanted(view)[self._shuffled] & (state.predicted[self._shuffled] != NONE)]
        rows = rows[: np.append(state.labels[rows] == NONE, True).argmax()]
        return len(rows), int(np.count_nonzero(state.labels[rows] == state.renamed(state.predicted[rows])))

    def _members(self, view: View) -> Indices:
        state, wanted = self._state, self._wanted(view)
        if view.kind == "class":
            number = state.classes.find(view.name or "")
            if view.confirmed:
                return np.flatnonzero(wanted & (state.labels == number))
            wanted &= state.suggested == number
        elif view.kind == "group":
            if self._groups is None or view.grouping != self.grouping:
                raise Conflict("the groups have been made again since this one was opened")
            wanted &= self._groups.members == view.group
        wanted[view.without] = False
        return np.flatnonzero(wanted & (state.labels == NONE))

    def _wanted(self, view: View) -> Flags:
        objects, wanted = self._objects, self._objects.has_image.copy()
        if view.sample:
            names, places = objects.samples
            is_chosen = [name == view.sample for name in names]
            if not any(is_chosen):  # Part of a name, such as a date, stands for all that have it.
                is_chosen = [view.sample.casefold() in name.casefold() for name in names]
            wanted &= np.array(is_chosen)[places]
        if view.min_depth is not None:
            wanted &= objects.numbers("depth_m") >= view.min_depth
        if view.max_depth is not None:
            wanted &= objects.numbers("depth_m") <= view.max_depth
        if view.unsure:
            wanted &= self._state.unsure
        if view.novel:
            wanted &= self._state.novel
        return wanted

    def _sort_keys(self, view: View, rows: Indices) -> Floats:
        """Give numbers that are smallest for the objects which come first."""
        likeness = self._likeness
        if view.kind == "random":
            return self._random_keys[rows]
        if view.sort == "size":
            return -self._objects.sizes[rows]
        if view.sort == "novelty":
            return -self._state.novelty[rows]
        if view.kind == "group" and self._groups:
            return likeness.distances(rows, self._groups.centres[view.group])
        if view.kind == "similar" or view.sort == "similarity":
            confirmed = np.flatnonzero(self._state.labels == self._state.classes.find(view.name or ""))
            for examples in (np.array(view.like, np.intp), confirmed, rows):
                if (centre := likeness.centre(examples)) is not None:
                    return likeness.distances(rows, centre)
        return -self._state.confidence[rows]

    @cached_property
    def _random_keys(self) -> Floats:
        """The same every time, so that a check can be carried on another day."""
        return np.random.default_rng(0).random(self._objects.count)

    @cached_property
    def _shuffled(self) -> Indices:
        return np.argsort(self._random_keys)


def smallest(keys: Floats, count: int) -> Indices:
    """Give the places of the smallest keys, in order. Equal ones keep theirs."""
    if count < len(keys):
        candidates = np.flatnonzero(keys <= np.partition(keys, count)[count])
        return candidates[np.argsort(keys[candidates], kind="stable")[:count]]
    return np.argsort(keys, kind="stable")
