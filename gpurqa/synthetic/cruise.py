"""A made-up cruise on disk: IFCB bins of water from several depths, with a known profile for each class.

`python -m gpurqa.synthetic.cruise FOLDER` writes one.
"""

import os
import sys
from datetime import datetime, timedelta
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpurqa._core.errors import GpurqaError

#: Each class's objects per ml at its peak, the depth of that peak in m, and the layer's half-width in m.
LAYERS = {
    "chain diatom": (14, 10, 20),
    "dinoflagellate": (11, 35, 14),
    "pennate diatom": (8, 55, 22),
    "detritus": (7, 85, 50),
}
DEPTHS_M = (5, 15, 25, 35, 45, 55, 65, 75, 85, 95)
EMPTY_DEPTH_M = 105
PIXEL_SIZE_UM = 0.36
LABELLED_SHARE = 0.3

_FRAME, _GROUND = 96, 205
_START = datetime(2024, 6, 1, 6)


def per_litre(name: str, depth_m: float) -> float:
    """Give the true concentration of a class."""
    peak, centre, width = LAYERS[name]
    return (
        0.0 if depth_m >= EMPTY_DEPTH_M else float(1e3 * peak * np.exp(-(((depth_m - centre) / width) ** 2)))
    )


def write_cruise(folder: str | os.PathLike[str], seed: int = 0) -> pd.DataFrame:
    """Write `bins/`, `samples.csv` and `labels.csv` in a folder that is new or empty.

    There is a bin for each depth, and the deepest has no objects. Its header gives its volume, and
    `samples.csv` its depth and pixel size. `labels.csv` has the classes of a random part of the objects.

    Returns
    -------
    pandas.DataFrame
        The truth: every object's `id`, `class`, `sample` and `depth_m`.
    """
    folder = Path(folder)
    if folder.exists() and any(folder.iterdir()):
        raise GpurqaError(f"{folder} is not empty; choose another folder")
    (folder / "bins").mkdir(parents=True)
    rng = np.random.default_rng(seed)
    objects, samples = [], []
    for number, depth in enumerate((*DEPTHS_M, EMPTY_DEPTH_M)):
        sample = f"D{_START + timedelta(minutes=25 * number):%Y%m%dT%H%M%S}_IFCB000"
        inhibited = round(rng.uniform(40, 200), 1)
        litres = 0.25e-3 * (1200 - inhibited) / 60
        counts = [rng.poisson(per_litre(name, depth) * litres) for name in LAYERS]
        names = rng.permutation(np.repeat(list(LAYERS), counts)).tolist()
        write_bin(folder / "bins" / sample, [draw_cell(name, rng) for name in names], inhibited)
        objects += [(f"{sample}_{line:05d}", name, sample, depth) for line, name in enumerate(names, 1)]
        samples.append({"sample": sample, "depth_m": depth, "pixel_size_um": PIXEL_SIZE_UM})
    truth = pd.DataFrame(objects, columns=["id", "class", "sample", "depth_m"])
    pd.DataFrame(samples).to_csv(folder / "samples.csv", index=False)
    labelled = truth[rng.random(len(truth)) < LABELLED_SHARE]
    labelled[["id", "class"]].to_csv(folder / "labels.csv", index=False)
    return truth


def draw_cell(name: str, rng: np.random.Generator) -> NDArray[np.uint8]:
    """Draw one object of a class in `LAYERS`, dark on a noisy grey background."""
    turn = np.exp(2j * np.pi * rng.random()) * rng.uniform(20, 36)
    cover = np.zeros((_FRAME, _FRAME), np.uint8)
    for part in _parts(name, rng):
        points = (part * turn + (1 + 1j) * _FRAME / 2).view(np.float64).reshape(-1, 2)
        cv2.fillPoly(cover, [points.round().astype(np.int32)], (255,))
    x, y, width, height = cv2.boundingRect(cover)
    cover = cover[max(y - 8, 0) : y + height + 8, max(x - 8, 0) : x + width + 8]
    grain = cv2.GaussianBlur(rng.normal(1, 0.5, cover.shape), (0, 0), 1.2)
    shade = cv2.GaussianBlur(cover / 255 * grain, (0, 0), 0.7) * rng.uniform(70, 120)
    return np.clip(_GROUND - shade + rng.normal(0, 2, cover.shape), 0, 255).astype(np.uint8)


def _parts(name: str, rng: np.random.Generator) -> list[NDArray[np.complex128]]:
    """Give overlapping polygons about the origin, with corners as complex numbers."""
    angle = np.linspace(0, 2 * np.pi, 60, endpoint=False)
    x, y = np.cos(angle), np.sin(angle)
    if name == "chain diatom":
        cells, bend = int(rng.integers(3, 7)), rng.uniform(-0.3, 0.3)
        cell = (1.2 * x + 1j * rng.uniform(0.9, 1.3) * y) / cells
        return [cell + place + 1j * bend * place**2 for place in (2 * np.arange(cells) + 1) / cells - 1]
    if name == "pennate diatom":
        return [x + 1j * rng.uniform(0.16, 0.3) * y * np.abs(y) ** 0.5]
    if name == "dinoflagellate":
        horn = np.array([-0.16j, 0.16j, 1 + 0.04j, 1 - 0.04j])
        spread = rng.uniform(2.2, 2.8)
        horns = [horn * np.exp(1j * way) * rng.uniform(0.6, 1) for way in (0, spread, -spread)]
        return [rng.uniform(0.3, 0.45) * (x + 1j * y), *horns]
    bumps = sum(rng.uniform(0, 0.5) / k * np.cos(k * angle + rng.uniform(0, 7)) for k in range(2, 10))
    return [0.55 * (1 + bumps) * (x + 1j * rng.uniform(0.5, 1) * y)]


def write_bin(path: Path, images: list[NDArray[np.uint8]], inhibited: float) -> None:
    """Write the three files of an IFCB bin that ran for 20 minutes, less `inhibited` seconds."""
    lines, offset = [], 0
    for trigger, image in enumerate(images, 1):
        fields = [trigger, *["0.00000000"] * 12, 100, 100, image.shape[1], image.shape[0], offset, *[0] * 6]
        lines.append(",".join(map(str, fields)) + "\n")
        offset += image.size
    path.with_suffix(".adc").write_text("".join(lines))
    path.with_suffix(".roi").write_bytes(b"".join(image.tobytes() for image in images))
    path.with_suffix(".hdr").write_text(f"runTime: 1200\ninhibitTime: {inhibited}\n")


if __name__ == "__main__":
    try:
        write_cruise(sys.argv[1] if len(sys.argv) > 1 else "cruise")
    except GpurqaError as error:
        sys.exit(f"gpurqa: {error}")
