"""Whole frames: what is found in real and composed ones, how it is classified, and how fast.

Run `python -m benchmarks.frames` from the repository's root, with `GPURQA_DATA` set. MorphoCut is timed too
if `--morphocut` names a Python that has it.
"""

import argparse
import json
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import gpurqa
from benchmarks.common import data_folder, print_heading, print_row
from gpurqa._core.backends import Backends
from gpurqa._core.threads import one_thread
from gpurqa.detection import FrameFinder, Framing
from gpurqa.outline import Segmentation
from gpurqa.sources import Listing, read_image

SIDE, PER_FRAME, CLEARANCE = 2048, 100, 12
NOISE, STREAKS = 3.0, 0.02
SCAN_LIMIT = 750 / 42.33
"""ZooImage's least diameter, in the scan's pixels."""
REAL = ("scan.jpg", "shadowgraph.jpg", "darkfield.png", "vignetted.png")


class Placed(NamedTuple):
    """Where a vignette went."""

    frame: int
    left: int
    top: int
    right: int
    bottom: int


def compose(vignettes: Sequence[np.ndarray], noise: float = NOISE) -> tuple[list[np.ndarray], list[Placed]]:
    """Scatter vignettes over frames without overlap, and add vignetting, streaks and noise."""
    rng, frames, places = np.random.default_rng(0), [], []
    y, x = np.ogrid[-1 : 1 : SIDE * 1j, -1 : 1 : SIDE * 1j]
    light = 235 * np.exp(-0.4 * ((x - 0.1) ** 2 + (y + 0.1) ** 2)) * (1 + STREAKS * rng.normal(size=SIDE))
    for first in range(0, len(vignettes), PER_FRAME):
        transmission, is_taken = np.ones((SIDE, SIDE)), np.zeros((SIDE, SIDE), bool)
        for vignette in vignettes[first : first + PER_FRAME]:
            height, width = vignette.shape
            while True:
                top, left = (int(rng.integers(CLEARANCE, SIDE - side - CLEARANCE)) for side in vignette.shape)
                room = is_taken[top - CLEARANCE : top + height + CLEARANCE]
                if not room[:, left - CLEARANCE : left + width + CLEARANCE].any():
                    break
            box = np.s_[top : top + height, left : left + width]
            transmission[box], is_taken[box] = vignette / 255, True
            places.append(Placed(len(frames), left, top, left + width, top + height))
        exposed = transmission * light + rng.normal(0, noise, light.shape)
        frames.append(exposed.round().clip(0, 255).astype(np.uint8))
    return frames, places


def match(table: pd.DataFrame, places: Sequence[Placed]) -> np.ndarray:
    """Give each vignette the largest row whose centre lies in its box, or -1. Any other row is false."""
    frame, x, y = table["frame"].astype(int).to_numpy(), table["x"].to_numpy(), table["y"].to_numpy()
    size = (table["box_width"] * table["box_height"]).to_numpy()
    rows = []
    for each in places:
        inside = (
            (frame == each.frame) & (x >= each.left) & (x < each.right) & (y >= each.top) & (y < each.bottom)
        )
        rows.append((size * inside).argmax() if inside.any() else -1)
    return np.array(rows)


def match_scan(table: pd.DataFrame, particles: pd.DataFrame) -> tuple[int, int]:
    """Count the particles that have a row of their own within their radius, and the other rows."""
    from scipy.optimize import linear_sum_assignment

    distances = np.hypot(*(np.subtract.outer(particles[axis].values, table[axis].values) for axis in "xy"))
    is_near = distances < np.sqrt(particles[["area"]].values / np.pi)
    found = int(is_near[linear_sum_assignment(~is_near)].sum())
    return found, len(table) - found


def real_frames(folder: Path) -> None:
    particles = pd.read_csv(folder / "scan-particles.csv")
    print_heading("The scan, against ZooImage's 66 particles", "min_size", "Found", "Other rows")
    for size in Framing.min_size, SCAN_LIMIT:
        table = gpurqa.extract(folder / "scan.jpg", frames=True, min_size=size, features="paper", workers=1)
        print_row(f"{size:.1f}", *match_scan(table, particles))


