"""The default model: a few small neural networks on transformed features, averaged with a shrunk LDA.

scikit-learn's perceptron has no dropout, input noise, soft targets or GPU, and these are what make a
network do well on a few examples of each class.
"""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from threading import Event

import numpy as np
from numpy.typing import NDArray

from gpurqa._core.arrays import Array, namespace, to_host
from gpurqa._core.threads import one_thread, usable_threads
from gpurqa.classify.contract import Arrays, FitOptions, TrainingSet, to_device
from gpurqa.classify.models import transform
from gpurqa.classify.models.numerics import in_blocks, softmax
from gpurqa.classify.models.rows import LazyRows, Matrix
from gpurqa.classify.models.shrunk_lda import Scatter

MEMBERS = 2
EPOCHS = 30
MIN_STEPS, MAX_STEPS = 500, 8000
MIN_BATCH, MAX_BATCH = 64, 256
"""Steps and batches grow with the rows between these bounds, which also bound the time."""
SIZES = (1000, 30_000, 1_000_000)
"""The next three settings are given for these numbers of rows, and interpolated on a log scale."""
WIDTH = (160, 384, 384)
INPUT_NOISE = (1.0, 0.55, 0.25)
SHRINKAGE = (0.8, 0.25, 0.1)
EMPHASIS = 0.5
"""SHRINKAGE and EMPHASIS shape the networks' inputs: see `Scatter.metric`."""
NOISE_COLUMNS = (200, 351)
"""Beyond these bounds the noise's variance follows the number of columns, as their redundancy does."""
RARE_BOOST = 0.3
"""A class of n rows is drawn in proportion to n^(1 - RARE_BOOST). The priors are put right afterwards."""
LDA_WEIGHT = 0.03
LDA_ROWS = 1000
"""The LDA's scores are added with LDA_WEIGHT on a tiny set, half of it at LDA_ROWS rows, and so on down."""

HIDDEN_LAYERS = 2
LEARNING_RATE = 3e-3
WARM_UP = 0.05
"""The share of the steps over which the learning rate rises. It then falls to 0 along a cosine."""
WEIGHT_DECAY = 0.4
MOMENTUM, SQUARE_MOMENTUM = 0.9, 0.99
DROPOUT = 0.2
LABEL_SMOOTHING = 0.05
NOISE_POOL = 1 << 20
"""Noise and dropout masks are cut from pools of this many values, as drawing them afresh is slow."""

Layer = tuple[Array, Array]
"""Weights and biases."""


