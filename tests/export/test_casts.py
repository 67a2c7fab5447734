"""Concentrations by depth, from casts through water whose animals are evenly spaced."""

import numpy as np
import pandas as pd
import pytest

import gpurqa
from gpurqa.sources import Sample
from gpurqa.sources.samples import thinned_track
from tests.export.test_abundance import objects, table

START = 1_700_000_000


def cast(depths, seconds=None, name="c", **described):
    rows = objects(name, "x", len(depths)).assign(depth_m=np.asarray(depths, float))
    if seconds is not None:
        rows["time"] = pd.to_datetime(START + np.asarray(seconds), unit="s", utc=True).round("ms")
    return table(rows, samples=[Sample(name, **described)])


def there_and_back(**described):
    """Sink 30 m in 30 s past 2 objects a metre, hang for 100 s, and rise in 60 s past 10 a metre."""
    down, up = np.arange(0.25, 30, 0.5), np.arange(0.05, 30, 0.1)
    depths = [*down, *[30] * 50, *(30 - up)]
    return cast(depths, [*down, *np.linspace(31, 129, 50), *(130 + 2 * up)], **described)


def recorded(seconds, depths):
    return thinned_track(list(zip(START + np.asarray(seconds, float), map(float, depths), strict=True)))


TRACK = recorded(range(191), np.interp(range(191), [0, 30, 130, 190], [0, 30, 30, 0]))


def profile(rows, samples, **options):
    samples = samples if not isinstance(samples, dict) else {"c": samples}
    counts = gpurqa.export(rows, by="depth", samples=samples, **options).dropna(subset="per_litre")
    return dict(zip(counts["depth_from_m"], counts["per_litre"], strict=True))


def test_volumes_by_range_reach_bins_without_objects():
    ranges = {"sample": "c", "depth_from_m": [0, 5, 10, 20], "depth_to_m": [5, 10, 20, 30]}
    samples = pd.DataFrame(ranges | {"volume_l": [1, 3, 2, 8]})
    rows = cast([1, 2, 7, 9, 11, 45])
    assert profile(rows, samples) == {0: 1, 10: 0.5, 20: 0}
    assert profile(rows, samples, bin=15) == {0: 1, 15: 0}
    assert profile(rows, samples, bin=100) == {0: 5 / 14}
    assert gpurqa.export(rows, samples=samples)[["count", "per_litre"]].to_numpy().tolist() == [[6, 5 / 14]]


@pytest.mark.parametrize(
    ("middles", "expected"),
    [
        ([2.5, 7.5, 22.5], {0: 0.25}),
        ([12.5, 37.5, 175], {0: 0.25, 25: 0, 150: 0, 175: 0}),
        ([2.5], {0: 0.25}),
    ],
)
def test_an_export_of_ecopart_gives_the_middles_of_its_bins(middles, expected, tmp_path):
    lines = ["Profile\tRawfilename\tyyyy-mm-dd hh:mm\tProject\tDepth [m]\tSampled volume [L]\tµ\tdepth [m]"]
    litres = 4 / 3 if middles[-1] == 22.5 else 4
    lines += [f"c\tHDR1\t2020-01-01 10:00\tp\t{middle}\t{litres}\t3.5\t" for middle in middles]
    (tmp_path / "par.tsv").write_bytes("\n".join(lines).encode("latin-1"))
    assert profile(cast([1]), tmp_path / "par.tsv", bin=25) == pytest.approx(expected)


def test_ecopart_for_odv_with_the_cameras_offset(tmp_path):
    titles = (
        "Station:METAVAR:TEXT:20;Rawfilename:METAVAR:TEXT:20;Depth [m]:PRIMARYVAR:DOUBLE;Sampled volume [L]"
    )
    (tmp_path / "odv.txt").write_text(f"//<Creator>EcoPart</Creator>\n{titles}\nc;HDR1;2.5;2\n;;7.5;4\n")
    samples = [tmp_path / "odv.txt", {"c": {"depth_offset_m": 1.2}}]
    assert profile(cast([1, 4]), samples, bin=5) == {0: 0.5, 5: 0.25}


