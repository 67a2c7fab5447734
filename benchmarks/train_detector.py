"""Train the network of `detect` on drawn fields, and write its weights. It sees no real micrograph.

This needs PyTorch, which gpurqa itself does not.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from gpurqa._core.geometry import principal_axes
from gpurqa._core.threads import one_thread
from gpurqa.detection import network
from gpurqa.detection.network import CELL, KINDS, LAYERS, LONGEST, SHORTEST, UNIT
from gpurqa.synthetic.coccolith_crowds import LaidParticle, Stock, draw_crowd

SIDE = 160
BATCH = 8
RATE, WARM_UP = 5e-3, 100
"""The greatest learning rate, and the steps in which it is reached."""
NEW_FIELDS = 2
"""For each step. The rest of a batch are earlier fields, turned or mirrored."""
KEPT_FIELDS = 3000
CLEAR, HIDDEN = 0.64, 0.48
"""A coccolith must be found if more than the first share is visible, and not if less than the second."""
CORE, FRINGE = 0.3, 0.55
"""In radii: the cells that must mark a coccolith, and those that may."""
SIZE_SLACK = 1.3
"""A coccolith that is too short or too long by less than this factor counts neither way."""
MISS_COSTS = (1, 5, 3)
"""For each kind. Hammers and plates are rare, and a false one is caught when it is traced."""
CELLS = np.stack(np.meshgrid(*[np.arange(0, SIDE, CELL)] * 2), axis=-1)


class Detector(nn.Module):
    """The network, with the batch normalisation that is folded into its weights when they are written."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleDict()
        for name, (before, after, side, stride) in LAYERS.items():
            convolution = nn.Conv2d(before, after, side, stride, side // 2, bias=name == "answer")
            rest = [] if name == "answer" else [nn.BatchNorm2d(after), nn.ReLU(inplace=True)]
            self.layers[name] = nn.Sequential(convolution, *rest)
        nn.init.constant_(self.layers["answer"][0].bias[: len(KINDS)], -4)

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        """Give the outputs for each cell of each picture."""
        return network.wiring(
            pictures,
            lambda name, maps: self.layers[name](maps),
            lambda maps: functional.interpolate(maps, scale_factor=2),
        )

    def write(self, path: Path) -> None:
        """Store each layer as a matrix and a bias, in half precision."""
        arrays = {}
        for name, layer in self.eval().layers.items():
            fused = layer[0] if name == "answer" else nn.utils.fuse_conv_bn_eval(layer[0], layer[1])
            arrays[name] = fused.weight.permute(2, 3, 1, 0).flatten(0, 2)
            arrays[f"{name}_bias"] = fused.bias
        np.savez_compressed(path, **{name: each.detach().half().numpy() for name, each in arrays.items()})


def targets(particles: list[LaidParticle]) -> np.ndarray:
    """Give each cell's wanted outputs, then the weight of each kind's, then the weight of its shape."""
    wanted = np.zeros((*CELLS.shape[:2], network.OUTPUTS), np.float32)
    counts = np.ones((*CELLS.shape[:2], len(KINDS)), np.float32)
    shape_counts = np.zeros((*CELLS.shape[:2], 1), np.float32)
    for particle in sorted(particles, key=lambda particle: particle.visible):
        if particle.visible < HIDDEN:
            continue
        along, across, angle = principal_axes(*particle.covariance.ravel()[[0, 1, 3]])
        major, minor = 2 * np.sqrt([along, across])
        if not SHORTEST / SIZE_SLACK < 2 * major < LONGEST * SIZE_SLACK:
            continue
        kind, radius = KINDS.index(particle.kind), np.sqrt(major * minor)
        offsets = particle.centre - CELLS
        distance = np.hypot(offsets[..., 0], offsets[..., 1])
        near = distance < max(FRINGE * radius, CELL)
        core = distance < max(CORE * radius, 0.75 * CELL)
        counts[near, kind] = 0
        is_edge_on = particle.kind == "ellipse" and major > 2.3 * minor
        if particle.visible > CLEAR and SHORTEST <= 2 * major <= LONGEST and not is_edge_on:
            wanted[core, kind], counts[core, kind] = 1, MISS_COSTS[kind]
        elongation = np.log(major / minor) / 2 * np.exp(2j * angle)
        wanted[near, -5:-3] = offsets[near] / UNIT
        wanted[near, -3:] = np.log(radius / UNIT), elongation.real, elongation.imag
        shape_counts[near], shape_counts[core] = 0.3, 1
    return np.dstack([wanted, counts, shape_counts])


def example(image: np.ndarray, particles: list[LaidParticle], rng: np.random.Generator) -> list[np.ndarray]:
    """Give a field's picture and targets, in one of its eight orientations."""
    turn, shift = np.eye(2), np.zeros(2)
    for axis in range(2):
        if rng.random() < 0.5:
            image, turn[axis, axis], shift[axis] = np.flip(image, 1 - axis), -1, SIDE - 1
    if rng.random() < 0.5:
        image, turn, shift = image.T, turn[::-1], shift[::-1]
    turned = [
        each._replace(centre=turn @ each.centre + shift, covariance=turn @ each.covariance @ turn.T)
        for each in particles
    ]
    field = np.ascontiguousarray(image, np.float32) * np.float32(rng.uniform(0.7, 1.6) / 255)
    return [network.evened(field)[..., None], targets(turned)]


def loss(outputs: torch.Tensor, truth: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Give the error in the marks, which weighs the hard cells most, and the error in the shapes."""
    wanted, counts, shape_counts = truth.split([network.OUTPUTS, len(KINDS), 1], dim=1)
    odds, marks = outputs[:, : len(KINDS)], wanted[:, : len(KINDS)]
    entropy = functional.binary_cross_entropy_with_logits(odds, marks, reduction="none")
    marking = (entropy * (odds.sigmoid() - marks).abs() * counts).sum() / (marks.sum() + 50)
    shaping = ((outputs - wanted)[:, len(KINDS) :].abs() * shape_counts).sum() / (shape_counts.sum() + 50)
    return marking, shaping


def main() -> None:
    """Train, writing a running mean of the weights every so often."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=11_800)
    parser.add_argument("--output", type=Path, default=network.WEIGHTS)
    parser.add_argument("--checkpoint", type=Path, required=True, help="A stopped run resumes from it.")
    options = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    saved = torch.load(options.checkpoint) if options.checkpoint.exists() else {"step": 0}
    done = saved["step"]
    rng = np.random.default_rng(done)
    stock = Stock(6000, rng)
    fields = [draw_crowd(stock, SIDE, rng) for _ in range(30 * BATCH)]
    model = Detector().to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.05, fused=True)
    if done:
        model.load_state_dict(saved["model"])
        optimiser.load_state_dict(saved["optimiser"])
    averaged = AveragedModel(model, multi_avg_fn=get_ema_multi_avg_fn(0.97), use_buffers=True)
    errors = []
    for step in range(done + 1, options.steps + 1):
        optimiser.param_groups[0]["lr"] = RATE * min(step / WARM_UP, 1, 1.5 * (1 - step / options.steps))
        fields = fields[-KEPT_FIELDS:] + [draw_crowd(stock, SIDE, rng) for _ in range(NEW_FIELDS)]
        batch = [example(*fields[number], rng) for number in rng.integers(len(fields), size=BATCH)]
        pictures, truth = (
            torch.from_numpy(np.stack(part)).permute(0, 3, 1, 2) for part in zip(*batch, strict=True)
        )
        with torch.autocast("cpu", torch.bfloat16):
            outputs = model(pictures)
        marking, shaping = loss(outputs.float(), truth)
        optimiser.zero_grad()
        (marking + 2 * shaping).backward()
        optimiser.step()
        if step % 10 == 0:
            averaged.update_parameters(model)
        errors.append((marking.item(), shaping.item()))
        if step % 100 == 0 or step == options.steps:
            print(f"Step {step}, {time.process_time():.0f} s:", np.mean(errors[-100:], axis=0), flush=True)
            averaged.module.write(options.output)
            saved = {"step": step, "model": model.state_dict(), "optimiser": optimiser.state_dict()}
            torch.save(saved, options.checkpoint)


if __name__ == "__main__":
    with one_thread():
        main()
