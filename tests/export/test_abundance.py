import json
from dataclasses import asdict, replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gpurqa
from gpurqa.export.intervals import sum_interval
from gpurqa.report.counts.plot import plot_abundance
from gpurqa.sources.samples import Sample
from gpurqa.table import reading


def objects(sample, name, number, **columns):
    plain = {"source": "/disk", "status": "ok", "label": None, "unsure": False, "novel": False}
    return pd.DataFrame([plain | {"sample": sample, "predicted": name} | columns] * number)


def table(*groups, samples=()):
    rows = pd.concat(groups, ignore_index=True)
    if "id" not in rows:
        rows["id"] = [f"o{k}" for k in range(len(rows))]
    sizes = (
        rows.reindex(columns=["sample", "size_fraction"]).fillna("").value_counts(["sample", "size_fraction"])
    )
    recorded = (
        replace(each, objects=int(sizes.get((each.name, each.size_fraction or ""), 0))) for each in samples
    )
    rows.attrs["gpurqa_samples"] = json.dumps(list(map(asdict, recorded)))
    return rows


def counted(rows, key="sample", **options):
    return gpurqa.export(rows, **options).set_index([key, "class"])


def test_every_sample_has_every_class_with_exact_intervals():
    rows = table(
        objects("a", "x", 6, biovolume_um3=2e9),
        objects("a", "y", 2, biovolume_um3=1e9, unsure=True),
        objects("a", None, 2, status="blank"),
        objects("b", "x", 3, biovolume_um3=1e9, novel=True),
        samples=[Sample("a", 2000), Sample("b", 1000, 0.25), Sample("empty", 500)],
    )
    result = counted(rows)
    assert result["count"].tolist() == [6, 2, 3, 0, 0, 0]
    assert result["per_litre"].tolist() == pytest.approx([3.75, 1.25, 12, 0, 0, 0])
    assert result["biovolume_mm3_per_litre"].tolist() == pytest.approx([7.5, 1.25, 12, 0, 0, 0])
    litres = np.repeat([2 * 0.8, 0.25, 0.5], 2)  # A fifth of the first sample failed.
    np.testing.assert_allclose(
        result["per_litre_high"], stats.chi2.ppf(0.975, 2 * result["count"] + 2) / 2 / litres
    )
    assert result["per_litre_low"].iloc[0] == pytest.approx(stats.chi2.ppf(0.025, 12) / 2 / 1.6)
    first = result.loc["a", "x"]
    assert (first["share"], first["failed_share"], first["objects"]) == (0.75, 0.2, 10)
    assert [first["share_low"], first["share_high"]] == pytest.approx(stats.binomtest(6, 8).proportion_ci())
    assert result["unsure_share"]["a"].tolist() == [0, 1]
    assert result["novel_share"]["b", "x"] == 1
    assert result["share"]["empty"].isna().all()
    skipped = counted(rows, skip_novel=True).loc["b", "x"]
    assert (skipped["count"], skipped["skipped_share"], skipped["failed_share"]) == (0, 1, 0)


def test_weighted_intervals_cover_the_truth():
    weights, means = np.array([1.0, 16.0]), np.array([20, 3])
    counts = np.random.default_rng(0).poisson(means, (4000, 2))
    low, high = sum_interval(counts @ weights, counts @ weights**2, np.array(16.0))
    assert 0.95 <= np.mean((low <= means @ weights) & (means @ weights <= high)) < 0.995


def test_a_bin_pools_the_water_that_is_known(caplog):
    rows = table(
        objects("whole", "x", 10),
        objects("split", "x", 5),
        objects("dry", "x", 700),
        objects("lost", None, 9, status="missing"),
        objects("nowhere", "x", 1),
        samples=[
            Sample("whole", 1000, depth_m=1),
            Sample("split", 2000, 0.1, depth_m=2),
            Sample("empty", 3000, depth_m=3),
            Sample("dry", depth_m=4),
            Sample("lost", 9000, depth_m=5),
            Sample("nowhere", 1000),
        ],
    )
    top, unplaced = gpurqa.export(rows, by="depth").to_dict("records")
    assert (top["count"], top["total"], top["volume_l"], top["per_litre"]) == (715, 760, 6, 10)
    assert (top["samples"], top["samples_with_volume"]) == (5, 3)
    assert np.isnan(unplaced["depth_from_m"]) and unplaced["count"] == 1
    assert "'dry'" in caplog.text and "most of their objects failed" in caplog.text


