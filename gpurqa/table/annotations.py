"""Joining the user's labels, classes, samples and pixel size to a table. Every command does it here."""

from __future__ import annotations

import hashlib
import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from numbers import Real
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from gpurqa._core.errors import GpurqaError, counted, some
from gpurqa._core.lazy import pd
from gpurqa.sources import IMAGE_SUFFIXES, LabelSource, Sample, column_key
from gpurqa.table import user_tables
from gpurqa.table.copies import find_copies
from gpurqa.table.labels import is_from
from gpurqa.table.reading import Table
from gpurqa.table.sample_table import read_samples
from gpurqa.table.schema import NO_TEXT, Chunk, Derivation, folder_of, mapped, samples_of, whole_paths
from gpurqa.table.user_tables import NameMap, UserTables, listed

log = logging.getLogger("gpurqa")

MAX_PIXEL_SIZE_UM = 1e9
AS_TEXT = ":text"
_LABEL_COLUMNS = ("label", "label_source", "source_label")
_SAMPLE_COLUMNS = ("sample", "size_fraction")
_PLACE_COLUMNS = ("subsample_fraction", "time", "depth_m", "latitude", "longitude")


class _NamedFolder(NamedTuple):
    """A folder or zip that the table of samples names."""

    path: str
    sample: Sample


