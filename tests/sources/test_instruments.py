"""Each instrument's units and formulas, from its EcoTaxa table to concentrations and sizes."""

import subprocess
import sys
import zipfile

import cv2
import numpy as np
import pandas as pd
import pytest

import gpurqa
from tests.export.cruises import organism
from tests.sources.making import encoded, rows, samples, tsv, write, zipped

NET = {"acq_instrument": "PlanktoScope v2.6", "acq_imaged_volume": 0.5, "sample_sampling_gear": "net"}
TOW = {"sample_total_volume": 1000, "sample_concentrated_sample_volume": 100}
SCAN = {
    "acq_instrument": "zooscan",
    "process_particle_pixel_size_mm": 0.0106,
    "sample_tot_vol": 12,
    "acq_sub_part": 4,
}
FLOWCAM = {"acq_instrument": "flowcam", "acq_fluid_volume_imaged": "2.5_ml"}


def archive(cells, objects=1, name="ecotaxa.tsv"):
    cells, rng = {"sample_id": "s"} | cells, np.random.default_rng(list(name.encode()))
    lines = [f"{name}{at}|{name}{at}.png|" + "|".join(map(str, cells.values())) for at in range(objects)]
    images = {f"{name}{at}.png": encoded(organism(rng)) for at in range(objects)}
    return {name: tsv("object_id|img_file_name|" + "|".join(cells), *lines), **images}


def extracted(source, **options):
    return gpurqa.extract(source, features="standard", **options)


@pytest.mark.parametrize(
    ("cells", "volume_ml"),
    [
        (NET | TOW | {"sample_dilution_factor": 1}, 5000),
        (NET | TOW | {"sample_dilution_factor": 0.5}, 2500),
        (NET | TOW | {"sample_concentration_factor": 2, "acq_instrument": "PlanktonScope V2.1"}, 10_000),
        ({"acq_imaged_volume": 0.5, "sample_filtered_volume": 1000, "sample_collected_volume": 100}, 5000),
        (NET, None),
        (NET | {"sample_total_volume": 1000}, None),
        (NET | TOW | {"sample_total_volume": 99999}, None),
        (NET | {"sample_sampling_gear": "niskin", "sample_concentrated_sample_volume": 50}, None),
        (NET | {"sample_sampling_gear": "niskin"}, 0.5),
        (SCAN, 12e6),
        (SCAN | {"sample_tot_vol": "13.125"}, 13.125e6),
        (SCAN | {"sample_tot_vol": "13,125", "process_particle_pixel_size_mm": "0,0106"}, 13.125e6),
        *(
            (SCAN | {"sample_tot_vol": code}, None)
            for code in (0, 999, 9999, "99999.0", 999999, -9999, "nan")
        ),
        (SCAN | {"acq_sub_part": 99999}, None),
        (SCAN | {"acq_instrument": "ZooCAM"}, None),
        (FLOWCAM, 2.5),
        (FLOWCAM | {"process_nb_images": 100, "acq_raw_image_total": 400}, 0.625),
        (FLOWCAM | {"sample_volconc": 250, "sample_initial_col_vol_m3": 2}, 20_000),
        (FLOWCAM | {"sample_volconc": 250, "sample_comment_or_volume": 2019}, None),
        ({"acq_instrument": "IFCB 134", "acq_volume_sampled": 4.5}, 4.5),
        ({"acq_instrument": "UVP5HD", "acq_volimage": 1.13}, None),
    ],
)
def test_volumes(tmp_path, cells, volume_ml):
    sample = samples(write(tmp_path, archive(cells)))["s"]
    assert (sample.volume_ml, sample.impossible) == (pytest.approx(volume_ml), ())


