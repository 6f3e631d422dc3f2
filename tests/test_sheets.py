import csv
import zipfile

import openpyxl
import pytest

import boxwise as bw
from boxwise.sheets import grids
from boxwise.sheets.reading import read_sheet
from boxwise.sheets.writing import write_sheet

CLEAN = "base,amount,yield\nKOH,0.25,12.5\nDBU,1500,0\n"


def contents(path, text=None):
    if text is not None:
        path.write_bytes(text.encode())
    sheet = read_sheet(path, ["yield"])
    columns = [sheet.column(name) for name in ("base", "amount", "yield")]
    return [[sheet.typed(row, column) for column in columns] for row in sheet.rows]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
        "Screen 4, March\nyield\n\n" + CLEAN.replace("\n", "\n,,\n\n"),
        " BASE , Amount (mg),Yield %,\n KOH ,0.25, 12.5%,\n# a remark\nDBU,1 500,0,\n",
        'base,amount,yield\nKOH,"0,25","12,5"\nDBU,"1.500,0",0\n',
        'base,amount,yield\nKOH,$0.25,1.25E1\nbase,amount,yield\nDBU,"$1,500.00",-0\n',
    ],
)
def test_a_sheet_reads_the_same_however_it_was_saved(text, tmp_path):
    assert contents(tmp_path / "a.csv", text) == [["KOH", 0.25, 12.5], ["DBU", 1500, 0]]


@pytest.mark.parametrize(
    ("others", "cell", "number"),
    [("0,5", "1,234", 1.234), ("0.5", "1.234", 1.234), ("2.500,5", "1.234", 1234)],
)
def test_three_digits_after_a_mark_follow_the_files_habit(others, cell, number, tmp_path):
    assert contents(tmp_path / "a.csv", f"base;amount;yield\nA;{others};1\nB;{cell};1\n")[1][1] == number


def test_between_commas_a_point_is_a_decimal_one(tmp_path):
    assert contents(tmp_path / "a.csv", "base,amount,yield\nA,1,1\nB,1.234,1\n")[1][1] == 1.234


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("base;amount;yield\nA;0.5;1\nB;1,234;1\n", "row 3, column 'amount': '1,234' could be"),
        ("base;amount;yield\nA;0,5;1\nB;1.234;1\n", "write 1234, or 1.2340"),
        ("base;amount;yield\nA;1;1\nB;1.234;1\n", "write 1234, or 1.2340"),
        ("base,amount,yield\nA,0,5,1\n", "row 2 has more cells than the header"),
        ('base,amount,yield\n"A,1,1\nB,2,2\n', "row 2: a quotation mark"),
        ("base,amount,Yield,YIELD\nA,1,2,3\n", "2 columns named 'yield'"),
        ("base,amount,yield,yield\nA,1,2,3\n", "2 columns named 'yield'"),
        ("base,amount,yeild\nA,1,2\n", "no column named 'yield'"),
        ("\n\n", "is empty"),
    ],
)
def test_what_could_be_misread_is_refused(text, message, tmp_path):
    with pytest.raises(bw.InputError, match=message):
        contents(tmp_path / "a.csv", text)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [("a.csv", "µ".encode("cp1252"), "CSV UTF-8"), ("a.xlsx", b"text", "no .xlsx file"), ("a.xls", b"", "save it as")],
)
def test_other_kinds_of_file_are_named(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(bw.InputError, match=message):
        read_sheet(tmp_path / name)


def test_a_workbook_is_read_as_it_is_shown(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["How to run the screen", "Wear gloves"])
    tab = book.create_sheet("runs")
    for row in (["Screen 4"], [], ["base", "amount", "yield"], ["KOH", 1.234, 0.07], ["007", "0,5", 3]):
        tab.append(row)
    tab["C4"].number_format = "0%"
    book.save(tmp_path / "a.xlsx")
    assert contents(tmp_path / "a.xlsx") == [["KOH", 1.234, 7], ["007", 0.5, 3]]

    book.copy_worksheet(tab).title = "again"
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(bw.InputError, match=r"several tabs.*'runs', 'again'"):
        contents(tmp_path / "a.xlsx")
    assert len(read_sheet(tmp_path / "a.xlsx", tab="Again").rows) == 2


def test_files_past_the_limits_are_refused(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "bomb.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", b" " * 2_000_000)
    monkeypatch.setattr(grids, "LARGEST_FILE", 1_000_000)
    monkeypatch.setattr(grids, "MOST_ROWS", 10)
    with pytest.raises(bw.InputError, match="over 1 MB"):
        read_sheet(tmp_path / "bomb.xlsx")
    with pytest.raises(bw.InputError, match="over 10 rows"):
        contents(tmp_path / "a.csv", CLEAN + "A,1,1\n" * 200)


TRAPS = ["=1+1", "+SUM(A1)", "-2+3", "@x", "'=quoted", "#N/A"]


def test_text_never_becomes_a_formula(tmp_path):
    for name in ("a.csv", "a.xlsx"):
        write_sheet(tmp_path / name, ["=head", "number"], [[text, -0.1 - 0.2] for text in TRAPS])
    cells = list(csv.reader((tmp_path / "a.csv").read_text().splitlines()))
    assert not [row[0] for row in cells if row[0][0] in "=+-@"]
    tab = openpyxl.load_workbook(tmp_path / "a.xlsx").active
    assert [(cell.value, cell.data_type) for cell in tab["A"]] == [(text, "s") for text in ["=head", *TRAPS]]
    assert tab["B2"].value == float(cells[1][1]) == -0.1 - 0.2
    assert [row.cells[0] for row in read_sheet(tmp_path / "a.csv", ["number"]).rows] == TRAPS


def test_a_file_that_exists_is_never_written_over(tmp_path):
    (path := tmp_path / "a.csv").write_text("typed")
    with pytest.raises(bw.InputError, match="exists"):
        write_sheet(path, ["a"], [[1]])
    with pytest.raises(bw.InputError, match="too long for Excel"):
        write_sheet(tmp_path / "b.xlsx", ["a"], [["x" * 40_000]])
    assert ([*tmp_path.iterdir()], path.read_text()) == ([path], "typed")
