"""From synthetic fields to relative abundances."""

import shutil

import pandas as pd
from typer.testing import CliRunner

import gpurqa
from benchmarks.detection import abundances, share_errors
from gpurqa.cli import app
from gpurqa.synthetic.coccolith_fields import draw_field
from tests.detect.drawing import blank, ellipse, hammer, photograph, save


def test_a_model_of_single_images_gives_abundances_near_the_truth(tmp_path):
    counts = abundances([draw_field(seed) for seed in (60, 61, 62)], tmp_path, per_class=15)
    assert counts["true"].sum() == 180
    assert counts["count"].sum() > 150
    assert share_errors(counts).abs().max() < 4


def test_the_commands_work_in_a_row_with_a_model_of_sorted_crops(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    image = blank(600, 1200)
    for number in range(8):
        ellipse(image, (80 + 145 * number, 100), (40 + 2 * number, 36 + number % 3), 20 * number, ringed=True)
        hammer(image, (80 + 145 * number, 400), 40 * number, 90 + 4 * number)
    for row in gpurqa.detect(photograph(image), "first").itertuples():
        (tmp_path / "sorted" / row.kind).mkdir(parents=True, exist_ok=True)
        shutil.copy(tmp_path / "first" / row.id, tmp_path / "sorted" / row.kind)
    image[300:, 300:] = blank(300, 900)
    save(tmp_path / "fields" / "full.png", photograph(image, seed=1))
    save(tmp_path / "fields" / "none.png", photograph(blank()))

    for command in (
        "train sorted -o model.gpurqa --features coccolith --model shrunk-lda",
        "detect fields -o found",
        "predict model.gpurqa found -o classes.parquet",
        "export classes.parquet -o counts.csv",
    ):
        CliRunner().invoke(app, command.split(), catch_exceptions=False)
    counts = pd.read_csv("counts.csv").set_index(["sample", "class"])
    assert counts["count"].to_dict() == {
        ("full", "ellipse"): 8,
        ("full", "hammer"): 2,
        ("none", "ellipse"): 0,
        ("none", "hammer"): 0,
    }
    assert counts.loc["full", "share"].tolist() == [0.8, 0.2]
