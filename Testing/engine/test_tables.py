"""Tables and points as Excel and Slicer save them. No row is dropped or relabelled in silence."""

import datetime
import json

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import LungCADLib
from LungCADLib.common.errors import TableError
from LungCADLib.storage.points import read_points
from LungCADLib.storage.tables import read_table

POINTS = [(-78.5, -8.0, 38.25), (72.0, 38.0, -32.0)]
FCSV = """# Markups fiducial file version = 4.11
{system}# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID
1,{},{},{},0,0,0,1,1,1,0,F-1,,vtkMRMLScalarVolumeNode1{more}
2,{},{},{},0,0,0,1,1,1,0,"F-2, upper",,vtkMRMLScalarVolumeNode1{more}
"""


def in_system(system):
    return [(-x, -y, z) if system == "RAS" else (x, y, z) for x, y, z in POINTS]


@pytest.fixture
def text(tmp_path):
    def write(content, name="table.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(content.encode(encoding))
        return tmp_path / name

    return write


@pytest.fixture
def workbook(tmp_path):
    def write(merged=None, **sheets):
        book = openpyxl.Workbook()
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        if merged:
            sheet.merge_cells(merged)
        book.save(tmp_path / "table.xlsx")
        return tmp_path / "table.xlsx"

    return write


@pytest.mark.parametrize("more", ["", ",2,0"])  # which Slicer 5 writes beyond its own header
@pytest.mark.parametrize(
    ("stated", "system"), [("RAS", "RAS"), ("0", "RAS"), ("LPS", "LPS"), ("1", "LPS"), ("", "RAS")]
)
def test_an_fcsv_is_read_by_its_header(text, stated, system, more):
    line = f"# CoordinateSystem = {stated}\n" * bool(stated)
    content = FCSV.format(*sum(in_system(system), ()), system=line, more=more)
    assert read_points(text(content, "F.fcsv")) == POINTS


@pytest.mark.parametrize("system", ["LPS", "RAS"])
def test_slicers_markups_and_exported_tables(text, system):
    points = [{"position": point, "positionStatus": "defined"} for point in in_system(system)]
    markup = {"type": "Fiducial", "coordinateSystem": system, "controlPoints": points}
    assert read_points(text(json.dumps({"markups": [markup]}), "F.mrk.json")) == POINTS
    rows = "".join(f"F,{x},{y},{z},1\n" for x, y, z in in_system(system))
    assert read_points(text(f"label,{','.join(system.lower())},defined\n{rows}")) == POINTS


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("F.fcsv", "# CoordinateSystem = 2\n# columns = id,x,y,z\n1,2,3,4\n", "is IJK"),
        ("F.csv", "label,l,p,s,defined\nF,0,0,0,0\n", "line 2.*not placed"),
        ("F.csv", "l,a,s\n1,2,3\n", "no column 'x'"),
        (
            "F.mrk.json",
            '{"markups": [{"controlPoints": [{"positionStatus": "missing"}]}]}',
            "1 is not",
        ),
        ("F.mrk.json", '{"markups": [{"type": "Line"}]}', "a Line"),
        (
            "F.mrk.json",
            '{"markups": [{"controlPoints": [{"position": [1, 2]}]}]}',
            "not a point list",
        ),
        ("F.mrk.json", "[", "not a point list"),
        ("F.csv", 'x,y,z,note\n1,2,3,"5 mm\n4,5,6,b\n', "line 2.*quotation mark"),
        ("F.xlsx", "x,y,z", "no workbook"),
    ],
)
def test_points_that_have_no_clear_place_are_refused(text, name, content, cause):
    with pytest.raises(TableError, match=cause):
        read_points(text(content, name))


@pytest.mark.parametrize(
    ("encoding", "delimiter"),
    [("utf-8-sig", ","), ("utf-8", ","), ("cp1252", ";"), ("utf-16", "\t")],
)
@given(st.lists(st.text("abZ äöüßéñÅ€µ°", max_size=9), min_size=1, max_size=4))
def test_each_text_that_excel_saves(tmp_path_factory, encoding, delimiter, names):
    names = [f"N{name}n" for name in names]
    content = f"name{delimiter}Größe\r\n" + "".join(f"{name}{delimiter}1\r\n" for name in names)
    path = tmp_path_factory.getbasetemp() / "saved.csv"
    path.write_bytes(content.encode(encoding))
    assert read_table(path, ["name", "Größe"]).text("name") == names


