"""Running tasks on a Dask cluster."""

import logging
import pickle
import time
import warnings
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import cloudpickle
from distributed import Client, Future, KilledWorker, Security, Variable
from distributed.comm.addressing import resolve_address

from gpurqa._core.errors import GpurqaError
from gpurqa.pipeline import worker
from gpurqa.pipeline.cluster import LocalWorkers, quieten_dask
from gpurqa.pipeline.tasks import Job, Result, Task

if TYPE_CHECKING:
    from gpurqa.pipeline.dispatch import Backlog

log = logging.getLogger("gpurqa")

TASKS_PER_THREAD = 2
"""Tasks in flight for each worker thread: one that runs, and one that is ready to."""
MAX_FAILURES = {worker.DeviceFault: 4, KilledWorker: 25}
"""How often a task may fail in each way. Dask itself redoes a task 3 times before it says `KilledWorker`."""
POLL_SECONDS = 0.2
FETCH_SECONDS = 1
WAIT_NOTICE_SECONDS = 60


def connect(address: str, stack: ExitStack) -> Client:
    """Connect to a scheduler until `stack` closes."""
    quieten_dask(stack)
    try:
        # A client that fails on its address or its key takes half a minute to close.
        has_key = Security().get_connection_args("client")["ssl_context"] is not None
        if resolve_address(address).startswith(("tls:", "wss:")) and not has_key:
            raise ValueError("it needs a certificate; set distributed.comm.tls in Dask's configuration")
        client: Client = stack.enter_context(Client(address, set_as_default=False, timeout="15s"))
    except (OSError, ValueError) as error:
        raise GpurqaError(f"cannot connect to a Dask scheduler at {address!r} ({error})") from error
    return client


def distribute(
    job: Job, backlog: "Backlog", client: Client, local: LocalWorkers | None, stack: ExitStack
) -> Iterator[tuple[Task, Result]]:
    """Run the backlog's tasks on a cluster, with a bounded number in flight, redoing those that fail."""
    if not backlog:
        return
    flight = _Flight(job, client)
    stack.callback(flight.close)
    threads, counted, noticed = 0, float("-inf"), time.monotonic()
    while backlog or flight.tasks:
        if (now := time.monotonic()) - counted > POLL_SECONDS:
            if client.status != "running":
                raise GpurqaError("the connection to the Dask scheduler was lost")
            if local:
                local.revive()
            threads, counted = local.joined() if local else sum(client.nthreads().values()), now
            if threads:
                noticed = now
            elif now - noticed > WAIT_NOTICE_SECONDS:
                log.info("Waiting for workers to join the cluster")
                noticed = now
        while backlog and len(flight.tasks) < TASKS_PER_THREAD * threads:
            flight.submit(backlog.pop())
        yield from flight.land()


class _Flight:
    """The tasks that a cluster has been given."""

    def __init__(self, job: Job, client: Client) -> None:
        self._client = client
        # Each worker fetches the job once. With its labels or its model it can be far larger than a task.
        self._job = Variable(f"gpurqa-job-{uuid4().hex}", client=client)
        self._job.set(cloudpickle.dumps(job))
        self._ended: SimpleQueue[Future[Any]] = SimpleQueue()
        self._failures: Counter[tuple[str, type]] = Counter()
        self.tasks: dict[Future[Any], Task] = {}

    def submit(self, task: Task) -> None:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # Arrays in memory have no other way.
            future = self._client.submit(
                worker.run_task,
                worker.version(),
                self._job.name,
                pickle.dumps(task),
                key=f"gpurqa-{uuid4().hex}",
            )
        self.tasks[future] = task
        future.add_done_callback(self._ended.put)

    def land(self) -> Iterator[tuple[Task, Result]]:
        """Wait a moment for a task to end, and yield it if it succeeded."""
        try:
            future = self._ended.get(timeout=POLL_SECONDS)
        except Empty:
            return
        task = self.tasks.pop(future)
        try:
            # A result dies with its worker, and a long wait here would keep that from being revived.
            result = future.result(timeout=FETCH_SECONDS)
        except TimeoutError:
            self.tasks[future] = task
            future.add_done_callback(self._ended.put)
            return
        except (worker.DeviceFault, KilledWorker) as error:
            self._retry(task, error)
            return
        except CancelledError as error:
            raise GpurqaError("the Dask scheduler has stopped, or has cancelled a task") from error
        except ImportError as error:
            raise GpurqaError(
                f"a worker lacks gpurqa {worker.version()} or what it needs: {error}"
            ) from error
        yield task, result

    def close(self) -> None:
        if self._client.status == "running":
            with suppress(OSError):
                for future in self.tasks:
                    future.release()
                self._job.delete()

    def _retry(self, task: Task, error: Exception) -> None:
        self._failures[task.key, type(error)] += 1
        is_cuda = isinstance(error, worker.DeviceFault)
        if self._failures[task.key, type(error)] > MAX_FAILURES[type(error)]:
            cause = (
                f"{error}; check the GPU with `gpurqa doctor`" if is_cuda else "it keeps killing its workers"
            )
            raise GpurqaError(f"a batch of {task.unit.source!r} cannot be done: {cause}") from error
        if is_cuda:
            log.warning("%s; redoing the batch", error)
        self.submit(task)
