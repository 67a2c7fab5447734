"""What a run tells its caller, while it works and when it ends."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

from gpurqa._core.errors import Status, counted
from gpurqa.sources import Sample, describe_passed_over
from gpurqa.table import Table, open_table

log = logging.getLogger("gpurqa")

MAX_NOTES = 4
"""The most ways of finding a pixel size or a volume that are listed for one instrument."""


@dataclass
class Progress:
    """How far a run has come."""

    statuses: Counter[str] = field(default_factory=Counter)
    """The rows so far, by status."""
    reused: int = 0
    """How many of them an earlier run had made."""
    listed: int = 0
    """About how many objects have been listed."""
    listing_ended: bool = False
    backends: set[str] = field(default_factory=set)
    """The back ends that measured the new rows."""
    examples: dict[Status, str] = field(default_factory=dict)
    """For each failure among the new rows, one object that met it and why."""

    @property
    def rows(self) -> int:
        """The number of rows so far."""
        return self.statuses.total()

    @property
    def mostly_failed(self) -> bool:
        """Whether fewer than half of the rows are `ok`."""
        return 2 * self.statuses[Status.OK] < self.rows


ProgressCallback: TypeAlias = Callable[[Progress], None]


@dataclass(kw_only=True)
class Summary(Progress):
    """A finished run, as `extract_to` and `predict_to` give it."""

    output: Path | Table
    """The output's path, or else the rows in memory."""
    seconds: float
    unmatched: list[str]
    """The ids in the file of labels that no object has."""
    samples: Sequence[Sample] = field(repr=False)
    passed_over: Counter[str]
    """How many files or bins of each kind were recognised, and are no objects."""

    @property
    def notes(self) -> list[str]:
        """Lines on each instrument, its pixel sizes and its volumes, and on what was passed over."""
        by_instrument: defaultdict[str, list[Sample]] = defaultdict(list)
        for sample in self.samples:
            by_instrument[sample.instrument or ""].append(sample)
        lines = [
            line for name, own in by_instrument.items() if name for line in _describe_instrument(name, own)
        ]
        return lines + ([describe_passed_over(self.passed_over)] if self.passed_over else [])

    def log(self) -> None:
        """Log the outcome, for a caller that gets only the rows. Whatever is lacking makes it a warning."""
        used = " and ".join(sorted(self.backends))
        lines = [describe_statuses(self.statuses) + (used and f" (back end {used})"), *self.notes]
        is_lacking = any(
            each.instrument and not (each.has_volume and each.pixel_size_um) for each in self.samples
        )
        is_whole = self.statuses.keys() <= {Status.OK} and not is_lacking and not self.passed_over
        log.log(logging.INFO if is_whole else logging.WARNING, "%s", "\n".join(lines))

    @property
    def table(self) -> Table:
        """The finished table."""
        return open_table(self.output)


def describe_statuses(statuses: Counter[str]) -> str:
    """Spell out rows by status, as in "12 rows: 11 ok, 1 blank"."""
    counts = ", ".join(f"{count:,} {status}" for status, count in statuses.most_common())
    return counted(statuses.total(), "row") + (counts and f": {counts}")


def _describe_instrument(name: str, samples: Sequence[Sample]) -> Iterator[str]:
    pixels = Counter(
        f"{each.pixel_size_um:.4g} µm, {each.pixel_note}"
        if each.pixel_size_um
        else f"unknown; {each.pixel_note or 'give `pixel_size=`'}"
        for each in samples
    )
    volumes = Counter(("" if each.has_volume else "unknown; ") + str(each.volume_note) for each in samples)
    yield f"{counted(len({sample.name for sample in samples}), 'sample')} from {name}"
    for quantity, ways in (("pixel size", pixels), ("volume", volumes)):
        for way, count in ways.most_common(MAX_NOTES):
            yield f"  {quantity}{f' of {count:,}' if len(ways) > 1 else ''}: {way}"
        if len(ways) > MAX_NOTES:
            yield f"  and {counted(len(ways) - MAX_NOTES, f'other {quantity}')}"
