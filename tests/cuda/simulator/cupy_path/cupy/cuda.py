"""Devices, their memory, events and errors. `SIMULATED_*` in the environment describes the machine."""

import os
import sys
import threading
import time
from types import SimpleNamespace


class CUDARuntimeError(RuntimeError):
    pass


class CUDADriverError(RuntimeError):
    pass


class CompileException(Exception):
    pass


class OutOfMemoryError(MemoryError):
    pass


class MemoryPool:
    """Counts the bytes of live arrays. It keeps no idle blocks."""

    def __init__(self):
        self.total = int(os.environ["SIMULATED_MEMORY"])
        self.used = self.limit = 0

    def check(self, size):
        if self.used + size > min(self.total, self.limit or self.total):
            raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes (so far: {self.used:,} bytes)")

    def take(self, size):
        self.check(size)
        self.used += size

    def give_back(self, size):
        self.used -= size

    def set_limit(self, size=None):
        self.limit = size or 0

    def total_bytes(self):
        return self.used

    def free_bytes(self):
        return 0

    def free_all_blocks(self):
        pass


class _Current(threading.local):
    device = 0  # as in CUDA, each thread starts on the first GPU


pool, current = MemoryPool(), _Current()


class Device:
    def __init__(self, device=None):
        self.id = current.device if device is None else getattr(device, "id", device)

    def __eq__(self, other):
        return isinstance(other, Device) and self.id == other.id

    def __enter__(self):
        self._before = current.device
        return self.use()

    def __exit__(self, *_):
        current.device = self._before

    def use(self):
        if not 0 <= self.id < _device_count():
            raise CUDARuntimeError("cudaErrorInvalidDevice: invalid device ordinal")
        current.device = self.id
        return self

    def synchronize(self):
        pass


class Event:
    def record(self):
        self.time = time.perf_counter()

    def synchronize(self):
        pass


def get_elapsed_time(start_event, end_event):
    return 1000 * (end_event.time - start_event.time)


def _device_count():
    present = [str(number) for number in range(int(os.environ["SIMULATED_DEVICES"]))]
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(present)).split(",")
    if count := sum(number in present for number in visible):
        return count
    raise CUDARuntimeError("cudaErrorNoDevice: no CUDA-capable device is detected")


runtime = SimpleNamespace(
    CUDARuntimeError=CUDARuntimeError,
    getDeviceCount=_device_count,
    getDevice=lambda: current.device,
    getDeviceProperties=lambda device: {
        "name": b"host simulator",
        "totalGlobalMem": pool.total,
        "major": 9,
        "minor": 0,
    },
    memGetInfo=lambda: (pool.total - pool.used, pool.total),
    driverGetVersion=lambda: 13000,
    runtimeGetVersion=lambda: 13000,
    deviceSynchronize=lambda: None,
)
device = sys.modules["cupy.cuda.device"] = SimpleNamespace(Device=Device)
driver = SimpleNamespace(CUDADriverError=CUDADriverError)
memory = SimpleNamespace(OutOfMemoryError=OutOfMemoryError)
