"""The models on CuPy arrays: on a GPU if there is one, and under the strict stand-in for CuPy."""

import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import gpurqa
from gpurqa._core import gpu
from gpurqa.classify import mlp
from gpurqa.classify.contract import Fitting
from tests.classify.helpers import as_rows, as_table, blobs
from tests.cuda import simulator

needs_cupy = pytest.mark.skipif(gpu.unavailable() is not None, reason="runs under the stand-in, or on a GPU")


@needs_cupy
@pytest.mark.parametrize("name", ["lda", "shrunk-lda", "svm", "mlp"])
def test_the_device_predicts_as_the_host_does(name, monkeypatch):
    monkeypatch.setattr(mlp, "LEAST_STEPS", 5)
    table = as_table(*blobs((15, 15, 15)))
    model = gpurqa.train(table, model=name, backend="numpy")
    device, host = (gpurqa.predict(model, table, backend=backend) for backend in ("cuda", "numpy"))
    assert_frame_equal(device, host, atol=1e-4)


@needs_cupy
def test_the_device_trains_networks_as_the_host_does(monkeypatch):
    monkeypatch.setattr(mlp, "LEAST_STEPS", 5)
    x, y = blobs((15, 15, 15))
    device, host = (mlp.fit(as_rows(x, y), Fitting(backend=backend)) for backend in ("cuda", "numpy"))
    assert_allclose(mlp.scores(device, x), mlp.scores(host, x), atol=0.02)


def test_under_the_stand_in():
    arguments = ["-m", "pytest", __file__, "-q", "-k", "the_device", "-p", "no:cacheprovider", "--tb=short"]
    done = simulator.python(*arguments, sanitize=False)
    assert "5 passed" in done.stdout, done.stdout + done.stderr
