"""`gpurqa doctor`."""

import platform
from collections.abc import Sequence
from typing import TYPE_CHECKING

import typer

import gpurqa

if TYPE_CHECKING:
    from gpurqa._core.trials import Stage

_LIBRARIES = ("numpy", "numba", "scipy", "pandas", "pyarrow", "scikit-image", "scikit-learn", "dask")


def doctor() -> None:
    """Report versions, time any GPU, and check each back end against numpy. Fails on any difference."""
    from importlib.metadata import version

    import cv2

    from gpurqa._core import backends, gpu, threads
    from gpurqa.features import differences

    print(f"gpurqa {gpurqa.__version__}, Python {platform.python_version()}, {platform.platform()}")
    print(", ".join([*(f"{name} {version(name)}" for name in _LIBRARIES), f"OpenCV {cv2.__version__}"]))
    print(f"CPU: {platform.machine()}, usable cores: {threads.usable_cores()}")
    for line in gpu.describe():
        print(line)
    healthy = True
    for backend in backends.BACKENDS:
        if reason := backends.unavailable(backend):
            verdict = f"not available: {reason}"
        elif backend == "numpy":
            verdict = "ok, the reference"
        else:
            try:
                faults = differences(backend)
                verdict = f"DIFFERS from numpy in {'; '.join(faults)}" if faults else "ok, equal to numpy"
            except Exception as error:  # whatever a broken driver or library raises is the finding
                verdict = f"FAILS with {type(error).__name__}: {error}"
            healthy &= verdict.startswith("ok")
        print(f"back end {backend}: {verdict}", flush=True)
    if backends.unavailable("cuda"):
        print("auto chooses cpu")
    else:
        try_stages()
    if not healthy:
        raise typer.Exit(1)


def try_stages(stages: "Sequence[Stage] | None" = None) -> None:
    """Try afresh each stage that a GPU can do, and show what `auto` makes of it."""
    from gpurqa._core.backends import choose_by_trial
    from gpurqa._core.trials import trial_of
    from gpurqa.classify import fitting_stages, predicting_stages
    from gpurqa.detection import FINDING
    from gpurqa.features import catalogue
    from gpurqa.recurrence import QUANTIFY

    print(f"{'Stage':26}{'One core':>10}{'GPU':>10}  For a large job, auto chooses")
    for stage in stages or (QUANTIFY, FINDING, *catalogue.stages(), *fitting_stages(), *predicting_stages()):
        try:
            trial = trial_of(stage, afresh=True)
        except Exception as error:  # as above
            print(f"{stage.name:26}FAILS with {type(error).__name__}: {error}", flush=True)
        else:
            backend, reason = choose_by_trial(stage)
            times = f"{trial.cpu_seconds:8.3f} s{trial.gpu_seconds:8.3f} s"
            print(f"{stage.name:26}{times}  {backend}: {reason}", flush=True)
