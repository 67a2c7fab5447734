"""The folder that `detect` writes, and the commands that read it."""

import json
import shutil

import cv2
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import gpurqa
from gpurqa import GpurqaError
from gpurqa.cli import app
from gpurqa.sources.crops import RECORD
from tests.detect.drawing import blank, ellipse, photograph, save, three_objects


@pytest.fixture
def fields(tmp_path):
    save(tmp_path / "fields" / "core" / "a.png", three_objects())
    save(tmp_path / "fields" / "core" / "empty.tif", photograph(blank()))
    save(tmp_path / "fields" / "edge.png", photograph(ellipse(blank(), (35, 200), (50, 40), ringed=True)))
    return tmp_path / "fields"


@pytest.fixture
def found(fields, tmp_path):
    gpurqa.detect(fields, tmp_path / "found")
    return tmp_path / "found"


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def extract(source):
    return gpurqa.extract(source, features="standard", backend="numpy", pixel_size=1)


def read(path):
    return cv2.imread(str(path), cv2.IMREAD_UNCHANGED)


def test_positions_and_crops(found):
    table = pd.read_csv(found / "objects.csv").set_index("id")
    row = table.loc["crops/core-a_0001.png"]
    place = row[["x", "y", "major_axis", "minor_axis", "angle"]].tolist()
    assert place == pytest.approx([100, 80, 101, 77, 30], abs=1.5)
    crop, mask = read(found / row.name), read(found / "masks" / "core-a_0001.png") > 0
    window = three_objects()[row.top : row.top + mask.shape[0], row.left : row.left + mask.shape[1]]
    np.testing.assert_array_equal(crop[..., 0][mask], window[mask])
    assert read(found / "overlays" / "core-empty.jpg").shape == (400, 400, 3)


def test_extract_takes_the_folder_as_it_is(found):
    table = extract(found).merge(pd.read_csv(found / "objects.csv"), on=["id", "sample"], how="outer")
    assert table["sample"].tolist() == ["core/a"] * 3 + ["edge"]
    assert table["label"].isna().all()
    assert table["completed"].tolist() == table["touches_border"].tolist() == [False] * 3 + [True]
    areas = [np.count_nonzero(read(found / name.replace("crops", "masks"))) for name in table["id"]]
    assert table["area_um2"].tolist() == areas


def test_empty_fields_are_samples(found):
    samples = json.loads(extract(found).attrs["gpurqa_samples"])
    assert {sample["name"] for sample in samples} == {"core/a", "core/empty", "edge"}


def test_a_folder_of_only_empty_fields(tmp_path):
    assert gpurqa.detect(photograph(blank()), tmp_path / "found").empty
    assert extract(tmp_path / "found").empty


def test_crops_measure_the_same_in_a_zip_and_when_sorted_and_renamed(found, tmp_path):
    expected = extract(found).sort_values("id").select_dtypes(float).to_numpy()
    zipped = extract(shutil.make_archive(tmp_path / "zipped", "zip", tmp_path, "found"))
    (tmp_path / "sorted" / "kind").mkdir(parents=True)
    for number, path in enumerate(sorted((found / "crops").iterdir())):
        shutil.copy(path, tmp_path / "sorted" / "kind" / f"{number}.png")
    labelled = extract(tmp_path / "sorted")
    assert set(labelled["label"]) == {"kind"}
    for table in (zipped, labelled):
        np.testing.assert_array_equal(table.sort_values("id").select_dtypes(float), expected)


def test_deleted_crops_and_corrected_masks_are_heeded(found):
    (found / "crops" / "edge_0001.png").unlink()
    first, second, third = (found / "masks" / f"core-a_000{number}.png" for number in (1, 2, 3))
    save(first, cv2.rectangle(np.zeros_like(read(first)), (20, 20), (49, 39), 255, -1))
    save(second, blank(5, 5))
    third.write_bytes(b"spoilt")
    table = extract(found)
    assert table["status"].tolist() == ["ok", "bad_mask", "bad_mask"]
    assert table["area_um2"][0] == 600


