import cv2
import numpy as np
import pytest

from gpurqa.synthetic.coccolith_fields import draw_field
from gpurqa.synthetic.coccoliths import HAMMERS, PAPER_COUNTS, SPECIES, draw_coccoliths, write_coccoliths

ONE_EACH = dict.fromkeys(SPECIES, 1)


@pytest.fixture(scope="module")
def field():
    return draw_field(3, (900, 1100), coccoliths=30, debris=30)


def test_the_default_counts_are_the_papers():
    assert len(PAPER_COUNTS) == 11
    assert sum(PAPER_COUNTS.values()) == 103
    assert sum(PAPER_COUNTS[name] for name in HAMMERS) == 31


def test_the_seed_decides_the_images():
    first, again, other = (dict(draw_coccoliths(ONE_EACH, seed)) for seed in (1, 1, 2))
    for name in SPECIES:
        assert np.array_equal(first[name], again[name])
        assert not np.array_equal(first[name], other[name])


def test_images_are_written_by_species(tmp_path):
    write_coccoliths(tmp_path, ONE_EACH)
    for name, image in draw_coccoliths(ONE_EACH):
        (file,) = (tmp_path / name).iterdir()
        assert np.array_equal(cv2.imread(str(file), cv2.IMREAD_UNCHANGED), image)


def test_a_field_has_its_size_and_its_objects(field):
    assert (field.image.shape, field.image.dtype, len(field.objects)) == ((900, 1100), np.uint8, 30)
    assert 800 < field.bar_top < 900
    hidden = np.array([truth.hidden for truth in field.objects])
    assert (hidden == 0).any()
    assert ((hidden > 0.1) & (hidden < 1 / 3)).any()


def test_the_truth_lies_on_the_picture(field):
    ground = np.median(field.image)
    for truth in field.objects:
        (top, left), (height, width) = truth.corner, truth.mask.shape
        if top < 0 or left < 0 or top + height > field.bar_top or left + width > 1100:
            assert truth.hidden > 0
        elif truth.hidden == 0:
            assert field.image[top : top + height, left : left + width][truth.mask].mean() > 1.3 * ground


def test_the_true_ellipse_follows_an_oval_mask(field):
    ovals = [truth for truth in field.objects if truth.species.startswith(("syraco", "emiliania", "gephyro"))]
    assert ovals
    for truth in ovals:
        rows, columns = np.indices(truth.mask.shape) + np.reshape(truth.corner, (2, 1, 1))
        z = (columns + 1j * rows - complex(*truth.centre)) * np.exp(-1j * truth.angle)
        inside = np.hypot(z.real / truth.axes[0], z.imag / truth.axes[1]) < 1
        assert (inside == truth.mask).mean() > 0.96


def test_a_field_may_be_empty_and_repeats_with_its_seed():
    empty, again = (draw_field(1, (200, 300), coccoliths=0, debris=3, data_bar=False) for _ in range(2))
    assert (empty.objects, empty.bar_top) == ([], 200)
    assert np.array_equal(empty.image, again.image)
