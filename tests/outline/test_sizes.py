"""Sizes are those of the object, and not of its blur or its halo."""

import math

import cv2
import numpy as np
import pytest

from benchmarks import sizes as compared
from gpurqa import extract
from gpurqa.outline import Segmentation, find_shape, measure_sizes, size_mask
from gpurqa.synthetic.solids import FORMS, LOOKS, Look, draw_solid, photograph
from tests.outline.drawing import copepod


def blurred(form="disc", radius=12, look=LOOKS["blurred"]):
    rng = np.random.default_rng(0)
    solid = draw_solid(form, radius, rng)
    return solid, photograph(solid, look, rng)


def assert_true_to(solid, image):
    sizes = measure_sizes(find_shape(image))
    assert sizes.diameter == pytest.approx(solid.diameter, rel=0.1)
    assert sizes.biovolume == pytest.approx(solid.volume, rel=0.25)


@pytest.mark.parametrize("radius", [7, 16])
@pytest.mark.parametrize("form", FORMS)
def test_solids_have_their_true_sizes_however_they_look(form, radius):
    rng = np.random.default_rng(radius)
    solid = draw_solid(form, radius, rng)
    for look in LOOKS.values():
        assert_true_to(solid, photograph(solid, look, rng))


def test_a_tube_bent_into_a_half_circle_has_the_volume_of_a_straight_one():
    y, x = np.mgrid[-20:130, -130:130] + 0.5
    tube = (np.abs(np.hypot(x, y) - 100) < 8) & (y > 0)
    row = extract([tube], pixel_size=1, features="standard").iloc[0]
    assert row["biovolume_um3"] == pytest.approx(math.pi * 8**2 * math.pi * 100, rel=0.03)


@pytest.mark.parametrize("elongation", [1, 1.5, 2, 4, 10])
def test_a_spheroid_has_a_spheroids_volume(elongation):
    y, x = np.mgrid[-250:250, -250:250]
    along, across = 0.8 * x + 0.6 * y, 0.8 * y - 0.6 * x
    sizes = measure_sizes(find_shape(np.hypot(along / elongation, across) < 20.3))
    assert sizes.biovolume == pytest.approx(4 / 3 * math.pi * elongation * 20.3**3, rel=0.05)
    assert (sizes.major_axis, sizes.minor_axis) == pytest.approx((40.6 * elongation, 40.6), rel=0.01)


def test_antennae_do_not_count_as_body():
    body = 4 / 3 * math.pi * 26.5 * 12.5**2
    assert measure_sizes(find_shape(copepod())).biovolume == pytest.approx(body, rel=0.1)


def test_a_transparent_body_is_not_cut_down_to_its_dark_core():
    solid, image = blurred(radius=24, look=Look(250, -30, blur=1, noise=1))
    core = photograph(
        solid._replace(outside=solid.outside + 10), Look(0, 150, blur=1), np.random.default_rng(0)
    )
    assert_true_to(solid, image - core)


@pytest.mark.parametrize("look", LOOKS)
def test_a_picture_enlarged_three_times_gives_true_sizes(look):
    solid, image = blurred("rod", 8, LOOKS[look])
    enlarged = cv2.resize(image, None, fx=3, fy=3, interpolation=cv2.INTER_CUBIC)
    assert_true_to(solid._replace(diameter=3 * solid.diameter, volume=27 * solid.volume), enlarged)


def test_turning_inverting_and_deepening_a_picture_keep_its_sizes():
    image = blurred("bent chain", 9, LOOKS["dark field"])[1]
    expected = measure_sizes(find_shape(image))
    for changed in (np.rot90(image), 255 - image, image.astype(np.uint16) * 16 + 3):
        assert measure_sizes(find_shape(changed)) == pytest.approx(expected, rel=0.02)


def test_a_mask_a_threshold_and_a_two_valued_image_are_measured_as_they_stand():
    image = blurred()[1]
    generous = image < 240
    shapes = (
        find_shape(image, mask=generous),
        find_shape(image, Segmentation(threshold=240)),
        find_shape(generous),
    )
    for shape in shapes:
        np.testing.assert_array_equal(size_mask(shape), generous)
        assert measure_sizes(shape).area == np.count_nonzero(generous)


def test_the_size_mask_lies_within_the_outline_and_features_do_not_heed_it():
    image = blurred()[1]
    shape = find_shape(image)
    inner = size_mask(shape)
    assert not (inner & ~shape.mask).any()
    assert np.count_nonzero(inner) == measure_sizes(shape).area < 0.7 * shape.area
    sized, plain = (extract([image], pixel_size=size).loc[:, "area":] for size in (1, None))
    assert sized.equals(plain)


def test_the_frame_is_an_edge():
    solid, image = blurred(radius=20)
    half = image[: len(image) // 2]
    inside = solid.outside[: len(solid.outside) // 2] < 0
    assert measure_sizes(find_shape(half)).area == pytest.approx(inside.mean() * half.size, rel=0.05)


def test_any_mask_on_any_picture_has_sizes():
    rng = np.random.default_rng(0)
    for _ in range(300):
        frame = rng.integers(1, 30, 2)
        mask = rng.random(frame) < rng.random()
        mask.flat[rng.integers(mask.size)] = True
        shape = find_shape(rng.integers(0, 256, frame, np.uint8), mask=mask)
        assert measure_sizes(shape).area == shape.area
        shape.mask_is_exact = False
        sizes = measure_sizes(shape)
        assert 1 <= sizes.area <= shape.area
        assert 0 < sizes.biovolume <= math.pi / 6 * sizes.diameter**3 * (1 + 1e-9)


def test_zooscan_areas_are_near_zooprocesss(data):
    ratios = compared.summed_ratios(compared.zooscan(data))
    assert ratios["area"].between(1 / 1.3, 1).all()
    assert ratios["spheroid"].between(1 / 1.3, 1.3).all()


def test_ifcb_features_masks_give_ifcb_features_biovolumes(data):
    ratios = compared.summed_ratios(compared.ifcb_blobs(data))
    assert ratios["area"].tolist() == [1]
    assert ratios["biovolume"].between(1 / 1.15, 1.15).all()
