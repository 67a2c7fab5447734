"""The state of an output, whether its run has ended or not."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from gpurqa.pipeline import destination, parts
from gpurqa.pipeline.manifest import Manifest
from gpurqa.pipeline.output import LOCK, is_running, list_parts
from gpurqa.pipeline.settings import Record
from gpurqa.pipeline.tables import open_table


@dataclass(frozen=True)
class State:
    """What `gpurqa status` shows."""

    phase: Literal["running", "unfinished", "finished"]
    statuses: Counter[str]
    """The stored rows by status. Until a rerun finishes, they include those that it will replace."""
    record: Record | None
    sources: list[str]


def read_state(path: Path) -> State:
    """Look at an output folder, a CSV file or one Parquet file, without changing it."""
    folder = destination.staging(path)
    if not folder.is_dir():
        table = open_table(path)
        return State("finished", Counter(table.texts("status")), table.record, [])
    manifest = Manifest.read(folder)
    running = (folder / LOCK).exists() and is_running(folder)
    if manifest.finished and not running and folder == path:
        open_table(folder)  # It raises if a part is missing.
        return State("finished", _total(manifest.parts.values()), manifest.record, manifest.sources)
    stored = _total(parts.read_statuses(part) or {} for part in list_parts(folder))
    return State("running" if running else "unfinished", stored, manifest.record, manifest.sources)


def _total(counts: Iterable[Mapping[str, int]]) -> Counter[str]:
    return sum(map(Counter, counts), Counter())
