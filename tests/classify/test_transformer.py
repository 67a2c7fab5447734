import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import gpurqa
from gpurqa import GpurqaError


def test_files_and_arrays_give_the_rows_of_extract_in_the_order_given(images, measured):
    extractor = clone(gpurqa.FeatureExtractor("paper", eps=2.0))
    order = [20, 3, 20, 11]
    files = [images / measured["id"][row] for row in order]
    expected = measured.loc[order, extractor.get_feature_names_out()]
    assert_array_equal(extractor.fit_transform(files), expected)
    assert_array_equal(extractor.transform([cv2.imread(str(file), 0) for file in files]), expected)
    assert list(extractor.set_output(transform="pandas").transform(files)) == list(expected)


def test_it_can_be_searched_over_in_a_pipeline(images, measured):
    files, labels = [str(images / name) for name in measured["id"][:-1]], measured["label"][:-1]
    pipeline = make_pipeline(gpurqa.FeatureExtractor("standard"), LinearDiscriminantAnalysis())
    grid = {"featureextractor__features": ["standard", "rqa"], "featureextractor__eps": np.array([2.0, 3.0])}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(files, labels)
    assert search.best_score_ == 1
    assert search.predict(files[:1]).tolist() == ["bar"]


def test_a_bad_image_is_an_error_or_a_row_of_nan(images):
    given = [images / "bar" / "00.png", images / "disc" / "zz.png", np.zeros((9, 9))]
    with pytest.raises(GpurqaError, match=r"zz\.png cannot be measured"):
        gpurqa.FeatureExtractor("standard").transform(given)
    with pytest.raises(GpurqaError, match=r"image 1 cannot be measured \(blank\)"):
        gpurqa.FeatureExtractor("standard").transform(given[::2])
    rows = gpurqa.FeatureExtractor("standard", errors="nan").transform(given)
    assert np.isnan(rows).all(axis=1).tolist() == [False, True, True]


def test_a_fixed_recurrence_rate_is_as_for_extract(images):
    file = images / "bar" / "00.png"
    extractor = gpurqa.FeatureExtractor("rqa", rate=0.1)
    expected = gpurqa.extract(file, features="rqa", rate=0.1)[extractor.get_feature_names_out()]
    np.testing.assert_array_equal(extractor.transform([file]), expected)