@pytest.mark.parametrize(
    ("cells", "instrument", "pixel_size_um"),
    [
        ({"acq_instrument": "uvp5", "process_pixel": 0.147}, "UVP5", 147),
        ({"acq_instrument": "UVP5-HD", "acq_pixel": "0,088"}, "UVP5", 88),
        ({"acq_volimage": 1.1, "process_pixel": 0.147, "acq_pixel": "NaN"}, "UVP5", 147),
        ({"acq_instrument": "uvp6", "acq_pixel": 73}, "UVP6", 73),
        ({"acq_instrument": "UVP 6 LP", "acq_pixel": 0.073}, "UVP6", 73),
        ({"acq_instrument": "Zooscan", "process_particle_pixel_size_µm": 0.0106}, "ZooScan", 10.6),
        ({"process_particle_pixel_size_µm": 10.6}, "ZooScan", 10.6),
        ({"acq_instrument": "IFCB", "acq_resolution_pixel_per_micron": 2.5}, "IFCB", 0.4),
        (NET | {"process_pixel": 0.73, "process_pixel_size": 1.34}, "PlanktoScope", 1.34),
        (FLOWCAM | {"process_pixel": 1.813}, "FlowCam", 1.813),
        ({"process_pixel": 0.147}, "an unknown instrument", None),
        ({"acq_instrument": "epson", "process_pixel": 10.6}, "an unknown instrument, 'epson'", None),
    ],
)
def test_pixel_sizes(tmp_path, cells, instrument, pixel_size_um):
    sample = samples(write(tmp_path, archive(cells)))["s"]
    assert (sample.instrument, sample.pixel_size_um) == (instrument, pixel_size_um)


def test_a_nets_catch_is_counted_in_the_water_that_it_came_from(tmp_path):
    table = extracted(write(tmp_path, archive(NET | TOW, 10))).assign(predicted="egg")
    assert gpurqa.export(table)["per_litre"].tolist() == [2]


def test_a_tows_volume_is_not_taken_for_the_water_that_was_imaged(tmp_path):
    table = extracted(write(tmp_path, archive(NET, 10))).assign(predicted="egg")
    with pytest.raises(gpurqa.GpurqaError, match="needs a subsample_fraction"):
        gpurqa.export(table, samples={"s": {"volume_l": 1000}})
    assert (
        gpurqa.export(table, samples={"s": {"volume_l": 1000, "fraction": "0.5/100"}})["per_litre"].item()
        == 2
    )


def test_a_subsample_is_never_applied_twice_or_left_out(tmp_path):
    net = extracted(write(tmp_path / "net", archive(NET | TOW))).assign(predicted="egg")
    with pytest.raises(gpurqa.GpurqaError, match="already allows"):
        gpurqa.export(net, samples={"s": {"fraction": 0.005}})
    scan = extracted(write(tmp_path / "scan", archive(SCAN | {"acq_sub_part": 99999}))).assign(
        predicted="egg"
    )
    with pytest.raises(gpurqa.GpurqaError, match="needs a subsample_fraction"):
        gpurqa.export(scan, samples={"s": {"volume_m3": 12}})
    assert gpurqa.export(scan, samples={"s": {"fraction": "1/8"}})["per_litre"].item() == 8 / 12_000


@pytest.mark.parametrize("unknown", [{"acq_sub_part": ""}, {"sample_tot_vol": 99999}])
def test_size_fractions_add_up_unless_one_is_unknown(tmp_path, unknown):
    for name, parts in (("d1", 2), ("d2", 64)):
        write(tmp_path, archive(SCAN | {"acq_id": name, "acq_sub_part": parts}, 3, f"ecotaxa_{name}.tsv"))
    assert gpurqa.export(extracted(tmp_path).assign(predicted="egg"))["per_litre"].item() == 198 / 12_000
    write(tmp_path, archive(SCAN | {"acq_id": "d2"} | unknown, 3, "ecotaxa_d2.tsv"))
    assert gpurqa.export(extracted(tmp_path).assign(predicted="egg"))["per_litre"].isna().tolist() == [True]


