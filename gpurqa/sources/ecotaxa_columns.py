"""What the columns of an EcoTaxa table mean."""

import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from functools import lru_cache

from gpurqa.sources.delimited import column_key
from gpurqa.sources.folders import Place
from gpurqa.sources.samples import Sample
from gpurqa.sources.values import is_blank, moment, number

log = logging.getLogger("gpurqa")

_NUMBERS = ("object_depth_min", "object_depth_max", "object_lat", "object_lon")
_OF_OBJECT = (
    "object_annotation_status",
    "object_annotation_category",
    "object_date",
    "object_time",
    *_NUMBERS,
)
_QUANTITIES = (
    "acq_imaged_volume",  # PlanktoScope, ml
    "sample_tot_vol",  # ZooScan, m³ through the net
    "acq_sub_part",  # ZooScan, one part in this many
    "process_pixel",  # µm
    "process_particle_pixel_size_mm",  # ZooScan
)
WANTED = ("object_id", "img_rank", "img_file_name", *_OF_OBJECT, "sample_id", "acq_id", *_QUANTITIES)
OWN_CELLS = len(_OF_OBJECT)
"""How many of the cells after the image's name are the object's own. The rest are its sample's."""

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


def sample(cells: Sequence[str], place: Place, source: str) -> Sample | None:
    """Make a sample from the cells of `WANTED` from `sample_id` on.

    The subsampled acquisitions of one net are its size fractions. Acquisitions that each imaged a volume of
    their own are samples, and each after the first is named `sample_id (acq_id)`. Quantities with no name
    take the table's.
    """
    name, acquisition, *texts = cells
    faults: dict[str, str] = {}
    quantities = [_number(*pair, faults) for pair in zip(_QUANTITIES, texts, strict=True)]
    for fault in faults.values():
        log.warning("%s: %s, and is left empty.", source, fault)
    imaged, filtered, parts, microns, millimetres = (
        each if each and 0 < each < 1e12 else None for each in quantities
    )
    volume = imaged or (filtered * 1e6 if filtered and parts else None)
    fraction = 1 / parts if parts and parts >= 1 else None
    pixel_size = microns or (round(millimetres * 1e3, 9) if millimetres else None)
    if not (name or volume or fraction or pixel_size):
        return None
    name = name or acquisition or source.rpartition("/")[2][:-4]
    if imaged or not fraction:
        name = place.sample_name(
            name, (acquisition if volume else "", volume, fraction, pixel_size), acquisition
        )
        return Sample(name, volume, fraction, pixel_size)
    net = place.sample_name(name, ("a net", volume), acquisition)
    sieve = "" if acquisition == name else acquisition
    size_fraction = (
        place.sample_name(f"{net}/{sieve}", (fraction, pixel_size)).removeprefix(f"{net}/").strip()
    )
    return Sample(net, volume, fraction, pixel_size, size_fraction=size_fraction or None)


def describe(
    cells: Sequence[str], sample: Sample | None, faults: dict[str, str]
) -> tuple[str | None, dict[str, object]]:
    """Give an object's label and metadata from its cells, and note in `faults` those that are unreadable."""
    status, category, date, time, *texts = cells
    top, bottom, latitude, longitude = (_number(*pair, faults) for pair in zip(_NUMBERS, texts, strict=True))
    status = annotation_status(status)
    depths = [depth for depth in (top, bottom) if depth is not None]
    return (category or None) if status == "validated" else None, {
        "sample": sample and sample.name,
        "size_fraction": sample and sample.size_fraction,
        "time": _time(date, time, faults),
        "depth_m": sum(depths) / len(depths) if depths else None,
        "latitude": latitude,
        "longitude": longitude,
        "annotation_status": status or None,
        "annotation_category": category or None,
    }


def _number(column: str, text: str, faults: dict[str, str]) -> float | None:
    try:
        return number(text, no_thousands=True)
    except ValueError as error:
        faults.setdefault(column, f"{column} {text!r} {error}")
        return None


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
        faults.setdefault("object_date", f"object_date and object_time {text!r} {error}")
        return None
