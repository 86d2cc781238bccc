import datetime
import random
from contextlib import suppress

import openpyxl
import pytest
import xlsxwriter

from histoloop import HistoloopError
from histoloop.labels.classes import parse_classes
from histoloop.maps.areas import AreaTable
from histoloop.maps.outputs import OutputFolder
from histoloop.project.slide_list import Listing, list_slides


@pytest.mark.parametrize(
    "text",
    [
        "path,patient,split,um_per_px\nin/a.svs,007,test,0.25\n",
        "\ufeffPath;Patient;Split;µm per px\r\nin\\a.svs;007;Test;0,25\r\n",
        "Cohort, 1\n\npath\tPatient ID\tsplit\tum_per_px\n\n in/a.svs \t007\tTEST\t.25\n\t\t\t\n",
        'split, um_per_px, "path", patient, notes,\ntesting,"0,25",in/a.svs,007,"a, b",\n',
        'sep=;\rpath;patient;split;um_per_px\r\u202ain/a.svs;="007";test\xa0;0,25\r',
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
        (b"File,Patient ID\na.svs,1", "rename it path"),
        (b"path,slide_name\na.svs,../b", "line 2: slide_name is '../b'"),
        (b"path,slide_name\na.svs,b\na.svs,c", "listed twice"),
        (b"path,split\na.svs,val", "line 2: split is 'val'"),
        (b"path,um_per_px\na.svs,40x", "line 2: um_per_px is '40x'"),
        (b"path,um_per_px\na.svs,0,25", "line 2: it has more cells"),
        (b'path,notes\na.svs,"torn\nb.svs,\n', "line 2: a quotation mark is never closed"),
        (b"path,patient\na.svs,#N/A", "line 2: patient is #N/A"),
        (b"path,patient\na.svs,1.23457E+15", "a long number that a spreadsheet has rounded"),
        (b"path\nM\xfcller.svs", "not UTF-8"),
        (b"path\nx/a.svs\ny/A.ndpi", "Two slides would be called 'a'"),
    ],
)
def test_an_ambiguous_list_gets_a_message_with_the_cause(tmp_path, data, message):
    (tmp_path / "list.csv").write_bytes(data)
    with pytest.raises(HistoloopError, match=message):
        list_slides(tmp_path / "list.csv")


@pytest.mark.parametrize("gap", ["NA", "n/a", "NaN", "<NA>", "unknown", "-"])
def test_a_word_for_no_value_is_no_patient(tmp_path, gap):
    (tmp_path / "list.csv").write_text(f"path,patient,split,mpp,site\na.svs,{gap},{gap},{gap},NA")
    assert list_slides(tmp_path / "list.csv") == [Listing(tmp_path.resolve() / "a.svs", site="NA")]


def test_mask_values_that_are_no_tissue_are_no_classes(tmp_path, caplog):
    caplog.set_level("INFO")
    (tmp_path / "c.tsv").write_text("label\tGT_code\noutside_roi\t0\na\t1\nexclude\t2\nb\t3")
    assert [(c.value, c.name) for c in parse_classes(tmp_path / "c.tsv")[0]] == [(1, "a"), (3, "b")]
    assert [message.split()[-1] for message in caplog.messages] == ["0=skip.", "2=excluded."]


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


def test_excels_unicode_text_is_read(tmp_path):
    (tmp_path / "list.txt").write_text("path\tpatient\r\nMüller.svs\t007", "utf-16")
    assert list_slides(tmp_path / "list.txt") == [Listing(tmp_path.resolve() / "Müller.svs", "007")]


