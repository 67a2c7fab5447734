"""The default segmentation, on each kind of ground."""

import cv2
import numpy as np
import pytest

from gpurqa.errors import Unmeasurable
from gpurqa.outline.segment import find_shape
from tests.outline.drawing import copepod, jpeg, overlap, photograph

TRUTH = copepod()


@pytest.mark.parametrize(
    ("ground", "tone", "noise"),
    [
        (255, 60, 0),
        (255, 235, 0),
        (0, 200, 0),
        (5, 25, 1),
        (0, 150, 8),
        (128, 60, 0),
        (190, 120, 3),
        (120, 200, 5),
        (128, 20, 10),
    ],
)
def test_the_whole_animal_is_found(ground, tone, noise):
    image = photograph(TRUTH, ground, tone, noise)
    shape = find_shape(image)
    assert overlap(shape.mask, TRUTH) > 0.8
    assert shape.mask[14:19, 39:44].any(), "the first antenna's tip"
    assert shape.mask[77:82, 29:34].any(), "the second antenna's tip"
    assert np.array_equal(shape.foreground, shape.mask)
    assert not shape.touches_border
    assert shape.bright[TRUTH].mean() > shape.ground
    inverted = find_shape(255 - image)
    assert np.array_equal(inverted.mask, shape.mask)
    assert np.array_equal(inverted.bright, shape.bright)


def shading(kind):
    y, x = np.mgrid[-1:1:120j, -1:1:160j]
    return {"even": 0 * x, "slope": 20 * x + 8 * y, "vignette": -18 * (x * x + y * y)}[kind]


@pytest.mark.parametrize("kind", ["slope", "vignette"])
@pytest.mark.parametrize("noise", [0, 3])
def test_shading_is_ground(kind, noise):
    image = (photograph(TRUTH, 180, 100, noise) + shading(kind)).astype(np.uint8)
    assert overlap(find_shape(image).mask, TRUTH) > 0.8


def test_an_animal_may_be_both_darker_and_brighter_than_the_ground():
    left = np.arange(160) < 80
    image = np.where(left, photograph(TRUTH, 150, 80, 3), photograph(TRUTH, 150, 215, 3))
    assert overlap(find_shape(image).mask, TRUTH) > 0.8


@pytest.mark.parametrize("ground", [0, 5, 128, 250, 255])
@pytest.mark.parametrize("noise", [0, 0.3, 1, 2, 4, 12, 30])
@pytest.mark.parametrize("size", [(30, 40), (300, 400)])
def test_noise_alone_is_blank(ground, noise, size):
    for seed in range(3):
        image = photograph(np.zeros(size), ground, 0, noise, seed)
        for stored in (image, jpeg(image, 90)):
            if len(np.unique(stored)) == 2:  # a mask, by definition
                continue
            with pytest.raises(Unmeasurable, match="no object"):
                find_shape(stored)


@pytest.mark.parametrize("kind", ["slope", "vignette"])
@pytest.mark.parametrize("noise", [0, 3])
def test_shading_alone_is_blank(kind, noise):
    with pytest.raises(Unmeasurable, match="no object"):
        find_shape((photograph(TRUTH, 180, 180, noise) + shading(kind)).astype(np.uint8))


def test_a_chain_is_joined_but_debris_and_specks_are_not():
    cells, debris = np.zeros((2, 80, 120), np.uint8)
    for k in range(5):
        cv2.circle(cells, (15 + 14 * k, 15 + 7 * k), 5, 1, -1)
    cv2.circle(debris, (105, 15), 4, 1, -1)
    drawn = cells | debris
    drawn[70, 10] = 1
    shape = find_shape(photograph(drawn, 255, 100))
    assert shape.mask[cells > 0].all()
    assert shape.area < cells.sum() + 30
    assert np.array_equal(shape.foreground & ~shape.mask, debris)


def test_a_broken_ring_is_filled():
    ring, disc = np.zeros((2, 90, 90), np.uint8)
    for start in range(0, 360, 60):
        cv2.ellipse(ring, (45, 45), (30, 30), 0, start, start + 52, 1)
    cv2.circle(disc, (45, 45), 30, 1, -1)
    assert overlap(find_shape(photograph(ring, 255, 170)).mask, disc > 0) > 0.9


def test_an_animal_along_most_of_the_border():
    body = np.ones((60, 60), np.uint8)
    cv2.circle(body, (0, 0), 25, 0, -1)
    texture = cv2.resize(np.random.default_rng(0).uniform(60, 200, (12, 12)), (60, 60))
    shape = find_shape(np.where(body, texture, 255).astype(np.uint8))
    assert overlap(shape.mask, body > 0) > 0.95
    assert shape.touches_border


def test_a_tube_that_the_frame_cuts_open_is_filled():
    tube = np.zeros((80, 200), np.uint8)
    tube[22:58, :170] = 1
    walls = tube.copy()
    walls[25:55, :167] = 0
    shape = find_shape(photograph(walls, 190, 130, 2))
    assert overlap(shape.mask, tube > 0) > 0.9
    assert shape.touches_border


def mottled(mask, colour):
    rng = np.random.default_rng(0)
    clouds = cv2.GaussianBlur(rng.normal(size=mask.shape), (0, 0), 5)
    image = np.where(mask[..., None], colour, (170, 175, 205)) + (6 * clouds / clouds.std())[..., None]
    return cv2.GaussianBlur(image, (0, 0), 1).astype(np.uint8)


@pytest.mark.parametrize("axes", [(72, 58), (20, 12)], ids=["tight", "loose"])
def test_a_grain_on_a_mottled_ground(axes):
    grain = cv2.ellipse(np.zeros((140, 150), np.uint8), (75, 70), axes, 30, 0, 360, 1, -1) > 0
    image = mottled(grain, (130, 110, 80))
    assert overlap(find_shape(image).mask, grain) > 0.85
    assert overlap(find_shape(255 - image).mask, grain) > 0.85


def test_an_animal_that_is_not_round_keeps_its_form_on_a_mottled_ground():
    hook = cv2.ellipse(np.zeros((140, 150), np.uint8), (75, 70), (52, 48), 0, 50, 310, 1, 18) > 0
    assert overlap(find_shape(mottled(hook, (70, 60, 50))).mask, hook) > 0.8


@pytest.mark.parametrize(("ground", "tone", "noise", "line"), [(180, 90, 3, 255), (255, 90, 0, 0)])
def test_a_line_round_the_picture_is_not_its_ground(ground, tone, noise, line):
    image = photograph(TRUTH, ground, tone, noise)
    image[[0, -1]] = image[:, [0, -1]] = line
    assert overlap(find_shape(image).mask, TRUTH) > 0.8
