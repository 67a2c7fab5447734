"""What lies round an object does not change it: margins, uneven light and noise. A crowd is no object."""

import cv2
import numpy as np
import pytest
from scipy import ndimage

import gpurqa
from gpurqa._core.errors import Status, Unmeasurable
from gpurqa.outline import Segmentation, find_shape, measure_sizes
from tests.outline.drawing import copepod, jpeg, overlap, photograph

TRUTH = copepod()
MARGINS = {"one": 1, "wide": 30, "square": ((20, 20), (0, 0)), "one side": ((0, 0), (0, 9))}


def status_of(*arguments, **options):
    with pytest.raises(Unmeasurable) as caught:
        find_shape(*arguments, **options)
    return caught.value.status


@pytest.mark.parametrize("margin", MARGINS.values(), ids=MARGINS)
@pytest.mark.parametrize("tone", [0, 180, 255])
@pytest.mark.parametrize(("ground", "noise"), [(180, 3), (180, 1), (20, 3)])
def test_a_flat_margin_changes_nothing(margin, tone, ground, noise):
    image = photograph(TRUTH, ground, 100, noise)
    expected, shape = find_shape(image), find_shape(np.pad(image, margin, constant_values=tone))
    for field in ("pixels", "bright", "mask", "series"):
        assert np.array_equal(getattr(shape, field), getattr(expected, field))
    assert measure_sizes(shape) == measure_sizes(expected)
    assert shape.origin == tuple(np.broadcast_to(margin, (2, 2))[::-1, 0])


def test_margins_may_be_nested_deep_transparent_or_compressed():
    image = photograph(TRUTH, 180, 100, 3)
    for padded in (
        np.pad(np.pad(image, 2), 9, constant_values=255),
        np.pad(image.astype(np.uint16) * 16, 11),
        np.dstack([np.pad(image, 11), np.pad(np.full_like(image, 255), 11)]),
        jpeg(np.pad(image, 11), 90),
    ):
        shape = find_shape(padded)
        assert shape.origin == (11, 11)
        assert overlap(shape.mask, TRUTH) > 0.8


@pytest.mark.parametrize("blur", [0, 1.5])
@pytest.mark.parametrize("spot", [False, True])
def test_a_rectangular_object_is_no_picture_in_a_margin(blur, spot):
    image = np.full((120, 160), 240, np.uint8)
    image[30:90, 30:130] = 120
    image[55:65, 70:80] = 40 if spot else 121
    shape = find_shape(cv2.GaussianBlur(image, (0, 0), blur) if blur else image)
    assert shape.origin == (0, 0)
    assert measure_sizes(shape)[0] == pytest.approx(6000, rel=0.03)


@pytest.mark.parametrize(("margin", "tone"), [(2, 0), (30, 180)])
def test_noise_in_a_margin_is_blank(margin, tone):
    assert status_of(np.pad(photograph(TRUTH, 180, 180, 3), margin, constant_values=tone)) == Status.BLANK


FADES = {
    "square": lambda r: r**2,
    "steep": lambda r: r**4,
    "cosine to the fourth": lambda r: 1 - 1 / (1 + r**2) ** 2,
    "gaussian": lambda r: 1 - np.exp(-2 * r**2),
}


@pytest.mark.parametrize("fade", FADES.values(), ids=FADES)
@pytest.mark.parametrize("noise", [0, 2])
@pytest.mark.parametrize("tone", [30, 200])
def test_a_disc_under_vignetting(fade, noise, tone):
    y, x = np.mgrid[-300:300, -400:400]
    light = 250 - 103 * fade(np.hypot(x, y) / 500) / fade(1)
    disc = np.hypot(x - 30, y + 20) < 50

    def lit(mask):
        grain = np.random.default_rng(0).normal(0, noise, mask.shape)
        return np.rint(np.where(mask, tone, light) + grain).clip(0, 255).astype(np.uint8)

    shape = find_shape(lit(disc))
    assert shape.area == pytest.approx(7825, rel=0.03)
    assert shape.bright[disc].mean() - shape.background == pytest.approx(light[disc].mean() - tone, abs=3)
    assert status_of(lit(np.zeros_like(disc))) == Status.BLANK


@pytest.mark.parametrize("ground", [(0, 0, 0), (4, 4, 4), (20, 25, 30), (90, 140, 200), (252, 252, 252)])
@pytest.mark.parametrize("noise", [0.5, 2, 4, 12])
@pytest.mark.parametrize("quality", [None, 95, 75])
def test_colour_noise_alone_is_blank(ground, noise, quality):
    image = (
        np.rint(np.random.default_rng(0).normal(ground, noise, (200, 300, 3))).clip(0, 255).astype(np.uint8)
    )
    if quality:
        image = cv2.imdecode(
            cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], cv2.IMREAD_COLOR
        )
    assert status_of(image) == Status.BLANK


@pytest.mark.parametrize(("ground", "tone", "noise"), [(3, 20, 1), (128, 110, 3), (250, 235, 1)])
def test_a_faint_object_in_colour_noise_is_found(ground, tone, noise):
    image = np.dstack([photograph(TRUTH, ground, tone, noise, seed) for seed in range(3)])
    assert overlap(find_shape(image).mask, TRUTH) > 0.7


