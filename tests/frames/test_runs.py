"""Whole frames through extract, predict, inspect and export."""

import shutil
import zipfile

import cv2
import numpy as np
import pandas as pd
import pytest
import tifffile
from pandas.testing import assert_frame_equal

import gpurqa
from gpurqa._core.errors import GpurqaError, Status
from gpurqa.detection import FrameFinder, SearchedFrame
from gpurqa.pipeline import ObjectReader
from gpurqa.pipeline.measure import STRIKES, Journal
from gpurqa.sources import Image, Listing, fail, frame_files, frames, tiff
from gpurqa.table import IN_FRAME, open_table
from tests.frames.scenes import DIRT, assert_found, drifting, photographed, with_discs, write_frames

FRAMES, CENTRES = drifting(8, empty=(2, 7))
OBJECTS = 18


def extract(source, **options):
    return gpurqa.extract(source, frames=True, features="paper", **{"workers": 1} | options)


def centres_by_frame(table):
    return [own[["x", "y"]].to_numpy() for _, own in table.groupby("frame", sort=False)]


def write_video(path, images, codec):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*codec), 25, images[0].shape[::-1])
    for image in images:
        writer.write(cv2.cvtColor(image, cv2.COLOR_GRAY2BGR))
    writer.release()
    return path


def as_source(kind, folder):
    if kind == "arrays":
        return FRAMES
    if kind == "stack":
        tifffile.imwrite(folder / "tow.tif", np.stack(FRAMES), photometric="minisblack")
        return folder / "tow.tif"
    if kind == "deep stack":
        tifffile.imwrite(folder / "tow.tif", np.stack(FRAMES) * np.uint16(16), photometric="minisblack")
        return folder / "tow.tif"
    if kind.endswith("video"):
        video = write_video(folder / "tow.avi", FRAMES, "MJPG")
        return video if kind == "video" else shutil.make_archive(folder / "tow", "zip", folder, "tow.avi")
    images = write_frames(folder / "tow", FRAMES)
    if kind == "files":
        cv2.imwrite(str(images / "003 unnamed.png"), FRAMES[0][::-1])
        return sorted(images.glob("???.png"))
    return shutil.make_archive(images, "zip", images) if kind == "zip" else images


@pytest.fixture(scope="module")
def model(shapes_table):
    return gpurqa.train(shapes_table, model="lda")


@pytest.mark.parametrize(
    "kind", ["folder", "files", "zip", "stack", "deep stack", "video", "zipped video", "arrays"]
)
def test_every_kind_of_sequence_gives_what_moves_and_its_pixels_again(tmp_path, kind):
    source = as_source(kind, tmp_path)
    table = extract(source, frame_volume=50)
    assert (table["status"] == "ok").all()
    assert table["label"].isna().all()
    assert table["id"].is_unique
    for found, centres in zip(centres_by_frame(table), filter(None, CENTRES), strict=True):
        assert_found(found, centres)
    [sample] = open_table(table).samples
    assert (sample.volume_ml, sample.objects) == (400, OBJECTS)
    with ObjectReader(source if kind == "arrays" else None) as reader:
        for row in table.iloc[::-4].itertuples():
            assert reader.read(row.source, row.id, row.locator, row.pixel_hash).pixels[0, 0] == 255


def test_still_objects_stay_if_asked_and_in_copies_of_one_frame():
    assert len(extract(FRAMES, keep_still=True)) == OBJECTS + len(FRAMES)
    assert_found(centres_by_frame(extract([FRAMES[0]] * 5))[-1], [*CENTRES[0], DIRT])


def test_a_row_has_its_box_its_size_and_whether_the_edge_cuts_it():
    table = extract(photographed(with_discs([(100, 50), (2, 120)], radius=12)), pixel_size=10)
    whole, cut = table.itertuples()
    assert (whole.touches_border, cut.touches_border) == (False, True)
    box = whole.box_left, whole.box_top, whole.box_width, whole.box_height
    assert box == pytest.approx((87, 37, 27, 27), abs=2)
    assert whole.esd_um == pytest.approx(250, rel=0.05)
    assert not set(IN_FRAME.names) & set(open_table(table).feature_columns)


def test_the_least_size_changes_no_id():
    frame = photographed(np.minimum(with_discs([(50, 50)], 5), with_discs([(200, 150)], 12)))
    assert extract(frame)["id"].tolist() == ["0_0001", "0_0002"]
    assert extract(frame, min_size=20)["id"].tolist() == ["0_0002"]