@pytest.mark.parametrize("delimiter", ",;\t")
def test_a_quoted_cell_may_span_lines(text, delimiter):
    content = 'note|x|y|z\n"a, b\nc, d, e, f"|1|2|3\n'.replace("|", delimiter)
    assert read_points(text(content)) == [(1, 2, 3)]


def test_a_workbook(workbook):
    path = workbook(
        notes=[["Exported by a site"]],
        data=[
            [],
            [None, "Patient", "X (mm)", "Y (mm)", "Z (mm)", "Date"],
            [None, 7741, *POINTS[0], datetime.datetime(2024, 2, 1, 9, 30)],
            [None, None, *POINTS[1], datetime.date(2024, 1, 2)],
        ],
        merged="B3:B4",
    )
    assert read_points(path) == POINTS
    table = read_table(path, ["date"])
    assert table.text("patient") == ["7741", "7741"]
    assert list(map(str, table.dates("date"))) == ["2024-02-01", "2024-01-02"]
    with pytest.raises(TableError, match="several sheets: 'a', 'b'"):
        read_points(workbook(a=[list("xyz"), POINTS[0]], b=[list("xyz"), POINTS[1]]))


@pytest.mark.parametrize("first", ["total", "Sum", "# 1", "#2", "```"])
def test_a_row_is_kept_whatever_its_first_cell(text, first):
    path = text(f"id,label,score\n{first},1,0.9\nb,0,0.2\nc,1,0.1\n")
    assert LungCADLib.evaluate_roc(path, "label", "score", samples=10)["scores"]["score"]["n"] == 3


def test_a_last_row_that_adds_up_the_others_is_refused(text):
    rows = "name,x,y,z\na,1,2,3\nb,\N{MINUS SIGN}4,5,6\n"
    assert read_points(text(f"{rows}Total,-3,7,8\n")) == [(1, 2, 3), (-4, 5, 6), (-3, 7, 8)]
    with pytest.raises(TableError, match="line 4 adds up"):
        read_points(text(f"{rows}Total,-3,7,9\n"))


@pytest.mark.parametrize("date", ["230314", "23-03-14", "01/02/2024", "45352", "2024", "3/2024"])
def test_an_ambiguous_date_is_refused(text, date):
    with pytest.raises(TableError, match=f"line 2.*'{date}', which is ambiguous"):
        read_table(text(f"date\n{date}\n"), ["date"]).dates("date")


@pytest.mark.parametrize(
    "date", ["20230314", "2023/3/14", "14.03.2023", "3/14/23", "14-Mar-23", "2023-03-14T08:00:00Z"]
)
def test_a_clear_date_is_read(text, date):
    assert read_table(text(f"date\n{date}\n"), ["date"]).dates("date") == [
        datetime.date(2023, 3, 14)
    ]


@pytest.mark.parametrize("cells", [("1,234", "7"), ("1.234", "0,5")])
def test_a_number_that_may_be_grouped_is_refused(text, cells):
    with pytest.raises(TableError, match=r"line 2.*no grouping"):
        read_table(text(f"a;b\n{cells[0]};x\n{cells[1]};y\n"), "ab").numbers("a")


def test_labels_are_named_and_never_guessed(text):
    def evaluate(*labels, **options):
        rows = "".join(f"{label},{score}\n" for score, label in enumerate(labels))
        path = text(f"label,score\n{rows}")
        figures = LungCADLib.evaluate_roc(path, "label", "score", samples=10, **options)
        score = figures["scores"]["score"]
        return score["n"], score["positives"], figures["left_out_by_label"]

    labels = ("Malignant", "benign", "unknown", "pending", "Granuloma")
    with pytest.raises(TableError, match=r"line 4.*'unknown', 'pending', 'Granuloma'.*--leave-out"):
        evaluate(*labels, positive="Malignant")
    with pytest.raises(TableError, match="'pending'"):
        evaluate("Malignant", "pending", positive="Malignant")
    named = {"negative": ["granuloma"], "leave_out": ["unknown", "pending"]}
    assert evaluate(*labels, positive="Malignant", **named) == (3, 1, 2)
    assert evaluate("case", "control", "control", positive="case") == (3, 1, 0)
    assert evaluate("1", "0", "0", positive="0") == (3, 2, 0)
