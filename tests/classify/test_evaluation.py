import itertools
import json

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, precision_score

import gpurqa
from gpurqa import GpurqaError
from tests.classify.helpers import STANDARD, as_table, blobs, command


def evaluate(table, **options):
    return gpurqa.evaluate(table, **{"model": "lda"} | options)


def test_figures_follow_from_the_out_of_fold_predictions():
    table = as_table(*blobs((100, 40, 12), gap=1.5))
    result = evaluate(table, repeats=2)
    found = result.predictions
    assert found["id"].tolist() == table["id"].tolist() * 2
    assert found["label"].tolist() == table["label"].tolist() * 2
    truth, predicted = found["label"].astype(str), found["predicted"].astype(str)
    assert result.accuracy == np.trace(result.confusion) / 304 == np.mean(truth == predicted)
    assert result.balanced_accuracy == pytest.approx(balanced_accuracy_score(truth, predicted))
    assert result.per_class["precision"].tolist() == pytest.approx(
        precision_score(truth, predicted, average=None)
    )
    assert len(result.fold_accuracies) == 10
    assert result.accuracy_interval[0] < result.accuracy < result.accuracy_interval[1]
    model = result.model
    assert model.loadings().shape == model.important_features().shape == (8, 2)
    assert model.canonical_scores(table).shape == (152, 2)
    assert model.proportion_of_trace().sum() == pytest.approx(1)


@pytest.mark.parametrize("model", ["lda", "shrunk-lda", "svm"])
def test_noise_scores_chance_although_the_training_set_is_fitted(model):
    x, y = blobs((60, 60), width=70, gap=0)
    table = as_table(x[:, :8], y).assign(**{f"n{k}": x[:, k] for k in range(70)})
    result = evaluate(table, model=model, columns=[f"n{k}" for k in range(70)])
    assert result.accuracy < 0.65 < 0.75 < result.training_accuracy


def test_near_duplicates_within_a_sample_do_not_leak():
    rng = np.random.default_rng(0)
    sample = np.repeat(np.arange(60), 5)
    table = as_table(rng.normal(size=(60, 8))[sample] + rng.normal(0, 0.01, (300, 8)), sample % 2)
    leaky, grouped = (evaluate(t, model="svm") for t in (table, table.assign(sample=sample.astype(str))))
    assert (leaky.grouped, grouped.grouped) == (False, True)
    assert grouped.accuracy < 0.7 < 0.95 < leaky.accuracy


def test_metadata_is_never_a_feature():
    x, y = blobs()
    table = as_table(x, y, depth_m=y * 1.0, esd_um=y * 1.0, station=y)
    assert evaluate(table).model.columns == tuple(STANDARD)
    with pytest.raises(GpurqaError, match="'depth_m'; metadata is never"):
        evaluate(table, columns=["area", "depth_m"])


def test_unusable_rows_are_counted_and_a_lone_member_is_kept(caplog):
    table = as_table(*blobs((30, 30, 1)))
    table.loc[0, "label"], table.loc[1, "label"], table.loc[2, "status"] = None, " ", "blank"
    table.loc[3, "area"] = np.inf
    result = evaluate(table, folds="loo")
    assert result.to_json()["left_out"] == {"not ok": 1, "unlabelled": 2, "missing values": 1}
    assert result.predictions["id"].tolist() == table["id"][4:].tolist()
    assert result.per_class.loc["c2"].tolist() == [1, 0, 0, 0]
    assert result.accuracy_sd is None
    assert "one object" in caplog.text


@pytest.mark.parametrize("function", [gpurqa.evaluate, gpurqa.train])
@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t[:0], {}, "has no rows"),
        (lambda t: t[:60], {}, "only the class 'c0'"),
        (lambda t: t[:61], {}, "only one object of 'c1'"),
        (lambda t: t.assign(label=None), {}, "no object .* has a label"),
        (lambda t: t.drop(columns="label"), {}, "no object .* has a label"),
        (lambda t: t.assign(status="blank"), {}, "has status ok"),
        (lambda t: t.assign(**dict.fromkeys(STANDARD, 0.1)), {}, "every feature is constant"),
        (lambda t: t.drop(columns="hu1"), {}, "no numeric column 'hu1'"),
        (lambda t: t, {"features": "paper"}, "lacks the feature sets rqa, esq"),
        (lambda t: t, {"model": "forest"}, "model='forest' is unknown"),
        (lambda t: t, {"seed": -1}, "seed=-1"),
    ],
)
def test_faults_are_named(function, change, options, message):
    with pytest.raises(GpurqaError, match=message):
        function(change(as_table(*blobs())), **options)


