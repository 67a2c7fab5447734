import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpurqa import GpurqaError
from gpurqa.classify.folds import stratify

Y = np.repeat([0, 1, 2], [100, 50, 10])
NONE = np.full(160, -1)


def test_folds_are_stratified_and_seeded():
    folds = stratify(Y, NONE, 5, 0)
    assert not folds.grouped
    assert [np.bincount(Y[test]).tolist() for test in folds] == [[20, 10, 2]] * 5
    assert_array_equal(folds.fold, stratify(Y, NONE, 5, 0).fold)
    assert not np.array_equal(folds.fold, stratify(Y, NONE, 5, 1).fold)


def test_samples_stay_whole_when_there_are_enough():
    samples = np.arange(160) % 10
    folds = stratify(Y, samples, 5, 0)
    assert folds.grouped
    assert len(set(zip(samples, folds.fold, strict=True))) == 10
    assert len(list(folds)) == 5
    assert not np.array_equal(folds.fold, stratify(Y, samples, 5, 1).fold)
    assert not stratify(Y, samples % 4, 5, 0).grouped


def test_a_class_in_one_sample_is_split_and_named():
    folds = stratify(Y, np.where(Y == 2, 3, np.arange(160) % 10), 5, 0)
    assert (folds.grouped, folds.split_classes) == (True, (2,))
    assert len(set(folds.fold[Y == 2])) == 5
    assert not stratify(Y, Y, 2, 0).grouped


@pytest.mark.parametrize("seed", range(20))
def test_every_class_can_be_learned_in_every_fold(seed):
    rng = np.random.default_rng(seed)
    y = np.repeat(np.arange(8), [300, 100, 30, 5, 3, 2, 2, 2])
    samples = rng.choice(12, len(y), p=rng.dirichlet(np.ones(12)))
    for test in stratify(y, samples, 5, seed):
        assert len(set(y[~test])) == 8


@pytest.mark.parametrize(("size", "folds"), [(10, 1), (10, 11), (10, "many"), (6000, "loo")])
def test_impossible_folds_are_named(size, folds):
    with pytest.raises(GpurqaError, match=f"folds={folds!r}"):
        stratify(np.arange(size) % 2, np.full(size, -1), folds, 0)