def test_a_haul_over_several_bins_gives_counts_only(caplog):
    rows = table(
        objects("haul", "x", 4, depth_m=5.0),
        objects("haul", "x", 2, depth_m=20.0),
        samples=[Sample("haul", 2000)],
    )
    result = gpurqa.export(rows, by="depth")
    assert result[["depth_from_m", "count"]].to_numpy().tolist() == [[0, 4], [10, 0], [20, 2]]
    assert result["per_litre"].isna().all() and "span a range of depth" in caplog.text
    assert gpurqa.export(rows, by="depth", bin=50)["per_litre"].isna().all()
    assert "Counts, not concentrations" in plot_abundance(result).get_supxlabel()
    assert gpurqa.export(rows)["per_litre"].tolist() == [3]
    assert gpurqa.export(rows)["depth_m"].isna().all()
    assert gpurqa.export(table(objects("haul", "x", 4, depth_m=5.0)))["depth_m"].item() == 5


def test_size_fractions_of_one_net_add_up():
    rows = table(
        objects("n", "x", 4, depth_m=1.0, size_fraction="d1"),
        objects("n", "x", 3, depth_m=1.0, size_fraction="d2"),
        samples=[Sample("n", 2000, 1 / 2, size_fraction="d1"), Sample("n", 2000, 1 / 8, size_fraction="d2")],
    )
    for by in ("sample", "depth"):
        assert gpurqa.export(rows, by=by)[["per_litre", "volume_l", "samples"]].to_numpy().tolist() == [
            [16, 2, 1]
        ]
    with pytest.raises(gpurqa.GpurqaError, match="taken out of the sample 'n'"):
        gpurqa.export(rows[rows["size_fraction"] == "d1"])


def test_a_second_copy_of_a_bin_is_counted_once(monkeypatch):
    monkeypatch.setattr(reading, "CHUNK_ROWS", 1)
    rows = table(
        objects("b", None, 3, source="/one/b", status="missing").assign(id=list("123")),
        objects("b", "x", 3, source="/two/b").assign(id=list("123")),
        objects("b", "x", 2, source="/more").assign(id=list("45")),
        samples=[Sample("b", 1000)],
    )
    assert gpurqa.export(rows)[["per_litre", "objects"]].to_numpy().tolist() == [[5, 5]]


def test_samples_that_were_filtered_out_are_not_empty():
    rows = table(
        objects("a", "x", 2), objects("b", "x", 4), samples=[Sample(n, 1000, depth_m=1) for n in "ab"]
    )
    assert gpurqa.export(rows[rows["sample"] == "b"], by="depth")["per_litre"].tolist() == [4]


@pytest.mark.parametrize(
    ("width", "counts"), [(None, [3, 4]), ("6h", [1, 2, 4]), (pd.Timedelta(days=700), [7])]
)
def test_time_bins(width, counts):
    times = {"2024-03-01 05:59:59": 1, "2024-03-01 06:00": 2, "2024-03-05": 4}
    rows = table(*(objects(t, "x", n, time=pd.Timestamp(t, tz="UTC")) for t, n in times.items()))
    result = gpurqa.export(rows, by="time", bin=width)
    assert result["count"].tolist() == counts
    assert result["time_from"][0] <= rows["time"][0] < result["time_to"][0]


