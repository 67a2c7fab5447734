import errno
import json
import shutil

import pytest

import gpurqa
from gpurqa import GpurqaError
from gpurqa.pipeline import measure
from gpurqa.pipeline.tables import open_table
from gpurqa.sources import stores
from gpurqa.table.folder import list_parts
from tests.pipeline.conftest import assert_same, extract, picture, save


def rerun(source, out, **options):
    return gpurqa.extract_to(source, out, **{"features": "paper"} | options)


def edit_record(out, **changes):
    manifest = json.loads((out / "_run.json").read_text())
    manifest["record"] |= changes
    (out / "_run.json").write_text(json.dumps(manifest))


def test_a_rerun_with_nothing_new_measures_nothing(cruise, out, expected, monkeypatch):
    rerun(cruise, out)
    assert len(list_parts(out)) > 4
    monkeypatch.delattr(measure, "find_shape")
    assert rerun(cruise, out, backend="numpy").reused == 80
    assert_same(out, expected)


@pytest.mark.parametrize("change", ["add", "change", "delete", "delete a class"])
def test_changed_input_gives_the_rows_of_a_fresh_run(cruise, out, change):
    before = extract(cruise, output=out)
    if change == "add":
        for number in range(30):
            save(cruise / "chaetognath" / f"{number}.png", picture(100 + number))
    elif change == "change":
        save(cruise / "copepod" / "017.png", picture(100, width=55))
    elif change == "delete":
        (cruise / "copepod" / "017.png").unlink()
    else:
        shutil.rmtree(cruise / "copepod")
    assert rerun(cruise, out).reused > 0
    assert not extract(cruise).equals(before)
    assert_same(out, extract(cruise))


def test_rows_of_a_folder_that_comes_back_are_not_measured_again(cruise, out, expected, tmp_path):
    rerun(cruise, out)
    (cruise / "diatom").rename(tmp_path / "away")
    assert rerun(cruise, out).rows == 40
    (tmp_path / "away").rename(cruise / "diatom")
    assert rerun(cruise, out).reused == 80
    assert_same(out, expected)


def test_read_errors_are_tried_again(cruise, out, expected, monkeypatch):
    read = stores.Disk.read

    def dropped(reader, file):
        if file.path.endswith("042.png"):
            raise stores.read_error(OSError(errno.EIO, "Input/output error"))
        return read(reader, file)

    with monkeypatch.context() as patch:
        patch.setattr(stores.Disk, "read", dropped)
        assert rerun(cruise, out).statuses == {"ok": 79, "read_error": 1}
    assert 0 < rerun(cruise, out).reused < 80
    assert_same(out, expected)


@pytest.mark.parametrize("harm", ["delete", "cut"])
def test_a_lost_part_is_named_and_made_again(cruise, out, expected, harm):
    rerun(cruise, out)
    part = sorted(list_parts(out))[2]
    part.unlink() if harm == "delete" else part.write_bytes(part.read_bytes()[:100])
    with pytest.raises(GpurqaError, match=part.name):
        open_table(out).read()
    rerun(cruise, out)
    assert_same(out, expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"eps": 2}, "eps=3.0, not 2.0"),
        ({"features": "rqa"}, "not 'rqa'"),
        ({"footer": 1}, "footer=None, not 1"),
    ],
)
def test_other_settings_are_refused_unless_overwriting(cruise, out, expected, options, message):
    rerun(cruise, out)
    (out / "_notes.txt").write_text("mine")
    with pytest.raises(GpurqaError, match=message):
        rerun(cruise, out, **options)
    assert_same(out, expected)
    assert rerun(cruise, out, overwrite=True, **options).reused == 0
    assert_same(out, extract(cruise, **options))
    assert (out / "_notes.txt").read_text() == "mine"


def test_other_versions_are_refused(cruise, out):
    rerun(cruise, out)
    edit_record(out, measurement_version=0)
    with pytest.raises(GpurqaError, match="measurement version=0"):
        rerun(cruise, out)
    edit_record(out, format_version=99)
    for attempt in (lambda: rerun(cruise, out), lambda: open_table(out)):
        with pytest.raises(GpurqaError, match="format version 99"):
            attempt()


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("name", ["mine.parquet/thesis.txt", "mine.parquet", "mine.csv"])
def test_what_is_not_ours_is_never_overwritten(cruise, tmp_path, name, overwrite):
    mine = tmp_path / name
    mine.parent.mkdir(exist_ok=True)
    mine.write_text("id,class\n")
    before = set(tmp_path.rglob("*"))
    with pytest.raises(GpurqaError, match="gpurqa did not write it"):
        rerun(cruise, tmp_path / name.split("/")[0], overwrite=overwrite)
    assert mine.read_text() == "id,class\n"
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_mistyped_or_unmounted_source_wipes_nothing(cruise, out, expected, tmp_path, overwrite):
    rerun(cruise, out)
    with pytest.raises(GpurqaError, match="cruse"):
        rerun(tmp_path / "cruse", out, overwrite=overwrite)
    shutil.rmtree(cruise)
    cruise.mkdir()
    with pytest.raises(GpurqaError, match="cruise"):
        rerun(cruise, out, overwrite=overwrite)
    assert_same(open_table(out).to_pandas(), expected)


def test_quite_other_sources_are_refused_but_more_are_welcome(cruise, out, expected, tmp_path):
    rerun(cruise, out)
    save(tmp_path / "other" / "a.png", picture(0))
    for source in (tmp_path / "other", cruise / "diatom", [picture(0)]):
        with pytest.raises(GpurqaError, match="leaves out"):
            rerun(source, out)
    assert_same(open_table(out).to_pandas(), expected)
    summary = rerun([tmp_path / "other", cruise], out)
    assert (summary.rows, summary.reused) == (81, 80)


def test_other_arrays_do_not_replace_a_table(out):
    rerun([picture(0), picture(1)], out)
    assert rerun([picture(0), picture(1)], out).reused == 2
    with pytest.raises(GpurqaError, match="arrays"):
        rerun([picture(2)], out)


@pytest.mark.parametrize("name", ["out.parquet", "out.csv"])
def test_output_inside_the_source_is_not_input(cruise, expected, name):
    for _ in range(2):
        table = extract(cruise, output=cruise / name, overwrite=name == "out.csv")
        assert table["id"].tolist() == expected["id"].tolist()
