import numpy as np
import pytest

import gpurqa
from gpurqa.synthetic.cruise import LAYERS, draw_cell
from tests.pipeline.conftest import save

KINDS = list(LAYERS)[:3]


def kind_of(object_id):
    return KINDS[int(object_id.rpartition("/")[2][:-4]) % len(KINDS)]


@pytest.fixture(scope="session")
def features(tmp_path_factory):
    """A table of 300 unlabelled images of three kinds, from two stations at two depths."""
    root, rng = tmp_path_factory.mktemp("review"), np.random.default_rng(0)
    for number in range(300):
        path = root / "images" / f"st{number % 2}" / f"{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        save(path, draw_cell(kind_of(path.name), rng))
    samples = {"st0": {"depth_m": 5}, "st1": {"depth_m": 50}}
    gpurqa.extract_to(
        root / "images", root / "features.parquet", features="paper", samples=samples, pixel_size=2
    )
    return root / "features.parquet"


@pytest.fixture(scope="session")
def model(features):
    ids = gpurqa.open_table(features).to_pandas(["id"])["id"][::2]
    gpurqa.train(
        features,
        path := features.with_name("m.model"),
        labels=dict(zip(ids, map(kind_of, ids), strict=True)),
        model="shrunk-lda",
    )
    return path
