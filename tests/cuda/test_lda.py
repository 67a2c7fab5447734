"""scikit-learn's LDA on CuPy arrays: on a GPU, or under the stand-in from `test_on_host.py`."""

import pytest
from numpy.testing import assert_allclose

import gpurqa
from gpurqa._core import gpu
from gpurqa.classify import lda
from tests.classify.helpers import as_table, blobs

pytestmark = pytest.mark.skipif(gpu.unavailable() is not None, reason="runs under the stand-in, or on a GPU")


@pytest.mark.parametrize("sizes", [(20, 30), (15, 25, 20)])
def test_auto_fits_on_the_device_as_the_host_does(sizes, monkeypatch):
    table = as_table(*blobs(sizes))
    expected = gpurqa.train(table, model="lda", backend="numpy").loadings()
    accuracy = gpurqa.evaluate(table, model="lda", backend="numpy").accuracy
    solve = lda._solve

    def on_device(x, y, priors):
        assert isinstance(x, gpu.activate().ndarray)
        return solve(x, y, priors)

    monkeypatch.setattr(lda, "_solve", on_device)
    assert_allclose(gpurqa.train(table, model="lda").loadings(), expected, rtol=1e-6, atol=1e-9)
    assert gpurqa.evaluate(table, model="lda").accuracy == accuracy
