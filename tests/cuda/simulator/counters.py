"""What the simulated GPUs did, added up from the runtime's logs."""

import tempfile
import time
from collections import Counter, defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Counts:
    launches_by_kernel: Counter = field(default_factory=Counter)
    launches_by_device: Counter = field(default_factory=Counter)
    """By each GPU's number on the machine, whatever `CUDA_VISIBLE_DEVICES` says."""
    kernels_by_device: defaultdict = field(default_factory=lambda: defaultdict(set))
    devices_by_process: defaultdict = field(default_factory=lambda: defaultdict(set))
    """For each process id, the GPUs on which it launched kernels."""
    instructions_by_kernel: Counter = field(default_factory=Counter)
    """PTX warp instructions: for each warp, those that its busiest thread ran."""
    blocking_reads: int = 0
    """The times that the host had to wait for a GPU."""
    downloads: int = 0
    memsets: int = 0
    uploaded_bytes: int = 0
    overlapped_bytes: int = 0
    """Those uploaded from pinned memory, and free to run while kernels on another stream were unfinished."""
    host_seconds: float = 0.0
    """The thread's CPU time outside the simulator. Only `counting` sets it."""
    simulator_seconds: float = 0.0

    @property
    def launches(self):
        return self.launches_by_kernel.total()

    @property
    def instructions(self):
        return self.instructions_by_kernel.total()

    @classmethod
    def read(cls, folder):
        """Add up all the processes that logged in this folder."""
        counts = cls()
        counts.add_logs(folder)
        return counts

    def add_logs(self, folder):
        for log in Path(folder).glob("*.log"):
            for event, device, amount, kernel in map(str.split, log.read_text().splitlines()):
                if event == "launch":
                    self.launches_by_kernel[kernel] += 1
                    self.launches_by_device[int(device)] += 1
                    self.kernels_by_device[int(device)].add(kernel)
                    self.devices_by_process[int(log.stem)].add(int(device))
                    self.instructions_by_kernel[kernel] += int(amount)
                self.blocking_reads += event == "wait"
                self.downloads += event == "download"
                self.memsets += event == "memset"
                if event in ("upload", "overlapped_upload"):
                    self.uploaded_bytes += int(amount)
                if event == "overlapped_upload":
                    self.overlapped_bytes += int(amount)


@contextmanager
def counting():
    """Inside a simulated process, count what a block of code does. The counts are filled in as it ends."""
    from tests.cuda.simulator import install

    runtime, counts = install.runtime(), Counts()
    with tempfile.TemporaryDirectory() as folder:
        runtime.simulator_finish()
        install.log_to(folder)
        nanoseconds, seconds = runtime.simulator_nanoseconds(), time.thread_time()
        try:
            yield counts
        finally:
            runtime.simulator_finish()
            counts.simulator_seconds = (runtime.simulator_nanoseconds() - nanoseconds) / 1e9
            counts.host_seconds = time.thread_time() - seconds - counts.simulator_seconds
            install.log_to(install.MACHINE.log)
            counts.add_logs(folder)
