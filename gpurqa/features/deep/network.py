"""Running the network: the same steps on the CPU in single precision, and on a GPU in half."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache

import numpy as np
import safetensors.torch
import timm
import torch
from torch.nn import functional

from gpurqa._core import gpu, gpu_memory
from gpurqa._core.arrays import Floats
from gpurqa._core.backends import Backend
from gpurqa._core.errors import GpurqaError
from gpurqa.features.deep.weights import ARCHITECTURE, STAGE_CHANNELS, Weights
from gpurqa.features.portraits import HEIGHT, WIDTH, Cutout, cutout_of
from gpurqa.outline import Shape

CPU_BATCH = 16
"""With fewer, PyTorch takes slower convolutions, and which it takes depends on the number of threads."""
MAX_GPU_BATCH = 1024
GPU_BYTES_PER_PORTRAIT = 3 << 20
"""A bound on a portrait's activations, with the allocator's waste."""
CANVAS_STEP = 64
"""Cutouts are padded to squares of a multiple of this side, so that a few calls resize a whole batch."""
STEPS_PER_UNIT = 1024
"""A column's deviation is about 100 steps. Further digits would be noise, and would swell the table."""
PRECISIONS = {"cpu": torch.float32, "cuda": torch.float16}


def measure(shapes: Sequence[Shape], weights: Weights, backend: Backend, threads: int) -> Floats:
    """Give a row for each shape. On a GPU, the host prepares each batch while the last one runs."""
    device = _gpu() if backend == "cuda" else torch.device("cpu")
    size = _gpu_batch() if backend == "cuda" else CPU_BATCH
    network = _network(weights, device, PRECISIONS[device.type])
    rows = []
    with torch.inference_mode(), _threads(threads):
        for start in range(0, len(shapes), size):
            cutouts = [cutout_of(shape) for shape in shapes[start : start + size]]
            rows.append(network(portraits(cutouts, device))[: len(cutouts)])
        values: Floats = torch.cat(rows).cpu().double().numpy()
    if backend == "cuda" and gpu.share.sharers > 1:
        torch.cuda.empty_cache()  # The other workers size their batches by what is free.
    return (values * STEPS_PER_UNIT).round() / STEPS_PER_UNIT


def portraits(cutouts: Sequence[Cutout], device: torch.device) -> torch.Tensor:
    """Turn and resize cutouts on a device, into red, green and blue planes that run from about 0 to 1.

    Black ones follow, up to a power of two. The libraries choose their arithmetic by the size of a batch.
    """
    groups = defaultdict(list)
    for place, cutout in enumerate(cutouts):
        channels, *sides = cutout.planes.shape
        groups[channels, -(-max(sides) // CANVAS_STEP) * CANVAS_STEP].append(place)
    count = max(CPU_BATCH, 1 << (len(cutouts) - 1).bit_length())
    result = torch.zeros((count, 3, HEIGHT, WIDTH), device=device)
    for (channels, side), places in groups.items():
        is_pinned = device.type == "cuda"
        canvases = torch.zeros((len(places), channels, side, side), pin_memory=is_pinned)
        frames = torch.empty((len(places), 2, 3), pin_memory=is_pinned)
        for canvas, frame, place in zip(canvases.numpy(), frames.numpy(), places, strict=True):
            _, height, width = cutouts[place].planes.shape
            canvas[:, :height, :width] = cutouts[place].planes
            frame[:] = cutouts[place].frame / (side / 2)
            frame[:, 2] += width / side - 1, height / side - 1
        index = torch.tensor(places, pin_memory=is_pinned)
        canvases, frames, index = _upload([canvases, frames, index], device)
        grid = functional.affine_grid(frames, [len(places), channels, HEIGHT, WIDTH], align_corners=False)
        result[index] = functional.grid_sample(canvases, grid, align_corners=False)
    return result


class PooledStages(torch.nn.Module):  # type: ignore[misc]
    """The network up to its last stage that is used, giving each used channel's mean."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        whole = timm.create_model(ARCHITECTURE, pretrained=False, num_classes=0)
        try:
            stored = safetensors.torch.load(weights.content)
            whole.load_state_dict({name: stored[name] for name in whole.state_dict()})
        except (safetensors.SafetensorError, KeyError, RuntimeError) as error:
            raise GpurqaError(
                f"{weights.path} is damaged, or is not the weights of {ARCHITECTURE}"
            ) from error
        self.stem, self.stages = whole.stem, whole.stages[: max(STAGE_CHANNELS)]
        for name in ("mean", "std"):
            self.register_buffer(name, torch.tensor(whole.pretrained_cfg[name])[:, None, None])

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        standardised = (pictures - self.mean) / self.std
        activations = self.stem(standardised.to(self.mean.dtype, memory_format=torch.channels_last))
        means = []
        for number, stage in enumerate(self.stages, start=1):
            activations = stage(activations)
            if number in STAGE_CHANNELS:
                means.append(activations.mean(dim=(2, 3), dtype=torch.float32))
        return torch.cat(means, dim=1)


@lru_cache(2)
def _network(weights: Weights, device: torch.device, precision: torch.dtype) -> PooledStages:
    with torch.random.fork_rng(devices=[]):  # Building a network draws from the caller's random numbers.
        network = PooledStages(weights)
    network.eval().to(device, precision, memory_format=torch.channels_last)
    return network


def _gpu() -> torch.device:
    """Give the GPU that this worker's other stages use."""
    if not torch.cuda.is_available():
        # As a fault of the GPU's software, it lets `auto` go on with the CPU, whatever a trial once found.
        raise torch.AcceleratorError(
            f"PyTorch {torch.__version__} finds no GPU, although CuPy does; install its build for CUDA"
        )
    return torch.device("cuda", gpu.activate().cuda.runtime.getDevice())


def _gpu_batch() -> int:
    """Give the greatest power of two that fits in this worker's share of the free memory."""
    fitting = int(np.clip(gpu_memory.budget() // GPU_BYTES_PER_PORTRAIT, CPU_BATCH, MAX_GPU_BATCH))
    return 1 << (fitting.bit_length() - 1)


def _upload(tensors: list[torch.Tensor], device: torch.device) -> list[torch.Tensor]:
    """Start copying pinned tensors to a GPU, beside the work that is queued. Later work waits for them."""
    if device.type == "cpu":
        return tensors
    with torch.cuda.stream(_copy_stream(device)):
        copies = [tensor.to(device, non_blocking=True) for tensor in tensors]
    computing = torch.cuda.current_stream(device)
    computing.wait_stream(_copy_stream(device))
    for copy in copies:
        copy.record_stream(computing)
    return copies


@cache
def _copy_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


@contextmanager
def _threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
