"""Which objects have a class before any prediction, and which of those a person is known to have judged."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gpurqa._core.errors import GpurqaError
from gpurqa.pipeline.joins import Joins
from gpurqa.pipeline.tables import Table
from gpurqa.sources.annotations import match_id

log = logging.getLogger("gpurqa")

NOTHING = pa.scalar(None, pa.string())


def mapped(column: pa.Array, function: Callable[[str], Any], kind: pa.DataType | None = None) -> pa.Array:
    """Apply a function once to each distinct text of a column. Nulls stay null."""
    coded = column.dictionary_encode()
    return pa.array(map(function, coded.dictionary.to_pylist()), kind or pa.string()).take(coded.indices)


class Labels:
    """The labels of a table's rows. Nothing in a folder's name says who sorted it, so only the user can."""

    def __init__(self, table: Table, joins: Joins, folder_labels: bool | None) -> None:
        if table.record and table.record.labels:
            folder_labels = True  # Every label came from the user's file, even one that is a folder's name.
        self._joins, self._folder_labels = joins, folder_labels
        self._samples = {sample.name for sample in table.samples}
        self._folders: dict[bool, Counter[str]] = {True: Counter(), False: Counter()}
        self._classes: set[str] | None = None
        if folder_labels is None and "predicted" in table.schema.names:
            self._classes = _class_folders(table, joins)
        if unmatched := joins.unmatched(table):
            log.warning("%d of the labels' ids match no object, such as %r.", len(unmatched), unmatched[0])

    def of(self, rows: dict[str, pa.Array]) -> dict[str, pa.Array]:
        """Give each object's `known` class, whether that is `validated`, and if it is `in_class_folder`."""
        label = rows["label"]
        filed = named_so = pa.repeat(False, len(label))
        if label.null_count < len(label):
            folder = pc.struct_field(pc.extract_regex(rows["id"], r"(?P<name>[^/]*)/[^/]*$"), "name")
            # A label that differs from its folder's name may be that name after --classes.
            filed = pc.and_(folder.is_valid(), rows["annotation_status"].is_null())
            named_so = pc.and_(filed, pc.equal(label, folder).fill_null(False))
        folders = pc.if_else(named_so, label, NOTHING)
        is_class = mapped(folders, self._is_class, pa.bool_()).fill_null(False)
        for entry in folders.drop_null().value_counts().to_pylist():
            self._folders[self._is_class(entry["values"])][entry["values"]] += entry["counts"]
        judged = [
            label if self._folder_labels else pc.if_else(filed, NOTHING, label),
            pc.if_else(
                pc.equal(rows["annotation_status"], "validated"), rows["annotation_category"], NOTHING
            ),
        ]
        if given := self._joins.labelling.labels:
            judged.insert(0, mapped(rows["id"], lambda name: (key := match_id(name, given)) and given[key]))
        validated = pc.coalesce(*judged)
        known = pc.coalesce(validated, pc.if_else(pc.equal(named_so, is_class), label, NOTHING))
        return {"known": known, "validated": validated.is_valid(), "in_class_folder": is_class}

    def report(self) -> None:
        """Say what folders were taken for. Call it once the rows have been read."""
        advice = {
            True: "are taken as classes, but not as validated. Give --folder-labels if a person sorted them, "
            "or --no-folder-labels if they are not classes",
            False: "are not taken as labels; if they are classes, give --folder-labels",
        }
        for is_class, folders in self._folders.items():
            if folders and self._folder_labels is None:
                some = f"{folders.total():,}", next(iter(folders)), advice[is_class]
                log.warning("The folder names of %s objects, such as %r, %s.", *some)

    def _is_class(self, folder: str) -> bool:
        """Tell a folder such as `copepod` from one such as `day 1`."""
        if self._folder_labels is not None:
            return self._folder_labels
        if self._classes is not None:
            return folder in self._classes
        return folder not in self._samples and self._joins.samples.find(folder) is None


def _class_folders(table: Table, joins: Joins) -> set[str]:
    """Name the folders that are classes. Among them, another name may be a rare class or `unsorted`."""
    step = table.record and table.record.step
    classes: set[str] = set(step.get("classes", ()) if step else ())
    siblings: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    has_folders = {"source", "label"} <= set(table.schema.names)
    for batch in table.batches(["predicted", *("source", "id", "label") * has_folders]):
        classes.update(batch["predicted"].drop_null().unique().to_pylist())
        if has_folders and batch["label"].null_count < len(batch):
            parts = pc.extract_regex(batch["id"].cast(pa.string()), r"^(?P<above>.*/)?(?P<name>[^/]*)/[^/]*$")
            above, name = parts.flatten()
            places = pa.table({"source": batch["source"], "above": above, "name": name})
            places = places.filter(pc.equal(name, batch["label"].cast(pa.string())))
            for place in places.group_by(places.column_names, use_threads=False).aggregate([]).to_pylist():
                siblings[place["source"], place["above"]].add(place["name"])
    if renamed := joins.labelling.classes:
        classes.update(name for names in siblings.values() for name in names if renamed.find(name))
    for names in siblings.values():
        others = sorted(name for name in names - classes if joins.samples.find(name) is None)
        if others and len(others) < len(names & classes):
            raise GpurqaError(
                f"the folder {others[0]!r} lies among class folders, but the model has no such class. "
                "Give --folder-labels if a person sorted every folder, or --no-folder-labels to use only "
                "the predictions; or list it in --classes if it is a class, or in --samples if it is not"
            )
    return classes
