"""What the user brings beside the images: masks, labels, samples and a pixel size."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from numbers import Real
from typing import Any

from gpurqa._core.errors import GpurqaError
from gpurqa.pipeline.parts import digest
from gpurqa.pipeline.tables import Table
from gpurqa.sources import annotations
from gpurqa.sources.annotations import Names
from gpurqa.sources.images import SUFFIXES
from gpurqa.sources.masks import Masks
from gpurqa.sources.units import METADATA, Item, Sample, Unit

log = logging.getLogger("gpurqa")

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Labelling:
    """The user's labels and names of classes."""

    labels: Names[str] | None
    classes: Names[str] | None

    def apply(self, ids: Sequence[str], labels: Sequence[str | None]) -> Sequence[str | None]:
        """Give objects their labels. A file of labels replaces all others: folders need not be classes."""
        if self.labels is not None:
            keys = (annotations.match_id(name, self.labels) for name in ids)
            labels = [key and self.labels[key] for key in keys]
        if self.classes is not None:
            renamed = {label: label and annotations.rename(label, self.classes) for label in set(labels)}
            labels = [renamed[label] for label in labels]
        return labels


class Joins:
    """The user's masks, labels, samples and pixel size, read and checked. `extract` describes each."""

    def __init__(
        self,
        masks: Any = None,
        labels: PathLike | None = None,
        classes: PathLike | None = None,
        samples: PathLike | None = None,
        pixel_size: float | None = None,
    ) -> None:
        if pixel_size is not None and not (isinstance(pixel_size, Real) and 0 < float(pixel_size) < 1e9):
            raise GpurqaError(f"pixel_size={pixel_size!r} must be a positive number of µm")
        self.pixel_size = None if pixel_size is None else float(pixel_size)
        self.masks = None if masks is None else Masks(masks)
        self.labelling = Labelling(
            None if labels is None else annotations.read_labels(labels),
            None if classes is None else annotations.read_classes(classes),
        )
        self.samples: Names[Sample] = Names() if samples is None else annotations.read_samples(samples)
        self.fingerprint = digest(self.labelling.labels, self.labelling.classes, repr(self.samples))
        """It changes whenever a row's label or metadata could."""

    def pixel_sizes(self, samples: Sequence[Sample]) -> dict[str | None, float | None]:
        """Give the pixel size for each sample of a unit. Objects of any other take that under None."""
        sizes = (
            (sample.name, self._merged(sample).pixel_size_um) for sample in samples or self.samples.values()
        )
        return {None: self.pixel_size} | {name: size for name, size in sizes if size != self.pixel_size}

    def items(self, unit: Unit) -> Iterator[Item]:
        """Yield a unit's objects, with the gaps in their metadata filled from the file of samples.

        An image file has no sample of its own, and takes the nearest folder or zip that the file names.
        """
        if not self.samples:
            yield from unit.items()
            return
        filling: dict[tuple[object, str], dict[str, object]] = {}
        for item in unit.items():
            own = {column: value for column, value in item.metadata.items() if value is not None}
            place = (own.get("sample"), item.id.rpartition("/")[0])
            if place not in filling:
                folders = reversed(f"{unit.source}/{place[1]}".split("/"))
                names = [name for folder in folders for name in (folder, folder.removesuffix(".zip"))]
                filling[place] = self._metadata(
                    [str(place[0])] if place[0] else [] if unit.samples else names
                )
            item.metadata = filling[place] | own
            yield item

    def unmatched(self, table: Table) -> list[str]:
        """List the labels' ids that stand for no row. One that stands for two image files raises."""
        if (labels := self.labelling.labels) is None:
            return []
        matched: dict[str, str] = {}
        for name in table.texts("id"):
            if key := annotations.match_id(name, labels):
                if key in matched and name.lower().endswith(SUFFIXES):
                    raise GpurqaError(
                        f"the labels' id {key!r} fits two images, {matched[key]!r} and {name!r}; "
                        "write enough of its path within one source to tell them apart"
                    )
                matched[key] = name
        return [key for key in labels if key not in matched]

    def complete(self, listed: Mapping[str, Sample], table: Table) -> tuple[Sample, ...]:
        """Give a table's samples: those that the sources list, and those of the file that rows are in."""
        samples = dict(listed)
        if self.samples:
            for name in dict.fromkeys(table.texts("sample") if "sample" in table.schema.names else ()):
                samples.setdefault(name, Sample(name))
            used = set(map(self.samples.find, samples))
            if unused := [name for name in self.samples if name not in used]:
                log.warning("%d of the file's samples match nothing, such as %r", len(unused), unused[0])
        return tuple(map(self._merged, samples.values()))

    def _merged(self, sample: Sample) -> Sample:
        sample = replace(sample, pixel_size_um=self.pixel_size or sample.pixel_size_um)
        if (key := self.samples.find(sample.name)) is None:
            return sample
        given = {field: value for field, value in asdict(self.samples[key]).items() if value is not None}
        return replace(replace(sample, **given), name=sample.name)

    def _metadata(self, names: Iterable[str]) -> dict[str, object]:
        key = next(filter(None, map(self.samples.find, names)), None)
        if key is None:
            return {}
        fields = asdict(self.samples[key])
        time = fields["time"] and datetime.fromisoformat(fields["time"])
        return {name: fields.get(name) for name in METADATA.names} | {"sample": key, "time": time}
