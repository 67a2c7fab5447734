"""Sizes against drawn solids and against the instruments' own software, and the time that they take.

    python -m benchmarks.sizes

The rows on `ifcb4.zip` need `planktofeatures`, which holds version 4 of WHOI's ifcb-features.
"""

import dataclasses
import math
import time
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.util import find_spec
from itertools import chain, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import gpurqa
from benchmarks.common import SETS, data_folder, image_files, print_heading, print_row, use_one_core
from gpurqa._core.errors import Unmeasurable
from gpurqa.outline import Shape, Sizes, find_shape, measure_sizes, size_mask
from gpurqa.pipeline import measure
from gpurqa.sources.decode import decode
from gpurqa.synthetic.solids import FORMS, LOOKS, draw_solid, photograph

RADII = (6, 10, 20)
DRAWS = 3
SAME_LENGTH = 0.9
"""Two masks hold the same stretch of a cell if the shorter has this share of the other's length."""


class Reference(NamedTuple):
    """An object, and its sizes in pixels according to other software."""

    group: str
    shape: Shape
    area: float
    volume: float


def spheroid(area: float, major: float, minor: float) -> float:
    """Give the volume of the ellipse with this area and this ratio of axes, turned about the longer."""
    return math.pi / 6 * (4 * area / math.pi) ** 1.5 * math.sqrt(minor / major)


def as_outlined(shape: Shape) -> Sizes:
    """Measure all that the outline holds."""
    return measure_sizes(dataclasses.replace(shape, mask_is_exact=True))


def summed_ratios(references: Iterable[Reference]) -> pd.DataFrame:
    """Give each group's summed sizes over the other software's sums."""
    rows = []
    for group, shape, area, volume in references:
        own, outlined = measure_sizes(shape), as_outlined(shape)
        rows.append(
            (group, area, volume, own.area, own.biovolume, spheroid(*own[:3]), spheroid(*outlined[:3]))
        )
    volumes = ["biovolume", "spheroid", "outline"]
    groups = pd.DataFrame(rows, columns=["group", "their_area", "their_volume", "area", *volumes]).groupby(
        "group"
    )
    sums = groups.sum()
    ratios = sums[volumes].div(sums["their_volume"], axis=0)
    return ratios.assign(area=sums["area"] / sums["their_area"], objects=groups.size())


def zooscan(data: Path) -> Iterator[Reference]:
    table = pd.read_csv(data.parent / "reference" / "zooscan_zooprocess.csv")
    with zipfile.ZipFile(data / "zooscan.zip") as archive:
        for row in table.itertuples():
            shape = find_shape(decode(archive.read(row.file)))
            yield Reference(f"ZooScan {row.label}", shape, row.area, spheroid(row.area, row.major, row.minor))


def planktoscope(data: Path) -> Iterator[Reference]:
    with zipfile.ZipFile(data / "instruments" / "ecotaxa" / "planktoscope.zip") as archive:
        for row in pd.read_csv(archive.open("ecotaxa_export.tsv"), sep="\t", skiprows=[1]).itertuples():
            shape = find_shape(decode(archive.read(row.img_file_name)))
            volume = spheroid(row.object_area, row.object_major, row.object_minor)
            yield Reference("PlanktoScope", shape, row.object_area, volume)


def flowcam(data: Path) -> Iterator[Reference]:
    """Compare with the list's raw columns, which describe its masks. The largest particle is a bubble."""
    [path] = (data / "instruments" / "flowcam").glob("*.lst")
    lines = path.read_text().splitlines()
    first_row = 2 + int(lines[1].split("|")[1])
    names = [line.split("|")[0] for line in lines[2:first_row]]
    table = pd.read_csv(path, sep="|", skiprows=first_row, names=names)
    [name] = table["collage_file"].unique()
    collage = decode(path.with_name(name).read_bytes())
    masks = decode(path.with_name(name.replace(".tif", "_bin.tif")).read_bytes())
    for row in table.itertuples():
        tile = np.s_[row.image_y : row.image_y + row.image_h, row.image_x : row.image_x + row.image_w]
        area = row.raw_filled_area
        volume = spheroid(area, max(row.raw_legendre_major, 1), max(row.raw_legendre_minor, 1))
        kind = "bubble" if area == table["raw_filled_area"].max() else "particles"
        for way, mask in (("segmented", None), ("in the list's masks", masks[tile])):
            with suppress(Unmeasurable):
                yield Reference(f"FlowCam {kind}, {way}", find_shape(collage[tile], mask=mask), area, volume)


