"""The description of a simulated machine, which reaches every process through its environment."""

import json
import os
from dataclasses import asdict, dataclass
from itertools import takewhile
from pathlib import Path

ROOT = Path(__file__).parents[3]
CACHE = ROOT / "build" / "simulator"
VARIABLE = "SIMULATED_MACHINE"


@dataclass(frozen=True)
class Machine:
    devices: int = 1
    """The number of GPUs, before `CUDA_VISIBLE_DEVICES`."""
    cucim: bool = True
    """Whether cuCIM can be imported."""

    memory: int = 1 << 30
    """The bytes that each process can allocate on each GPU."""
    busy: tuple[int, ...] = ()
    """The GPUs that give no context, as when another process holds them in exclusive mode."""
    compile_error: str | None = None
    """NVRTC refuses any source that contains this text. The empty text is in all of them."""
    fail_after: int | None = None
    """In each process and on each GPU, the launch after so many fails, and so does every call after that."""

    sanitize: bool = False
    """Whether g++ builds each `RawModule`, with ASan and UBSan, and each launch's arguments are checked."""
    early_uploads: bool = False
    """Whether a copy to a GPU runs as soon as its stream allows. All other work runs as late as it can."""
    dry: bool = False
    """Whether kernels and copies are skipped, for timing the host. Results are then zeros."""
    seed: int = 0
    """Picks the order of blocks and threads."""
    log: str | None = None
    """A folder in which every process logs what its GPUs do, for `Counts.read`."""

    def to_environment(self):
        return {VARIABLE: json.dumps(asdict(self), default=os.fspath)}

    @classmethod
    def from_environment(cls):
        return cls(**json.loads(os.environ[VARIABLE]))

    def visible_devices(self):
        """List the GPUs that `CUDA_VISIBLE_DEVICES` leaves. As in CUDA, the list ends at an unknown one."""
        present = [str(number) for number in range(self.devices)]
        named = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(present)).split(",")
        return [int(name) for name in takewhile(present.__contains__, named)]
