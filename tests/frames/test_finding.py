"""What is found in drawn and in real frames."""

import cv2
import numpy as np
import pandas as pd
import pytest

import gpurqa
from benchmarks import frames as benchmark
from gpurqa._core.backends import Backends
from gpurqa.detection import FrameFinder
from gpurqa.detection.frames import contrast
from gpurqa.outline import Segmentation
from gpurqa.sources import read_image
from tests.frames.scenes import DIRT, assert_found, canvas, centres_in, photographed, search, with_discs

CENTRES = [(20, 20), (160, 60), (290, 130), (70, 200), (300, 222)]
DISCS = with_discs(CENTRES)
LIT = photographed(DISCS)


def on_level(level, gain, noise):
    """Give the discs as brighter than a background."""
    exact = level + gain * (255.0 - DISCS) + np.random.default_rng(0).normal(0, noise, DISCS.shape)
    return exact.round().clip(0, 255).astype(np.uint8)


def banded(frame):
    return (frame * np.where(np.arange(frame.shape[1]) // 50 % 2, 0.85, 1)).astype(np.uint8)


def in_round_field(frame):
    return np.where(cv2.circle(np.zeros_like(frame), (200, 200), 190, 1, cv2.FILLED), frame, np.uint8(6))


VARIANTS = {
    "vignetted": LIT,
    "noisy": photographed(DISCS, noise=10),
    "noiseless": DISCS,
    "clipped": on_level(255, -1, 6),
    "dim": LIT // 4,
    "streaked": photographed(DISCS, streaks=0.06),
    "streaked across": photographed(DISCS.T, streaks=0.06).T,
    "banded": banded(LIT),
    "dark field": on_level(15, 0.6, 2),
    "black field": on_level(0, 0.6, 5),
    "bright on grey": on_level(110, 0.6, 3),
    "12 bits": LIT * np.uint16(16),
    "floats": LIT / 255,
    "booleans": DISCS < 160,
    "tinted": (LIT[..., None] * [0.5, 0.9, 1]).astype(np.uint8),
    "with alpha": np.dstack([LIT, LIT, LIT, canvas()]),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_objects_are_found_under_any_light(name):
    scene = search(VARIANTS[name])
    assert_found(centres_in(scene), CENTRES)
    assert scene.areas[scene.at_least(6)] == pytest.approx(np.pi * 8.8**2, rel=0.2)


@pytest.mark.parametrize("name", ["vignetted", "streaked", "banded", "tinted"])
def test_a_vignette_is_evenly_lit_wherever_it_was(name):
    scene = search(VARIANTS[name])
    for vignette in map(scene.vignette, scene.at_least(6)):
        row, column = (length // 2 for length in vignette.shape[:2])
        assert vignette[row - 3 : row + 3, column - 3 : column + 3].mean((0, 1)) == pytest.approx(70, abs=7)
        assert (vignette[0] == 255).all()


@pytest.mark.parametrize("noise", [0, 2, 6, 15])
def test_noise_and_streaks_alone_are_no_objects(noise):
    assert not centres_in(search(photographed(canvas(600, 800), noise=noise, streaks=0.04)))


@pytest.mark.parametrize("shape", [(1, 1), (2, 300), (300, 3), (17, 13)])
@pytest.mark.parametrize("level", [0, 128, 255])
def test_tiny_and_even_frames_are_empty(shape, level):
    assert not centres_in(search(np.full(shape, level, np.uint8)))


@pytest.mark.parametrize("level", [40, 200])
@pytest.mark.parametrize(
    ("centre", "axes"), [((320, 240), (200, 150)), ((0, 0), (130, 110)), ((320, 240), (270, 12))]
)
def test_a_large_object_is_not_taken_for_shade(centre, axes, level):
    drawn = cv2.ellipse(canvas(480, 640), centre, axes, 0, 0, 360, level, cv2.FILLED)
    scene = search(photographed(drawn))
    assert scene.areas[scene.at_least(6)] == pytest.approx([np.sum(drawn < 255)], rel=0.05)


def test_the_black_round_a_field_of_view_is_no_object():
    centres = [(200, 200), (100, 120), (300, 310)]
    assert_found(centres_in(search(in_round_field(photographed(with_discs(centres, 8, 400, 400))))), centres)


def test_near_neighbours_stay_apart_in_a_crowd_and_out_of_each_others_vignettes():
    centres = [(x, y) for x in range(15, 310, 22) for y in range(15, 230, 22)]
    scene = search(photographed(with_discs(centres)))
    assert_found(centres_in(scene), centres)
    assert cv2.connectedComponents((scene.vignette(65) < 160).view(np.uint8))[0] == 2


def test_a_transparent_animal_is_one_object_with_its_organs():
    drawn = with_discs([(150, 110), (175, 135), (280, 40)])
    for start in range(0, 360, 30):
        cv2.ellipse(drawn, (160, 120), (70, 55), 0, start, start + 22, 205, 2)
    scene = search(photographed(drawn))
    assert_found(centres_in(scene), [(280, 40), (161, 121)], within=4)


def test_dirt_is_still_but_an_animal_that_lingers_is_not_even_if_the_lamp_flickers():
    places = [(60, 60)] * 4 + [(100, 60), (140, 60), (180, 60)]
    frames = [photographed(with_discs([at, DIRT]), seed) * (1 - seed / 20) for seed, at in enumerate(places)]
    frames = [frame.astype(np.uint8) for frame in frames]
    finder = finder_of(frames)
    for frame, place in zip(frames, places, strict=True):
        assert_found(centres_in(finder.find(frame)), [place])


def finder_of(frames):
    finder = FrameFinder(Segmentation(), Backends("cpu"))
    assert all(map(finder.add_reference, frames))
    assert finder.learn_still()
    return finder


@pytest.mark.parametrize(("count", "noise", "level"), [(3, 2, 0), (7, 6, 120), (4, 3, 222), (7, 1, 228)])
def test_dark_and_faint_dirt_is_removed_from_short_and_noisy_sequences(count, noise, level):
    dirty = cv2.GaussianBlur(cv2.circle(canvas(), (170, 130), 12, level, cv2.FILLED), (0, 0), 1.5)
    frames = [photographed(dirty, seed, noise) for seed in range(count)]
    assert len(centres_in(search(frames[0]))) == 1
    assert not any(map(centres_in, map(finder_of(frames).find, frames)))


def test_different_animals_in_one_place_are_no_dirt():
    drawn = [cv2.ellipse(canvas(), (160, 120), (40, 7), 26 * at, 0, 360, 30 + 25 * at, -1) for at in range(7)]
    frames = [photographed(each, seed) for seed, each in enumerate(drawn)]
    for scene, each in zip(map(finder_of(frames).find, frames), drawn, strict=True):
        assert scene.areas[scene.at_least(6)] == pytest.approx([np.sum(each < 255)], rel=0.03)


def test_a_threshold_and_a_background_are_obeyed():
    frame = photographed(cv2.circle(with_discs([(60, 60)]), (200, 150), 9, 190, cv2.FILLED))
    assert len(centres_in(search(frame))) == 2
    assert_found(centres_in(search(frame, threshold=150)), [(60, 60)])
    assert not centres_in(search(frame, background="dark"))


@pytest.mark.parametrize("is_dark_field", [False, True])
def test_every_back_end_finds_the_same_objects(backend, is_dark_field, monkeypatch):
    monkeypatch.setattr(contrast, "BAND_PIXELS", 2000)
    frames = [with_discs([(12 + 14 * seed, 10), (2, 30), (50, 36)], 5, 45, 61) for seed in range(3)]
    frames = [
        photographed(~frame // 2 + 20 if is_dark_field else frame, seed) for seed, frame in enumerate(frames)
    ]

    def found(name):
        finder = FrameFinder(Segmentation("dark" if is_dark_field else "light"), Backends(name))
        alone = finder.find(frames[0])
        assert all(map(finder.add_reference, frames))
        assert finder.learn_still()
        return [each.objects for each in (alone, finder.find(frames[1]), finder.find(canvas(45, 61)))]

    expected = found("cpu")
    assert [len(each.regions.x) for each in expected] == [3, 1, 0]
    np.testing.assert_equal(found(backend), expected)


def real(data, name):
    return read_image((data / "frames" / name).read_bytes()).pixels


def test_the_scan_has_the_particles_that_zooimage_finds(data):
    scene, particles = search(real(data, "scan.jpg")), pd.read_csv(data / "frames" / "scan-particles.csv")
    every, large = (
        pd.DataFrame(centres_in(scene, size), columns=[*"xy"]) for size in (8, benchmark.SCAN_LIMIT)
    )
    assert benchmark.match_scan(every, particles)[0] >= 0.95 * len(particles)
    assert benchmark.match_scan(large, particles)[1] <= 10


def test_the_ten_objects_under_vignetting(data):
    table = gpurqa.extract(data / "frames" / "vignetted.png", frames=True, features="paper")
    assert table["status"].tolist() == ["ok"] * 10


def test_the_radiolarian_is_one_object(data):
    scene = search(real(data, "shadowgraph.jpg"))
    x, y = np.array(centres_in(scene)).T
    [within] = np.flatnonzero(np.hypot(x - 1442, y - 1060) < 105)
    left, top, right, bottom = scene.objects.box(scene.at_least(6)[within])
    assert (left, top, bottom) == pytest.approx((1333, 956, 1166), abs=15)
    assert right > 1545
