"""What the columns of an EcoTaxa table mean. Those that differ between instruments are in `instruments`."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from gpurqa._core.errors import GpurqaError
from gpurqa.sources.delimited import column_key, tidy
from gpurqa.sources.folders import Place
from gpurqa.sources.instruments import known, uvp
from gpurqa.sources.instruments.conventions import Cells, Impossible
from gpurqa.sources.instruments.zooscan import ZOOSCAN
from gpurqa.sources.samples import MAX_DEPTH_M, Sample
from gpurqa.sources.values import degrees, is_blank, moment, number

MAX_HEIGHT_M = 50
"""A pressure sensor on deck may read a depth below zero, but not by more than this."""
_RANGES = {
    "object_depth_min": (-MAX_HEIGHT_M, MAX_DEPTH_M),
    "object_depth_max": (-MAX_HEIGHT_M, MAX_DEPTH_M),
    "object_lat": (-90, 90),
    "object_lon": (-180, 360),
}
_ANNOTATION = ("object_annotation_status", "object_annotation_category", "object_annotation_category_id")
_OF_OBJECT = (*_ANNOTATION, "object_date", "object_time", *_RANGES)
_OF_SAMPLE = ("sample_id", "acq_id", "acq_instrument", *known.COLUMNS)
WANTED = ("object_id", "img_rank", "img_file_name", *_OF_OBJECT, *_OF_SAMPLE)
OBJECT_CELLS = len(_OF_OBJECT)
"""How many of the cells after the image's name are the object's own. The rest are its sample's."""
OWN_MARK = "object_gpurqa_status"
"""A column of every table that gpurqa writes."""

_AS_NUMBER = re.compile(r"(\d+)(?:[.,]0+)?")


@lru_cache(maxsize=64)
def annotation_status(text: str) -> str:
    """Spell `validated`, `predicted` or `dubious` one way."""
    return column_key(text)


def rank(text: str) -> float:
    """Read an image's rank. A blank comes first."""
    with suppress(ValueError):
        return number(text, no_thousands=True) or 0
    return float("inf")


class Acquisition(NamedTuple):
    """What the objects with the same cells from `sample_id` on have in common."""

    sample: Sample | None
    unknown_depths: tuple[float, ...]
    enlargement: float
    """How many times the main images are larger than the camera made them."""


class TableContext(NamedTuple):
    """What a table says as a whole."""

    place: Place
    source: str
    mark: str | None
    """Its decimal mark, if it shows one."""
    has_own_columns: bool
    is_from_camera: bool
    """Whether its vignettes are as a UVP6 made them, and have not been through EcoTaxa."""


def acquisition(texts: Sequence[str], table: TableContext) -> Acquisition:
    """Read the cells of `WANTED` from `sample_id` on.

    The subsampled acquisitions of one net are its size fractions. Acquisitions that each imaged a volume of
    their own are samples, and each after the first is named `sample_id (acq_id)`. Quantities with no name
    take the table's.
    """
    name, part, *others = map(tidy, texts)
    cells = Cells(
        {title: text for title, text in zip(_OF_SAMPLE[2:], others, strict=True) if not is_blank(text)},
        table.mark,
    )
    instrument = known.recognise(cells, table.has_own_columns)
    try:
        enlargement = uvp.enlargement(cells) if instrument is uvp.UVP6 and not table.is_from_camera else 1
    except Impossible as reason:
        raise GpurqaError(f"{table.source}: {reason}") from None
    if not name and not cells.texts:
        return Acquisition(None, instrument.unknown_depths, enlargement)
    name = name or part or table.source.rpartition("/")[2][:-4]
    sample = instrument.sample(name, cells, table.source)
    is_net = (
        instrument is ZOOSCAN or sample.subsample_fraction or "subsample_fraction" in dict(sample.impossible)
    )
    named = _as_size_fraction if is_net else _as_own_sample
    return Acquisition(named(sample, part, table.place), instrument.unknown_depths, enlargement)


class _Net(NamedTuple):
    """What tells two nets of one name apart."""

    tow_ml: float | None


def _as_size_fraction(sample: Sample, part: str, place: Place) -> Sample:
    net, earlier = _Net(sample.volume_ml or sample.tow_ml), place.findings.samples.get(sample.name)
    if isinstance(earlier, _Net) and not (earlier.tow_ml and net.tow_ml):
        net = earlier  # An unknown volume does not make it another net.
    name = place.sample_name(sample.name, net, part)
    scan = sample.subsample_fraction, sample.pixel_size_um, sample.impossible
    sieve = place.sample_name(f"{name}/{'' if part == sample.name else part}", scan)
    return replace(sample, name=name, size_fraction=sieve.removeprefix(f"{name}/").strip() or None)


def _as_own_sample(sample: Sample, part: str, place: Place) -> Sample:
    identity = part if sample.volume_ml else "", sample.volume_ml, sample.pixel_size_um
    return replace(sample, name=place.sample_name(sample.name, identity, part))


def describe(
    cells: Sequence[str], shared: Acquisition, faults: dict[str, str]
) -> tuple[str | None, dict[str, object]]:
    """Give an object's label and metadata from its cells, and note in `faults` those that are unreadable."""
    status, category, category_id, date, time, *texts = cells
    top, bottom, latitude, longitude = (
        _number(column, text, shared.unknown_depths, faults)
        for column, text in zip(_RANGES, texts, strict=True)
    )
    status = annotation_status(status)
    if not category and (digits := _AS_NUMBER.fullmatch(category_id)):
        category = digits[1]
        faults.setdefault(
            "category", f"categories such as {category} have no name, and are known by their ids"
        )
    # With one end of a haul unknown, the other says little.
    depths = [depth for depth, text in zip((top, bottom), texts, strict=False) if not is_blank(text)]
    return (category or None) if status == "validated" else None, {
        "sample": shared.sample and shared.sample.name,
        "size_fraction": shared.sample and shared.sample.size_fraction,
        "time": _time(date, time, faults),
        "depth_m": max(sum(filter(None, depths)) / len(depths), 0) if depths and None not in depths else None,
        "latitude": latitude,
        "longitude": longitude,
        "annotation_status": status or None,
        "annotation_category": category or None,
    }


def _number(column: str, text: str, unknown: Sequence[float], faults: dict[str, str]) -> float | None:
    least, most = _RANGES[column]
    try:
        value = number(text, no_thousands=True) if "depth" in column else degrees(text)
        if value is None or abs(value) in unknown:
            return None
        if not least <= value <= most:
            raise ValueError(f"is not between {least} and {most:,}")
    except ValueError as error:
        faults.setdefault(column, f"{column} {text!r} {error}, and is left empty")
        return None
    return value


def _time(date: str, time: str, faults: dict[str, str]) -> datetime | None:
    """Spreadsheets drop leading zeros. As EcoTaxa does, read up to four digits as hours and minutes."""
    if is_blank(date):
        return None
    if digits := _AS_NUMBER.fullmatch(date):
        date = digits[1]
    if digits := _AS_NUMBER.fullmatch(time):
        time = digits[1].zfill(4 if len(digits[1]) <= 4 else 6)
    elif time[1:2] == ":":
        time = "0" + time
    text = date if is_blank(time) else f"{date} {time}"
    try:
        return moment(text)
    except ValueError as error:
        faults.setdefault("object_date", f"object_date and object_time {text!r} {error}, and is left empty")
        return None
