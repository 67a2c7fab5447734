"""What fine-tuning the network of `deep` would add: `python -m benchmarks.fine_tuning [SET] [--epochs N]`.

A fifth of the objects are held out. The frozen features and the fine-tuned network learn from the same
others, and see the same portraits. This needs the extra `deep`.
"""

import argparse
import logging
import sys
import zipfile

import numpy as np
import pandas as pd
import timm
import torch
from torch.nn import functional

import gpurqa
from benchmarks.common import data_folder, print_heading, print_row
from gpurqa.features.deep import network, weights
from gpurqa.features.portraits import cutout_of
from gpurqa.outline import find_shape
from gpurqa.sources.decode import decode

FOLDS = 5
BATCH = 64
LEARNING_RATE, WEIGHT_DECAY, LABEL_SMOOTHING = 1e-3, 0.05, 0.1
SIZE = (64, 112)
"""Smaller than a portrait, so that a CPU can train."""


def portraits(archive: zipfile.ZipFile, names: list[str]) -> torch.Tensor:
    blocks = []
    for start in range(0, len(names), BATCH):
        cutouts = [cutout_of(find_shape(decode(archive.read(name)))) for name in names[start : start + BATCH]]
        pictures = network.portraits(cutouts, torch.device("cpu"))[: len(cutouts)]
        blocks.append(functional.interpolate(pictures, SIZE, mode="bilinear", antialias=True).bfloat16())
    return torch.cat(blocks)


def fine_tuned_chances(
    pictures: torch.Tensor, y: np.ndarray, is_tested: np.ndarray, epochs: int
) -> np.ndarray:
    """Train every layer, on portraits that are flipped at random, and give the tested objects' chances."""
    torch.manual_seed(0)
    source = {"file": str(weights.load_weights().path)}
    model = timm.create_model(
        weights.ARCHITECTURE, pretrained=True, pretrained_cfg_overlay=source, num_classes=int(y.max()) + 1
    ).to(memory_format=torch.channels_last)
    mean, spread = (torch.tensor(model.pretrained_cfg[name])[:, None, None] for name in ("mean", "std"))

    def scores(rows: np.ndarray, flips: list[int]) -> torch.Tensor:
        standardised = (pictures[rows].flip(flips) - mean) / spread
        with torch.autocast("cpu", torch.bfloat16):
            return model(standardised.contiguous(memory_format=torch.channels_last)).float()

    rng, learnt = np.random.default_rng(0), np.flatnonzero(~is_tested)
    batches = [
        rows for _ in range(epochs) for rows in np.array_split(rng.permutation(learnt), len(learnt) // BATCH)
    ]
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, LEARNING_RATE, len(batches), pct_start=0.15)
    every_flip = [[], [2], [3], [2, 3]]
    for rows in batches:
        found = scores(rows, every_flip[rng.integers(len(every_flip))])
        functional.cross_entropy(found, torch.tensor(y[rows]), label_smoothing=LABEL_SMOOTHING).backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    tested = np.flatnonzero(is_tested)
    with torch.inference_mode():
        blocks = np.array_split(tested, -(-len(tested) // BATCH))
        return torch.cat([scores(rows, []).softmax(dim=1) for rows in blocks]).numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", nargs="?", default="ndsb")
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--table", help="the set's table of `default,deep`, if it has been extracted")
    options = parser.parse_args()
    if (folder := data_folder()) is None:
        sys.exit("This benchmark needs the real images; set GPURQA_DATA to their folder.")
    logging.getLogger("gpurqa").setLevel(logging.ERROR)
    path = folder / f"{options.set}.zip"
    table = pd.read_parquet(options.table) if options.table else gpurqa.extract(path, features="default,deep")
    table = table[table["status"] == "ok"].sample(frac=1, random_state=0).sort_values("label", kind="stable")
    y, is_tested = np.unique(table["label"], return_inverse=True)[1], np.arange(len(table)) % FOLDS == 0
    with zipfile.ZipFile(path) as archive:
        tuned = fine_tuned_chances(portraits(archive, table["id"].tolist()), y, is_tested, options.epochs)
    plain, frozen = (
        gpurqa.train(table[~is_tested], features=features).predict_proba(table[is_tested])
        for features in ("default", "default,deep")
    )
    print_heading(f"{options.set}, on {is_tested.sum():,} held-out objects", "Classifier", "Accuracy")
    for title, chances in {
        "`default`": plain,
        "`default,deep`": frozen,
        f"the network, fine-tuned for {options.epochs} epochs": tuned,
        "the mean of the last two": tuned + frozen,
    }.items():
        print_row(title, f"{100 * np.mean(chances.argmax(axis=1) == y[is_tested]):.1f}")


if __name__ == "__main__":
    main()
