"""Which back end does each stage of a job, and what happens when the GPU fails."""

import logging
import platform
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple, TypeVar, get_args

from gpurqa._core import gpu
from gpurqa._core.errors import GpurqaError
from gpurqa._core.threads import usable_threads
from gpurqa._core.trials import Stage, trial_of

log = logging.getLogger("gpurqa")

Backend = Literal["cuda", "cpu", "numpy"]
BACKENDS: tuple[Backend, ...] = get_args(Backend)
Result = TypeVar("Result")

GPU_START_SECONDS = 3.0
"""What importing CuPy and opening a GPU may cost. A stage with less work than this never pays that back."""
GPU_CALL_SECONDS = 0.05
"""The same, in a process that has imported CuPy already."""


class Choice(NamedTuple):
    """Where a stage runs, and why."""

    backend: Backend
    reason: str = ""


def unavailable(backend: Backend) -> str | None:
    """Say why a back end cannot run here and what to install, or return None if it can."""
    return gpu.unavailable() if backend == "cuda" else None


class Backends:
    """The back ends of one job's stages.

    A back end that the user named does every stage, or the job stops. Under `auto` a stage stays on the CPU
    until it has enough work to pay for starting a GPU. It then moves there if its trial on this machine gave
    the CPU's values in less time than the cores in use would take. If the GPU fails, the CPU goes on.
    """

    def __init__(self, name: str = "auto") -> None:
        if name != "auto" and name not in BACKENDS:
            raise GpurqaError(f"backend={name!r} is unknown; choose auto, {', '.join(BACKENDS)}")
        self.name = name
        self.choices: dict[str, Choice] = {}
        """The latest choice for each stage that has run."""
        self._settled: dict[str, Choice] = {}
        self._seconds: defaultdict[str, float] = defaultdict(float)

    def check(self) -> "Backends":
        """Refuse `cuda` on a machine with no GPU. No GPU is opened, since workers may need it whole."""
        if self.name == "cuda" and not gpu.device_count():
            self._require_gpu()
        return self

    def run(
        self, stage: Stage, work: Callable[[Backend], Result], cpu_seconds: float | None = None
    ) -> Result:
        """Do some of a stage's work.

        `cpu_seconds` is about what all of it would take one core. If that is unknown, the time so far counts.
        """
        choice = self._choose(stage, cpu_seconds)
        self.note({stage.name: choice})
        start = time.perf_counter()
        try:
            result = work(choice.backend)
        except Exception as error:
            if choice.backend != "cuda" or not gpu.is_cuda_error(error):
                raise
            if self.name == "cuda":
                raise GpurqaError(
                    f"{_failure(error)}; see `gpurqa doctor`, or give `backend='cpu'`"
                ) from error
            self._settled[stage.name] = Choice("cpu", _failure(error))
            return self.run(stage, work)
        self._seconds[stage.name] += time.perf_counter() - start
        return result

    def note(self, choices: Mapping[str, Choice]) -> None:
        """Take note of choices, made here or by a worker, and log the reasons that are new."""
        for name, choice in choices.items():
            if choice.reason and self.choices.get(name) != choice:
                log.info("The %s back end does the stage %r: %s.", choice.backend, name, choice.reason)
            if choice.reason or name not in self.choices:
                self.choices[name] = choice

    def _choose(self, stage: Stage, cpu_seconds: float | None) -> Choice:
        if self.name == "cuda":
            self._require_gpu()
        if self.name in BACKENDS:
            return Choice(self.name)
        if stage.name not in self._settled:
            threads = min(usable_threads(), stage.max_threads)
            seconds = self._seconds[stage.name] if cpu_seconds is None else cpu_seconds / threads
            if seconds < (GPU_CALL_SECONDS if "cupy" in sys.modules else GPU_START_SECONDS):
                return Choice("cpu")
            self._settled[stage.name] = choose_by_trial(stage)
        return self._settled[stage.name]

    @staticmethod
    def _require_gpu() -> None:
        if reason := gpu.unavailable():
            raise GpurqaError(f"the cuda back end cannot run on {platform.node()}: {reason}")


def choose_by_trial(stage: Stage) -> Choice:
    """Choose for a stage with much work. The cores in use are those of all processes that share the GPU."""
    if not gpu.device_count():
        return Choice("cpu")
    if reason := gpu.unavailable():
        return Choice("cpu", reason)
    try:
        trial = trial_of(stage)
    except Exception as error:  # The CPU does not need whatever the GPU's libraries lack.
        return Choice("cpu", _failure(error))
    if not trial.values_match:
        return Choice("cpu", "the GPU's values differed from the CPU's in a trial")
    cores = min(usable_threads(), stage.max_threads) * gpu.share.sharers
    speed = trial.cpu_seconds / cores / trial.gpu_seconds
    rival = "one core" if cores == 1 else f"{cores} cores"
    return Choice(
        "cuda" if speed > 1 else "cpu", f"in a trial the GPU had {speed:.2g} times the speed of {rival}"
    )


def _failure(error: Exception) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"the GPU of {platform.node()} failed ({type(error).__name__}: {first_line})"
