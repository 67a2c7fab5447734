"""Where tasks run: in the calling process, on workers started for the job, or on the user's cluster."""

import logging
import multiprocessing
import os
import pickle
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from itertools import chain, islice
from typing import TYPE_CHECKING, Generic, TypeVar
from uuid import uuid4

from gpurqa._core.errors import GpurqaError, check_whole, counted
from gpurqa._core.outputs import scratch_folder
from gpurqa._core.threads import one_thread, usable_cores

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger("gpurqa")

Input = TypeVar("Input")
Output = TypeVar("Output")

WORKER_SECONDS = 6.0
"""A job that would take one core this long is worth starting workers for."""
MAX_WORKERS = 1024
TASKS_PER_THREAD = 2
"""Tasks in flight for each worker thread: one that runs, and one that is ready to."""
MAX_RESUBMISSIONS = 25
"""How often a task is given out again after Dask has given it up, which Dask does after four deaths."""
LOOPBACK = "127.0.0.1"
_LOCAL_SETTINGS = {
    "distributed.worker.multiprocessing-method": "spawn",
    "distributed.nanny.pre-spawn-environ": {f"{name}_NUM_THREADS": 1 for name in ("OMP", "OPENBLAS", "MKL")},
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.diagnostics.nvml": False,
    "logging": {"distributed": "critical"},
}


@dataclass(frozen=True)
class Task(Generic[Input]):
    """One input of a job."""

    input: Input
    seconds: float
    """About how long one core takes."""
    is_suspect: bool = False
    """Whether it may kill its process, and so must not run in the caller's."""


class Executor(ExitStack):
    """Does jobs until it is closed, and then stops whatever it started. `extract` describes the arguments."""

    def __init__(
        self, workers: int | None = None, client: "Client | None" = None, scheduler: str | None = None
    ):
        super().__init__()
        choices = {"workers": workers, "client": client, "scheduler": scheduler}
        if len(given := [name for name, value in choices.items() if value is not None]) > 1:
            raise GpurqaError(f"`{given[0]}=` and `{given[1]}=` exclude each other; give one")
        if workers is not None:
            check_whole("workers", workers, 1, MAX_WORKERS)
        if client is not None and getattr(client, "status", None) not in ("running", "connecting"):
            raise GpurqaError(f"client={client!r} must be a distributed.Client that is still open")
        self.workers, self._client, self._scheduler = workers, client, scheduler
        self.is_local = client is None and scheduler is None
        """Whether the work stays on this machine."""

    def map(
        self, job: Callable[[Input], Output], tasks: Iterable[Task[Input]], max_workers: int = MAX_WORKERS
    ) -> Generator[tuple[Input, Output], None, None]:
        """Do every task, and yield its input and its result as it ends.

        Each worker is sent the job once, and tasks are listed only a little ahead of the work. `max_workers`
        bounds the processes that are started unasked.
        """
        tasks = iter(tasks)
        if self.is_local and self._client is None:
            # A daemon, such as a worker of another pool, may start no processes.
            cores = 1 if multiprocessing.current_process().daemon else min(usable_cores(), max_workers)
            ahead, seconds = [], 0.0
            for task in tasks:
                ahead.append(task)
                if (seconds := seconds + task.seconds) >= WORKER_SECONDS and len(ahead) >= cores:
                    break
            count = self.workers or (min(cores, len(ahead)) if seconds >= WORKER_SECONDS else 1)
            tasks = chain(ahead, tasks)
            if count == 1 or not ahead:
                with one_thread() if self.workers else nullcontext():
                    for task in tasks:
                        if task.is_suspect:
                            tasks = chain([task], tasks)
                            break
                        yield task.input, job(task.input)
                    else:
                        return
            self._client = self._start_workers(count)
        self._client = self._client or self._connect(str(self._scheduler))
        yield from _distribute(self._client, job, tasks, self.is_local)

    def _start_workers(self, count: int) -> "Client":
        """Start single-threaded workers that listen on loopback, and answer only to a key made for this run.

        Whoever can talk to Dask can run code, and every user of a machine can reach its loopback.
        """
        from unittest import mock

        import dask.config
        from distributed import Client, LocalCluster

        log.info("Starting %s", counted(count, "worker process", "worker processes"))
        self._quieten_dask()
        self.enter_context(dask.config.set(_LOCAL_SETTINGS))
        self.enter_context(
            mock.patch.dict(os.environ)
        )  # Nannies set their workers' variables in this process.
        # multiprocessing runs the caller's script again in each worker, unless it looks like a package's own.
        self.enter_context(
            mock.patch.object(sys.modules["__main__"], "__spec__", ModuleSpec("__main__", None), create=True)
        )
        self.enter_context(warnings.catch_warnings())
        warnings.filterwarnings(
            "ignore", "Setting `dashboard`"
        )  # It is the one way to keep Bokeh out of the workers.
        try:
            cluster = LocalCluster(
                n_workers=count,
                threads_per_worker=1,
                memory_limit=0,
                host=LOOPBACK,
                security=True,
                # Even with no dashboard each process opens an HTTP port, by default on every interface.
                dashboard_address=f"{LOOPBACK}:0",
                worker_dashboard_address=f"{LOOPBACK}:0",
                scheduler_kwargs={"dashboard": False},
                dashboard=False,
                silence_logs=logging.CRITICAL,
                local_directory=self.enter_context(scratch_folder()),
            )
        except RuntimeError as error:
            raise GpurqaError(f"worker processes cannot start ({error}); try `workers=1`") from error
        client: Client = self.enter_context(Client(self.enter_context(cluster), set_as_default=False))
        return client

    def _connect(self, address: str) -> "Client":
        from distributed import Client, Security
        from distributed.comm.addressing import resolve_address

        self._quieten_dask()
        try:
            # A client that fails on its address or its key takes half a minute to close.
            has_key = Security().get_connection_args("client")["ssl_context"] is not None
            if resolve_address(address).startswith(("tls:", "wss:")) and not has_key:
                raise ValueError("it needs a certificate; set distributed.comm.tls in Dask's configuration")
            client: Client = self.enter_context(Client(address, set_as_default=False, timeout="15s"))
        except (OSError, ValueError) as error:
            raise GpurqaError(f"cannot connect to a Dask scheduler at {address!r} ({error})") from error
        return client

    def _quieten_dask(self) -> None:
        """Hide Dask's tracebacks of lost connections. The run reports what matters."""
        for logger in map(logging.getLogger, ("distributed", "distributed.client")):
            self.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)


