"""Abundances from a classifier that makes mistakes, on Gaussian classes whose truth is known."""

import json
from itertools import count

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import gpurqa
from gpurqa.classify import packing, pooling
from gpurqa.cli import app
from gpurqa.pipeline.resume import OutputTable
from gpurqa.report.counts.plot import plot_abundance
from tests.classify.helpers import as_table, blobs
from tests.test_released import CRUISE

GAP = 2.5
SKEWED = np.array([0.88, 0.08, 0.03, 0.01, 0])
CLASSES = [f"c{k}" for k in range(5)]


@pytest.fixture(scope="module")
def model():
    return gpurqa.train(as_table(*blobs((200,) * 5, gap=GAP)), model="lda")


def features(counts, seed=1):
    """Give unlabelled samples with these numbers of each class, and the labels by id."""
    counts = np.atleast_2d(counts)
    y = np.concatenate([np.repeat(np.arange(len(row)), row) for row in counts])
    x = np.random.default_rng(seed).normal(size=(len(y), 8)) + GAP * np.eye(8)[y]
    samples = np.repeat([f"s{number:03}" for number in range(len(counts))], counts.sum(axis=1))
    table = as_table(x, y, sample=samples, biovolume_um3=1e9 * (y + 1))
    return table.assign(label=None), dict(zip(table["id"], table["label"], strict=True))


def grid(counts, column):
    return counts.pivot(index="sample", columns="class", values=column).to_numpy()


@pytest.fixture(scope="module")
def cruise(model):
    """The expected and the drawn counts of 40 skewed samples, their predictions and their labels."""
    rng = np.random.default_rng(0)
    expected = 500 * rng.permuted(np.tile(SKEWED, (40, 1)), axis=1)
    drawn = rng.poisson(expected)
    table, labels = features(drawn)
    return expected, drawn, gpurqa.predict(model, table), labels


def test_the_default_is_corrected_and_its_intervals_hold(cruise):
    expected, drawn, predictions, _ = cruise
    litres = pd.DataFrame({"sample": predictions["sample"].unique(), "volume_l": 2, "fraction": 0.25})
    counts, plain = (gpurqa.export(predictions, samples=litres, plain_counts=each) for each in (False, True))
    assert counts["corrected"].all() and not plain["corrected"].any()
    assert counts["count"].equals(plain["count"]) and (plain["total"] == 4 * plain["count"]).all()
    assert grid(counts, "total").sum(axis=1) == pytest.approx(4 * drawn.sum(axis=1))
    assert np.abs(grid(counts, "total") / 4 - drawn).sum() < 0.3 * np.abs(grid(plain, "count") - drawn).sum()
    truths = {
        "total": 4 * expected,
        "share": expected / 500,
        "per_litre": 2 * expected,
        "biovolume_mm3_per_litre": 2 * expected * np.arange(1, 6),
    }
    for name, truth in truths.items():
        ours, theirs = (
            np.mean((grid(each, f"{name}_low") <= truth) & (truth <= grid(each, f"{name}_high")))
            for each in (counts, plain)
        )
        assert ours > 0.92 and theirs < 0.5, name
    assert not counts["unlike_training"].any() and counts["confused_with"].isna().all()
    assert "Corrected" in plot_abundance(counts).get_supxlabel()


def test_confidence_holds_for_the_minor_classes(cruise):
    _, drawn, predictions, labels = cruise
    commonest = np.repeat(np.array(CLASSES)[drawn.argmax(axis=1)], drawn.sum(axis=1))
    minor = predictions[predictions["predicted"] != commonest]
    is_right = minor["predicted"] == minor["id"].map(labels)
    assert is_right.mean() < 0.6
    for _, rows in minor.groupby("unsure"):
        assert rows["confidence"].mean() == pytest.approx(is_right[rows.index].mean(), abs=0.04)


