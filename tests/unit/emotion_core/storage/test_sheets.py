import csv
import zipfile
from datetime import date, datetime, time, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

from emotion_core import MienError
from emotion_core.storage.sheets import read_sheet, read_table

HEADER = ["id", "label", "note"]
ROWS = [[str(index), "sad", "ok"] for index in range(1, 21)]


def create_workbook(**rows_by_title):
    workbook = Workbook()
    workbook.remove(workbook.active)
    for title, rows in (rows_by_title or {"labels": [HEADER, *ROWS]}).items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return workbook


def save_workbook(directory, workbook, edit_xml=lambda xml: xml):
    """Save as labels.xlsx, with the first worksheet's XML passed through `edit_xml`."""
    workbook.save(directory / "original.xlsx")
    path = directory / "labels.xlsx"
    with zipfile.ZipFile(directory / "original.xlsx") as source, zipfile.ZipFile(path, "w") as copy:
        for name in source.namelist():
            content = source.read(name).decode()
            copy.writestr(name, edit_xml(content) if name.endswith("sheet1.xml") else content)
    return path


def read_cells(path):
    return [cells for _, cells in read_sheet(path, ["label"])[1]]


@pytest.mark.parametrize(
    "tail",
    [
        "",
        "\n",
        "\n3,sad,ok\n4,sad,ok\n",
        '\n3,sad,"quoted"\n4,sad,ok\n',
        '\n3,sad,"also unclosed\n4,sad,ok\n',
        '\n3,sad,ok\n4,sad,12"\n5,sad,ok\n',
        "\n3,sad,ok" * 20_000,
    ],
    ids=range(7),
)
def test_unclosed_quote_error_names_the_row(tmp_path, tail):
    (tmp_path / "a.csv").write_text(f'id,label,note\n1,sad,"two\nlines"\n2,sad,"unclosed{tail}')
    with pytest.raises(MienError, match=r"a\.csv, row 3: a quote"):
        read_cells(tmp_path / "a.csv")


@settings(derandomize=True, max_examples=50, deadline=None)
@given(
    st.lists(st.text('ab ,;|\t"', max_size=8).map(str.strip), min_size=1, max_size=5),
    st.sampled_from(",;\t|"),
)
def test_csv_round_trip(tmp_path_factory, notes, delimiter):
    path = tmp_path_factory.getbasetemp() / "round_trip.csv"
    rows = [["1", "first line\nsecond, line", note] for note in notes]
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([["Title, with; marks"], HEADER, *rows])
    assert read_cells(path) == rows


def test_hidden_sheet_is_not_read(tmp_path):
    workbook = create_workbook(old=[HEADER, [0, "happy", "old"]], current=[HEADER, *ROWS])
    workbook["old"].sheet_state, workbook.active = "hidden", 1
    assert read_cells(save_workbook(tmp_path, workbook)) == ROWS
    workbook["current"]["B1"] = "other"
    with pytest.raises(MienError, match="hidden sheet 'old'"):
        read_cells(save_workbook(tmp_path, workbook))


def test_two_tables_are_refused_with_their_sheet_names(tmp_path):
    workbook = create_workbook(first=[HEADER, *ROWS], second=[HEADER, *ROWS])
    with pytest.raises(MienError, match=r"'first', 'second' .* hide or delete"):
        read_cells(save_workbook(tmp_path, workbook))


def test_sheet_without_the_header_is_skipped_with_a_warning(tmp_path, caplog):
    workbook = create_workbook(notes=[["About this file"]], labels=[HEADER, *ROWS])
    assert read_cells(save_workbook(tmp_path, workbook)) == ROWS
    assert "skipped 'notes'" in caplog.text


def test_stale_dimension_tag_is_ignored(tmp_path):
    path = save_workbook(tmp_path, create_workbook(), lambda xml: xml.replace("A1:C21", "A1:B11"))
    assert read_cells(path) == ROWS


def test_distant_formatted_cells_are_ignored(tmp_path):
    workbook = create_workbook()
    for coordinate in ("XFD1", "A1048576", "XFD1048576"):
        workbook.active[coordinate].number_format = "0.00"
    assert read_cells(save_workbook(tmp_path, workbook)) == ROWS


def test_truncated_xml_is_an_error(tmp_path):
    path = save_workbook(tmp_path, create_workbook(), lambda xml: xml[: len(xml) // 2])
    with pytest.raises(MienError, match=r"labels\.xlsx: .*damaged or incomplete"):
        read_cells(path)


@pytest.mark.parametrize(
    ("attributes", "value", "expected"),
    [("", "", None), ("", "0", None), ("", "2", "2"), (' t="str"', "", "")],
)
def test_formula_needs_a_saved_result(tmp_path, attributes, value, expected):
    def add_formula(xml):
        cell = f'<c r="C2"{attributes}><f>A2*2</f><v>{value}</v></c>'
        return xml.replace("</row></sheetData>", f"{cell}</row></sheetData>")

    path = save_workbook(tmp_path, create_workbook(labels=[HEADER, [1, "sad"]]), add_formula)
    assert [row["label"] for row in read_table(path, {"label": ()})] == ["sad"]  # column unused
    if expected is None:
        with pytest.raises(MienError, match="row 2: 'note' is a formula with no saved result"):
            read_cells(path)
    else:
        assert read_cells(path) == [["1", "sad", expected]]


@pytest.mark.parametrize(
    ("value", "number_format", "displayed", "exact"),
    [
        (3, "00", "03", "03"),
        (3.0, "General", "3", "3"),
        (0.1 + 0.2, "General", "0.3", "0.3"),
        (True, "General", "TRUE", "TRUE"),
        (12.25, "0.0", "12.3", "12.25"),
        (-1250.5, "#,##0.00", "-1,250.50", "-1250.5"),
        (0.25, "0%", "25%", "0.25"),
        (7, '"S"000', "S007", "7"),
        (1250, "0.00E+00", "1.25E+03", "1250"),
        (0.5, "# ?/?", "0.5", "0.5"),
        (date(2024, 1, 7), "yyyy-mm-dd", "2024-01-07", "2024-01-07"),
        (date(2024, 1, 7), "mm-dd-yy", "2024-01-07", "2024-01-07"),
        (date(2024, 1, 7), "dd/mm/yyyy;@", "07/01/2024", "2024-01-07"),
        (datetime(2024, 1, 7, 15, 4), "d mmm h:mm AM/PM", "7 Jan 3:04 PM", "2024-01-07 15:04:00"),
        (time(0, 1), "h:mm", "0:01", "0:01:00"),
        (time(0, 1, 30, 250_000), "mm:ss.00", "01:30.25", "0:01:30.25"),
        (timedelta(hours=25.5), "[hh]:mm:ss", "25:30:00", "25:30:00"),
        (timedelta(minutes=90), "[mm]:ss", "90:00", "1:30:00"),
    ],
)
def test_cell_has_a_displayed_and_an_exact_value(tmp_path, value, number_format, displayed, exact):
    workbook = create_workbook(labels=[["label"], [value]])
    workbook.active["A2"].number_format = number_format
    ((row, cells),) = read_sheet(save_workbook(tmp_path, workbook), ["label"])[1]
    assert (cells, row["label"]) == ([displayed], exact)
