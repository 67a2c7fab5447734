"""The feature sets beyond the paper: known answers, stability, and awkward objects."""

import itertools
import math

import cv2
import numpy as np
import pytest
from scipy import ndimage
from skimage import draw, measure

from gpurqa import GpurqaError
from gpurqa._core.backends import Backends
from gpurqa.classify.models import steadiness
from gpurqa.features import catalogue
from gpurqa.outline.segment import find_shape
from gpurqa.recurrence.parameters import Parameters

ALL = catalogue.resolve("all")
IMAGE_SETS = [name for name in catalogue.DEFAULT if name not in catalogue.PAPER]


def features(image, sets, mask=None):
    sets = catalogue.resolve(sets)
    shape = find_shape(
        image, mask=(image.sum(axis=2) if image.ndim == 3 else image) if mask is None else mask
    )
    [row], _ = catalogue.measure([shape], sets, Parameters(), Backends("cpu"))
    return dict(zip(catalogue.columns(sets), row, strict=True))


def polar(size):
    y, x = np.mgrid[:size, :size] - (size - 1) / 2
    return np.hypot(x, y), np.arctan2(y, x)


def disc(radius, value=255):
    return ((polar(2 * radius + 11)[0] <= radius) * value).astype(np.uint8)


def bar(height, width):
    return np.pad(np.full((height, width), 255, np.uint8), 5)


def animal(scale=1, degrees=0):
    """A textured teardrop with a bent tail, drawn afresh at any size and angle."""
    radius, angle = polar(120 * scale)
    x, y = (radius / scale * wave(angle + math.radians(degrees)) for wave in (np.cos, np.sin))
    inside = (np.hypot((x + 15) / 28, y / 16) < 1) | ((x > 0) & (x < 50) & (abs(y - x * x / 150) < 3))
    return (inside * (150 + 60 * np.cos(x / 5) + 2 * y)).astype(np.uint8)


def test_names_are_unique_and_the_default_holds_the_paper():
    assert len(set(catalogue.columns(ALL))) == len(catalogue.columns(ALL))
    assert len(catalogue.columns(catalogue.PAPER)) == 25
    assert set(catalogue.PAPER) < set(catalogue.resolve(None))
    assert catalogue.resolve(" ESQ, standard") == catalogue.resolve(["standard", "esq"])
    with pytest.raises(GpurqaError, match="'color' is unknown"):
        catalogue.resolve("paper,color")


def test_grey_of_a_ramp():
    row = features(np.pad(np.tile(np.arange(1, 201, dtype=np.uint8), (20, 1)), 5), "grey")
    assert [row[f"grey_p{p}"] for p in (10, 50, 90)] == pytest.approx(
        np.array([20, 100, 180]) / 255, abs=0.005
    )
    assert row["grey_sd"] == pytest.approx(200 / 255 / math.sqrt(12), rel=1e-3)
    assert row["grey_skew"] == pytest.approx(0, abs=1e-4)
    assert row["grey_mass"] == pytest.approx(20 * 200 * 100.5 / 255)


def test_grey_shells_run_from_the_edge_to_the_core():
    row = features(np.maximum(255 - 8 * polar(71)[0], 0).astype(np.uint8), "grey")
    assert (np.diff([row[f"grey_shell{k}_mean"] for k in range(1, 6)]) > 0.1).all()


@pytest.mark.parametrize("seed", range(5))
def test_levels_count_pieces_and_holes_as_scikit_image_does(seed):
    spots = np.random.default_rng(seed).integers(1, 256, (15, 20), np.uint8)
    image = np.pad(spots.repeat(2, axis=0).repeat(2, axis=1), 2)
    row = features(image, "levels")
    smooth = ndimage.convolve(image.astype(int), np.outer([1, 2, 1], [1, 2, 1]))
    for k in range(1, 5):
        held = (5 * smooth > k * smooth.max()) & (image > 0)
        pieces = measure.label(held)
        assert row[f"level{k}_pieces"] == pieces.max()
        assert row[f"level{k}_holes"] == pieces.max() - measure.euler_number(held)
        assert row[f"level{k}_area"] == pytest.approx(held.sum() / 1200)
        assert row[f"level{k}_largest"] == pytest.approx(np.bincount(pieces[held]).max() / held.sum())
    assert row["level0_edge"] == pytest.approx(140 / 4 / math.sqrt(1200))


def test_a_colony_is_measured_whole():
    cell = disc(8)
    row = features(np.hstack([cell] * 4), "levels,profile")
    assert (row["level0_pieces"], row["level0_area"]) == (4, 0.25)
    assert row["profile_length"] > len(cell)


