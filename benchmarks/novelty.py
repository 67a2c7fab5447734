"""How well `novelty` finds classes that a model has never seen: `python -m benchmarks.novelty [SET...]`.

A set's classes are dealt into groups. Each group in turn is left out of training, with a fifth of the other
objects. Only objects whose id has an odd CRC-32 are scored, since the settings were chosen on the even ones.
"""

import argparse
import logging
import sys

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import gpurqa
from benchmarks.accuracy import is_in_other_half
from benchmarks.common import data_folder, print_heading, print_row

GROUPS = 10
HELD_OUT_SHARE = 0.2


def left_out_classes(table: pd.DataFrame, features: str) -> pd.DataFrame:
    """Give each class's AUROC against known objects, and the shares of both that are flagged."""
    rng = np.random.default_rng(0)
    classes = rng.permutation(table["label"].unique().tolist())
    is_held_out = rng.random(len(table)) < HELD_OUT_SHARE
    is_scored = is_in_other_half(table["id"])
    results = []
    for group in np.array_split(classes, min(GROUPS, len(classes))):
        is_unknown = table["label"].isin(group).to_numpy()
        model = gpurqa.train(table[~is_unknown & ~is_held_out], features=features)
        found = gpurqa.predict(model, table[is_scored & (is_unknown | is_held_out)])
        known = found[~found["label"].isin(group)]
        for _, unknown in found[found["label"].isin(group)].groupby("label"):
            truth = [0] * len(known) + [1] * len(unknown)
            area = roc_auc_score(truth, [*known["novelty"], *unknown["novelty"]])
            results.append((area, unknown["novel"].mean(), known["novel"].mean()))
    return pd.DataFrame(results, columns=["auroc", "unknown", "known"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=("ndsb", "zooscan", "ifcb4", "darkfield", "pollen"))
    parser.add_argument("--features", default="default")
    options = parser.parse_args()
    if (folder := data_folder()) is None:
        sys.exit("This benchmark needs the real images; set GPURQA_DATA to their folder.")
    logging.getLogger("gpurqa").setLevel(logging.ERROR)
    print_heading("Means over left-out classes", "Set", "Classes", "AUROC", "Flagged", "Of known classes")
    for name in options.sets:
        table = gpurqa.extract(folder / f"{name}.zip", features=options.features)
        results = left_out_classes(table[table["status"] == "ok"], options.features)
        area, unknown, known = results.mean()
        print_row(name, len(results), f"{area:.3f}", f"{unknown:.1%}", f"{known:.1%}")


if __name__ == "__main__":
    main()
