import numpy as np
import pytest
from scipy.io import savemat

import gpurqa
from gpurqa.sources.listing import Listing
from gpurqa.table.user_tables import read_labels
from tests.sources.making import NEW_BIN, samples, write

OTHER_BIN = "D20240102T040405_IFCB007"


def timed_bin(header, run=1200, inhibited=120, triggers=300, name=NEW_BIN, late=0, extra=""):
    lines = []
    for trigger in range(1, triggers + 1):
        share = trigger / triggers
        box = [0, 0, 4, 4, 16 * (trigger - 1)]
        fields = [
            trigger,
            run * share,
            *[0.5] * 11,
            *box,
            0,
            0,
            0,
            0,
            run * share + late,
            inhibited * share + late / 10,
        ]
        lines.append(",".join(map(str, fields)) + extra + "\n")
    header = "".join(f"{key}: {value}\r\n" for key, value in ({"SyringeSampleVolume": 5} | header).items())
    return {f"{name}.adc": "".join(lines), f"{name}.hdr": header, f"{name}.roi": bytes(16 * triggers)}


def totals(run, inhibited=120):
    return {"runTime": run, "inhibitTime": inhibited}


FAST = totals(236.5, 0) | {"RunFastFactor": 5}


@pytest.mark.parametrize(
    ("files", "volume_ml"),
    [
        *((timed_bin(totals(run)), 4.5) for run in (1200, 7900, 6, 0, "x")),
        (timed_bin(totals(7900), triggers=3), 4.5),
        (timed_bin(totals(6), extra=",0,0"), 4.5),
        (timed_bin(totals(1200, 700)), 4.5),
        (timed_bin(totals(0, 0)), 4.5),
        (timed_bin(totals(6200, 620), late=5000), 4.5),
        (timed_bin(totals(1200, 0.3), run=600, inhibited=0.3, triggers=4), 5),
        (timed_bin(totals(1200, 60), run=600, inhibited=60), 2.25),
        *((timed_bin(FAST | {"runSampleFast": on}, 236.5, 0), 4.927) for on in (1, "True")),
        *((timed_bin(FAST | {"runSampleFast": off}, 236.5, 0), 0.985) for off in (0, "False")),
        (timed_bin(totals(1200) | {"runSampleFast": 1, "RunFastFactor": 0}), 4.5),
        (timed_bin(totals(1200) | {"runSampleFast": 1, "RunFastFactor": 5}), None),
        (timed_bin(totals(7900), run=7900), None),
        (timed_bin(totals(1215, 0), run=1215, inhibited=0), 5),
    ],
    ids=lambda value: "bin" if isinstance(value, dict) else None,
)
def test_volumes(tmp_path, files, volume_ml):
    assert samples(write(tmp_path, files))[NEW_BIN].volume_ml == pytest.approx(volume_ml, abs=2e-3)


@pytest.mark.parametrize("clocks", ["9e5,0", "0,0", "1200,900"])
def test_a_corrupt_last_line_does_not_overrule_the_header(tmp_path, clocks):
    files = timed_bin(totals(1200))
    files[f"{NEW_BIN}.adc"] = files[f"{NEW_BIN}.adc"].replace("1200.0,120.0\n", f"{clocks}\n")
    assert samples(write(tmp_path, files))[NEW_BIN].volume_ml == 4.5


def test_a_list_that_is_cut_short_gives_no_volume(source):
    files = timed_bin(totals(1200))
    files[f"{NEW_BIN}.adc"] = "".join(files[f"{NEW_BIN}.adc"].splitlines(keepends=True)[:200])
    sample = samples(
        source({name: data if isinstance(data, bytes) else data.encode() for name, data in files.items()})
    )[NEW_BIN]
    assert sample.volume_ml is None and "cut short" in sample.volume_note


@pytest.mark.parametrize(
    ("header", "folder"),
    [({"runType": "BEADS"}, ""), ({"sampleType": "Beads"}, ""), ({}, "beads/"), ({}, "2024/Skip/")],
)
def test_beads_are_left_out_with_a_count(tmp_path, header, folder):
    beads = timed_bin(totals(1200) | header, name=folder + OTHER_BIN)
    with pytest.raises(gpurqa.GpurqaError, match=r"bins of beads.*\(1\)"):
        samples(write(tmp_path, beads))
    listing = Listing(write(tmp_path, timed_bin(totals(1200) | {"runBeads": "True"})))
    assert [shard.samples[0].name for shard in listing] == [NEW_BIN]
    assert listing.findings.passed_over.total() == 1


@pytest.mark.parametrize("given", [{"pixel_size": 3.4}, {"samples": {NEW_BIN: {"pixel_size_um": 2.77}}}])
def test_pixels_to_the_micrometre_are_no_pixel_size(tmp_path, given):
    with pytest.raises(gpurqa.GpurqaError, match=r"no IFCB has such pixels.* is 0\.[23]"):
        gpurqa.extract(write(tmp_path, timed_bin(totals(1200))), **given)


def test_real_bins_have_the_volumes_that_pyifcb_gives(data):
    found = {name: sample.volume_ml for name, sample in samples(data / "instruments/ifcb/bins").items()}
    assert found["IFCB5_2012_028_081515"] == pytest.approx(0.00339147083)
    assert found["D20130526T095207_IFCB013"] == pytest.approx(4.8850699, rel=1e-5)
    table = gpurqa.extract(data / "instruments/ifcb/bins", features="standard", keep="PMTA")
    assert table.set_index("id")["instrument_pmta"]["D20220522T000439_IFCB134_00002"] == 0.28487206


def annotate(path, manual, automatic=np.nan, **more):
    table = np.column_stack(np.broadcast_arrays(np.arange(1.0, len(manual) + 1), manual, automatic))
    classes = np.array([["unclassified", "Ceratium", "other"]], object)
    path.parent.mkdir(exist_ok=True)
    savemat(path, {"classlist": table, "class2use_manual": classes, **more})


def test_manual_annotations_are_labels(tmp_path):
    default = {"default_class_original": np.array(["other"], object)}
    annotate(tmp_path / "manual" / f"{NEW_BIN}.mat", [np.nan, 2, 1, 3, np.nan], [2, 3, 2, 2, 2], **default)
    annotate(tmp_path / "manual" / f"{OTHER_BIN}.mat", [3, 2], **default)
    savemat(tmp_path / "manual" / f"{NEW_BIN}_class_v1.mat", {"roinum": [1]})
    expected = {f"{NEW_BIN}_00002": "Ceratium", f"{NEW_BIN}_00004": "other"}
    assert read_labels(tmp_path / "manual") == expected | {f"{OTHER_BIN}_00002": "Ceratium"}
    write(tmp_path, timed_bin(totals(1200), triggers=5))
    table = gpurqa.extract(tmp_path, features="standard", labels=tmp_path / "manual" / f"{NEW_BIN}.mat")
    assert table.set_index("id")["label"].dropna().to_dict() == expected


def test_annotations_that_cannot_be_used_name_their_fault(tmp_path):
    annotate(tmp_path / "a.mat", [7])
    savemat(tmp_path / "b.mat", {"roinum": [1]})
    (tmp_path / "c.mat").write_bytes((tmp_path / "a.mat").read_bytes()[:150])
    for name, message in {"a": "uses class 7", "b": "no manual annotations", "c": "damaged"}.items():
        with pytest.raises(gpurqa.GpurqaError, match=message):
            read_labels(tmp_path / f"{name}.mat")
