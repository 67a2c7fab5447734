"""How this process uses its cores."""

import atexit
import gc
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_OBJECTS_BETWEEN_COLLECTIONS = 100_000

_lock = threading.Lock()
_holders = 0
_limits = ExitStack()


def collect_garbage_rarely() -> None:
    """Save most of a second in a process of our own, which searching the libraries' objects would cost."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


def usable_cores() -> int:
    """Count the cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def usable_threads() -> int:
    """Count the threads that a computation may start now."""
    return 1 if _holders else usable_cores()


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep this package, OpenCV and the linear algebra libraries to one thread each.

    Blocks may overlap, as the tasks of a threaded worker do. The last one to end lifts the limits.
    """
    import cv2
    from threadpoolctl import threadpool_limits

    global _holders
    with _lock:
        if not _holders:
            _limits.callback(cv2.setNumThreads, cv2.getNumThreads())
            cv2.setNumThreads(1)
            _limits.enter_context(threadpool_limits(1))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _limits.close()
