"""What a model learns from: all that it is given, each object once, and only features measured alike."""

import shutil

import numpy as np
import pandas as pd
import pytest

import gpurqa
from gpurqa import GpurqaError
from tests.export.cruises import fill
from tests.report.running import run

QUICK = {"features": "standard", "model": "lda"}


@pytest.fixture
def folders(tmp_path):
    for name in ("copepod", "egg"):
        fill(tmp_path / "classes" / name, 20)
    return tmp_path / "classes"


def counts(*arguments, **options):
    model = gpurqa.train(*arguments, **QUICK | options)
    return dict(zip(model.classes, model.counts, strict=True))


@pytest.mark.parametrize("copy", ["zip", "files", "table"])
def test_copies_change_no_accuracy(folders, copy):
    clean, data = gpurqa.evaluate(folders, features="standard", model="svm"), folders.parent
    if copy == "zip":
        shutil.make_archive(folders, "zip", folders)
    elif copy == "files":
        for file in sorted(folders.glob("*/*.png"))[::4]:
            shutil.copy(file, file.with_stem(f"{file.stem}_ - Copy"))
    else:
        data = [gpurqa.extract(folders, features="standard"), folders]
    result = gpurqa.evaluate(data, features="standard", model="svm")
    assert result.accuracy == clean.accuracy
    assert sum(result.labelled.left_out.values()) == (10 if copy == "files" else 40)


@pytest.mark.parametrize("folds", [5, "loo"])
def test_copies_that_stay_never_cross_folds(folders, folds):
    """Without hashes nothing says that equal rows are copies, and with two labels neither can go."""
    for number in range(10):
        shutil.copy(folders / "egg" / f"{number}.png", folders / "copepod" / f"misfiled {number}.png")
    table = gpurqa.extract(folders, features="standard")
    for rows in (table, table.assign(speck=True), table.assign(pixel_hash=None, speck=None)):
        found = gpurqa.evaluate(rows, folds=folds, **QUICK).predictions
        assert len(found) == 50
        assert (found["fold"].groupby(table["pixel_hash"]).nunique() == 1).all()


def test_equal_specks_are_no_copies(folders):
    fill(folders / "speck", 0, specks=9)
    assert counts(folders)["speck"] == 9


def test_several_tables_train_one_model_that_takes_images(folders, tmp_path):
    fill(tmp_path / "more" / "larva", 20)
    paths = [tmp_path / "a.parquet", tmp_path / "b.csv"]
    tables = [
        gpurqa.extract(source, output=path, features="paper", eps=2, samples={name: {"volume_l": 1}})
        for source, path, name in zip((folders, tmp_path / "more"), paths, ("classes", "more"), strict=True)
    ]
    for data in (paths, tables, pd.concat(tables), [paths[0], tmp_path / "more"]):
        model = gpurqa.train(data, model="shrunk-lda")
        assert (model.counts, model.record.settings.recurrence.eps) == ((20, 20, 20), 2)
        assert gpurqa.predict(model, folders)["predicted"].notna().all()


def test_tables_that_were_measured_differently_are_never_mixed(folders):
    tables = [gpurqa.extract(folders, features="paper", eps=eps) for eps in (1, 2)]
    for data in (tables, pd.concat(tables)):
        with pytest.raises(GpurqaError, match=r"not all measured alike: some have eps=2\.0, not 1\.0"):
            gpurqa.train(data)


@pytest.mark.parametrize("given_to", ["train on images", "train on a table", "extract"])
def test_a_file_of_labels_corrects_class_folders(folders, given_to):
    labels = {"egg/0.png": "copepod", "egg/1.png": "junk", "egg/2.png": "junk"}
    if given_to == "extract":
        found = counts(gpurqa.extract(folders, features="standard", labels=labels))
    else:
        found = counts(folders if "images" in given_to else gpurqa.extract(folders), labels=labels)
    assert found == {"copepod": 21, "egg": 17, "junk": 2}


def test_folders_that_the_labels_do_not_name_are_classes_only_on_the_users_word(folders, caplog):
    labels = {f"egg/{number}.png": "ab"[number % 2] for number in range(12)}
    assert counts(folders, labels=labels) == {"a": 6, "b": 6}
    assert "'copepod', 'egg' are not taken for classes" in caplog.text
    assert counts(folders, labels=labels, folder_labels=True) == {"a": 6, "b": 6, "copepod": 20, "egg": 8}


def test_labels_for_one_source_or_of_one_class_leave_the_class_folders(folders, tmp_path):
    fill(tmp_path / "new" / "station", 8)
    labels = {f"station/{number}.png": "ab"[number % 2] for number in range(6)}
    assert counts([folders, tmp_path / "new"], labels=labels) == {"a": 3, "b": 3, "copepod": 20, "egg": 20}
    assert counts(folders, labels={"egg/0.png": "junk", "egg/1.png": "junk"}) == {
        "copepod": 20,
        "egg": 18,
        "junk": 2,
    }


