"""The models on CuPy arrays: on a GPU, or on a simulated one through tests/cuda/test_on_host.py."""

import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import gpurqa
from gpurqa._core import gpu
from gpurqa.classify.contract import FitOptions
from gpurqa.classify.models import lda, mlp
from tests.classify.helpers import as_rows, as_table, blobs

pytestmark = pytest.mark.skipif(gpu.unavailable() is not None, reason="runs on a GPU, real or simulated")


@pytest.mark.parametrize("name", ["lda", "shrunk-lda", "svm", "mlp"])
def test_the_device_predicts_as_the_host_does(name, monkeypatch):
    monkeypatch.setattr(mlp, "MIN_STEPS", 5)
    table = as_table(*blobs((15, 15, 15)))
    model = gpurqa.train(table, model=name, backend="numpy")
    device, host = (gpurqa.predict(model, table, backend=backend) for backend in ("cuda", "numpy"))
    assert_frame_equal(device, host, atol=1e-4)


def test_the_device_trains_networks_as_the_host_does(monkeypatch):
    monkeypatch.setattr(mlp, "MIN_STEPS", 5)
    x, y = blobs((15, 15, 15))
    device, host = (mlp.fit(as_rows(x, y), FitOptions(backend=backend)) for backend in ("cuda", "numpy"))
    assert_allclose(mlp.scores(device, x), mlp.scores(host, x), atol=0.02)


@pytest.mark.parametrize("sizes", [(20, 30), (15, 25, 20)])
def test_the_device_fits_the_lda_as_the_host_does(sizes, monkeypatch):
    table = as_table(*blobs(sizes))
    expected = gpurqa.train(table, model="lda", backend="numpy").loadings()
    accuracy = gpurqa.evaluate(table, model="lda", backend="numpy").accuracy
    fetched = []
    monkeypatch.setattr(lda, "to_host", lambda array: fetched.append(type(array)) or array.get())
    assert_allclose(
        gpurqa.train(table, model="lda", backend="cuda").loadings(), expected, rtol=1e-6, atol=1e-9
    )
    assert gpurqa.evaluate(table, model="lda", backend="cuda").accuracy == accuracy
    assert set(fetched) == {gpu.activate().ndarray}