@pytest.mark.parametrize("seconds", [None, np.zeros(60), np.arange(60)])
def test_a_volume_for_each_metre(seconds):
    rows = cast(np.arange(10.25, 40, 0.5), seconds)
    assert profile(rows, {"Volume (l/m)": 4}) == pytest.approx({10: 0.5, 20: 0.5, 30: 0.5})
    assert gpurqa.export(rows, samples={"c": {"volume_l_per_m": 4}})["volume_l"].item() == pytest.approx(120)


@pytest.mark.parametrize("track", [TRACK, ()])
@pytest.mark.parametrize(
    ("instrument", "described", "per_litre"),
    [
        ("LOKI", {"volume_l_per_m": 2}, 5),
        ("UVP6", {"volume_l_per_m": 2}, 1),
        ("LOKI", {"volume_l_per_m": 2, "direction": "Downcast"}, 1),
        (None, {"volume_l_per_m": 2, "direction": "both"}, 3),
        ("LOKI", {"volume_l_per_s": 2}, 2.5),
        ("LOKI", {"volume_l": 60, "depth_from_m": 30, "depth_to_m": 0}, 5),
    ],
)
def test_the_way_down_is_told_from_the_way_up(track, instrument, described, per_litre):
    found = profile(there_and_back(instrument=instrument, track=track), described)
    assert [found[top] for top in (0, 10, 20)] == pytest.approx(
        [per_litre] * 3, rel=0.06 if not track else 1e-9
    )


def test_an_unknown_instrument_that_went_both_ways_is_asked_about():
    with pytest.raises(gpurqa.GpurqaError, match="went both down and up"):
        profile(there_and_back(), {"volume_l_per_m": 2})
    with pytest.raises(gpurqa.GpurqaError, match="never did"):
        profile(cast(range(20), range(20)), {"volume_l_per_m": 2, "direction": "up"})


def test_swell_and_a_soak_add_no_water_that_was_not_seen():
    seconds = np.arange(0, 400.0)
    depths = np.interp(seconds, [0, 20, 40, 240, 400], [0, 20, 0, 100, 100]) + 0.9 * np.sin(seconds) * (
        seconds > 45
    )
    track = thinned_track(list(zip(START + seconds, depths.clip(0), strict=True)))
    rows = cast([50], [140], instrument="UVP5", track=track)
    litres = gpurqa.export(rows, by="depth", samples={"c": {"volume_l_per_m": 1}})["volume_l"]
    assert litres[1:9].tolist() == pytest.approx([20, *[10] * 7], abs=0.2)
    assert 15 < litres[0] <= 20  # The first few metres of heaving are taken for hanging at the surface.


@pytest.mark.parametrize("trouble", ["heavy swell", "a faulty reading"])
def test_trouble_on_the_way_adds_no_water(trouble):
    seconds = np.arange(0, 500.0)
    depths = np.interp(seconds, [0, 100, 200, 250, 370, 420], [0, 100, 100, 50, 50, 0])
    if trouble == "heavy swell":
        depths += 3 * np.sin(seconds * 0.6) * ((depths == 100) | (depths == 50))
    else:
        depths[225] = 0
    rows = cast([25], [395], instrument="LOKI", track=recorded(seconds, depths))
    litres = gpurqa.export(rows, by="depth", samples={"c": {"volume_l_per_m": 1}})["volume_l"]
    assert litres[:9].tolist() == pytest.approx([10] * 9, abs=0.2)


def test_one_object_at_a_false_depth_is_no_turn():
    rows = cast(np.arange(0.5, 100), range(100), instrument="UVP6")
    rows.loc[55, "depth_m"] = 0
    assert list(profile(rows, {"volume_l_per_m": 1}, bin=50).values()) == pytest.approx([1, 1], abs=0.03)


def test_a_gap_in_the_telemetry_has_no_water():
    seconds = np.array([*range(101), *range(300, 401)])
    rows = cast([350, 300, 50], [50, 150, 350], instrument="LOKI", track=recorded(seconds, 400 - seconds))
    assert profile(rows, {"volume_l_per_m": 1}, bin=100) == pytest.approx({0: 0.01, 300: 0.01})


