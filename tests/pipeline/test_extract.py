import inspect
import math
import re
import subprocess
import sys
from dataclasses import asdict

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from typer.testing import CliRunner

import gpurqa
from gpurqa import GpurqaError, cli
from gpurqa.cli.cruise import extract as command
from gpurqa.features import catalogue
from gpurqa.pipeline import executor, measure
from gpurqa.pipeline.tables import open_table
from gpurqa.table.provenance import Settings
from gpurqa.table.schema import LEADING, SIZES
from tests.pipeline.conftest import DEADLY, assert_same, extract, picture, save


def invoke(*arguments):
    return CliRunner().invoke(cli.app, list(map(str, arguments)))


def test_every_input_is_a_row_and_failures_have_null_features(cruise):
    save(cruise / "blank.png", 0 * picture(0))
    (cruise / "junk.png").write_text("not an image")
    table = extract(cruise).set_index("id", drop=False)
    features = list(catalogue.columns(catalogue.PAPER))
    assert list(table.columns) == LEADING.names + features
    assert table["status"].value_counts().to_dict() == {"ok": 80, "blank": 1, "unreadable": 1}
    assert table.loc["diatom/041.png", "label"] == "diatom"
    assert table[features].notna().eq(table["status"] == "ok", axis=0).all(axis=None)
    assert table[list(SIZES)].isna().all(axis=None)
    assert open_table(table).settings == Settings(catalogue.PAPER)


def test_rows_do_not_depend_on_how_many_pixels_are_held(cruise, expected, monkeypatch):
    sizes, measure_batch = [], catalogue.measure
    monkeypatch.setattr(measure, "MAX_PIXELS_HELD", 3 * 48 * 48)
    monkeypatch.setattr(catalogue, "measure", lambda *a: sizes.append(len(a[0])) or measure_batch(*a))
    assert_same(extract(cruise), expected)
    assert max(sizes) == 3


def test_an_exception_in_a_batch_costs_one_row(cruise, expected, monkeypatch):
    measure_batch = catalogue.measure

    def faulty(shapes, *arguments):
        if any(shape.mask.shape[1] == DEADLY for shape in shapes):
            raise ZeroDivisionError
        return measure_batch(shapes, *arguments)

    monkeypatch.setattr(catalogue, "measure", faulty)
    table = extract(cruise)
    assert table.index[table["status"] == "crashed"].tolist() == [33]
    assert_same(table.drop(33).loc[:, "area":], expected.drop(33).loc[:, "area":])


def test_sizes_are_those_of_a_drawn_ellipse():
    image = cv2.ellipse(np.zeros((500, 500), np.uint8), (250, 250), (200, 80), 30, 0, 360, 255, -1)
    row = extract([image], pixel_size=2).iloc[0]
    exact = [math.pi * 400 * 160, 800, 320, math.sqrt(800 * 320), math.pi / 6 * 800 * 320**2]
    assert row[list(SIZES)].tolist() == pytest.approx(exact, rel=0.025)
    assert row["area_um2"] == 4 * row["area"]


def test_a_large_job_starts_a_worker_for_each_core(cruise, expected, monkeypatch, caplog):
    monkeypatch.setattr(executor, "WORKER_SECONDS", 1e-9)
    monkeypatch.setattr(executor, "usable_cores", lambda: 2)
    with caplog.at_level("INFO", "gpurqa"):
        assert_same(extract(cruise), expected)
    assert "Starting 2 worker processes" in caplog.text


def test_workers_are_obeyed_however_small_the_job(caplog):
    with caplog.at_level("INFO", "gpurqa"):
        assert_same(extract([picture(0)], workers=2), extract([picture(0)]))
    assert caplog.text.count("Starting 2 worker processes") == 1


def test_a_pillow_image_is_measured_by_its_colours():
    indexed = Image.fromarray((picture(0) > 0).astype(np.uint8))
    indexed.putpalette([0, 0, 0, 200, 200, 200])
    assert_same(extract([indexed]), extract([np.dstack([np.uint8(200) * (picture(0) > 0)] * 3)]))


def test_one_image_loads_no_heavy_library(tmp_path, out):
    save(tmp_path / "one.png", picture(0))
    code = (
        "import sys, gpurqa; gpurqa.extract_to(*sys.argv[1:], features='paper');"
        "print(*{'cupy', 'dask', 'distributed', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path / "one.png", out]).split() == []


@pytest.mark.parametrize(
    "options",
    [
        {"workers": 0},
        {"pixel_size": -1.0},
        {"pixel_size": math.nan},
        {"backend": "tpu"},
        {"output": "out.xlsx"},
        {"output": 3},
        {"labels": 7},
        {"client": "mine"},
    ],
)
def test_impossible_options_are_named(options):
    with pytest.raises(GpurqaError, match=re.escape(str(*options.values()))):
        extract([picture(0)], **options)


def test_the_command_has_the_defaults_of_the_library():
    defaults = asdict(Settings().recurrence) | asdict(Settings().segmentation)
    for function in (command, gpurqa.extract_to):
        parameters = inspect.signature(function).parameters
        assert {name: parameters[name].default for name in defaults} == defaults


def test_the_commands_sum_up_a_run(cruise, out):
    result = invoke("extract", cruise, "-o", out, "--features", "paper", "--eps", 2.5)
    assert result.exit_code == 0
    assert "80 rows: 80 ok" in result.output
    assert "back end" in result.output
    shown = invoke("status", out).output
    assert all(text in shown for text in (": finished", "80 ok", "eps=2.5", str(cruise)))


def test_the_command_fails_when_most_objects_do(tmp_path, out):
    save(tmp_path / "few" / "good.png", picture(0))
    for name in ("a.png", "b.png"):
        (tmp_path / "few" / name).write_text("not an image")
    result = invoke("extract", tmp_path / "few", "-o", out)
    assert result.exit_code == 1
    assert "2 unreadable, 1 ok" in result.output
    assert len(pd.read_parquet(out)) == 3


def test_help_lists_every_option():
    options = inspect.signature(gpurqa.extract_to).parameters
    assert inspect.signature(gpurqa.extract).parameters.keys() == options.keys()
    assert options.keys() <= set(re.findall(r"\w+", gpurqa.extract.__doc__))
