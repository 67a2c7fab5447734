"""Size spectra, the size filter, totals of all classes, and the table for vegan."""

import numpy as np
import pandas as pd
import pytest

import gpurqa
from gpurqa.report import plot_community, plot_spectrum
from gpurqa.sources import Sample
from tests.export.test_abundance import objects, table
from tests.report.running import run


def sized(sample, name, number, octave):
    biovolume = 1.5e9 * 2.0**octave
    return objects(sample, name, number, biovolume_um3=biovolume, esd_um=np.cbrt(6 / np.pi * biovolume))


@pytest.fixture
def rows():
    """Each octave has half the objects of the one before, but the instrument misses the smallest."""
    numbers = {-9: 20, -8: 160, -7: 80, -6: 40, -5: 20, -4: 10, -2: 1}
    return table(
        *(sized("a", "x", number, octave) for octave, number in numbers.items()),
        sized("b", "y", 6, -6),
        objects("b", None, 2, status="blank"),
        sized("dry", "y", 1, -6),
        samples=[Sample("a", 2000, 0.5), Sample("b", 1000), Sample("dry")],
    )


def test_a_spectrum_has_every_octave_and_the_slope_past_its_peak(rows):
    spectrum = gpurqa.export(rows, by="size")
    own = spectrum.query("sample == 'a' and `class` == 'x'")
    assert own["biovolume_from_mm3"].tolist() == [2.0**k for k in range(-9, -1)]
    assert own["count"].tolist() == [20, 160, 80, 40, 20, 10, 0, 1]
    assert own["normalised_biovolume_per_litre"].tolist() == pytest.approx((1.5 * own["count"]).tolist())
    assert (own["normalised_biovolume_per_litre_high"] > own["normalised_biovolume_per_litre"]).all()
    assert own[["slope", "slope_low", "slope_high"]].to_numpy() == pytest.approx(-1)
    assert spectrum["slope"].notna().sum() == len(own)
    summed = spectrum.groupby(["sample", "class"])["biovolume_mm3"].sum()
    assert summed.tolist() == pytest.approx(gpurqa.export(rows)["biovolume_mm3"].tolist())

    axes = plot_spectrum(spectrum).axes[0]
    assert axes.get_xlim() == (2**-9, 2**-1) and axes.get_ylim() == pytest.approx((0.5, 720))
    assert "slope -1.00" in axes.get_legend().get_texts()[0].get_text()


def test_a_size_filter_keeps_the_water_and_the_share_that_failed(rows):
    counts = gpurqa.export(rows, min_size=300, max_size=400)
    assert counts["count"].tolist() == [40, 0, 0, 6, 0, 1]
    assert counts["per_litre"][[0, 3]].tolist() == [40, 8]


def test_the_total_of_all_classes_needs_no_model(rows):
    unclassified = rows.drop(columns=["predicted", "unsure", "novel"])
    with pytest.raises(gpurqa.GpurqaError, match="all_classes=True"):
        gpurqa.export(unclassified)
    for each in (rows, unclassified):
        counts = gpurqa.export(each, all_classes=True)
        assert counts[["class", "total"]].to_numpy().tolist() == [["(all)", 662], ["(all)", 8], ["(all)", 1]]
    assert gpurqa.export(unclassified, by="size", all_classes=True)["slope"][0] == pytest.approx(-1)


def test_the_wide_table_has_only_numbers_and_can_be_replaced(rows, tmp_path, caplog):
    wide = gpurqa.export(rows, tmp_path / "wide.csv", wide="per_litre")
    assert wide.to_dict("index") == {"a": {"x": 331, "y": 0}, "b": {"x": 0, "y": 8}}
    assert "sample=dry, have no per_litre" in caplog.text
    assert pd.read_csv(tmp_path / "wide.csv", index_col=0).to_dict() == wide.to_dict()
    assert len(gpurqa.export(rows, tmp_path / "wide.csv", wide="count", overwrite=True)) == 3
    assert plot_community(wide, "per_litre").axes[0].images[0].get_clim() == (8, 331)


@pytest.mark.parametrize(
    "options", ["--by size --all-classes", "--wide share --plain-counts", "--min-size 200 --max-size 400"]
)
def test_the_command_writes_each_product_and_its_plot(rows, options, tmp_path):
    rows.to_parquet(tmp_path / "p.parquet")
    outputs = ["-o", tmp_path / "out.csv", "-o", tmp_path / "out.png"]
    assert not run("export", tmp_path / "p.parquet", *outputs, *options.split())[0]
    assert len(pd.read_csv(tmp_path / "out.csv")) and (tmp_path / "out.png").stat().st_size


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_size": -1}, "min_size=-1 must be a diameter"),
        ({"min_size": 5, "max_size": 5}, "max_size=5 must be more"),
        ({"min_size": 1e6, "by": "size"}, "cut through octaves"),
        ({"by": "size", "bin": 2}, "needs `by="),
        ({"wide": "litres"}, "must be one of"),
        ({"wide": "count", "by": "size"}, "cannot go with"),
        ({"wide": "count", "output": "wide.parquet"}, "ends in .csv"),
        ({"all_classes": True, "output": "upload.zip"}, "is for counts"),
    ],
)
def test_bad_requests_name_their_cause(rows, options, message):
    with pytest.raises(gpurqa.GpurqaError, match=message):
        gpurqa.export(rows, **options)


@pytest.mark.parametrize("options", [{"by": "size"}, {"max_size": 100}])
def test_objects_of_unknown_size_are_not_counted_by_size(options):
    with pytest.raises(gpurqa.GpurqaError, match="pixel_size="):
        gpurqa.export(table(objects("a", "x", 2)), **options)
