from collections import Counter
from datetime import UTC, datetime

import pytest

from gpurqa._core.errors import GpurqaError, Status
from gpurqa.sources import ecotaxa
from gpurqa.sources.listing import Listing
from gpurqa.sources.samples import Sample
from gpurqa.sources.shards import METADATA
from tests.sources.making import flat, prints, rows, samples, tsv, write, zipped

TABLE = tsv(
    "object_id|img_file_name|img_rank|object_annotation_status|object_annotation_category|object_date|"
    "object_time|object_lat|object_depth_min|object_depth_max|sample_id|acq_imaged_volume|process_pixel",
    "[t]|[t]|[f]|[t]|[t]|[t]|[t]|[f]|[f]|[f]|[t]|[f]|[f]",
    "007|img/second.png|1|validated|Copépode|20140420|420|18.125|10|20|s1|2.5|0.75",
    "b|img/b.png|0|predicted|egg|20140420|42015|18.125|10||s1|2.5|0.75",
    "007|img/first.png|0|validated|Copépode|20140420|420|18.125|10|20|s1|2.5|0.75",
    "c|img/absent.png|0|||||||||",
).decode()
IMAGES = {"e/img/first.png": flat(1), "e/img/second.png": flat(2), "e/img/b.png": flat(3)}


def summary(path):
    return [(row.id, row.label, row.status, row.metadata) for row in rows(path)], samples(path)


def test_objects_metadata_and_samples(source):
    path = source(
        {"e/ecotaxa_x.tsv": TABLE.encode(), **IMAGES, "e/img/stray.png": flat(), "egg/1.png": flat()}
    )
    first, second, absent, stray, plain = rows(path)
    assert (first.id, first.label, first.pixels[0, 0]) == ("007", "Copépode", 1)
    assert first.metadata["time"] == datetime(2014, 4, 20, 4, 20, tzinfo=UTC)
    assert (first.metadata["depth_m"], first.metadata["latitude"]) == (15, 18.125)
    assert set(first.metadata) <= set(METADATA.names)
    assert (second.label, second.metadata["time"].second, second.metadata["depth_m"]) == (None, 15, 10)
    assert (second.metadata["annotation_status"], second.metadata["annotation_category"]) == (
        "predicted",
        "egg",
    )
    assert (absent.status, stray.label, plain.label) == (Status.MISSING, None, "egg")
    assert samples(path) == {"s1": Sample("s1", volume_ml=2.5, pixel_size_um=0.75, instrument="PlanktoScope")}


@pytest.mark.parametrize(
    "saved",
    [
        TABLE.encode("utf-8-sig"),
        TABLE.encode("latin-1"),
        TABLE.replace("\n", "\r\n").encode("utf-16"),
        TABLE.replace("\t", ";").replace("18.1", "18,1").replace("2.5", "2,5").encode(),
        "\n".join('"' + line.replace("\t", '"\t"') + '"' for line in TABLE.splitlines()).encode(),
        ("Cruise 7\n\n" + TABLE.replace("object_", "OBJECT_").replace("\n", "\n\t\t\n")).encode(),
        TABLE.replace("img/", ".\\IMG\\").replace("\t", " \t ").encode(),
    ],
    ids=["bom", "latin-1", "utf-16", "semicolons", "quoted", "title", "windows paths"],
)
def test_saved_forms_give_the_same_rows(tmp_path, saved):
    clean = write(tmp_path / "clean", {"e/ecotaxa.tsv": TABLE, **IMAGES})
    assert summary(write(tmp_path / "saved", {"e/ecotaxa.tsv": saved, **IMAGES})) == summary(clean)


def test_a_table_given_with_its_folder_of_images(tmp_path):
    export = write(tmp_path, {"e/ecotaxa.tsv": TABLE, **IMAGES}) / "e"
    assert prints(sorted(export.iterdir())) == prints(export)


def test_a_table_given_itself(tmp_path):
    write(
        tmp_path, {"ecotaxa.tsv": tsv("object_id|img_file_name", "a|a.png"), "a.png": flat(), "b.png": flat()}
    )
    assert [row.id for row in rows(tmp_path / "ecotaxa.tsv")] == ["a"]
    assert [row.id for row in rows(sorted(tmp_path.iterdir()))] == ["a", "b.png"]


