"""The GPU benchmark's limit on time."""

import subprocess
import sys

from benchmarks.gpu import run_until

HANGS_WITH_A_CHILD = """
import subprocess, sys
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"], start_new_session=True)
print("started", flush=True)
child.wait()
"""


def test_a_part_that_hangs_is_killed_with_its_workers(monkeypatch):
    started = []

    class Started(subprocess.Popen):
        """Returns only once the part has its child, however slow the machine is."""

        def __init__(self, command, **options):
            super().__init__(command, stdout=subprocess.PIPE, **options)
            self.stdout.readline()
            started.append(self)

    monkeypatch.setattr(subprocess, "Popen", Started)
    assert run_until(0, [sys.executable, "-c", HANGS_WITH_A_CHILD]) == "OUT OF TIME"
    [part] = started
    part.communicate(timeout=60)  # The child shares the pipe, which closes only when both have ended.
    assert part.returncode
