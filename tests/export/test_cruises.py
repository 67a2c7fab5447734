"""Cruises as people keep them give their true concentrations, or are refused."""

import shutil
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import gpurqa
from gpurqa import GpurqaError
from gpurqa.synthetic.cruise import write_bin
from tests.export.cruises import classified, fill, organism, per_litre
from tests.pipeline.conftest import save
from tests.sources.making import encoded, tsv, write, zipped

ST1 = {"st1": {"volume_l": 10, "depth_m": 5}}
ST2 = {"st2": {"volume_l": 10, "depth_m": 6}}


def archive(folder, name=None):
    return shutil.make_archive(folder.with_name(name or folder.name), "zip", folder.parent, folder.name)


LEFTOVERS = {
    "a zip beside it": archive,
    "a zip of another name": lambda folder: archive(folder, "backup"),
    "a zip without its folder": lambda folder: shutil.make_archive(folder, "zip", folder),
    "a copied folder": lambda folder: shutil.copytree(folder, folder.with_name(f"{folder.name} - Copy")),
    "a copy within it": lambda folder: shutil.copytree(folder, folder.parent / "old").rename(folder / "old"),
    "a copy of the same name": lambda folder: shutil.copytree(folder, folder.parent / "backup" / folder.name),
    "a copied file": lambda folder: shutil.copy(folder / "0.png", folder / "0 - Copy.png"),
}


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("leave", LEFTOVERS.values(), ids=LEFTOVERS)
def test_a_copy_counts_once_and_equal_specks_are_no_copies(tmp_path, leave, late):
    leave(fill(tmp_path / "cruise" / "st1", 15, specks=5))
    fill(tmp_path / "cruise" / "st2", 0, specks=5)
    samples = {"samples": ST1 | ST2}
    table = classified(tmp_path / "cruise", **{} if late else samples)
    assert len(table) == sum(1 for _ in tmp_path.rglob("*.png")) + 20 * any(tmp_path.rglob("*.zip"))
    assert per_litre(table, **samples if late else {}) == {"st1": 2, "st2": 0.5}
    assert gpurqa.export(table, **samples)["count"].sum() == 25


@pytest.mark.parametrize("name", ["D20240102T030405_IFCB007", "D20240102T030405_IFCB007 - Copy"])
def test_a_copied_bin_counts_once(tmp_path, name):
    rng = np.random.default_rng(0)
    images = [organism(rng) for _ in range(8)]
    for path in (tmp_path / "a" / "D20240102T030405_IFCB007", tmp_path / "b" / name):
        path.parent.mkdir()
        write_bin(path, images, inhibited=240)
    counts = gpurqa.export(classified(tmp_path), by="time")
    assert counts[["count", "volume_l", "per_litre"]].to_numpy().tolist() == [[8, 0.004, 2000]]


def test_samples_with_the_same_images_but_other_water_are_refused(tmp_path):
    shutil.copytree(fill(tmp_path / "st1", 10), tmp_path / "st2")
    with pytest.raises(GpurqaError, match="'st2' and 'st1' hold the same images"):
        per_litre(classified(tmp_path, samples=ST1 | ST2))


@pytest.mark.parametrize("late", [False, True])
def test_two_folders_of_one_name_are_not_one_sample(tmp_path, late):
    fill(tmp_path / "2023" / "st1", 10)
    fill(tmp_path / "2024" / "st1", 20)
    with pytest.raises(GpurqaError, match="'st1' fits two folders"):
        per_litre(classified(tmp_path), samples=ST1) if late else classified(tmp_path, samples=ST1)
    apart = {f"{year}/st1": {"volume_l": 10} for year in (2023, 2024)}
    assert per_litre(classified(tmp_path), samples=apart) == {"2023/st1": 1, "2024/st1": 2}


def test_a_name_never_makes_a_size_fraction(tmp_path):
    names = ["Station 1", "Station 1 (night)"]
    for name in names:
        fill(tmp_path / name, 10)
    table = classified(
        tmp_path, samples={name: {"volume_l": 1, "fraction": 0.5, "depth": 5} for name in names}
    )
    assert per_litre(table, "depth") == {0: 20}


def test_the_scans_of_one_net_are_one_sample_and_stay_so_in_an_archive(tmp_path):
    rng = np.random.default_rng(0)
    for scan, parts, objects in (("d1", 4, 3), ("d2", 64, 2)):
        lines = (f"{scan}_{k}|{k}.png|net|net_{scan}|2|{parts}" for k in range(objects))
        files = {
            "ecotaxa.tsv": tsv("object_id|img_file_name|sample_id|acq_id|sample_tot_vol|acq_sub_part", *lines)
        }
        write(
            tmp_path / "in",
            {f"{scan}.zip": zipped(files | {f"{k}.png": encoded(organism(rng)) for k in range(objects)})},
        )
    table = classified(tmp_path / "in")
    assert per_litre(table) == {"net": (3 * 4 + 2 * 64) / 2000}
    assert per_litre(table, samples={"net": {"volume_m3": 1}}) == {"net": 0.14}
    gpurqa.export(table, tmp_path / "a.zip")
    assert per_litre(classified(tmp_path / "a.zip")) == per_litre(table)


