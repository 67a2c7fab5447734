"""A worker process of this machine's own cluster: `python -m gpurqa.pipeline.serve SLOT SLOTS SCRATCH`.

It reads the scheduler's address from standard input, and lives only as long as that stays open.
"""

import asyncio
import logging
import os
import sys
import threading
from importlib import import_module

from distributed import Worker

from gpurqa.pipeline import worker
from gpurqa.pipeline.cluster import LOOPBACK


def _die_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


async def _serve(address: str, scratch: str) -> None:
    async with Worker(
        address,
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
    if address := sys.stdin.readline().strip():
        threading.Thread(target=_die_with_parent, daemon=True).start()
        asyncio.run(_serve(address, scratch))


if __name__ == "__main__":
    main()
