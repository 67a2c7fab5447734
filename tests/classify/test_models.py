import sys
from functools import partial
from types import ModuleType

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import skew
from sklearn.svm import SVC

from gpurqa import GpurqaError
from gpurqa.classify.contract import FitOptions, method
from gpurqa.classify.models import mlp, svm, transform
from gpurqa.classify.models.numerics import softmax
from tests.classify.helpers import as_rows, blobs

NAMES = ["lda", "shrunk-lda", "svm", "mlp"]


def trained(name, x, y, **options):
    arrays = method(name).fit(as_rows(x, y), FitOptions(**options))
    assert all(np.isfinite(array).all() for array in arrays.values())
    return partial(method(name).scores, arrays)


@pytest.mark.parametrize("name", NAMES)
def test_awkward_columns_and_a_lone_member_are_learned(name):
    def awkward(x):
        return np.column_stack([x * np.logspace(-8, 8, 8), x[:, 0] + 1e6, np.full(len(x), 0.1)])

    x, y = blobs((60, 60, 60, 1), gap=4)
    fresh, truth = blobs(gap=4, seed=1)
    scores = trained(name, awkward(x), y)
    assert np.mean(scores(awkward(fresh)).argmax(axis=1) == truth) > 0.95
    assert np.isfinite(scores(awkward(fresh) * 1e100)).all()


@pytest.mark.parametrize("name", ["svm", "mlp"])
def test_curved_boundaries_are_learned(name):
    x = np.random.default_rng(0).normal(size=(900, 3))
    y = (x[:, 0] * x[:, 1] > 0).astype(np.intp)
    assert np.mean(trained(name, x[:600], y[:600])(x[600:]).argmax(axis=1) == y[600:]) > 0.9


@pytest.mark.parametrize("name", NAMES)
def test_balanced_priors_find_more_of_a_rare_class(name):
    x, y = blobs((600, 30), width=2, gap=1.2)
    rare, _ = blobs((0, 500), width=2, gap=1.2, seed=1)
    plain, balanced = (trained(name, x, y, balanced=b)(rare).argmax(axis=1).mean() for b in (False, True))
    assert balanced > plain + 0.2


def test_the_transform_undoes_skew_and_is_monotone_and_bounded_everywhere():
    normal = np.random.default_rng(0).normal(size=2000)
    x = np.column_stack([np.exp(normal) * 1e8, -np.exp(normal), 1e9 + normal, normal > 2.8, normal * 0 + 0.1])
    arrays = transform.fit(x, np.arange(2000) % 2)
    z = transform.apply(arrays, x)
    assert np.abs(skew(z[:, :3])).max() < 0.3
    assert_allclose(z[:, :3].std(axis=0), 1, atol=0.01)
    assert z[:, 3].std() > 0
    assert not z[:, 4].any()
    wild = np.sort(np.concatenate([x, np.outer([-1e200, -1e20, 1e20, 1e200], np.ones(5))]), axis=0)
    z = transform.apply(arrays, wild)
    assert np.diff(z, axis=0).min() > -1e-4
    assert np.abs(z).max() <= transform.LIMIT


def test_svm_margins_equal_those_of_scikit_learn():
    x, y = blobs((40, 30, 20, 10), gap=2)
    arrays = svm.fit(as_rows(x, y), FitOptions())
    points = transform.apply(arrays, x) @ arrays["metric"]
    expected = (
        SVC(C=svm.COST, gamma=1.0, decision_function_shape="ovo").fit(points, y).decision_function(points)
    )
    assert_allclose(svm.margins(arrays, x)[:, *np.triu_indices(4, 1)], expected, atol=5e-3)


def test_svm_asks_cuml_for_pairs_on_cuda(monkeypatch):
    calls = []

    def estimator(*, C, kernel, gamma, output_type):
        calls.append(output_type)
        return SVC(C=C, kernel=kernel, gamma=gamma)

    cuml = ModuleType("cuml")
    cuml.svm = ModuleType("cuml.svm")
    cuml.svm.SVC = estimator
    monkeypatch.setitem(sys.modules, "cuml", cuml)
    monkeypatch.setitem(sys.modules, "cuml.svm", cuml.svm)
    monkeypatch.setattr(svm, "_library", svm._library.__wrapped__)
    x, y = blobs()
    assert_array_equal(trained("svm", x, y, backend="cuda")(x), trained("svm", x, y)(x))
    assert calls == ["numpy"] * 3


def test_svm_refuses_too_many_rows():
    with pytest.raises(GpurqaError, match="at most 50,000 objects"):
        svm.fit(as_rows(*blobs((50_000, 1))), FitOptions())


def test_mlp_depends_on_the_seed_and_not_on_the_cores(monkeypatch):
    monkeypatch.setattr(mlp, "MIN_STEPS", 20)
    x, y = blobs()
    results = []
    for cores, seed in [(1, 0), (3, 0), (3, 1)]:
        monkeypatch.setattr(mlp, "usable_threads", lambda cores=cores: cores)
        results.append(trained("mlp", x, y, seed=seed)(x))
    assert_array_equal(results[0], results[1])
    assert not np.array_equal(results[0], results[2])


def test_mlp_steps_are_bounded_and_reach_a_rare_class():
    y = np.repeat([0, 1], [1_000_000, 3])
    batches = mlp._batches(y, np.array([0.999, 0.001]), np.random.default_rng(0))
    assert batches.shape == (mlp.MAX_STEPS, mlp.MAX_BATCH)
    assert len(np.unique(batches)) == len(y)


def test_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    layers = [(rng.normal(0, 0.5, shape), rng.normal(size=shape[1])) for shape in [(4, 5), (5, 6), (6, 3)]]
    x, targets = rng.normal(size=(7, 4)), rng.dirichlet(np.ones(3), 7)

    def loss():
        return -(targets * np.log(softmax(mlp.forward(layers, x)))).sum() / 7

    found = mlp.gradients(layers, x, targets, [np.ones((7, 5)), np.ones((7, 6))])
    for layer, gradients in zip(layers, found, strict=True):
        for values, gradient in zip(layer, gradients, strict=True):
            for place in np.ndindex(values.shape):
                before = loss()
                values[place] += 1e-7
                assert (loss() - before) / 1e-7 == pytest.approx(gradient[place], abs=1e-4)
