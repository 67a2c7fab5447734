"""The paper's five geometric shapes, all with an outline of about 140 pixels."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

CLASSES = ("circle", "ellipse", "square", "rectangle", "triangle")
OUTLINE_LENGTH = 140

_FRAME = 96
_SUBPIXEL_BITS = 8


def draw_shapes(per_class: int = 50, seed: int = 0) -> Iterator[tuple[str, NDArray[np.uint8]]]:
    """Yield (class, image) for white shapes on black, of varied form, rotation and position."""
    rng = np.random.default_rng(seed)
    for name in CLASSES:
        for _ in range(per_class):
            corners = _corners(name, rng) * np.exp(2j * np.pi * rng.random())
            centre = complex(*rng.uniform(_FRAME / 2 - 3, _FRAME / 2 + 3, 2))
            wanted = OUTLINE_LENGTH + rng.uniform(-2, 2)
            # A step to a neighbouring pixel covers the larger of its two components.
            sides = corners - np.roll(corners, 1)
            scale = wanted / np.maximum(abs(sides.real), abs(sides.imag)).sum()
            points = (corners * scale + centre).view(np.float64).reshape(-1, 2) * (1 << _SUBPIXEL_BITS)
            image = np.zeros((_FRAME, _FRAME), np.uint8)
            cv2.fillConvexPoly(image, points.round().astype(np.int32), (255,), shift=_SUBPIXEL_BITS)
            yield name, image


def write_shapes(folder: Path, per_class: int = 50, seed: int = 0) -> None:
    """Write the shapes as PNG files, with a sub-folder for each class."""
    for number, (name, image) in enumerate(draw_shapes(per_class, seed)):
        (folder / name).mkdir(parents=True, exist_ok=True)
        (folder / name / f"{name}_{number % per_class:03d}.png").write_bytes(
            cv2.imencode(".png", image)[1].tobytes()
        )


def _corners(name: str, rng: np.random.Generator) -> NDArray[np.complex128]:
    """Return a polygon round the origin, with its corners as complex numbers."""
    if name == "triangle":
        turns = np.arange(3) / 3 + rng.uniform(-0.08, 0.08, 3)
    elif name in ("square", "rectangle"):
        turns = np.arange(4) / 4 + 1 / 8
    else:
        turns = np.arange(90) / 90
    squeeze = rng.uniform(0.3, 0.85) if name in ("ellipse", "rectangle") else 1.0
    return np.asarray(np.cos(2 * np.pi * turns) + 1j * squeeze * np.sin(2 * np.pi * turns))
