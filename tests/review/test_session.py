"""What the page can ask of the server, without a browser."""

import errno
import os
import shutil

import numpy as np
import pandas as pd
import pytest

import gpurqa
from gpurqa.review.labels import Conflict
from gpurqa.review.server import make_app
from gpurqa.review.session import Session
from gpurqa.review.views import View
from gpurqa.table.user_tables import read_classes, read_labels
from tests.export.cruises import fill
from tests.review.conftest import KINDS, kind_of


def opened(table, labels, model=None, prepare=True):
    session = Session(gpurqa.open_table(table), labels, model and gpurqa.load_model(model), None, False)
    if prepare:
        session.prepare()
    return session


def ids_of(session):
    return session.objects.columns["id"].to_pylist()


def give(session, rows, name, shown=None):
    return session.label(list(rows), [name] * len(rows), [shown] * len(rows))["action"]


def counts(session):
    return {each["name"]: each["confirmed"] for each in session.status()["classes"] if each["confirmed"]}


def shown(session, **view):
    return session.show(View(**view))["objects"]


def test_groups_are_of_look_alikes_and_a_few_labels_sort_the_rest(features, tmp_path):
    session = opened(features, tmp_path / "labels.csv")
    answer = session.show(View())
    members = [
        shown(session, kind="group", group=each["group"], grouping=answer["grouping"])
        for each in answer["groups"]
    ]
    kinds = [pd.Series([kind_of(each["id"]) for each in group]).value_counts() for group in members]
    assert sum(each.sum() for each in kinds) == 300
    assert sum(each.max() for each in kinds) > 270
    with pytest.raises(gpurqa.GpurqaError, match="two classes first"):
        session.learn()
    for kind in KINDS:
        give(session, [row for row, name in enumerate(ids_of(session)) if kind_of(name) == kind][:20], kind)
    similar = [kind_of(each["id"]) for each in shown(session, kind="similar", name=KINDS[0])[:40]]
    assert similar.count(KINDS[0]) >= 32  # By chance it would be 13.
    session.learn()
    suggested = [each for kind in KINDS for each in shown(session, kind="class", name=kind)]
    assert np.mean([kind_of(each["id"]) == each["suggested"] for each in suggested]) > 0.95
    assert len(read_labels(tmp_path / "labels.csv")) == 60  # Suggestions are never written.


@pytest.mark.parametrize("given", ["a model", "predictions of a table", "predictions of images"])
def test_predictions_are_suggested_sorted_and_filtered(features, model, tmp_path, given):
    table = features
    if given != "a model":
        data = features if "table" in given else features.with_name("images")
        samples = {"st0": {"depth_m": 5}, "st1": {"depth_m": 50}}
        table = gpurqa.predict_to(model, data, tmp_path / "classes.parquet", samples=samples).output
    session = opened(table, tmp_path / "labels.csv", model if given == "a model" else None)
    view = {"kind": "class", "name": KINDS[0]}
    confidence = [each["confidence"] for each in shown(session, **view)]
    assert confidence == sorted(confidence, reverse=True) and len(confidence) > 90
    assert [each["confidence"] for each in shown(session, **view, reverse=True)] == sorted(confidence)
    for narrowed in ({"sample": "st1"}, {"sample": "T1"}, {"min_depth": 10}):
        assert {each["id"][:3] for each in shown(session, **view, **narrowed)} == {"st1"}
    assert all(each["confidence"] < 0.7 for each in shown(session, **view, unsure=True))
    novelty = session.state.novelty[[each["row"] for each in shown(session, **view, sort="novelty")]]
    assert list(novelty) == sorted(novelty, reverse=True) and novelty[0] > novelty[-1]
    first = shown(session, **view, sort="similarity")[0]
    give(session, [first["row"]], KINDS[0])
    detail = session.detail(shown(session, **view)[0]["row"])
    assert [each["row"] for each in detail["neighbours"]] == [first["row"]]
    assert len(detail["outline"]) > 20 and detail["plot"].startswith("data:image/png")