def test_only_validated_labels_outrank_predictions():
    rows = table(
        objects(None, "x", 1, id="day1/1.png", label="day1"),
        objects(None, "y", 1, id="day1/2.png", label="day1"),
        objects(None, "y", 1, id="day1/x/3.png", label="x", unsure=True),
        objects("s", "x", 1, id="4", annotation_status="validated", annotation_category="z"),
        objects("s", "x", 1, id="5", annotation_status="predicted", annotation_category="z"),
        objects("s", None, 1, id="6", label="z", status="blank"),
    )

    def counts(**options):
        return counted(rows, **options)["count"].loc[lambda count: count > 0].to_dict()

    assert counts() == {("day1", "x"): 1, ("day1", "y"): 2, ("s", "x"): 1, ("s", "z"): 2}
    assert counted(rows).loc[("day1", "y"), ["validated_share", "unsure_share"]].tolist() == [0, 0.5]
    assert counted(rows)["validated_share"]["s", "z"] == 1
    assert counted(rows, folder_labels=True)["validated_share"]["day1", "x"] == 1
    assert counts(folder_labels=True)["disk", "day1"] == 2
    assert counts(folder_labels=False)["day1/x", "y"] == 1
    assert counts(labels={"5": "Y", "4": "Z"}, classes={"y": "z"}) == {
        ("day1", "x"): 1,
        ("day1", "z"): 2,
        ("s", "z"): 3,
    }


def test_a_label_that_fits_two_images_is_refused(tmp_path):
    (tmp_path / "labels.csv").write_text("id,class\n1.png,y\n")
    rows = table(*(objects(None, "x", 1, id=f"{day}/1.png") for day in ("day1", "day2")))
    with pytest.raises(gpurqa.GpurqaError, match="fits two images"):
        counted(rows, labels=tmp_path / "labels.csv")


@pytest.mark.parametrize("name", ["notes.csv", "mine.parquet", "photo.png", "download.zip"])
def test_a_users_own_file_is_never_replaced(name, tmp_path):
    (tmp_path / name).write_text("mine")
    with pytest.raises(gpurqa.GpurqaError, match="did not write it"):
        gpurqa.export(table(objects("a", "x", 1)), tmp_path / name, overwrite=True)


def test_samples_given_late_name_folders_and_correct_the_table(tmp_path):
    rows = table(
        objects(None, "x", 1, id="Net 1/a/1.png"),
        objects("s", "x", 1, id="2", depth_m=5.0),
        samples=[Sample("s", 1, depth_m=5)],
    )
    (tmp_path / "s.csv").write_text("sample;volume_l;fraction;depth\nnet 1;0,5;1/4;0,3\ns;2;;50\n")
    result = gpurqa.export(rows, by="depth", bin=0.1, samples=tmp_path / "s.csv")
    assert result[["depth_from_m", "per_litre"]].to_numpy().tolist() == [[0.3, 8], [50, 0.5]]


def test_files_keep_names_as_text_and_are_not_overwritten(tmp_path):
    rows = table(objects("@s", "=1+$\\x$", 2))
    paths = [tmp_path / name for name in ("c.csv", "c.parquet", "c.svg")]
    result = gpurqa.export(rows, paths)
    assert pd.read_csv(paths[0]).loc[0, ["sample", "class"]].tolist() == ["'@s", "'=1+$\\x$"]
    pd.testing.assert_frame_equal(pd.read_parquet(paths[1]), result)
    assert "=1+$\\x$" in paths[2].read_text()
    with pytest.raises(gpurqa.GpurqaError, match="overwrite=True"):
        gpurqa.export(rows, [tmp_path / "new.csv", paths[2]])
    assert sorted(tmp_path.iterdir()) == paths
    assert len(gpurqa.export(rows, paths, overwrite=True)) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "station"}, "must be sample, depth or time"),
        ({"bin": 5}, "needs `by="),
        *(({"by": "depth", "bin": width}, "positive width") for width in (0, -1, "nan", "deep")),
        *(({"by": "time", "bin": width}, "positive width") for width in (6, "1m", "1M", "", "soon")),
        ({"by": "time"}, "no object has a time"),
        ({"by": "depth", "bin": 0.001}, "widen `bin="),
        ({"update": True}, "ends in .zip"),
        ({"output": "counts.xlsx"}, "must end in"),
    ],
)
def test_bad_requests_name_their_cause(options, message):
    with pytest.raises(gpurqa.GpurqaError, match=message):
        gpurqa.export(table(objects("a", "x", 1, depth_m=0.0), objects("a", "x", 1, depth_m=9e3)), **options)


def test_a_table_with_nothing_to_count_is_refused():
    rows = table(objects("a", None, 2))
    for bad, message in [(rows, "run predict first"), (rows[:0], "no objects"), ("images/", "not a table")]:
        with pytest.raises(gpurqa.GpurqaError, match=message):
            gpurqa.export(bad)
