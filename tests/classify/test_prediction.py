import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from typer.testing import CliRunner

import gpurqa
from gpurqa import GpurqaError
from gpurqa.classify.model import _to_bytes
from gpurqa.cli import app
from gpurqa.table.schema import LEADING
from tests.classify.helpers import as_table, blobs

VERDICTS = ["predicted", "confidence", "unsure", "novel", "novelty", "probabilities"]


@pytest.fixture(scope="module")
def model(measured):
    return gpurqa.train(measured, model="shrunk-lda")


@pytest.mark.parametrize("name", ["lda", "shrunk-lda", "svm", "mlp"])
def test_confidence_is_calibrated_on_fresh_objects(name):
    def draw(each, seed):
        # Heavy tails, which LDA's own posterior takes no account of.
        x, y = blobs((each,) * 4, gap=0, seed=seed)
        tails = np.random.default_rng(seed + 10).lognormal(0, 0.6, (len(y), 1))
        return as_table(x * tails + 2 * np.eye(8)[y], y)

    found = gpurqa.predict(gpurqa.train(draw(400, 0), model=name), draw(2500, 1))
    found["right"] = found["predicted"] == found["label"]
    bins = found.groupby(pd.qcut(found["confidence"], 8))[["confidence", "right"]].mean()
    assert (bins["confidence"] - bins["right"]).abs().mean() < 0.04
    assert bins["right"].iloc[-1] > bins["right"].iloc[0] + 0.3
    assert (found["unsure"] == (found["confidence"] < 0.7)).all()


def test_an_object_between_two_classes_is_unsure_although_training_had_no_errors():
    model = gpurqa.train(as_table(*blobs((100, 100), gap=12)), model="lda")
    between, typical = model.classify(np.array([model.arrays["centre"], 12 * np.eye(8)[0]])).confidence
    assert between < 0.7 < 0.95 < typical < 1


def test_an_unknown_class_is_novel_and_known_ones_seldom_are():
    model = gpurqa.train(as_table(*blobs((300,) * 3, gap=7)), model="lda")
    novel = (
        gpurqa.predict(model, as_table(*blobs((1000,) * 6, gap=7, seed=1))).groupby("label")["novel"].mean()
    )
    assert 0 < novel[["c0", "c1", "c2"]].mean() < 0.03
    assert novel[["c3", "c4", "c5"]].min() > 0.9


@pytest.mark.parametrize("counts", [(1000, 20), (500, 500, 500, 15)])
def test_a_known_class_is_not_novel_for_being_scarce(counts):
    """`skip_novel` would take it out of the abundances."""
    model = gpurqa.train(as_table(*blobs(counts, gap=7)))
    x, y = blobs((300,) * len(counts), gap=7, seed=1)
    assert model.assess(x[y == y.max()]).novel.mean() < 0.15


@pytest.mark.parametrize("kind", ["lda", "mlp"])
def test_novelty_says_how_rare_an_object_would_be_among_the_known(kind):
    model = gpurqa.train(as_table(*blobs((700,) * 4, gap=4)), model=kind)
    found = gpurqa.predict(model, as_table(*blobs((1000,) * 4, gap=4, seed=1)))
    assert 0.07 < (found["novelty"] > 1).mean() < 0.16
    assert 0.005 < (found["novelty"] > 2).mean() < 0.02
    assert found["novelty"][found["novel"]].min() >= found["novelty"][~found["novel"]].max()


def test_an_unknown_class_that_lies_among_the_known_ones_has_more_novelty():
    """It is as near to them as they are to each other, so no distance gives it away."""
    x, y = blobs((400,) * 4, gap=4)
    model = gpurqa.train(as_table(x, y), model="lda")
    known = blobs((200,) * 4, gap=4, seed=1)[0]
    between = np.random.default_rng(2).normal(x.mean(axis=0), 0.5, (200, x.shape[1]))
    assert np.median(model.assess(between).novelty) > np.quantile(model.assess(known).novelty, 0.9)


def test_images_are_measured_with_the_models_settings(model, images, measured):
    found = gpurqa.predict(model, images, pixel_size=10.0)
    assert list(found) == [*LEADING.names, *VERDICTS]
    assert_frame_equal(found, gpurqa.predict(model, measured))
    assert_frame_equal(found[LEADING.names], measured[LEADING.names])
    assert found["predicted"][:-1].tolist() == measured["label"][:-1].tolist()
    assert found["status"].iloc[-1] == "unreadable"
    assert found[VERDICTS].iloc[-1].isna().all()


