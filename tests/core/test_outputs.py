"""What the package writes: never over another kind of file, never in part, and never read back as input."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import pandas as pd
import pytest

import gpurqa
from gpurqa import GpurqaError
from gpurqa.synthetic.coccolith_fields import draw_field
from tests.pipeline.conftest import save

QUICK = {"features": "standard"}


@pytest.fixture(scope="module")
def model(shapes_table):
    return gpurqa.train(shapes_table, model="lda", **QUICK)


def test_our_outputs_are_not_input(shapes, model, tmp_path):
    cruise = shutil.copytree(shapes, tmp_path / "cruise")
    before = gpurqa.predict(model, cruise, cruise / "classes.parquet")
    gpurqa.export(
        before, [cruise / name for name in ("ecotaxa.zip", "counts.png", "circle/counts.png", "counts.csv")]
    )
    gpurqa.inspect(cruise, cruise / "square" / "sheet.png", count=4)
    gpurqa.sweep(shapes, cruise / "sweep", m=2, tau=1, eps=1)
    model.save(cruise / "model.zip")
    after = gpurqa.predict(model, cruise, cruise / "classes.parquet")
    assert after["id"].tolist() == before["id"].tolist()
    assert len(gpurqa.extract(shutil.make_archive(tmp_path / "all", "zip", cruise), **QUICK)) == len(before)
    assert len(gpurqa.extract(cruise / "ecotaxa.zip", **QUICK)) == len(before)


@pytest.mark.parametrize("suffix", [".parquet", ".csv"])
@pytest.mark.parametrize(
    ("first", "second"), list(permutations(["features", "predictions", "counts", "model"], 2))
)
def test_one_kind_of_output_never_replaces_another(
    shapes, shapes_table, model, tmp_path, first, second, suffix
):
    path = tmp_path / f"out{suffix}"
    write = {
        "features": lambda: gpurqa.extract(shapes / "circle", output=path, overwrite=True, **QUICK),
        "predictions": lambda: gpurqa.predict(model, shapes_table, path, overwrite=True),
        "counts": lambda: gpurqa.export(shapes_table, path, overwrite=True),
        "model": lambda: model.save(path, overwrite=True),
    }
    write[first]()
    before = {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}
    with pytest.raises(GpurqaError, match="choose another output"):
        write[second]()
    assert before == {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}
    write[first]()


def test_a_tilde_is_the_home_folder(shapes, tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    monkeypatch.chdir(tmp_path)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(home))
    shutil.copytree(shapes, home / "shapes")
    (home / "classes.csv").write_text("old,new\ncircle,disc\n")
    gpurqa.extract_to("~/shapes", "~/f.parquet", classes="~/classes.csv", features="paper")
    gpurqa.train("~/f.parquet", "~/m.model", model="lda", **QUICK)
    gpurqa.predict_to("~/m.model", "~/f.parquet", "~/p.csv")
    gpurqa.export("~/p.csv", ["~/c.csv", "~/a.zip"], source="~/shapes")
    gpurqa.write_report(gpurqa.study("~/f.parquet", "~/study").evaluations["rqa"], "~/r.html")
    gpurqa.inspect("~/shapes", "~/i.png", count=4)
    assert [path.name for path in tmp_path.iterdir()] == ["home"]
    assert {"m.model", "c.csv", "a.zip", "study", "r.html", "i.png"} < {path.name for path in home.iterdir()}


def test_two_exports_to_one_name_leave_one_whole_file(shapes_table, tmp_path):
    tables = [shapes_table, shapes_table[:40]] * 2
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda table: gpurqa.export(table, tmp_path / "a.zip", overwrite=True), tables))
    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        assert archive.testzip() is None
        assert len(archive.namelist()) in (41, 61)
    assert [path.name for path in tmp_path.iterdir()] == ["a.zip"]


@pytest.mark.skipif(os.name != "posix", reason="it sends a POSIX signal")
@pytest.mark.parametrize("call", ["export('t.parquet', 'out/a.zip')", "detect('field.png', 'out/found')"])
def test_the_next_run_clears_what_a_killed_one_left(call, shapes_table, tmp_path):
    shapes_table.to_parquet(tmp_path / "t.parquet")
    save(tmp_path / "field.png", draw_field(0, (300, 300), coccoliths=1, debris=0, data_bar=False).image)
    die = "os.fsync = lambda _: os.kill(os.getpid(), 9)"
    for fault, code in ((die, -signal.SIGKILL), ("pass", 0)):
        done = subprocess.run(
            [sys.executable, "-c", f"import gpurqa, os; {fault}; gpurqa.{call}"], cwd=tmp_path
        )
        assert done.returncode == code
        assert any(tmp_path.rglob(".gpurqa-scratch*")) == bool(code)


def test_a_full_disk_names_the_file(shapes_table, model, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.EFBIG, "File too large")

    monkeypatch.setattr(os, "fsync", full)
    for name, write in {
        "m.model": lambda path: gpurqa.train(shapes_table, path, model="lda", **QUICK),
        "c.csv": lambda path: gpurqa.export(shapes_table, path),
        "a.zip": lambda path: gpurqa.export(shapes_table, path),
    }.items():
        with pytest.raises(GpurqaError, match=f"cannot write .*{name}: the disk is full"):
            write(tmp_path / name)
    assert not any(tmp_path.iterdir())


def test_an_unfinished_table_is_never_taken_for_whole(shapes, tmp_path):
    def stop(progress):
        raise KeyboardInterrupt

    out, folders = tmp_path / "out.parquet", sorted(shapes.iterdir())
    for sources in (folders[:2], folders):
        with pytest.raises(KeyboardInterrupt):
            gpurqa.extract_to(sources[::-1], out, progress=stop, **QUICK)
        with pytest.raises(ValueError, match="UNFINISHED"):
            pd.read_parquet(out)
        gpurqa.extract_to(sources, out, **QUICK)
        assert len(pd.read_parquet(out)) == 12 * len(sources)
