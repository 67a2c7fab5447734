from dataclasses import dataclass

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from gpurqa import GpurqaError
from gpurqa.pipeline import slices
from gpurqa.pipeline.run import run
from gpurqa.pipeline.settings import Settings
from tests.pipeline.conftest import extract, picture, save

SETTINGS = Settings(("standard",))


@dataclass
class Doubling:
    name: str = "first"
    columns = ("area",)
    schema = pa.schema([("id", pa.string()), ("double", pa.float64())])

    @property
    def identity(self):
        return {"model": self.name}

    def __call__(self, rows, backend):
        return pa.table({"id": rows["id"], "double": pc.multiply(rows["area"], 2)})


@pytest.mark.parametrize("kind", ["images", "folder", "file", "csv", "frame"])
def test_a_step_gives_the_same_rows_from_any_input_and_resumes(cruise, tmp_path, out, kind, monkeypatch):
    monkeypatch.setattr(slices, "SLICE_ROWS", 25)
    save(cruise / "diatom" / "blank.png", 0 * picture(0))
    features = extract(cruise, output=tmp_path / "folder.parquet")
    features.to_parquet(tmp_path / "file.parquet", row_group_size=30)
    extract(cruise, output=tmp_path / "table.csv")
    source = {"images": cruise, "frame": features, "csv": tmp_path / "table.csv"}.get(
        kind, tmp_path / f"{kind}.parquet"
    )
    assert run(source, SETTINGS, step=Doubling(), output=out).statuses == {"ok": 80, "blank": 1}
    expected = pd.DataFrame({"id": features["id"], "double": 2 * features["area"]})
    pd.testing.assert_frame_equal(pd.read_parquet(out), expected)
    assert run(source, SETTINGS, step=Doubling(), output=out).reused == 81


def test_another_step_is_refused_by_name(cruise, out):
    run(cruise, SETTINGS, step=Doubling(), output=out)
    with pytest.raises(GpurqaError, match="model='first', not 'second'"):
        run(cruise, SETTINGS, step=Doubling("second"), output=out)


def test_a_table_is_never_overwritten_by_its_own_step(cruise, out):
    extract(cruise, output=out)
    with pytest.raises(GpurqaError, match="both input and output"):
        run(out, SETTINGS, step=Doubling(), output=out, overwrite=True)


def test_a_missing_column_is_named(cruise):
    with pytest.raises(GpurqaError, match="'area'"):
        run(extract(cruise, features="rqa"), SETTINGS, step=Doubling())
