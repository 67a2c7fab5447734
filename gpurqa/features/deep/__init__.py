"""The set `deep`: what the middle layers of a pretrained neural network see in an object.

The network is ConvNeXt-Atto, trained on ImageNet and never changed. Each column is one channel of its second
or third stage, averaged over the object's portrait. PyTorch is imported only when something is measured.
"""

from collections.abc import Sequence

from gpurqa._core.backends import Backend
from gpurqa._core.threads import usable_threads
from gpurqa.features.deep.weights import STAGE_CHANNELS, load_weights
from gpurqa.features.featureset import Measured, Measurer
from gpurqa.outline import Shape
from gpurqa.recurrence import Parameters

SECONDS_PER_SHAPE = 0.004
MAX_THREADS = 4
GPU_TOLERANCE = 0.3
"""A GPU computes in half precision, and the CPU in single. That shows most in one column, near 90."""


def _measure(shapes: Sequence[Shape], _: Parameters, backend: Backend) -> Measured:
    weights = load_weights()
    from gpurqa.features.deep import network

    return Measured(network.measure(shapes, weights, backend, min(usable_threads(), MAX_THREADS)), {})


MEASURER = Measurer(
    tuple(f"deep{stage}_{channel}" for stage, count in STAGE_CHANNELS.items() for channel in range(count)),
    _measure,
    max_threads=MAX_THREADS,
    tolerance=GPU_TOLERANCE,
    seconds_per_shape=SECONDS_PER_SHAPE,
)
