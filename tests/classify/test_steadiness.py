"""The default model leans little on what another image of the same object would change."""

import numpy as np
import pytest

from gpurqa.classify.contract import FitOptions, TrainingSet
from gpurqa.classify.models import mlp
from gpurqa.features import catalogue, steadiness

COLUMNS = catalogue.columns(catalogue.DEFAULT)


@pytest.mark.parametrize(
    ("unsteady", "low", "high"),
    [("homogeneity", 0.5, 0.9), ("grey_p99", 0.998, 1.0)],
    ids=["a quarter turn changes it", "JPEG changes it"],
)
def test_of_two_columns_that_tell_the_class_the_steady_one_decides(unsteady, low, high):
    y = np.arange(200) % 2
    x = np.ones((len(y), len(COLUMNS)))
    noise = np.random.default_rng(0).normal(0, 0.1, (2, len(y)))
    x[:, COLUMNS.index("profile_aspect")] = 0.5 + 0.2 * (y + 2 * noise[0])
    x[:, COLUMNS.index(unsteady)] = low + (high - low) * (y + noise[1])
    arrays = mlp.fit(TrainingSet(x, y, ("a", "b"), COLUMNS), FitOptions())
    x[:, COLUMNS.index(unsteady)] = low + (high - low) * (1 - y)
    assert (mlp.scores(arrays, x).argmax(axis=1) == y).mean() > 0.9


def test_unsteady_columns_count_fully_if_there_are_no_others():
    assert steadiness.unsteadiness(COLUMNS)[COLUMNS.index("rr")] == 20
    assert not steadiness.unsteadiness(["rr", "det", "fourier_r1"]).any()
    assert steadiness.unsteadiness(catalogue.columns(catalogue.PAPER)).max() < 0.2
