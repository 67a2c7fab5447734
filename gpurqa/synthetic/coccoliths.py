"""Micrograph-like images of single coccoliths, of the eleven species of Brechner & Ade (1998)."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from gpurqa.synthetic.coccolith_forms import FORMS
from gpurqa.synthetic.coccolith_scene import draw_background, lay, photograph, render

SPECIES = tuple(FORMS)
HAMMERS = ("discosphaera_tubifera", "rhabdosphaera_clavigera")
PAPER_COUNTS = dict.fromkeys(SPECIES, 8) | dict(zip(HAMMERS, (15, 16), strict=True))
"""31 hammers and 72 others, as in the paper, which gives no count for each species."""


def draw_coccolith(species: str, rng: np.random.Generator) -> NDArray[np.uint8]:
    """Draw one coccolith, 70 to 150 pixels long whatever its species, on a dark background."""
    detector = rng.uniform(0, 2 * np.pi)
    sprite = render(FORMS[species], rng.uniform(70, 150), detector, rng)
    side = len(sprite.cover) + 12
    scene = draw_background((side, side), 0.5, rng)
    top, left = rng.integers(0, 13, 2).tolist()
    lay(scene, sprite, top, left, detector)
    return photograph(scene, 0.06, rng)


def draw_coccoliths(
    counts: Mapping[str, int] = PAPER_COUNTS, seed: int = 0
) -> Iterator[tuple[str, NDArray[np.uint8]]]:
    """Yield (species, image) for so many of each species: by default, 103 in the paper's proportions."""
    for species, count in counts.items():
        for number in range(count):
            yield (
                species,
                draw_coccolith(species, np.random.default_rng([seed, SPECIES.index(species), number])),
            )


def write_coccoliths(folder: Path, counts: Mapping[str, int] = PAPER_COUNTS, seed: int = 0) -> None:
    """Write the images of `draw_coccoliths` as PNG files, with a sub-folder for each species."""
    for number, (species, image) in enumerate(draw_coccoliths(counts, seed)):
        (folder / species).mkdir(parents=True, exist_ok=True)
        (folder / species / f"{species}_{number:04d}.png").write_bytes(
            cv2.imencode(".png", image)[1].tobytes()
        )
