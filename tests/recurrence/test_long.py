"""Series that are too long, or whose plots have too many runs, for the dense oracle."""

import _thread
import math
import tracemalloc

import cv2
import numpy as np
import pytest

import gpurqa
from benchmarks.systems import SYSTEMS
from gpurqa.recurrence import cpu, formulas
from gpurqa.recurrence.measures import MEASURES
from gpurqa.recurrence.parameters import MAX_LENGTH, Parameters
from gpurqa.recurrence.tallies import Tallies

OPEN = {"circular": False, "zscore": False, "backend": "cpu"}


def test_the_logistic_map_with_its_twenty_million_runs():
    row = gpurqa.quantify(SYSTEMS["logistic map"].series(16_000), m=2, tau=1, eps=0.1, **OPEN).iloc[0]
    assert row["det"] == pytest.approx(0.79, abs=0.005)
    assert row["rr"] * 16_000**2 * (1 - row["lam"]) > 2**24
    assert row["eye_sum"] == round((1 - row["rr"]) * 15_999 * 15_998)


def test_a_large_disc_whose_series_is_rounding_noise():
    disc = cv2.circle(np.zeros((3504, 3504), np.uint8), (1752, 1752), 1750, 255, -1)
    [row] = gpurqa.extract([disc], features="rqa,esq", backend="cpu").to_dict("records")
    assert row["status"] == "ok"
    assert 0 < row["transitivity"] < 1 < row["eye_count"]


def test_lines_past_the_limit_of_a_kept_plot_in_little_memory(monkeypatch):
    """A sawtooth recurs on every 1,000th diagonal alone, so its measures are known."""
    monkeypatch.setattr(cpu, "usable_threads", lambda: 2)
    n, period = 70_000, 1000
    options = {"m": 1, "eps": 0.5, "measures": "lines,t1,t2", **OPEN}
    gpurqa.quantify([0], **options)  # loads the kernel
    tracemalloc.start()
    row = gpurqa.quantify(np.arange(n) % period, **options).iloc[0].to_dict()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300 * n
    repeats = n // period
    assert row == pytest.approx(
        {
            **{"rr": (repeats - 1) / (n - 1), "det": 1, "l_mean": n / 2, "l_max": n - period},
            **{"entr": math.log(repeats - 1), "lam": 0, "tt": 0, "v_max": 0},
            # A column's ones are a period apart, but for the hole at the main diagonal.
            "t1": period * (1 + 1 / repeats),
            "t2": pytest.approx(period * (1 + 1 / repeats), rel=1e-5),
        }
    )


def test_the_counts_of_the_longest_series_fit_their_64_bits():
    n = MAX_LENGTH
    tallies = Tallies.zeros(1, n + 1)
    tallies.degrees[0, :n] = n
    tallies.diagonals[0, 1:3] = tallies.gaps[0, 1:3] = n * n // 4, n * n // 8
    parameters, sizes = Parameters(lmin=1, theiler=0), np.array([n])
    sums = formulas.add_up(tallies, sizes, parameters)
    assert sums.min() >= 0
    row = dict(zip(MEASURES, formulas.measures(sums, sizes, parameters)[0], strict=True))
    entropy = math.log(3) - 2 / 3 * math.log(2)
    found = row["rr"], row["det"], row["entr"], row["rpde"]
    assert found == pytest.approx((1, 0.5, entropy, entropy / math.log(2)), rel=1e-13)


@pytest.mark.parametrize("threads", [1, 3])
def test_ctrl_c_stops_a_long_call_within_a_wave(threads, monkeypatch):
    monkeypatch.setattr(cpu, "usable_threads", lambda: threads)
    calls = []

    def interrupted(*arguments):
        calls.append(arguments[-1])
        if len(calls) == 20:
            _thread.interrupt_main()

    monkeypatch.setattr(cpu, "take_steps", interrupted)
    with pytest.raises(KeyboardInterrupt):
        gpurqa.quantify(np.zeros(1_000_000), measures="lines", backend="cpu")
    assert len(calls) < 50
    assert all(portion.bottom - portion.top <= 16_384 >= portion.right - portion.left for portion in calls)
