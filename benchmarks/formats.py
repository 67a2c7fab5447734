"""Writes the same labelled images in each source format, for the benchmarks."""

import zipfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from gpurqa.synthetic.cruise import write_bin

COLLAGE_SHAPE = (1920, 1200, 3)

Labelled = list[tuple[str, bytes]]
"""Each image's class, and its JPEG file."""


def decoded(files, how: int = cv2.IMREAD_UNCHANGED) -> Iterator[np.ndarray]:
    return (cv2.imdecode(np.frombuffer(file, np.uint8), how) for file in files)


def image_zip(images: Labelled, path: Path) -> Path:
    with zipfile.ZipFile(path.with_suffix(".zip"), "w") as archive:
        for number, (label, file) in enumerate(images):
            archive.writestr(f"{label}/{number}.jpg", file)
    return path.with_suffix(".zip")


def image_folder(images: Labelled, path: Path) -> Path:
    for number, (label, file) in enumerate(images):
        (path / label).mkdir(parents=True, exist_ok=True)
        (path / label / f"{number}.jpg").write_bytes(file)
    return path


def ecotaxa_zip(images: Labelled, path: Path) -> Path:
    lines = ["object_id\timg_file_name\tsample_id\tobject_date\tobject_depth_min\tobject_annotation_category"]
    lines += [
        f"o{n}\t{label}/{n}.jpg\ts{n // 1000}\t20240501\t5\t{label}" for n, (label, _) in enumerate(images)
    ]
    with zipfile.ZipFile(image_zip(images, path), "a") as archive:
        archive.writestr("ecotaxa_objects.tsv", "\n".join(lines))
    return path.with_suffix(".zip")


def ifcb_bins(images: Labelled, path: Path) -> Path:
    path.mkdir()
    pixels = decoded((file for _, file in images), cv2.IMREAD_GRAYSCALE)
    for number, held in enumerate(iter(lambda: list(islice(pixels, 2000)), [])):
        write_bin(path / f"D20240501T{number // 60:02d}{number % 60:02d}00_IFCB000", held, inhibited=0)
    return path


def loki_haul(images: Labelled, path: Path) -> Path:
    haul = path / "Haul 1" / "LOKI_10001.02"
    (haul / "Pictures" / "first").mkdir(parents=True)
    (haul / "Telemetrie").mkdir()
    for number, pixels in enumerate(decoded((file for _, file in images), cv2.IMREAD_GRAYSCALE)):
        second = number // 50
        moment = f"20240501 {second // 3600:02d}{second // 60 % 60:02d}{second % 60:02d}"
        cv2.imwrite(haul / "Pictures" / "first" / f"{moment}  000  {number:06d} 0000 0000.bmp", pixels)
        if number % 50 == 0:
            (haul / "Telemetrie" / f"{moment}.tmd").write_text(f"10;{200 + second},5\n11;4,2\n")
    return path


def flowcam_run(images: Labelled, path: Path) -> Path:
    """Lay the images in rows on collages."""
    path.mkdir()
    fields = ["id", "image_x", "image_y", "image_w", "image_h", "collage_file"]
    lines = ["017", f"num-fields|{len(fields)}", *(f"{field}|text" for field in fields)]
    collages, x, y, bottom = [np.zeros(COLLAGE_SHAPE, np.uint8)], 0, 0, 0
    for number, pixels in enumerate(decoded((file for _, file in images), cv2.IMREAD_COLOR), 1):
        height, width = pixels.shape[:2]
        if x + width > COLLAGE_SHAPE[1]:
            x, y = 0, bottom
        if y + height > COLLAGE_SHAPE[0]:
            collages.append(np.zeros(COLLAGE_SHAPE, np.uint8))
            x = y = bottom = 0
        collages[-1][y : y + height, x : x + width] = pixels
        lines.append(f"{number}|{x}|{y}|{width}|{height}|run_{len(collages):06d}.tif")
        x, bottom = x + width, max(bottom, y + height)
    for number, collage in enumerate(collages, 1):
        cv2.imwrite(path / f"run_{number:06d}.tif", collage)
    (path / "run.lst").write_text("\n".join(lines))
    return path


FORMATS = {
    "zip": image_zip,
    "folder": image_folder,
    "EcoTaxa archive": ecotaxa_zip,
    "IFCB bins": ifcb_bins,
    "FlowCam run": flowcam_run,
    "LOKI haul": loki_haul,
}
