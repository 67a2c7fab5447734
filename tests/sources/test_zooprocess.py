import pytest

import gpurqa
from gpurqa.sources.listing import Listing
from tests.sources.making import flat, rows, tsv, write, zipped

WORK = "Zooscan_p/Zooscan_scan/_work/s_d1_1/"
NO_OBJECTS = [
    "Zooscan_p/Zooscan_back/20240101_1000_back_large_raw_1.tif",
    "Zooscan_p/Zooscan_check/check.jpg",
    "Zooscan_p/Zooscan_scan/_raw/s_d1_raw_1.tif",
    "Zooscan_p/Zooscan_scan/s_d1_1.tif",
    "Zooscan_p/PID_process/Sorted_vignettes/egg/s_d1_1_1.jpg",
    WORK + "s_d1_1_msk1.gif",
]
PROJECT = dict.fromkeys(NO_OBJECTS, flat()) | {
    WORK + "s_d1_1_vis1.zip": zipped({"scan.tif": flat()}),
    WORK + "s_d1_1_1.jpg": flat(),
}


@pytest.mark.parametrize("has_table", [True, False])
def test_only_a_projects_vignettes_are_objects(source, has_table):
    table = {WORK + "ecotaxa_s_d1_1.tsv": tsv("object_id|img_file_name", "s_d1_1_1.jpg|s_d1_1_1.jpg")}
    listing = Listing(path := source(PROJECT | (table if has_table else {})))
    [row] = rows(path)
    assert (row.id.rpartition("/")[2], row.label) == ("s_d1_1_1.jpg", None)
    assert list(listing) and listing.findings.passed_over.total() == len(NO_OBJECTS) + 1


@pytest.mark.parametrize(
    "name", ["Zooscan_p/Zooscan_back", "Zooscan_p/Zooscan_scan/_raw", NO_OBJECTS[0], NO_OBJECTS[2]]
)
def test_scans_and_backgrounds_alone_are_refused(tmp_path, name):
    with pytest.raises(gpurqa.GpurqaError, match="Passed over: scans, backgrounds"):
        rows(write(tmp_path, PROJECT) / name)


def test_sorted_vignettes_are_read_if_they_are_named(tmp_path):
    [row] = rows(write(tmp_path, PROJECT) / "Zooscan_p/PID_process/Sorted_vignettes")
    assert row.label == "egg"


def test_a_uvps_project(tmp_path):
    names = [
        "config/a.txt",
        "meta/b.txt",
        "raw/HDR20200101000000/1.bmp",
        "results/plot.png",
        "work/c1/c1_1.jpg",
    ]
    assert [
        (row.id, row.label)
        for row in rows(write(tmp_path, {f"uvp5_sn201_p/{name}": flat() for name in names}))
    ] == [(f"uvp5_sn201_p/{names[-1]}", None)]


def test_ordinary_folders_of_like_names_are_read(tmp_path):
    names = ["ZooScan_results/egg/x_out1.tif", "config/1.png", "meta/1.png", "raw/1.png", "work/1.png"]
    assert sorted(row.id for row in rows(write(tmp_path, dict.fromkeys(names, flat())))) == names
