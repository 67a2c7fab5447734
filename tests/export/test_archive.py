import codecs
import csv
import io
import json
import shutil
import zipfile

import cv2
import numpy as np
import pandas as pd
import pytest

import gpurqa
from gpurqa.pipeline.tables import open_table
from gpurqa.synthetic.cruise import draw_cell, write_cruise

FEATURES = {"features": "standard", "workers": 1}


@pytest.fixture(scope="module")
def cruise(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    write_cruise(folder)
    joined = {"labels": folder / "labels.csv", "samples": folder / "samples.csv"}
    gpurqa.extract_to(folder / "bins", folder / "features.parquet", **joined, **FEATURES)
    gpurqa.train(folder / "features.parquet", folder / "model", model="lda", features="standard")
    gpurqa.predict_to(folder / "model", folder / "features.parquet", folder / "classes.parquet")
    return folder


def draw(folder, *names):
    for seed, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        image = draw_cell("detritus", np.random.default_rng(seed))
        (folder / name).write_bytes(cv2.imencode(".png", image)[1].tobytes())


def imported(path, update=False):
    """Give an archive's rows by id, having checked them by the rules of EcoTaxa's importer."""
    found = {}
    with zipfile.ZipFile(path) as archive:
        members = set(archive.namelist())
        for member in (name for name in members if name.endswith(".tsv")):
            data = archive.read(member)
            assert member.startswith("ecotaxa") and data.startswith(codecs.BOM_UTF8)
            types, *rows = csv.DictReader(io.StringIO(data.decode("utf-8-sig")), delimiter="\t")
            assert set(types.values()) == {"[t]", "[f]"}
            assert all(f"{prefix}_id" in types for prefix in {name.split("_")[0] for name in types} - {"img"})
            for row in rows:
                assert None not in row and None not in row.values() and row["object_id"] not in found
                assert all(len(cell) <= 250 for cell in row.values())
                assert all(np.isfinite(float(row[name] or 0)) for name in row if types[name] == "[f]")
                assert bool(row.get("object_annotation_status")) == bool(
                    row.get("object_annotation_category")
                )
                assert "img_file_name" not in row if update else row["img_file_name"] in members
                found[row["object_id"]] = row
    return found


def test_an_archive_of_bins_reads_back_as_it_was(cruise, tmp_path):
    gpurqa.export(cruise / "classes.parquet", tmp_path / "a.zip")
    assert [path.name for path in tmp_path.iterdir()] == ["a.zip"]
    before, classes = (open_table(cruise / f"{name}.parquet") for name in ("features", "classes"))
    after = gpurqa.extract_to(tmp_path / "a.zip", None, **FEATURES).table
    same = [
        name
        for name in before.schema.names
        if not name.startswith(("source", "annotation", "locator", "label_source"))
    ]
    assert after.read(same).equals(before.read(same))
    assert [each.volume_ml for each in after.samples] == [each.volume_ml for each in before.samples[:-1]]
    rows, expected = pd.DataFrame(imported(tmp_path / "a.zip").values()), classes.to_pandas()
    assert (
        rows["object_annotation_category"].tolist()
        == expected["label"].fillna(expected["predicted"]).tolist()
    )
    assert rows["object_gpurqa_hu1"].map(float).tolist() == before.to_pandas()["hu1"].tolist()
    assert (rows["object_date"][0], rows["object_time"][0]) == ("20240601", "060000")


def test_features_are_measured_again_and_moved_images_are_found(cruise, tmp_path):
    draw(tmp_path / "net", "day1/1.png", "detritus/2.png")
    (tmp_path / "net/broken.png").write_bytes(b"not an image")
    gpurqa.predict_to(cruise / "model", tmp_path / "net", tmp_path / "p.csv")
    areas = gpurqa.extract(tmp_path / "net", **FEATURES).set_index("id")["area"]
    (tmp_path / "net").rename(tmp_path / "moved")
    with pytest.raises(gpurqa.GpurqaError, match="source="):
        gpurqa.export(tmp_path / "p.csv", tmp_path / "a.zip")
    gpurqa.export(tmp_path / "p.csv", tmp_path / "a.zip", source=tmp_path / "moved")
    rows = imported(tmp_path / "a.zip")
    assert {name: float(row["object_gpurqa_area"]) for name, row in rows.items()} == areas.dropna().to_dict()
    assert [row["object_annotation_status"] for row in rows.values()] == ["predicted", "predicted"]

    written = (tmp_path / "a.zip").read_bytes()
    (tmp_path / "moved/day1/1.png").unlink()
    with pytest.raises(gpurqa.GpurqaError, match="the source has changed"):
        gpurqa.export(tmp_path / "p.csv", tmp_path / "a.zip", source=tmp_path / "moved", overwrite=True)
    assert (tmp_path / "a.zip").read_bytes() == written


def test_ids_are_unique_across_sources_and_fit(tmp_path):
    long = "/".join(["d" * 100] * 3) + ".png"
    draw(tmp_path / "a", "1.png", "é =x.png", long)
    draw(tmp_path / "b", "0.png", "1.png")
    table = gpurqa.extract([tmp_path / "a", tmp_path / "b"], **FEATURES).assign(label='a\t"b"')
    gpurqa.export(table[::-1], tmp_path / "new.zip")
    gpurqa.export(table, tmp_path / "update.zip", update=True)
    rows = imported(tmp_path / "new.zip")
    assert len(rows) == 5 and {"é =x.png", "0.png"} < set(rows) == set(
        imported(tmp_path / "update.zip", True)
    )
    back = gpurqa.extract(tmp_path / "new.zip", **FEATURES)
    assert back["area"].tolist() == table["area"][::-1].tolist()


def test_an_update_never_touches_what_a_person_judged(cruise, tmp_path):
    statuses = ["validated", "dubious", "predicted", ""]
    draw(tmp_path / "in", *(f"{k}.png" for k in range(4)))
    lines = ["object_id\timg_file_name\tobject_annotation_status\tobject_annotation_category"]
    lines += [f"00{k}\t{k}.png\t{status}\t{status and 'Acartia'}" for k, status in enumerate(statuses)]
    (tmp_path / "in/ecotaxa_x.tsv").write_text("\n".join(lines))
    table = gpurqa.predict(cruise / "model", tmp_path / "in")

    def categories(name, **options):
        gpurqa.export(table, tmp_path / name, **options)
        rows = imported(tmp_path / name, bool(options))
        assert all(row["object_gpurqa_predicted"] and row["object_gpurqa_area"] for row in rows.values())
        return [rows[f"00{k}"].get("object_annotation_category") for k in range(4)]

    guesses = table["predicted"].tolist()[2:]
    assert categories("update.zip", update=True) == [None] * 4
    assert categories("annotate.zip", update=True, annotate=True) == [None, None, *guesses]
    assert categories("new.zip") == ["Acartia", "Acartia", *guesses]

    # An older copy of the same objects, from before anyone judged them, changes nothing.
    table["sample"] = "s"
    older = table.assign(
        source=table["source"].str.replace("/in/", "/old/"), annotation_status=None, label=None
    )
    shutil.copytree(tmp_path / "in", tmp_path / "old")
    table = pd.concat([older, table], ignore_index=True)
    assert categories("both.zip", update=True, annotate=True) == [None, None, *guesses]


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize(
    ("title", "cell", "is_annotated"),
    [
        ("object_annotation_status", "", True),
        ("object_annotation_status", "validated", False),
        ("object_annotation_status", "dubious", False),
        ("object_annotation_category", "Acartia", False),
        ("object_area", "1", False),
    ],
)
def test_only_a_table_of_statuses_says_that_nobody_judged(title, cell, is_annotated, zipped, tmp_path):
    draw(source := tmp_path / "in", "1.png")
    (source / "ecotaxa_x.tsv").write_text(f"object_id\timg_file_name\t{title}\na\t1.png\t{cell}\n")
    table = gpurqa.extract(shutil.make_archive(source, "zip", source) if zipped else source, **FEATURES)
    gpurqa.export(table.assign(predicted="x"), tmp_path / "a.zip", update=True, annotate=True)
    assert ("object_annotation_status" in imported(tmp_path / "a.zip", True)["a"]) == is_annotated


def test_a_folders_name_is_validated_only_on_the_users_word(tmp_path):
    draw(tmp_path / "in", "a/1.png", "b/2.png")
    (tmp_path / "labels.csv").write_text("id,class\n2.png,c\n")
    table = gpurqa.extract(tmp_path / "in", **FEATURES)

    def annotations(rows, **options):
        gpurqa.export(rows, tmp_path / "a.zip", overwrite=True, **options)
        found = imported(tmp_path / "a.zip").values()
        return [f"{row['object_annotation_status']} {row['object_annotation_category']}" for row in found]

    predicted = table.assign(predicted=["b", "a"])
    assert annotations(table) == ["predicted a", "predicted b"]
    assert annotations(predicted) == ["predicted b", "predicted a"]
    assert annotations(table.assign(label="renamed")) == ["predicted renamed"] * 2
    assert annotations(predicted, folder_labels=True) == ["validated a", "validated b"]
    assert annotations(predicted, folder_labels=False) == ["predicted b", "predicted a"]
    assert annotations(predicted, labels=tmp_path / "labels.csv") == ["predicted b", "validated c"]
    joined = gpurqa.extract(tmp_path / "in", labels=tmp_path / "labels.csv", **FEATURES)
    assert annotations(joined.assign(predicted="b")) == ["predicted b", "validated c"]


def test_subsamples_and_places_survive(tmp_path):
    draw(tmp_path / "in", "net/1.png")
    (tmp_path / "s.csv").write_text(
        "sample,volume_m3,fraction,lat,lon,time\nnet,12.5,1/8,-5,350,2024-01-02 00:03"
    )
    gpurqa.export(gpurqa.extract(tmp_path / "in", **FEATURES), tmp_path / "a.zip", samples=tmp_path / "s.csv")
    back = gpurqa.extract_to(tmp_path / "a.zip", None, **FEATURES).table
    assert (back.samples[0].volume_ml, back.samples[0].subsample_fraction) == (12.5e6, 1 / 8)
    row = back.to_pandas().iloc[0]
    assert (row["longitude"], str(row["time"])) == (-10, "2024-01-02 00:03:00+00:00") and pd.isna(
        row["label"]
    )


def test_refusals(cruise, tmp_path):
    table = gpurqa.extract(cruise / "bins", **FEATURES)
    wide = pd.concat([table, pd.DataFrame(0.0, table.index, [f"f{k}" for k in range(500)])], axis=1)
    with pytest.raises(gpurqa.GpurqaError, match="500 numeric columns"):
        gpurqa.export(wide, tmp_path / "wide.zip")

    source = shutil.make_archive(tmp_path / "bins", "zip", cruise / "bins")
    with pytest.raises(gpurqa.GpurqaError, match="part of the input"):
        gpurqa.export(gpurqa.extract(source, **FEATURES), source, overwrite=True)

    manifest = shutil.copytree(cruise / "classes.parquet", tmp_path / "p.parquet") / "_run.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"finished": False}))
    with pytest.raises(gpurqa.GpurqaError, match="unfinished"):
        gpurqa.export(manifest.parent, tmp_path / "counts.csv")


@pytest.mark.parametrize("name", ["ecotaxa/planktoscope.zip", "ecotaxa/export", "ifcb/bins"])
def test_real_sources_read_back(data, name, tmp_path):
    before = gpurqa.extract(data / "instruments" / name, **FEATURES)
    gpurqa.export(before, tmp_path / "a.zip")
    assert len(imported(tmp_path / "a.zip")) == len(before)
    same = ["id", "label", "sample", "time", "depth_m", "latitude", "pixel_size_um", "area", "contrast"]
    pd.testing.assert_frame_equal(gpurqa.extract(tmp_path / "a.zip", **FEATURES)[same], before[same])
