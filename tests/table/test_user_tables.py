import pickle
import re

import pandas as pd
import pytest

from gpurqa._core.errors import GpurqaError
from gpurqa.sources.samples import Sample
from gpurqa.table import Annotations
from gpurqa.table.annotations import match_id
from gpurqa.table.sample_table import read_samples
from gpurqa.table.user_tables import NameMap, read_classes, read_labels

LABELS = {"007": "Copépode", "a b.png": "Nassula", "x": "egg"}
CLEAN = "id,class\n007,Copépode\na b.png,Nassula\nx,egg\n"


@pytest.fixture
def saved(tmp_path):
    def save(data, name="table.csv"):
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "data",
    [
        *(CLEAN.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252")),
        *(CLEAN.replace(",", delimiter) for delimiter in (";", "\t", " , ")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", ",,\n,,\n\n")),
        "Labels, cruise 7\n\n" + CLEAN.replace("id,class", "File name,LABEL"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.removeprefix("id,class\n"),
        CLEAN + CLEAN + "unsorted,\n",
        CLEAN.replace("007", '"=""007"""'),
        'note,class,id\n"two\nlines, 5""",Copépode,007\n,Nassula,a b.png\n,egg,x',
        "Taxon;Bild\nCopépode;007\nNassula;a b.png\negg;x",
    ],
)
def test_labels_as_people_save_them(saved, data):
    assert read_labels(saved(data)) == LABELS


@pytest.mark.parametrize("name", ["Ø", "œufs", "é", "Chaetoceros – chain", "桡足类", "Ñ°µ§¿", "±5 µm ©"])
def test_short_tables_keep_their_letters(saved, name):
    for encoding in ("utf-8", "utf-16", "cp1252"):
        text = f"id,class\n1,{name}\n"
        if text.encode(encoding, "replace").decode(encoding) == text:
            assert read_labels(saved(text.encode(encoding))) == {"1": name}


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (CLEAN + "x,fish\n", "line 5 repeats id 'x'.*'egg' and 'fish'"),
        (CLEAN + "y,egg, fish\n", "line 5 has 3 cells"),
        (CLEAN + 'y,"egg\nz,egg\n', "line 5 opens a quote"),
        (CLEAN + 'y,"egg\nz,"egg\n', "line 5 has a stray quote"),
        (CLEAN + ",egg\n", "line 5 has no id"),
        ("file,taxon,label\na,b,c\n", "'taxon' and 'label'"),
        ("a,b,c\n1,2,3\n", "no header"),
        ("id,class\n", "no labels"),
        ("", "no header"),
        (b"PK\3\4", "workbook"),
    ],
)
def test_doubtful_labels_are_refused_by_cause(saved, data, cause):
    with pytest.raises(GpurqaError, match=f"table.csv.*{cause}"):
        read_labels(saved(data))


def test_r_writes_a_missing_label_bare_and_a_class_in_quotes(saved):
    assert read_labels(saved('"","id","class"\n"1","a",NA\n"2","b","NA"\n"3","c","egg"\n')) == {
        "b": "NA",
        "c": "egg",
    }
    assert read_labels(saved("id,class\na,NA\nb,#N/A\nc,egg\nd,nan\n")) == {"c": "egg"}


@pytest.mark.parametrize(
    "title",
    [
        "split",
        "aliquot",
        "subsample_fracton",
        "Teilprobe",
        "vol filtered",
        "Station factor",
        "split (see notes)",
    ],
)
def test_no_column_of_numbers_is_ignored(saved, title):
    with pytest.raises(GpurqaError, match=re.escape(f"{title}' is unknown")):
        read_samples(saved(f"sample,volume_l,{title}\na,10,8\n"))


def test_columns_that_cannot_matter_are_named_in_a_warning(saved, caplog):
    assert read_samples(saved("sample,volume_l,ship,salinity\na,10,Heincke,35\n")) == {
        "a": Sample("a", 10_000)
    }
    assert "'ship', 'salinity'" in caplog.text


@pytest.mark.parametrize(
    ("title", "cell"),
    [("Subsample (%)", "1"), ("fraction [%]", "1"), ("Subsample %", "1%"), ("fraction", "1%")],
)
def test_per_cent_is_per_cent(saved, title, cell):
    assert read_samples(saved(f"sample,{title}\na,{cell}\n"))["a"].subsample_fraction == 0.01