def test_images_are_measured_with_the_sets_that_the_model_reads(features, model, tmp_path):
    images = features.with_name("images") / "st0"
    labels = {path.name: kind_of(path.name) for path in images.iterdir()}
    gpurqa.train(images, tmp_path / "grey.model", features="grey", labels=labels, model="shrunk-lda")
    table = gpurqa.predict_to(model, images, tmp_path / "classes.parquet").output
    session = opened(table, tmp_path / "labels.csv", tmp_path / "grey.model")
    expected = gpurqa.predict(tmp_path / "grey.model", images)
    assert list(session.state.novelty) == list(expected["novelty"])


def test_a_random_sample_scores_the_predictions(features, model, tmp_path):
    session = opened(features, tmp_path / "labels.csv", model)
    drawn = shown(session, kind="random")[:20]
    names = ["other"] * 5 + [each["suggested"] for each in drawn[5:]]
    session.label([each["row"] for each in drawn], names, [None] * 20)
    give(
        session, [shown(session, kind="random")[50]["row"]], "other"
    )  # It was picked out, and does not count.
    assert session.show(View("random"))["check"] == (20, 15)


def test_a_label_that_was_not_shown_is_never_overwritten(features, tmp_path):
    first, second = (opened(features, tmp_path / "labels.csv", prepare=False) for _ in range(2))
    action = give(first, [0, 1], "a")
    with pytest.raises(Conflict, match="1 of these objects has"):
        give(second, [1, 2], "b")
    give(second, [2], "b")
    give(second, [1], "b", shown="a")
    with pytest.raises(Conflict):
        first.undo(action)
    assert counts(first) == counts(second) == {"a": 1, "b": 2}


def test_renaming_and_merging_can_be_undone(features, model, tmp_path):
    session = opened(features, labels := tmp_path / "labels.csv", model)
    give(session, [0, 1], KINDS[0])
    give(session, [2], KINDS[1])
    before = session.status()
    action = session.rename(KINDS[0], KINDS[1].upper())["action"]
    assert counts(session) == {KINDS[1]: 3}
    assert read_classes(tmp_path / "labels.classes.csv") == {KINDS[0]: KINDS[1]}
    assert opened(features, labels, model).status()["classes"] == session.status()["classes"]
    session.undo(action)
    assert session.status() == before
    assert not (tmp_path / "labels.classes.csv").exists()
    action = session.rename(KINDS[0], KINDS[0].upper())["action"]
    assert set(read_labels(labels).values()) == {KINDS[0].upper(), KINDS[1]}
    session.undo(action)
    assert set(read_labels(labels).values()) == {KINDS[0], KINDS[1]}
    session.rename(KINDS[0], "new")
    with pytest.raises(gpurqa.GpurqaError, match="is now 'new'"):
        give(session, [9], KINDS[0])
    session.rename("new", KINDS[0])
    assert session.status() == before


def test_undoing_a_merge_restores_the_rows_of_other_tables(features, tmp_path):
    (labels := tmp_path / "labels.csv").write_text(
        "id,class\nother.png,egg\nst0/0.png,egg\nst1/1.png,larva\n"
    )
    session, before = opened(features, labels, prepare=False), read_labels(labels)
    action = session.rename("egg", "larva")["action"]
    assert set(read_labels(labels).values()) == {"larva"}
    session.undo(action)
    assert read_labels(labels) == before


def test_labels_that_a_stale_copy_is_saved_over_are_kept_aside(features, tmp_path):
    session = opened(features, labels := tmp_path / "labels.csv", prepare=False)
    give(session, [0], "a")
    stale = labels.read_bytes()
    give(session, [1, 2], "a")
    labels.write_bytes(stale)
    assert "2 labels" in session.status()["notice"]
    assert [len(read_labels(each)) for each in tmp_path.glob("labels.before-*")] == [3]


def test_an_id_that_fits_two_objects_is_split_when_one_is_changed(tmp_path):
    sources = [fill(tmp_path / name, 1) for name in ("a", "b")]
    table = gpurqa.extract_to(sources, tmp_path / "t.parquet", features="standard").output
    (labels := tmp_path / "labels.csv").write_text("id,class\n0.png,egg\n")
    give(opened(table, labels, prepare=False), [0], None, shown="egg")
    assert read_labels(labels) == {(sources[1] / "0.png").as_posix(): "egg"}


