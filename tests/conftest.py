import os
from pathlib import Path
from uuid import uuid4

import pytest

import gpurqa
from gpurqa._core import backends
from gpurqa.synthetic import write_shapes


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    """Keep the trials of `auto` out of the user's cache, and out of other tests."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "caches" / uuid4().hex))


@pytest.fixture(scope="session")
def data():
    """The folder of real images. Tests that ask for it skip where it is absent."""
    folder = Path(os.environ.get("GPURQA_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"no real data at {folder}; set GPURQA_DATA")
    return folder


@pytest.fixture(params=backends.BACKENDS)
def backend(request):
    """Each back end that runs here. Without a GPU, tests/cuda runs the `cuda` cases on the host."""
    if reason := backends.unavailable(request.param):
        pytest.skip(reason)
    return request.param


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """Twelve each of the five shapes, in class folders. Tests must leave them as they are."""
    folder = tmp_path_factory.mktemp("shapes")
    write_shapes(folder, per_class=12)
    return folder


@pytest.fixture(scope="session")
def shapes_table(shapes):
    return gpurqa.extract(shapes, features="paper")
