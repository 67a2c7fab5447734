"""Keeping a process to one core."""

from contextlib import ExitStack, suppress

import cv2
from threadpoolctl import threadpool_limits


def use_one_thread() -> ExitStack:
    """Limit the libraries in this process to one thread each. Closing the result lifts the limits."""
    undo = ExitStack()
    undo.callback(cv2.setNumThreads, cv2.getNumThreads())
    cv2.setNumThreads(1)
    undo.enter_context(threadpool_limits(1))
    with suppress(ImportError):  # Without Numba there is no cpu back end to limit.
        from gpurqa.recurrence import cpu

        undo.callback(cpu.limit_threads, cpu.threads())
        cpu.limit_threads(1)
    return undo
