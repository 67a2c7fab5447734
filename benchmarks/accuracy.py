"""Accuracy on the real sets, and what each feature set adds: `python -m benchmarks.accuracy [SET...]`.

The column "Other half" scores only the objects whose id has an odd CRC-32. Tune by the even ones, and keep
it as the check.
"""

import argparse
import logging
import sys
import zlib

import numpy as np

import gpurqa
from benchmarks.common import SETS, data_folder, print_heading, print_row
from gpurqa.classify.contract import Learner
from gpurqa.classify.data import Labelled, gather
from gpurqa.classify.evaluation import cross_validate
from gpurqa.features import catalogue

LARGE = 10_000
"""A set with more objects gets fewer repeats, and no SVM."""


def score(labelled: Labelled, sets, model: str, repeats: int):
    """Cross-validate on some feature sets. The folds are the same whatever the sets."""
    return cross_validate(labelled.with_features(catalogue.resolve(sets)), Learner(model), 5, repeats)


def other_half(evaluation) -> float:
    found = evaluation.predictions
    unseen = found[is_in_other_half(found["id"])]
    return (unseen["label"] == unseen["predicted"]).mean()


def is_in_other_half(ids) -> np.ndarray:
    return np.array([zlib.crc32(name.encode()) % 2 == 1 for name in ids])


def percent(share: float) -> str:
    return f"{100 * share:.1f}"


def headline(sets: dict[str, Labelled], repeats: dict[str, int]) -> None:
    print_heading(
        "Five-fold accuracy, in percent",
        *(
            "Set",
            "Objects",
            "Classes",
            "Repeats",
            "`standard`, `lda`",
            "`paper`, `lda`",
            "`shrunk-lda`",
            "`svm`",
        ),
        *("Default", "95% interval", "Balanced", "Other half"),
    )
    for name, labelled in sets.items():
        objects, times = len(labelled.rows.y), repeats[name]
        simple = [("standard", "lda"), ("paper", "lda"), ("default", "shrunk-lda"), ("default", "svm")]
        default = score(labelled, "default", "mlp", times)
        print_row(
            *(name, f"{objects:,}", len(labelled.rows.classes), times),
            *(
                ""
                if model == "svm" and objects > LARGE
                else percent(score(labelled, features, model, times).accuracy)
                for features, model in simple
            ),
            f"**{percent(default.accuracy)}**",
            "–".join(map(percent, default.accuracy_interval)),
            percent(default.balanced_accuracy),
            percent(other_half(default)),
        )


def ablation(sets: dict[str, Labelled], repeats: dict[str, int]) -> None:
    def accuracies(features) -> np.ndarray:
        return np.array([score(sets[name], features, "shrunk-lda", repeats[name]).accuracy for name in sets])

    def compare(title: str, base: tuple[str, ...], variants: dict[str, list[str]]) -> None:
        print_heading(title, "Features", *sets)
        before = accuracies(base)
        print_row("as they are", *map(percent, before))
        for name, features in variants.items():
            print_row(name, *(f"{100 * change:+.1f}" for change in accuracies(features) - before))

    others = [name for name in catalogue.resolve("all") if name != "standard"]
    added = {f"+ `{name}`": ["standard", name] for name in others}
    compare("Added to `standard`, with `shrunk-lda`", ("standard",), added)
    default = catalogue.DEFAULT
    changed = {f"− `{name}`": [other for other in default if other != name] for name in default}
    changed |= {f"+ `{name}`": [*default, name] for name in others if name not in default}
    compare("Changes to the default features, with `shrunk-lda`", default, changed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--repeats", type=int, default=5, help="for the small sets; large ones get at most 2")
    parser.add_argument("--no-ablation", action="store_true")
    options = parser.parse_args()
    if (folder := data_folder()) is None:
        sys.exit("This benchmark needs the real images; set GPURQA_DATA to their folder.")
    logging.getLogger("gpurqa").setLevel(logging.ERROR)
    sets = {
        name: gather(
            [gpurqa.extract_to(folder / f"{name}.zip", None, features="all").table], "all", None, None
        )
        for name in options.sets
    }
    large = {name: len(labelled.rows.y) > LARGE for name, labelled in sets.items()}
    headline(sets, {name: min(options.repeats, 2) if large[name] else options.repeats for name in sets})
    if not options.no_ablation:
        ablation(sets, {name: 1 if large[name] else min(options.repeats, 2) for name in sets})


if __name__ == "__main__":
    main()