def test_a_workbook_reads_as_it_looks(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "list.xlsx") as book:
        book.add_worksheet("Read me").write("A1", "Scanned in 2019")
        old, sheet = book.add_worksheet("old"), book.add_worksheet("slides")
        old.write_column("A1", ["path", "z.svs"])
        old.hide()
        sheet.merge_range("B1:E1", "Our cohort")
        sheet.write_row("B3", ["Path", "Patient", "µm per px", "Scanned"])
        sheet.write_column("B4", ["a.svs", "b.svs", "c.svs", "d.svs", None, "e.svs", "f.svs"])
        sheet.write_column("D4", [0.25, "0,25"])
        sheet.write("E4", datetime.date(2019, 3, 12), book.add_format({"num_format": "d-mmm"}))
        sheet.merge_range("C4:C5", "007")
        sheet.write("C6", 8, book.add_format({"num_format": "000"}))
        sheet.write("C7", 1909, book.add_format({"num_format": '"S"00\\-000'}))
        sheet.write("C9", 123456789012)
        sheet.write_formula("C10", '="0"&"11"', None, "011")
        sheet.write_formula("D10", "=1/2", None, 0.5)
    found = [(s.name, s.patient, s.um_per_px) for s in list_slides(tmp_path / "list.xlsx")]
    assert found == [
        *(("a", "007", 0.25), ("b", "007", 0.25), ("c", "008", None), ("d", "S01-909", None)),
        *(("e", "123456789012", None), ("f", "011", 0.5)),
    ]


def workbook(path, *sheets):
    book = openpyxl.Workbook(write_only=True)
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize(
    ("sheets", "message"),
    [
        ([[["path", "patient"], ["a.svs", datetime.date(2024, 3, 12)]]], "line 2: .* 2024-03-12"),
        ([[["path", "patient"], ["a.svs", "=A2"]]], "a formula with no saved result"),
        ([[["path"], ["a.svs"]], [["path"], ["b.svs"]]], "several sheets"),
        ([[["file"], ["a.svs"]]], "no column called 'path'"),
    ],
)
def test_an_ambiguous_workbook_gets_a_message_with_the_cause(tmp_path, sheets, message):
    with pytest.raises(HistoloopError, match=message):
        list_slides(workbook(tmp_path / "list.xlsx", *sheets))


def test_a_damaged_workbook_gives_its_list_or_a_message(tmp_path):
    path, rng = workbook(tmp_path / "list.xlsx", [["path"], ["a.svs"]]), random.Random(0)
    whole = path.read_bytes()
    for at in rng.sample(range(len(whole)), 40):
        path.write_bytes(whole[:at] + rng.randbytes(3) + whole[at + 3 :])
        with suppress(HistoloopError):
            assert [listing.name for listing in list_slides(path)] == ["a"]


def test_an_old_workbook_is_refused_by_name(tmp_path):
    (tmp_path / "classes.xls").write_bytes(bytes.fromhex("d0cf11e0"))
    with pytest.raises(HistoloopError, match=r"Save it as \.xlsx"):
        parse_classes(str(tmp_path / "classes.xls"))


def test_classes_from_a_workbook_with_other_headers(tmp_path):
    rows = [["Tissue classes"], [], ["Label", "GT_code", "RGB"], ["fat", 3, "255, 0, 10"], [2, 1]]
    classes, _ = parse_classes(str(workbook(tmp_path / "c.xlsx", rows)))
    assert [(c.name, c.value) for c in classes] == [("fat", 3), ("2", 1)]
    assert classes[0].color == "#ff000a"


def test_areas_that_a_spreadsheet_saved_again_keep_their_other_slides(tmp_path):
    (tmp_path / "areas.csv").write_text(
        "\ufeffslide;class;area_mm2;model\r\na;fat;1,5;m\r\nb;'=x;2,25;m\r\n", "utf-8"
    )
    with AreaTable(OutputFolder(tmp_path, overwrite=True)) as table:
        table.add("a", {"fat": 3}, "n")
    assert (tmp_path / "areas.csv").read_text().split()[1:] == ["a,fat,3.0,n", "b,'=x,2.25,m"]


def test_patients_that_differ_only_in_leading_zeros_are_pointed_out(tmp_path, caplog):
    (tmp_path / "list.csv").write_text("path,patient\na.svs,007\nb.svs,7\nc.svs,70")
    assert [s.patient for s in list_slides(tmp_path / "list.csv")] == ["007", "7", "70"]
    assert [message.split(",")[0] for message in caplog.messages] == [
        "list.csv has the patients 007 and 7"
    ]
