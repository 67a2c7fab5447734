"""Finding what an archive needs beside a table of predictions: the images, and the features."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from gpurqa._core.errors import GpurqaError
from gpurqa.classify import Model
from gpurqa.features import catalogue
from gpurqa.pipeline import Data, Executor, ObjectReader, ProgressCallback, Run, split_inputs
from gpurqa.sources import MaskSource
from gpurqa.table import Provenance, Settings, Table, is_table, open_table

log = logging.getLogger("gpurqa")


class Origin:
    """Where a table's objects came from. `gpurqa.export` describes the arguments."""

    def __init__(
        self,
        table: Table,
        source: Data | None,
        features: str | Iterable[str] | None,
        masks: MaskSource | None,
        workers: int | None,
        progress: ProgressCallback | None,
    ) -> None:
        self._table, self._masks, self._executor, self._progress = table, masks, Executor(workers), progress
        self._sets = None if features is None else catalogue.resolve(features)
        given, images = ([], None) if source is None else split_inputs(source)
        self._feature_tables = given or _inputs_of(table)
        roots = [
            path for each in (table, *self._feature_tables) for path in each.sources if not is_table(path)
        ]
        self.has_chosen_features = features is not None
        self.pixels = ObjectReader(images, roots)

    def measurements(
        self, sources: Sequence[str], scratch: Path, model: Model | None = None
    ) -> tuple[list[Table], list[str]]:
        """Give tables that hold the objects' features, and the columns to take. Images may be measured.

        If there is a model, the tables also hold what it reads.
        """
        # The deep features would not fit beside the others in EcoTaxa, so they go only alone or on request.
        deep = catalogue.columns([catalogue.DEEP])
        for tables in ([self._table], self._feature_tables):
            present = [table.feature_columns for table in tables]
            every = next(iter(present), [])
            usual = [name for name in every if name not in deep] or every
            names = list(catalogue.columns(self._sets)) if self._sets else usual
            needed = {*names, *(model.columns if model else ())}
            if present and names and all(needed <= set(each) for each in present):
                return tables, names
        record = self._table.measured_with()
        if record and record.masks != (self._masks is not None):
            advice = (
                "with masks, so give `masks=`" if record.masks else "without masks, so leave out `masks=`"
            )
            raise GpurqaError(
                f"the features must be measured again, and {self._table.name} was made {advice}"
            )
        settings = record.settings if record and record.settings else Settings()
        recorded = tuple(name for name in settings.features if name != catalogue.DEEP)
        sets = (self._sets or recorded or catalogue.DEFAULT) + (model.features if model else ())
        settings = replace(settings, features=catalogue.resolve(sets))
        images = self.pixels.whole_sources(sources)
        log.info("%s lacks the features, so the images are measured again.", self._table.name)
        with self._executor:
            run = Run(
                Provenance(settings, frames=record.frames if record else None),
                masks=self._masks,
                executor=self._executor,
                progress=self._progress,
                only_features=True,
            )
            measured = run.make(images, scratch / "features.parquet").table
        return [measured], measured.feature_columns


def _inputs_of(table: Table) -> list[Table]:
    """Open the feature tables that predictions were made from, unless they are gone or have changed."""
    if not all(is_table(path) and Path(path).exists() for path in table.sources):
        return []
    tables = [open_table(path) for path in table.sources]
    mine = table.measured_with()
    has_changed = mine and any(mine.differences(each.measured_with() or mine) for each in tables)
    return [] if has_changed else tables