@pytest.mark.parametrize("output", [None, "t.parquet", "t.csv"])
@pytest.mark.parametrize("late", [False, True])
def test_an_empty_folder_is_water_without_objects(tmp_path, late, output):
    fill(tmp_path / "cruise" / "st1", 20)
    fill(tmp_path / "cruise" / "st2", 0)
    samples, output = {"samples": ST1 | ST2}, output and tmp_path / output
    table = gpurqa.extract(
        tmp_path / "cruise",
        output=output,
        features="standard",
        labels={"0.png": "egg"},
        **{} if late else samples,
    )
    counts = gpurqa.export(output or table, by="depth", **samples if late else {})
    assert counts["per_litre"].sum() == 1


@pytest.mark.parametrize("name", ["st1", "st2"])
def test_whole_samples_may_be_filtered_out_and_parts_of_them_may_not(tmp_path, name):
    fill(tmp_path / "cruise" / "st1", 20)
    fill(tmp_path / "cruise" / "st2", 20)
    table = classified(tmp_path / "cruise", samples=ST1 | ST2)
    one = table[table["sample"] == name]
    one.to_parquet(tmp_path / "one.parquet")
    for form in (one, one.reset_index(drop=True), tmp_path / "one.parquet"):
        assert per_litre(form, "depth") == {0: 2}
    for part in (table[::2], table.head(30), table.sample(frac=1, replace=True, random_state=0)):
        with pytest.raises(GpurqaError, match="rows have been taken out of the sample"):
            per_litre(part)


def test_a_rerun_that_leaves_something_out_is_refused(tmp_path):
    sources, out = [fill(tmp_path / name, 3) for name in ("st1", "st2")], tmp_path / "out.parquet"
    given = {"labels": {"none.png": "egg"}, "classes": {"egg": "ovum"}, "samples": ST1, "pixel_size": 2.0}
    whole = classified(sources, output=out, **given)
    for name in given:
        with pytest.raises(GpurqaError, match=f"`{name}=` .* which this run leaves out"):
            classified(
                sources, output=out, **{other: value for other, value in given.items() if other != name}
            )
    with pytest.raises(GpurqaError, match=r"st2.* which this run leaves out"):
        classified(sources[0], output=out, **given)
    pd.testing.assert_frame_equal(classified(sources, output=out, **given), whole)


def test_a_copys_validated_label_goes_to_the_row_that_stays(tmp_path):
    archive(fill(tmp_path / "st1", 6))
    shutil.copy(tmp_path / "st1" / "0.png", tmp_path / "st1" / "0 - Copy.png")
    labels = {"st1/0.png": "larva", "st1.zip/st1/1.png": "larva"}
    counts = gpurqa.export(classified(tmp_path, samples=ST1), labels=labels)
    assert counts[["class", "count", "validated_share"]].to_numpy().tolist() == [
        ["egg", 4, 0],
        ["larva", 2, 1],
    ]


def test_grey_that_was_saved_again_as_colour_is_a_copy(tmp_path):
    for file in list(fill(tmp_path / "st1", 10).iterdir()):
        Image.open(file).convert("RGBA").save(file.with_suffix(".tif"))
    assert per_litre(classified(tmp_path, samples=ST1)) == {"st1": 1}


def test_a_drawing_that_fills_a_folder_is_no_copy(tmp_path):
    image = organism(np.random.default_rng(0))
    for name, objects in (("st1", 20), ("st2", 10)):
        for number in range(objects):
            save(tmp_path / name / f"{number}.png", image)
    assert per_litre(classified(tmp_path, samples=ST1 | ST2)) == {"st1": 2, "st2": 1}


def test_a_bin_beside_its_exported_images_is_refused(tmp_path):
    name = "D20240102T030405_IFCB007"
    write_bin(tmp_path / name, [organism(np.random.default_rng(seed)) for seed in range(3)], inhibited=0)
    fill(tmp_path / "png" / name, 3)
    with pytest.raises(GpurqaError, match=r"fits both .* and the folder"):
        per_litre(classified(tmp_path), samples={name: {"depth_m": 5}})


