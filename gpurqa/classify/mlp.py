"""The default model: a few small neural networks on transformed features, averaged with a shrunk LDA."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
from numpy.typing import NDArray

from gpurqa._core.arrays import Array, to_host
from gpurqa._core.backends import usable_cores
from gpurqa.classify import network, transform
from gpurqa.classify.contract import Arrays, Fitting, Rows
from gpurqa.classify.scatter import Scatter

MEMBERS = 2
EPOCHS = 30
LEAST_STEPS, MOST_STEPS = 500, 8000
LEAST_BATCH, MOST_BATCH = 64, 256
"""Steps and batches grow with the rows between these bounds, which also bound the time."""
SIZES = (1000, 30_000, 1_000_000)
"""The next three settings are given for these numbers of rows, and interpolated on a log scale."""
WIDTH = (160, 384, 384)
INPUT_NOISE = (1.0, 0.55, 0.25)
SHRINKAGE = (0.8, 0.25, 0.1)
EMPHASIS = 0.5
"""SHRINKAGE and EMPHASIS shape the networks' inputs: see `Scatter.metric`."""
NOISE_COLUMNS = 200
"""With fewer columns than this there is less redundancy, and the noise's variance falls in proportion."""
RARE_BOOST = 0.3
"""A class of n rows is drawn in proportion to n^(1 - RARE_BOOST). The priors are put right afterwards."""
LDA_WEIGHT = 0.03
LDA_ROWS = 1000
"""The LDA's scores are added with LDA_WEIGHT on a tiny set, half of it at LDA_ROWS rows, and so on down."""


def _batches(y: NDArray[np.intp], shares: NDArray[np.floating], rng: np.random.Generator) -> NDArray[np.intp]:
    """Draw the rows of every step: classes by their shares, and a class's rows equally often."""
    batch = int(np.clip(len(y) // 64, LEAST_BATCH, MOST_BATCH))
    steps = int(np.clip(EPOCHS * len(y) // batch, LEAST_STEPS, MOST_STEPS))
    drawn = rng.choice(len(shares), size=steps * batch, p=shares)
    chosen = np.empty_like(drawn)
    for k in range(len(shares)):
        places = np.flatnonzero(drawn == k)
        chosen[places] = np.resize(rng.permutation(np.flatnonzero(y == k)), len(places))
    return chosen.reshape(steps, batch)


def fit(rows: Rows, how: Fitting) -> Arrays:
    """Train the networks side by side, each on one core, so that the number of cores changes nothing."""
    from threadpoolctl import threadpool_limits

    shares = rows.counts ** (1 - RARE_BOOST)
    shares = shares / shares.sum()
    width, noise, shrinkage = (
        float(np.interp(np.log(len(rows.y)), np.log(SIZES), values))
        for values in (WIDTH, INPUT_NOISE, SHRINKAGE)
    )
    noise *= min(1, len(rows.columns) / NOISE_COLUMNS) ** 0.5
    stop = Event()
    with threadpool_limits(1), ThreadPoolExecutor(usable_cores()) as pool:
        each = map if how.backend == "cuda" else pool.map  # another thread would not be on the chosen GPU
        scatter = Scatter(rows)
        metric = scatter.metric(shrinkage, EMPHASIS)
        weights, offsets = scatter.discriminant()
        x, y = how.to_device(scatter.z @ metric), how.to_device(rows.y)

        def train(rng: np.random.Generator) -> list[network.Layer]:
            layers = network.train(
                x, y, _batches(rows.y, shares, rng), 16 * round(width / 16), noise, rng, stop
            )
            layers = [(to_host(matrix), to_host(biases)) for matrix, biases in layers]
            return [(metric @ layers[0][0], layers[0][1]), *layers[1:]]

        try:
            members = list(each(train, np.random.default_rng(how.seed).spawn(MEMBERS)))
        finally:
            stop.set()  # Ctrl-C does not wait for the threads to finish training

    blend = np.float32(LDA_WEIGHT * LDA_ROWS / (LDA_ROWS + len(rows.y)))
    arrays = scatter.transform | {
        "linear": blend * weights,
        "offsets": (blend * offsets + np.log(how.priors(rows) / shares)).astype(np.float32),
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
        total += network.forward(layers, z) / members
    return total
