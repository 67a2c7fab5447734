"""The default segmentation, on each kind of ground."""

import cv2
import numpy as np
import pytest

from gpurqa._core.errors import Unmeasurable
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
    assert shape.bright[TRUTH].mean() > shape.background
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
    shape = find_shape(image)
    assert shape.origin == (1, 1)
    assert overlap(shape.mask, TRUTH[1:-1, 1:-1]) > 0.8


@pytest.mark.parametrize(("ground", "tone"), [(255, 150), (240, 150), (0, 100)])
@pytest.mark.parametrize("noise", [0, 2, 5])
def test_shading_that_runs_into_black_or_white_is_ground(ground, tone, noise):
    def shaded(mask):
        rng = np.random.default_rng(0)
        image = ground + (tone - ground) * mask + shading("slope") + rng.normal(0, noise, mask.shape)
        return np.rint(image).clip(0, 255).astype(np.uint8)

    assert overlap(find_shape(shaded(TRUTH)).mask, TRUTH) > 0.8
    with pytest.raises(Unmeasurable, match="no object"):
        find_shape(shaded(0 * TRUTH))


@pytest.mark.parametrize("upright", [False, True])
def test_walls_fainter_than_the_noise_are_found_by_their_length(upright):
    tube, walls, nucleus = np.zeros((3, 100, 320), np.uint8)
    cv2.fillConvexPoly(tube, np.array([(0, 20), (319, 30), (319, 76), (0, 66)]), 1)
    for y in (21, 65):
        cv2.line(walls, (0, y), (319, y + 10), 1, 2)
    cv2.circle(nucleus, (120, 47), 14, 1, -1)
    image = photograph(nucleus, 190, 70, 4) - 3 * walls
    mask = find_shape(image.T).mask.T if upright else find_shape(image).mask
    assert overlap(mask, tube > 0) > 0.9
    assert overlap(find_shape(image + 3 * walls).mask, nucleus > 0) > 0.85


def test_a_colony_is_joined_across_gaps_that_part_a_cell_from_debris():
    def pair(radius):
        drawn = cv2.circle(np.zeros((90, 160), np.uint8), (40, 45), 15, 1, -1)
        return cv2.circle(drawn, (83 + radius, 45), radius, 1, -1) > 0

    assert find_shape(photograph(pair(14), 190, 90, 2)).mask[pair(14)].all()
    assert not find_shape(photograph(pair(5), 190, 90, 2)).mask[:, 70:].any()


@pytest.mark.parametrize("quality", [None, 85])
def test_a_dashed_wall_is_filled(quality):
    wall, inside = np.zeros((2, 120, 160), np.uint8)
    for start in range(0, 360, 20):
        cv2.ellipse(wall, (80, 60), (45, 32), 0, start, start + 14, 1)
    cv2.ellipse(inside, (80, 60), (45, 32), 0, 0, 360, 1, -1)
    image = photograph(wall, 255, 160)
    assert overlap(find_shape(jpeg(image, quality) if quality else image).mask, inside > 0) > 0.9


def test_a_pale_sheath_is_kept_on_a_ground_short_of_white():
    sheath = cv2.circle(np.zeros((90, 90), np.uint8), (45, 45), 30, 1, -1)
    image = cv2.circle(245 - 6 * sheath, (45, 45), 10, 150, -1)
    assert overlap(find_shape(image).mask, sheath > 0) > 0.95


def test_a_frame_that_the_animal_fills_is_not_blank():
    clouds = cv2.GaussianBlur(np.random.default_rng(0).normal(size=(40, 120)), (0, 0), 2)
    image = np.rint(150 + 60 * np.tanh(clouds / clouds.std())).astype(np.uint8)
    shape = find_shape(image)
    assert shape.area > 0.2 * image.size
    assert image[shape.foreground].mean() < image.mean() - 20


@pytest.mark.parametrize(("stalk", "kept"), [(175, False), (60, True)], ids=["faint", "firm"])
def test_a_lump_belongs_to_a_cell_only_if_it_is_firmly_attached(stalk, kept):
    body = cv2.ellipse(np.zeros((110, 170), np.uint8), (60, 55), (40, 22), 0, 0, 360, 1, -1)
    image = photograph(cv2.circle(body.copy(), (128, 55), 7, 1, -1), 190, 60, 2)
    image[54:57, 100:121] = stalk
    mask = find_shape(image).mask
    assert mask[body > 0].all()
    assert mask[55, 128] == kept
