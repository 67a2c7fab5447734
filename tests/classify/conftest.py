import pytest

import gpurqa
from tests.classify.helpers import draw_classes


@pytest.fixture(autouse=True)
def short_training(monkeypatch):
    monkeypatch.setattr("gpurqa.classify.models.mlp.MIN_STEPS", 300)


@pytest.fixture(scope="package")
def images(tmp_path_factory):
    """Discs and bars in class folders, and one file that is no image."""
    folder = tmp_path_factory.mktemp("images")
    draw_classes(folder)
    (folder / "disc" / "zz.png").write_bytes(b"not an image")
    return folder


@pytest.fixture(scope="package")
def measured(images):
    """Their table, at settings that are not the defaults."""
    return gpurqa.extract(images, features="paper", eps=2.0, pixel_size=10.0)
