"""What `extract` and `predict` were told still holds in the commands after them."""

import shutil

import pytest

import gpurqa
from gpurqa import GpurqaError
from gpurqa.synthetic.shapes import write_shapes


@pytest.fixture
def shapes(tmp_path):
    write_shapes(tmp_path / "shapes", per_class=6)
    return tmp_path / "shapes"


def test_circles_in_a_folder_named_square_are_circles(shapes, tmp_path, caplog):
    model = gpurqa.train(shapes, features="paper", model="shrunk-lda")
    shutil.copytree(shapes / "circle", tmp_path / "cruise" / "square")
    predicted = gpurqa.predict(model, tmp_path / "cruise")

    def counted(table, **options):
        counts = gpurqa.export(table, **options).query("count > 0")
        return counts[["sample", "class", "count"]].to_numpy().tolist()

    assert counted(predicted) == [["cruise", "circle", 6]]
    assert "6 objects are in folders named after another class" in caplog.text
    assert counted(predicted, folder_labels=True) == [["cruise", "square", 6]]
    assert [row[1:] for row in counted(predicted.assign(label="egg"))] == [["egg", 6]]


def test_labels_from_a_file_stay_validated_through_predict(shapes, tmp_path):
    lines = [f"{file.name},{file.parent.name}" for file in shapes.glob("*/*.png")]
    (tmp_path / "labels.csv").write_text("\n".join(["id,class", *lines]))
    table = gpurqa.extract(shapes, features="paper", labels=tmp_path / "labels.csv")
    counts = gpurqa.export(gpurqa.predict(gpurqa.train(table, model="shrunk-lda"), table))
    assert (counts.loc[counts["count"] > 0, "validated_share"] == 1).all()


def test_flags_are_read_from_a_csv_with_other_letter_case(shapes, tmp_path):
    predicted = gpurqa.predict(gpurqa.train(shapes, features="paper", model="shrunk-lda"), shapes)
    predicted.assign(unsure=True, label=None).rename(columns=str.upper).to_csv(
        tmp_path / "a.csv", index=False
    )
    counts = gpurqa.export(tmp_path / "a.csv")
    assert (counts.loc[counts["count"] > 0, "unsure_share"] == 1).all()


def test_masks_in_the_source_are_not_inspected(shapes):
    write_shapes(shapes / "masks", per_class=6)
    gpurqa.inspect(shapes, masks=shapes / "masks", id="circle_000.png")
    with pytest.raises(GpurqaError, match="fits"):
        gpurqa.inspect(shapes, id="circle_000.png")
