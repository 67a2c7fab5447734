"""The same picture gives the same object, however it is stored; and the options do what they say."""

import json
from dataclasses import asdict

import numpy as np
import pytest

from gpurqa._core.errors import GpurqaError, Status, Unmeasurable
from gpurqa.outline.segment import find_shape
from gpurqa.outline.shape import Segmentation
from gpurqa.outline.sizes import size_mask
from tests.outline.drawing import copepod, jpeg, overlap, photograph, with_footer

TRUTH = copepod()
PICTURE = photograph(TRUTH, 250, 90, noise=1)


def status_of(*arguments, **options):
    with pytest.raises(Unmeasurable) as caught:
        find_shape(*arguments, **options)
    return caught.value.status


STORED = {
    "one channel": lambda a: a[..., None],
    "rgb": lambda a: np.dstack([a] * 3),
    "opaque rgba": lambda a: np.dstack([a] * 3 + [np.full_like(a, 255)]),
    "unused alpha": lambda a: np.dstack([a, np.zeros_like(a)]),
    "int64": lambda a: a.astype(np.int64),
    "uint16 of 8 bits": lambda a: a.astype(np.uint16),
    "uint16 x 257": lambda a: a.astype(np.uint16) * 257,
    "big-endian rgb x 257": lambda a: (np.dstack([a] * 3).astype(np.uint16) * 257).astype(">u2"),
    "float64": lambda a: a / 255,
    "float32": lambda a: (a / 255).astype(np.float32),
    "float counts": lambda a: a.astype(float),
    "fortran": np.asfortranarray,
    "strided": lambda a: np.repeat(a, 2, axis=1)[:, ::2],
    "read-only": lambda a: np.frombuffer(a.tobytes(), np.uint8).reshape(a.shape),
    "lists": lambda a: a.tolist(),
}


@pytest.mark.parametrize("store", STORED.values(), ids=STORED)
@pytest.mark.parametrize(
    "picture", [with_footer(PICTURE), photograph(TRUTH, 5, 45, 1)], ids=["footer", "dim"]
)
def test_storage_changes_nothing(store, picture):
    expected, shape = find_shape(picture), find_shape(store(picture))
    assert (shape.white, shape.background) == (255, expected.background)
    for field in ("bright", "mask", "foreground", "series"):
        assert np.array_equal(getattr(shape, field), getattr(expected, field))
    for image in (shape.pixels, shape.bright, shape.mask, shape.foreground):
        assert image.flags.c_contiguous
        assert image.shape[:2] == shape.mask.shape


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
def test_deep_grey_values_keep_their_range(bits):
    shape = find_shape(with_footer(PICTURE).astype(np.uint16) << (bits - 8))
    assert shape.white == 2**bits - 1
    assert shape.background == shape.white - (250 << (bits - 8))
    assert overlap(shape.mask, TRUTH) > 0.9


def test_float_counts_never_round_past_white():
    image = PICTURE * 16.0
    image[0, 0] = 4095.7
    shape = find_shape(image)
    assert shape.bright.max() <= shape.white == 4095


@pytest.mark.parametrize("hot", [False, True])
def test_a_narrow_range_of_16_bits_is_enough(hot):
    image = photograph(TRUTH, 20, 150, 2).astype(np.uint16) + 30_000
    if hot:
        image[100, 140] = 65_535
    assert overlap(find_shape(image).mask, TRUTH) > 0.85


@pytest.mark.parametrize(
    ("low", "high"), [(-0.5, 0.3), (1, 1.7), (-1, 1), (0, 1.5), (1.5, 2.4), (100.1, 100.8), (-1000, -200)]
)
@pytest.mark.parametrize("inverted", [False, True])
def test_floats_of_any_range_give_the_same_object(low, high, inverted):
    disc = np.hypot(*np.mgrid[-60:60, -80:80]) < 40
    picture = photograph(disc, 250, 90, noise=1)
    shares = (picture - picture.min()) / np.ptp(picture)
    image = (low + (high - low) * (1 - shares if inverted else shares)).astype(np.float32)
    assert overlap(size_mask(find_shape(image)), disc) > 0.98


