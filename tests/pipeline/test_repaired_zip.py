import zipfile

import cv2

import gpurqa
from gpurqa.synthetic.shapes import draw_shapes


def test_a_sound_copy_of_a_corrupt_zip_is_measured_by_the_next_run(tmp_path):
    path, output = tmp_path / "images.zip", tmp_path / "out.parquet"
    with zipfile.ZipFile(path, "w") as archive:
        for name, image in draw_shapes(per_class=1):
            archive.writestr(f"{name}.png", cv2.imencode(".png", image)[1].tobytes())
    sound = path.read_bytes()
    path.write_bytes(sound.replace(b"IDAT", b"IDAX", 1))
    assert (gpurqa.extract(path, output=output, features="standard")["status"] == "read_error").sum() == 1
    path.write_bytes(sound)
    assert (gpurqa.extract(path, output=output, features="standard")["status"] == "ok").all()
