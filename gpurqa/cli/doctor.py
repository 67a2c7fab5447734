"""`gpurqa doctor`."""

import platform

import typer

import gpurqa

_LIBRARIES = ("numpy", "numba", "scipy", "pandas", "pyarrow", "scikit-image", "scikit-learn", "dask")


def doctor() -> None:
    """Report devices and versions, and check each back end against numpy. Fails on any difference."""
    from importlib.metadata import version

    import cv2

    from gpurqa._core import backends, gpu
    from gpurqa.features.selfcheck import differences

    print(f"gpurqa {gpurqa.__version__}, Python {platform.python_version()}, {platform.platform()}")
    print(", ".join([*(f"{name} {version(name)}" for name in _LIBRARIES), f"OpenCV {cv2.__version__}"]))
    print(f"CPU: {platform.machine()}, usable cores: {backends.usable_cores()}")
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
    print(f"auto chooses {backends.resolve('auto')}")
    if not healthy:
        raise typer.Exit(1)