@pytest.mark.parametrize("scale", [1, 9])
def test_thickness_and_profile_of_a_bar(scale):
    row = features(bar(11 * scale, 101 * scale), "thickness,profile")
    assert row["thickness_max"] == pytest.approx(5.5 * scale, rel=0.08)
    assert row["skeleton_p50"] > 0.95
    assert row["profile_length"] == pytest.approx(101 * scale / math.sqrt(12), rel=0.02)
    assert row["profile_aspect"] == pytest.approx(11 / 101, rel=0.03)
    assert row["profile_tail"] == pytest.approx(math.sqrt(3), rel=0.03)
    assert sum(row[f"profile{k}_area"] for k in range(1, 7)) == pytest.approx(1)


def test_the_profile_runs_from_the_blunt_end():
    row = features(animal(), "profile")
    assert row["profile2_width"] > 2 * row["profile6_width"]


def test_texture_knows_the_direction_of_stripes_rings_and_spokes():
    radius, angle = polar(101)
    stripes = (150 + 80 * np.sin(np.arange(50)))[:, None] * (bar(40, 100) > 0)
    assert features(stripes.astype(np.uint8), "texture")["texture1_in_along"] < -0.95
    for pattern, sign in (np.sin(radius), 1), (np.sin(12 * angle), -1):
        image = ((150 + 80 * pattern) * (radius < 45)).astype(np.uint8)
        assert features(image, "texture")["texture1_in_radial"] * sign > 0.85
    flat = features(disc(30), "texture")
    # Only the smoothed edge has brighter neighbours: all but the last two pixels of the radius have none.
    assert flat["texture1_lbp0"] == pytest.approx((29 / 30.5) ** 2, abs=0.03)
    assert flat["texture1_in_slope"] < 0.01


@pytest.mark.parametrize("lobes", [3, 5])
def test_a_flower_shows_its_lobes_in_every_set(lobes):
    radius, angle = polar(121)
    flower = (255 * (radius < 40 + 12 * np.cos(lobes * angle))).astype(np.uint8)
    row = features(flower, "fourier,symmetry,hull")
    assert max(range(1, 11), key=lambda k: row[f"fourier_r{k}"]) == lobes
    assert max(range(1, 7), key=lambda k: row[f"ring4_h{k}"]) == lobes
    assert row["symmetry_mirror"] < 0.15 < row["symmetry_turn"]
    assert (row["radius_max"] - row["radius_min"]) == pytest.approx(24 / 40, rel=0.1)
    assert row["bays"] == lobes


def test_a_disc_has_one_frequency_and_an_even_bulge():
    row = features(disc(50), "fourier,curvature,hull")
    assert row["fourier_z1"] == pytest.approx(1, abs=1e-3)
    arc = 2 * math.pi * 16 / 128
    assert row["bulge16_mean"] == pytest.approx((1 - math.cos(arc)) / arc, rel=0.02)
    assert row["bulge16_neck"] == pytest.approx(math.sin(arc) / arc, rel=0.03)
    assert (row["bulge8_concave"], row["bays"]) == (0, 0)
    assert row["hull_round"] == pytest.approx(1, abs=0.01)


def test_a_cross_has_four_tips_four_notches_and_four_bays():
    cross = np.zeros((91, 91), np.uint8)
    cross[43:48, 5:86] = cross[5:86, 43:48] = 255
    row = features(cross, "curvature,hull")
    assert (row["bulge4_tips"], row["bulge4_notches"], row["bays"]) == (4, 4, 4)
    assert row["bay1_depth"] == pytest.approx(row["bay3_depth"], rel=0.05)


def test_hull_of_a_bar():
    row = features(bar(20, 60), "hull")
    assert (row["hull_width"], row["bay1_depth"]) == (20, 0)
    assert (row["hull_area"], row["hull_box"]) == pytest.approx((1200, 1), rel=1e-3)
    assert row["hull_length"] == pytest.approx(math.hypot(20, 60), rel=0.01)


@pytest.mark.parametrize("convert", [np.asarray, lambda x: x.astype(np.uint16) * 257, lambda x: x / 255])
def test_colour_in_every_type(convert):
    row = features(convert(disc(20, 1)[..., None] * np.array([204, 102, 51], np.uint8)), "colour")
    assert (row["red_mean"], row["blue_core"]) == pytest.approx((0.4 / 1.5, -0.4 / 1.5), rel=1e-4)


def test_grey_stored_as_colour_or_inverted_changes_nothing():
    image = animal()
    expected = features(image, "all")
    assert features(np.dstack([image] * 3), "all") == expected
    assert features(255 - image, "all", mask=image) == expected


@pytest.mark.parametrize(("scale", "degrees"), [(1, 37), (1, 200), (3, 110)])
def test_stable_under_rotation_and_scale(scale, degrees):
    sets = "grey,profile,symmetry,fourier,curvature,hull"
    upright, turned = features(animal(), sets), features(animal(scale, degrees), sets)
    sized = ("grey_mass", "profile_length", "profile_width", "hull_area", "hull_length", "hull_width")
    gaps = [
        abs(turned[name] - value) / max(abs(value), 1) for name, value in upright.items() if name not in sized
    ]
    assert np.median(gaps) < 0.01
    assert np.quantile(gaps, 0.9) < 0.1


