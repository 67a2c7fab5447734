"""A run's input as one stream: units of images, and for a step, slices of tables."""

import os
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

from gpurqa._core.errors import GpurqaError
from gpurqa.pipeline.slices import Slice, list_slices
from gpurqa.pipeline.step import Step
from gpurqa.pipeline.tables import is_table, open_table
from gpurqa.sources.listing import list_units
from gpurqa.sources.stores import as_path
from gpurqa.sources.units import Unit


class Input:
    """What the user named as a run's source."""

    def __init__(self, source: Any, step: Step | None, output: Path | None, masks: Path | None) -> None:
        self._step, self._masks = step, masks
        self._source = list(source) if isinstance(source, Iterator) else source
        self._named: list[Any] = []
        """The paths and tables. It stays empty for arrays."""
        if _is_path(source) or is_table(source):
            self._named = [source]
        elif isinstance(self._source, list | tuple) and all(_is_path(x) or is_table(x) for x in self._source):
            self._named = list(self._source)
        self.paths = [str(as_path(path).resolve()) for path in self._named if _is_path(path)]
        if output and str(output.resolve()) in self.paths:
            raise GpurqaError(f"{output} is both input and output; choose another output")

    def sources(self, first: Unit | Slice) -> list[str]:
        """Say what a rerun must have in common with this one. Data in memory is known by its first unit."""
        return self.paths or [f"arrays or rows in memory ({first.fingerprint[:12]})"]

    def has_joined_labels(self) -> bool:
        """Say whether the input is only tables whose labels came from a file of the user's."""
        if not self._step or not self._named or not all(map(is_table, self._named)):
            return False
        return all((record := open_table(table).record) and record.labels for table in self._named)

    def units(self) -> Iterator[Unit | Slice]:
        """List the input in order. There is at least one unit, or this raises."""
        empty = True
        for unit in self._list():
            empty = False
            yield unit
        if empty:
            raise GpurqaError(f"there are no objects in {', '.join(self.paths) or 'the source'}")

    def _list(self) -> Iterator[Unit | Slice]:
        if not self._step or not any(map(is_table, self._named)):
            yield from list_units(self._source, self._masks)
            return
        for are_tables, group in groupby(enumerate(self._named), lambda pair: is_table(pair[1])):
            if not are_tables:
                yield from list_units([path for _, path in group], self._masks)
                continue
            for position, table in group:
                yield from list_slices(open_table(table), self._step.columns, position)


def _is_path(thing: object) -> bool:
    return isinstance(thing, str | os.PathLike)