class Annotations:
    """What the user brings beside the images, read and checked. `extract` describes each argument."""

    def __init__(
        self,
        labels: UserTables | None = None,
        classes: UserTables | None = None,
        samples: UserTables | None = None,
        pixel_size: float | None = None,
        keep: str | Iterable[str] | None = None,
    ) -> None:
        if pixel_size is not None and not (
            isinstance(pixel_size, Real) and 0 < pixel_size < MAX_PIXEL_SIZE_UM
        ):
            raise GpurqaError(f"pixel_size={pixel_size!r} must be a positive number of µm")
        self.pixel_size = None if pixel_size is None else float(pixel_size)
        self.labels = [user_tables.read_labels(each) for each in listed(labels)]
        self.classes: NameMap[str] = NameMap()
        for later in map(user_tables.read_classes, listed(classes)):
            self.classes = NameMap(
                {old: new for old, new in self.classes.items() if not later.find(old)} | later
            )
        self.samples: NameMap[Sample] = NameMap()
        for described in map(read_samples, listed(samples)):
            keys = {self.samples.find(key) or key: sample for key, sample in described.items()}
            merged = {key: self.samples.get(key, sample).updated(sample) for key, sample in keys.items()}
            self.samples = NameMap(self.samples | merged)
        self._longest_name = max((key.replace("\\", "/").count("/") + 1 for key in self.samples), default=0)
        tables = {"labels": labels, "classes": classes, "samples": samples}
        self.given = {
            name: list(map(user_tables.name_of, listed(each)))
            for name, each in tables.items()
            if listed(each)
        }
        """What each option was given, for the record."""
        if self.pixel_size:
            self.given["pixel_size"] = [repr(self.pixel_size)]
        names = keep.split(",") if isinstance(keep, str) else keep or ()
        self.keep = {
            column_key(name.removesuffix(AS_TEXT)): name.endswith(AS_TEXT) for name in map(str.strip, names)
        }
        """The instruments' own columns that the table is to have, and whether each was asked for as text."""
        if self.keep:
            self.given["keep"] = list(self.keep)
        self.fingerprint = hashlib.sha256(
            ascii((self.labels, self.classes, self.samples)).encode()
        ).hexdigest()
        """It changes whenever a row's label or metadata could."""

    def rename(self, label: str) -> str:
        """Give a class's new name, or its own if it has none."""
        key = self.classes.find(label)
        return label if key is None else self.classes[key]

    def join(self, table: Table) -> Table:
        """Give a finished table whose rows and samples have the annotations, except pixel sizes."""
        if self.pixel_size:
            raise GpurqaError(
                f"{table.name} is a table, so it is too late for `pixel_size=`; give that to extract"
            )
        if self.samples and not table.samples and not table.folders:
            table = table.with_census(table.census())
        joined = self.join_samples(table.deriving(*self.derivations(table.samples)))
        sizes = {sample.key: sample.pixel_size_um for sample in table.samples}
        if late := [
            sample.name for sample in joined.samples if sample.pixel_size_um != sizes.get(sample.key)
        ]:
            message = "The pixel size for %s is not used, since sizes are measured with the images."
            log.warning(
                f"{message} Give the samples to extract, or to predict with the images.", some(late, 1)
            )
        samples = (replace(sample, pixel_size_um=sizes.get(sample.key)) for sample in joined.samples)
        return replace(joined, samples=tuple(samples))

    def derivations(self, samples: Sequence[Sample]) -> list[Derivation]:
        """List the steps that annotate rows, given what was known of their samples before."""
        steps = []
        if self.samples:
            steps.append(Derivation(("source", "id", *_SAMPLE_COLUMNS), _SAMPLE_COLUMNS, self._name_samples))
        if self.samples or samples:
            known = {sample.key: sample for sample in samples}
            steps.append(
                Derivation((*_SAMPLE_COLUMNS, *_PLACE_COLUMNS), _PLACE_COLUMNS, partial(self._place, known))
            )
        if self.labels or self.classes:
            steps.append(Derivation(("source", "id", *_LABEL_COLUMNS), _LABEL_COLUMNS, self._label))
        return steps

    def describe(self, sample: Sample) -> Sample:
        """Give a sample with what the user says of it, which replaces what its source says."""
        if self.pixel_size:
            sample = sample.updated(Sample(sample.name, pixel_size_um=self.pixel_size, pixel_note="as given"))
        given = Sample(sample.name)
        for key in self._keys_of(sample):
            given = given.updated(self.samples[key])
        if sample.is_subsampled and not sample.subsample_fraction:
            _check_subsampled(sample, given)
        return sample.updated(given)

    def pixel_sizes(self, rows: Chunk, samples: Sequence[Sample]) -> pa.Array:
        """Give the pixel size of rows that have been annotated."""
        keys, places = samples_of(rows, {sample.key: sample for sample in samples})
        sizes = pa.array([self.describe(sample).pixel_size_um for sample in keys], pa.float64())
        return sizes.take(places).fill_null(pa.scalar(self.pixel_size, pa.float64()))

    def join_samples(self, table: Table) -> Table:
        """Describe the samples of a table whose rows are annotated. Folders that are named become samples."""
        samples = {sample.key: sample for sample in table.samples}
        folders: dict[str, int] = {}
        for path, objects in table.folders.items():
            named = self._named_folder(path)
            # An empty folder is an empty sample only if it is named itself.
            if named is None or not (objects or named.path == path):
                folders[path] = objects
                continue
            key = named.sample.key
            earlier = samples.get(key, Sample(key[0], size_fraction=key[1], objects=0))
            samples[key] = replace(
                earlier, objects=None if earlier.objects is None else earlier.objects + objects
            )
        joined = replace(table, samples=tuple(map(self.describe, samples.values())), folders=folders)
        if self.samples:
            self._check_samples(joined, table.folders)
        return joined

    def check_labels(self, tables: Sequence[Table]) -> list[str]:
        """Report and give the labels' ids that stand for no object. One that stands for two images raises."""
        matched: list[dict[str, tuple[str, str | None]]] = [{} for _ in self.labels]
        for rows in (
            rows for table in tables if self.labels for rows in table.chunks(["source", "id", "pixel_hash"])
        ):
            for source, name, pixels in zip(*(column.to_pylist() for column in rows.values()), strict=True):
                for labels, found in zip(self.labels, matched, strict=True):
                    if not name or not (key := match_id(name, labels, source)):
                        continue
                    is_copy = pixels is not None and pixels == found.get(key, (name, pixels))[1]
                    if key in found and not is_copy and name.lower().endswith(IMAGE_SUFFIXES):
                        raise GpurqaError(
                            f"the labels' id {key!r} fits two images, {found[key][0]!r} and {name!r}; "
                            "write enough of its path, or all of it, to tell them apart"
                        )
                    found[key] = name, pixels
        unmatched = [
            key
            for labels, found in zip(self.labels, matched, strict=True)
            for key in labels
            if key not in found
        ]
        if unmatched:
            log.warning(
                "No object matches %s of the labels: %s.", counted(len(unmatched), "id"), some(unmatched)
            )
        return unmatched

    def names_folder(self, path: str) -> bool:
        """Say whether a folder is itself one of the samples."""
        named = self._named_folder(path)
        return named is not None and named.path == path

    def sample_of(self, path: str) -> Sample | None:
        """Give the sample that names a file or folder, or else the nearest folder above it."""
        named = self._named_folder(path) if self.samples else None
        return named.sample if named else None

    def _keys_of(self, sample: Sample) -> list[str]:
        names = [sample.name, *([f"{sample.name}/{sample.size_fraction}"] if sample.size_fraction else [])]
        return [key for key in map(self.samples.find, names) if key is not None]

    def _named_folder(self, folder: str) -> _NamedFolder | None:
        """Find the nearest folder or zip above an object whose name, or end of a path, is a sample's."""
        parts = folder.split("/")
        for stop in range(len(parts), 0, -1):
            for start in range(max(stop - self._longest_name, 0), stop):
                end = "/".join(parts[start:stop]) + "/"
                for spelling in (end, end.replace(".zip/", "/").replace(".ZIP/", "/")):
                    if (key := self.samples.find(spelling[:-1])) is not None:
                        return _NamedFolder("/".join(parts[:stop]), self.samples[key])
        return None

    def _name_samples(self, rows: Chunk) -> Chunk:
        folder = pc.if_else(rows["sample"].is_null(), folder_of(rows), NO_TEXT)
        found = {path: self._named_folder(path) for path in folder.drop_null().unique().to_pylist()}
        named = {path: each for path, each in found.items() if each}
        sample = mapped(folder, lambda path: named[path].sample.name if path in named else None)
        size_fraction = mapped(
            folder, lambda path: named[path].sample.size_fraction if path in named else None
        )
        return {
            "sample": pc.coalesce(rows["sample"], sample),
            "size_fraction": pc.coalesce(rows["size_fraction"], size_fraction),
        }

    def _place(self, known: Mapping[tuple[str, str | None], Sample], rows: Chunk) -> Chunk:
        """Give objects their sample's subsample, time and place, unless they have one of their own."""
        before, places = samples_of(rows, known)
        after = list(map(self.describe, before))
        placed = {}
        for name in _PLACE_COLUMNS:
            own = rows[name]
            old, new = (_quantity(samples, name, own.type).take(places) for samples in (before, after))
            placed[name] = pc.if_else(pc.equal(own, old).fill_null(False), new, pc.coalesce(own, new))
        return placed

    def _label(self, rows: Chunk) -> Chunk:
        label, source = rows["label"], rows["label_source"]
        if self.labels:
            # The source's own labels stay in `source_label`: a folder such as `day 1` need not be a class.
            is_own = pc.equal(label, rows["source_label"]).fill_null(False)
            is_own = pc.and_(is_own, is_from(rows, LabelSource.FOLDER, LabelSource.ECOTAXA))
            label, source = pc.if_else(is_own, NO_TEXT, label), pc.if_else(is_own, NO_TEXT, source)
        for labels in self.labels:
            given = mapped(rows["id"], partial(_label_of, labels))
            if labels.has_whole_paths:
                given = pc.coalesce(mapped(whole_paths(rows), labels.get), given)
            label, source = (
                pc.coalesce(given, label),
                pc.if_else(given.is_valid(), LabelSource.FILE.value, source),
            )
        renamed = {
            "label": mapped(label, self.rename),
            "source_label": mapped(rows["source_label"], self.rename),
        }
        return renamed | {"label_source": source}

    def _check_samples(self, table: Table, folders: Mapping[str, int]) -> None:
        """Refuse a row of the samples that stands for two things, or whose subsample would be lost."""
        parts = Counter(sample.name for sample in table.samples if sample.size_fraction)
        subsampled = {
            each.name for each in self.samples.values() if each.size_fraction and each.subsample_fraction
        }
        for sample in table.samples:
            whole = self.samples.get(self.samples.find(sample.name) or "")
            if (
                whole
                and whole.subsample_fraction
                and parts[sample.name] > 1
                and len(self._keys_of(sample)) == 1
            ):
                raise GpurqaError(
                    f"the sample {sample.name!r} has several size fractions, and the samples give "
                    "one subsample fraction for it; give each a row, with its name in a column size_fraction"
                )
            if (
                sample.objects
                and not sample.subsample_fraction
                and sample.name in subsampled
                and not sample.size_fraction
            ):
                raise GpurqaError(
                    f"the samples give {sample.name!r} size fractions, and it has objects that are in none; "
                    "put each size fraction in a folder of its name, or leave out the column size_fraction"
                )
        if self._twice_named(path for path, objects in folders.items() if objects):
            self.check_places(find_copies(table).places)

    def check_places(self, places: pd.DataFrame) -> None:
        """Refuse a row of the samples that names two things, unless one is a copy. See `Copies.places`."""
        kept = places[places["kept"] > 0]
        names, folders = set(kept["sample"].dropna()), kept["folder"].dropna()
        if twice := self._twice_named(path for path in folders if self._sample_name(path) in names):
            raise GpurqaError(
                f"the sample {self._sample_name(twice[0])!r} fits two folders that may not be copies, "
                f"{twice[0]} and {twice[1]}; rename one, or in the samples write enough of each path to tell "
                "them apart"
            )
        instruments = kept[kept["folder"].isna()].set_index("sample")["source"].to_dict()
        for path, name in zip(kept["folder"], kept["sample"], strict=True):
            if isinstance(path, str) and name in instruments and self._sample_name(path) == name:
                raise GpurqaError(
                    f"the sample {name!r} fits both {instruments[name]} and the folder {path}, whose images "
                    "may be exported from it; move the folder away, or rename it"
                )

    def _sample_name(self, folder: str) -> str | None:
        named = self._named_folder(folder)
        return named.sample.name if named else None

    def _twice_named(self, folders: Iterable[str]) -> list[str]:
        """Give the folders that one row of the samples names, for the first row that names several."""
        paths: defaultdict[tuple[str, str | None], set[str]] = defaultdict(set)
        for named in filter(None, map(self._named_folder, folders)):
            paths[named.sample.key].add(named.path)
        return next((sorted(each) for each in paths.values() if len(each) > 1), [])

    def report_unused_samples(self, samples: Iterable[Sample]) -> None:
        """Report the rows of the samples that stand for none of these."""
        used = {key for sample in samples for key in self._keys_of(sample)}
        if unused := [key for key in self.samples if key not in used]:
            log.warning("Nothing matches %s of the samples: %s.", counted(len(unused), "row"), some(unused))


