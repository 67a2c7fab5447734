"""The accuracy of the set `coccolith` and the model `staged`, and the time that the set adds.

Run `python -m benchmarks.coccoliths [synthetic] [pollen] [plankton] [time]` from the repository's root.
"""

import argparse
import logging
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import gpurqa
from benchmarks.common import best_time, data_folder, print_heading, print_row, use_one_core
from gpurqa.classify.stages import REST, Stages, as_stages
from gpurqa.features import coccolith_interior
from gpurqa.synthetic.coccoliths import HAMMERS, write_coccoliths

SEEDS = range(10)
PLANKTON = ("ndsb", "darkfield", "ifcb4", "zooscan")


def synthetic() -> None:
    paper = as_stages("paper").features
    outer = [name for name in paper[REST] if name not in coccolith_interior.COLUMNS]
    plans = {
        "paper": "paper",
        "paper, without the interior features": Stages({"hammers": HAMMERS}, {**paper, REST: outer}),
        "found in each fold": None,
    }
    title = "Leave-one-out errors on 103 synthetic images, over ten seeds"
    print_heading(title, "Background", "Stages", "Mean", "Of which hammers", "Each seed")
    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(scratch, str(seed)) for seed in SEEDS]
        for seed, folder in zip(SEEDS, folders, strict=True):
            write_coccoliths(folder, seed=seed)
        for background in ("auto", "dark"):
            tables = [gpurqa.extract(each, features="coccolith", background=background) for each in folders]
            for name, stages in plans.items():
                errors, hammers = np.transpose([count_errors(table, stages) for table in tables])
                print_row(background, name, f"{errors.mean():.1f}", f"{hammers.mean():.1f}", errors)


def count_errors(table: pd.DataFrame, stages: Stages | str | None) -> tuple[int, int]:
    """Count all errors, with any image that was not measured, and those on hammers."""
    found = gpurqa.evaluate(
        table, features="coccolith", model="staged", stages=stages, folds="loo"
    ).predictions
    wrong = found["label"][found["label"] != found["predicted"]]
    return len(wrong) + len(table) - len(found), wrong.isin(HAMMERS).sum()


def pollen() -> None:
    table = gpurqa.extract(archive("pollen"), features="standard,coccolith")
    print_heading("Pollen: lda, 5 folds, 5 repeats", "Features", "Rows ok", "Accuracy")
    for features in ("standard", "standard,coccolith"):
        result = gpurqa.evaluate(table, features=features, model="lda", repeats=5)
        print_row(features, f"{(table['status'] == 'ok').mean():.1%}", f"{result.accuracy:.1%}")


def plankton() -> None:
    print_heading("Plankton: accuracy over 5 folds", "Set", "Features", "lda", "staged")
    for name in PLANKTON:
        table = gpurqa.extract(archive(name))
        for features in ("paper", "default"):
            results = (gpurqa.evaluate(table, features=features, model=model) for model in ("lda", "staged"))
            print_row(name, features, *(f"{result.accuracy:.1%}" for result in results))


def time() -> None:
    use_one_core()
    print_heading("extract on one core, µs an object", "Set", "paper", "coccolith adds", "Ratio")
    for name in ("ndsb", "pollen"):
        extract = partial(gpurqa.extract_to, archive(name), None, backend="cpu", workers=1)
        table = extract(features="paper,coccolith").table.to_pandas()
        if not np.isfinite(table.loc[table["status"] == "ok", "legendre0"]).all():
            sys.exit(f"{name} has rows that are ok and lack values, so nothing was timed.")
        paper, both = (
            best_time(partial(extract, features=features)) / len(table) * 1e6
            for features in ("paper", "paper,coccolith")
        )
        print_row(name, f"{paper:.0f}", f"{both - paper:.0f}", f"{both / paper - 1:.2f}")


def archive(name: str) -> Path:
    folder = data_folder()
    if folder is None:
        sys.exit("This part needs the real images; set GPURQA_DATA.")
    return folder / f"{name}.zip"


def main() -> None:
    parts = {part.__name__: part for part in (synthetic, pollen, plankton, time)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}; by default, all"
    )
    chosen = parser.parse_args().parts or parts
    if unknown := set(chosen) - set(parts):
        parser.error(f"unknown parts: {', '.join(unknown)}")
    logging.getLogger("gpurqa").setLevel(logging.ERROR)
    for name in chosen:
        parts[name]()


if __name__ == "__main__":
    main()