def test_empty_frames_keep_their_water_and_damaged_ones_do_not(tmp_path, model):
    write_frames(tmp_path / "cruise" / "full", FRAMES)
    write_frames(tmp_path / "cruise" / "empty", [photographed(with_discs([]), seed) for seed in range(3)])
    (tmp_path / "cruise" / "full" / "004b.png").write_bytes(b"\x89PNG and no more")
    table = gpurqa.predict(model, tmp_path / "cruise", frames=True, frame_volume=250, workers=1)
    assert table.loc[table["status"] != "ok", "frame"].tolist() == ["full/004b.png"]
    gpurqa.export(table, tmp_path / "counts.csv")
    counts = pd.read_csv(tmp_path / "counts.csv")
    assert counts.groupby("sample")["volume_l"].first().dropna().to_dict() == {"empty": 0.75, "full": 2}
    assert counts.groupby("sample")["per_litre"].sum()["full"] == pytest.approx(OBJECTS / 2)


def test_samples_may_name_a_scan_or_a_folder_above_the_frames(tmp_path):
    write_frames(tmp_path / "st1" / "camera", FRAMES[:2])
    write_frames(tmp_path / "scans", FRAMES[3:5]).joinpath("000.png").rename(tmp_path / "scans" / "net a.png")
    samples = pd.DataFrame({"sample": ["st1", "net a"], "volume_ml": [None, 900], "depth_m": [5, 9]})
    table = extract(tmp_path, samples=samples, frame_volume=10)
    volumes = {sample.name: sample.volume_ml for sample in open_table(table).samples}
    assert volumes == {"st1": 20, "net a": 900, "scans": 10}
    assert table.dropna(subset="depth_m").groupby("sample")["depth_m"].max().to_dict() == {
        "st1": 5,
        "net a": 9,
    }


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_predictions_from_frames_and_from_their_table_agree_and_go_to_ecotaxa(tmp_path, model, suffix):
    source = as_source("files" if suffix == "parquet" else "folder", tmp_path)
    extract(source, output=tmp_path / f"features.{suffix}")
    direct = gpurqa.predict(model, source, tmp_path / f"direct.{suffix}", frames=True, workers=1)
    later = gpurqa.predict(model, tmp_path / f"features.{suffix}")
    columns = ["id", "predicted", *IN_FRAME.names]
    assert_frame_equal(direct[columns], later[columns])
    gpurqa.export(tmp_path / f"direct.{suffix}", tmp_path / "ecotaxa.zip", workers=1)
    with zipfile.ZipFile(tmp_path / "ecotaxa.zip") as archive:
        [name] = [name for name in archive.namelist() if name.endswith(".tsv")]
        rows = pd.read_csv(archive.open(name), sep="\t", skiprows=[1])
        assert set(rows["img_file_name"]) == set(archive.namelist()) - {name}
    assert rows["object_gpurqa_det"].notna().sum() == OBJECTS
    places = rows.set_index("object_id").loc[
        direct["id"], [f"object_gpurqa_{name}" for name in IN_FRAME.names]
    ]
    assert places.iloc[:, 0].tolist() == direct["frame"].tolist()
    np.testing.assert_allclose(places.iloc[:, 1:], direct[IN_FRAME.names[1:]])


def test_a_rerun_keeps_its_parts_and_refuses_other_settings(tmp_path, monkeypatch):
    monkeypatch.setattr(frames, "SHARD_FRAMES", 2)
    source, output = write_frames(tmp_path / "tow", FRAMES), tmp_path / "out.parquet"
    first = extract(source, output=output, frame_volume=5)
    next(output.glob("part-*")).unlink()
    again = gpurqa.extract_to(source, output, frames=True, features="paper", frame_volume=5, workers=1)
    assert 0 < again.reused < OBJECTS
    assert again.samples[0].volume_ml == 40
    assert_frame_equal(again.table.to_pandas(), first)
    labelled = extract(source, output=output, frame_volume=5, labels={first["id"][4]: "disc"})
    assert labelled["label"].dropna().to_dict() == {4: "disc"}
    for options in {"frame_volume": 6}, {"frame_volume": 5, "min_size": 9}:
        with pytest.raises(GpurqaError, match=f"made with {[*options][-1]}="):
            extract(source, output=output, **options)
    with pytest.raises(GpurqaError, match="frames=True, not False"):
        gpurqa.extract(source, output=output, features="paper")


def test_a_frame_that_kills_its_process_costs_one_row_and_its_water(tmp_path, monkeypatch):
    source, find = write_frames(tmp_path / "tow", FRAMES), FrameFinder._look

    def look(finder, pixels):
        if np.array_equal(pixels, FRAMES[5]):
            deaths.append(next(tmp_path.rglob("*.journal")).read_bytes())
            raise KeyboardInterrupt
        return find(finder, pixels)

    def after_the_deaths(journal, path):
        if deaths:  # A real death leaves the journal as it then was.
            path.write_bytes(deaths[-1])
        start(journal, path)

    deaths, start = [], Journal.__init__
    monkeypatch.setattr(FrameFinder, "_look", look)
    monkeypatch.setattr(Journal, "__init__", after_the_deaths)
    for _ in range(STRIKES):
        with pytest.raises(KeyboardInterrupt):
            extract(source, output=tmp_path / "out.parquet", frame_volume=10)
    table = extract(source, output=tmp_path / "out.parquet", frame_volume=10)
    assert table["status"].value_counts().to_dict() == {"ok": OBJECTS - 3, "crashed": 1}
    assert table.loc[table["status"] == "crashed", "id"].tolist() == ["005.png"]
    assert [each.volume_ml for each in open_table(table).samples if each.name == "tow"] == [70]


