"""The Dask cluster that a run starts on this machine.

Workers are fresh interpreters, started here rather than by Dask's nannies: `multiprocessing` would run the
caller's script again in each of them, and a worker that hangs on a pipe cannot outlive a killed run.

Whoever can talk to Dask can run code, and every user of a machine can reach its loopback. So all connections
need a TLS key that is made for the run, and that the workers get over their pipes.
"""

import logging
import os
import pickle
import subprocess
import sys
from contextlib import ExitStack, suppress
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from gpurqa._core.errors import GpurqaError

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger("gpurqa")

LOOPBACK = "127.0.0.1"
ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")}
_WORKER_SETTINGS = {
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    "DASK_DISTRIBUTED__WORKER__HTTP__ROUTES": "[]",
    "DASK_DISTRIBUTED__DIAGNOSTICS__NVML": "False",
}
_SCHEDULER_SETTINGS = {"distributed.scheduler.http.routes": [], "distributed.worker.profile.enabled": False}
MAX_FAILED_STARTS = 5
"""Deaths for each worker, with no worker seen alive between them, that end a run."""


class LocalWorkers:
    """Single-threaded worker processes and their scheduler, on loopback only, until `stack` closes."""

    def __init__(self, count: int, stack: ExitStack) -> None:
        self._count = count
        self._scratch = stack.enter_context(scratch_folder())
        self._processes: list[subprocess.Popen[bytes]] = []
        self._failed_starts = 0
        stack.callback(self._kill)
        for slot in range(count):
            self._processes.append(self._launch(slot))
        # The workers load their libraries while this process loads Dask.
        self.client = self._connect(stack)
        stack.callback(self._kill)
        for process in self._processes:
            self._introduce(process)

    def joined(self) -> int:
        """Count the workers that are ready for tasks."""
        return len(self._scheduler.workers)

    def revive(self) -> None:
        """Start a worker in the place of each one that has died."""
        if self.joined():
            self._failed_starts = 0
        for slot, process in enumerate(self._processes):
            if process.poll() is not None:
                self._failed_starts += 1
                if self._failed_starts > MAX_FAILED_STARTS * self._count:
                    raise GpurqaError(
                        f"worker processes die as they start, with exit code {process.returncode}; "
                        "try fewer with --workers"
                    )
                log.warning("A worker died with exit code %d; its work will be redone", process.returncode)
                _reap(process)
                self._processes[slot] = self._launch(slot)
                self._introduce(self._processes[slot])

    def _connect(self, stack: ExitStack) -> "Client":
        import dask.config
        from distributed import Client, Scheduler, Security, SpecCluster

        quieten_dask(stack)
        # Even with no dashboard a scheduler opens an HTTP port, by default on every interface.
        options = {"host": LOOPBACK, "port": 0, "dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}
        self._security = Security.temporary()
        spec = {"cls": Scheduler, "options": options | {"protocol": "tls", "security": self._security}}
        with dask.config.set(_SCHEDULER_SETTINGS):
            cluster = stack.enter_context(SpecCluster(scheduler=spec, security=self._security))
        self._scheduler: Scheduler = cluster.scheduler
        client: Client = stack.enter_context(
            Client(cluster.scheduler_address, security=self._security, set_as_default=False)
        )
        return client

    def _launch(self, slot: int) -> subprocess.Popen[bytes]:
        command = [
            sys.executable,
            "-P",
            "-m",
            "gpurqa.pipeline.serve",
            str(slot),
            str(self._count),
            self._scratch,
        ]
        path = {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
        # In its own session (on Windows, group) a worker does not hear Ctrl-C, which this process handles.
        return subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            bufsize=0,
            env=os.environ | ONE_THREAD | _WORKER_SETTINGS | path,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )

    def _introduce(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin
        with suppress(OSError):  # It has died already, and `revive` will see to it.
            process.stdin.write(pickle.dumps((self._scheduler.address, self._security)))

    def _kill(self) -> None:
        while self._processes:
            _reap(self._processes.pop())


def scratch_folder() -> TemporaryDirectory[str]:
    """Make a private folder. Windows may not let it go at once, which is no reason for a run to fail."""
    return TemporaryDirectory(prefix="gpurqa-", ignore_cleanup_errors=True)


def quieten_dask(stack: ExitStack) -> None:
    """Hide Dask's tracebacks of lost connections until `stack` closes. The run reports what matters."""
    for logger in map(logging.getLogger, ("distributed", "distributed.client")):
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)


def _reap(process: subprocess.Popen[bytes]) -> None:
    with process:
        process.kill()
