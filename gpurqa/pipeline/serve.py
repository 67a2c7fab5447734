"""A worker process of this machine's own cluster: `python -m gpurqa.pipeline.serve SLOT SLOTS SCRATCH`.

It reads the scheduler's address and the run's key from standard input, and lives only while that stays open.
"""

import asyncio
import logging
import os
import pickle
import sys
import threading
from importlib import import_module
from typing import BinaryIO

from distributed import Security, Worker

from gpurqa.pipeline import worker
from gpurqa.pipeline.cluster import LOOPBACK


def _take_pipe() -> BinaryIO:
    """Move the pipe off standard input. On Windows, loading a library can hang while a thread reads that."""
    pipe = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    return pipe


def _die_with_parent(pipe: BinaryIO) -> None:
    os.read(pipe.fileno(), 1)
    os._exit(0)


async def _serve(address: str, security: Security, scratch: str) -> None:
    async with Worker(
        address,
        security=security,
        host=LOOPBACK,
        nthreads=1,
        memory_limit=0,
        dashboard=False,
        dashboard_address=f"{LOOPBACK}:0",
        local_directory=scratch,
    ) as process:
        await process.finished()


def main() -> None:
    """Serve tasks until the run ends."""
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    slot, slots, scratch = sys.argv[1:]
    worker.place = (int(slot), int(slots))
    import_module("gpurqa.pipeline.tasks")
    pipe = _take_pipe()
    try:
        address, security = pickle.load(pipe)
    except EOFError:  # The run has ended already.
        return
    threading.Thread(target=_die_with_parent, args=[pipe], daemon=True).start()
    asyncio.run(_serve(address, security, scratch))


if __name__ == "__main__":
    main()