@pytest.mark.parametrize(
    ("cells", "message", "cure"),
    [
        (SCAN | {"sample_tot_vol": "2,150"}, "sample_tot_vol '2,150' may", {"volume_m3": 2150}),
        (SCAN | {"acq_sub_part": "1,024"}, "acq_sub_part '1,024' may", {"subsample_fraction": "1/1024"}),
        (SCAN | {"acq_sub_part": "1.024"}, "acq_sub_part '1.024' may", {"subsample_fraction": "1/1024"}),
        (SCAN | {"acq_sub_part": 0.125}, "must be 1 or more", {"subsample_fraction": 0.125}),
        (SCAN | {"sample_tot_vol": -3}, "must lie between", {"volume_m3": 3}),
        (SCAN | {"process_particle_pixel_size_mm": 0.5}, "no ZooScan has such pixels", {"pixel_size_um": 5}),
        (NET | TOW | {"sample_total_volume": 0.019}, "less than the 100 ml", {"volume_l": 95, "fraction": 1}),
        ({"acq_instrument": "ifcb", "acq_volume_sampled": 4500}, "must lie between", {"volume_ml": 4.5}),
    ],
)
def test_impossible_values_stop_a_run_until_they_are_replaced(tmp_path, cells, message, cure):
    source = write(tmp_path, archive(cells))
    with pytest.raises(gpurqa.GpurqaError, match=message):
        extracted(source)
    assert extracted(source, samples={"s": cure})["status"].tolist() == ["ok"]


@pytest.mark.parametrize(
    ("cells", "column", "value"),
    [
        ({"object_lat": "43°30 0"}, "latitude", 43.5),
        ({"object_lat": "-43°30 36"}, "latitude", -43.51),
        ({"object_lon": "-000°30 0"}, "longitude", -0.5),
        ({"object_lon": "7° 15.6' W"}, "longitude", -7.26),
        ({"object_lat": "43°75 0"}, "latitude", None),
        ({"object_lat": 99999}, "latitude", None),
        (SCAN | {"object_depth_min": 0, "object_depth_max": 9999}, "depth_m", None),
        (SCAN | {"object_depth_min": 0, "object_depth_max": 200}, "depth_m", 100),
        ({"acq_instrument": "uvp5", "object_depth_min": 999, "object_depth_max": 999}, "depth_m", 999),
        ({"acq_instrument": "uvp5", "object_depth_min": 99999}, "depth_m", None),
    ],
)
def test_positions_and_depths(tmp_path, cells, column, value):
    [row] = rows(write(tmp_path, archive(cells)))
    assert row.metadata[column] == pytest.approx(value)


def test_any_row_of_types_is_no_object_and_a_nameless_category_is_its_id(tmp_path, caplog):
    titles = "object_id|img_file_name|img_rank|object_annotation_status|object_annotation_category_id"
    [row] = rows(
        write(tmp_path, {"ecotaxa.tsv": tsv(titles, "[t]|[t]|[n]|[t]|[n]", "a|a.png|0|validated|84963")})
    )
    assert row.label == "84963"
    assert "known by their ids" in caplog.text


@pytest.mark.parametrize("kind", ["enlarged", "with its original", "from the camera"])
def test_a_uvp6s_enlarged_vignettes_keep_their_size(tmp_path, kind):
    original = cv2.GaussianBlur(cv2.circle(np.zeros((40, 40), np.uint8), (20, 20), 10, 200, -1), (0, 0), 0.8)
    enlarged = 255 - cv2.resize(original, None, fx=3, fy=3, interpolation=cv2.INTER_CUBIC)
    ranks = {"enlarged": {0: enlarged}, "with its original": {0: enlarged, 100: original}}.get(
        kind, {0: original}
    )
    lines = [f"a|{rank}.png|{rank}|s|uvp6|73|3" for rank in ranks]
    files = {f"{rank}.png": encoded(image) for rank, image in ranks.items()}
    files["ecotaxa_s.tsv"] = tsv(
        "object_id|img_file_name|img_rank|sample_id|acq_instrument|acq_pixel|process_scale", *lines
    )
    write(tmp_path, {"s_Images.zip" if kind == "from the camera" else "export.zip": zipped(files)})
    expected = extracted([original], pixel_size=73)["biovolume_um3"].item()
    for options in ({}, {"pixel_size": 73}):
        assert extracted(tmp_path, **options)["biovolume_um3"].item() == pytest.approx(expected, rel=0.1)