def coloured(image):
    return np.dstack([image, image // 2 + (image > 160) * np.uint8(60), image // 3])


@pytest.mark.parametrize("scale", [1, 2, 4, 12])
def test_no_quarter_turn_or_mirror_changes_an_image_set(scale):
    """The larger ones are reduced, from each of the octaves."""
    image = coloured(animal(scale, 20))[1:]
    upright = features(image, IMAGE_SETS)
    for flipped, turns in itertools.product((image, image[::-1]), range(4)):
        turned = features(np.rot90(flipped, turns), IMAGE_SETS)
        assert turned == pytest.approx(upright, rel=1e-3, abs=2e-4)


@pytest.mark.parametrize("contrast", [-0.8, 0.2])
def test_the_lamp_of_a_bright_field_changes_no_image_set(contrast):
    transmitted = 1 + contrast * animal() / 255
    dim, bright = (
        features(np.rint(transmitted * lamp).astype(np.uint16), IMAGE_SETS, mask=animal())
        for lamp in (40_000, 50_000)
    )
    assert dim["grey_mean"] == pytest.approx(abs(contrast) * animal()[animal() > 0].mean() / 255, rel=1e-3)
    assert bright == pytest.approx(dim, rel=0.01, abs=0.005)


def test_the_lamp_of_a_dark_field_changes_columns_by_their_powers():
    dim, bright = (features(animal().astype(np.uint16) * lamp, "default") for lamp in (200, 220))
    powers = steadiness.powers_of_light(list(dim))
    assert np.count_nonzero(powers) == 33
    for name, power in zip(dim, powers, strict=True):
        if power:
            assert bright[name] == pytest.approx(dim[name] * 1.1**power, rel=0.01), name


def test_the_finest_grain_changes_neither_inner_texture_nor_colour():
    image = coloured(animal(2)) // 2 + np.uint8(40)
    grain = (np.indices(image.shape[:2]).sum(axis=0) % 2 * 2 - 1)[..., None] * np.array([8, 2, -8])
    clean, grainy = (
        features(each, "texture,colour", mask=animal(2)) for each in (image, (image + grain).astype(np.uint8))
    )
    for name in clean:
        if "_in_" in name or name.startswith(("red", "blue")):
            assert grainy[name] == pytest.approx(clean[name], abs=0.005), name  # the edge counts a little


def test_depth_is_opencvs_chamfer_distance():
    field = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(90, 70)), 6)
    mask = np.pad(field > -0.01, 2)
    depth = cv2.distanceTransform(find_shape(mask, mask=mask).mask.view(np.uint8) | mask, cv2.DIST_L2, 3)
    row = features(mask, "thickness")
    expected = depth.max(), depth[depth > 0].mean(), depth[depth > 0].std()
    assert (row["thickness_max"], row["thickness_mean"], row["thickness_sd"]) == pytest.approx(
        expected, rel=0.005
    )


def test_a_set_has_the_same_values_alone():
    together = features(coloured(animal()), IMAGE_SETS)
    for name in IMAGE_SETS:
        assert features(coloured(animal()), name).items() <= together.items()


def awkward_masks():
    rng = np.random.default_rng(0)
    yield from (np.ones(size, bool) for size in [(1, 1), (1, 2), (2, 2), (1, 300), (3000, 1), (200, 200)])
    yield np.eye(400, dtype=bool)
    yield np.indices((150, 150)).sum(axis=0) % 2 == 0
    specks = np.zeros((3000, 3000), bool)
    specks[0, 0] = specks[-1, -1] = True
    yield specks
    ring = np.zeros((60, 60), bool)
    ring[draw.circle_perimeter(30, 30, 25)] = True
    yield ring
    for sigma in np.linspace(0.3, 4, 20):
        field = ndimage.gaussian_filter(rng.normal(size=rng.integers(3, 90, 2)), sigma)
        yield field >= np.quantile(field, 0.7)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_awkward_objects_are_finite_and_the_same_in_any_batch(dtype):
    rng = np.random.default_rng(1)
    shapes = []
    for mask in awkward_masks():
        noise = rng.integers(0, 256, (*mask.shape, 3), np.uint8).astype(dtype) * (np.iinfo(dtype).max // 255)
        shapes += [find_shape(image, mask=mask) for image in (noise, noise[..., 0] * 0, mask)]
    together, failed = catalogue.measure(shapes, ALL, Parameters(), Backends("cpu"))
    assert not failed
    assert np.isfinite(together).all()
    alone = [catalogue.measure([shape], ALL, Parameters(), Backends("cpu")).values[0] for shape in shapes]
    np.testing.assert_array_equal(together, alone)
