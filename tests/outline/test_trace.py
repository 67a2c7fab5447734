import cv2
import numpy as np
import pytest
from scipy import ndimage

import gpurqa
from gpurqa._core.errors import GpurqaError, Status, Unmeasurable
from gpurqa.outline.segment import find_shape


def random_masks(count):
    rng = np.random.default_rng(0)
    for _ in range(count):
        mask = rng.random(rng.integers(1, 24, 2)) < rng.uniform(0.1, 0.9)
        if rng.random() < 0.4:  # symmetry makes the maxima tie
            mask = np.block([[mask, mask[:, ::-1]], [mask[::-1], mask[::-1, ::-1]]])
        if mask.any():
            yield mask


def by_definition(mask):
    labels, _ = ndimage.label(mask, np.ones((3, 3)))
    filled = ndimage.binary_fill_holes(labels == 1 + np.bincount(labels.ravel())[1:].argmax())
    (contour,), _ = cv2.findContours(filled.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    outline = contour[::-1, 0].astype(np.int64)
    offsets = filled.sum() * outline - np.argwhere(filled).sum(axis=0)[::-1]
    distances = np.sqrt(np.square(offsets).sum(axis=1))
    distances /= distances.max() or 1
    return filled, outline, max(np.roll(distances, -start).tolist() for start in range(len(distances)))


def test_masks_give_what_scipy_opencv_and_numpy_give():
    for mask in random_masks(500):
        filled, outline, series = by_definition(mask)
        shape = find_shape(np.zeros(mask.shape, np.uint8), mask=mask)
        assert np.array_equal(shape.mask, filled)
        assert np.array_equal(shape.foreground, mask)
        assert shape.series.tolist() == series
        assert any(np.array_equal(np.roll(outline, k, axis=0), shape.outline) for k in range(len(outline)))
        assert shape.area == filled.sum()
        assert shape.centroid == pytest.approx(np.argwhere(filled).mean(axis=0)[::-1])
        assert shape.touches_border == (filled.sum() > filled[1:-1, 1:-1].sum())
        distances = np.hypot(*(shape.outline - shape.centroid).T)
        assert shape.series * distances.max() == pytest.approx(distances)


def test_shifts_and_quarter_turns_change_no_bit():
    for mask in random_masks(150):
        filled = by_definition(mask)[0]
        series = gpurqa.distance_series(filled)
        for turns in range(4):
            moved = np.pad(np.rot90(filled, turns), ((turns, 3), (211, 0)))
            assert np.array_equal(gpurqa.distance_series(moved), series)


def test_a_lone_pixel_gives_zero():
    assert gpurqa.distance_series([[0, 0], [0, 7]]).tolist() == [0]


def test_size_is_judged_before_holes_are_filled():
    mask = np.zeros((14, 14), bool)
    mask[0] = mask[-1] = mask[:, 0] = mask[:, -1] = mask[3:11, 3:11] = True
    assert find_shape(mask, mask=mask).area == 64


def test_the_limit_on_outline_points_is_exact():
    assert len(gpurqa.distance_series(np.ones((1, 32_769)))) == 65_536
    with pytest.raises(Unmeasurable, match="65,536") as caught:
        gpurqa.distance_series(np.ones((1, 32_770)))
    assert caught.value.status == Status.TOO_LONG


def test_a_checkerboard_and_a_comb_are_handled_whole():
    assert len(gpurqa.distance_series(np.indices((2000, 2000)).sum(axis=0) % 2)) > 4 * 1990
    comb = np.zeros((2000, 2000), bool)
    comb[::2] = comb[:, 0] = True
    with pytest.raises(Unmeasurable, match="outline"):
        gpurqa.distance_series(comb)


@pytest.mark.parametrize(
    ("mask", "cause"),
    [(np.zeros((3, 3)), "no object"), ([1, 0, 1], r"\(3,\)"), ([[np.nan]], "NaN"), ([["a"]], "U1")],
)
def test_a_bad_mask_is_named(mask, cause):
    with pytest.raises(GpurqaError, match=cause):
        gpurqa.distance_series(mask)
