import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpurqa
from gpurqa import GpurqaError
from gpurqa.classify.model import _to_bytes
from tests.classify.helpers import as_table, blobs

X, Y = blobs()


@pytest.fixture(scope="module")
def model():
    return gpurqa.train(as_table(X, Y), model="lda")


def altered(model, path, header=None, members=None):
    with zipfile.ZipFile(io.BytesIO(_to_bytes(model))) as old, zipfile.ZipFile(path, "w") as new:
        new.writestr("model.json", json.dumps(json.loads(old.read("model.json")) | (header or {})))
        for name in old.namelist()[1:]:
            with new.open(name, "w") as member:
                np.save(member, (members or {}).get(name, np.load(old.open(name))))
    return path


@pytest.mark.parametrize("name", ["lda", "shrunk-lda", "svm", "mlp"])
def test_a_stored_model_predicts_the_same(name, tmp_path, monkeypatch):
    monkeypatch.setattr("gpurqa.classify.models.mlp.MIN_STEPS", 10)
    trained = gpurqa.train(as_table(X, Y), tmp_path / "new" / "model", model=name)
    loaded = gpurqa.load_model(tmp_path / "new" / "model")
    assert_array_equal(loaded.classify(X), trained.classify(X))
    assert loaded.digest == trained.digest
    assert [len(part) for part in loaded.classify(X[:0])] == [0, 0, 0]


def test_a_file_is_never_overwritten_unasked(model, tmp_path):
    earlier = _to_bytes(model)[:100]
    (path := tmp_path / "model").write_bytes(earlier)
    with pytest.raises(GpurqaError, match="exists"):
        gpurqa.train("not even looked at", path)
    assert path.read_bytes() == earlier
    model.save(path, overwrite=True)
    assert gpurqa.load_model(path).classes == model.classes
    assert list(tmp_path.iterdir()) == [path]


def test_damage_is_refused_or_harmless(model, tmp_path):
    whole, path = _to_bytes(model), tmp_path / "model"
    refused = 0
    for place in np.random.default_rng(0).integers(len(whole), size=150):
        for damaged in (whole[:place], whole[:place] + bytes([whole[place] ^ 0x11]) + whole[place + 1 :]):
            path.write_bytes(damaged)
            try:
                assert _to_bytes(gpurqa.load_model(path)) == whole
            except GpurqaError as error:
                refused += str(path) in str(error)
    assert refused > 200


@pytest.mark.parametrize(
    ("header", "members", "message"),
    [
        ({"format_version": 2}, {}, "upgrade gpurqa"),
        ({"model": "future"}, {}, "upgrade gpurqa"),
        ({"classes": ["a", "b"]}, {}, "do not match its classes"),
        ({"classes": ["a", "a", 3]}, {}, "distinct names"),
        ({"columns": ["area", "hu1"]}, {}, "damaged"),
        ({}, {"arrays/centre.npy": np.full(8, np.nan)}, "finite numbers"),
        ({}, {"arrays/centre.npy": np.array([{}])}, "allow_pickle=False"),
    ],
)
def test_unsound_contents_are_named(model, tmp_path, header, members, message):
    with pytest.raises(GpurqaError, match=message):
        gpurqa.load_model(altered(model, tmp_path / "model", header, members))


@pytest.mark.parametrize("name", ["lda", "shrunk-lda", "svm", "mlp", "staged"])
def test_files_of_format_1_keep_their_predictions(name):
    stored = Path(__file__).with_name("stored")
    expected = json.loads((stored / "format-1.json").read_text())
    model = gpurqa.load_model(stored / f"format-1-{name}.model")
    assert_allclose(model.classify(np.array(expected["x"])), expected[name], atol=1e-4)