def test_an_object_that_fails_takes_no_water(monkeypatch):
    monkeypatch.setattr(SearchedFrame, "vignette", lambda *_: fail(Status.TOO_LARGE, "it is too long"))
    assert open_table(extract(FRAMES, frame_volume=10)).samples[0].volume_ml == 80


@pytest.mark.parametrize("options", [{}, {"compression": "zlib"}, {"byteorder": ">"}])
def test_a_deep_scan_in_colour_is_mapped_and_gives_the_same_rows(tmp_path, monkeypatch, options):
    tifffile.imwrite(tmp_path / "scan.tif", FRAMES[0][..., None] * np.uint16([180, 230, 250]), **options)
    held = extract(tmp_path)
    monkeypatch.setattr(tiff, "MAX_BYTES_HELD", 1000)
    assert_frame_equal(extract(tmp_path), held)
    assert len(held) == 4


def test_dask_gives_the_same_rows(tmp_path, monkeypatch):
    from distributed import Client

    monkeypatch.setattr(frames, "SHARD_FRAMES", 2)
    video = write_video(tmp_path / "tow.mp4", FRAMES, "mp4v")
    with Client(processes=False, n_workers=1, threads_per_worker=2, dashboard_address=None) as client:
        assert_frame_equal(extract(video, client=client, workers=None), extract(video))


@pytest.mark.parametrize(("suffix", "codec"), [("mp4", "mp4v"), ("mpg", "PIM1"), ("mkv", "FFV1")])
def test_a_video_gives_the_same_frames_in_any_order(tmp_path, suffix, codec):
    images = [np.full((48, 64), 2 * number, np.uint8) for number in range(110)]
    video = write_video(tmp_path / f"ramp.{suffix}", images, codec)
    shards = list(Listing(video, frames=lambda _: None))
    in_order = {item.id: item.load().pixel_hash() for shard in shards for item in shard.items()}
    assert len(in_order) == len(images)
    with ObjectReader() as reader:
        for name in list(in_order)[::-13]:
            assert Image(reader.read_frame(tmp_path.as_posix(), name)).pixel_hash() == in_order[name]


def test_bad_files_are_rows_and_a_frame_past_the_limit_is_refused(tmp_path, monkeypatch):
    for name in "broken.mp4", "broken.tif", "empty.avi", "empty.tif":
        (tmp_path / name).write_bytes(
            {"broken.mp4": b"nothing", "broken.tif": b"II*\0 nothing"}.get(name, b"")
        )
    write_frames(tmp_path, FRAMES[:1])
    monkeypatch.setattr(frame_files, "MAX_FRAME_PIXELS", 1000)
    statuses = extract(tmp_path)["status"].tolist()
    assert statuses == ["too_large", "unreadable", "damaged", "unreadable", "unreadable"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_size": 5}, "needs `frames=True`"),
        ({"frames": True, "frame_volume": -1}, "`frame_volume=` must be a positive"),
        ({"frames": True, "min_size": float("nan")}, "`min_size=` must be a positive"),
        ({"frames": True, "masks": FRAMES}, "excludes `frames=True`"),
        ({"frames": True, "footer": 20}, "excludes `frames=True`"),
    ],
)
def test_options_that_make_no_sense_are_refused(options, message):
    with pytest.raises(GpurqaError, match=message):
        gpurqa.extract(FRAMES, **options)


def test_a_video_without_the_option_points_to_it(tmp_path):
    with pytest.raises(GpurqaError, match="videos, which need `frames=True`"):
        gpurqa.extract(write_video(tmp_path / "tow.avi", FRAMES, "MJPG"))


def test_inspect_draws_frames_one_frame_or_one_object(tmp_path):
    source = write_frames(tmp_path / "tow", FRAMES)
    assert len(gpurqa.inspect(source, frames=True).axes) == 4
    [axes] = gpurqa.inspect(source, frames=True, id="001.png").axes
    assert axes.get_title("left") == "001.png: 3 objects"
    assert len(gpurqa.inspect(source, frames=True, id="001.png_0002").axes) >= 6
    with pytest.raises(GpurqaError, match="has no object"):
        gpurqa.inspect(source, frames=True, id="001.png_0009")
