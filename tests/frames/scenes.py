"""Drawn frames whose objects are known."""

import cv2
import numpy as np

from gpurqa._core.backends import Backends
from gpurqa.detection import FrameFinder
from gpurqa.outline import Segmentation

HEIGHT, WIDTH = 240, 320
DIRT = (160, 215)


def canvas(height=HEIGHT, width=WIDTH):
    """Give a transmission image of clear water."""
    return np.full((height, width), 255, np.uint8)


def with_discs(centres, radius=8, height=HEIGHT, width=WIDTH):
    image = canvas(height, width)
    for centre in centres:
        cv2.circle(image, centre, radius, 70, cv2.FILLED, cv2.LINE_AA)
    return image


def photographed(transmission, seed=0, noise=2.5, streaks=0.0):
    """Light a transmission image unevenly, and add noise and the streaks of a line-scan camera."""
    rng = np.random.default_rng(seed)
    y, x = np.meshgrid(*(np.linspace(-1, 1, length) for length in transmission.shape), indexing="ij")
    light = 225 * np.exp(-0.45 * ((x - 0.15) ** 2 + y**2)) * (1 + streaks * rng.normal(size=x.shape[1]))
    return (transmission / 255 * light + rng.normal(0, noise, x.shape)).round().clip(0, 255).astype(np.uint8)


def drifting(count, empty=()):
    """Give frames with dirt on the window, and the centres of the discs that drift through each."""
    rng = np.random.default_rng(1)
    centres = [
        [] if number in empty else [(int(rng.integers(20, 300)), row) for row in (30, 90, 150)]
        for number in range(count)
    ]
    return [photographed(with_discs([*own, DIRT]), seed) for seed, own in enumerate(centres)], centres


def write_frames(folder, frames):
    folder.mkdir(parents=True, exist_ok=True)
    for number, frame in enumerate(frames):
        cv2.imwrite(str(folder / f"{number:03d}.png"), frame)
    return folder


def search(pixels, backend="cpu", **options):
    return FrameFinder(Segmentation(**options), Backends(backend)).find(pixels)


def centres_in(scene, min_size=6):
    regions = scene.objects.regions
    return [(regions.x[index], regions.y[index]) for index in scene.at_least(min_size)]


def assert_found(found, centres, within=1.5):
    """Check that there is one object at each centre, and no other."""
    assert len(found) == len(centres)
    for centre in centres:
        assert np.hypot(*(np.array(found) - centre).T).min() <= within
