import shutil

import numpy as np
import pandas as pd
import pytest

import gpurqa
from gpurqa import GpurqaError
from gpurqa.analysis.grid import make_grid
from gpurqa.analysis.sweeping import FILES, choose
from gpurqa.classify import FoldedLDA
from gpurqa.classify.contract import Learner, TrainingSet
from gpurqa.classify.folds import held_out_scores, stratify
from gpurqa.features.combinations import COMBINATIONS
from gpurqa.pipeline import measure
from gpurqa.recurrence.parameters import Parameters
from gpurqa.synthetic.shapes import CLASSES
from tests.report.running import AWKWARD, page, run


def awkward_rows(seed):
    """Scales 10^8 apart, a copy, constants, a column that varies in one row, and classes of 1 and 2."""
    rng = np.random.default_rng(seed)
    y = np.repeat(np.arange(7), (90, 60, 40, 20, 9, 2, 1))
    x = (rng.normal(size=(len(y), 6)) + rng.normal(size=(7, 6))[y]) * np.logspace(-4, 4, 6) + 1000
    return np.column_stack([x, x[:, 5] - 1, np.full(len(y), 0.1), y / 10, np.arange(len(y)) == 5]), y


@pytest.mark.parametrize("seed", range(3))
def test_every_pair_of_folds_scores_as_the_real_lda_does(seed):
    x, y = awkward_rows(seed)
    fold = stratify(y, np.full(len(y), -1), 4, seed).fold
    choices = [list(range(10)), [0, 5, 6]]
    hits = np.array([FoldedLDA(x, y, fold).hits(columns) for columns in choices])
    for choice, unseen, tested in np.ndindex(hits.shape):
        rows = TrainingSet(x[:, choices[choice]], y, tuple("abcdefg"), ())
        train, test = (fold != unseen) & (fold != tested), fold == tested
        predicted = held_out_scores(Learner("lda"), rows, train, test).argmax(axis=1)
        assert hits[choice, unseen, tested] == np.sum(predicted == y[test])


def test_the_chosen_settings_score_is_not_inflated_by_the_choice():
    rng = np.random.default_rng(0)
    y, fold = np.arange(200) % 2, np.arange(200) % 5
    top, nested = [], []
    for _ in range(8):
        hits = np.array([FoldedLDA(rng.normal(size=(200, 2)), y, fold).hits([0, 1]) for _ in range(40)])
        winner, right = choose(hits)
        top.append(np.trace(hits[winner]) / 200)
        nested.append(right.sum() / 200)
    assert np.mean(top) > 0.56
    assert np.mean(nested) == pytest.approx(0.5, abs=0.03)


def test_a_folds_own_result_has_no_say_in_its_setting():
    hits = np.zeros((2, 3, 3), int)
    hits[0], hits[1] = 5, np.diag([9, 9, 9])
    winner, right = choose(hits)
    assert (winner, right.tolist()) == (1, [5, 5, 5])


@pytest.mark.parametrize("threshold", [{"eps": 1.0}, {"rate": 0.2}])
def test_scores_are_those_of_extract_and_evaluate(shapes, threshold, backend):
    options = {"tau": 3, "norm": "maximum", "backend": backend, **threshold}
    scores = gpurqa.sweep(shapes, m=[2, 4], seed=1, **options).scores.set_index(["m", "features"])
    table = gpurqa.extract(shapes, features="paper", m=4, **options)
    for name, sets in COMBINATIONS.items():
        alone = gpurqa.evaluate(table, features=sets, model="lda", seed=1, backend="cpu")
        assert list(scores.loc[4, name][["accuracy", "accuracy_sd"]]) == pytest.approx(
            [alone.accuracy, alone.accuracy_sd]
        )


def test_samples_stay_within_one_fold(shapes, tmp_path):
    for number, path in enumerate(sorted(shapes.rglob("*.png"))):
        (folder := tmp_path / "images" / f"haul{number % 6}" / path.parent.name).mkdir(
            parents=True, exist_ok=True
        )
        shutil.copy(path, folder)
    (samples := tmp_path / "samples.csv").write_text(
        "sample,volume_ml\n" + "".join(f"haul{k},1\n" for k in range(6))
    )
    result = gpurqa.sweep(tmp_path / "images", m=6, tau=6, eps=3, samples=samples)
    hauls = result.labelled.objects["id"].str[:5]
    assert result.folds.grouped
    assert (pd.Series(result.folds.fold).groupby(hauls).nunique() == 1).all()
    table = gpurqa.extract(tmp_path / "images", features="paper", samples=samples)
    assert list(result.scores["accuracy"]) == pytest.approx(list(gpurqa.study(table).accuracy["accuracy"]))


def test_real_images_score_as_in_a_study(data):
    scores = gpurqa.sweep(data / "zooscan.zip", m=6, tau=6, eps=3).scores
    assert list(scores["accuracy"]) == pytest.approx(
        list(gpurqa.study(data / "zooscan.zip").accuracy["accuracy"])
    )