@pytest.mark.parametrize("samples", [1, 10])
def test_the_training_sets_own_mix_is_no_worse_than_counting(model, samples):
    errors = np.zeros(2)
    for seed in range(10 // samples):
        drawn = np.random.default_rng(seed).poisson(100, (samples, 5))
        counts = gpurqa.export(gpurqa.predict(model, features(drawn, seed + 1)[0]))
        errors += [np.abs(grid(counts, name) - drawn).sum() for name in ("total", "count")]
    assert errors[0] <= errors[1]


def test_small_samples_borrow_from_the_rest(model):
    drawn = np.random.default_rng(0).multinomial(4, SKEWED, 400)
    counts = gpurqa.export(gpurqa.predict(model, features(drawn)[0]))
    ours, plain = (np.abs((grid(counts, name) - drawn).sum(axis=0)).sum() for name in ("total", "count"))
    assert ours < 0.3 * plain
    assert grid(counts, "total")[:, 4].sum() < 0.2 * grid(counts, "count")[:, 4].sum()


def test_a_bloom_is_not_drawn_towards_samples_that_are_all_alike(model, monkeypatch):
    monkeypatch.setattr(pooling, "LEARNING_OBJECTS", 4000)  # The prior is learnt without the bloom.
    drawn = np.vstack([np.random.default_rng(0).multinomial(200, SKEWED, 100), [60, 0, 0, 0, 140]])
    counts = gpurqa.export(gpurqa.predict(model, features(drawn)[0]))
    assert grid(counts, "total")[-1] == pytest.approx(drawn[-1], abs=12)


def test_a_class_that_was_never_predicted_has_an_upper_limit(model):
    table = as_table(8 * np.eye(8)[[0] * 30], [0] * 30, sample="s", biovolume_um3=1e9).assign(label=None)
    counts = gpurqa.export(
        gpurqa.predict(model, table), samples=pd.DataFrame({"sample": ["s"], "volume_l": 1})
    )
    assert counts["class"].tolist() == CLASSES and counts["count"].tolist() == [30, 0, 0, 0, 0]
    for name in ("per_litre", "biovolume_mm3_per_litre"):
        assert counts[f"{name}_low"][1:].eq(0).all() and counts[f"{name}_high"][1:].between(3, 5).all()


def test_size_fractions_have_their_own_mixes(model):
    table, _ = features([[900, 100, 0, 0, 0], [0, 20, 980, 0, 0]])
    is_first = table["sample"] == "s000"
    table = table.assign(sample="net", size_fraction=np.where(is_first, "large", "small"))
    predictions = gpurqa.predict(model, table).assign(subsample_fraction=np.where(is_first, 1, 1 / 50))
    predictions.attrs = {"gpurqa": predictions.attrs["gpurqa"]}
    counts, truth = gpurqa.export(predictions), np.array([900, 1100, 49_000, 0, 0])
    assert ((counts["total_low"] <= truth) & (truth <= counts["total_high"])).all()
    plain = gpurqa.export(predictions, plain_counts=True)
    assert abs(counts["total"][0] - 900) < 0.3 * abs(plain["total"][0] - 900)


def test_validated_objects_count_as_their_labels(cruise):
    _, drawn, predictions, labels = cruise
    counts = gpurqa.export(predictions, labels=labels)
    assert (grid(counts, "total") == drawn).all()
    assert counts["total_high"].equals(
        gpurqa.export(predictions, labels=labels, plain_counts=True)["total_high"]
    )


@pytest.mark.parametrize("truth", ["c0", "bubble"])
def test_a_review_of_one_prediction_informs_the_objects_that_were_not_reviewed(model, truth):
    # These look just like c1, and are something else.
    table, labels = features([[700, 300, 0, 0, 0]] * 2)
    labels = {name: truth if label == "c1" else label for name, label in labels.items()}
    predictions = gpurqa.predict(model, table)
    reviewed = predictions.query("predicted == 'c1' and sample == 's000'")["id"][::3]
    counts = gpurqa.export(predictions, labels={name: labels[name] for name in reviewed})
    before, after = (each.groupby("class")["total"].sum() for each in (gpurqa.export(predictions), counts))
    assert before["c1"] > 500 and after["c1"] < 100
    assert after[truth] == pytest.approx(list(labels.values()).count(truth), abs=130)
    assert after.sum() == pytest.approx(2000)


def test_a_review_by_prediction_does_not_bias_a_sound_model(cruise):
    _, drawn, predictions, labels = cruise
    reviewed = predictions.query("predicted == 'c1'")["id"][::2]
    before, after = (
        np.abs(grid(gpurqa.export(predictions, labels=given), "total") - drawn).sum()
        for given in (None, {name: labels[name] for name in reviewed})
    )
    assert after < before


def test_merged_classes_add_their_probabilities(model, cruise):
    _, drawn, predictions, _ = cruise
    merging = {"c0": "both", "c1": "both"}
    merged = gpurqa.predict(model, features(drawn)[0], classes=merging)
    apart = grid(gpurqa.export(predictions), "total")
    for counts in (gpurqa.export(merged), gpurqa.export(predictions, classes=merging)):
        assert grid(counts, "total")[:, 0] == pytest.approx(apart[:, :2].sum(axis=1), abs=1e-2)
    is_merged = merged["predicted"] == "both"
    gain = merged["confidence"] - predictions["confidence"]
    assert gain[is_merged].min() >= 0 and gain[is_merged].mean() > 0.02 and not gain[~is_merged].any()
    chances = gpurqa.read_probabilities(predictions)
    assert gpurqa.read_probabilities(merged)["both"].tolist() == pytest.approx(
        (chances.c0 + chances.c1).tolist()
    )


def test_classes_that_look_the_same_are_named_and_get_wide_intervals(caplog):
    x, y = blobs((200,) * 3, gap=5)
    x[y == 2] += 5 * (np.eye(8)[1] - np.eye(8)[2])
    twins = gpurqa.train(as_table(x, y), model="lda")
    predictions = gpurqa.predict(
        twins, as_table(*blobs((100, 900), gap=5, seed=1), sample="s").assign(label=None)
    )
    counts = gpurqa.export(predictions).set_index("class")
    assert counts["confused_with"].fillna("").tolist() == ["", "c2", "c1"] and "c1 and c2" in caplog.text
    assert counts["total_low"]["c2"] == 0 and counts["total_high"]["c1"] > 900
    merged = gpurqa.export(predictions, classes={"c2": "c1"})
    assert merged["confused_with"].isna().all()
    assert 800 < merged["total_low"][1] < 900 < merged["total_high"][1] < 1000


def test_a_sample_unlike_the_training_set_is_marked(model, caplog):
    table, _ = features([[400, 50, 50, 0, 0]] * 3)
    columns = list(model.columns)
    table.loc[table["sample"] == "s001", columns] *= 0.4
    table.loc[table.index[-150:], columns[-3:]] += 12
    counts = gpurqa.export(gpurqa.predict(model, table))
    assert grid(counts, "unlike_training")[:, 0].tolist() == [False, True, True]
    assert "2 of 3 samples or bins" in caplog.text


def test_predictions_without_probabilities_are_counted_and_that_is_said(cruise, caplog):
    predictions = cruise[2]
    for table in (CRUISE / "predictions.parquet", predictions.drop(columns="probabilities")):
        caplog.clear()
        counts = gpurqa.export(table)
        assert not counts["corrected"].any() and "counted as if they were right" in caplog.text
        assert counts["total"].equals(gpurqa.export(table, plain_counts=True)["total"])
    changed = gpurqa.export(predictions.assign(predicted="egg")).groupby("class")["total"].sum()
    assert changed["egg"] == changed.sum() == len(predictions) and "changed in the table" in caplog.text


def test_the_result_depends_on_neither_the_file_nor_the_blocks(model, cruise, tmp_path, monkeypatch):
    table = features(cruise[1][:6])[0]
    whole = gpurqa.export(predictions := gpurqa.predict(model, table))
    monkeypatch.setattr(pooling, "BLOCK_OBJECTS", 1000)
    monkeypatch.setattr("gpurqa.pipeline.tables.SLICE_ROWS", 700)
    monkeypatch.setattr("gpurqa.table.reading.CHUNK_ROWS", 500)
    for path in (tmp_path / "p.csv", tmp_path / "p.parquet"):
        assert gpurqa.predict(model, table, path)["confidence"].equals(predictions["confidence"])
        pd.testing.assert_frame_equal(gpurqa.export(path), whole)
    monkeypatch.setattr(pooling, "MAX_POOL", 300)
    assert gpurqa.export(predictions)["total"].tolist() == pytest.approx(whole["total"].tolist(), abs=5)


def test_a_resumed_table_has_the_confidence_of_a_fresh_one(model, tmp_path, monkeypatch):
    monkeypatch.setattr("gpurqa.pipeline.tables.SLICE_ROWS", 100)
    table, path = features([[100, 100, 0, 0, 0]])[0], tmp_path / "p.parquet"
    commit, commits = OutputTable.commit, count(1)

    def stop_while_revising(output, *arguments):
        if next(commits) == 4:  # The two parts are made, and the first has its new confidence.
            raise KeyboardInterrupt
        commit(output, *arguments)

    monkeypatch.setattr(OutputTable, "commit", stop_while_revising)
    with pytest.raises(KeyboardInterrupt):
        gpurqa.predict_to(model, table, path)
    with pytest.raises(gpurqa.GpurqaError, match="unfinished"):
        gpurqa.export(path)
    assert gpurqa.predict_to(model, table, path).reused == 200
    times = [part.stat().st_mtime_ns for part in sorted(path.glob("part-*"))]
    assert gpurqa.predict_to(model, table, path).reused == 200
    assert times == [part.stat().st_mtime_ns for part in sorted(path.glob("part-*"))]
    assert pd.read_parquet(path)["confidence"].equals(gpurqa.predict(model, table)["confidence"])


def test_stored_probabilities_are_the_models(model, cruise):
    chances = model.predict_proba(features(cruise[1])[0])
    assert chances.sum(axis=1) == pytest.approx(1)
    np.testing.assert_allclose(gpurqa.read_probabilities(cruise[2])[CLASSES], chances, atol=1e-3)
    with pytest.raises(gpurqa.GpurqaError, match="not as predict wrote it"):
        gpurqa.export(cruise[2].assign(probabilities="0.5"))
    with pytest.raises(gpurqa.GpurqaError, match="has no probabilities"):
        gpurqa.read_probabilities(CRUISE / "predictions.parquet")
    old = gpurqa.load_model(CRUISE / "lda.model")
    assert old.predict_proba(np.zeros((2, len(old.columns)))).sum(axis=1) == pytest.approx(1)


def test_the_likeliest_of_a_thousand_classes_are_packed():
    chances = np.random.default_rng(0).dirichlet(np.full(1000, 0.01), 50) + 1e-20
    texts = packing.pack(chances, chances.argmax(axis=1), np.full(1000, 1e-3))
    found = packing.unpack(texts[10:], 1000).matrix(1000).toarray()
    is_kept = chances[10:] >= np.sort(chances[10:])[:, [-packing.MAX_CANDIDATES]]
    np.testing.assert_allclose(found, chances[10:] * is_kept, rtol=0.07, atol=1e-4)


def test_predictions_are_scored_without_the_help_of_the_labels(model, cruise, tmp_path):
    _, drawn, predictions, labels = cruise
    scores, counts = gpurqa.evaluate_predictions(predictions, labels=labels), gpurqa.export(predictions)
    assert scores.accuracy == (predictions["predicted"] == predictions["id"].map(labels)).mean()
    assert scores.abundances["true"].tolist() == drawn.ravel().tolist()
    assert scores.abundances["high"].tolist() == pytest.approx(counts["total_high"].tolist())
    assert scores.abundance_error < 0.3 * scores.plain_abundance_error and scores.coverage > 0.92

    reviewed = predictions.query("predicted == 'c1'")["id"]
    pd.DataFrame({"id": reviewed, "class": reviewed.map(labels)}).to_csv(tmp_path / "labels.csv", index=False)
    gpurqa.predict_to(model, features(drawn)[0], tmp_path / "p.parquet")
    command = ["evaluate", str(tmp_path / "p.parquet"), "--labels", str(tmp_path / "labels.csv")]
    figures = json.loads(CliRunner().invoke(app, [*command, "--json"]).stdout)
    assert figures["objects"] == len(reviewed) and figures["coverage"] > 0.92
    assert figures["abundance_error"] < 0.3 * figures["plain_abundance_error"]
    assert "Error in abundance" in CliRunner().invoke(app, command).stdout
    assert CliRunner().invoke(app, [*command, "--folds", "3"]).exit_code
    with pytest.raises(gpurqa.GpurqaError, match="give `labels=`"):
        gpurqa.evaluate_predictions(predictions)
    with pytest.raises(gpurqa.GpurqaError, match="evaluate_predictions"):
        gpurqa.evaluate(predictions, labels=labels)


def test_a_range_of_sizes_takes_its_mix_from_the_whole_sample(model):
    table, labels = features([[3000, 150, 50, 0, 0]])
    table["esd_um"] = 100 * np.exp(table[model.columns[1]])  # The large ones look like c1.
    predictions = gpurqa.predict(model, table)
    large, small = gpurqa.export(predictions, min_size=500), gpurqa.export(predictions, max_size=500)
    assert (large["total"] + small["total"]).tolist() == pytest.approx(
        gpurqa.export(predictions)["total"].tolist()
    )
    truth = table["id"][table["esd_um"] >= 500].map(labels).value_counts()
    assert large["total"][1] == pytest.approx(truth["c1"], abs=20) and large["count"][1] > truth["c1"] + 50


@pytest.mark.parametrize("kind", ["so many of each class", "only confirmed", "only corrected"])
def test_labels_that_were_picked_by_their_class_do_not_bias_the_rest(model, kind):
    drawn = np.array([[1500, 300, 40, 40, 40]] * 4)
    table, labels = features(drawn)
    predictions, truth = gpurqa.predict(model, table), table["id"].map(labels)
    is_right = predictions["predicted"] == truth
    eligible = {"only confirmed": is_right, "only corrected": ~is_right}.get(kind, truth.notna())
    picked = table["id"][truth[eligible].sample(frac=1, random_state=0).groupby(truth).head(100).index]
    before, after = (
        np.abs(grid(gpurqa.export(predictions, labels=given), "total") - drawn).sum()
        for given in (None, {name: labels[name] for name in picked})
    )
    assert after < 1.2 * before


def test_what_one_sample_or_its_novel_objects_hold_is_not_spread_over_the_rest(model):
    table, labels = features([[700, 300, 0, 0, 0]] * 5)
    predictions = gpurqa.predict(model, table)
    is_c1 = table["id"].map(labels) == "c1"
    first = table["id"][table["sample"] == "s000"]
    counts = gpurqa.export(predictions, labels={name: labels[name].replace("c1", "bubble") for name in first})
    assert counts.query("`class` == 'bubble'")["total"].tolist() == pytest.approx([300, 0, 0, 0, 0])
    predictions["novel"] = is_c1 & (np.arange(len(table)) % 10 == 0) & (predictions["predicted"] == "c1")
    counts = gpurqa.export(predictions, labels=dict.fromkeys(table["id"][predictions["novel"]], "bubble"))
    assert counts.groupby("class")["total"].sum()["bubble"] == pytest.approx(predictions["novel"].sum())
