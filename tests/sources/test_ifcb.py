from datetime import UTC, datetime

import numpy as np
import pytest
from PIL import Image

from gpurqa._core.errors import Status
from gpurqa.sources.masks import Masks
from tests.sources.making import NEW_BIN, OLD_BIN, flat, ifcb_bin, prints, rows, samples, write, zipped

REGIONS = [(1, 0, 0, 0, 0, 0), (2, 10, 10, 8, 6, 50), (2, 14, 12, 8, 6, 70), (3, 0, 0, 5, 4, 90)]


def test_a_new_bin(source):
    blobs = {f"{NEW_BIN}_blobs_v4.zip": zipped({f"{NEW_BIN}_00002.png": flat()})}
    path = source({f"2024/{name}": data for name, data in (ifcb_bin(NEW_BIN, REGIONS) | blobs).items()})
    found = rows(path)
    assert [(row.id, row.label, row.pixels.shape, row.pixels[0, 0]) for row in found] == [
        (f"{NEW_BIN}_00002", None, (6, 8), 50),
        (f"{NEW_BIN}_00003", None, (6, 8), 70),
        (f"{NEW_BIN}_00004", None, (4, 5), 90),
    ]
    assert found[0].metadata["time"] == datetime(2024, 1, 2, 3, 4, 5, tzinfo=UTC)
    assert samples(path)[found[0].metadata["sample"]].volume_ml == 5


def test_old_bins_stitch_only_overlapping_images_of_one_trigger(tmp_path):
    apart = [(4, 0, 0, 5, 4, 1), (4, 3, 0, 5, 4, 2)]
    found = rows(write(tmp_path, ifcb_bin(OLD_BIN, REGIONS + apart, header="")))
    assert [row.id[-1] for row in found] == ["2", "4", "5", "6"]
    expected = np.full((8, 12), 60)
    expected[:6, :8], expected[2:, 4:] = 50, 70
    np.testing.assert_array_equal(found[0].pixels, expected)


def test_any_of_its_files_names_a_bin(tmp_path):
    write(tmp_path, ifcb_bin(NEW_BIN, REGIONS))
    files = sorted(tmp_path.iterdir())
    assert all(prints(given) == prints(tmp_path) for given in [*files, files])


def test_a_renamed_bin_is_known_by_its_fields(tmp_path):
    write(tmp_path, ifcb_bin("IFCB_old", REGIONS) | ifcb_bin("new", REGIONS) | {"envi.hdr": "x"})
    assert [row.id for row in rows(tmp_path)] == [
        "IFCB_old_00002",
        "IFCB_old_00004",
        "new_00002",
        "new_00003",
        "new_00004",
    ]


@pytest.mark.parametrize(
    ("lost", "statuses", "volumes"),
    [(".roi", [Status.MISSING] * 3, [5]), (".hdr", [Status.OK] * 3, [None]), (".adc", [Status.MISSING], [])],
)
def test_a_missing_file_is_visible(source, caplog, lost, statuses, volumes):
    files = ifcb_bin(NEW_BIN, REGIONS) | {"other.png": flat()}
    del files[NEW_BIN + lost]
    path = source(files)
    assert [row.status for row in rows(path) if NEW_BIN in row.id] == statuses
    assert [sample.volume_ml for sample in samples(path).values()] == volumes
    assert NEW_BIN in caplog.text


def test_malformed_lines_and_short_pixels_are_rows(tmp_path):
    files = ifcb_bin(NEW_BIN, REGIONS)
    lines = files[f"{NEW_BIN}.adc"].splitlines(keepends=True)
    files[f"{NEW_BIN}.adc"] = b"".join([lines[0], b"2,oops\n", *lines[2:], lines[2][:-5]])
    files[f"{NEW_BIN}.roi"] = files[f"{NEW_BIN}.roi"][:-1]
    found = {row.id[-1]: row.status for row in rows(write(tmp_path, files))}
    assert found == {"2": Status.DAMAGED, "3": Status.OK, "4": Status.DAMAGED, "5": Status.DAMAGED}


def test_an_empty_bin_is_a_sample(source):
    path = source(ifcb_bin(NEW_BIN, []))
    assert rows(path) == []
    assert samples(path)[NEW_BIN].volume_ml == 5


def test_real_bins(data):
    folder = data / "instruments/ifcb"
    found = {row.id: row for row in rows(folder / "bins")}
    assert {row.status for row in found.values()} == {Status.OK}
    expected = {path.stem: np.array(Image.open(path)) for path in (folder / "expected-images").iterdir()}
    assert expected.keys() == {name for name in found if name.startswith("D2022")}
    for name, pixels in expected.items():
        # These exports were stretched to the range 0 to 255, which no measurement should be.
        raw = found[name].pixels.astype(float)
        np.testing.assert_array_equal(np.floor((raw - raw.min()) / np.ptp(raw) * 255 + 0.5), pixels)
    old = [name for name in found if name.startswith("IFCB5")]
    masks = Masks(folder / "ifcb-features-output")
    assert [name[-1] for name in old] == list("12356")
    assert [found[name].pixels.shape for name in old] == [masks.load(name).shape for name in old]
    assert (rows(folder / "empty"), len(samples(folder / "empty"))) == ([], 2)
    assert [row.status for row in rows(folder / "missing-roi")] == [Status.MISSING] * 5