def test_tables_may_be_in_memory():
    for labels in (LABELS, pd.Series(LABELS), pd.DataFrame(LABELS.items(), columns=["id", "class"])):
        assert read_labels(labels) == LABELS
    assert read_labels({7: 5, 8: None}) == {"7": "5"}
    assert read_classes({"egg": "animal"}) == {"egg": "animal"}
    for samples in ({"a": {"volume_l": 2}}, pd.DataFrame({"sample": ["a"], "volume_l": [2.0]})):
        assert read_samples(samples) == {"a": Sample("a", 2000)}


def test_only_validated_classes_of_an_export_are_labels(saved):
    header = "object_id\tobject_annotation_category\tobject_annotation_status\n[t]\t[t]\t[t]\n"
    assert read_labels(saved(header + "a\tegg\tvalidated\nb\tegg\tpredicted\n")) == {"a": "egg"}


def test_classes_are_merged_and_spelt_one_way(saved):
    classes = saved("From;To\ncopépode;animal\negg;animal\nNassula;\n", "classes.csv")
    rename = Annotations(classes=classes).rename
    assert rename("EGG") == "animal"
    renamed = {name: rename(label) for name, label in read_labels(saved(CLEAN)).items()}
    assert renamed == {"007": "animal", "a b.png": "Nassula", "x": "animal"}
    assert set(read_labels(saved("1,Egg\n2,egg\n3,egg\n")).values()) == {"egg"}


@pytest.mark.parametrize(
    ("item", "typed", "matches"),
    [
        *(
            ("set/day/7.png", typed, True)
            for typed in ("set/day/7.png", "day\\7.PNG", "./day/7", "7.png", "7")
        ),
        *(("set/day/7.png", typed, False) for typed in ("night/7.png", "07", "7.jpg", "ay/7.png")),
        ("e\u0301.png", "é", True),
        ("bin_00002", "bin_00002.png", True),
        ("object.1", "object", False),
    ],
)
def test_matching(item, typed, matches):
    labels = pickle.loads(pickle.dumps(NameMap({typed: "egg"})))
    assert match_id(item, labels) == (typed if matches else None)


def test_the_most_exact_id_wins():
    assert match_id("a/1.png", NameMap({"1": "x", "a\\1.png": "y", "1.png": "z"})) == "a\\1.png"


@pytest.mark.parametrize(
    "data",
    [
        "sample,volume_ml,subsample_fraction,pixel_size_um,time,depth_m,lat\n"
        "01,1250,0.25,10.6,2024-03-25T14:30Z,NA,-54.125",
        "Sample\nSample ID;Volume (L);Fraction;Pixel size [µm];Date;Time;Latitude\n"
        "01;1,250;1/4;10,6;25.03.2024;14:30;−54,125",
        "name,volume_ml,fraction,pixel_size_mm,datetime,lat\n"
        '01,"1,250.0",25%,0.0106,3/25/2024 2:30 PM,-54.125',
    ],
)
def test_samples(saved, data):
    expected = Sample("01", 1250, 0.25, 10.6, time="2024-03-25T14:30:00+00:00", latitude=-54.125)
    assert read_samples(saved(data)) == {"01": expected}


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("sample,volume\na,5", "unit of column 'volume'"),
        ("sample,ship\na,b", "none of the columns"),
        ('sample,volume_ml\na,"1,250"', "line 2: volume_ml '1,250' may be 1250"),
        ("sample;volume_ml\na;1.250", "may be 1250"),
        ("sample,volume_ml\na,2,5", "3 cells"),
        ("sample,volume_ml\na,-2", "above 0"),
        ("sample,volume_ml\na,inf", "not a number"),
        ("sample,fraction\na,8", "at most the whole"),
        ("sample,time\na,03/04/2024", "day or the month"),
        ("sample,volume_ml,volume_l\na,2,2", "disagrees"),
        ("sample,depth\na,1\na,2", "repeats sample 'a'"),
    ],
)
def test_doubtful_samples_are_refused_by_cause(saved, data, cause):
    with pytest.raises(GpurqaError, match=cause):
        read_samples(saved(data))


def test_a_missing_table_is_named(tmp_path):
    with pytest.raises(GpurqaError, match="absent"):
        read_samples(tmp_path / "absent")