def test_shifted_floats_keep_their_contrast_and_their_threshold():
    usual, shifted = find_shape(PICTURE / 300), find_shape(PICTURE / 300 + 1)
    contrasts = [each.bright[TRUTH].mean() - each.background for each in (usual, shifted)]
    assert contrasts[0] == pytest.approx(contrasts[1], rel=1e-3)
    assert np.array_equal(find_shape(PICTURE / 300 + 1, Segmentation(threshold=1.6)).mask, TRUTH)


def test_signed_counts_keep_their_object():
    assert overlap(find_shape(PICTURE.astype(np.int16) * 8 - 1900).mask, find_shape(PICTURE).mask) > 0.98


@pytest.mark.parametrize("hidden", [0, 128, 255])
def test_a_cut_out_may_be_both_black_and_white(hidden):
    tones = np.where(np.arange(TRUTH.shape[1]) < 80, 0, 255)
    shape = find_shape(np.dstack([np.where(TRUTH, tones, hidden), TRUTH * 255]).astype(np.uint8))
    assert np.array_equal(shape.mask, TRUTH)
    assert shape.mask_is_exact


def test_a_palette_whose_white_is_transparent_gives_the_object_of_the_opaque_picture():
    image = jpeg(photograph(TRUTH, 255, 170), 95)
    keyed = find_shape(np.dstack([image, (image < 255) * np.uint8(255)]))
    assert np.array_equal(keyed.mask, find_shape(image).mask)
    assert not keyed.mask_is_exact


def test_colour_becomes_bt601_luma():
    image = np.zeros((*TRUTH.shape, 3), np.uint8)
    image[TRUTH] = 200, 100, 50
    assert find_shape(image).bright.max() == round(0.299 * 200 + 0.587 * 100 + 0.114 * 50)


@pytest.mark.parametrize("noise", [0, 3])
def test_an_object_of_the_grounds_luma_is_found_by_its_colour(noise):
    image = np.where(TRUTH[..., None], (190, 106, 79), 128) + np.random.default_rng(0).normal(
        0, noise, (*TRUTH.shape, 3)
    )
    assert overlap(find_shape(image.astype(np.uint8)).mask, TRUTH) > 0.8


@pytest.mark.parametrize("tone", [0, 90, 255])
def test_a_transparent_ground_is_ground(tone):
    hidden = np.random.default_rng(0).integers(0, 256, TRUTH.shape)
    image = np.dstack([np.where(TRUTH, tone, hidden)] * 3 + [TRUTH * 255]).astype(np.uint8)
    assert np.array_equal(find_shape(image).mask, TRUTH)


@pytest.mark.parametrize(
    ("ground", "tone"), [(False, True), (True, False), (0, 1), (201, 200), (1000, 1001), (0.25, 0.5)]
)
def test_two_values_are_a_mask_already(ground, tone):
    drawn = TRUTH.copy()
    drawn[-4:-2, 10:60] = drawn[0, 0] = True
    shape = find_shape(np.where(drawn, tone, ground))
    assert np.array_equal(shape.mask, TRUTH)
    assert np.array_equal(shape.foreground, drawn)
    assert shape.bright[TRUTH].min() > shape.background


def test_a_users_mask_is_neither_cropped_nor_changed():
    image = with_footer(PICTURE)
    mask = np.zeros((*image.shape, 3), np.int16)
    mask[-9:, 3:8, 2] = -1
    before = image.copy(), mask.copy()
    shape = find_shape(image, Segmentation(footer=31, threshold=3), mask)
    assert np.array_equal(shape.mask, mask.any(axis=2))
    assert np.array_equal(image, before[0])
    assert np.array_equal(mask, before[1])


def test_an_opaque_alpha_is_not_a_mask():
    mask = np.dstack([TRUTH * 255] * 3 + [np.full(TRUTH.shape, 255)])
    assert np.array_equal(find_shape(PICTURE, mask=mask).mask, TRUTH)


