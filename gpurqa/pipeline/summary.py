"""What a run tells its caller, while it works and when it ends."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

from gpurqa._core.errors import Status, counted
from gpurqa.table import Table, open_table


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

    @property
    def table(self) -> Table:
        """The finished table."""
        return open_table(self.output)


def describe_statuses(statuses: Counter[str]) -> str:
    """Spell out rows by status, as in "12 rows: 11 ok, 1 blank"."""
    counts = ", ".join(f"{count:,} {status}" for status, count in statuses.most_common())
    return counted(statuses.total(), "row") + (counts and f": {counts}")
