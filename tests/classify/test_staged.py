import json

import numpy as np
import pandas as pd
import pytest

import gpurqa
from gpurqa import GpurqaError, Stages
from gpurqa._core.arrays import to_host
from gpurqa._core.backends import Backends
from gpurqa.classify.contract import FitOptions, Learner, to_device
from gpurqa.classify.models import lda, staged
from gpurqa.classify.models.staged import choose_features
from gpurqa.classify.stages import as_stages
from gpurqa.synthetic.coccoliths import HAMMERS, write_coccoliths
from tests.classify.helpers import STANDARD, as_rows, as_table, blobs, command


def families(each=80, seed=0):
    """Column 0 splits two pairs of classes. Columns 1 and 2 each split one pair, and are noise elsewhere."""
    y = np.repeat(np.arange(4), each)
    x = np.random.default_rng(seed).normal(size=(len(y), 8))
    x[:, 0] += 30 * (y >= 2)
    x[:, 1] = np.where(y < 2, x[:, 1] + 6 * y, 40 * x[:, 1])
    x[:, 2] = np.where(y >= 2, x[:, 2] + 6 * y, 40 * x[:, 2])
    return x, y


X, Y = families()
TABLE = as_table(X, Y)
OWN = Stages({"a": ["c0", "c1"]}, {"first": [STANDARD[0]], "a": [STANDARD[1]], "rest": STANDARD[2:4]})
FILE = "group,class,features\nfirst,,area\na,c0,boundary_length\na,c1,\nrest,,compactness eccentricity\n"


@pytest.fixture(scope="module")
def coccoliths(tmp_path_factory):
    folder = tmp_path_factory.mktemp("coccoliths")
    write_coccoliths(folder)
    return gpurqa.extract(folder, features="coccolith", background="dark")


def test_it_finds_groups_and_beats_one_lda():
    result = gpurqa.evaluate(TABLE, model="staged")
    assert result.accuracy > 0.98
    assert gpurqa.evaluate(TABLE, model="lda").accuracy < 0.7
    found = result.model.stages()
    assert sorted(found.groups.values()) == [["c0", "c1"], ["c2", "c3"]]
    assert STANDARD[1] in found.features[found.group_of("c0")]
    assert STANDARD[2] in found.features[found.group_of("c2")]


def test_searching_inside_the_folds_finds_nothing_in_noise():
    x, y = blobs((30,) * 2, width=300, gap=0)
    table = as_table(x[:, :8], y).join(pd.DataFrame(x).add_prefix("f"))
    assert gpurqa.evaluate(table, columns=[f"f{k}" for k in range(300)], model="staged").accuracy < 0.7


def test_the_search_skips_copies_and_constants():
    x, y = blobs((200, 200), width=2)
    assert len(choose_features(as_rows(np.column_stack([x, 3 * x, np.full(400, 0.1)]), y))) == 2


def test_each_stage_is_the_lda_of_its_own_classes_and_features():
    x, y = blobs((40, 60, 50, 30), gap=1.5)
    stages = Stages({"a": ["c0", "c1"]}, {"first": ["f0", "f1", "f2"], "a": ["f0", "f5"], "rest": ["f3"]})
    chosen = staged.scores(staged.fit(as_rows(x, y), FitOptions(stages=stages)), x).argmax(axis=1)

    def scores(members, columns):
        return lda.scores(
            lda.fit(as_rows(x[members][:, columns], y[members] - y[members].min()), FitOptions()),
            x[:, columns],
        )

    odds = np.exp(scores(y >= 0, [0, 1, 2]))
    in_a = odds[:, :2].sum(axis=1) > odds[:, 2:].sum(axis=1)
    expected = np.where(in_a, scores(y < 2, [0, 5]).argmax(axis=1), 2 + scores(y >= 2, [3]).argmax(axis=1))
    assert np.array_equal(chosen, expected)


def test_own_stages_survive_the_model_file(tmp_path):
    trained = gpurqa.train(TABLE, tmp_path / "m", model="staged", stages=OWN)
    loaded = gpurqa.load_model(tmp_path / "m")
    assert np.array_equal(loaded.scores(X), trained.scores(X))
    assert loaded.stages().groups == {"1": ["c0", "c1"], "2": ["c2", "c3"]}
    assert list(loaded.stages().features.values()) == list(OWN.features.values())
    assert (gpurqa.predict(loaded, TABLE)["predicted"] == TABLE["label"]).mean() > 0.98