def _check_subsampled(sample: Sample, given: Sample) -> None:
    """Refuse a volume or a subsample that would be taken with another that it does not belong to."""
    if given.has_volume and not given.subsample_fraction:
        raise GpurqaError(
            f"only part of the catch of {sample.name!r} was imaged, so its volume in the samples needs a "
            "subsample_fraction: the part that was imaged, or 1 if the volume allows for that"
        )
    if given.subsample_fraction and sample.has_volume and not given.has_volume:
        raise GpurqaError(
            f"the volume of {sample.name!r} already allows for the part of its catch that was imaged; "
            "leave its subsample_fraction out of the samples, or give the volume of its tow too"
        )


def match_id(item_id: str, labels: NameMap[str], source: str | None = None) -> str | None:
    """Give the id in a table of labels that stands for an object, if any does.

    Its whole path, from its source on, is tried first, and then its own id.
    For an image file, ever shorter ends of its path follow, down to
    the bare name, each with and then without its extension. For other objects, `.png` and `.jpg` may follow
    the id, as they do where the images have been exported for labelling.
    """
    if (whole := f"{source}/{item_id}") in labels:
        return whole
    if item_id in labels:
        return item_id
    if item_id.lower().endswith(IMAGE_SUFFIXES):
        parts = item_id.split("/")
        ends = ("/".join(parts[start:]) for start in range(len(parts)))
        spellings: Iterable[str] = (name for end in ends for name in (end, end.rpartition(".")[0]))
    else:
        spellings = (item_id, f"{item_id}.png", f"{item_id}.jpg")
    return next(filter(None, map(labels.find, spellings)), None)


def _label_of(labels: NameMap[str], item_id: str) -> str | None:
    key = match_id(item_id, labels)
    return key and labels[key]


def _quantity(samples: Sequence[Sample], name: str, kind: pa.DataType) -> pa.Array:
    values = (getattr(sample, name) for sample in samples)
    return pa.array(
        [datetime.fromisoformat(value) if isinstance(value, str) else value for value in values], kind
    )
