"""The default model leans little on what another image of the same object would change."""

import numpy as np
import pytest

from gpurqa.classify.contract import FitOptions, TrainingSet
from gpurqa.classify.models import mlp, steadiness
from gpurqa.features import catalogue

COLUMNS = catalogue.columns(catalogue.DEFAULT)


@pytest.mark.parametrize(
    ("unsteady", "low", "high"),
    [("homogeneity", 0.5, 0.9), ("grey_p99", 0.998, 1.0)],
    ids=["a quarter turn changes it", "JPEG changes it"],
)
def test_of_two_columns_that_tell_the_class_the_steady_one_decides(unsteady, low, high):
    y = np.arange(200) % 2
    x = np.ones((len(y), len(COLUMNS)))
    x[:, COLUMNS.index("grey_p10")] = 0
    noise = np.random.default_rng(0).normal(0, 0.1, (2, len(y)))
    x[:, COLUMNS.index("profile_aspect")] = 0.5 + 0.2 * (y + 2 * noise[0])
    x[:, COLUMNS.index(unsteady)] = low + (high - low) * (y + noise[1])
    arrays = mlp.fit(TrainingSet(x, y, ("a", "b"), COLUMNS), FitOptions())
    x[:, COLUMNS.index(unsteady)] = low + (high - low) * (1 - y)
    assert (mlp.scores(arrays, x).argmax(axis=1) == y).mean() > 0.9


def test_unsteady_columns_count_fully_if_there_are_no_others():
    assert steadiness.unsteadiness(COLUMNS, 1)[COLUMNS.index("rr")] == 20
    assert not steadiness.unsteadiness(["rr", "det", "fourier_r1"], 1).any()
    assert steadiness.unsteadiness(catalogue.columns(catalogue.PAPER), 1).max() < 0.2


@pytest.mark.parametrize(
    ("faint", "strong", "expected"), [(1, 1, 0.1), (0.2, 0.8, 0.75), (-0.1, 0.5, 1), (0, 0, 1)]
)
def test_silhouettes_are_not_faint(faint, strong, expected):
    assert steadiness.faintness(("grey_p10", "grey_p90"), np.array([[faint, strong]])) == pytest.approx(
        expected
    )
