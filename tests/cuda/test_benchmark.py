"""The GPU benchmark's limit on time."""

import sys
import time

import psutil

from benchmarks.gpu import run_until

HANGS_WITH_A_CHILD = """
import pathlib, subprocess, sys
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"], start_new_session=True)
pathlib.Path(sys.argv[1]).write_text(str(child.pid))
child.wait()
"""


def test_a_part_that_hangs_is_killed_with_its_workers(tmp_path):
    note = tmp_path / "child"
    assert run_until(time.monotonic() + 2, [sys.executable, "-c", HANGS_WITH_A_CHILD, note]) == "OUT OF TIME"
    child = int(note.read_text())
    for _ in range(1000):
        if not is_alive(child):
            break
        time.sleep(0.01)
    assert not is_alive(child)


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
