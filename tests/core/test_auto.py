"""How `auto` chooses, with a pretended GPU whose values and times the tests set."""

from types import SimpleNamespace

import numpy as np
import pytest

from gpurqa import GpurqaError
from gpurqa._core import backends, gpu, trials
from gpurqa._core.backends import Backends
from gpurqa._core.trials import Stage

LONG = 1000.0


class GpuFault(RuntimeError):
    pass


@pytest.fixture
def card(monkeypatch):
    """A GPU with ten times the speed of one core, beside four cores."""
    card = SimpleNamespace(name="first", seconds={"cpu": 1.0, "cuda": 0.1}, error=0.0, sizes=[])

    def example(size):
        card.sizes.append(size)
        return lambda backend: np.array([card.error if backend == "cuda" else 0.0])

    card.stage = Stage("adding", example, 6400)
    monkeypatch.setattr(gpu, "device_count", lambda: 1)
    monkeypatch.setattr(gpu, "unavailable", lambda: None)
    monkeypatch.setattr(gpu, "identity", lambda: card.name)
    monkeypatch.setattr(gpu, "is_cuda_error", lambda error: isinstance(error, GpuFault))
    monkeypatch.setattr(backends, "usable_threads", lambda: 4)
    monkeypatch.setattr(trials.timeit, "repeat", lambda work, **_: [card.seconds[work.args[0]]])
    return card


def chosen(card, seconds=LONG, name="auto"):
    return Backends(name).run(card.stage, lambda backend: backend, seconds)


def test_a_faster_gpu_gets_a_large_job_and_the_log_says_why(card, caplog):
    caplog.set_level("INFO", "gpurqa")
    assert chosen(card) == "cuda"
    assert (
        "cuda back end does the stage 'adding': in a trial the GPU had 2.5 times the speed of 4 cores"
        in caplog.text
    )


def test_a_small_job_has_no_trial(card):
    assert chosen(card, seconds=0.001) == "cpu"
    assert not card.sizes


def test_a_gpu_must_beat_all_the_cores_in_use(card, monkeypatch):
    card.seconds["cuda"] = 0.3
    assert chosen(card) == "cpu"
    monkeypatch.setattr(backends, "usable_threads", lambda: 1)
    assert chosen(card) == "cuda"
    monkeypatch.setattr(gpu, "share", gpu.Share(worker=0, workers=4))
    assert chosen(card) == "cpu"


def test_a_gpu_must_give_the_values_of_the_cpu(card, caplog):
    caplog.set_level("INFO", "gpurqa")
    card.error = 1e-300
    assert chosen(card) == "cpu"
    assert "values differed" in caplog.text


def test_a_far_slower_gpu_is_given_up_after_a_small_batch(card):
    card.seconds["cuda"] = 50.0
    assert chosen(card) == "cpu"
    assert card.sizes == [100]


def test_a_trial_is_remembered_for_its_card_and_version(card, monkeypatch):
    assert chosen(card) == "cuda"
    card.seconds["cuda"] = 2.0
    assert chosen(card) == "cuda"
    assert card.sizes == [100, 6400]
    card.name = "second"
    assert chosen(card) == "cpu"
    card.name = "first"
    monkeypatch.setattr(trials, "MADE_BY", "a later release")
    assert chosen(card) == "cpu"


def test_a_cache_that_cannot_be_written_costs_only_another_trial(card, tmp_path, monkeypatch):
    (tmp_path / "a file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "a file"))
    assert [chosen(card), chosen(card)] == ["cuda", "cuda"]
    assert len(card.sizes) == 4


def test_a_named_back_end_is_obeyed_without_a_trial(card):
    card.seconds["cuda"] = 50.0
    assert chosen(card, 0.0, "cuda") == "cuda"
    assert chosen(card, LONG, "numpy") == "numpy"
    assert not card.sizes


def test_when_the_gpu_fails_auto_goes_on_and_cuda_stops(card):
    tried = []

    def work(backend):
        tried.append(backend)
        if backend == "cuda":
            raise GpuFault("out of memory")
        return backend

    auto = Backends()
    assert [auto.run(card.stage, work, LONG) for _ in range(2)] == ["cpu", "cpu"]
    assert tried == ["cuda", "cpu", "cpu"]
    with pytest.raises(GpurqaError, match=r"the GPU of .* failed \(GpuFault: out of memory\)"):
        Backends("cuda").run(card.stage, work)
