"""What a release stores opens in every later one, and is measured alike until the measurement version rises.

Never rewrite a file in `released/`. When a version rises, add one beside it: `python -m tests.test_released`
writes the values, and the tables are from `gpurqa extract --features paper` of a copy of the images.
"""

import json
from pathlib import Path

import pandas as pd
import pytest

import gpurqa
from gpurqa.pipeline.settings import FORMAT_VERSION, MEASUREMENT_VERSION
from gpurqa.pipeline.tables import open_table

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


if __name__ == "__main__":
    if not VALUES.exists():
        short = {
            image: {name: float(f"{value:.6g}") for name, value in row.items()}
            for image, row in measured().items()
        }
        VALUES.write_text(json.dumps(short) + "\n")