def test_the_summary_says_what_was_found_and_what_to_confirm(tmp_path):
    unknown = {"sample_id": "t", "acq_instrument": "CPICS", "process_pixel": 5, "sample_tot_vol": 3}
    source = write(tmp_path / "in", archive(SCAN) | archive(unknown, name="ecotaxa_2.tsv"))
    command = [
        sys.executable,
        "-m",
        "gpurqa",
        "extract",
        source,
        "-o",
        tmp_path / "out.csv",
        "--features",
        "standard",
    ]
    printed = subprocess.run(command, capture_output=True, check=True, encoding="utf-8").stdout
    for words in (
        "from ZooScan",
        "10.6 µm",
        "sample_tot_vol in m³",
        "'CPICS'",
        "unit of process_pixel",
        "--pixel-size",
    ):
        assert words in printed


def test_an_instruments_own_columns_are_kept_and_are_no_features(tmp_path):
    source = write(
        tmp_path / "in",
        archive(SCAN | {"object_%area": "1,5", "object_n": "2,150", "sample_station": "007"}, 2),
    )
    table = extracted(
        source, keep="Object_%Area, sample_station, sample_tot_vol", output=tmp_path / "t.parquet"
    )
    kept = table.filter(like="instrument_").iloc[0].to_dict()
    assert kept == {
        "instrument_object_percent_area": 1.5,
        "instrument_sample_station": "007",
        "instrument_sample_tot_vol": 12,
    }
    assert gpurqa.open_table(table).feature_columns == gpurqa.open_table(extracted(source)).feature_columns
    assert extracted(source, keep=["sample_tot_vol:text"])["instrument_sample_tot_vol"].tolist() == ["12"] * 2
    assert extracted(source, keep="object_n")["instrument_object_n"].tolist() == ["2,150"] * 2
    with pytest.raises(gpurqa.GpurqaError, match="leaves out"):
        extracted(source, output=tmp_path / "t.parquet")
    with pytest.raises(gpurqa.GpurqaError, match="'object_typo', which no object"):
        extracted(source, keep="object_typo")


def test_kept_columns_reach_the_predictions(tmp_path):
    source = write(tmp_path / "in", archive({"object_area": 7}, 8))
    table = extracted(source, keep="object_area")
    model = gpurqa.train(table.assign(label=["a", "b"] * 4), model="shrunk-lda")
    for predictions in (gpurqa.predict(model, table), gpurqa.predict(model, source, keep="object_area")):
        assert predictions["instrument_object_area"].tolist() == [7] * 8


def exported_table(path):
    with zipfile.ZipFile(path) as file:
        [name] = [name for name in file.namelist() if name.endswith(".tsv")]
        return name, pd.read_csv(file.open(name), sep="\t", encoding="utf-8-sig")


def test_an_update_fits_beside_the_projects_own_columns(tmp_path):
    own = {f"object_feature_{number}": 1 for number in range(237)}
    table = gpurqa.extract(write(tmp_path / "in", archive(own)))
    gpurqa.export(table, [tmp_path / "a.zip", tmp_path / "b.zip"], update=True)
    (first, cells), (second, _) = map(exported_table, [tmp_path / "a.zip", tmp_path / "b.zip"])
    assert first != second
    assert 150 < (cells.iloc[0] == "[f]").sum() <= 500 - 237
    assert cells.iloc[1].filter(like="_det").notna().all()
    with pytest.raises(gpurqa.GpurqaError, match="the project's own 237"):
        gpurqa.export(table, tmp_path / "c.zip", update=True, features="default")


@pytest.mark.parametrize(
    "cells", [NET | TOW | {"process_pixel": 0.75}, SCAN, {"acq_instrument": "uvp5", "acq_pixel": 0.1}]
)
def test_our_archive_gives_the_same_water_and_sizes_again(tmp_path, cells):
    table = extracted(write(tmp_path / "in", archive(cells, 2)))
    gpurqa.export(table, tmp_path / "ours.zip")
    again = extracted(tmp_path / "ours.zip")
    pd.testing.assert_frame_equal(*(gpurqa.export(each.assign(predicted="egg")) for each in (table, again)))