def test_a_backup_of_a_bin_without_its_header_leaves_the_volume(tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
        write_bin(
            tmp_path / folder / "D20240102T030405_IFCB007", [organism(np.random.default_rng(0))], inhibited=0
        )
    (tmp_path / "a" / "D20240102T030405_IFCB007.hdr").unlink()
    assert list(per_litre(classified(tmp_path)).values()) == [200]


def scan(folder, name, objects, depth, ids=""):
    """Write an EcoTaxa table of one eighth of 10 litres."""
    lines = (f"{ids}{k}|{k}.png|{name}|{name}|0.01|8|{depth}" for k in range(objects))
    header = "object_id|img_file_name|sample_id|acq_id|sample_tot_vol|acq_sub_part|object_depth_min"
    return write(fill(folder, objects), {"ecotaxa.tsv": tsv(header, *lines)})


@pytest.mark.parametrize("ids", ["", "later "])
def test_two_nets_of_one_name_are_not_one_sample(tmp_path, ids):
    scan(tmp_path / "2023", "st1", 4, depth=5)
    scan(tmp_path / "2024", "st1", 2, depth=50, ids=ids)
    with pytest.raises(GpurqaError, match=r"'st1' is in .* at other times or depths"):
        per_litre(classified(tmp_path))


def test_subsamples_outlast_the_record_of_the_samples(tmp_path, caplog):
    tables = [classified(scan(tmp_path / name, name, 5, depth=5)) for name in ("st1", "st2")]
    assert per_litre(pd.concat(tables), samples=ST1 | ST2) == {"st1": 4, "st2": 4}
    assert "does not record how many objects its samples had" in caplog.text


def test_a_size_fraction_that_no_folder_has_is_refused(tmp_path):
    samples = pd.DataFrame(
        {"sample": ["st1"], "size_fraction": ["big"], "volume_l": [10], "fraction": [0.125]}
    )
    fill(tmp_path / "st1", 5)
    with pytest.raises(GpurqaError, match="objects that are in none"):
        classified(tmp_path, samples=samples)
    (tmp_path / "st1").rename(tmp_path / "big")
    (tmp_path / "st1").mkdir()
    (tmp_path / "big").rename(tmp_path / "st1" / "big")
    assert per_litre(classified(tmp_path, samples=samples)) == {"st1": 4}


def test_labels_that_were_changed_in_the_table_outlast_a_file_of_others(tmp_path):
    fill(tmp_path / "egg", 6)
    table = classified(tmp_path)
    table.loc[:1, "label"] = "larva"
    assert gpurqa.export(table, labels={"5.png": "nauplius"})["count"].tolist() == [3, 2, 1]


NAMES = ["Station 1", "Station 1 (night)", "Station 1 (2)", "egg", "007", "Øresund", "st.4", "NA 2", "=B1"]


@pytest.mark.parametrize("seed", range(30))
def test_no_housekeeping_changes_a_concentration(seed, tmp_path):
    rng, cruise = np.random.default_rng(seed), tmp_path / "cruise"
    count = rng.integers(2, 5)
    samples = pd.DataFrame(
        {
            "sample": rng.choice(NAMES, count, replace=False),
            "volume_l": rng.choice([1, 2.5, 10], count),
            "fraction": rng.choice([1, 0.5, 0.125], count),
            "depth_m": rng.choice([2, 7, 15], count),
        }
    )
    organisms = rng.integers(3, 9, count) * (np.arange(count) != rng.integers(1, 8))
    specks = rng.integers(0, 4, count) * (organisms > 0)
    folders = [
        fill(cruise / name, *sizes) for name, *sizes in zip(samples["sample"], organisms, specks, strict=True)
    ]
    truth = samples.assign(
        total=(organisms + specks) / samples["fraction"], bin=samples["depth_m"] // 10 * 10
    )

    def is_true(table, truth, **options):
        for by, key in (("sample", "sample"), ("depth", "bin")):
            sums = truth.groupby(key)[["total", "volume_l"]].sum()
            assert per_litre(table, by, **options) == pytest.approx(
                (sums["total"] / sums["volume_l"]).to_dict()
            )

    out, late = tmp_path / "out.parquet", {"samples": samples} if rng.random() < 0.5 else {}
    early = {} if late else {"samples": samples}
    is_true(classified(cruise, output=out, **early), truth, **late)

    for folder in (folder for folder, objects in zip(folders, organisms, strict=True) if objects):
        if rng.random() < 0.6:
            rng.choice(list(LEFTOVERS.values()))(folder)
        if rng.random() < 0.3:
            for file in sorted(folder.glob("*.png")):
                file.rename(file.with_stem(f"renamed {rng.integers(10**9)}"))
        if rng.random() < 0.3 and not folder.with_name(f"{folder.name}.zip").exists():
            archive(folder)
            shutil.rmtree(folder)
    table = classified(cruise, output=out, **early)
    is_true(table, truth, **late)
    is_true(table.sample(frac=1, random_state=seed), truth, **late)
    is_true(pd.concat([table, table[:5]], ignore_index=True), truth, **late)
    is_true(classified(shutil.make_archive(tmp_path / "all", "zip", cruise), **early), truth, **late)

    reordered = list(rng.permutation(sorted(cruise.iterdir())))
    named = classified(reordered, samples=samples)
    is_true(named, truth)
    kept = truth[(truth["total"] > 0) & (truth.index <= rng.integers(count))]
    for filtered in (named[named["sample"].isin(kept["sample"])], named[rng.random(len(named)) < 0.8]):
        with suppress(GpurqaError):
            found = per_litre(filtered)
            assert found == pytest.approx(
                {name: value for name, value in per_litre(named).items() if name in found}
            )
    chosen = named[named["sample"].isin(kept["sample"])]
    with suppress(GpurqaError):
        is_true(chosen, kept if len(chosen) < len(named) else truth)
