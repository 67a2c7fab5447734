import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from gpurqa import GpurqaError
from gpurqa.classify.contract import FitOptions, Learner
from gpurqa.classify.folds import held_out_scores, stratify
from gpurqa.classify.models import lda
from gpurqa.classify.models.numerics import softmax
from tests.classify.helpers import as_rows, blobs

X, Y = load_iris(return_X_y=True)
# What R prints for MASS::lda(Species ~ ., iris), with each root's largest loading made positive.
MASS_LOADINGS = [
    [-0.8293776, 0.02410215],
    [-1.5344731, 2.16452123],
    [2.2012117, -0.93192121],
    [2.8104603, 2.83918785],
]


def fit(x, y, **options):
    return lda.fit(as_rows(x, y), FitOptions(**options))


def test_iris_gives_the_results_of_mass():
    arrays = fit(X, Y)
    assert_allclose(arrays["loadings"], MASS_LOADINGS, atol=1e-7)
    assert_allclose(arrays["proportion_of_trace"], [0.9912, 0.0088], atol=5e-5)
    assert_allclose(lda.canonical_scores(arrays, X)[0], [-8.0617998, 0.3004206], atol=1e-6)
    scores = lda.scores(arrays, X)
    assert_array_equal(np.flatnonzero(scores.argmax(axis=1) != Y) + 1, [71, 84, 134])
    assert_allclose(softmax(scores)[70], [0, 0.2532282, 0.7467718], atol=1e-7)


def test_leaving_one_out_of_iris_makes_three_errors():
    rows = as_rows(X, Y)
    folds = stratify(Y, np.full(150, -1), "loo", 0)
    best = [held_out_scores(Learner("lda"), rows, ~test, test).argmax() for test in folds]
    assert np.count_nonzero(best != Y) == 3


def test_scales_collinearity_and_constants_change_no_score():
    scales = np.array([1e-8, 1, 1e8, 1e3])
    extras = [X[:, 0] - 1, X[:, 1] + 2 * X[:, 2], np.full(150, 0.1), np.zeros(150), 0.1 + Y / 3]
    awkward = np.column_stack([X * scales, *extras])
    arrays = fit(awkward, Y)
    assert_allclose(lda.scores(arrays, awkward), lda.scores(fit(X, Y), X), atol=1e-7)
    assert not arrays["loadings"][-3:].any()


def test_roots_have_unit_pooled_variance_with_more_columns_than_rows():
    x, y = blobs((9, 5, 1), width=30)
    arrays = fit(x, y)
    within = lda.canonical_scores(arrays, x) - arrays["centroids"][y]
    assert_allclose(within.T @ within / (15 - 3), np.eye(2), atol=1e-9)


def test_priors_are_the_proportions_unless_balanced():
    x, y = blobs((90, 10))
    assert_allclose(np.exp(fit(x, y)["log_priors"]), [0.9, 0.1])
    assert_allclose(np.exp(fit(x, y, balanced=True)["log_priors"]), [0.5, 0.5])


def test_classes_with_equal_means_have_no_roots():
    x, y = np.array([[-1.0], [1], [0], [-2], [2]]), np.array([0, 0, 0, 1, 1])
    arrays = fit(x, y)
    assert arrays["loadings"].shape == (1, 0)
    assert_allclose(softmax(lda.scores(arrays, x)), [[0.6, 0.4]] * 5)


def test_no_variation_within_classes_is_named():
    with pytest.raises(GpurqaError, match="no feature varies within"):
        fit(np.column_stack([Y * 0.1, Y * 0.7]), Y)


def test_importance_is_judged_on_each_side_of_a_root():
    loadings = np.array([[10, 1, 0.9, 0, -0.01, -0.025, -0.25], [1, 1, 0.01, 0, 0, 0, 0]]).T
    assert_array_equal(lda.important(loadings).T, [[1, 1, 0, 0, 0, 1, 1], [1, 1, 0, 0, 0, 0, 0]])


@pytest.mark.parametrize("balanced", [False, True])
def test_roots_are_those_of_scikit_learn(balanced):
    x, y = blobs((200, 50, 30, 12), width=20, gap=1.5)
    x = np.exp(x) @ np.random.default_rng(1).normal(size=(20, 20))
    priors = np.full(4, 0.25) if balanced else None
    expected = LinearDiscriminantAnalysis(priors=priors).fit(x, y)
    arrays = fit(x, y, balanced=balanced)
    # Its roots may have the other sign, and its variances have another divisor.
    ratios = lda.canonical_scores(arrays, x) / expected.transform(x)
    assert_allclose(abs(ratios), abs(ratios[0, 0]), rtol=1e-6)
    assert_allclose(arrays["proportion_of_trace"], expected.explained_variance_ratio_, rtol=1e-8)
