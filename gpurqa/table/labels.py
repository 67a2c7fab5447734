"""Which class an object is known to have, before any prediction. Training and export both ask here."""

import logging
from collections.abc import Collection, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from gpurqa._core.errors import some
from gpurqa.sources import LabelSource, fold_name
from gpurqa.table.reading import Table
from gpurqa.table.schema import NO_TEXT, Chunk, folder_of, mapped, parent_folder

log = logging.getLogger("gpurqa")

LABELLING = (
    *("source", "id", "sample", "size_fraction"),
    *("label", "label_source", "source_label", "annotation_status"),
)
"""The columns that `Labelling` reads."""


class Labels(NamedTuple):
    """The labels of some rows. Each is null where it does not apply."""

    validated: pa.Array
    """What a person gave: in a table of labels, in EcoTaxa, or by sorting into folders if they say so."""
    folder: pa.Array
    """The name of the object's folder, if that is a class."""
    known: pa.Array
    """The validated label, or one that was changed in the table, or the folder's if nothing is predicted."""


class Labelling:
    """Tells classes from other folders, for some tables that have their annotations.

    Parameters
    ----------
    use_folders
        Whether every folder is a class that a person has filled, or none is. None leaves it to the names.
    predicted
        The classes of the model, if the tables have predictions.
    """

    def __init__(
        self, tables: Sequence[Table], use_folders: bool | None, predicted: Collection[str] = ()
    ) -> None:
        self._use_folders, self._predicted = use_folders, pa.array(predicted, pa.string())
        parents = _parents_of_classes(tables) if use_folders is None and not predicted else ()
        self._parents = pa.array(parents, pa.string())

    def of(self, rows: Chunk) -> Labels:
        """Give the labels of rows that have the columns of `LABELLING`."""
        validated, folder = _validated(rows), _folder_names(rows)
        changed = pc.if_else(pc.not_equal(rows["label"], rows["source_label"]), rows["label"], NO_TEXT)
        if self._use_folders is not None:
            folder = pc.if_else(self._use_folders, pc.coalesce(changed, folder), NO_TEXT)
            validated = pc.coalesce(validated, folder)
        elif len(self._predicted):
            folder = pc.if_else(pc.is_in(folder, self._predicted), folder, NO_TEXT)
        elif folder.null_count < len(folder):
            is_class = pc.and_not(pc.is_in(parent_folder(folder_of(rows)), self._parents), _is_sample(rows))
            folder = pc.if_else(is_class, folder, NO_TEXT)
        return Labels(
            validated, folder, pc.coalesce(validated, changed, NO_TEXT if len(self._predicted) else folder)
        )


def is_from(rows: Chunk, *sources: LabelSource) -> pa.Array:
    """Mark the rows whose label came from one of these."""
    return pc.is_in(rows["label_source"], pa.array([source.value for source in sources]))


def _validated(rows: Chunk) -> pa.Array:
    label = pc.if_else(is_from(rows, LabelSource.FOLDER), NO_TEXT, rows["label"])
    in_ecotaxa = pc.and_(rows["label_source"].is_null(), pc.equal(rows["annotation_status"], "validated"))
    return pc.coalesce(label, pc.if_else(in_ecotaxa, rows["source_label"], NO_TEXT))


def _folder_names(rows: Chunk) -> pa.Array:
    own = pc.if_else(rows["annotation_status"].is_null(), rows["source_label"], NO_TEXT)
    is_sorted = is_from(rows, LabelSource.FOLDER)
    is_erased = pc.and_(is_sorted, rows["label"].is_null())
    return pc.if_else(is_erased, NO_TEXT, pc.coalesce(own, pc.if_else(is_sorted, rows["label"], NO_TEXT)))


def _is_sample(rows: Chunk) -> pa.Array:
    """Mark the rows whose folder is the one that their sample or size fraction is named after."""

    def last_name(path: str) -> str:
        return fold_name(path.replace("\\", "/").rstrip("/").rpartition("/")[2])

    named = mapped(pc.coalesce(rows["size_fraction"], rows["sample"]), last_name)
    return pc.equal(mapped(folder_of(rows), last_name), named).fill_null(False)


def _parents_of_classes(tables: Sequence[Table]) -> set[str]:
    """Choose the folders whose sub-folders are classes.

    In a source that no table of labels reaches, all are. In another, they are those in which a sub-folder
    has the name of one of the labels' classes. So labels can correct class folders, and yet label a few
    objects in folders of stations.
    """
    folders: list[dict[str, str]] = []
    classes: set[str] = set()
    labelled_sources: set[str] = set()
    for rows in (rows for table in tables for rows in table.chunks(LABELLING)):
        from_file = is_from(rows, LabelSource.FILE)
        classes.update(map(fold_name, rows["label"].filter(from_file).drop_null().unique().to_pylist()))
        labelled_sources.update(rows["source"].filter(from_file).unique().to_pylist())
        if (name := _folder_names(rows)).null_count < len(name):
            found = pa.table(
                {"source": rows["source"], "parent": parent_folder(folder_of(rows)), "name": name}
            )
            folders += found.filter(name.is_valid()).group_by(found.column_names).aggregate([]).to_pylist()
    parents = {
        each["parent"]
        for each in folders
        if each["source"] not in labelled_sources or fold_name(each["name"]) in classes
    }
    if unused := sorted({each["name"] for each in folders if each["parent"] not in parents}):
        log.warning(
            "The folders %s are not taken for classes, since the labels have no such class. If they "
            "are classes, give `folder_labels=True`.",
            some(unused),
        )
    return parents
