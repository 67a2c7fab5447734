"""A table's objects as every export sees them: each once, with its sample and any known class."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpurqa._core.arrays import Flags
from gpurqa._core.errors import GpurqaError, counted, some
from gpurqa.classify import Reliability
from gpurqa.sources import Reader, Sample, fold_name
from gpurqa.table import (
    LABELLING,
    NO_TEXT,
    Annotations,
    Chunk,
    Labelling,
    Table,
    find_copies,
    mapped,
    parent_folder,
    samples_of,
)

log = logging.getLogger("gpurqa")

_ALWAYS = ("status", "predicted", "pixel_hash", "speck", *LABELLING)
_QUANTITIES = (
    "volume_ml",
    "depth_volumes",
    "ml_per_metre",
    "ml_per_second",
    "subsample_fraction",
    "depth_m",
    "time",
)

Key = tuple[str, str | None]


class Classified:
    """A finished table, joined with what the user gives late. `gpurqa.export` describes the arguments."""

    def __init__(self, table: Table, annotations: Annotations, use_folders: bool | None) -> None:
        if absent := [name for name in ("id", "status") if name not in table.schema.names]:
            raise GpurqaError(f"{table.name} has no column {absent[0]!r}; give a table from predict")
        is_recorded = bool(table.samples or table.folders)
        self.table = table = annotations.join(table)
        self._annotations = annotations
        annotations.check_labels([table])
        self._copies = find_copies(table)
        places = self._copies.places.astype(object).where(self._copies.places.notna(), None)
        annotations.check_places(places)
        self.sources = sorted({source or "" for source in places["source"]})

        keys = list(zip(places["sample"], places["size_fraction"], strict=True))
        samples = {sample.key: sample for sample in table.samples}
        for name, size_fraction in keys:
            if name and (name, size_fraction) not in samples:
                samples[name, size_fraction] = annotations.describe(Sample(name, size_fraction=size_fraction))
        annotations.report_unused_samples(samples.values())
        is_from_instrument = places["reader"].isin([Reader.IFCB, Reader.ECOTAXA]).any()
        if is_from_instrument and table.record and table.record.measurement_version == 1:
            log.warning(
                "%s is from gpurqa 0.1.0, which misread the volumes of PlanktoScope nets and of fast or "
                "faulty IFCB runs, and the pixels of UVPs. If it has such samples, extract it again.",
                table.name,
            )
        if not is_recorded:
            samples = _with_subsamples(table, samples)
        with_volume = places[
            places["sample"].isin([name for (name, _), each in samples.items() if each.has_volume])
        ]
        sources = with_volume[with_volume["folder"].isna()].groupby("sample")["source"].nunique()
        self.scattered = set(sources.index[sources > 1])
        """The samples with a volume that an instrument names in several sources."""
        self.rows_of = places.groupby("sample")["rows"].sum().to_dict()
        """The rows that each sample has here. It may have had more when the table was made."""
        self.is_filtered = places["rows"].sum() < sum(each.objects or 0 for each in table.samples) + sum(
            table.folders.values()
        )
        self.partial = self._partial(list(samples.values()))
        """The samples that have rows here, but not those that they had."""
        self.copied, self.conflicts = _copied_samples(places, keys, samples)
        """The samples that are only copies of others, and the pairs that share images but not their water."""
        self.samples = [sample for key, sample in samples.items() if key not in self.copied]
        """As rows are read, the folders that stand in for samples are added."""
        self._numbers = {sample.key: number for number, sample in enumerate(self.samples)}
        self._folders: dict[str, str] = {}

        model = table.record.model if table.record and "predicted" in table.schema.names else None
        self.model_classes = [annotations.rename(name) for name in (model or {}).get("classes", ())]
        """The model's classes in its own order and under their new names, where they are recorded."""
        self.reliability = Reliability.of_table(table)
        classes = self._predicted_classes()
        self._spellings = {fold_name(name): name for name in sorted(classes)}
        self._labelling = Labelling([table], use_folders, classes)
        self._labels_of_copies = self._validated_copies()

    def chunks(self, columns: Sequence[str], keep_loose_copies: bool = False) -> Iterator[Chunk]:
        """Stream these columns beside the usual ones, leaving out copies. Loose ones are those of no sample.

        `known` is the class that it had before any prediction, and `validated` says that a person gave
        it. `sample_number` is the place in `samples` of its sample, or else of its folder.
        """
        left_out = overruled = 0
        for rows, kept in self._marked(columns):
            if keep_loose_copies:
                kept |= rows["sample"].is_null().to_numpy(zero_copy_only=False)
            left_out += int(np.count_nonzero(~kept))
            if kept.any():
                rows = self._complete(
                    rows if kept.all() else {name: rows[name].filter(kept) for name in rows}
                )
                overruled += rows.pop("overruled").true_count
                yield rows
        if left_out:
            log.warning("Copies are taken once, which leaves out %s.", counted(left_out, "row"))
        if self.copied:
            log.warning(
                "These samples are copies of others, and are left out: %s.",
                some([name for name, _ in self.copied]),
            )
        if overruled:
            log.warning(
                "%s in folders named after another class than their prediction, which is what counts. "
                "If a person sorted the images, give `folder_labels=True`.",
                counted(overruled, "object is", "objects are"),
            )

    def _marked(self, columns: Sequence[str]) -> Iterator[tuple[Chunk, Flags]]:
        """Stream all the rows, and mark those that are no copies."""
        start = 0
        for rows in self.table.chunks(list(dict.fromkeys((*_ALWAYS, *columns)))):
            kept = np.ones(len(rows["id"]), bool)
            first, last = np.searchsorted(self._copies.rows, [start, start + len(kept)])
            kept[self._copies.rows[first:last] - start] = False
            start += len(kept)
            yield rows, kept

    def _validated_copies(self) -> dict[str, str]:
        """Give the validated labels of the copies by their pixels, so that the originals can have them."""
        labels: dict[str, str] = {}
        for rows, kept in self._marked(()) if len(self._copies.rows) else ():
            found = pa.table([_telling_hash(rows), self._labelling.of(rows).validated], ["hash", "label"])
            labels.update(zip(*found.filter(~kept).drop_null().to_pydict().values(), strict=True))
        return labels

    def _complete(self, rows: Chunk) -> Chunk:
        rows["source"] = rows["source"].fill_null("")
        rows["predicted"] = mapped(rows["predicted"], self._annotations.rename)
        validated, sorted_as, known = self._labelling.of(rows)
        if self._labels_of_copies:
            validated = pc.coalesce(validated, mapped(_telling_hash(rows), self._labels_of_copies.get))
            known = pc.coalesce(validated, known)
        return rows | {
            "known": mapped(known, lambda name: self._spellings.setdefault(fold_name(name), name)),
            "validated": validated.is_valid(),
            "overruled": pc.and_(known.is_null(), pc.not_equal(sorted_as, rows["predicted"])),
            "sample_number": self._sample_numbers(rows, sorted_as.is_valid()),
        }

    def _sample_numbers(self, rows: Chunk, in_class_folder: pa.Array) -> pa.Array:
        name = rows["sample"]
        if name.null_count:
            holder = parent_folder(rows["id"].fill_null(""))
            holder = pc.if_else(in_class_folder, parent_folder(holder), holder)
            place = pc.if_else(
                name.is_null(), pc.binary_join_element_wise(rows["source"], holder, "\0"), NO_TEXT
            )
            name = pc.coalesce(name, mapped(place, self._folder_sample))
        samples, places = samples_of(rows | {"sample": name}, {})
        return pa.array([self._numbers[sample.key] for sample in samples], pa.int32()).take(places)

    def _folder_sample(self, place: str) -> str:
        """Make a sample of a folder that is in none, under a name that no other has."""
        if place not in self._folders:
            source, _, folder = place.partition("\0")
            name = folder or source.rpartition("/")[2] or "all"
            names = (f"{name} ({number})" if number > 1 else name for number in count(1))
            name = self._folders[place] = next(
                each for each in names if (each, None) not in self._numbers and each not in self.rows_of
            )
            self._numbers[name, None] = len(self.samples)
            self.samples.append(Sample(name, objects=1))
        return self._folders[place]

    def _partial(self, samples: Sequence[Sample]) -> set[str]:
        recorded = pd.Series(
            [sample.objects for sample in samples], [sample.name for sample in samples], float
        )
        whole = recorded.groupby(level=0).sum(min_count=1).dropna()
        return {str(name) for name, objects in whole.items() if self.rows_of.get(name, objects) != objects}

    def _predicted_classes(self) -> set[str]:
        """Give the model's classes under their new names, or none if the table has no predictions."""
        if "predicted" not in self.table.schema.names:
            return set()
        model = self.table.record and self.table.record.model
        classes = set(model.get("classes", ()) if model else ())
        for rows in self.table.chunks(["predicted"]):
            classes.update(rows["predicted"].drop_null().unique().to_pylist())
        return (
            {*map(self._annotations.rename, classes), *self._annotations.classes.values()}
            if classes
            else set()
        )


