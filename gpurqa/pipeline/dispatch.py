"""Deciding where tasks run, and seeing each one through."""

import logging
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING

from gpurqa._core.backends import usable_cores
from gpurqa._core.errors import GpurqaError, Status, check_whole
from gpurqa.pipeline.cluster import LocalWorkers
from gpurqa.pipeline.tasks import Job, Result, Task
from gpurqa.pipeline.threads import use_one_thread
from gpurqa.pipeline.worker import DeviceFault

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger("gpurqa")

LOOKAHEAD = 60_000
"""Objects listed ahead of the work."""
LARGE = 20_000
"""A job with this many objects goes straight to workers. A smaller one is timed first."""
START_SECONDS = 2.5
"""What starting workers costs. They are started if they would save more than this."""
TRIAL = 500
"""Objects that are timed before that is judged, unless they take a third of `START_SECONDS` first."""
SMALL = 2_000
"""With fewer objects than this, even workers that were asked for start only if they would save time."""


@dataclass(frozen=True)
class Compute:
    """Where a run may work. `extract` describes each field."""

    workers: int | None = None
    client: "Client | None" = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if len(given := [name for name, value in vars(self).items() if value is not None]) > 1:
            raise GpurqaError(f"{' and '.join(given)} exclude each other; give one")
        if self.workers is not None:
            check_whole("workers", self.workers, 1, 1024)
        if self.client is not None and getattr(self.client, "status", None) not in ("running", "connecting"):
            raise GpurqaError(f"client={self.client!r} must be a distributed.Client that is still open")

    @property
    def is_local(self) -> bool:
        """Whether the work stays on this machine."""
        return self.client is None and self.scheduler is None


class Backlog:
    """The tasks that wait, listed a bounded distance ahead."""

    def __init__(self, tasks: Iterator[Task], least: int) -> None:
        self._unlisted, self._least = tasks, least
        self.tasks: deque[Task] = deque()
        self.effort = 0.0
        self._fill()

    def __bool__(self) -> bool:
        return bool(self.tasks)

    def pop(self) -> Task:
        """Take the next task."""
        task = self.tasks.popleft()
        self.effort -= task.effort
        self._fill()
        return task

    def push(self, task: Task) -> None:
        """Put a task back, first in line."""
        self.tasks.appendleft(task)
        self.effort += task.effort

    def _fill(self) -> None:
        while self.effort < LOOKAHEAD or len(self.tasks) < self._least:
            if (task := next(self._unlisted, None)) is None:
                return
            self.tasks.append(task)
            self.effort += task.effort


def dispatch(
    job: Job, tasks: Iterator[Task], compute: Compute, stack: ExitStack
) -> Iterator[tuple[Task, Result]]:
    """Do every task, and yield each with its result as it ends. What this starts ends with `stack`."""
    cores = compute.workers or usable_cores()
    backlog = Backlog(tasks, least=cores)
    if not backlog:
        return
    local = None
    if compute.is_local:
        if compute.workers == 1:
            stack.enter_context(use_one_thread())
        here = _Here(job, backlog)
        wanted = backlog.effort >= (SMALL if compute.workers else LARGE) and len(backlog.tasks) > 1
        if cores == 1 or not wanted:
            while here.can_work() and here.saving(cores) < START_SECONDS:
                yield from here.work()
        if not backlog:
            return
        count = min(cores, len(backlog.tasks))
        log.info("Starting %d worker process%s", count, "es" * (count > 1))
        local = LocalWorkers(count, stack)
        while here.is_warm and here.can_work() and not local.joined():
            yield from here.work()
    from gpurqa.pipeline.remote import connect, distribute

    client = local.client if local else compute.client or connect(str(compute.scheduler), stack)
    yield from distribute(job, backlog, client, local, stack)


class _Here:
    """Work in the calling process, timed so as to tell whether workers would pay."""

    def __init__(self, job: Job, backlog: Backlog) -> None:
        self._job, self._backlog = job, backlog
        self._seconds = self._effort = 0.0
        self.is_warm = False

    def can_work(self) -> bool:
        return bool(self._backlog) and not self._backlog.tasks[0].suspect

    def saving(self, cores: int) -> float:
        if self._effort < TRIAL and self._seconds < START_SECONDS / 3:
            return 0.0
        sharers = max(1, min(cores, len(self._backlog.tasks)))
        return self._backlog.effort * self._seconds / self._effort * (1 - 1 / sharers)

    def work(self) -> Iterator[tuple[Task, Result]]:
        task, start = self._backlog.pop(), time.perf_counter()
        try:
            result = self._job.do(task)
        except DeviceFault as fault:
            log.warning("%s; handing the work to fresh processes", fault)
            task.suspect = True
            self._backlog.push(task)
            return
        if self.is_warm:  # The first task that measures anything also loads or compiles code.
            self._seconds += time.perf_counter() - start
            self._effort += task.effort
        self.is_warm |= Status.OK in result.statuses
        yield task, result
