"""How this process uses its cores."""

import atexit
import gc
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

_OBJECTS_BETWEEN_COLLECTIONS = 100_000

_lock = threading.Lock()
_holders = 0
_limits = ExitStack()
_this_thread = threading.local()


def collect_garbage_rarely() -> None:
    """Save most of a second in a process of our own, which searching the libraries' objects would cost."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


def usable_cores() -> int:
    """Count the cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def usable_threads() -> int:
    """Count the threads that a computation may start now."""
    return 1 if _holders or hasattr(_this_thread, "is_pooled") else usable_cores()


@contextmanager
def thread_pool(threads: int) -> Iterator[Callable[[Callable[[Any], object], Sequence[Any]], None]]:
    """Give a function that calls another with each of some items, in threads that start no more of their own.

    A lone item stays in the caller's thread. An error or Ctrl-C cancels the items that have not begun.
    """

    def for_each(function: Callable[[Any], object], items: Sequence[Any]) -> None:
        list(pool.map(function, items) if min(threads, len(items)) > 1 else map(function, items))

    pool = ThreadPoolExecutor(threads, initializer=setattr, initargs=(_this_thread, "is_pooled", True))
    try:
        yield for_each
    finally:
        pool.shutdown(cancel_futures=True)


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
