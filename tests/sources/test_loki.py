from datetime import UTC, datetime

import numpy as np
import pytest
from PIL import Image

from gpurqa._core.errors import Status
from tests.sources.making import flat, prints, rows, samples, write

DEVICE = "Station 1/Haul 9/LOKI_10001.02/"
PICTURES = DEVICE + "Pictures/2013.08.25 07 03/"
RECORD = "1;°C\r\n5;-60,125\r\n6;30\r\n10;100000\r\n11;-1,5\r\n20;310,2\r\n32;34,75"
HAUL = {
    PICTURES + "20130825 070313  094  000000 0990 0540.bmp": flat(1, "BMP"),
    PICTURES + "20130825 070314 600 000001 0990 0540.bmp": flat(2, "BMP"),
    PICTURES + "20130825 090000 000 000002 0990 0540.bmp": flat(3, "BMP"),
    DEVICE + "Telemetrie/20130825 070313.tmd": RECORD.encode("cp1252"),
    DEVICE + "Telemetrie/20130825 070315.tmd": "\ufeff11;2,5\n10;\n".encode(),
}


def test_pictures_take_the_nearest_record(source):
    first, second, late = rows(source(HAUL))
    assert (first.label, first.id) == (None, source.prefix + next(iter(HAUL)))
    assert first.metadata == {
        "sample": source.prefix + "Station 1/Haul 9",
        "time": datetime(2013, 8, 25, 7, 3, 13, 94_000, tzinfo=UTC),
        "longitude": -60.125,
        "latitude": 30,
        "depth_m": pytest.approx(9712.653, abs=1e-3),  # UNESCO's check value for 10,000 dbar at 30°
        "temperature_c": -1.5,
        "oxygen": 310.2,
        "salinity": 34.75,
    }
    assert (second.metadata["temperature_c"], second.metadata.get("depth_m")) == (2.5, None)
    assert late.metadata.keys() == {"sample", "time"}


@pytest.mark.parametrize("start", ["Station 1/Haul 9", DEVICE, DEVICE + "Pictures", PICTURES])
def test_no_folder_of_a_haul_is_a_class(tmp_path, start):
    found = rows(write(tmp_path, HAUL) / start)
    assert [(row.label, row.metadata["sample"]) for row in found] == [(None, "Haul 9")] * 3


def test_sorted_pictures_have_labels_and_times(tmp_path):
    [row] = rows(
        write(tmp_path, {"Pictures/copepod/20130825 070313 094 000000 0990 0540.bmp": flat(1, "BMP")})
    )
    assert (row.label, row.metadata["time"].year, row.metadata["sample"]) == ("copepod", 2013, None)


def test_hauls_of_one_name_and_empty_hauls_are_samples(tmp_path):
    write(tmp_path, HAUL | {"Station 2/Haul 9/LOKI_1/Telemetrie/20130826 070313.tmd": "10;5"})
    assert list(samples(tmp_path)) == ["Station 1/Haul 9", "Station 2/Haul 9"]
    assert list(samples([tmp_path / "Station 1", tmp_path / "Station 2"])) == ["Haul 9", "Haul 9 (2)"]


def test_changed_telemetry_changes_the_fingerprint(tmp_path, caplog):
    before = prints(write(tmp_path, HAUL))
    write(tmp_path, {DEVICE + "Telemetrie/20130825 070313.tmd": "10;deep"})
    assert prints(tmp_path) != before
    assert {row.status for row in rows(tmp_path)} == {Status.OK}
    assert "070313.tmd" in caplog.text


def test_a_real_picture(data):
    [path] = (data / "instruments/loki").glob("20130825 070313*")
    [row] = rows(path)
    np.testing.assert_array_equal(row.pixels, np.array(Image.open(path)))
    assert row.metadata["time"] == datetime(2013, 8, 25, 7, 3, 13, 94_000, tzinfo=UTC)