def test_rows_without_features_keep_their_place(model, measured):
    holed = measured.assign(rr=measured["rr"].where(measured.index != 3))
    found = gpurqa.predict(model, holed)
    assert found["predicted"].isna().tolist() == [row in (3, 24) for row in range(25)]
    assert found["status"][3] == "missing"
    assert gpurqa.predict(model, measured[-1:])["predicted"].isna().tolist() == [True]


def test_what_is_known_to_differ_is_refused(model, images, measured):
    old = replace(model, record=replace(model.record, measurement_version=0))
    for which, data, options, message in [
        (model, gpurqa.extract(images, features="paper"), {}, "eps=3.0, not 2.0"),
        (model, measured.drop(columns="rr"), {}, "such as 'rr'"),
        (model, measured.assign(pixel_size_um=20.0), {}, "10 µm, and these objects have 20"),
        (model, images, {"pixel_size": 5.0}, "10 µm, and these objects have 5"),
        (model, measured, {"pixel_size": 10.0}, "too late for `pixel_size="),
        (model, images, {"masks": images}, "without masks"),
        (model, images, {"unsure_below": 70}, "unsure_below=70"),
        (old, images, {}, "measurement version=0"),
        (old, measured, {}, "measurement version"),
        (replace(model, record=None), images, {}, "did not record"),
    ]:
        with pytest.raises(GpurqaError, match=message):
            gpurqa.predict(which, data, **options)


def test_a_table_may_have_more_sets_than_the_model(measured, images):
    model = gpurqa.train(measured, features="standard", model="lda")
    assert model.record.settings.features == ("standard",)
    assert_frame_equal(gpurqa.predict(model, measured)[VERDICTS], gpurqa.predict(model, images)[VERDICTS])


def test_a_run_resumes_but_not_with_another_model(model, images, measured, tmp_path):
    output = tmp_path / "classes.parquet"
    first = gpurqa.predict(model, images, output)
    model.save(tmp_path / "model")
    assert gpurqa.predict_to(tmp_path / "model", images, output).reused == 25
    assert_frame_equal(pd.read_parquet(output), first)
    with pytest.raises(GpurqaError, match="was made with model="):
        gpurqa.predict(gpurqa.train(measured, model="lda"), images, output)


def test_training_on_a_source_equals_extract_then_train(images, tmp_path):
    gpurqa.extract_to(images, tmp_path / "table.parquet")
    done = CliRunner().invoke(app, ["train", str(images), "-o", str(tmp_path / "model")])
    assert "mlp, trained on 24 objects in 2 classes" in done.stdout
    assert (tmp_path / "model").read_bytes() == _to_bytes(gpurqa.train(tmp_path / "table.parquet"))


def test_the_command_predicts_without_scikit_learn(model, images, tmp_path):
    model.save(tmp_path / "model")
    script = "import sys; sys.modules['sklearn'] = None; from gpurqa.cli import main; main()"
    arguments = ["predict", tmp_path / "model", images, "-o", tmp_path / "classes.csv"]
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert pd.read_csv(tmp_path / "classes.csv")["predicted"].value_counts().to_dict() == {
        "bar": 12,
        "disc": 12,
    }


def test_a_table_with_no_record_is_not_given_one(tmp_path):
    table = as_table(*blobs())
    summary = gpurqa.predict_to(gpurqa.train(table, model="lda"), table, tmp_path / "classes.parquet")
    assert (summary.rows, summary.table.settings) == (180, None)


def test_a_model_trained_on_images_carries_their_pixel_size(images, measured, tmp_path):
    options = ["--model", "lda", "--features", "standard", "--pixel-size", "2.5"]
    CliRunner().invoke(app, ["train", str(images), "-o", str(tmp_path / "model"), *options])
    with pytest.raises(GpurqaError, match=r"trained at a pixel size of 2\.5"):
        gpurqa.predict(tmp_path / "model", images, pixel_size=5)
    with pytest.raises(GpurqaError, match="too late for `pixel_size="):
        gpurqa.train(measured, pixel_size=2.5)


def test_a_table_and_a_model_are_not_taken_for_each_other(model, measured, tmp_path):
    model.save(tmp_path / "model")
    with pytest.raises(GpurqaError, match="is a model, where a table"):
        gpurqa.evaluate(tmp_path / "model")
    measured.to_parquet(table := tmp_path / "table.parquet")
    with pytest.raises(GpurqaError, match="choose another output"):
        gpurqa.train(table, table, overwrite=True)
    assert len(pd.read_parquet(table)) == len(measured)


def test_features_that_never_varied_in_training_make_an_object_novel():
    x, y = blobs((50,) * 3)
    model = gpurqa.train(as_table(np.column_stack([x[:, :-3], np.zeros((len(x), 3))]), y), model="lda")
    assert model.classify(x).novel.all()