def ndsb_images(count: int) -> tuple[list[np.ndarray], list[str]]:
    """Give a random choice of the images, with their classes."""
    rng, listing = np.random.default_rng(0), Listing(data_folder() / "ndsb.zip")
    share = count / sum(shard.count for shard in listing)
    chosen = [
        (item.load().pixels, item.label)
        for shard in listing
        for item in shard.items()
        if rng.random() < share
    ]
    order = rng.permutation(len(chosen))
    return [chosen[at][0] for at in order], [chosen[at][1] for at in order]


def composed_frames(held_out: int, training: int) -> None:
    images, labels = ndsb_images(held_out + training)
    known = {str(number): label for number, label in enumerate(labels[held_out:])}
    model = gpurqa.train(gpurqa.extract(images[held_out:], labels=known, workers=1))
    images, labels = images[:held_out], np.array(labels[:held_out])
    as_vignettes = np.mean(gpurqa.predict(model, images, workers=1)["predicted"] == labels)
    title = f"{held_out:,} ndsb images, of which {as_vignettes:.1%} are classified correctly as vignettes"
    print_heading(title, "Noise", "Recall", "Precision", "Classified correctly")
    for noise in NOISE, 2 * NOISE:
        frames, places = compose(images, noise)
        table = gpurqa.predict(model, frames, frames=True, workers=1)
        rows = match(table, places)
        is_right = (rows >= 0) & (table["predicted"].to_numpy()[rows] == labels)
        shares = np.mean(rows >= 0), np.sum(rows >= 0) / len(table), is_right.mean()
        print_row(noise, *(f"{share:.1%}" for share in shares))


def cut_out(frames: Sequence[np.ndarray]) -> int:
    """Do all that comes between decoding and measuring, and count the objects."""
    finder, count = FrameFinder(Segmentation(), Backends("cpu")), 0
    for frame in frames[:: max(len(frames) // 7, 1)][:7] if len(frames) > 1 else ():
        finder.add_reference(frame)
    finder.learn_still()
    for scene in map(finder.find, frames):
        count += len([scene.vignette(index) for index in scene.at_least(Framing.min_size)])
    return count


def cpu_seconds(frames: Sequence[np.ndarray]) -> float:
    start = time.process_time()
    cut_out(frames)
    return time.process_time() - start


def speed(sets: dict[str, list[np.ndarray]], morphocut: str | None) -> None:
    columns = "Frames", "Objects", "Megapixels a second", "Over plain MorphoCut", "Over tuned MorphoCut"
    print_heading("From decoded frames to vignettes, in CPU time on one core", *columns)
    for name, frames in sets.items():
        objects, megapixels = cut_out(frames), sum(np.prod(frame.shape[:2]) for frame in frames) / 1e6
        seconds, peer = min(cpu_seconds(frames) for _ in range(5)), ["", ""]
        if morphocut:
            with tempfile.TemporaryDirectory() as scratch:
                np.save(path := Path(scratch, "frames.npy"), frames)
                command = [morphocut, Path(__file__).with_name("frames_morphocut.py"), path]
                peers = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
            peer = [f"{taken / seconds:.1f}× ({found:,} objects)" for taken, found in peers]
        print_row(name, f"{objects:,}", f"{megapixels / seconds:.0f}", *peer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["accuracy", "speed"], help="by default, both")
    parser.add_argument("--morphocut", metavar="PYTHON")
    parser.add_argument("--held-out", type=int, default=3200, help="images that are composed into frames")
    parser.add_argument("--training", type=int, default=10_000, help="images that train the model")
    options = parser.parse_args()
    folder = data_folder() / "frames"
    with one_thread():
        if options.part != "speed":
            real_frames(folder)
            composed_frames(options.held_out, options.training)
        if options.part != "accuracy":
            sets = {"composed": compose(ndsb_images(options.held_out)[0])[0]}
            # Both programs get their pixels in one block of memory.
            sets |= {name: [read_image((folder / name).read_bytes()).pixels.copy()] for name in REAL}
            speed(sets, options.morphocut)


if __name__ == "__main__":
    main()