def ifcb_blobs(data: Path) -> Iterator[Reference]:
    """Measure ifcb-features' own masks, which compares the formulas alone."""
    folder = data / "instruments" / "ifcb" / "ifcb-features-output"
    [features], [blobs] = folder.glob("*.csv"), folder.glob("*.zip")
    with zipfile.ZipFile(blobs) as archive:
        for name, row in zip(sorted(archive.namelist()), pd.read_csv(features).itertuples(), strict=True):
            mask = decode(archive.read(name))
            yield Reference(
                "IFCB, in ifcb-features' masks", find_shape(mask, mask=mask), row.Area, row.Biovolume
            )


def ifcb4(data: Path) -> Iterator[Reference]:
    """Compare with the sums over each image's blobs, and again where those are as long as our object."""
    from planktofeatures.whoi_v4.all import RoiFeatures

    with zipfile.ZipFile(data / "ifcb4.zip") as archive, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name in (name for name in archive.namelist() if not name.endswith("/")):
            pixels = decode(archive.read(name))
            shape, theirs = find_shape(pixels), RoiFeatures(pixels if pixels.ndim == 2 else pixels[..., 0])
            area = sum(blob.area for blob in theirs.blobs)
            volume = sum(float(blob.biovolume) for blob in theirs.blobs)
            group = f"IFCB {name.split('/')[0]}"
            yield Reference(group, shape, area, volume)
            lengths = [np.count_nonzero(mask.any(axis=0)) for mask in (size_mask(shape), theirs.blobs_image)]
            if min(lengths) >= SAME_LENGTH * max(lengths):
                yield Reference(f"{group}, found at the same length", shape, area, volume)


def print_drawn() -> None:
    print_heading(
        f"Drawn solids of radius {', '.join(map(str, RADII))}: the range of errors in %",
        *("Look", "Diameter", "Biovolume", "The outline's diameter", "The outline's spheroid"),
    )
    rng = np.random.default_rng(0)
    errors: dict[str, list[np.ndarray]] = {name: [] for name in LOOKS}
    for form, radius, _ in product(FORMS, RADII, range(DRAWS)):
        solid = draw_solid(form, radius, rng)
        for name, look in LOOKS.items():
            shape = find_shape(photograph(solid, look, rng))
            own, outlined = measure_sizes(shape), as_outlined(shape)
            found = own.diameter, own.biovolume, outlined.diameter, spheroid(*outlined[:3])
            errors[name].append(100 * (np.divide(found, (solid.diameter, solid.volume) * 2) - 1))
    for name, rows in errors.items():
        print_row(name, *(f"{column.min():+.0f} to {column.max():+.0f}" for column in np.transpose(rows)))


def print_real(data: Path) -> None:
    print_heading(
        "Sums over those of the instrument's software",
        *("Objects", "Number", "Area", "Biovolume", "The axes' spheroid", "The outline's spheroid"),
    )
    sources = [zooscan, planktoscope, flowcam, ifcb_blobs, *([ifcb4] if find_spec("planktofeatures") else [])]
    for row in summed_ratios(chain.from_iterable(source(data) for source in sources)).itertuples():
        ratios = row.area, row.biovolume, row.spheroid, row.outline
        print_row(row.Index, row.objects, *(f"{ratio:.2f}" for ratio in ratios))


def print_times(data: Path) -> None:
    """Time the sizes within a run, since the difference between two runs is lost in their scatter."""
    print_heading("CPU time of a default extract", "Set", "µs an image", "Sizes (µs)", "Sizes add")
    spent = 0.0

    def timed(shape: Shape) -> Sizes:
        nonlocal spent
        start = time.thread_time()
        sizes = measure_sizes(shape)
        spent += time.thread_time() - start
        return sizes

    measure.measure_sizes = timed
    for name in SETS:
        archive = data / f"{name}.zip"
        gpurqa.extract([decode(file) for file in image_files(archive, 20)], pixel_size=1, workers=1)
        spent, start = 0.0, time.process_time()
        count = len(gpurqa.extract(archive, pixel_size=1, workers=1))
        whole = time.process_time() - start
        print_row(
            name, f"{whole / count * 1e6:.0f}", f"{spent / count * 1e6:.0f}", f"{spent / (whole - spent):.1%}"
        )
    measure.measure_sizes = measure_sizes


if __name__ == "__main__":
    use_one_core()
    print_drawn()
    if folder := data_folder():
        print_real(folder)
        print_times(folder)
