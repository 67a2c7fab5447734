import csv
import json

import pandas as pd
import pytest

from gpurqa import GpurqaError
from gpurqa.outline.shape import Segmentation
from gpurqa.pipeline.tables import is_table, open_table
from gpurqa.recurrence.parameters import Parameters
from gpurqa.table.folder import list_parts
from gpurqa.table.provenance import Provenance, Settings
from tests.pipeline.conftest import assert_same, extract, picture, save

AWKWARD = ["=1+1", "'=1+1", "+a", "-b", "@c", " =d", "'quoted", "NA", "007", "a,b;c", "Æ µ"]


def test_settings_survive_json_and_name_their_differences():
    settings = Settings(("rqa",), Segmentation("dark", 12, 31), Parameters(m=3, norm="maximum"))
    record = Provenance(settings)
    assert Provenance.from_json(json.loads(json.dumps(record.to_json())), "it") == record
    assert Provenance.from_text(record.to_text(), ("rqa",)) == record
    other = Provenance(Settings(("rqa",), settings.segmentation, Parameters(m=4, norm="maximum")))
    assert record.differences(other) == ["m=3, not 4"]


def test_every_form_of_a_table_opens_the_same(cruise, out, tmp_path):
    frame = extract(cruise, output=out, eps=2)
    extract(cruise, output=tmp_path / "out.csv", eps=2)
    pd.read_parquet(out).to_parquet(tmp_path / "one.parquet")
    for form in (out, tmp_path / "out.csv", tmp_path / "one.parquet", frame):
        assert is_table(form)
        table = open_table(form)
        assert (table.num_rows, table.settings.recurrence.eps, len(table.feature_columns)) == (80, 2, 25)
        assert_same(table.to_pandas(), frame)
        with pytest.raises(GpurqaError, match="no column 'nothing'"):
            table.read(["nothing"])
    assert not is_table(cruise)


def test_text_stays_text_in_a_csv_and_comes_back(tmp_path):
    for name in AWKWARD:
        save(tmp_path / "images" / name / "x.png", picture(0))
    path = tmp_path / "out.csv"
    extract(tmp_path / "images", output=path)
    with path.open(encoding="utf-8-sig", newline="") as file:
        cells = [row[name] for row in csv.DictReader(file) for name in ("id", "label")]
    assert not [cell for cell in cells if cell.strip().startswith(tuple("=+-@"))]
    assert sorted(open_table(path).to_pandas()["label"]) == sorted(AWKWARD)
    assert {each.name for each in tmp_path.iterdir()} == {"images", "out.csv", "out.csv.gpurqa.json"}


def test_a_csv_saved_again_by_a_spreadsheet_gives_the_same_rows(cruise, tmp_path):
    frame = extract(cruise)
    text = frame.rename(columns=str.upper).to_csv(sep=";", decimal=",", index=False, lineterminator="\n")
    text = text.replace("\n", ";\r\n")
    (tmp_path / "saved.csv").write_bytes(f"{text}{';' * frame.shape[1]}\r\n  \r\n".encode())
    assert_same(open_table(tmp_path / "saved.csv").to_pandas(), frame)


def test_a_csv_with_every_cell_quoted_gives_the_same_rows(cruise, tmp_path):
    frame = extract(cruise)
    frame.to_csv(tmp_path / "saved.csv", index=False, quoting=csv.QUOTE_ALL)
    assert_same(open_table(tmp_path / "saved.csv").to_pandas(), frame)


def test_a_csv_keeps_its_times_and_rows_without_ids_and_names_a_bad_column(tmp_path):
    save(tmp_path / "images" / "20130825 070313  094  000000 0990 0540.bmp", picture(0))
    path = tmp_path / "out.csv"
    frame = extract(tmp_path / "images", output=path)
    assert frame["time"].tolist() == [pd.Timestamp("2013-08-25 07:03:13.094Z")]
    frame.assign(id=None).to_csv(path, index=False)
    assert open_table(path).num_rows == 1
    frame.assign(area="#VALUE!").to_csv(path, index=False)
    with pytest.raises(GpurqaError, match=r"column 'area'.*#VALUE!"):
        open_table(path)


def test_a_table_opens_by_the_path_that_it_was_given(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    assert_same(extract([picture(0)], output="~/out.parquet"), open_table("~/out.parquet").to_pandas())


def test_a_csv_is_replaced_only_when_asked(tmp_path):
    path = tmp_path / "out.csv"
    extract([picture(0)], output=path)
    with pytest.raises(GpurqaError, match="overwrite=True"):
        extract([picture(0), picture(1)], output=path)
    assert len(extract([picture(0), picture(1)], output=path, overwrite=True)) == 2


def test_a_flipped_bit_in_a_part_is_noticed(out):
    area = extract([picture(0)], output=out)["area"].to_numpy().tobytes()
    [part] = list_parts(out)
    part.write_bytes(part.read_bytes().replace(area, bytes([area[0] ^ 1]) + area[1:]))
    with pytest.raises(GpurqaError, match="damaged"):
        open_table(out).read()


@pytest.mark.parametrize("name", ["junk.parquet", "junk.csv"])
def test_junk_is_refused_by_name(tmp_path, name):
    (tmp_path / name).write_bytes(b"a,b\n\xff\x00\n")
    with pytest.raises(GpurqaError, match=name):
        open_table(tmp_path / name)


def test_a_data_frame_keeps_its_index_and_names_a_column_of_mixed_types():
    frame = pd.DataFrame({"id": ["a", "b"], "area": [1.0, 2.0]})
    assert open_table(frame.set_index("id")).read(["id"])["id"].to_pylist() == ["a", "b"]
    with pytest.raises(GpurqaError, match="column label"):
        open_table(frame.assign(label=["x", 5]))