def test_every_back_end_fits_and_scores_alike(backend):
    fitted = Learner("staged", backends=Backends(backend)).fit(as_rows(X, Y))
    arrays = {name: to_device(array, backend) for name, array in fitted.items()}
    expected = staged.scores(staged.fit(as_rows(X, Y), FitOptions()), X)
    assert to_host(staged.scores(arrays, to_device(X, backend))) == pytest.approx(expected, abs=1e-6)


def test_accents_match_however_they_are_encoded():
    assert Stages({"a": ["e\u0301"]}).validate(["\u00e9", "b"], []).group_of("\u00e9") == "a"


@pytest.mark.parametrize("stages", [None, Stages({"lone": ["c2", "c3"]})])
def test_leave_one_out_copes_with_classes_of_one_object(stages):
    table = as_table(*blobs((12, 12, 1, 1), gap=9))
    recall = gpurqa.evaluate(table, model="staged", stages=stages, folds="loo").per_class["recall"]
    assert recall.tolist() == [1, 1, 0, 0]


def test_the_papers_stages_on_synthetic_coccoliths(coccoliths):
    result = gpurqa.evaluate(coccoliths, model="staged", stages="paper", folds="loo")
    assert len(result.predictions) == 103
    assert result.accuracy > 0.92
    found = result.model.stages()
    assert found.groups["1"] == list(HAMMERS)
    assert [len(names) for names in found.features.values()] == [7, 2, 15]


def test_pollen_gains_ten_points_from_the_coccolith_features(data):
    table = gpurqa.extract(data / "pollen.zip", features="standard,coccolith", workers=1)
    assert (table["status"] == "ok").mean() >= 0.98
    plain, both = (
        gpurqa.evaluate(table, features=f, model="lda") for f in ("standard", "standard,coccolith")
    )
    assert both.accuracy >= plain.accuracy + 0.1


@pytest.mark.parametrize(
    "text", [FILE, FILE.replace(",", ";").replace("first", " First.").replace("\n", "\r\n")]
)
def test_a_file_gives_the_same_stages(text, tmp_path):
    (tmp_path / "stages.csv").write_text(text, encoding="utf-8-sig", newline="")
    assert as_stages(tmp_path / "stages.csv") == OWN


def test_the_commands_take_stages(tmp_path):
    table, file = tmp_path / "table.parquet", tmp_path / "stages.csv"
    TABLE.to_parquet(table)
    file.write_text(FILE)
    options = table, "--model", "staged", "--stages", file
    assert json.loads(command("evaluate", *options, "--json").stdout)["accuracy"] > 0.98
    assert command("train", *options, "-o", tmp_path / "m").returncode == 0
    assert gpurqa.load_model(tmp_path / "m").stages().features["first"] == [STANDARD[0]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("group,class\na,c0\nb,c0\n", "'c0' is in more than one group"),
        ("group,class\na,c9\n", "no object has that class"),
        ("group,class\na,c0\n,c1\n", "line 3 has no group"),
        ("group,class\nfirst,c0\n", "names the first stage"),
        ("group,class\n", "no classes and no features"),
        ("name,size\n", "no header"),
        ("group,class,features\nb,,area\n", "no classes are listed"),
        ("group,class,features\na,c0,aera\n", "needs 'aera'"),
        ("group,class\n" + "a,c0\n" * 300_000, "limit"),
    ],
    ids=range(9),
)
def test_a_faulty_file_is_explained(text, message, tmp_path):
    (tmp_path / "stages.csv").write_text(text)
    with pytest.raises(GpurqaError, match=message):
        gpurqa.train(TABLE, model="staged", stages=tmp_path / "stages.csv")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "lda", "stages": OWN}, "model='staged'"),
        ({"stages": "papper"}, "neither 'paper' nor a file"),
        ({"stages": {"a": ["c0"]}}, "gpurqa.Stages"),
        ({"stages": "paper", "features": "standard"}, "needs a class of hammers"),
    ],
)
def test_faulty_options_are_explained(options, message):
    with pytest.raises(GpurqaError, match=message):
        gpurqa.evaluate(TABLE, **{"model": "staged"} | options)


def test_a_group_is_a_list():
    with pytest.raises(GpurqaError, match="list of names"):
        Stages({"a": "c0"})
