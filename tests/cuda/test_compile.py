"""The kernels under NVIDIA's own compiler, which needs no GPU. With `pytest -s` this prints its report."""

import re
from functools import cache
from importlib.util import find_spec

import pytest

from gpurqa._core import gpu
from gpurqa.recurrence import kernels
from tests.cuda import simulator

pytestmark = pytest.mark.simulator

ADDED_BY_CUPY = ("-ftz=true", "--device-as-default-execution-space")
ARCHITECTURES = pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])


@cache
def compiled(architecture, options=gpu.OPTIONS):
    """Return the PTX and the compiler's log."""
    simulator.require(find_spec("cuda") and find_spec("cuda.bindings"), "NVRTC is not installed")
    from cuda.bindings import nvrtc

    _, program = nvrtc.nvrtcCreateProgram(kernels.source().encode(), b"kernels.cu", 0, [], [])
    flags = [*options, *ADDED_BY_CUPY, f"-arch={architecture}", "--ptxas-options=-v"]
    (result,) = nvrtc.nvrtcCompileProgram(program, len(flags), [flag.encode() for flag in flags])

    def text(size, fill):
        buffer = bytearray(size(program)[1])
        fill(program, buffer)
        return buffer.rstrip(b"\0").decode()

    log = text(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
    assert result == nvrtc.nvrtcResult.NVRTC_SUCCESS, log
    return text(nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX), log


@ARCHITECTURES
def test_every_kernel_compiles_without_warnings_or_spills(architecture):
    _, log = compiled(architecture)
    print(log)
    written = sum(file.read_text().count("__global__") for file in kernels.FOLDER.glob("*.cu"))
    assert "warning" not in log
    assert log.count(" 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads") == written > 0


@ARCHITECTURES
def test_float64_is_never_fused(architecture):
    ptx, _ = compiled(architecture)
    assert "fma.rn.f64" not in ptx
    # The assembler may still fuse a product and a sum that name no rounding.
    assert not re.search(r"\b(mul|add|sub)\.f64", ptx)
    assert "mul.rn.f64" in ptx


def test_it_is_the_option_that_prevents_fusing():
    ptx, _ = compiled("sm_90", tuple(option for option in gpu.OPTIONS if option != "--fmad=false"))
    assert "fma.rn.f64" in ptx