def _telling_hash(rows: Chunk) -> pa.Array:
    return pc.if_else(rows["speck"], NO_TEXT, rows["pixel_hash"])


def _with_subsamples(table: Table, samples: dict[Key, Sample]) -> dict[Key, Sample]:
    """Take the subsample fractions from the rows of a table that has lost its record of the samples."""
    found = dict(samples)
    for rows in table.chunks(["sample", "size_fraction", "subsample_fraction"]):
        for row in pa.table(rows).group_by(list(rows)).aggregate([]).to_pylist():
            key, fraction = (row["sample"], row["size_fraction"]), row["subsample_fraction"]
            if key in samples and fraction and not samples[key].subsample_fraction:
                if found[key].subsample_fraction not in (None, fraction):
                    raise GpurqaError(f"the rows of the sample {key[0]!r} differ in their subsample_fraction")
                found[key] = replace(samples[key], subsample_fraction=fraction)
    if any(sample.has_volume for sample in samples.values()):
        log.warning(
            "%s does not record how many objects its samples had. If rows have been taken out, its "
            "concentrations are too low.",
            table.name,
        )
    return found


def _copied_samples(
    places: pd.DataFrame, keys: Sequence[Key], samples: dict[Key, Sample]
) -> tuple[set[Key], list[tuple[Sample, Sample]]]:
    """Find the samples that have no rows of their own, and the pairs whose water is in doubt."""
    has_own_rows = {key for key, kept in zip(keys, places["kept"], strict=True) if kept}
    copied = {key for key in keys if key[0] and key not in has_own_rows}
    conflicts = []
    for key, place in zip(keys, places["copy_of"], strict=True):
        if place >= 0 and key != keys[place] and key[0] and samples[key].has_volume:
            copy, original = samples[key], samples[keys[place]]
            if key not in copied or any(
                getattr(copy, name) != getattr(original, name) for name in _QUANTITIES
            ):
                conflicts.append((copy, original))
    return copied, conflicts