@pytest.mark.parametrize("name", ["../secret.png", "a/../../secret.png", "/secret.png", "C:\\secret.png"])
def test_images_outside_the_source_are_refused(source, tmp_path, name):
    write(tmp_path, {"secret.png": flat()})
    with pytest.raises(GpurqaError, match="leads out"):
        list(Listing(source({"ecotaxa.tsv": tsv("object_id|img_file_name", f"a|{name}")})))


@pytest.mark.parametrize("folder", ["a", "z"])
def test_images_beside_the_tables_folder(source, folder):
    table = tsv("object_id|img_file_name", "a|../img/a.png")
    [row] = rows(source({f"{folder}/ecotaxa.tsv": table, "img/a.png": flat()}))
    assert (row.id, row.status) == ("a", Status.OK)


def test_a_damaged_table_is_a_named_row_and_its_classes_are_no_labels(source, caplog):
    found = rows(source({"e/ecotaxa.tsv": b"\0\1\2", **IMAGES, "egg/1.png": flat()}))
    assert [(row.id.removeprefix(source.prefix), row.status) for row in found] == [
        ("e/ecotaxa.tsv", Status.UNREADABLE),
        ("egg/1.png", Status.OK),
    ]
    assert "e/ecotaxa.tsv" in caplog.text


def test_scans_of_one_net_keep_their_own_fractions(tmp_path):
    header = (
        "object_id|img_file_name|sample_id|acq_id|sample_tot_vol|acq_sub_part|process_particle_pixel_size_mm"
    )
    for scan, parts in (("d1", 4), ("d2", 64)):
        table = tsv(header, f"{scan}_1|1.png|net|{scan}|12|{parts}|0.0106")
        write(tmp_path, {f"{scan}.zip": zipped({"ecotaxa.tsv": table, "1.png": flat()})})
    scans = sorted(tmp_path.iterdir())
    assert [sample for shard in Listing(scans) for sample in shard.samples] == [
        Sample("net", 12e6, 1 / 4, 10.6, size_fraction="d1", instrument="ZooScan"),
        Sample("net", 12e6, 1 / 64, 10.6, size_fraction="d2", instrument="ZooScan"),
    ]
    assert [(row.metadata["sample"], row.metadata["size_fraction"]) for row in rows(scans)] == [
        ("net", "d1"),
        ("net", "d2"),
    ]


def test_one_row_changes_one_unit_of_a_long_table(tmp_path, monkeypatch):
    monkeypatch.setattr(ecotaxa, "_BLOCK_BYTES", 10_000)
    table = tsv(
        "object_id|img_file_name|object_depth_min",
        *(f"o{number}|x.png|{number / 2}" for number in range(12_000)),
    )
    before = prints(write(tmp_path, {"ecotaxa.tsv": table, "x.png": flat()}))
    items = [item for shard in Listing(tmp_path) for item in shard.items()]
    assert [(item.id, item.metadata["depth_m"]) for item in items] == [
        (f"o{n}", n / 2 if n != 1998 else None) for n in range(12_000)
    ]
    after = prints(write(tmp_path, {"ecotaxa.tsv": table.replace(b"\t5000.0\n", b"\t1\n")}))
    assert len(before) > 3
    assert len(set(after) - set(before)) == 1


def test_real_archives(data):
    folder = data / "instruments/ecotaxa"
    counts = {path.name: Counter(row.status for row in rows(path)) for path in folder.iterdir()}
    assert counts == {
        "export": {Status.OK: 11},
        "import_test.zip": {Status.OK: 8},
        "planktoscope.zip": {Status.OK: 100},
        "several-images": {Status.OK: 3, Status.MISSING: 11},
    }
    assert {row.label for row in rows(folder)} == {None}
    [sample] = samples(folder / "planktoscope.zip").values()
    assert (sample.volume_ml, sample.pixel_size_um) == (
        None,
        0.75,
    )  # It is a net's catch, and its tow is not given.
