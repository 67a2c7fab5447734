"""The columns of format 2, for a table of format 1 or one that the user has made.

Each follows from the rules by which format 1 was written. What those do not settle stays null: there is no
hash of the pixels, and a locator names only the reader of an instrument's object.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from gpurqa.sources import IMAGE_SUFFIXES, LabelSource, Reader, Sample, is_ecotaxa_table
from gpurqa.table.provenance import Provenance
from gpurqa.table.schema import NO_TEXT, Chunk, Derivation, mapped, reader_of

_IMAGE_FILE = "(?i)(" + "|".join(rf"\{suffix}" for suffix in IMAGE_SUFFIXES) + ")$"


def derivations(present: Sequence[str], record: Provenance | None) -> list[Derivation]:
    """List how to work out the columns that a table lacks."""
    from_file = record is not None and "labels" in record.given
    annotation = ("label", "annotation_status", "annotation_category")
    every = [
        Derivation(("source", "id", "sample"), ("locator",), _locator),
        Derivation(("locator", "id", *annotation), ("label_source",), partial(_label_source, from_file)),
        Derivation(("label_source", *annotation), ("source_label",), _source_label),
        Derivation(("id",), ("settings",), partial(_settings, record.to_text() if record else None)),
    ]
    return [each for each in every if each.gives[0] not in present]


def _locator(rows: Chunk) -> Chunk:
    name, source = rows["id"], rows["source"]
    is_crop = pc.and_(pc.match_substring_regex(name, r"^crops/[^/]*\.png$"), rows["sample"].is_valid())
    cases = [
        (mapped(source, is_ecotaxa_table, pa.bool_()), f"{Reader.ECOTAXA}:"),
        (is_crop, pc.replace_substring(name, "crops/", f"{Reader.CROP}:", max_replacements=1)),
        (
            pc.match_substring_regex(name, _IMAGE_FILE),
            pc.binary_join_element_wise(Reader.FILE.value, name, ":"),
        ),
        (pc.equal(source, "arrays"), pc.binary_join_element_wise(Reader.ARRAY.value, name, ":")),
        (rows["sample"].is_valid(), f"{Reader.IFCB}:"),
    ]
    return {
        "locator": pc.case_when(pc.make_struct(*(when for when, _ in cases)), *(then for _, then in cases))
    }


def _label_source(from_file: bool, rows: Chunk) -> Chunk:
    is_validated = pc.equal(rows["annotation_status"], "validated")
    in_folder = pc.and_(pc.equal(reader_of(rows), Reader.FILE.value), pc.match_substring(rows["id"], "/"))
    kinds = (LabelSource.ECOTAXA.value, LabelSource.FOLDER.value, LabelSource.FILE.value)
    source = kinds[-1] if from_file else pc.case_when(pc.make_struct(is_validated, in_folder), *kinds)
    return {"label_source": pc.if_else(rows["label"].is_valid(), source, NO_TEXT)}


def _source_label(rows: Chunk) -> Chunk:
    own = pc.if_else(pc.not_equal(rows["label_source"], LabelSource.FILE.value), rows["label"], NO_TEXT)
    validated = pc.if_else(
        pc.equal(rows["annotation_status"], "validated"), rows["annotation_category"], NO_TEXT
    )
    return {"source_label": pc.coalesce(own, validated)}


def _settings(text: str | None, rows: Chunk) -> Chunk:
    return {"settings": pa.repeat(pa.scalar(text, pa.string()), len(rows["id"]))}


def size_fractions(samples: Sequence[Sample], chunks: Iterable[Chunk]) -> dict[str, Sample]:
    """Find the samples that the EcoTaxa reader named `net (acquisition)`, and give each as a size fraction.

    `chunks` have each row's `source` and `sample`. No other reader or file made such names on purpose.
    """
    subsampled = {sample.name: sample for sample in samples if sample.subsample_fraction}
    found = {}
    for name, sample in subsampled.items():
        for at in (at for at in range(len(name)) if name.startswith(" (", at) and name.endswith(")")):
            if (net := subsampled.get(name[:at])) and net.volume_ml == sample.volume_ml:
                found[name] = replace(sample, name=net.name, size_fraction=name[at + 2 : -1])
                break
    from_ecotaxa: set[str] = set()
    for rows in chunks if found else ():
        from_ecotaxa.update(
            rows["sample"].filter(mapped(rows["source"], is_ecotaxa_table, pa.bool_())).to_pylist()
        )
    return {name: sample for name, sample in found.items() if name in from_ecotaxa}


def split_names(fractions: Mapping[str, Sample], rows: Chunk) -> Chunk:
    """Give the rows of `size_fractions` their sample and size fraction."""
    return {
        "sample": mapped(rows["sample"], lambda name: fractions[name].name if name in fractions else name),
        "size_fraction": mapped(
            rows["sample"], lambda name: getattr(fractions.get(name), "size_fraction", None)
        ),
    }