@pytest.mark.parametrize("fade", FADES.values(), ids=FADES)
@pytest.mark.parametrize("size", [(60, 380), (150, 200)])
@pytest.mark.parametrize(("noise", "blur"), [(0, 0), (2, 0), (4, 1)])
@pytest.mark.parametrize("tint", [(1,), (1, 0.8, 0.6)], ids=["grey", "colour"])
def test_an_empty_frame_is_blank_under_any_light(fade, size, noise, blur, tint):
    y, x = np.indices(size) - 0.45 * np.array(size)[:, None, None]
    light = 220 - 90 * fade(2 * np.hypot(x, y) / np.hypot(*size)) / fade(1)
    grain = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(*size, len(tint))), (blur, blur, 0))
    image = np.rint(light[..., None] * tint + noise * grain / grain.std()).astype(np.uint8)
    assert status_of(image) == Status.BLANK


def test_a_clean_slope_of_light_is_no_nest_of_margins():
    y, x = np.mgrid[:300, :400]
    slope = np.rint(250 - x / 4).astype(np.uint8)
    shape = find_shape(np.where(np.hypot(x - 200, y - 150) < 50, np.uint8(30), slope))
    assert (shape.origin, shape.area) == ((0, 0), 7825)
    assert status_of(slope) == Status.BLANK


def test_a_rippled_margin_may_end_in_a_blended_line():
    image = np.pad(photograph(TRUTH, 190, 90, 2), (0, 1), constant_values=222)
    shape = find_shape(jpeg(np.pad(image, 5, constant_values=255), 90))
    assert shape.origin == (5, 5)
    assert shape.area == pytest.approx(TRUTH.sum(), rel=0.25)


@pytest.mark.parametrize(("ground", "noise"), [(255, 0), (190, 3)])
def test_a_turned_or_mirrored_image_gives_the_turned_object(ground, noise):
    broken = TRUTH & (np.indices(TRUTH.shape).sum(axis=0) % 23 > 4)
    image = photograph(broken, ground, 110, noise)
    expected = find_shape(image)
    for turns in range(4):
        for lay in (np.asarray, np.fliplr):
            shape = find_shape(np.rot90(lay(image), turns))
            assert np.array_equal(shape.foreground, np.rot90(lay(expected.foreground), turns))
            assert np.array_equal(shape.mask, np.rot90(lay(expected.mask), turns))


def test_a_heap_that_runs_off_the_frame_is_crowded():
    rng, image = np.random.default_rng(0), np.full((300, 400), 60, np.uint8)
    for x, y, tone in rng.integers((0, 0, 80), (400, 300, 200), (400, 3)).tolist():
        cv2.circle(cv2.circle(image, (x, y), 14, tone, -1), (x, y), 14, tone + 40, 2)
    assert status_of(image) == status_of(255 - image) == Status.CROWDED


def crowd(rows, columns, radius, spacing):
    cell = cv2.circle(np.zeros((spacing, spacing), np.uint8), (spacing // 2,) * 2, radius, 1, -1)
    return np.tile(cell, (rows, columns)) > 0


@pytest.mark.parametrize("layout", [(3, 4, 20, 200), (3, 4, 20, 52), (50, 60, 4, 20), (50, 60, 3, 11)])
def test_a_crowd_is_no_object_unless_a_mask_says_so(layout):
    drawn = crowd(*layout)
    clean = photograph(drawn, 255, 90)
    for image in (drawn, clean, photograph(drawn, 180, 90, 3), photograph(drawn, 5, 200, 2)):
        assert status_of(image) == Status.CROWDED
    assert status_of(clean, Segmentation(threshold=200)) == Status.CROWDED
    assert np.array_equal(find_shape(clean, mask=drawn).foreground, drawn)


def test_a_chain_and_an_animal_among_dirt_are_no_crowds():
    chain = np.pad(crowd(1, 14, 10, 24), 40)
    assert find_shape(photograph(chain, 255, 90)).mask[chain].all()
    dirty = cv2.circle(crowd(4, 4, 3, 100).astype(np.uint8), (200, 200), 40, 1, -1)
    assert find_shape(photograph(dirty, 255, 90)).area == pytest.approx(np.pi * 40**2, rel=0.02)


def test_a_crowd_has_a_row_with_its_status():
    images = [photograph(each, 255, 90) for each in (TRUTH, crowd(3, 4, 20, 100))]
    assert gpurqa.extract(images, features="paper")["status"].tolist() == ["ok", "crowded"]


def test_a_pale_line_along_two_sides_is_cut_however_the_image_lies():
    picture = np.random.default_rng(0).integers(150, 170, (80, 100), np.uint8)
    picture[25:55, 30:70] = 40
    lined = np.pad(picture, ((0, 1), (1, 0)), constant_values=220)
    lined[0, 0], lined[-1, -1] = 120, 121  # so only one corner has the line's tone
    assert {find_shape(np.rot90(lined, turns)).mask.size for turns in range(4)} == {picture.size}
