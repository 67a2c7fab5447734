from datetime import UTC, datetime

import numpy as np
import pytest
from PIL import Image

import gpurqa
from gpurqa._core.errors import Status
from tests.export.cruises import organism
from tests.sources.making import encoded, flat, prints, rows, samples, write

DEVICE = "Station 1/Haul 9/LOKI_10001.02/"
PICTURES = DEVICE + "Pictures/2013.08.25 07 03/"
RECORD = "1;°C\r\n5;-60,125\r\n6;30\r\n10;100101,325\r\n11;-1,5\r\n20;310,2\r\n32;34,75"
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


def dat(pressure, latitude=0, longitude=0):
    cells = ["0"] * 27
    cells[5], cells[19], cells[20], cells[25], cells[26] = map(
        str, (34.5, pressure, -1.25, latitude, longitude)
    )
    return "\t".join(cells) + "\r\n"


@pytest.mark.parametrize(
    ("suffix", "record", "expected"),
    [
        ("tmd", "10;99,2\n5;0\n6;0", {"depth_m": 0}),
        ("tmd", "10;0\n11;0\n32;0", {}),
        ("tmd", "10;9999999\n20;-467\n11;4", {"temperature_c": 4}),
        ("dat", dat(99.3), {"depth_m": 0, "salinity": 34.5, "oxygen": 0, "temperature_c": -1.25}),
        (
            "dat",
            dat(1101.325, 30, -60.125),
            {
                "depth_m": 99.3,
                "salinity": 34.5,
                "oxygen": 0,
                "temperature_c": -1.25,
                "latitude": 30,
                "longitude": -60.125,
            },
        ),
    ],
)
def test_records_of_absolute_pressure(tmp_path, suffix, record, expected):
    picture = next(iter(HAUL))
    [row] = rows(
        write(tmp_path, {picture: HAUL[picture], f"{DEVICE}Telemetrie/20130825 070313.{suffix}": record})
    )
    del row.metadata["sample"], row.metadata["time"]
    assert row.metadata == pytest.approx(expected, abs=0.01)


def test_a_haul_gives_a_profile_of_its_way_up(tmp_path):
    """It sinks to 40 m in 40 s, and rises in 80 s. There is life below 20 m, and a record every 2 s."""
    rng, files = np.random.default_rng(0), {}
    for second in range(120, -1, -1):
        clock, depth = f"20130825 07{second // 60:02}{second % 60:02}", min(second, 60 - second / 2)
        if second % 2 == 0:
            files[f"{DEVICE}Telemetrie/{clock}.dat"] = dat(101.325 + 10.0822 * depth)
        if second < 80:
            files[f"{PICTURES}{clock} 500 000000 0990 0540.bmp"] = encoded(organism(rng), "BMP")
    table = gpurqa.extract(write(tmp_path, files), features="standard").assign(predicted="egg")
    counts = gpurqa.export(table, by="depth", samples={"Station 1/Haul 9": {"volume_l_per_m": 4}})
    assert counts["per_litre"].tolist() == pytest.approx([0, 0, 0.5, 0.5], rel=0.01)
