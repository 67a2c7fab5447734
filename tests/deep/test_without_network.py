"""What the set `deep` does before it needs PyTorch. These run without the extra too."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpurqa
from gpurqa.features import catalogue, portraits
from gpurqa.features.deep import weights
from gpurqa.outline import find_shape
from gpurqa.review.session import Session
from gpurqa.table import Provenance, Settings

DEEP = list(catalogue.columns(["deep"]))


def comet(background=230, body=90):
    y, x = np.mgrid[:120, :150]
    is_body = (np.hypot(x - 50, y - 60) < 22) | ((abs(y - 52 - (x - 50) / 5) < 4) & (x > 50) & (x < 125))
    return np.where(is_body[..., None], body, background).astype(np.uint8).squeeze()


def as_if_measured(table, digest):
    values = np.random.default_rng(0).normal(size=(len(table), len(DEEP)))
    settings = Provenance(Settings(("deep",), weights=digest)).to_text()
    rows = pd.concat([table.assign(settings=settings), pd.DataFrame(values, table.index, DEEP)], axis=1)
    rows.attrs = {}
    return rows


def test_no_group_has_it():
    assert not [group for group in catalogue.GROUPS if "deep" in catalogue.resolve(group)]
    assert catalogue.resolve("deep, default") == (*catalogue.DEFAULT, "deep")


def test_a_missing_extra_is_named_before_any_output_is_made(shapes, tmp_path, monkeypatch):
    monkeypatch.setattr(weights, "is_installed", lambda: False)
    with pytest.raises(gpurqa.GpurqaError, match="install gpurqa with its extra `deep`"):
        gpurqa.extract(shapes, features="default,deep", output=tmp_path / "out.parquet")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["", "pytorch_model.bin", "absent"])
def test_only_safetensors_are_read(name, tmp_path, monkeypatch):
    (tmp_path / "pytorch_model.bin").write_bytes(b"a pickle")
    monkeypatch.setattr(weights, "is_installed", lambda: True)
    monkeypatch.setenv("GPURQA_WEIGHTS", str(tmp_path / name))
    with pytest.raises(gpurqa.GpurqaError, match=r"must name a folder that holds model\.safetensors"):
        weights.load_weights()


def test_a_table_is_trained_on_and_predicted_with_no_network_and_only_under_one_hash(shapes_table, tmp_path):
    table, other = (as_if_measured(shapes_table, digest) for digest in ("aaaa", "bbbb"))
    gpurqa.train(table, tmp_path / "model", model="shrunk-lda")
    model = gpurqa.load_model(tmp_path / "model")
    assert model.features == (*catalogue.PAPER, "deep") and model.record.settings.weights == "aaaa"
    assert (gpurqa.predict(model, table)["predicted"] == table["label"]).mean() > 0.9
    with pytest.raises(gpurqa.GpurqaError, match="weights='bbbb', not 'aaaa'"):
        gpurqa.predict(model, other)
    for mixed in ([table, other], pd.concat([table, other]), [shapes_table, table, other]):
        with pytest.raises(gpurqa.GpurqaError, match="not all measured alike: some have weights="):
            gpurqa.train(mixed)


def test_a_model_without_it_takes_a_table_with_any_weights(shapes_table):
    model = gpurqa.train(as_if_measured(shapes_table, "aaaa"), features="paper", model="shrunk-lda")
    assert model.record.settings.weights is None
    assert gpurqa.predict(model, as_if_measured(shapes_table, "bbbb"))["predicted"].notna().all()


def test_a_table_with_no_other_features_is_reviewed_with_no_network(shapes_table, tmp_path):
    table = as_if_measured(shapes_table, "aaaa").drop(columns=list(catalogue.columns(catalogue.PAPER)))
    model = gpurqa.train(table, model="shrunk-lda")
    with Session(gpurqa.open_table(table), tmp_path / "labels.csv", model, None, False) as session:
        session.prepare()
        assert list(session.state.novelty) == list(gpurqa.predict(model, table)["novelty"])


def test_a_cutout_has_neither_the_background_nor_the_lamp():
    expected = portraits.cutout_of(find_shape(comet()))
    for image in (comet(150, 60), comet(10, 200)):
        found = portraits.cutout_of(find_shape(image))
        assert_allclose(found.planes, expected.planes, atol=1e-5)
        assert_allclose(found.frame, expected.frame, atol=0.01)


def test_a_cutout_keeps_the_objects_hue_and_not_the_waters():
    red, green, blue = portraits.cutout_of(find_shape(comet((10, 20, 40), (210, 120, 40)))).planes
    assert red[0, 0] == green[0, 0] == blue[0, 0] == 0
    is_body = green > 0.1
    assert_allclose((red - green)[is_body], (green - blue)[is_body], atol=1e-4)
    assert (red - green)[is_body].min() > 0.3
