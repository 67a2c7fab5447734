"""The set `deep` with its real weights."""

import subprocess
import sys
import zipfile

import cv2
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpurqa
from gpurqa._core import backends
from gpurqa._core.threads import one_thread
from gpurqa.features import catalogue, deep, portraits
from gpurqa.outline import find_shape
from gpurqa.recurrence import Parameters
from gpurqa.review.session import Session
from tests.deep.test_without_network import DEEP, comet

pytestmark = [pytest.mark.deep, pytest.mark.usefixtures("real_weights")]


def measure(images, backend="cpu"):
    shapes = [find_shape(np.ascontiguousarray(image)) for image in images]
    return catalogue.measure(shapes, ["deep"], Parameters(), backends.Backends(backend)).values


def varied():
    """Grey and in colour, from a speck to an object that must be reduced."""
    images = [comet(), comet((10, 20, 40), (210, 120, 40))]
    speck = np.pad(np.full((1, 1), 255, np.uint8), 5)
    hair = np.pad(np.full((1, 3000), 255, np.uint8), 5)
    return [
        speck,
        hair,
        *(cv2.resize(image, None, fx=zoom, fy=zoom) for image in images for zoom in (0.3, 1, 7)),
    ]


def run(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "gpurqa", *map(str, arguments)], capture_output=True, text=True
    )


def test_the_columns_are_timms_own_stages_of_the_portrait(weights):
    import timm
    import torch

    from gpurqa.features.deep import network

    cutouts = [portraits.cutout_of(find_shape(image)) for image in varied()]
    pictures = network.portraits(cutouts, torch.device("cpu"))[: len(cutouts)]
    reference = timm.create_model("convnext_atto", checkpoint_path=weights.path).eval()
    mean, spread = (torch.tensor(reference.pretrained_cfg[name])[:, None, None] for name in ("mean", "std"))
    with torch.no_grad():
        stages = reference.forward_intermediates((pictures - mean) / spread, [1, 2], intermediates_only=True)
    assert_allclose(measure(varied()), torch.cat([each.mean((2, 3)) for each in stages], 1), atol=2e-3)


def test_a_portrait_holds_the_whole_object_with_its_tail_to_the_right():
    import torch

    from gpurqa.features.deep import network

    cutouts = [portraits.cutout_of(find_shape(np.rot90(image).copy())) for image in varied()[2:]]
    for picture in network.portraits(cutouts, torch.device("cpu"))[: len(cutouts)].mean(1).numpy():
        columns = np.flatnonzero(picture.max(axis=0) > 0.25)
        assert 0 < columns[0] < 20 and 140 < columns[-1] < 159
        assert picture[[0, -1]].max() < 0.25
        assert picture[:, :80].sum() > 2 * picture[:, 80:].sum()


def test_values_depend_on_neither_the_batch_nor_the_threads():
    together = measure(varied() * 3)[: len(varied())]
    assert np.isfinite(together).all()
    with one_thread():
        assert_array_equal([measure([image])[0] for image in varied()], together)


@pytest.mark.parametrize("move", [np.rot90, np.fliplr, np.flipud])
def test_a_turn_or_a_mirror_changes_nothing(move):
    images = varied()[2:]
    assert_allclose(measure(map(move, images)), measure(images), atol=0.02)


def test_a_scale_bar_and_a_footer_are_not_seen():
    marked = np.pad(comet(255), ((0, 31), (0, 0)), constant_values=255)
    cv2.putText(marked, "1 mm", (8, 134), cv2.FONT_HERSHEY_PLAIN, 0.9, 0)
    marked[140:142, 8:70] = 0
    assert_array_equal(measure([marked]), measure([comet(255)]))


def test_half_precision_stays_within_the_gpus_tolerance(monkeypatch):
    import torch

    from gpurqa.features.deep import network

    single = measure(varied())
    monkeypatch.setitem(network.PRECISIONS, "cpu", torch.float16)
    errors = np.abs(measure(varied()) - single)
    assert 0 < errors.max() < deep.GPU_TOLERANCE and errors.mean() < 0.002


def test_every_back_end_agrees(backend):
    assert_allclose(measure(varied() * 5, backend), measure(varied() * 5), atol=deep.GPU_TOLERANCE)


