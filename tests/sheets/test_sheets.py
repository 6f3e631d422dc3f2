import csv
import re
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
        f"```csv\n{CLEAN}```\n",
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
def test_three_digits_after_a_mark_follow_the_files_notation(others, cell, number, tmp_path):
    assert contents(tmp_path / "a.csv", f"base;amount;yield\nA;{others};1\nB;{cell};1\n")[1][1] == number


def test_excels_unicode_text_is_read(tmp_path):
    (path := tmp_path / "a.txt").write_text(CLEAN.replace(",", "\t").replace("KOH", "éther"), encoding="utf-16")
    assert contents(path) == [["éther", 0.25, 12.5], ["DBU", 1500, 0]]


def test_a_cost_with_a_decimal_comma_shows_that_a_parameter_is_no_list(tmp_path):
    assert contents(tmp_path / "a.csv", "base;amount;yield;cost\nA;0,25;12.5;2,5\n") == [["A", 0.25, 12.5]]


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
    [
        ("a.csv", "µ".encode("cp1252"), "CSV UTF-8"),
        ("a.xlsx", b"text", "not an .xlsx file"),
        ("a.xls", b"", "save it as"),
    ],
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
    monkeypatch.setattr(grids, "MAX_FILE_BYTES", 1_000_000)
    with pytest.raises(bw.InputError, match="over 1 MB"):
        read_sheet(tmp_path / "bomb.xlsx")


def test_one_row_too_many_is_refused_before_any_row_is_kept(tmp_path, monkeypatch):
    (tmp_path / "a.csv").write_text("base,yield\n" + "A,1\n" * 1_000_001)
    write_sheet(tmp_path / "a.xlsx", ["base", "yield"], [["A", 1]] * 1001)
    assert len(read_sheet(tmp_path / "a.xlsx", max_rows=1001).rows) == 1001
    kept, row = [], grids.Row
    monkeypatch.setattr(grids, "Row", lambda *cells: kept.append(1) or row(*cells))
    with pytest.raises(bw.InputError, match="over 1,000,000 rows"):
        read_sheet(tmp_path / "a.csv")
    with pytest.raises(bw.InputError, match="over 1,000 rows"):
        read_sheet(tmp_path / "a.xlsx", max_rows=1000)
    assert len(kept) < 1000


def amounts(path, cells, result, separator=","):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows(
            [["base", "amount", "yield"], *(["A", c, result] for c in cells)]
        )
    return [row[1] for row in contents(path)]


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize(
    "cells",
    [
        ["64,32", "128,64"],
        ["512,256,128", "256,128", "64,32,128"],
        ["0,1", "2,3"],
        ["10.20.30.400"],
        ["64 128", "64 32"],
    ],
)
def test_lists_are_text_in_a_file_with_decimal_points(cells, separator, tmp_path):
    assert amounts(tmp_path / "a.csv", cells, "0.81", separator) == cells


def test_a_file_has_one_decimal_mark(tmp_path):
    path = tmp_path / "a.csv"
    assert amounts(path, ["64,32", "1,5"], "0,81") == amounts(path, ["64,32", "1,5"], "81", ";") == [64.32, 1.5]
    assert amounts(path, ["64,32", "1,5"], "81") == ["64,32", "1,5"]
    assert amounts(path, ["1,000,000", "2,500"], "0.81") == [1_000_000, 2500]
    with pytest.raises(bw.InputError, match=r"one number or a list; write 512256128, or \[512,256,128\]"):
        amounts(path, ["512,256,128", "256,128"], "0.81")
    assert contents(path, "base;amount;yield;version\nA;1,5;12,5;3.11\n") == [["A", 1.5, 12.5]]


@pytest.mark.parametrize("separator", ",\t")
@pytest.mark.parametrize("layers", ["64,64", "512,256,128"])
def test_a_list_in_another_column_does_not_decide_an_ambiguous_number(layers, separator, tmp_path):
    (path := tmp_path / "a.csv").write_text(f'layers{separator}cost\n"{layers}"{separator}"1,234"\n')
    sheet = read_sheet(path, ["layers", "cost"])
    with pytest.raises(bw.InputError, match="may be a decimal mark or may separate thousands"):
        sheet.amount(sheet.rows[0], 1)


def workbook(path, rows, *edits):
    """Saved by openpyxl, and then changed to what another program would have saved."""
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, xml in parts.items():
            for old, new in edits:
                xml = re.sub(old, new, xml)
            archive.writestr(name, xml)
    return path


def test_a_formula_needs_a_saved_value(tmp_path):
    path, rows = tmp_path / "a.xlsx", [["=TODAY()"], ["base", "amount", "yield", "other"], ["KOH", "=1-1", 5, "=B3"]]
    empty, calculated = r"<v ?/>|<v></v>", ('fullCalcOnLoad="1"', "")
    for edits in ([], [(empty, "<v>0</v>")]):  # as openpyxl and XlsxWriter save it
        with pytest.raises(bw.InputError, match="row 3, column 'amount': the formula '=1-1' has no saved value"):
            contents(workbook(path, rows, *edits))
    assert contents(workbook(path, rows, (empty, "<v>0</v>"), calculated)) == [["KOH", 0, 5]]
    assert contents(workbook(path, rows, ('r="B3"', 'r="B3" t="str"'), calculated)) == [["KOH", "", 5]]


def test_a_workbooks_escapes_are_read_and_written(tmp_path):
    path = workbook(tmp_path / "a.xlsx", [["base_x000D_", "amount", "yield"], ["KOH_x000D_", "5_x000d_\n", 1]])
    assert contents(path) == [["KOH", 5, 1]]
    write_sheet(tmp_path / "b.xlsx", ["base", "amount", "yield"], [["lot_x000D_1", 5, 1]])
    assert contents(tmp_path / "b.xlsx") == [["lot_x000D_1", 5, 1]]


FORMULA_LIKE = ["=1+1", "+SUM(A1)", "-2+3", "@x", "'=quoted", "#N/A"]


def test_text_never_becomes_a_formula(tmp_path):
    for name in ("a.csv", "a.xlsx"):
        write_sheet(tmp_path / name, ["=head", "number"], [[text, -0.1 - 0.2] for text in FORMULA_LIKE])
    cells = list(csv.reader((tmp_path / "a.csv").read_text().splitlines()))
    assert not [row[0] for row in cells if row[0][0] in "=+-@"]
    tab = openpyxl.load_workbook(tmp_path / "a.xlsx").active
    assert [(cell.value, cell.data_type) for cell in tab["A"]] == [(text, "s") for text in ["=head", *FORMULA_LIKE]]
    assert tab["B2"].value == float(cells[1][1]) == -0.1 - 0.2
    assert [row.cells[0] for row in read_sheet(tmp_path / "a.csv", ["number"]).rows] == FORMULA_LIKE


def test_a_file_that_exists_is_never_written_over(tmp_path):
    (path := tmp_path / "a.csv").write_text("typed")
    with pytest.raises(bw.InputError, match="exists"):
        write_sheet(path, ["a"], [[1]])
    with pytest.raises(bw.InputError, match="too long for Excel"):
        write_sheet(tmp_path / "b.xlsx", ["a"], [["x" * 40_000]])
    assert ([*tmp_path.iterdir()], path.read_text()) == ([path], "typed")
