"""Precision and recall of `detect` on synthetic fields of 2,048 x 2,048 pixels, and its time on one core.

A detection matches a coccolith if their masks, both whole, overlap by 70% of their union. Matches are one to
one. A coccolith with more than a third of its rim hidden need not be found, and counts neither way.
"""

import argparse
import logging
import statistics
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import gpurqa
from gpurqa import export
from gpurqa._core.threads import one_thread
from gpurqa.detection.found import Found
from gpurqa.detection.search import Search, search_field
from gpurqa.synthetic.coccolith_fields import Field, Truth, draw_field
from gpurqa.synthetic.coccoliths import HAMMERS, SPECIES, write_coccoliths

MIN_OVERLAP = 0.7
MAX_HIDDEN = 1 / 3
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
    matched: dict[int, int] = {}
    for share, number, row in sorted(pairs, reverse=True):
        if share >= MIN_OVERLAP and number not in matched and row not in matched.values():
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


def main() -> None:
    """Print the measures."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fields", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=100, help="Seeds 0 to 9 were used for tuning.")
    parser.add_argument("--clutter", type=int, default=1, help="Multiply the particles in a field.")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.fields)
    counts: Counter[tuple[str, bool]] = Counter()
    seconds = []
    fields = [
        draw_field(seed, coccoliths=60 * options.clutter, debris=150 * options.clutter) for seed in seeds
    ]
    with one_thread():
        in_empty = sum(
            len(search_field(draw_field(seed, coccoliths=0, debris=0).image, Search()).objects)
            for seed in seeds[:5]
        )
        for field in fields:
            start = time.perf_counter()
            found = search_field(field.image, Search()).objects
            seconds.append(time.perf_counter() - start)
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


if __name__ == "__main__":
    main()
