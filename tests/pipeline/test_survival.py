"""Real processes, killed and starved in the ways that a cruise's run can be."""

import shutil
import signal

import pandas as pd
import psutil
import pytest

import gpurqa
from gpurqa import GpurqaError
from gpurqa.pipeline import read_state
from gpurqa.pipeline.tables import open_table
from gpurqa.table.folder import list_parts
from tests.pipeline.conftest import DEADLY, assert_same, extract, picture, save, wait_for


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_two_workers_give_the_table_of_one(runs, out, expected):
    code, text = runs.run("--workers", 2)
    assert code == 0
    assert "Starting 2 worker processes" in text
    assert "80 rows: 80 ok" in text
    assert_same(out, expected)


def test_a_killed_worker_loses_nothing_and_all_listen_on_loopback(runs, out, expected):
    runs.arm("hold")
    run = runs.start("--workers", 2)
    worker = runs.held()
    assert worker.pid != run.pid
    listening = [
        connection.laddr.ip
        for process in (run, *run.children())
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    ]
    assert set(listening) == {"127.0.0.1"}
    worker.kill()
    runs.disarm("hold")
    assert runs.end(run)[0] == 0
    assert_same(out, expected)


def test_a_killed_run_leaves_no_worker_and_no_lock_and_resumes(runs, cruise, out, expected):
    runs.arm("hold")
    run = runs.start("--workers", 2)
    runs.held()
    wait_for(lambda: list_parts(out))
    assert read_state(out).phase == "running"
    with pytest.raises(GpurqaError, match="another run"):
        extract(cruise, output=out, overwrite=True)
    workers = run.children()
    assert len(workers) >= 2
    run.kill()
    wait_for(lambda: all(map(is_gone, workers)))
    assert read_state(out).phase == "unfinished"
    with pytest.raises(GpurqaError, match="unfinished"):
        open_table(out)
    summary = gpurqa.extract_to(cruise, out, features="paper")
    assert 0 < summary.reused < 80
    assert_same(out, expected)


@pytest.mark.parametrize(("workers", "rename"), [(1, 1), (1, 2), (2, 4)])
def test_a_run_killed_as_it_commits_resumes(runs, cruise, out, expected, workers, rename):
    runs.arm(f"die-at-rename-{rename}")
    assert runs.run("--workers", workers)[0] == -signal.SIGKILL
    with pytest.raises(GpurqaError):
        open_table(out)
    extract(cruise, output=out)
    assert_same(out, expected)


def test_a_rerun_killed_at_any_rename_is_whole_or_unfinished(runs, cruise, out, tmp_path):
    before = extract(cruise, output=out)
    shutil.copytree(out, tmp_path / "before")
    for number in range(25):
        save(cruise / "appendicularian" / f"{number}.png", picture(100 + number))
    after = extract(cruise)
    for rename in range(1, 100, 3):
        shutil.rmtree(out)
        shutil.copytree(tmp_path / "before", out)
        runs.arm(f"die-at-rename-{rename}")
        code, _ = runs.run("--workers", 1)
        runs.disarm(f"die-at-rename-{rename}")
        if read_state(out).phase == "finished":
            assert_same(out, before if rename == 1 else after)
        extract(cruise, output=out)
        assert_same(out, after)
        if code == 0:
            break
    assert code == 0
    assert rename > 7


@pytest.mark.parametrize(("number", "workers"), [(signal.SIGTERM, 2), (signal.SIGINT, 2), (signal.SIGINT, 1)])
def test_a_signal_stops_the_run_with_a_message(runs, cruise, out, expected, number, workers):
    runs.arm("hold")
    run = runs.start("--workers", workers, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    runs.held()
    children = run.children()
    run.send_signal(number)
    code, text = runs.end(run)
    assert code == 128 + number
    assert "again to resume" in text
    wait_for(lambda: all(map(is_gone, children)))
    extract(cruise, output=out)
    assert_same(out, expected)


@pytest.mark.parametrize("workers", [1, 2])
def test_a_full_disk_stops_the_run_with_a_message(runs, cruise, out, expected, workers):
    resource = pytest.importorskip("resource")
    code, text = runs.run(
        "--workers", workers, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
    )
    assert code == 1
    assert "the disk is full" in text
    assert "again to resume" in text
    extract(cruise, output=out)
    assert_same(out, expected)


@pytest.mark.parametrize("workers", [1, 2])
def test_an_object_that_kills_its_process_costs_one_row(runs, cruise, out, expected, workers):
    runs.arm("deadly")
    if workers == 1:
        assert runs.run("--workers", 1)[0] == -signal.SIGKILL
    code, text = runs.run("--workers", workers)
    assert code == 0
    assert "79 ok, 1 crashed" in text
    table = pd.read_parquet(out)
    assert table.loc[33, "status"] == "crashed"
    assert table.loc[33, "area":].isna().all()
    columns = expected.columns.drop(["touches_border", "speck"])
    assert_same(table.drop(33)[columns], expected.drop(33)[columns])


def test_more_deaths_in_a_batch_than_dask_allows_cost_only_their_rows(runs, cruise, out):
    shutil.rmtree(cruise)
    for number in range(4):
        save(cruise / f"{number}.png", picture(number, DEADLY if number % 2 else 48))
    runs.arm("deadly")
    assert runs.run()[0] == -signal.SIGKILL
    assert runs.run()[0] == 0
    assert pd.read_parquet(out)["status"].tolist() == ["ok", "crashed"] * 2


def test_a_script_needs_no_main_guard_and_may_hold_arrays(runs, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import logging, sys, cv2, gpurqa, pathlib\n"
        "logging.basicConfig(level='INFO')\n"
        "print('the script runs')\n"
        "images = [cv2.imread(str(path), 0) for path in sorted(pathlib.Path(sys.argv[1]).rglob('*.png'))]\n"
        "two, one = (gpurqa.extract(images, features='paper', workers=count) for count in (2, 1))\n"
        "assert len(two) == 80 and two.equals(one)\n"
    )
    code, text = runs.end(runs.python(script, runs.cruise))
    assert code == 0, text
    assert "Starting 2 worker processes" in text
    assert text.count("the script runs") == 1
