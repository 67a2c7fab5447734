"""Cruises of drawn objects whose concentrations are known."""

import cv2
import numpy as np

import gpurqa
from tests.pipeline.conftest import save


def organism(rng):
    """Draw an object that no other equals."""
    image = np.zeros((32, 32), np.uint8)
    cv2.ellipse(image, (16, 16), rng.integers(6, 13, 2).tolist(), rng.uniform(0, 180), 0, 360, 1, -1)
    return image * rng.integers(120, 256, image.shape, np.uint8)


def speck():
    """Draw an object that is the same every time."""
    return np.pad(np.full((2, 2), 255, np.uint8), 3)


def fill(folder, organisms, specks=0):
    """Write a folder of images. The same path gives the same ones."""
    rng = np.random.default_rng(list("/".join(folder.parts[-2:]).encode()))
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(organisms + specks):
        save(folder / f"{number}.png", organism(rng) if number < organisms else speck())
    return folder


def classified(source, **options):
    """Give a table in which every object is predicted to be an egg."""
    return gpurqa.extract(source, features="standard", **options).assign(predicted="egg")


def per_litre(table, by="sample", **options):
    counts = gpurqa.export(table, by=by, **options).dropna(subset="per_litre")
    return dict(zip(counts.iloc[:, 0], counts["per_litre"], strict=True))