@pytest.mark.parametrize("model", ["lda", "shrunk-lda", "svm"])
def test_two_objects_of_two_classes_are_enough_to_train(model):
    assert gpurqa.train(as_table(*blobs((2, 2))), model=model).counts == (2, 2)


def test_labels_and_classes_are_joined_to_a_table_as_to_a_source(images, measured, tmp_path):
    labels, classes = tmp_path / "labels.csv", tmp_path / "classes.csv"
    names = [f"{name[:3]}{int(name[-5]) % 2}" for name in measured["id"][:-1]]
    labels.write_text(
        "id,class\n" + "".join(f"{a},{b}\n" for a, b in zip(measured["id"], names, strict=False))
    )
    classes.write_text("from,to\nbar0,long\nbar1,long\n")
    for data in (images, measured.drop(columns="label")):
        result = evaluate(data, features="standard", labels=labels, classes=classes)
        assert result.per_class["objects"].to_dict() == {"dis0": 6, "dis1": 6, "long": 12}


def test_the_command_prints_json_alone_or_text_that_stays_text(tmp_path):
    table = as_table(*blobs()).replace({"label": {"c0": "[red]\x1b[2J"}})
    table.to_parquet(path := tmp_path / "table.parquet")
    figures = json.loads(command("evaluate", path, "--model", "lda", "--json").stdout)
    assert figures["accuracy"] == evaluate(table).accuracy
    assert 0.9 < figures["balanced_accuracy"] <= 1
    text = command("evaluate", path, "--model", "lda").stdout
    assert "[red]\\x1b[2J" in text
    assert "Training-set accuracy" in text
    failed = command("evaluate", path, "--folds", "x")
    assert (failed.returncode, failed.stderr) == (
        1,
        "gpurqa: folds='x' must be loo or a whole number, 2 or more\n",
    )


def test_the_papers_method_on_real_images(data):
    assert evaluate(data / "zooscan.zip", features="paper").accuracy > 0.6


def test_labels_that_look_alike_are_one_class():
    table = as_table(*blobs((20, 20)))
    table["label"] = ["larve \u00e9", "larve e\u0301"] * 10 + ["egg ", " egg"] * 10
    assert evaluate(table).per_class["objects"].to_dict() == {"egg": 20, "larve \u00e9": 20}


def test_numbered_classes_keep_their_names_beside_an_unlabelled_row():
    table = as_table(*blobs((20, 20))).assign(label=[None] + [5] * 19 + [10] * 20)
    assert gpurqa.train(table, model="lda").classes == ("10", "5")


def test_an_object_listed_twice_counts_once():
    table = as_table(*blobs(gap=1))
    twice = evaluate(table.iloc[[*range(180), *range(100)]])
    assert twice.to_json() == evaluate(table).to_json() | {"left_out": {"listed twice": 100}}
    assert len(evaluate(table.assign(id="same")).predictions) == 180


@pytest.mark.parametrize("function", [gpurqa.evaluate, gpurqa.train])
def test_lda_on_too_few_objects_says_what_to_use(function, caplog):
    function(as_table(*blobs()), model="lda")
    function(as_table(*blobs((6, 6))), model="shrunk-lda")
    assert "too few" not in caplog.text
    function(as_table(*blobs((6, 6))), model="lda")
    assert "12 objects are too few for lda" in caplog.text


def test_slow_fits_report_the_time_left(monkeypatch, caplog):
    monkeypatch.setattr("gpurqa.classify.folds.monotonic", itertools.count(0, 30).__next__)
    caplog.set_level("INFO", "gpurqa")
    evaluate(as_table(*blobs()), repeats=2)
    gpurqa.train(as_table(*blobs()), model="lda")
    assert "2 of 10 fits done, about 0:04:00 to go" in caplog.text
    assert "5 of 6 fits done, about 0:00:30 to go" in caplog.text
