"""An object's cells in a table that EcoTaxa imports."""

import hashlib
import logging
import re
from collections.abc import Callable, Collection, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from gpurqa._core.errors import GpurqaError
from gpurqa.export.classified import Classified
from gpurqa.features import catalogue
from gpurqa.sources import Sample
from gpurqa.table import IN_FRAME, NO_TEXT, SIZES, Chunk, mapped

log = logging.getLogger("gpurqa")

MAX_TEXT = 250
MAX_NUMERIC_COLUMNS = 500
IFCB_PROJECT_COLUMNS = frozenset(f"IFCB's feature {number}" for number in range(237))
"""Stands for the columns that a project of IFCB images has, which its bins do not name."""
_STANDARD = re.compile(
    r"object_(id|lat|lon|date|time|link|depth_m(in|ax)|annotation_\w+|gpurqa_(predicted|label|status))"
)
PREFIX = "object_gpurqa_"
"""Starts every free column, so that an update cannot overwrite an instrument's own `object_area`."""
NUMBERS = ("confidence", "unsure", "novel", "novelty", "touches_border", *SIZES)
PLACE = tuple(IN_FRAME.names)
"""Where an object was in its frame. Only tables of frames have these."""
ANNOTATION = {"object_annotation_category": "[t]", "object_annotation_status": "[t]"}
CONTEXT = ("time", "depth_m", "latitude", "longitude", "pixel_size_um")


def free_columns(header: bytes) -> set[str]:
    """Give the titles in a table's header that count towards EcoTaxa's limit on a project's columns."""
    titles = re.findall(r"object_[^\t;,\"\r\n]+", header.replace(b"\0", b"").decode("latin-1").lower())
    return {title for title in map(str.strip, titles) if not _STANDARD.fullmatch(title)}


def fitting_features(
    names: Sequence[str], place: Sequence[str], taken: Collection[str], may_drop: bool
) -> list[str]:
    """Give the features that fit beside the columns that a project has, leaving out whole sets if allowed."""

    def total(features: Sequence[str]) -> int:
        return len({*taken, *map(_title, (*NUMBERS, *place, *features))})

    if total(names) <= MAX_NUMERIC_COLUMNS:
        return list(names)
    if not may_drop or total(()) > MAX_NUMERIC_COLUMNS:
        own = f", with the project's own {len(taken)}" if taken else ""
        raise GpurqaError(
            f"EcoTaxa takes {MAX_NUMERIC_COLUMNS} numeric columns, not {total(names)}{own}; "
            "choose fewer with `features=`"
        )
    kept: list[str] = []
    left_out = []
    for name in catalogue.SETS:
        columns = [column for column in catalogue.columns([name]) if column in names and column not in kept]
        if total([*kept, *columns]) <= MAX_NUMERIC_COLUMNS:
            kept += columns
        else:
            left_out.append(name)
    message = "The project has %d of EcoTaxa's %d columns, so the update leaves out %s. `features=` chooses."
    log.warning(
        message, len(taken), MAX_NUMERIC_COLUMNS, ", ".join(left_out) or "the columns of no feature set"
    )
    return kept


def _title(name: str) -> str:
    return PREFIX + re.sub(r"\W", "_", name.lower())


def feature_titles(names: Sequence[str]) -> dict[str, str]:
    """Give the features' titles and types."""
    titles = {PREFIX + name: name for name in (*NUMBERS, "predicted", "label", "status")}
    for name in names:
        if (other := titles.setdefault(_title(name), name)) != name:
            raise GpurqaError(f"columns {other!r} and {name!r} would have one title in EcoTaxa; rename one")
    return dict.fromkeys(list(titles)[len(NUMBERS) + 3 :], "[f]")


def results(chunk: Chunk, place: Sequence[str]) -> Chunk:
    """Give what gpurqa found, as free columns."""
    texts = {"predicted": chunk["predicted"], "label": chunk["known"], "status": chunk["status"]}
    found = texts | {name: chunk[name] for name in (*NUMBERS, *place)}
    return {PREFIX + name: values for name, values in found.items()}


