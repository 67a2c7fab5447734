"""Precision and recall of `detect` on real micrographs or on drawn ones, and its time on one core.

Real fields have model-labelled marks: the centre and length of each coccolith, and whether it is clear, which
means nearly whole, face on and in view. A detection matches a mark if its centre is within a quarter of that
length, and its own length within a factor of 4/3. Recall counts the clear marks. A detection is real if it
matches any mark. Matches are one to one.

In drawn fields, a detection matches a coccolith if their masks, both whole, overlap by 70% of their union. A
coccolith with more than a third of its rim hidden need not be found, and counts neither way.
"""

import argparse
import logging
import math
import statistics
import sys
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import pandas as pd
from PIL import Image

import gpurqa
from benchmarks.common import data_folder
from gpurqa import export
from gpurqa._core.threads import one_thread
from gpurqa.detection.found import Found, as_contour
from gpurqa.detection.search import Search, search_field
from gpurqa.synthetic.coccolith_fields import Field, Truth, draw_field
from gpurqa.synthetic.coccoliths import HAMMERS, SPECIES, write_coccoliths

MARKS = Path(__file__).with_name("micrograph_marks.csv")
TUNING_FIELDS = (
    "filter-small.png",
    "filter-sparse.png",
    "huxleyi-close.png",
    "huxleyi-spheres.png",
    "ooze.jpg",
)
SET_ASIDE_FIELDS = ("filter-crowded.png", "huxleyi-loose.png")
MAX_OFFSET = 0.25
MAX_LENGTH_RATIO = 4 / 3
MIN_OVERLAP = 0.7
MAX_HIDDEN = 1 / 3
FIRST_SEED = 100  # tuning and the tests use earlier ones
Mask = tuple[np.ndarray, int, int]


def overlap(first: Mask, second: Mask) -> float:
    """Give the intersection over the union of two masks, each with its top and left."""
    (one, top, left), (other, other_top, other_left) = first, second
    down, across = other_top - top, other_left - left
    one_part = one[max(down, 0) :, max(across, 0) :]
    other_part = other[max(-down, 0) :, max(-across, 0) :]
    height, width = np.minimum(one_part.shape, other_part.shape)
    shared = np.count_nonzero(one_part[:height, :width] & other_part[:height, :width])
    return shared / (np.count_nonzero(one) + np.count_nonzero(other) - shared)


def match(found: Sequence[Found], truths: Sequence[Truth]) -> dict[int, int]:
    """Give the detection that matches each coccolith, by their numbers. The closest pairs go first."""
    masks = [each.mask() for each in found]
    pairs = [
        (overlap(mask, (truth.mask, *truth.corner)), number, row)
        for number, truth in enumerate(truths)
        for row, mask in enumerate(masks)
    ]
    return one_to_one((-share, number, row) for share, number, row in pairs if share >= MIN_OVERLAP)


def one_to_one(pairs: Iterable[tuple[float, int, int]]) -> dict[int, int]:
    """Give each coccolith its detection, from (distance, coccolith, detection). None is used twice."""
    matched: dict[int, int] = {}
    for _, number, row in sorted(pairs):
        if number not in matched and row not in matched.values():
            matched[number] = row
    return matched


def kind_of(truth: Truth) -> str:
    """Say which kind of shape a coccolith has."""
    if truth.species in HAMMERS:
        return "hammer"
    return "plate" if truth.species.startswith("florisphaera") else "ellipse"


def tally(found: Sequence[Found], truths: Sequence[Truth]) -> Counter[tuple[str, bool]]:
    """Count the hits and misses of each measure in one field."""
    matched = match(found, truths)
    counts: Counter[tuple[str, bool]] = Counter()
    for number, truth in enumerate(truths):
        hit, kind = number in matched, kind_of(truth)
        counts["recall, however much is hidden", hit] += 1
        if truth.hidden > MAX_HIDDEN:
            continue
        counts.update((name, hit) for name in ("recall", f"recall, {kind}s"))
        if hit:
            counts.update(
                (name, True) for name in ("precision", f"precision, {found[matched[number]].kind}s")
            )
        if kind == "ellipse" and truth.hidden >= 0.1:
            counts["recall, ellipses with a tenth to a third of the rim hidden", hit] += 1
        if kind == "ellipse" and hit and not 0 < truth.hidden < 0.1:
            name = "a tenth or more hidden" if truth.hidden else "nothing hidden"
            counts[f"flagged as completed, ellipses with {name}", found[matched[number]].completed] += 1
    for row in set(range(len(found))) - set(matched.values()):
        counts.update((name, False) for name in ("precision", f"precision, {found[row].kind}s"))
    return counts


def share(counts: Counter[tuple[str, bool]], name: str) -> float:
    """Give one measure from the counts."""
    return counts[name, True] / (counts[name, True] + counts[name, False])


