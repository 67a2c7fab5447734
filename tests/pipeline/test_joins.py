from datetime import UTC, datetime

import numpy as np
import pytest

import gpurqa
from gpurqa import GpurqaError
from gpurqa.pipeline import measure
from gpurqa.pipeline.tables import open_table
from gpurqa.sources.units import Sample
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
    save(cruise / "diatom" / "001.png", picture(1))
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
            == (Sample("Diatom", 5, None, size, time.isoformat()),)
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
