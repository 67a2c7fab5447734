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
from gpurqa.detection.frames.sampling import value_at_rank
from gpurqa.detection.frames.vignettes import MARGIN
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


def with_hot_pixel(frame):
    frame[100, 100] = 65535
    return frame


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
    "dim, with a hot pixel": with_hot_pixel(LIT * np.uint16(5)),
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


@pytest.mark.parametrize("tone", [0, 128, 255])
@pytest.mark.parametrize("margins", [(30, 30, 30, 30), (0, 0, 70, 70), (0, 45, 0, 0)])
def test_flat_margins_are_no_part_of_the_picture(tone, margins):
    picture = photographed(with_discs([*CENTRES, (2, 120)]))
    plain, framed = (
        search(picture),
        search(cv2.copyMakeBorder(picture, *margins, cv2.BORDER_CONSTANT, value=tone)),
    )
    assert_found(centres_in(framed), np.add(centres_in(plain), (margins[2], margins[0])), within=0.01)
    assert sum(map(framed.is_cut, framed.at_least(6))) == 1
    np.testing.assert_array_equal(framed.vignette(0), plain.vignette(0))


def test_a_dark_field_with_a_black_middle_has_no_streaks():
    y, x = np.ogrid[-1:1:600j, -1:1:600j]
    glare = 150 * (x**2 + y**2 - 0.1).clip(0) / 2 + np.random.default_rng(0).normal(0, 2, (600, 600))
    frame = cv2.circle(glare.clip(0, 255).astype(np.uint8), (400, 300), 10, 200, cv2.FILLED)
    assert_found(centres_in(search(frame)), [(400, 300)])


def test_the_shadow_of_a_wall_is_no_object_but_a_worm_along_the_edge_is():
    drawn = cv2.rectangle(canvas(480, 640), (100, 474), (400, 479), 228, cv2.FILLED)
    cv2.rectangle(drawn, (100, 0), (400, 5), 60, cv2.FILLED)
    assert_found(centres_in(search(photographed(drawn))), [(250, 3)])


@pytest.mark.parametrize("kind", ["bright", "dark", "colour"])
def test_grain_is_taken_out_of_a_noisy_frames_vignettes_and_detail_is_not(kind):
    drawn = cv2.circle(canvas(), (160, 120), 40, 150, cv2.FILLED)
    drawn[95:145, 180] = 60
    frame = photographed(drawn, noise=8, streaks=0.03)
    scene = search({"bright": frame, "dark": ~frame, "colour": np.dstack([frame] * 3)}[kind])
    [vignette] = map(scene.vignette, scene.at_least(20))
    left, top = np.subtract(scene.objects.box(scene.at_least(20)[0])[:2], MARGIN)
    middle = np.atleast_3d(vignette)[105 - top : 135 - top, :, 0].astype(float)
    assert middle[:, 140 - left : 170 - left].std() < 5
    assert abs(middle[:, 180 - left] - middle[:, 182 - left]).mean() > 70
    assert not search(photographed(drawn, noise=2)).grain


def test_a_rank_is_that_of_sorting():
    samples = np.random.default_rng(0).integers(0, 2300, (49, 70), np.int16)
    for rank in 0, 24, 48:
        np.testing.assert_array_equal(value_at_rank(samples, rank), np.sort(samples, axis=0)[rank])


def test_a_frame_is_left_as_it_was_given():
    frames = [VARIANTS[name].copy() for name in ("vignetted", "tinted")]
    for frame in frames:
        search(frame)
    np.testing.assert_equal(frames, [LIT, VARIANTS["tinted"]])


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
    found, others = benchmark.match_scan(large, particles)
    assert found >= 0.95 * len(particles)
    assert others <= 9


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
