"""What runs in a Dask worker, whether this package started it or the caller did."""

import os
import pickle
import sys
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import gpurqa
from gpurqa._core import gpu
from gpurqa._core.errors import GpurqaError

if TYPE_CHECKING:
    from gpurqa.pipeline.tasks import Job

place: tuple[int, int] | None = None
"""This worker's number among those on its machine, and their count, if this package started it."""
_cuda_errors_in_a_row = 0


class DeviceFault(Exception):
    """A task met a CUDA error, and may be tried again."""


def version() -> str:
    """Name the release, and what it measures."""
    from gpurqa.pipeline.settings import MEASUREMENT_VERSION

    return f"{gpurqa.__version__} (measurement version {MEASUREMENT_VERSION})"


def run_task(expected: str, job_name: str, task: bytes) -> Any:
    """Do a pickled task, for the job in the Dask variable of this name.

    Every release keeps this function's name and arguments, and nothing of the package's is unpickled before
    the check, so that a worker of another version is always refused cleanly, whenever it joins.
    """
    from distributed import get_worker

    if version() != expected:
        raise GpurqaError(
            f"worker {get_worker().address} has gpurqa {version()}, and this run has {expected}; "
            "install the same version everywhere"
        )
    global _cuda_errors_in_a_row
    job = _prepare(job_name)
    try:
        result = job.do(pickle.loads(task))
    except DeviceFault:
        _cuda_errors_in_a_row += 1
        if _cuda_errors_in_a_row > 1 and not job.started_here():
            # Most CUDA errors spoil the context for good. Only a new process gets another.
            os._exit(1)
        raise
    _cuda_errors_in_a_row = 0
    return result


@lru_cache(maxsize=1)
def _prepare(job_name: str) -> "Job":
    from distributed import Variable, get_client

    from gpurqa.pipeline.threads import use_one_thread

    job: Job = pickle.loads(Variable(job_name, client=get_client()).get(timeout="60s"))
    if not job.started_here():
        use_one_thread()
        # Before the back end is resolved, whose trial kernel would open a context on the first GPU.
        if job.backend in ("auto", "cuda") and (devices := gpu.device_count()):
            gpu.use(*deal(*(place or _place_on_host()), devices))
    return job


def deal(slot: int, slots: int, devices: int) -> tuple[int, int]:
    """Give the GPU of one of a machine's workers, and how many of them share that GPU."""
    device = slot % devices
    return device, len(range(device, slots, devices))


def _place_on_host() -> tuple[int, int]:
    from distributed import get_client, get_worker

    if "dask_cuda" in sys.modules:
        return 0, 1  # dask-cuda gives each worker a GPU of its own, and puts it first.
    workers = get_client().scheduler_info(n_workers=-1)["workers"]
    me = get_worker().address
    neighbours = sorted(address for address, info in workers.items() if info["host"] == workers[me]["host"])
    return neighbours.index(me), len(neighbours)
