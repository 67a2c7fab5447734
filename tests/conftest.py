import os
from pathlib import Path

import pytest

from gpurqa._core import backends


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
