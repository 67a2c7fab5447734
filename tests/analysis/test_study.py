import csv
import shutil
import tempfile

import numpy as np
import pandas as pd
import pytest

import gpurqa
from gpurqa import GpurqaError
from gpurqa.analysis import studying
from gpurqa.features import catalogue
from gpurqa.features.combinations import COMBINATIONS
from gpurqa.report import Located, model_page, read_thumbnails
from gpurqa.report.canonical import canonical_plot
from gpurqa.synthetic.shapes import CLASSES, draw_shapes
from tests.report.running import AWKWARD, page, run
from tests.sources.making import flat, ifcb_bin, tsv, write, zipped


def muddled(table):
    """Swap some labels, so that there are confusions to show."""
    table = table.copy()
    table.loc[[0, 1, 2], "label"] = "square"
    return table


def noise(classes, each):
    rng = np.random.default_rng(0)
    y = np.repeat(np.arange(classes), each)
    x = rng.normal(size=(len(y), 25)) + rng.normal(size=(classes, 25))[y] / 2
    return pd.DataFrame(x, columns=catalogue.columns(catalogue.PAPER)).assign(label=[f"c{k}" for k in y])


@pytest.fixture(scope="module")
def studied(shapes_table, tmp_path_factory):
    table = muddled(shapes_table)
    table["label"] = table["label"].map(dict(zip(CLASSES, AWKWARD, strict=True)))
    folder = tmp_path_factory.mktemp("study")
    return table, folder, gpurqa.study(table, folder, repeats=2, seed=3)


@pytest.mark.parametrize("name", COMBINATIONS)
def test_each_combination_is_what_evaluate_gives(studied, name):
    table, folder, result = studied
    alone = gpurqa.evaluate(table, features=COMBINATIONS[name], model="lda", repeats=2, seed=3)
    assert result.evaluations[name].to_json() == alone.to_json()
    row = pd.read_csv(folder / "accuracy.csv", index_col=0).loc[name]
    expected = [alone.accuracy, alone.accuracy_sd, alone.training_accuracy]
    np.testing.assert_allclose(row[["accuracy", "accuracy_sd", "training_accuracy"]], expected)

    def read(table):
        return pd.read_csv(folder / name / f"{table}.csv", index_col=0)

    np.testing.assert_allclose(read("loadings"), alone.model.loadings(), rtol=1e-5)
    np.testing.assert_allclose(read("proportion_of_trace")["cumulative"].iloc[-1], 1)
    np.testing.assert_array_equal(read("confusion"), alone.confusion)
    assert np.trace(read("training_confusion")) / len(table) == pytest.approx(alone.training_accuracy)
    marks = alone.model.important_features().stack()
    listed = read("important_features")
    assert set(zip(listed["feature"], listed.index, strict=True)) == set(marks.index[marks])
    np.testing.assert_allclose(read("objects")["LD1"], alone.model.canonical_scores(table)["LD1"], atol=1e-5)


def test_names_stay_text(studied):
    _, folder, result = studied
    html = page(folder / "report.html")
    assert not html.find_all("script")
    assert all(name in html.get_text() for name in AWKWARD)
    for path in folder.rglob("*.csv"):
        rows = csv.reader(path.read_text("utf-8-sig").splitlines())
        assert not any(cell.startswith("=") for row in rows for cell in row), path
    assert "'=cmd" in (folder / "rqa" / "confusion.csv").read_text("utf-8")
    [legend] = canonical_plot(result.evaluations["rqa"]).legends
    assert "_橈脚類" in [text.get_text() for text in legend.get_texts()]


def test_the_report_stands_alone_and_shows_the_mistaken_objects(studied, shapes):
    _, folder, result = studied
    html = page(folder / "report.html")
    assert all(image["src"].startswith("data:image/png") for image in html.find_all("img"))
    assert all(link["href"].startswith("#") for link in html.select("[href]"))
    assert str(shapes.parent) not in str(html)
    assert len(html.select("img.figure")) == len(html.select("table.matrix")) == 4
    first = html.select_one("table.confusions").select("tr")[1].select("td")[1]
    worst = model_page.worst_confusions(result.evaluations["standard"])[0]
    assert (worst.label, worst.predicted) == (AWKWARD[2], AWKWARD[0])
    assert {image["alt"] for image in first.select("img")} == {f"circle/circle_00{k}.png" for k in range(3)}


def test_a_table_whose_images_have_gone_says_so(shapes, tmp_path, caplog):
    images = shutil.copytree(shapes, tmp_path / "images")
    result = gpurqa.evaluate(muddled(gpurqa.extract(images, features="standard")), model="lda")
    (images / "circle" / "circle_000.png").unlink()
    gpurqa.write_report(result, tmp_path / "some.html")
    assert (
        "'circle/circle_000.png' cannot be read" in page(tmp_path / "some.html").select_one(".warning").text
    )
    shutil.rmtree(images)
    gpurqa.write_report(result, tmp_path / "none.html")
    html = page(tmp_path / "none.html")
    assert "There are no thumbnails" in html.select_one(".warning").text
    assert not html.select(".confusions img")
    assert str(tmp_path) not in str(html)
    assert "lacks its thumbnails" in caplog.text