def _distribute(
    client: "Client", job: Callable[[Input], Output], tasks: Iterator[Task[Input]], is_local: bool
) -> Iterator[tuple[Input, Output]]:
    """Run tasks on a cluster, with a bounded number in flight. The cluster is left as it was found."""
    from distributed import KilledWorker, as_completed

    from gpurqa.pipeline import worker

    plugin, version = worker.JobPlugin(job, is_local), worker.version()
    ending, pending, deaths = as_completed(loop=client.loop), {}, Counter[int]()

    def submit(task: Task[Input]) -> None:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # Arrays in memory have no other way.
            future = client.submit(
                worker.run_task, version, plugin.name, pickle.dumps(task.input), key=f"gpurqa-{uuid4().hex}"
            )
        pending[future] = task
        ending.add(future)

    try:
        try:
            client.register_plugin(plugin)
        except (ImportError, AttributeError) as error:
            raise GpurqaError(f"a worker lacks gpurqa {version} or what it needs: {error}") from error
        while True:
            if not (threads := sum(client.nthreads().values())):
                log.info("Waiting for workers to join the cluster")
            for task in islice(tasks, max(0, TASKS_PER_THREAD * max(threads, 1) - len(pending))):
                submit(task)
            if not pending:
                return
            for future in ending.next_batch():
                task = pending.pop(future)
                try:
                    result = future.result()
                except KilledWorker as error:
                    deaths[id(task)] += 1
                    if deaths[id(task)] > MAX_RESUBMISSIONS:
                        raise GpurqaError(
                            "one batch keeps killing its workers; they may lack memory"
                        ) from error
                    submit(task)
                else:
                    yield task.input, result
    except (CancelledError, ConnectionError) as error:
        raise GpurqaError("the Dask scheduler has stopped, or has cancelled a task") from error
    finally:
        if client.status == "running":
            with suppress(OSError, ValueError):
                for future in pending:
                    future.release()
                client.unregister_worker_plugin(plugin.name)