def context(chunk: Chunk, rows: Classified) -> Chunk:
    """Give an object's time, place and sample, which only a new import carries."""
    coded = pc.if_else(chunk["sample"].is_valid(), chunk["sample_number"], None).dictionary_encode()
    samples = [rows.samples[number] for number in coded.dictionary.to_pylist()]

    def column(value: Callable[[Sample], object], kind: pa.DataType) -> pa.Array:
        return pa.array(map(value, samples), kind).take(coded.indices)

    # With only some of a sample's objects, its volume would give EcoTaxa wrong concentrations.
    doubtful = rows.partial | {copy.name for copy, _ in rows.conflicts}
    millilitres = column(lambda sample: None if sample.name in doubtful else sample.volume_ml, pa.float64())
    fraction = column(lambda sample: sample.subsample_fraction, pa.float64())
    acquisition = column(_acquisition, pa.string())
    longitude, second = chunk["longitude"], chunk["time"].cast(pa.int64())
    second = pc.divide(second, 1000).cast(pa.timestamp("s"))
    return {
        "object_date": pc.strftime(second, "%Y%m%d"),
        "object_time": pc.strftime(second, "%H%M%S"),
        "object_lat": chunk["latitude"],
        "object_lon": pc.if_else(pc.greater(longitude, 180), pc.subtract(longitude, 360), longitude),
        "object_depth_min": chunk["depth_m"],
        "object_depth_max": chunk["depth_m"],
        "sample_id": mapped(chunk["sample"], fitting),
        "sample_tot_vol": pc.divide(millilitres, 1e6),
        "acq_id": acquisition,
        "acq_imaged_volume": pc.if_else(fraction.is_null(), millilitres, None),
        # EcoTaxa works out concentrations only where this is filled.
        "acq_sub_part": pc.coalesce(pc.divide(1.0, fraction), pc.if_else(millilitres.is_valid(), 1.0, None)),
        "process_id": acquisition,
        "process_pixel": chunk["pixel_size_um"],
    }


def _acquisition(sample: Sample) -> str:
    """Name a sample's size fraction so that no other sample's has that name."""
    part = sample.size_fraction or sample.name
    return fitting(part if sample.name in part else f"{sample.name}_{part}")


def annotation(chunk: Chunk) -> tuple[pa.Array, pa.Array]:
    """Give each object's category and status. EcoTaxa takes both or neither."""
    earlier, status = chunk["annotation_category"], chunk["annotation_status"]

    def when(wanted: str) -> pa.Array:
        return pc.if_else(pc.equal(status, wanted), earlier, NO_TEXT)

    ranked = [
        (when("validated"), "validated"),
        (pc.if_else(chunk["validated"], chunk["known"], NO_TEXT), "validated"),
        (when("dubious"), "dubious"),
        (chunk["known"], "predicted"),
        (chunk["predicted"], "predicted"),
        (when("predicted"), "predicted"),
    ]
    statuses = (pc.if_else(category.is_valid(), name, NO_TEXT) for category, name in ranked)
    return pc.coalesce(*(category for category, _ in ranked)), pc.coalesce(*statuses)


def is_unjudged(chunk: Chunk) -> pa.Array:
    """Say which objects have a prediction, and no sign of a person's judgement that it could replace."""
    untouched = pc.equal(chunk["annotation_status"].fill_null("predicted"), "predicted")
    return pc.and_(untouched, pc.and_(chunk["known"].is_null(), chunk["predicted"].is_valid()))


def types(columns: Chunk) -> dict[str, str]:
    """Give the row of types."""
    return {name: "[t]" if pa.types.is_string(values.type) else "[f]" for name, values in columns.items()}


def lines(columns: Sequence[pa.Array]) -> list[str]:
    """Join cells with tabs."""
    cells: list[pa.Array] = []
    for values in columns:
        if pa.types.is_string(values.type):
            cells.append(mapped(values, lambda text: quoted(fitting(text))))
        else:
            numbers = values.cast(pa.float64(), safe=False)
            cells.append(pc.if_else(pc.is_finite(numbers), numbers, None).cast(pa.string()))
    joined: list[str] = pc.binary_join_element_wise(*cells, "\t", null_handling="replace").to_pylist()
    return joined


def fitting(text: str, apart: str = "") -> str:
    """Give text that EcoTaxa stores as it is. If it must change, or be kept `apart`, it ends in a hash."""
    plain = "".join(letter if letter.isprintable() else " " for letter in text).strip()
    if plain == text and len(text) <= MAX_TEXT and not apart:
        return text
    return f"{plain[: MAX_TEXT - 13]}~{short_hash(text, apart)}"


def short_hash(*texts: str) -> str:
    """Give twelve hex digits that depend on the texts."""
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:12]


def quoted(text: str) -> str:
    """Quote a cell."""
    return '"' + text.replace('"', '""') + '"'