@pytest.mark.parametrize("zipping", [False, True])
def test_thumbnails_are_found_in_every_format(zipping, tmp_path):
    files = ifcb_bin("D20240102T030405_IFCB123", [(1, 0, 0, 8, 6, 50), (2, 0, 0, 8, 6, 70)])
    files |= {"e/ecotaxa_x.tsv": tsv("object_id|img_file_name", "007|img/a.png"), "e/img/a.png": flat(90)}
    files |= {"egg/1.png": flat(110), "inner.zip": zipped({"egg/2.png": flat(130)})}
    write(tmp_path, {"all.zip": zipped(files)} if zipping else files)
    table = gpurqa.extract(tmp_path, features="standard")
    pictures, missing = read_thumbnails(Located.of(table))
    assert (sorted(picture[0, 0, 0] for picture in pictures.values()), missing) == (
        [50, 70, 90, 110, 130],
        "",
    )


def test_classes_that_do_not_differ_have_no_roots(tmp_path):
    gpurqa.study(pd.concat([noise(1, 40), noise(1, 40).assign(label="twin")]), tmp_path)
    assert pd.read_csv(tmp_path / "rqa" / "important_features.csv").empty
    assert len(page(tmp_path / "report.html").select("table.matrix")) == 4


def test_arrays_give_thumbnails_and_two_classes_a_single_root(tmp_path):
    images = [image for _, image in draw_shapes(4)]
    (labels := tmp_path / "labels.csv").write_text(
        "id,class\n" + "".join(f"{k},{'ab'[k % 2]}\n" for k in range(20))
    )
    result = gpurqa.study(iter(images), tmp_path / "out", labels=labels, folds="loo")
    assert list(result.evaluations["rqa"].model.loadings()) == ["LD1"]
    assert result.accuracy["accuracy_sd"].isna().all()
    assert page(tmp_path / "out" / "report.html").select(".confusions img")


def test_a_large_matrix_keeps_its_counts_when_reordered_and_cut(monkeypatch, tmp_path):
    monkeypatch.setattr(model_page, "MAX_CLASSES", 20)
    result = gpurqa.evaluate(noise(24, 8), model="lda")
    matrix = model_page.lay_out(result.confusion)
    assert (len(matrix.names), matrix.left_out, matrix.roomy) == (20, 4, False)
    expected = result.confusion.loc[matrix.names, matrix.names]
    np.testing.assert_array_equal(np.array(matrix.rows)[..., 0], expected)
    gpurqa.write_report(result, tmp_path / "report.html")
    text = page(tmp_path / "report.html").get_text()
    assert "4 smallest classes are not drawn" in text
    assert "There are no thumbnails" in text


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (noise(3, 5).iloc[:0], "no rows"),
        (noise(1, 9), "only the class 'c0'"),
        (noise(3, 1), "only one object"),
        (noise(3, 9).assign(label=None), "has a label"),
        (noise(3, 9).drop(columns="eye_sum"), "lacks the feature sets esq"),
    ],
)
def test_too_little_to_study_is_explained_and_writes_nothing(table, cause, tmp_path):
    with pytest.raises(GpurqaError, match=cause):
        gpurqa.study(table, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_output_is_kept_unless_asked_and_a_users_file_always(shapes, tmp_path):
    (tmp_path / "accuracy.csv").write_text("mine")
    assert "gpurqa did not write it" in run("study", shapes, "-o", tmp_path, "--overwrite")[0]
    assert "is not a folder" in run("study", shapes, "-o", tmp_path / "accuracy.csv" / "x")[0]
    (tmp_path / "accuracy.csv").rename(tmp_path / "notes.csv")
    code, printed = run("study", shapes, "-o", tmp_path)
    assert (code, "60 objects in 5 classes" in printed) == (0, True)
    assert all((tmp_path / name).is_file() for name in studying.FILES)
    assert "--overwrite" in run("study", shapes, "-o", tmp_path)[0]
    assert (tmp_path / "notes.csv").read_text() == "mine"


def test_demo_can_be_run_again_and_again(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    code, printed = run("demo")
    [folder] = tmp_path.glob("gpurqa-demo-*")
    assert code == 0
    assert all(rate in printed for rate in ("88.4%", "83.6%", "95.6%", "95.2%", "250 ok", str(folder)))
    assert "88.4%" in page(folder / "report.html").get_text()
    assert (pd.read_csv(folder / "accuracy.csv")["accuracy"] > 0.8).all()

    (folder / "shapes" / "notes.txt").write_text("mine")
    assert "--overwrite" in run("demo", "-o", folder)[0]
    assert run("demo", "-o", folder, "--overwrite")[0] == 0
    assert (folder / "shapes" / "notes.txt").read_text() == "mine"
    (tmp_path / "shapes").mkdir()
    assert "did not write it" in run("demo", "-o", tmp_path, "--overwrite")[0]


def test_evaluate_writes_a_report_for_any_model(shapes, tmp_path):
    report = tmp_path / "report.html"
    command = ("evaluate", shapes, "--features", "rqa", "--model", "shrunk-lda", "--report", report)
    assert run(*command)[0] == 0
    assert (page(report).h2.text, "Features: rqa." in page(report).get_text()) == ("shrunk-lda", True)
    assert not page(report).select("img.figure")
    assert "--overwrite" in run(*command)[0]
    assert run(*command, "--overwrite")[0] == 0
    report.write_text("mine")
    assert "did not write it" in run(*command, "--overwrite")[0]
