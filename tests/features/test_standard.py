"""The standard features on figures with known answers, and on every back end."""

import csv
import math
import zipfile

import numpy as np
import pytest
from scipy import ndimage
from skimage import draw

from gpurqa._core.backends import Backends
from gpurqa.features import catalogue, standard_labels
from gpurqa.outline.segment import find_shape
from gpurqa.recurrence.parameters import Parameters
from gpurqa.sources.decode import decode


def measure(shapes, backend, sets=("standard",)):
    values, failed = catalogue.measure(shapes, sets, Parameters(), Backends(backend))
    assert not failed
    return [dict(zip(catalogue.columns(sets), row, strict=True)) for row in values]


def framed(values, dtype=np.uint8):
    image = np.pad(np.array(values, dtype), 2)
    return find_shape(image, mask=image > 0)


def blobs(seed, count, dtype=np.uint8):
    rng = np.random.default_rng(seed)
    for _ in range(count):
        size = rng.integers(2, 50, 2)
        field = ndimage.gaussian_filter(rng.normal(size=size), rng.uniform(0.3, 3))
        yield rng.integers(0, np.iinfo(dtype).max, size, dtype), field >= np.median(field)


def test_rectangle(backend):
    [row] = measure([framed(np.full((4, 10), 255))], backend)
    assert row == pytest.approx(
        {
            "area": 40,
            "boundary_length": 24,
            "compactness": 2 * math.sqrt(math.pi * 40) / 24,
            "eccentricity": math.sqrt(1 - 4**2 / 10**2),
            "solidity": 1,
            "hu1": (99 + 15) / 12 / 40,
            "contrast": 0,
            "homogeneity": 1,
        }
    )


def test_disc(backend):
    image = np.zeros((91, 91), np.uint8)
    image[draw.disk((45, 45), 40)] = 255
    [row] = measure([find_shape(image)], backend)
    assert row["eccentricity"] == 0
    assert row["compactness"] == pytest.approx(0.95, abs=0.015)
    assert row["hu1"] == pytest.approx(1 / (2 * math.pi), rel=1e-3)


def test_texture_counts_levels_between_horizontal_neighbours(backend):
    [row] = measure([framed([[31, 32, 63, 255]])], backend)  # levels 0, 1, 1, 7
    assert row["contrast"] == pytest.approx((1 + 0 + 36) / 3)
    assert row["homogeneity"] == pytest.approx((1 / 2 + 1 + 1 / 7) / 3)


def test_lone_pixel(backend):
    [row] = measure([framed([[200]])], backend, catalogue.PAPER)
    ones = dict.fromkeys(("area", "boundary_length", "solidity", "homogeneity"), 1)
    assert row == dict.fromkeys(row, 0) | ones


def test_black_object_has_no_hu_moment(backend):
    [row] = measure([find_shape(np.zeros((5, 5), np.uint8), mask=np.eye(5))], backend)
    assert row["hu1"] == 0


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_batch_has_the_bits_of_numpy_one_by_one(backend, dtype):
    shapes = [find_shape(image, mask=mask) for image, mask in blobs(1, 60, dtype)]
    assert measure(shapes, backend) == [measure([shape], "numpy")[0] for shape in shapes]


def test_a_batch_past_the_size_of_a_label_image_is_split(backend, monkeypatch):
    shapes = [find_shape(image, mask=mask) for image, mask in blobs(2, 12)]
    whole = measure(shapes, backend)
    monkeypatch.setattr(standard_labels, "MAX_PIXELS", 1000)
    assert measure(shapes, backend) == whole


def test_more_objects_than_a_byte_can_label_and_of_two_depths(backend):
    shapes = [framed([[label, 40, 200]]) for label in range(1, 256)] + [framed([[9, 60_000]], np.uint16)] * 2
    assert measure(shapes, backend) == measure(shapes, "cpu")


def test_shifts_and_quarter_turns_change_no_outline_feature(backend):
    for image, mask in blobs(3, 4):
        mask = find_shape(image, mask=mask).mask
        turned = [np.pad(np.rot90(mask, turns), ((1 + turns, 2), (1, 7 * turns + 1))) for turns in range(4)]
        first, *others = measure([find_shape(image) for image in turned], backend, catalogue.PAPER)
        assert others == [first] * 3


def test_mpeg7_reference(backend, data):
    reference = data.parent / "reference" / "mpeg7_features.csv"
    if not reference.exists():
        pytest.skip(f"no expected values at {reference}")
    with reference.open() as file:
        expected = {row.pop("file"): row for row in csv.DictReader(file)}
    with zipfile.ZipFile(data / "mpeg7.zip") as archive:
        shapes = [find_shape(decode(archive.read(name))) for name in expected]
    for found, (name, row) in zip(measure(shapes, backend, catalogue.PAPER), expected.items(), strict=True):
        assert found == pytest.approx({column: float(value) for column, value in row.items()}, rel=1e-7), name
