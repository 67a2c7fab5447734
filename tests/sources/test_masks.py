import pickle

import numpy as np
import pytest

from gpurqa._core.errors import GpurqaError, Status, Unmeasurable
from gpurqa.sources.listing import Listing
from gpurqa.sources.masks import Masks
from tests.sources.making import NEW_BIN, flat, write, zipped


def value(masks, item_id):
    try:
        return pickle.loads(pickle.dumps(masks)).load(item_id)[0, 0]
    except Unmeasurable as fault:
        return fault.status


def test_masks_mirror_paths_whatever_the_extension(source):
    files = {"a/1.png": flat(1), "b/1.TIF": flat(2, "TIFF"), "a/1.5.png": flat(3), "a/2.jpg.png": flat(4)}
    masks = Masks(source(files | {"a/bad.png": b"x", "b/2.png": flat(), "b/2.bmp": flat()}))
    found = [value(masks, source.prefix + name) for name in ("a/1.jpg", "b/1.jpg", "a/1.5.jpg", "a/2.jpg")]
    assert found == [1, 2, 3, 4]
    for name in ("c/1.jpg", "a/3.jpg", "a/bad.jpg", "b/2.jpg"):
        assert value(masks, source.prefix + name) is Status.BAD_MASK


def test_wrapping_folders(tmp_path):
    write(
        tmp_path,
        {
            "m.zip": zipped({"masks/a/1.png": flat(1)}),
            "m/a/1.png": flat(2),
            "s.zip": zipped({"st1/a/1.png": flat(3)}),
        },
    )
    assert [value(Masks(tmp_path / "m.zip"), name) for name in ("a/1.jpg", "images/a/1.jpg")] == [1, 1]
    assert value(Masks(tmp_path / "m"), "images/a/1.jpg") == 2
    assert value(Masks(tmp_path / "s.zip"), "st2/a/1.jpg") is Status.BAD_MASK


def test_masks_named_by_native_ids(tmp_path):
    blobs = f"2024/{NEW_BIN}_blobs_v4.zip"
    files = {
        blobs: zipped({f"{NEW_BIN}_00002.png": flat(1)}),
        "e/net.1_7.png": flat(2),
        "e/x.png": flat(),
        "x.png": flat(),
    }
    masks = Masks(write(tmp_path, files))
    assert value(masks, f"{NEW_BIN}_00002") == value(Masks(tmp_path / blobs), f"{NEW_BIN}_00002") == 1
    assert value(masks, "net.1_7") == 2
    assert value(masks, f"{NEW_BIN}_00003") is value(masks, "x") is Status.BAD_MASK


def test_one_file_serves_one_image_only(tmp_path):
    write(tmp_path, {"mask.png": flat(9), "d/1.png": flat(), "d/2.png": flat()})
    masks = Masks(tmp_path / "mask.png")
    assert value(masks, "1.png") == 9
    with pytest.raises(GpurqaError, match="several images"):
        masks.fingerprint(next(iter(Listing(tmp_path / "d"))))
    with pytest.raises(GpurqaError, match="absent"):
        Masks(tmp_path / "absent")


def test_arrays():
    arrays = [np.zeros((2, 2), bool), np.ones((2, 2), bool)]
    assert [value(Masks(arrays), name) for name in "012"] == [False, True, Status.BAD_MASK]
    [shard] = Listing(arrays)
    assert (
        Masks(arrays).fingerprint(shard)
        == Masks(arrays).fingerprint(shard)
        != Masks(arrays[::-1]).fingerprint(shard)
    )


def test_the_fingerprint_follows_the_units_own_masks(tmp_path):
    [shard] = Listing(write(tmp_path / "d", {"1.png": flat(), "2.png": flat()}))

    def after(files):
        return Masks(write(tmp_path / "m", files)).fingerprint(shard)

    first = after({"1.png": flat()})
    assert after({"other.png": flat()}) == first
    assert len({first, after({"2.png": flat()}), after({"2.png": flat(1, "BMP")})}) == 3
