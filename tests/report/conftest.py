import pytest

import gpurqa
from gpurqa.synthetic.shapes import write_shapes


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """Twelve each of the five shapes, in class folders. Tests must leave them as they are."""
    folder = tmp_path_factory.mktemp("shapes")
    write_shapes(folder, per_class=12)
    return folder


@pytest.fixture(scope="session")
def shapes_table(shapes):
    return gpurqa.extract(shapes, features="paper")
