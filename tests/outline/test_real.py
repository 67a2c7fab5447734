"""Real images from several instruments."""

import zipfile

import cv2
import numpy as np
import pandas as pd
import pytest

from gpurqa._core.errors import Unmeasurable
from gpurqa.outline.segment import find_shape


def decode(content):
    return cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR)[..., ::-1]


def sample(path, step):
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/")]
        return [decode(archive.read(name)) for name in names[::step]]


def test_nearly_every_isiis_image_has_an_object_and_none_a_footer(data):
    images, found = sample(data / "ndsb.zip", 10), 0
    for image in images:
        try:
            assert len(image) - len(find_shape(image).mask) <= 2, "only a sensor's flat edge is cut"
            found += 1
        except Unmeasurable:
            pass
    assert found >= 0.999 * len(images)


def test_every_zooscan_footer_is_cut(data):
    for image in sample(data / "zooscan.zip", 1):
        assert len(find_shape(image).mask) == len(image) - 31


@pytest.mark.parametrize("name", ["ifcb4", "darkfield", "pollen", "mpeg7"])
def test_inverting_an_image_keeps_its_object_and_its_frame(data, name):
    for image in sample(data / f"{name}.zip", 20):
        mask, inverted = find_shape(image).mask, find_shape(255 - image).mask
        assert mask.shape == inverted.shape
        assert np.subtract(image.shape[:2], mask.shape).max() <= 8, "some pollen has a thin white margin"
        assert (mask & inverted).sum() >= 0.97 * (mask | inverted).sum()


def test_no_ink_of_a_bracket_or_a_scale_is_left(data):
    paths = sorted((data / "instruments" / "ecotaxa" / "export" / "images").glob("*/*"))
    assert paths
    for path in paths:
        assert find_shape(decode(path.read_bytes())).bright.max() < 240, path.name


def test_no_neighbour_outside_the_brackets_is_joined_on(data):
    folder = data / "instruments" / "ecotaxa" / "export"
    rows = pd.read_csv(next(folder.glob("*.tsv")), sep="\t", encoding="latin-1")
    for row in rows.itertuples():
        shape = find_shape(decode((folder / row.img_file_name).read_bytes()))
        width, height = np.ptp(shape.outline, axis=0) + 1
        assert width <= row.object_width + 3, row.object_id
        assert height <= row.object_height + 3, row.object_id


@pytest.mark.parametrize("name", ["ifcb4", "pollen"])
def test_a_margin_changes_no_real_object(data, name):
    for image in sample(data / f"{name}.zip", 40):
        area, (height, width) = find_shape(image).area, image.shape[:2]
        square = (0, max(width - height, 0), 0, max(height - width, 0))
        for tone in ([0] * 3, [255] * 3, np.median(image[0], axis=0).round().tolist()):
            for margins in ((1,) * 4, (2,) * 4, square):
                padded = cv2.copyMakeBorder(image, *margins, cv2.BORDER_CONSTANT, value=tone)
                assert find_shape(padded).area == pytest.approx(area, rel=0.02)


def test_every_micrograph_of_a_field_is_crowded(data):
    paths = sorted((data / "micrographs").iterdir())
    assert paths
    for path in paths:
        with pytest.raises(Unmeasurable, match="frames=True"):
            find_shape(decode(path.read_bytes()))


def test_no_faint_or_thin_diatom_is_blank(data):
    assert all(find_shape(image).area > 100 for image in sample(data / "ifcb4.zip", 3))


@pytest.mark.parametrize("name", ["scan.jpg", "darkfield.png", "vignetted.png", "shadowgraph.jpg"])
def test_a_whole_frame_is_crowded(data, name):
    with pytest.raises(Unmeasurable, match="frames=True"):
        find_shape(decode((data / "frames" / name).read_bytes()))
