"""What runs in a Dask worker, whether this package started it or the caller did."""

import os
import pickle
import platform
import signal
from collections.abc import Callable
from functools import cached_property
from typing import Any
from uuid import uuid4

import cloudpickle
from distributed import Worker, WorkerPlugin, get_client, get_worker

from gpurqa._core import VERSION, gpu
from gpurqa._core.errors import GpurqaError
from gpurqa._core.threads import collect_garbage_rarely, one_thread
from gpurqa.table import MEASUREMENT_VERSION


def version() -> str:
    """Name the release, and what it measures."""
    return f"{VERSION} (measurement version {MEASUREMENT_VERSION})"


class JobPlugin(WorkerPlugin):
    """Brings a job to every worker, also to those that join later. Its model or labels can be large."""

    def __init__(self, job: Callable[[Any], object], owns_workers: bool) -> None:
        self.name = f"gpurqa-job-{uuid4().hex}"
        self._pickled, self._owns_workers = cloudpickle.dumps(job), owns_workers
        self._caller = platform.node(), os.getpid()

    def setup(self, worker: Worker) -> None:
        if self._owns_workers:
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # The caller hears Ctrl-C too, and stops them.
            collect_garbage_rarely()

    @cached_property
    def job(self) -> Callable[[Any], object]:
        """The job, in a process that has been given its share of the machine's GPUs."""
        if self._caller != (platform.node(), os.getpid()):
            gpu.share.worker, gpu.share.workers = place_on_host()
        job: Callable[[Any], object] = pickle.loads(self._pickled)
        return job


def run_task(expected: str, job_name: str, task: bytes) -> object:
    """Do a pickled task, for the job in the plugin of this name.

    Every release keeps this function's name and arguments, and unpickles nothing before the check, so that a
    worker of another version is always refused cleanly, whenever it joins.
    """
    worker = get_worker()
    if version() != expected:
        raise GpurqaError(
            f"worker {worker.address} has gpurqa {version()}, and this run has {expected}; "
            "install the same version everywhere"
        )
    plugin = worker.plugins[job_name]
    assert isinstance(plugin, JobPlugin)
    job, given = plugin.job, pickle.loads(task)
    with one_thread():
        return job(given)


def place_on_host() -> tuple[int, int]:
    """Give this worker's number among those that share its machine's GPUs, and how many they are."""
    worker = get_worker()
    if any(type(plugin).__module__.startswith("dask_cuda.") for plugin in worker.plugins.values()):
        return 0, 1  # dask-cuda has started it with a GPU of its own, and has put that first.
    workers = get_client().scheduler_info(n_workers=-1)["workers"]
    host = workers[worker.address]["host"]
    neighbours = sorted(str(each["name"]) for each in workers.values() if each["host"] == host)
    return neighbours.index(str(worker.name)), len(neighbours)
