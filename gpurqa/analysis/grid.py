"""The settings that a sweep tries."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice, product
from typing import TypeAlias

from gpurqa._core.errors import GpurqaError
from gpurqa.recurrence import Parameters

Values: TypeAlias = str | float | Iterable[float]
"""A number, several, or text such as "0.5,1,2" or "2-10"."""

M, TAU, EPS = "2,4,6,8,10", "1,2,4,6,10", "0.5,1,2,3"
MAX_SETTINGS = 10_000


@dataclass(frozen=True)
class Grid:
    """Every combination of some values of m, tau and a threshold."""

    axes: dict[str, list[float]]
    """The values of `m`, of `tau`, and of either `eps` or `rate`, each in rising order."""
    settings: list[Parameters]
    """With the threshold changing fastest."""

    @property
    def threshold(self) -> str:
        """Either "eps" or "rate"."""
        return list(self.axes)[-1]


def make_grid(m: Values, tau: Values, eps: Values | None, rate: Values | None, rest: Parameters) -> Grid:
    """Check the values, and combine them with the parameters that do not vary."""
    if eps is not None and rate is not None:
        raise GpurqaError(f"eps={eps!r} and rate={rate!r} exclude each other; give one")
    given = {"m": m, "tau": tau} | ({"eps": EPS if eps is None else eps} if rate is None else {"rate": rate})
    axes = {}
    for name, values in given.items():
        checked = (rest.with_values({name: value}) for value in _listed(name, values))
        axes[name] = sorted({getattr(each, name) for each in checked})
    points = list(islice(product(*axes.values()), MAX_SETTINGS + 1))
    if len(points) > MAX_SETTINGS:
        sizes = " × ".join(f"{len(values):,}" for values in axes.values())
        raise GpurqaError(f"a grid of {sizes} settings is past the limit of {MAX_SETTINGS:,}")
    return Grid(axes, [rest.with_values(dict(zip(axes, point, strict=True))) for point in points])


def _listed(name: str, values: Values) -> list[float]:
    if isinstance(values, str):
        words = re.sub(r"\s*(?:-|–|\.\.)\s*", "-", values).replace(",", " ").split()
        values = (value for word in words for value in _numbers(name, word))
    listed = list(islice(values, MAX_SETTINGS + 1)) if isinstance(values, Iterable) else [values]
    if not 1 <= len(listed) <= MAX_SETTINGS:
        raise GpurqaError(f"{name} must have from 1 to {MAX_SETTINGS:,} values")
    return listed


def _numbers(name: str, word: str) -> Iterable[float]:
    if (ends := re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", word)) and int(ends[1]) <= int(ends[2] or ends[1]):
        return range(int(ends[1]), int(ends[2] or ends[1]) + 1)
    try:
        return [float(word)]
    except ValueError:
        raise GpurqaError(
            f"{name} has {word!r}; give numbers with commas, or a rising range of whole numbers such as 2-10"
        ) from None