def test_images_are_traced_once_and_failures_keep_rows_in_step(shapes, tmp_path, monkeypatch):
    clean = gpurqa.sweep(shapes, m="2,3", tau=2, eps="1,2", workers=1)
    images = shutil.copytree(shapes, tmp_path / "images")
    (images / "circle" / "a.png").write_bytes(b"no image")
    shutil.copy(images / "square" / "square_000.png", images / "unlabelled.png")
    traced, shape_of = [], measure.shape_of
    monkeypatch.setattr(measure, "shape_of", lambda name, *rest: traced.append(name) or shape_of(name, *rest))
    monkeypatch.setattr(measure, "MAX_PIXELS_HELD", 50_000)
    result = gpurqa.sweep(images, m="2,3", tau=2, eps="1,2")
    assert len(traced) == len(set(traced)) == 60
    assert result.labelled.left_out == {"not ok": 1, "unlabelled": 1}
    pd.testing.assert_frame_equal(result.scores, clean.scores)
    in_workers = gpurqa.sweep(images, m="2,3", tau=2, eps="1,2", workers=2)
    pd.testing.assert_frame_equal(in_workers.scores, clean.scores)


def test_objects_that_a_setting_cannot_measure_count_as_wrong(shapes, caplog):
    scores = gpurqa.sweep(shapes, m=2, tau=[2, 500], eps=1, circular=False).scores.set_index(
        ["features", "tau"]
    )
    assert list(scores.loc["rqa", 500][["accuracy", "unmeasured"]]) == [0, 60]
    assert scores.loc["rqa", 2]["unmeasured"] == scores.loc["standard", 500]["unmeasured"] == 0
    assert "up to 60 objects" in caplog.text


def test_the_command_writes_every_file_with_names_as_text(shapes, tmp_path):
    pd.DataFrame({"from": CLASSES, "to": AWKWARD}).to_csv(classes := tmp_path / "classes.csv", index=False)
    out = tmp_path / "out"
    command = (
        "sweep",
        shapes,
        "-o",
        out,
        "--m",
        "2-3",
        "--tau",
        4,
        "--rate",
        "0.1, 0.3",
        "--classes",
        classes,
    )
    code, printed = run(*command)
    assert (code, "--tau 4 --rate" in printed) == (0, True)
    assert all((out / name).stat().st_size for name in FILES)
    assert len(page(out / "sweep.html").select("img[src^='data:']")) == 4
    scores = pd.read_csv(out / "scores.csv").pivot(index=["rate", "m"], columns="features", values="accuracy")
    gain = (scores["standard+rqa+esq"] - scores["standard+rqa"]).groupby("rate").mean()
    np.testing.assert_allclose(pd.read_csv(out / "eye_gain.csv")["mean_gain"], gain, atol=1e-12)
    best = pd.read_csv(out / "best.csv", index_col=0).loc["rqa"]
    assert best["grid_accuracy"] == scores["rqa"].max() == scores["rqa"][best["rate"], best["m"]]
    assert "--overwrite" in run(*command)[0]


def test_values_may_be_typed_in_several_ways():
    grid = make_grid("4, 2 - 3,4", range(1, 3), "1e-1 2", None, Parameters())
    assert grid.axes == {"m": [2, 3, 4], "tau": [1, 2], "eps": [0.1, 2.0]}
    assert len(grid.settings) == 12


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"m": "two"}, "m has 'two'"),
        ({"m": "5-2"}, "rising range"),
        ({"m": 2.5}, "m=2.5"),
        ({"tau": ""}, "tau must have from 1"),
        ({"tau": "1-999999999"}, "tau must have from 1"),
        ({"m": "1-200", "tau": "1-200"}, "200 × 200 × 4 settings"),
        ({"eps": "0,5"}, "eps=0"),
        ({"eps": 1, "rate": 0.1}, "exclude each other"),
        ({"folds": 2}, "folds=2"),
        ({"workers": 0}, "workers=0"),
    ],
)
def test_impossible_grids_are_refused_before_any_image_is_read(options, cause):
    with pytest.raises(GpurqaError, match=cause):
        gpurqa.sweep("no such folder", **options)


def test_too_little_to_sweep_is_explained(shapes, shapes_table, tmp_path):
    with pytest.raises(GpurqaError, match="needs the images"):
        gpurqa.sweep(shapes_table)
    with pytest.raises(GpurqaError, match="has a label"):
        gpurqa.sweep(shapes / "circle" / "circle_000.png")
    for number, name in enumerate(["a/0.png", "a/1.png", "b/0.png", "b/1.png"]):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(shapes / "ellipse" / f"ellipse_00{number}.png", tmp_path / name)
    with pytest.raises(GpurqaError, match="too few for nested"):
        gpurqa.sweep(tmp_path, folds=3)
