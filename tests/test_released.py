"""What a release stores opens in every later one, and is measured alike until the measurement version rises.

Never rewrite a file in `released/`. When a version rises, add one beside it: `python -m tests.test_released`
writes the values, and the tables are from `gpurqa extract --features paper` of a copy of the images.
`cruise-1` holds what release 0.1.0 made of its `images`, and of a drawn field.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import gpurqa
from gpurqa.pipeline.tables import open_table
from gpurqa.table.provenance import FORMAT_VERSION, MEASUREMENT_VERSION

RELEASED = Path(__file__).with_name("released")
VALUES = RELEASED / f"measurement-{MEASUREMENT_VERSION}.json"


def measured():
    table = gpurqa.extract(RELEASED / "images", features="all", backend="cpu").set_index("id")
    return table.loc[table["status"] == "ok", "area":].to_dict("index")


def test_the_same_images_give_the_same_values():
    found, expected = measured(), json.loads(VALUES.read_text())
    assert found.keys() == expected.keys()
    for image, values in expected.items():
        now = {name: found[image][name] for name in values}
        assert now == pytest.approx(values, rel=1e-3, abs=1e-4), f"{image}: raise MEASUREMENT_VERSION"


@pytest.mark.parametrize("suffix", [".parquet", ".csv"])
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_stored_table_opens_whole(version, suffix):
    table = open_table(RELEASED / f"format-{version}{suffix}")
    rows = table.to_pandas().set_index("id")
    assert table.record.settings.features == ("standard", "rqa", "esq")
    assert rows["status"].value_counts().to_dict() == {"ok": 4, "blank": 1}
    assert set(rows["label"]) == {"drawn"}
    values = json.loads((RELEASED / f"measurement-{table.record.measurement_version}.json").read_text())
    expected = pd.DataFrame(values).T[list(table.feature_columns)]
    assert expected.shape == (4, 25)
    assert rows.loc[expected.index, expected.columns].to_numpy() == pytest.approx(
        expected.to_numpy(), rel=1e-5
    )


CRUISE = RELEASED / "cruise-1"


def test_an_old_model_gives_its_old_predictions_on_an_old_table(tmp_path):
    for name in ("predictions.parquet", "predictions.csv"):
        expected = open_table(CRUISE / name).to_pandas()
        found = gpurqa.predict(CRUISE / "lda.model", CRUISE / "features.parquet", tmp_path / name)
        pd.testing.assert_frame_equal(found[expected.columns], expected)
        assert open_table(tmp_path / name).record.measurement_version == 1
        assert open_table(tmp_path / name).record.model == open_table(CRUISE / name).record.model


def test_an_old_table_keeps_every_stored_value():
    stored = pd.read_parquet(CRUISE / "features.parquet")
    opened = open_table(CRUISE / "features.parquet").to_pandas()
    others = stored.columns.drop("sample")
    pd.testing.assert_frame_equal(opened[others], stored[others])
    joined = opened["sample"] + (" (" + opened["size_fraction"] + ")").fillna("")
    assert joined.tolist() == stored["sample"].tolist()
    assert opened["label_source"].value_counts().to_dict() == {"folder": 12, "ecotaxa": 1}
    assert gpurqa.train(CRUISE / "features.parquet", model="shrunk-lda").counts == (1, 6, 6)


@pytest.mark.parametrize("name", ["predictions.parquet", "predictions.csv"])
def test_old_predictions_give_right_concentrations_and_an_archive(name, tmp_path):
    by_sample = gpurqa.export(CRUISE / name).groupby("sample")["per_litre"].sum()
    assert by_sample.to_dict() == pytest.approx(
        {"net": (4 * 4 + 2 * 64) / 2000, "st1": 12, "st1 (night)": 12}
    )
    assert gpurqa.export(CRUISE / name, by="depth").groupby("depth_from_m")["per_litre"].sum()[0] == 12
    gpurqa.export(CRUISE / name, tmp_path / "a.zip", source=CRUISE / "images")
    areas = gpurqa.extract(tmp_path / "a.zip", features="standard")["area"]
    assert areas.tolist() == pd.read_parquet(CRUISE / "features.parquet")["area"].tolist()


def test_an_old_model_refuses_images_and_new_tables():
    for data in (CRUISE / "images", gpurqa.extract(CRUISE / "images", features="standard")):
        with pytest.raises(gpurqa.GpurqaError, match="measurement version"):
            gpurqa.predict(CRUISE / "lda.model", data)


def test_an_old_table_is_not_resumed_but_may_be_replaced(tmp_path):
    out = shutil.copytree(CRUISE / "features.parquet", tmp_path / "features.parquet")
    with pytest.raises(gpurqa.GpurqaError, match="measurement version=1, not 2"):
        gpurqa.extract(CRUISE / "images", output=out, features="standard")
    assert len(gpurqa.extract(CRUISE / "images", output=out, features="standard", overwrite=True)) == 18
    assert len(pd.read_parquet(out)) == 18


def test_an_old_folder_of_detect_gives_the_same_objects():
    expected, found = (
        open_table(CRUISE / "found.csv").to_pandas(),
        gpurqa.extract(CRUISE / "found", features="standard"),
    )
    same = ["id", "sample", *open_table(found).feature_columns]
    pd.testing.assert_frame_equal(found[same], expected[same])


if __name__ == "__main__":
    if not VALUES.exists():
        short = {
            image: {name: float(f"{value:.6g}") for name, value in row.items()}
            for image, row in measured().items()
        }
        VALUES.write_text(json.dumps(short) + "\n")
