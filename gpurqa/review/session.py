"""One review: all that the page can ask for or do, as plain values."""

import logging
import threading
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from gpurqa._core.arrays import Indices
from gpurqa._core.errors import GpurqaError, counted, some
from gpurqa._core.outputs import scratch_folder
from gpurqa.classify import UNSURE_BELOW, Model, predict_to
from gpurqa.export import Origin
from gpurqa.pipeline import Data, Progress
from gpurqa.review.labels import NONE, ClassState
from gpurqa.review.labels_file import LabelsFile
from gpurqa.review.learning import learn
from gpurqa.review.likeness import Likeness
from gpurqa.review.objects import PREDICTION, ObjectIndex
from gpurqa.review.pictures import PageImages
from gpurqa.review.views import Finder, View
from gpurqa.table import Table, whole_paths

log = logging.getLogger("gpurqa")

GROUP_EXAMPLES, NEIGHBOURS = 8, 8
MAX_LISTED_SAMPLES = 2000

Answer = dict[str, object]


class Session(ExitStack):
    """A table under review. Its methods may be called from any thread. `review` describes the arguments."""

    def __init__(
        self, table: Table, labels: Path, model: Model | None, source: Data | None, use_folders: bool
    ) -> None:
        super().__init__()
        self._lock, self._model = threading.RLock(), model
        self.objects = ObjectIndex(table, use_folders)
        self.state = ClassState(self.objects, LabelsFile(labels))
        if unmatched := self.state.unmatched:
            message = "No object of this table matches %s in %s, such as %s."
            log.warning(message, counted(len(unmatched), "id"), labels, some(unmatched, 1))
        self._origin = Origin(table, source, None, None, None, self._show_measuring)
        self.pictures = self.enter_context(PageImages(self._origin.pixels, table.measured_with()))
        self._likeness = Likeness(self.objects)
        self._finder = Finder(self.objects, self.state, self._likeness)
        self._work: str | None = "Reading the features"
        """What is still going on in the background."""
        self._fault: str | None = None

    def prepare(self) -> None:
        """Read or measure the features, and apply the model. The page is usable meanwhile."""
        try:
            sources = self.objects.columns["source"].unique().to_pylist()
            with scratch_folder() as scratch:
                tables, columns = self._origin.measurements(sources, scratch, self._model)
                for share in self._likeness.read(tables, columns):
                    self._work = f"Reading the features: {share:.0%}"
                if self._model:
                    self._work = "Predicting"
                    self._take_predictions(predict_to(self._model, tables, None, workers=1).table)
        except (GpurqaError, OSError) as error:
            self._fault = str(error)
            log.warning("%s.", self._fault.rstrip("."))
        finally:
            self._work = None

    def _show_measuring(self, progress: Progress) -> None:
        self._work = f"Measuring the images, since the table has no features: {progress.rows:,} done"

    def _take_predictions(self, predictions: Table) -> None:
        rows = predictions.read(["source", "id", *PREDICTION])
        rows = rows.take(pc.index_in(whole_paths(self.objects.columns), whole_paths(rows).combine_chunks()))
        with self._lock:
            self.state.take_predictions(rows)

    def about(self) -> Answer:
        """Give what does not change."""
        return {
            "table": Path(self.objects.table.name).name,
            "file": str(self.state.file.path),
            "hasDepths": self.objects.columns["depth_m"].null_count < self.objects.count,
        }

    def samples(self) -> Answer:
        """Give the names that the objects can be filtered by."""
        return {"samples": sorted(self.objects.samples[0])[:MAX_LISTED_SAMPLES]}

    def status(self) -> Answer:
        """Give the classes with their counts, and what is going on in the background."""
        with self._lock:
            state = self.state
            state.refresh()
            is_open = (state.labels == NONE) & self.objects.has_image
            suggestions = state.suggested[is_open]
            confirmed, suggested = (
                np.bincount(classes + 1, minlength=len(state.classes.names) + 1)[1:].tolist()
                for classes in (state.labels, suggestions)
            )
            classes = zip(state.classes.names, confirmed, suggested, strict=True)
            return {
                "classes": [
                    {"name": name, "confirmed": done, "suggested": left}
                    for name, done, left in classes
                    if done or left
                ],
                "labelled": sum(confirmed),
                "unlabelled": len(suggestions),
                "work": self._work,
                "fault": self._fault,
                "notice": state.file.notice,
            }

    def show(self, view: View) -> Answer:
        """Give a page of objects, or the groups."""
        with self._lock:
            self.state.refresh()
            if view.kind == "groups":
                groups = self._finder.groups(view, GROUP_EXAMPLES)
                cards = [
                    {"group": number, "total": total, "objects": self._cells(rows)}
                    for number, total, rows in groups
                ]
                return {"groups": cards, "grouping": self._finder.grouping, "status": self.status()}
            self._check_rows([*view.like, *view.without])
            rows, page, total = self._finder.page(view)
            check = self._finder.check(view) if view.kind == "random" else None
            return {
                "objects": self._cells(rows),
                "page": page,
                "total": total,
                "check": check,
                "status": self.status(),
            }

    def detail(self, row: int) -> Answer:
        """Give one object in full."""
        with self._lock:
            rows = self._check_rows([row])
            [cell], [facts] = self._cells(rows), self.objects.facts(rows)
            neighbours = self._cells(self._finder.neighbours(row, NEIGHBOURS))
        shown = {
            name: value if isinstance(value, float) else str(value)
            for name, value in facts.items()
            if value is not None
        }
        return cell | self.pictures.large(facts) | {"facts": shown, "neighbours": neighbours}

    def label(self, rows: list[int], names: list[str | None], shown: list[str | None]) -> Answer:
        """Give objects classes, in place of those that the page showed."""
        if not 0 < len(rows) == len(names) == len(shown) == len(set(rows)):
            raise GpurqaError("each object needs one class")
        with self._lock:
            action = self.state.label(self._check_rows(rows), names, shown)
            labels = list(map(self.state.classes.name, self.state.labels[rows].tolist()))
            return {"action": action, "labels": labels, "status": self.status()}

    def rename(self, old: str, new: str) -> Answer:
        """Rename a class, or merge it with another."""
        with self._lock:
            action = self.state.rename(old, new)
            return {"action": action, "name": self.state.classes.name(self.state.classes.number(new))}

    def undo(self, action: str) -> Answer:
        """Take an action back."""
        with self._lock:
            self.state.undo(action)
            return {"status": self.status()}

    def learn(self) -> Answer:
        """Suggest a class for every object, from the labels so far."""
        if self._work or not self._likeness.is_known.any():
            raise GpurqaError(self._fault or "wait until the features have been read")
        with self._lock:
            self.state.refresh()
            classes, confidence = learn(self._likeness, self.state.labels)
            self.state.suggest(classes, confidence, confidence < UNSURE_BELOW)
            return {"status": self.status()}

    def _check_rows(self, rows: list[int]) -> Indices:
        if not all(0 <= row < self.objects.count for row in rows):
            raise GpurqaError("the table has no such object")
        return np.array(rows, np.intp)

    def _cells(self, rows: Indices) -> list[Answer]:
        state, in_order = self.state, np.sort(rows)  # Files are quickest read in the table's order.
        cells = {
            row: {
                "row": row,
                "id": facts["id"],
                "pixelSize": facts["pixel_size_um"],
                "label": state.classes.name(state.labels[row]),
                "suggested": state.classes.name(suggested),
                "confidence": None if np.isnan(state.confidence[row]) else float(state.confidence[row]),
                "novel": bool(state.novel[row]),
                **self.pictures.thumbnail(facts),
            }
            for row, suggested, facts in zip(
                in_order.tolist(), state.suggested[in_order], self.objects.facts(in_order), strict=True
            )
        }
        return [cells[row] for row in rows.tolist()]