def test_class_folders_may_be_samples_too(folders):
    samples = {name: {"pixel_size_um": 2} for name in ("copepod", "egg")}
    assert counts(gpurqa.extract(folders, features="standard", samples=samples)) == {"copepod": 20, "egg": 20}


def test_predict_renames_predictions_as_it_does_labels(folders):
    found = gpurqa.predict(gpurqa.train(folders, **QUICK), folders, classes={"egg": "ovum"})
    assert set(found["label"]) == set(found["predicted"]) == {"copepod", "ovum"}


def test_the_classes_of_each_source_are_listed(folders, tmp_path, caplog):
    for name in ("stA", "stB"):
        fill(tmp_path / "new" / name, 5)
    gpurqa.train([folders, tmp_path / "new"], **QUICK)
    assert f"2 classes from the folders of {tmp_path / 'new'}: 'stA', 'stB'" in caplog.text
    assert f"2 classes from the folders of {folders}: 'copepod', 'egg'" in caplog.text


def test_folders_that_differ_only_in_spelling_are_one_class(folders, tmp_path):
    fill(tmp_path / "more" / "Copepod ", 5)
    assert counts([folders, tmp_path / "more"]) == {"copepod": 25, "egg": 20}
    table = gpurqa.extract([folders, tmp_path / "more"], features="standard")
    assert set(gpurqa.export(table)["class"]) == {"copepod", "egg"}


def test_every_repeated_option_counts_or_is_refused(folders, tmp_path):
    old, new, out = tmp_path / "old.csv", tmp_path / "new.csv", tmp_path / "t.parquet"
    old.write_text("id,class\negg/0.png,a\negg/1.png,a\n")
    new.write_text("id,class\negg/1.png,b\negg/2.png,b\n")
    assert not run("extract", folders, "-o", out, "--features", "standard", "--labels", old, "--labels", new)[
        0
    ]
    assert pd.read_parquet(out)["label"].dropna().tolist() == ["a", "b", "b"]
    for twice in (["--eps", 1, "--eps", 2], ["--features", "rqa", "--features", "esq"], ["-o", "other.csv"]):
        assert run("extract", folders, "-o", tmp_path / "u.parquet", *twice)[0] == 2


def test_a_table_is_never_taken_to_have_the_models_settings(folders, tmp_path):
    model, path = gpurqa.train(folders, features="paper", model="shrunk-lda"), tmp_path / "t.csv"
    gpurqa.extract(folders, output=path, features="paper", eps=0.5)
    (tmp_path / "t.csv.gpurqa.json").unlink()
    with pytest.raises(GpurqaError, match=r"eps=0\.5, not 3\.0"):
        gpurqa.predict(model, path)
    with pytest.raises(GpurqaError, match="does not say how it was measured"):
        gpurqa.predict(model, pd.read_csv(path).drop(columns="settings"))


def test_our_csv_saved_again_by_r_gives_the_same_predictions(folders, tmp_path):
    (folders / "broken.png").write_text("no image")
    table = gpurqa.extract(folders, features="standard")
    model = gpurqa.train(table, **QUICK)

    def as_r_writes(value):
        if isinstance(value, bool | np.bool_):
            return str(value).upper()
        return "NA" if pd.isna(value) else f'"{value}"' if isinstance(value, str) else f"{value:.15g}"

    lines = [["", *table.columns], *([str(number + 1), *row] for number, row in enumerate(table.to_numpy()))]
    (tmp_path / "r.csv").write_text("".join(",".join(map(as_r_writes, line)) + "\n" for line in lines))
    pd.testing.assert_frame_equal(gpurqa.predict(model, tmp_path / "r.csv"), gpurqa.predict(model, table))


def test_deep_images_share_one_white_with_their_run_and_their_model(tmp_path):
    def image(number, brightest):
        pixels = np.zeros((40, 40), np.uint16)
        pixels[10 : 20 + number % 9, 10 : 30 - number % 7] = 600
        pixels[12, 12] = brightest
        return pixels

    table = gpurqa.extract([image(number, (1020, 1030)[number % 2]) for number in range(12)], features="grey")
    assert table["grey_mean"].tolist() == pytest.approx([600 / 4095] * 12, abs=0.002)
    model = gpurqa.train(table.assign(label=["a", "b"] * 6), model="shrunk-lda")
    assert model.record.bit_depth == 12
    alone, among = gpurqa.predict(model, [image(0, 1020)]), gpurqa.predict(model, table)
    assert alone["probabilities"][0] == among["probabilities"][0]
    with pytest.raises(GpurqaError, match="bit_depth=10, not 12"):
        gpurqa.predict(model, gpurqa.extract([image(0, 1020)], features="grey"))