def test_deep_and_colour_fields_keep_their_values(tmp_path):
    image = three_objects()
    gpurqa.detect([image.astype(np.uint16) * 200, np.dstack([image, image // 2, image])], tmp_path / "found")
    deep, colour = (read(tmp_path / "found" / "crops" / f"{number}_0001.png") for number in (0, 1))
    assert deep[30, 30, 0] == 200 * int(colour[30, 30, 0]) > 200 * int(colour[30, 30, 1])
    areas = extract(tmp_path / "found")["area_um2"]
    assert areas[:3].tolist() == pytest.approx(areas[3:].tolist(), rel=0.01)


def test_any_number_of_workers_and_a_zip_give_the_same(fields, tmp_path):
    table = gpurqa.detect(fields, tmp_path / "one", workers=1)
    gpurqa.detect(fields, tmp_path / "three", workers=3)
    assert contents(tmp_path / "one") == contents(tmp_path / "three")
    pd.testing.assert_frame_equal(gpurqa.detect(shutil.make_archive(tmp_path / "z", "zip", fields)), table)


def test_an_unreadable_field_is_reported_and_is_no_sample(fields, tmp_path):
    (fields / "bad [red].png").write_bytes(b"not a picture")
    result = CliRunner().invoke(app, ["detect", str(fields), "-o", str(tmp_path / "found")])
    assert result.exit_code == 0
    assert "4 objects, 1 of them completed, in 3 of 4 fields" in result.output
    assert "'bad [red].png': not a PNG" in result.output
    assert len(json.loads(extract(tmp_path / "found").attrs["gpurqa_samples"])) == 3


def test_a_failed_run_leaves_things_as_they_were(found, tmp_path):
    before = contents(found)
    (tmp_path / "bad.png").write_bytes(b"not a picture")
    for output in (found, tmp_path / "new"):
        with pytest.raises(GpurqaError, match="no field could be read"):
            gpurqa.detect(tmp_path / "bad.png", output, overwrite=True)
    assert contents(found) == before
    assert not (tmp_path / "new").exists()


def test_nothing_is_overwritten_unasked(fields, found):
    with pytest.raises(GpurqaError, match="overwrite=True"):
        gpurqa.detect(fields, found)
    with pytest.raises(GpurqaError, match="gpurqa did not write it"):
        gpurqa.detect(fields, fields, overwrite=True)
    gpurqa.detect(fields / "edge.png", found, overwrite=True)
    assert len(contents(found)) == 5
    (found / "crops" / "notes.txt").write_text("mine")
    with pytest.raises(GpurqaError, match=r"notes\.txt"):
        gpurqa.detect(fields, found, overwrite=True)


def test_an_output_among_the_fields_is_not_searched(fields):
    first = gpurqa.detect(fields, fields / "found")
    pd.testing.assert_frame_equal(gpurqa.detect(fields, fields / "found", overwrite=True), first)


def test_awkward_names_stay_apart_and_stay_text(tmp_path):
    for name in ("=1+1.png", "=1+1.tif", "1-1.png", "é ü.png", "#.png"):
        save(tmp_path / "fields" / name, three_objects())
    table = gpurqa.detect(tmp_path / "fields", tmp_path / "found")
    assert table["sample"].nunique() == 5
    assert '"\'=1+1"' in (tmp_path / "found" / "objects.csv").read_text(encoding="utf-8")
    assert extract(tmp_path / "found")[["id", "sample"]].to_numpy().tolist() == (
        table[["id", "sample"]].to_numpy().tolist()
    )


@pytest.mark.parametrize(("text", "message"), [("{", "damaged"), ('{"format": 2}', "newer gpurqa")])
def test_a_record_that_cannot_be_read_is_refused(found, text, message):
    (found / RECORD).write_text(text)
    with pytest.raises(GpurqaError, match=message):
        extract(found)