def _batches(y: NDArray[np.intp], shares: NDArray[np.floating], rng: np.random.Generator) -> NDArray[np.intp]:
    """Draw the rows of every step: classes by their shares, and a class's rows equally often."""
    batch = int(np.clip(len(y) // 64, MIN_BATCH, MAX_BATCH))
    steps = int(np.clip(EPOCHS * len(y) // batch, MIN_STEPS, MAX_STEPS))
    drawn = rng.choice(len(shares), size=steps * batch, p=shares)
    chosen = np.empty_like(drawn)
    for k in range(len(shares)):
        places = np.flatnonzero(drawn == k)
        chosen[places] = np.resize(rng.permutation(np.flatnonzero(y == k)), len(places))
    return chosen.reshape(steps, batch)


def _inputs(z: Matrix, metric: NDArray[np.float32]) -> Array:
    """Give the networks' inputs. Many are held in float16, whose rounding is far below INPUT_NOISE."""
    if isinstance(z, LazyRows):
        return in_blocks(lambda block: (block @ metric).astype(np.float16), z)
    return z @ metric


def fit(rows: TrainingSet, options: FitOptions) -> Arrays:
    """Train the networks side by side, each on one core, so that the number of cores changes nothing."""
    shares = rows.counts ** (1 - RARE_BOOST)
    shares = shares / shares.sum()
    width, noise, shrinkage = (
        float(np.interp(np.log(len(rows.y)), np.log(SIZES), values))
        for values in (WIDTH, INPUT_NOISE, SHRINKAGE)
    )
    noise *= float(len(rows.columns) / np.clip(len(rows.columns), *NOISE_COLUMNS)) ** 0.5
    stop = Event()
    with ThreadPoolExecutor(usable_threads()) as pool, one_thread():
        each = map if options.backend == "cuda" else pool.map  # another thread would not be on the chosen GPU
        scatter = Scatter(rows)
        scatter.allow_for_other_images(rows)
        metric = scatter.metric(shrinkage, EMPHASIS)
        weights, offsets = scatter.discriminant()
        x, y = to_device(_inputs(scatter.z, metric), options.backend), to_device(rows.y, options.backend)

        def train(rng: np.random.Generator) -> list[Layer]:
            layers = _train_network(
                x, y, _batches(rows.y, shares, rng), 16 * round(width / 16), noise, rng, stop
            )
            layers = [(to_host(matrix), to_host(biases)) for matrix, biases in layers]
            return [(metric @ layers[0][0], layers[0][1]), *layers[1:]]

        try:
            members = list(each(train, np.random.default_rng(options.seed).spawn(MEMBERS)))
        finally:
            stop.set()  # Ctrl-C does not wait for the threads to finish training

    blend = np.float32(LDA_WEIGHT * LDA_ROWS / (LDA_ROWS + len(rows.y)))
    arrays = scatter.transform | {
        "linear": blend * weights,
        "offsets": (blend * offsets + np.log(options.priors(rows) / shares)).astype(np.float32),
    }
    for depth, layers in enumerate(zip(*members, strict=True)):
        arrays[f"weights_{depth}"] = np.stack([matrix for matrix, _ in layers])
        arrays[f"biases_{depth}"] = np.stack([biases for _, biases in layers])
    return arrays


def scores(arrays: Arrays, x: Array) -> Array:
    """Add the networks' mean logits to the LDA's share."""
    z = transform.apply(arrays, x)
    total = z @ arrays["linear"] + arrays["offsets"]
    depths = range(sum(name.startswith("weights_") for name in arrays))
    members = len(arrays["weights_0"])
    for member in range(members):
        layers = [(arrays[f"weights_{d}"][member], arrays[f"biases_{d}"][member]) for d in depths]
        total += forward(layers, z) / members
    return total


def forward(layers: Sequence[Layer], x: Array) -> Array:
    """Give the logits."""
    for weights, biases in layers[:-1]:
        x = namespace(x).maximum(x @ weights + biases, 0)
    return x @ layers[-1][0] + layers[-1][1]


def gradients(layers: Sequence[Layer], x: Array, targets: Array, masks: Sequence[Array]) -> list[Layer]:
    """Give the gradient of the mean cross-entropy, with each hidden layer multiplied by its mask."""
    inputs, gates = [x], []
    for (weights, biases), mask in zip(layers[:-1], masks, strict=True):
        hidden = inputs[-1] @ weights
        hidden += biases
        gates.append(mask * (hidden > 0))
        hidden *= gates[-1]
        inputs.append(hidden)
    error = (softmax(forward(layers[-1:], inputs[-1])) - targets) / len(x)
    result: list[Layer] = []
    for depth in reversed(range(len(layers))):
        result.insert(0, (inputs[depth].T @ error, error.sum(axis=0)))
        if depth:
            error = error @ layers[depth][0].T
            error *= gates[depth - 1]
    return result


class _AdamW:
    """Adam with decoupled weight decay for one array, which it changes in place."""

    def __init__(self, values: Array) -> None:
        self.values = values
        self.mean, self.square = namespace(values).zeros((2, *values.shape), dtype=values.dtype)

    def step(self, gradient: Array, rate: float, count: int) -> None:
        # Both moments are kept as decaying sums, and `gradient` is reused as scratch space. The small
        # constants keep the sums of a dead unit from decaying into slow subnormal numbers.
        gradient += 1e-12
        self.mean *= MOMENTUM
        self.mean += gradient
        gradient *= gradient
        gradient += 1e-16
        self.square *= SQUARE_MOMENTUM
        self.square += gradient
        xp = namespace(gradient)
        update = xp.divide(self.mean, xp.sqrt(self.square, out=gradient), out=gradient)
        mean_terms = (1 - MOMENTUM**count) / (1 - MOMENTUM)
        square_terms = (1 - SQUARE_MOMENTUM**count) / (1 - SQUARE_MOMENTUM)
        update *= rate * math.sqrt(square_terms) / mean_terms
        if self.values.ndim == 2:
            self.values *= 1 - rate * WEIGHT_DECAY
        self.values -= update


def _train_network(
    x: Array,
    y: Array,
    batches: NDArray[np.intp],
    width: int,
    input_noise: float,
    rng: np.random.Generator,
    stop: Event,
) -> list[Layer]:
    """Train a network in float32, taking one step for each row of row numbers in `batches`.

    `input_noise` is the deviation of the noise added to the rows. All randomness is drawn on the host from
    `rng`. Training ends early once `stop` is set.
    """
    xp = namespace(x)
    steps, batch = batches.shape
    classes = int(y.max()) + 1
    sizes = (x.shape[1], *[width] * HIDDEN_LAYERS, classes)
    layers = [
        (xp.asarray(rng.normal(0, n**-0.5, (n, m)), dtype=np.float32), xp.zeros(m, dtype=np.float32))
        for n, m in pairwise(sizes)
    ]
    optimisers = [_AdamW(values) for layer in layers for values in layer]
    targets = (xp.eye(classes) * (1 - LABEL_SMOOTHING) + LABEL_SMOOTHING / classes).astype(np.float32)

    pool = NOISE_POOL + batch * max(sizes)
    noise = xp.asarray(rng.standard_normal(pool, dtype=np.float32) * input_noise)
    keep = xp.asarray((rng.random(pool, dtype=np.float32) >= DROPOUT) / np.float32(1 - DROPOUT))

    def cut(values: Array, size: int) -> Array:
        start = int(rng.integers(NOISE_POOL))
        return values[start : start + batch * size].reshape(batch, size)

    for step, chosen in enumerate(xp.asarray(batches), start=1):
        if stop.is_set():
            break
        noisy = x[chosen] + cut(noise, x.shape[1])
        found = gradients(layers, noisy, targets[y[chosen]], [cut(keep, size) for size in sizes[1:-1]])
        progress = step / (steps + 1)
        rate = LEARNING_RATE * min(1, progress / WARM_UP) * (1 + math.cos(math.pi * progress)) / 2
        for optimiser, gradient in zip(optimisers, (part for pair in found for part in pair), strict=True):
            optimiser.step(gradient, rate, step)
    return layers
