"""gpurqa beside its peers and its floors, on one core in one run: `python -m benchmarks.speed`.

Needs the extra `bench` and the real images. Results are checked before they are timed. `benchmarks.series`
has `quantify` beside AccRQA.
"""

import platform
import sys
import tempfile
import zipfile
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

import gpurqa
from benchmarks import common, peers
from benchmarks.common import best_time, command, print_heading, print_row, run_python
from gpurqa.outline.segment import find_shape
from gpurqa.sources.decode import decode


def growth() -> None:
    print_heading("Growth with N, on real outlines stretched to length", "N", "ms", "Exponent from 1,500")
    outlines, first = common.outlines_near(1500, 12), None
    for n in (1500, 4000, 15_000):
        series = [np.interp(np.arange(n) / n, np.arange(len(one)) / len(one), one) for one in outlines]
        seconds = best_time(lambda series=series: gpurqa.quantify(series, backend="cpu")) / len(series)
        first = first or seconds
        print_row(
            f"{n:,}",
            f"{seconds * 1e3:.2f}",
            f"{np.log(seconds / first) / np.log(n / 1500):.2f}" if n > 1500 else "",
        )


def only_decode(archive: Path) -> None:
    for file in common.image_files(archive):
        cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_UNCHANGED)


def extract(archive: Path, scratch: Path) -> None:
    files = list(common.image_files(archive, 200))
    shapes = [find_shape(decode(file)) for file in files]
    ours = gpurqa.extract([shape.pixels for shape in shapes], features="paper", theiler=0, backend="cpu")
    theirs = pd.DataFrame([peers.features(shape.bright, shape.mask) for shape in shapes])
    for column in ("area", "solidity", "hu1", "contrast"):
        np.testing.assert_allclose(ours[column], theirs[column], rtol=1e-9)
    assert (ours["boundary_length"] == theirs["boundary_length"]).mean() > 0.95

    def gpurqa_command(features: str) -> float:
        options = ("-o", scratch / "ours.parquet", "--overwrite", "--backend", "cpu", "--workers", 1)
        return min(command("extract", archive, "--features", features, *options).seconds for _ in range(3))

    paper = gpurqa_command("paper")
    table = pd.read_parquet(scratch / "ours.parquet")
    assert (table["status"] == "ok").mean() >= 0.99
    peer = run_python("-m", "benchmarks.peers", archive, scratch / "peer.parquet").seconds
    assert len(pd.read_parquet(scratch / "peer.parquet")) == len(table)
    print_heading(f"{archive.name}, {len(table):,} images", "Job", "Seconds", "µs an image", "Over `paper`")
    for name, seconds in {
        "`gpurqa extract --features paper`": paper,
        "`gpurqa extract`, default features": gpurqa_command("default"),
        "Pillow + scikit-image + AccRQA script": peer,
        "only reading and decoding with OpenCV, without start-up": best_time(lambda: only_decode(archive)),
    }.items():
        print_row(name, f"{seconds:.2f}", f"{seconds / len(table) * 1e6:.0f}", f"{seconds / paper:.2f}×")


def single_commands(archive: Path, scratch: Path) -> None:
    with zipfile.ZipFile(archive) as opened:
        small = opened.extract(opened.namelist()[-1], scratch)
    turn = np.linspace(0, 2 * np.pi, 30_000)
    reach = 1100 + 490 * np.sin(17 * turn) + 100 * np.sin(3 * turn)
    points = (2000 + reach * np.array([np.cos(turn), np.sin(turn)])).T.astype(np.int32)
    cv2.imwrite(scratch / "long.png", cv2.fillPoly(np.zeros((4000, 4000), np.uint8), [points], 200))

    def one_image(image: object, *options: str, **environment: str) -> common.Finished:
        return command(
            "extract", image, "-o", scratch / "one.parquet", "--overwrite", *options, **environment
        )

    first = one_image(small, NUMBA_CACHE_DIR=str(scratch / "cache"))
    assert "Compiling" in first.output
    runs = {
        "`gpurqa --help`": min(command("--help") for _ in range(5)),
        "`extract` of one image": min(one_image(small) for _ in range(3)),
        "the same as the first run after installing": first,
    }
    longest = one_image(scratch / "long.png", "--features", "paper")
    length = pd.read_parquet(scratch / "one.parquet")["boundary_length"].item()
    runs[f"`extract --features paper` of an outline of {length:,.0f} points"] = longest
    print_heading("Single commands", "Command", "Seconds", "Peak MiB")
    for name, finished in runs.items():
        print_row(name, f"{finished.seconds:.2f}", f"{finished.peak_mib:.0f}")


def main() -> None:
    if (folder := common.data_folder()) is None:
        sys.exit("This benchmark needs the real images; set GPURQA_DATA to their folder.")
    common.use_one_core()
    print(f"gpurqa {gpurqa.__version__}, Python {platform.python_version()}, {platform.machine()}, one core")
    with tempfile.TemporaryDirectory() as scratch:
        parts = {
            "growth": growth,
            "extract": lambda: extract(folder / "ndsb.zip", Path(scratch)),
            "commands": lambda: single_commands(folder / "ndsb.zip", Path(scratch)),
        }
        for name in sys.argv[1:] or parts:
            parts[name]()


if __name__ == "__main__":
    main()
