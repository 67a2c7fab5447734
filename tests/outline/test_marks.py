"""Footers, scale bars and brackets are never the object, and an animal is never taken for them."""

import cv2
import numpy as np
import pytest

from gpurqa._core.errors import Status, Unmeasurable
from gpurqa.outline.segment import find_shape
from tests.outline.drawing import copepod, draw_scale, jpeg, overlap, photograph, with_footer

TRUTH = copepod()
SPECK = cv2.circle(np.zeros(TRUTH.shape, np.uint8), (80, 60), 5, 1, -1) > 0  # smaller than a bar
STYLES = {
    "thin": {"length": 140},
    "one row": {"length": 120, "thickness": 1},
    "short": {"length": 12, "text": "100 um"},
    "bold": {"thickness": 5, "smooth": True, "size": 0.5, "text": "500 um"},
    "bare": {"length": 90, "text": ""},
}


@pytest.mark.parametrize("style", STYLES.values(), ids=STYLES)
@pytest.mark.parametrize("invert", [False, True])
@pytest.mark.parametrize("quality", [None, 95, 75])
def test_a_footer_is_cut(style, invert, quality):
    image = with_footer(photograph(SPECK, 255, 150), **style)
    image = 255 - image if invert else image
    shape = find_shape(jpeg(image, quality) if quality else image)
    assert shape.mask.shape == SPECK.shape
    assert overlap(shape.foreground, SPECK) > 0.75


@pytest.mark.parametrize("rows", [24, 31, 50])
def test_the_footers_edge_is_a_border(rows):
    cut = TRUTH[:55]
    shape = find_shape(with_footer(photograph(cut, 255, 120), rows))
    assert len(shape.mask) == len(cut)
    assert shape.touches_border
    assert not find_shape(with_footer(photograph(TRUTH[:85], 255, 120), rows)).touches_border


@pytest.mark.parametrize(("ground", "tone", "noise"), [(5, 120, 1), (180, 90, 3), (235, 100, 2)])
@pytest.mark.parametrize("footer", [255, 0])
def test_a_footer_may_have_a_ground_of_its_own(ground, tone, noise, footer):
    shape = find_shape(with_footer(photograph(TRUTH, ground, tone, noise), 40, footer, 255 - footer))
    assert len(shape.mask) <= len(TRUTH) + 20
    assert overlap(shape.foreground, TRUTH) > 0.8


@pytest.mark.parametrize(
    ("ground", "tone", "noise", "ink"),
    [
        (255, 150, 0, 0),
        (0, 90, 0, 255),
        (5, 40, 1, 255),
        (180, 90, 3, 0),
        (180, 90, 3, 255),
        (150, 20, 3, 255),
    ],
)
@pytest.mark.parametrize("corner", [(6, 20), (100, 20), (6, 112), (100, 112)])
@pytest.mark.parametrize("smooth", [False, True])
def test_a_scale_in_a_corner_is_painted_out(ground, tone, noise, ink, corner, smooth):
    image = draw_scale(photograph(SPECK, ground, tone, noise), *corner, ink, thickness=3, smooth=smooth)
    assert overlap(find_shape(image).foreground, SPECK) > 0.7


def test_an_animal_beside_the_scale_keeps_the_bottom():
    truth = np.roll(SPECK, (50, 50), axis=(0, 1))
    shape = find_shape(draw_scale(photograph(truth, 255, 200), 6, 112, 0))
    assert np.array_equal(shape.foreground, truth)


def test_a_bar_with_ticks_and_a_label_on_a_plate():
    ticked = draw_scale(photograph(SPECK, 255, 150), 10, 110, 0, length=70, text="  2 mm")
    ticked[107:115, [10, 79]] = 0
    plated = photograph(SPECK, 3, 120, 1)
    plated[92:118, 95:158] = 255
    draw_scale(plated, 101, 111, 0)
    for image in (ticked, plated):
        assert overlap(find_shape(image).foreground, SPECK) > 0.8


@pytest.mark.parametrize("footer", [False, True])
@pytest.mark.parametrize("tone", [150, 70])
def test_brackets_that_touch_the_animal(footer, tone):
    egg = cv2.circle(np.zeros((60, 70), np.uint8), (30, 30), 14, 1, -1) > 0
    image = photograph(egg, 255, tone)
    image[16, 16:30] = image[16:30, 16] = image[44, 31:45] = image[31:45, 44] = 0
    shape = find_shape(with_footer(image) if footer else image)
    assert overlap(shape.foreground, egg) > 0.93
    assert not shape.touches_border
    assert shape.bright.max() < 200


@pytest.mark.parametrize(("ground", "noise"), [(255, 0), (200, 2)])
@pytest.mark.parametrize("flipped", [False, True])
def test_only_what_the_brackets_hold_is_the_object(ground, noise, flipped):
    egg = cv2.circle(np.zeros((100, 120), np.uint8), (30, 30), 14, 1, -1) > 0
    neighbour = cv2.circle(np.zeros((100, 120), np.uint8), (70, 30), 23, 1, -1) > 0
    image = photograph(egg | neighbour, ground, 110, noise)
    image[16, 16:28] = image[16:28, 16] = image[45, 34:46] = image[34:46, 45] = 0
    columns = np.s_[:, :: -1 if flipped else 1]
    assert overlap(find_shape(image[columns]).foreground, egg[columns]) > 0.85


@pytest.mark.parametrize("style", STYLES.values(), ids=STYLES)
@pytest.mark.parametrize("quality", [None, 95, 75])
def test_a_scale_alone_is_blank(style, quality):
    image = with_footer(np.full((70, 160), 255, np.uint8), **style)
    if quality is None and style.get("text") == "":
        assert find_shape(image).area == 180  # two values and no text: a silhouette of a rod
        return
    with pytest.raises(Unmeasurable) as caught:
        find_shape(jpeg(image, quality) if quality else image)
    assert caught.value.status == Status.BLANK


@pytest.mark.parametrize(
    "box", [np.s_[58:62, 20:140], np.s_[90:118, 30:120], np.s_[80:, 50:90], np.s_[90:, :]]
)
def test_straight_animals_are_not_marks(box):
    truth = np.zeros_like(TRUTH)
    truth[box] = True
    image = np.where(truth, 20, photograph(truth, 254, 254, 0.5)).astype(np.uint8)
    assert np.array_equal(find_shape(image).mask, truth)


@pytest.mark.parametrize(("ground", "tone", "noise", "ink"), [(255, 150, 0, 0), (180, 90, 3, 255)])
@pytest.mark.parametrize("turns", [1, 3])
@pytest.mark.parametrize("text", ["", "1 mm"])
def test_an_upright_scale_is_painted_out(ground, tone, noise, ink, turns, text):
    image = draw_scale(photograph(SPECK, ground, tone, noise), 6, 110, ink, 80, 5, text)
    assert overlap(find_shape(np.rot90(image, turns)).foreground, np.rot90(SPECK, turns)) > 0.7


def test_an_upright_bar_may_have_level_text_in_a_picture_of_three_values():
    image = np.where(SPECK, 150, 255).astype(np.uint8)
    draw_scale(image, 18, 50, 0, length=0, text="500 um")
    image[10:90, 8:14] = 0
    assert np.array_equal(find_shape(image).foreground, SPECK)
