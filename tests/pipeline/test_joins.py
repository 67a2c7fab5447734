import shutil
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

import gpurqa
from gpurqa import GpurqaError
from gpurqa.pipeline import measure
from gpurqa.pipeline.tables import open_table
from gpurqa.sources.samples import Sample
from tests.pipeline.conftest import assert_same, extract, picture, save


def test_changed_labels_give_a_fresh_run_without_measuring(cruise, out, tmp_path, monkeypatch):
    files = {"labels": tmp_path / "labels.csv", "classes": tmp_path / "classes.csv"}
    files["labels"].write_text("id,class\n001.png,calanus\n")
    extract(cruise, output=out, labels=files["labels"])
    files["labels"].write_text("id,class\n001.png,oithona\ndiatom/070.png,chain\nnobody.png,chain\n")
    files["classes"].write_text("old,new\noithona,cyclopoid\n")
    fresh = extract(cruise, **files)
    assert fresh["label"].dropna().to_dict() == {1: "cyclopoid", 70: "chain"}
    monkeypatch.delattr(measure, "find_shape")
    for _ in range(2):
        assert gpurqa.extract_to(cruise, out, features="paper", **files).unmatched == ["nobody.png"]
        assert_same(out, fresh)


def test_classes_rename_folders(cruise, tmp_path):
    (tmp_path / "classes.csv").write_text("old,new\ndiatom,plant\n")
    assert set(extract(cruise, classes=tmp_path / "classes.csv")["label"]) == {"copepod", "plant"}


def test_a_label_that_fits_two_images_is_refused(cruise, out, tmp_path):
    save(cruise / "diatom" / "001.png", picture(100))
    (tmp_path / "labels.csv").write_text("id,class\n001.png,calanus\n")
    with pytest.raises(GpurqaError, match="fits two images"):
        extract(cruise, output=out, labels=tmp_path / "labels.csv")
    with pytest.raises(GpurqaError, match="unfinished"):
        open_table(out)


def test_changed_samples_give_a_fresh_run(cruise, out, tmp_path):
    samples = tmp_path / "samples.csv"
    for size in (3, 4):
        samples.write_text(
            f"sample,volume_ml,pixel_size_um,time\nDiatom,5,{size},2013-08-25 07:03\nelsewhere,1,1,\n"
        )
        table = extract(cruise, output=out, samples=samples, pixel_size=2)
        assert_same(out, extract(cruise, samples=samples, pixel_size=2))
        assert table["pixel_size_um"].tolist() == [2] * 40 + [size] * 40
        assert (table["area_um2"] == table["area"] * table["pixel_size_um"] ** 2).all()
        time = datetime(2013, 8, 25, 7, 3, tzinfo=UTC)
        assert table.loc[79, "time"] == time
        assert (
            open_table(out).samples
            == open_table(table).samples
            == (Sample("Diatom", 5, None, size, time.isoformat(), objects=40),)
        )


def test_a_changed_mask_gives_a_fresh_run(tmp_path, out):
    for name in ("a.png", "b.png"):
        save(tmp_path / "images" / name, picture(0))
    for side in (10, 20):
        save(tmp_path / "masks" / "a.png", np.pad(np.full((side, side), 255, np.uint8), (48 - side) // 2))
        table = extract(tmp_path / "images", masks=tmp_path / "masks", output=out)
        assert table["status"].tolist() == ["ok", "bad_mask"]
        assert table.loc[0, "area"] == side**2
    with pytest.raises(GpurqaError, match="masks=True, not False"):
        extract(tmp_path / "images", output=out)


@pytest.mark.parametrize("masks", ["masks", "masks.zip"])
@pytest.mark.parametrize("expanded", [False, True])
def test_masks_within_the_source_are_not_objects(tmp_path, masks, expanded):
    disk = tmp_path / "disk"
    save(disk / "masks of mine" / "a.png", picture(0))
    for name in ("a.png", "masks of mine/a.png"):
        save(disk / "masks" / name, np.pad(np.full((10, 10), 255, np.uint8), 19))
    if masks == "masks.zip":
        shutil.make_archive(disk / "masks", "zip", disk / "masks")
        shutil.rmtree(disk / "masks")
    table = extract([disk / masks, disk / "masks of mine"] if expanded else disk, masks=disk / masks)
    assert table["area"].tolist() == [100]


def test_images_may_be_their_own_masks(cruise):
    assert extract(cruise, masks=cruise)["status"].tolist() == ["ok"] * 80


def test_pandas_gets_the_samples_and_where_the_labels_came_from(cruise, out, tmp_path):
    files = {"labels": tmp_path / "labels.csv", "samples": tmp_path / "samples.csv"}
    files["labels"].write_text("id,class\n001.png,calanus\n")
    files["samples"].write_text("sample,volume_ml\ndiatom,5\n")
    for given in (files, {}):
        frame = extract(cruise, output=out, overwrite=True, **given)
        assert_same(out, frame)
        table = open_table(pd.read_parquet(out))
        assert table.samples == ((Sample("diatom", 5, objects=40),) if given else ())
        assert (
            table.record.given
            == open_table(out).record.given
            == {name: [str(file)] for name, file in given.items()}
        )