def test_unusable_masks():
    assert status_of(PICTURE, mask=TRUTH.T) == Status.BAD_MASK
    assert status_of(PICTURE, mask=np.full(TRUTH.shape, np.nan)) == Status.BAD_MASK
    assert status_of(PICTURE, mask=np.zeros_like(TRUTH)) == Status.BLANK


@pytest.mark.parametrize(
    "pixels",
    [
        np.zeros(5),
        np.zeros((0, 5)),
        np.zeros((4, 4, 5)),
        [[1, 2], [3]],
        [[0, np.nan]],
        [[0, np.inf]],
        [[1j]],
        [[-3.4e38, 3]],
        None,
    ],
)
def test_arrays_that_are_not_images(pixels):
    assert status_of(pixels) == Status.UNREADABLE


def test_the_limit_on_pixels():
    assert status_of(np.broadcast_to(np.uint8(0), (10_001, 10_000))) == Status.TOO_LARGE


def test_any_small_array_gives_a_shape_or_is_blank():
    rng = np.random.default_rng(0)
    outcomes = set()
    for _ in range(1500):
        size = (*rng.choice([1, 2, 3, 5, 9, 30], 2), rng.integers(1, 5))
        image = rng.choice(rng.integers(0, rng.choice([4, 256, 65_536]), rng.integers(1, 6)), size)
        if rng.random() < 0.5:
            image = image.repeat(rng.integers(1, 4), axis=0).repeat(rng.integers(1, 12), axis=1)
        try:
            shape = find_shape(image, Segmentation(rng.choice(["auto", "auto", "dark", "light"])))
            assert np.isfinite(shape.series).all()
            assert 0 <= shape.background <= shape.white
            assert shape.bright.max() <= shape.white
            outcomes.add(Status.OK)
        except Unmeasurable as error:
            outcomes.add(error.status)
    assert outcomes == {Status.OK, Status.BLANK}


@pytest.mark.parametrize(
    ("scale", "dtype"), [(1, np.uint8), (16, np.uint16), (257, np.uint16), (1 / 255, float)]
)
def test_a_threshold_is_strict_and_in_the_images_own_scale(scale, dtype):
    image = (with_footer(PICTURE).astype(float) * scale).astype(dtype)
    assert np.array_equal(find_shape(image, Segmentation(threshold=105 * scale)).foreground, PICTURE < 105)


@pytest.mark.parametrize("noise", [0, 3])
def test_background_picks_the_side(noise):
    darker = np.zeros_like(TRUTH)
    darker[85:110, 110:140] = True
    image = np.where(darker, photograph(darker, 128, 40, noise), photograph(TRUTH, 128, 220, noise))
    for background, truth in (("dark", TRUTH), ("light", darker)):
        for threshold in (None, 160 if background == "dark" else 90):
            assert overlap(find_shape(image, Segmentation(background, threshold)).foreground, truth) > 0.8


def test_a_given_footer_is_cut_as_given():
    image = with_footer(PICTURE)
    assert len(find_shape(image, Segmentation(footer=40)).mask) == len(image) - 40
    whole = find_shape(image, Segmentation(footer=0))
    assert len(whole.mask) == len(image)
    assert not whole.foreground[-31:].any()
    assert status_of(image, Segmentation(footer=len(image))) == Status.BLANK


@pytest.mark.parametrize(
    "option",
    [
        {"background": "white"},
        {"threshold": np.nan},
        {"threshold": -1},
        {"threshold": "9"},
        {"footer": -1},
        {"footer": 1.5},
        {"footer": True},
    ],
)
def test_impossible_options_are_named(option):
    ((name, value),) = option.items()
    with pytest.raises(GpurqaError, match=f"{name} .*{value!r}"):
        Segmentation(**option)


def test_options_can_be_stored_as_json():
    options = Segmentation("dark", np.float32(3), np.int64(2))
    assert Segmentation(**json.loads(json.dumps(asdict(options)))) == options
