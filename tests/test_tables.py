import pytest

from histoloop import HistoloopError
from histoloop.labels.classes import parse_classes
from histoloop.project.slide_list import Listing, list_slides


@pytest.mark.parametrize(
    "text",
    [
        "path,patient,split,um_per_px\nin/a.svs,007,test,0.25\n",
        "\ufeffPath;Patient;Split;µm per px\r\nin\\a.svs;007;Test;0,25\r\n",
        "Cohort, 1\n\npath\tPatient ID\tsplit\tum_per_px\n\n in/a.svs \t007\tTEST\t.25\n\t\t\t\n",
        'split, um_per_px, "path", patient, notes,\ntesting,"0,25",in/a.svs,007,"a, b",\n',
    ],
)
def test_a_list_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "list.csv").write_bytes(text.encode())
    expected = Listing(tmp_path.resolve() / "in/a.svs", "007", "test", 0.25)
    assert list_slides(tmp_path / "list.csv") == [expected]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"file\na.svs", "no column called 'path'"),
        (b"path,split\na.svs,val", "line 2: split is 'val'"),
        (b"path,um_per_px\na.svs,40x", "line 2: um_per_px is '40x'"),
        (b"path,um_per_px\na.svs,0,25", "line 2: it has more cells"),
        (b"path\nM\xfcller.svs", "not UTF-8"),
        (b"path\nx/a.svs\ny/A.ndpi", "Two slides would be called 'a'"),
    ],
)
def test_an_ambiguous_list_gets_a_message_with_the_cause(tmp_path, data, message):
    (tmp_path / "list.csv").write_bytes(data)
    with pytest.raises(HistoloopError, match=message):
        list_slides(tmp_path / "list.csv")


def test_classes_from_a_file(tmp_path):
    (tmp_path / "c.csv").write_text("Value;Name;Colour\n3,0;tumor;FF0000\n1;fat;yellow\n")
    found = [(c.value, c.name, c.color) for c in parse_classes(tmp_path / "c.csv")[0]]
    assert found == [(3, "tumor", "#ff0000"), (1, "fat", "#ffff00")]


@pytest.mark.parametrize(
    ("rows", "message"),
    [("0,a\n0,b", "value 0"), ("0,a\n255,b", "value 255"), ("0,a b\n1,A_B", "two classes called")],
)
def test_clashing_classes_are_refused(tmp_path, rows, message):
    (tmp_path / "c.csv").write_text(f"value,name\n{rows}")
    with pytest.raises(HistoloopError, match=f"line 3.*{message}"):
        parse_classes(tmp_path / "c.csv")
