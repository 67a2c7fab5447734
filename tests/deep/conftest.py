import os

import pytest

from gpurqa._core.errors import GpurqaError
from gpurqa.features.deep.weights import load_weights


@pytest.fixture(scope="session")
def weights():
    """The real weights. Without the extra or the network, only `make test-deep` fails."""
    try:
        return load_weights()
    except GpurqaError as error:
        if os.environ.get("DEEP_REQUIRED"):
            raise
        pytest.skip(str(error))


@pytest.fixture
def real_weights(weights, monkeypatch):
    """The same, from their folder, since each test has an empty cache of its own."""
    monkeypatch.setenv("GPURQA_WEIGHTS", str(weights.path.parent))
    return weights