def test_ranges_are_for_one_pass_without_the_soak():
    depths = [*np.arange(0.5, 20), *np.arange(19.25, 0, -1), *np.arange(0.5, 100)]
    rows = cast(depths, range(len(depths)), instrument="UVP5")
    rows.loc[30, "time"] = pd.NaT
    found = profile(rows, {"depth_from_m": 0, "depth_to_m": 100, "volume_l": 100}, bin=20)
    assert list(found.values()) == pytest.approx([1] * 5, abs=0.06)


def test_a_mooring_counts_all_its_time_in_the_water():
    rows = cast(np.minimum(np.arange(1, 201), 15), np.arange(200), instrument="UVP6")
    counts = gpurqa.export(rows, samples={"c": {"volume_l_per_s": 1, "direction": "both"}})
    assert counts[["count", "per_litre"]].to_numpy().tolist() == [[200, 1]]


def test_a_volume_for_each_second_gives_a_time_series():
    rows = cast([np.nan] * 240, np.arange(0.5, 240) + 40)
    counts = gpurqa.export(rows, by="time", bin="1min", samples={"c": {"volume_ml_per_s": 500}})
    assert counts["per_litre"].tolist() == pytest.approx([2] * 4)


@pytest.mark.parametrize(
    ("rows", "described", "reason"),
    [
        (cast([1, 20, 30]), {"volume_l_per_s": 1}, "times are missing"),
        (cast([5]), {"volume_l_per_m": 1}, "lack the depths or times"),
        (
            cast([*range(90), *range(90, 0, -1)], np.arange(180) // 60, instrument="UVP5"),
            {"volume_l_per_m": 1},
            "too coarse",
        ),
        (
            cast([10, 30, 30], [10, 90, 99], instrument="LOKI", track=recorded(range(31), range(31))),
            {"volume_l_per_m": 1},
            "does not cover",
        ),
        (cast([1, 20, np.nan]), {"volume_l_per_m": 1}, "have no depth"),
        (cast([1, 2, 3], [0, 1, 9000]), {"volume_l_per_s": 1}, "long pauses"),
    ],
)
def test_water_that_cannot_be_placed_gives_no_concentration(rows, described, reason, caplog):
    assert profile(rows, described) == {}
    assert reason in caplog.text


def test_a_net_with_one_range_lies_at_its_middle():
    assert profile(cast([np.nan] * 4), {"volume_l": 2, "depth_min": 0, "depth_max": 50}) == {20: 2}


def test_a_filtered_cast_is_refused():
    with pytest.raises(gpurqa.GpurqaError, match="taken out"):
        profile(cast([1, 20, 30])[:2], {"volume_l_per_m": 1})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("depth_from_m,depth_to_m,volume_l\nc,0,10,1\nc,5,15,1", "overlap"),
        ("depth_from_m,depth_to_m,volume_l\nc,0,10,1\nc,0,10,2", "another volume"),
        ("depth_from_m,depth_to_m,volume_l\nc,0,10,1\nc,10,20,", "needs the volume"),
        ("depth_from_m,depth_to_m,volume_l\nc,0,10,1\nc,,,4", "no range of depth"),
        ("depth_from_m,depth_to_m,volume_l\nc,0,,1", "one end"),
        ("depth_m,volume_l\nc,0,1\nc,10,1\nc,20,1", "depth_from_m and depth_to_m"),
        ("depth_m,volume_l\nc,10,1\nc,20,1\nc,30,1", "depth_from_m and depth_to_m"),
        ("volume_l,volume_l_per_m\nc,1,1", "in two ways"),
        ("volume_l_per_m,direction\nc,1,sideways", "down, up or both"),
        ("depth_m\nc,99999", "at most 11,000"),
    ],
)
def test_doubtful_ranges_are_refused(text, message, tmp_path):
    (tmp_path / "samples.csv").write_text("sample," + text)
    with pytest.raises(gpurqa.GpurqaError, match=message):
        profile(cast([1, 20]), tmp_path / "samples.csv")


def test_objects_that_failed_are_allowed_for():
    rows = table(
        objects("a", "x", 45),
        objects("a", "y", 15),
        objects("a", None, 40, status="damaged"),
        samples=[Sample("a", 10_000)],
    )
    counts = gpurqa.export(rows)
    assert counts["count"].tolist() == [45, 15]
    assert counts["per_litre"].tolist() == pytest.approx([7.5, 2.5])
