"""`quantify` beside AccRQA, on one core in one run: `python -m benchmarks.series [PART...]`.

Without parts it runs `outlines` and `long`, in under three minutes. The others are `noise`, `varied`, and
`cores`, which needs no AccRQA. Results are checked before they are timed.
"""

import platform
import sys
import time
import tracemalloc
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

import gpurqa
from benchmarks import common
from benchmarks.common import best_time, print_heading, print_row
from benchmarks.systems import SYSTEMS, System
from gpurqa._core.threads import one_thread, usable_cores

BATCHES = {150: 4000, 500: 1000, 1500: 120, 4000: 24}
PEER_SHARE = 4
"""AccRQA, and a call for each series, are timed on one in so many."""
ROUNDS = 5
LONG = {"Rössler": (10_000, 30_000, 100_000), "Lorenz": (10_000, 30_000, 100_000)}
LONG |= {"logistic map": (20_000,), "Hénon map": (20_000,)}
LONG_COLUMNS = ("Series", "N", "m, tau, eps", "`rr`", "gpurqa (s)", "AccRQA (s)", "Ratio")

on_cpu = partial(gpurqa.quantify, backend="cpu")


def check_against_peer(series: list[np.ndarray], theirs: list[dict[str, float]], **options: object) -> None:
    """AccRQA counts the main diagonal, but for `l_max`."""
    expected = pd.DataFrame(theirs).drop(columns="l_max")
    found = on_cpu(series, measures=list(expected), theiler=0, **options)
    np.testing.assert_allclose(found, expected, rtol=1e-4)


def time_batches(title: str, make: Callable[[int, int], list[np.ndarray]]) -> None:
    from benchmarks.peers import accrqa_measures

    times = ("gpurqa, 17 measures (µs)", "AccRQA, 8 (µs)", "Ratio", "Ratio with a call for each")
    print_heading(title, "Mean N", "Batch", *times)
    for n, count in BATCHES.items():
        series = make(n, count)
        some = series[::PEER_SHARE]
        pd.testing.assert_frame_equal(
            on_cpu(some[:2]), gpurqa.quantify(some[:2], backend="numpy"), check_exact=True
        )
        check_against_peer(some[:2], list(map(accrqa_measures, some[:2])))
        calls = (
            (partial(on_cpu, series), series),
            (lambda some=some: list(map(accrqa_measures, some)), some),
            (lambda some=some: list(map(gpurqa.quantify, some)), some),
        )
        # They take turns, so that a busy spell on the machine does not fall on only one.
        rounds = [[best_time(call, 1) / len(given) for call, given in calls] for _ in range(ROUNDS)]
        own, peer, single = 1e6 * np.min(rounds, axis=0)
        length = np.mean([len(one) for one in series])
        ratios = f"{peer / own:.1f}×", f"{peer / single:.1f}×"
        print_row(f"{length:,.0f}", len(series), f"{own:,.1f}", f"{peer:,.0f}", *ratios)


def outlines() -> None:
    time_batches("Real outlines" if common.data_folder() else "Generated outlines", common.outlines_near)


def noise() -> None:
    time_batches("White noise", lambda n, count: list(np.random.default_rng(n).normal(size=(count // 4, n))))


def time_long(name: str, system: System, length: int) -> None:
    """AccRQA's one call gives both its time and the values to check."""
    from benchmarks.peers import accrqa_lines

    series = system.series(length)
    start = time.perf_counter()
    theirs = accrqa_lines(series, system.m, system.tau, system.eps)
    peer = time.perf_counter() - start
    check_against_peer([series], [theirs], **system.options)
    own = best_time(partial(on_cpu, series, measures="lines", **system.options))
    settings = f"{system.m}, {system.tau}, {system.eps:g}"
    times = f"{own:.3f}", f"{peer:.2f}", f"{peer / own:.1f}×"
    print_row(name, f"{length:,}", settings, f"{theirs['rr']:.3f}", *times)


def long() -> None:
    print_heading("The 8 line measures of long series", *LONG_COLUMNS)
    for name, lengths in LONG.items():
        for length in lengths:
            time_long(name, SYSTEMS[name], length)


def varied() -> None:
    """Series and settings that the engine was not tuned to."""
    roessler, lorenz, rng = SYSTEMS["Rössler"], SYSTEMS["Lorenz"], np.random.default_rng(0)
    systems = {
        "Rössler, a low threshold": roessler._replace(eps=0.2),
        "Rössler, a high threshold": roessler._replace(eps=6.0),
        "Rössler, m = 10": roessler._replace(m=10, eps=3.0),
        "Rössler with noise": roessler._replace(series=lambda n: roessler.series(n) + rng.normal(0, 0.4, n)),
        "Lorenz, every 5th sample": lorenz._replace(series=lambda n: lorenz.series(5 * n)[::5].copy(), tau=3),
        "a random walk": System(lambda n: rng.normal(size=n).cumsum(), 3, 2, 8.0),
        "white noise": System(lambda n: rng.normal(size=n), 1, 1, 1.0),
        "counts": System(lambda n: rng.poisson(3, n).astype(float), 2, 1, 1.5),
    }
    print_heading("The 8 line measures of other series", *LONG_COLUMNS)
    for name, system in systems.items():
        time_long(name, system, 12_345)


def cores() -> None:
    columns = "Series", "N", "Measures", "One core (s)", f"{usable_cores()} cores (s)", "Peak MiB"
    print_heading("One series on all cores", *columns)
    jobs = [("Rössler", 30_000, None), ("logistic map", 16_000, None), ("Rössler", 100_000, "lines")]
    for name, length, measures in [*jobs, ("Rössler", 1_000_000, "lines")]:
        system = SYSTEMS[name]
        call = partial(on_cpu, measures=measures, **system.options)
        series, tables = system.series(length), []
        call(series[:100])
        seconds = partial(best_time, lambda: tables.append(call(series)), 1)  # noqa: B023
        tracemalloc.start()
        together, peak = seconds(), tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        with one_thread():
            alone = f"{seconds():.2f}" if length < 1_000_000 else ""
        pd.testing.assert_frame_equal(tables[0], tables[-1], check_exact=True)
        print_row(name, f"{length:,}", measures or "all", alone, f"{together:.2f}", f"{peak / 2**20:.0f}")


def main() -> None:
    parts = {part.__name__: part for part in (cores, outlines, long, noise, varied)}
    chosen = sys.argv[1:] or ["outlines", "long"]
    if unknown := set(chosen) - set(parts):
        sys.exit(f"{', '.join(unknown)} is unknown; choose from {', '.join(parts)}")
    print(f"gpurqa {gpurqa.__version__}, Python {platform.python_version()}, {platform.machine()}")
    for name in (name for name in parts if name in chosen):
        if name != "cores":
            common.use_one_core()
        parts[name]()


if __name__ == "__main__":
    main()
