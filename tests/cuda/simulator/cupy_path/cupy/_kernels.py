"""`RawModule`: g++ builds the CUDA text, and each launch is checked against the kernel's parameters."""

import ctypes
import fcntl
import hashlib
import itertools
import os
import re
import subprocess
import threading
from pathlib import Path

import numpy as np

from cupy import cuda
from cupy._arrays import ndarray, unwrap

SIMULATOR = Path(__file__).parents[2]
_SANITIZE = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-fsanitize-sections=shared_memory"]
_Note = ctypes.CFUNCTYPE(None, ctypes.c_char_p)
_seeds = itertools.count(int(os.environ.get("SIMULATED_SEED", 0)) << 20)
_one_at_a_time = threading.Lock()


class RawModule:
    def __init__(self, *, code, options=()):
        if not isinstance(code, str) or not isinstance(options, tuple):
            raise TypeError("code must be a str, and options a tuple")
        self.code, self.options = code, options

    def get_function(self, name):
        library = ctypes.CDLL(str(_build(self.code, self.options)))
        if not hasattr(library, f"launch_{name}"):
            raise cuda.CUDADriverError("CUDA_ERROR_NOT_FOUND: named symbol not found")
        return RawKernel(library, name)


class RawKernel:
    def __init__(self, library, name):
        self.name, self._parameters = name, []
        library[f"parameters_of_{name}"](_Note(lambda code: self._parameters.append(code.decode())))
        self._launch = library[f"launch_{name}"]
        self._launch.restype = ctypes.c_char_p

    def __call__(self, grid, block, args):
        (blocks,), (threads,) = grid, block
        if not 0 < blocks < 2**31:
            raise cuda.CUDADriverError(f"CUDA_ERROR_INVALID_VALUE: a grid of {blocks} blocks")
        if len(args) != len(self._parameters):
            raise TypeError(f"{self.name} takes {len(self._parameters)} arguments, not {len(args)}")
        values = [self._value(place, argument) for place, argument in enumerate(args)]
        addresses = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        with _one_at_a_time:
            fault = self._launch(blocks, threads, addresses, next(_seeds))
        if fault:
            raise cuda.CUDARuntimeError(f"{self.name}: {fault.decode()}")

    def _value(self, place, argument):
        """Refuse what a GPU would take, and then misread."""
        code, where = self._parameters[place], f"argument {place} of {self.name}"
        wanted, pointer = np.dtype(code[-1]), code[0] == "*"
        if isinstance(argument, np.ndarray) or isinstance(argument, ndarray) != pointer:
            raise TypeError(f"{where} must be a {'CuPy array' if pointer else 'scalar'}")
        value = np.asarray(unwrap(argument))
        if value.dtype != wanted:
            raise TypeError(f"{where} must be {wanted}, not {value.dtype}")
        if not value.flags.c_contiguous:
            raise TypeError(f"{where} must be contiguous")
        return np.array(value.ctypes.data if value.size else 0, np.uintp) if pointer else value


def _build(code, options):
    names = re.findall(r"__global__ void (?:__launch_bounds__\(.*?\))?\s*(\w+)\(", code)
    text = code + "".join(f"\nEXPORT({name})" for name in names)
    common = ["g++", "-std=c++17", "-O2", "-g1", "-fPIC", "-fcf-protection=none"]
    flags = [option for option in options if option.startswith("-D")]
    flags += ["-ffp-contract=off", *(_SANITIZE if "libasan" in os.environ.get("LD_PRELOAD", "") else [])]
    support = [(SIMULATOR / name).read_text() for name in ("device.h", "fibres.h", "fibres.cpp")]
    folder = Path(os.environ["SIMULATED_BUILDS"])
    folder.mkdir(parents=True, exist_ok=True)
    library = folder / f"{hashlib.sha256(repr([text, common, flags, support]).encode()).hexdigest()[:20]}.so"
    with library.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not library.exists():
            source, fibres, fresh = (library.with_suffix(suffix) for suffix in (".cpp", ".o", ".new"))
            source.write_text(text)
            _compile(*common, "-fvisibility=hidden", "-c", SIMULATOR / "fibres.cpp", "-o", fibres)
            _compile(
                *common, *flags, "-include", SIMULATOR / "device.h", "-shared", source, fibres, "-o", fresh
            )
            fresh.rename(library)
    return library


def _compile(*command):
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"LD_PRELOAD": ""})
    if done.returncode:
        raise cuda.CompileException(done.stderr)