def test_a_pytorch_without_a_gpu_stops_cuda_and_not_auto(monkeypatch):
    import torch

    expected = measure([comet()])
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(backends.gpu, "unavailable", lambda: None)
    # A trial is remembered for the machine, and may have been made with another build of PyTorch.
    monkeypatch.setattr(backends, "choose_by_trial", lambda _: backends.Choice("cuda"))
    monkeypatch.setattr(backends, "GPU_START_SECONDS", 0)
    monkeypatch.setattr(backends, "GPU_CALL_SECONDS", 0)
    assert_array_equal(measure([comet()], "auto"), expected)
    with pytest.raises(gpurqa.GpurqaError, match="install its build for CUDA"):
        measure([comet()], "cuda")


def test_the_callers_random_numbers_and_threads_are_left_alone():
    import torch

    from gpurqa.features.deep import network

    network._network.cache_clear()
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    with one_thread():
        measure([comet()])
    assert torch.equal(torch.get_rng_state(), state) and torch.get_num_threads() == threads


def test_from_images_to_an_archive_on_the_command_line(shapes, weights, tmp_path):
    table, model, classes = (tmp_path / name for name in ("table.csv", "model", "classes.parquet"))
    for command in (
        ("extract", shapes, "--features", "default,deep", "--workers", 2, "-o", table),
        ("train", table, "-o", model),
        ("predict", model, shapes, "-o", classes),
        ("export", table, "-o", tmp_path / "archive.zip"),
    ):
        finished = run(*command)
        assert finished.returncode == 0, finished.stderr
    assert gpurqa.load_model(model).columns[-len(DEEP) :] == tuple(DEEP)
    assert pd.read_csv(table)["settings"].str.contains(weights.digest).all()
    from_images, from_table = pd.read_parquet(classes), gpurqa.predict(model, table)
    assert (from_images["predicted"] == from_images["label"]).all()
    assert_allclose(from_images["confidence"], from_table["confidence"], atol=1e-4)
    assert weights.digest in run("status", classes).stdout


def test_predictions_from_images_are_reviewed_with_their_model(shapes, tmp_path):
    model = gpurqa.train(shapes, features="paper,deep", model="shrunk-lda")
    table = gpurqa.predict_to(model, shapes, tmp_path / "classes.parquet").table
    with Session(table, tmp_path / "labels.csv", model, None, False) as session:
        session.prepare()
        assert session.status()["fault"] is None


def test_other_weights_are_refused_by_a_model_and_by_a_table_that_is_resumed(
    shapes, weights, tmp_path, monkeypatch
):
    import safetensors.torch

    table = gpurqa.extract(shapes, features="deep", output=tmp_path / "table.parquet")
    model = gpurqa.train(table, model="shrunk-lda")
    changed = safetensors.torch.load(weights.content)
    changed["stem.0.bias"] += 0.1
    safetensors.torch.save_file(changed, tmp_path / "model.safetensors")
    monkeypatch.setenv("GPURQA_WEIGHTS", str(tmp_path))
    with pytest.raises(gpurqa.GpurqaError, match=f"the weights whose hash is {weights.digest}"):
        gpurqa.predict(model, shapes)
    with pytest.raises(gpurqa.GpurqaError, match=f"the weights whose hash is {weights.digest}"):
        gpurqa.train([table, shapes])
    with pytest.raises(gpurqa.GpurqaError, match=f"was made with weights='{weights.digest}'"):
        gpurqa.extract(shapes, features="deep", output=tmp_path / "table.parquet")
    assert not gpurqa.extract(shapes, features="deep")[DEEP].equals(table[DEEP])


@pytest.mark.parametrize("kept", [0, 100, 5_000_000])
def test_damaged_weights_stop_the_run(shapes, weights, tmp_path, monkeypatch, kept):
    (tmp_path / "model.safetensors").write_bytes(weights.content[:kept])
    monkeypatch.setenv("GPURQA_WEIGHTS", str(tmp_path))
    with pytest.raises(gpurqa.GpurqaError, match="is damaged, or is not the weights"):
        gpurqa.extract(shapes, features="deep")


def test_with_no_network_the_message_says_what_to_fetch(shapes, tmp_path, monkeypatch):
    monkeypatch.delenv("GPURQA_WEIGHTS")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    finished = run("extract", shapes, "--features", "deep", "-o", tmp_path / "table.parquet")
    assert finished.returncode and "model.safetensors elsewhere" in " ".join(finished.stderr.split())


def test_real_pollen_is_told_apart_by_the_network_alone(data, tmp_path):
    with zipfile.ZipFile(data / "pollen.zip") as archive:
        archive.extractall(tmp_path, archive.namelist()[::3])
    assert gpurqa.evaluate(tmp_path, features="deep", model="shrunk-lda").accuracy > 0.85
