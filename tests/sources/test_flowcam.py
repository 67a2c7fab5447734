import zipfile

import numpy as np
import pytest

import gpurqa
from gpurqa._core.errors import Status
from gpurqa.sources.listing import Listing
from tests.sources.making import encoded, flat, prints, rows, samples, write

FIELDS = ["id", "image_x", "image_y", "image_w", "image_h", "cal_const", "abd_area", "collage_file"]
COLLAGE = np.arange(600, dtype=np.uint8).reshape(20, 30)
TILES = ["1|0|0|8|6|1.8130|44.5|run_000001.tif", "2|10|2|5|7|1.8130|3|run_000001.tif"]
SUMMARY = (
    "Run:\r\n\tSample Volume Processed: 0.4748 ml\r\n\tFluid Volume Imaged: {} ml\r\n\tParticle Count: {}\r\n"
)
CONTEXT = "[Fluid]\nUseManualVolume=0\nManualVolumeML=9\nFluidVolumeImaged_ml={}\n"
CONTEXT += "UseDilutionCalculation={}\nSampleDilution=4\n"


def run(tiles=TILES):
    lines = ["017", f"num-fields|{len(FIELDS)}", *(f"{name}|int32" for name in FIELDS), *tiles]
    files = {"run.lst": "\r\n".join(lines).encode(), "run_000001.tif": encoded(COLLAGE, "TIFF")}
    return files | dict.fromkeys(["run_000001_bin.tif", "cal_image_000001.tif"], flat(0, "TIFF"))


def test_tiles_are_the_objects(source):
    tiles = [*TILES, "3|28|0|5|5|1.8130|1|run_000001.tif", "4|0|0|5|5|1.8130|1|run_000002.tif"]
    path = source({f"day 1/{name}": data for name, data in run(tiles).items()})
    first, second, outside, absent = rows(path)
    assert (first.id, first.label, first.metadata) == ("run_00001", None, {"sample": "run"})
    np.testing.assert_array_equal(second.pixels, COLLAGE[2:9, 10:15])
    assert (outside.status, absent.status) == (Status.DAMAGED, Status.MISSING)
    assert samples(path)["run"].pixel_size_um == 1.813


def test_its_list_or_a_collage_names_a_run(tmp_path):
    write(tmp_path, run())
    given = [tmp_path / "run.lst", tmp_path / "run_000001.tif", sorted(tmp_path.iterdir())]
    assert [prints(each) for each in given] == [prints(tmp_path)] * 3


@pytest.mark.parametrize(
    ("beside", "volume_ml"),
    [
        ({}, None),
        ({"run_run_summary.txt": SUMMARY.format("0.0610", 2)}, 0.061),
        ({"run_run_summary.txt": SUMMARY.format("0,0610", 2).encode("utf-16")}, 0.061),
        ({"run_summary.csv": "Fluid Volume Imaged,1.250 ml,,\n"}, 1.25),
        ({"run_run_summary.txt": SUMMARY.format("0.0610", 9)}, None),
        ({"run.ctx": CONTEXT.format("0.2500", 0)}, 0.25),
        ({"run.ctx": CONTEXT.format("0.0000", 0)}, None),
        ({"run.ctx": CONTEXT.format("0.2500", 1)}, None),
        ({"other.ctx": CONTEXT.format("0.2500", 0)}, None),
    ],
)
def test_volumes(tmp_path, beside, volume_ml):
    assert samples(write(tmp_path, run() | beside))["run"].volume_ml == volume_ml


@pytest.mark.parametrize("spoil", [lambda data: data[:-25], lambda data: b"015\n1|2|3\n", None])
def test_collages_without_a_readable_list_are_never_objects(tmp_path, spoil):
    files = run() | {"egg/1.png": flat()}
    data = files.pop("run.lst")
    listing = Listing(write(tmp_path, files | ({"run.lst": spoil(data)} if spoil else {})))
    assert [row.id for row in rows(tmp_path) if row.status == Status.OK] == ["egg/1.png"]
    assert list(listing) and listing.findings.passed_over["FlowCam collages that no list names"] == 1


def test_a_real_run(data, tmp_path):
    table = gpurqa.extract(data / "instruments/flowcam", features="standard", keep="abd_diameter")
    assert (len(table), table["pixel_size_um"].unique().tolist()) == (506, [1.813])
    assert (table["status"] == "ok").mean() > 0.98
    assert table["instrument_abd_diameter"][0] == 23.7972
    gpurqa.export(table, tmp_path / "upload.zip")
    assert len(zipfile.ZipFile(tmp_path / "upload.zip").namelist()) == 507