def abundances(fields: Sequence[Field], folder: Path, per_class: int = 40) -> pd.DataFrame:
    """Train on single images, then detect, predict and export. Give each field's true and found counts."""
    write_coccoliths(folder / "labelled", dict.fromkeys(SPECIES, per_class))
    model = gpurqa.train(folder / "labelled", features="coccolith", model="staged")
    gpurqa.detect([field.image for field in fields], folder / "found")
    gpurqa.predict_to(model, folder / "found", folder / "classes.parquet")
    export(folder / "classes.parquet", [folder / "counts.csv"], skip_novel=True)
    counts = pd.read_csv(folder / "counts.csv").set_index(["sample", "class"])
    true = Counter((number, truth.species) for number, field in enumerate(fields) for truth in field.objects)
    return counts.assign(true=[true[key] for key in counts.index])[["true", "count"]]


def share_errors(counts: pd.DataFrame) -> pd.Series:
    """Give the found less the true relative abundance of each species in all the fields, in points."""
    shares = 100 * counts.groupby("class").sum() / counts.sum()
    return shares["count"] - shares["true"]


def match_marks(found: Sequence[Found], marks: pd.DataFrame) -> dict[int, int]:
    """Give the detection that matches each mark of a real field, by their numbers. The nearest go first."""
    circles = [cv2.minEnclosingCircle(as_contour(each.outline)) for each in found]
    pairs = [
        (math.dist(centre, (mark.x, mark.y)) / mark.length, number, row)
        for number, mark in enumerate(marks.itertuples())
        for row, (centre, radius) in enumerate(circles)
        if 1 / MAX_LENGTH_RATIO < 2 * radius / mark.length < MAX_LENGTH_RATIO
    ]
    return one_to_one(pair for pair in pairs if pair[0] < MAX_OFFSET)


def score_real_field(path: Path) -> dict[str, float]:
    """Search a real field with no options. Count its clear marks and its detections, and the matches."""
    marks = pd.read_csv(MARKS).query("field == @path.name")
    pixels = np.asarray(Image.open(path).convert("L"))
    start = time.process_time()
    found = search_field(pixels, Search()).objects
    seconds = time.process_time() - start
    matched = match_marks(found, marks)
    return {
        "clear": marks["clear"].sum(),
        "found": marks["clear"].iloc[list(matched)].sum(),
        "detections": len(found),
        "real": len(matched),
        "seconds": seconds,
    }


def report_real(folder: Path) -> None:
    """Print the scores of the real fields, with those that were set aside apart from the rest."""
    for title, names in (("used in tuning", TUNING_FIELDS), ("set aside", SET_ASIDE_FIELDS)):
        scores = pd.DataFrame([score_real_field(folder / name) for name in names], list(names))
        scores.loc["all"] = scores.sum()
        scores["recall"] = scores["found"] / scores["clear"]
        scores["precision"] = scores["real"] / scores["detections"]
        print(f"Real fields {title}\n{scores.to_string(float_format='{:.3g}'.format)}\n")


def report_synthetic(seeds: range) -> None:
    """Print the scores of drawn fields, and the abundances that a model then gives."""
    counts: Counter[tuple[str, bool]] = Counter()
    seconds = []
    fields = [draw_field(seed) for seed in seeds]
    with one_thread():
        in_empty = sum(
            len(search_field(draw_field(seed, coccoliths=0, debris=0).image, Search()).objects)
            for seed in seeds[:5]
        )
        for field in fields:
            start = time.process_time()
            found = search_field(field.image, Search()).objects
            seconds.append(time.process_time() - start)
            counts += tally(found, field.objects)
    print(f"Synthetic fields, seeds {seeds[0]} to {seeds[-1]}")
    for name in sorted({name for name, _ in counts}):
        hits = counts[name, True]
        print(f"{name:<62}{share(counts, name):.3f}  {hits} of {hits + counts[name, False]}")
    print(f"Objects in {len(seeds[:5])} empty fields: {in_empty}")
    print(
        f"Search of a field on one core: median {statistics.median(seconds):.2f} s, most {max(seconds):.2f} s"
    )
    logging.getLogger("gpurqa").setLevel(logging.ERROR)
    with TemporaryDirectory() as folder:
        table = abundances(fields, Path(folder))
    errors = share_errors(table)
    print(table.groupby("class").sum().assign(points_off=errors.round(1)).to_string())
    print(f"Abundances: {errors.abs().mean():.1f} points off on average, {errors.abs().max():.1f} at most")


def main() -> None:
    """Print the measures."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["real", "synthetic"], default="real")
    parser.add_argument("--fields", type=int, default=20, help="The number of synthetic fields.")
    options = parser.parse_args()
    if options.part == "synthetic":
        report_synthetic(range(FIRST_SEED, FIRST_SEED + options.fields))
    elif folder := data_folder():
        with one_thread():
            report_real(folder / "micrographs")
    else:
        sys.exit("This part needs the real images; set GPURQA_DATA to their folder.")


if __name__ == "__main__":
    main()