def test_an_existing_file_is_carried_on_with_all_that_it_holds(features, tmp_path):
    text = (
        "My labels\nFile;Taxon;Note\n0.png;Copépode;big\nST1\\1;egg;\nelsewhere.png;egg;x\n2.png;;unclear\n"
    )
    (labels := tmp_path / "labels.csv").write_bytes(text.encode("cp1252"))
    session = opened(features, labels, prepare=False)
    assert counts(session) == {"Copépode": 1, "egg": 1}
    give(session, [ids_of(session).index("st1/1.png")], "larva", shown="egg")
    assert read_labels(labels) == {"0.png": "Copépode", "elsewhere.png": "egg", "st1/1.png": "larva"}
    assert pd.read_csv(labels).set_index("id")["Note"].dropna().tolist() == ["big", "x", "unclear"]
    assert (tmp_path / "labels.csv.bak").read_bytes() == text.encode("cp1252")
    session.rename("Copépode", "copepod")
    assert counts(session) == counts(opened(features, labels, prepare=False)) == {"copepod": 1, "larva": 1}


def test_objects_of_one_name_and_awkward_classes_reach_training_and_export(tmp_path):
    sources = [fill(tmp_path / name, 4) for name in ("a", "b")]
    fill(tmp_path / "a" / "inner", 2)
    table = gpurqa.extract_to(sources, tmp_path / "t.parquet", features="standard").output
    session = opened(table, labels := tmp_path / "labels.csv", prepare=False)
    names = ["=1+1", "NA", "a/b <i>", "-5 m", 'say "x", y'] * 2
    session.label(list(range(10)), names, [None] * 10)
    assert "'=1+1" in labels.read_text("utf-8-sig")
    assert gpurqa.extract(sources, features="standard", labels=labels)["label"].tolist() == names
    assert counts(opened(table, labels, prepare=False)) == dict.fromkeys(names, 2)
    gpurqa.review(table, labels, folders=tmp_path / "sorted")
    again = gpurqa.extract(tmp_path / "sorted", features="standard")
    assert again["label"].value_counts().tolist() == [2] * 5
    assert set(again["pixel_hash"]) == set(gpurqa.open_table(table).to_pandas()["pixel_hash"])
    with pytest.raises(gpurqa.GpurqaError, match="exists"):
        gpurqa.review(table, labels, folders=tmp_path / "sorted")


def test_an_action_that_the_disk_refuses_is_not_done(features, tmp_path, monkeypatch):
    session = opened(features, tmp_path / "labels.csv", prepare=False)
    give(session, [0], "a")

    def full(_):
        raise OSError(errno.ENOSPC, "No space left")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(gpurqa.GpurqaError, match="disk is full"):
        give(session, [1], "a")
    assert counts(session) == {"a": 1} and len(read_labels(tmp_path / "labels.csv")) == 1


def test_images_that_have_gone_say_so(tmp_path):
    table = gpurqa.extract_to(fill(tmp_path / "in", 3), tmp_path / "t.parquet", features="standard").output
    shutil.rmtree(tmp_path / "in")
    assert all("missing" in each["fault"] for each in shown(opened(table, tmp_path / "l.csv"), kind="rest"))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("labels.txt", None, "must end in .csv"),
        ("table.csv", "source,id,label,status\n", "a table of features"),
        ("notes.csv", "a,b,c\n1,2,3\n", "no header"),
        (
            "e.csv",
            "object_id,object_annotation_category,object_annotation_status\na,b,predicted\n",
            "EcoTaxa",
        ),
    ],
)
def test_other_files_are_not_written_to(features, tmp_path, name, content, message):
    if content:
        (tmp_path / name).write_text(content)
    with pytest.raises(gpurqa.GpurqaError, match=message):
        gpurqa.review(features, tmp_path / name)
    assert content is None or (tmp_path / name).read_text() == content


def test_the_server_answers_only_to_its_key(features, tmp_path):
    client = make_app(opened(features, tmp_path / "labels.csv", prepare=False), "secret").test_client()
    assert client.post("/api/status", json={}).status_code == 403
    assert client.post("/api/status", json={}, headers={"X-Key": "secret"}).json["unlabelled"] == 300
    assert (
        client.post("/api/status", json={}, headers={"X-Key": "secret", "Host": "other.test"}).status_code
        == 400
    )
    assert client.post("/api/detail", json={"row": -1}, headers={"X-Key": "secret"}).status_code == 400
