"""Generated features for the classifier's tests."""

import subprocess
import sys

import cv2
import numpy as np
import pandas as pd

from gpurqa.classify.contract import TrainingSet
from gpurqa.features import catalogue

STANDARD = list(catalogue.columns(["standard"]))


def blobs(counts=(60, 60, 60), width=8, gap=3.0, seed=0):
    """Gaussian classes whose centres are `gap` from the origin, each along its own axis."""
    y = np.repeat(np.arange(len(counts)), counts)
    return np.random.default_rng(seed).normal(size=(len(y), width)) + gap * np.eye(width)[y], y


def as_rows(x, y):
    return TrainingSet(
        x, y, tuple(f"c{k}" for k in range(y.max() + 1)), tuple(f"f{k}" for k in range(x.shape[1]))
    )


def as_table(x, y, **metadata):
    """A table whose features go by the names of the standard set."""
    about = {"source": "made", "id": [f"{k}.png" for k in range(len(y))], "label": [f"c{k}" for k in y]}
    return pd.DataFrame(about | {"status": "ok"} | metadata | dict(zip(STANDARD, x.T, strict=True)))


def draw_classes(folder, each=12, seed=0):
    """Write a folder of discs and one of bars, and give all the files."""
    rng = np.random.default_rng(seed)
    for name, elongation in [("disc", 1.1), ("bar", 3.0)]:
        (folder / name).mkdir(parents=True)
        for number in range(each):
            image = np.zeros((90, 90), np.uint8)
            radius = rng.uniform(8, 12)
            axes = round(radius * elongation), round(radius)
            cv2.ellipse(image, (45, 45), axes, rng.uniform(0, 180), 0, 360, 255, -1)
            cv2.imwrite(str(folder / name / f"{number:02}.png"), image)
    return sorted(folder.glob("*/*.png"))


def command(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "gpurqa", *map(str, arguments)], capture_output=True, text=True
    )
