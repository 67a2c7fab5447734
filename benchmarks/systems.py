"""Long open series of the systems on which recurrence software is usually timed."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.integrate import odeint

TRANSIENT = 1000
"""Samples that are dropped while the system settles on its attractor."""


def roessler(length: int) -> np.ndarray:
    """The series of github.com/pucicu/RP_Speed_Test, with about 120 samples a turn."""
    return _flow(lambda x, y, z: (-y - z, x + 0.25 * y, 0.25 + (x - 4) * z), 0.05, length)


def lorenz(length: int) -> np.ndarray:
    """The classic parameters, with about 75 samples a turn."""
    return _flow(lambda x, y, z: (10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z), 0.01, length)


def logistic(length: int) -> np.ndarray:
    return _map(lambda x, _: 4 * x * (1 - x), length)


def henon(length: int) -> np.ndarray:
    return _map(lambda x, before: 1 - 1.4 * x * x + 0.3 * before, length)


def _flow(slope: Callable[..., tuple[float, ...]], step: float, length: int) -> np.ndarray:
    states = odeint(lambda state, _: slope(*state.tolist()), (1, 1, 1), step * np.arange(TRANSIENT + length))
    return states[TRANSIENT:, 0].copy()


def _map(following: Callable[[float, float], float], length: int) -> np.ndarray:
    values = [0.1, 0.3]
    while len(values) < TRANSIENT + length:
        values.append(following(values[-1], values[-2]))
    return np.array(values[TRANSIENT:])


class System(NamedTuple):
    """A series of any length, and a usual embedding and threshold for it, in its own units."""

    series: Callable[[int], np.ndarray]
    m: int
    tau: int
    eps: float

    @property
    def options(self) -> dict[str, object]:
        """The arguments of `quantify`."""
        return {"m": self.m, "tau": self.tau, "eps": self.eps, "circular": False, "zscore": False}


SYSTEMS = {
    "Rössler": System(roessler, 3, 6, 1.2),
    "Lorenz": System(lorenz, 3, 15, 4.0),
    "logistic map": System(logistic, 2, 1, 0.1),
    "Hénon map": System(henon, 2, 1, 0.2),
}
