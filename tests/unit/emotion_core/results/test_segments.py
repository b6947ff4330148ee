from dataclasses import asdict
from datetime import time

import pytest
from openpyxl import Workbook

from emotion_core import MienError, Segment, read_segments
from emotion_core.results.segments import fit_segments

EXPECTED = [Segment("Opening", 0, 12.5), Segment("Questions, André 👩‍🔧", 90, 3700)]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ('name,start,end\nOpening,0,12.5\n"Questions, André 👩‍🔧",1:30,1:01:40\n', "utf-8"),
        (
            "Debate\r\n\r\nSegment;From;To\r\nOpening;0;12,5\r\n;;\r\n"
            "Questions, André 👩‍🔧;90;3700",
            "utf-8-sig",
        ),
        ("END\tNAME\tSTART\n12.5\tOpening\t0:00\n3700\tQuestions, André 👩‍🔧\t90 s\n", "utf-16"),
    ],
)
def test_csv_dialects_and_encodings(tmp_path, text, encoding):
    (tmp_path / "parts.csv").write_bytes(text.encode(encoding))
    assert read_segments(tmp_path / "parts.csv") == EXPECTED


def test_workbook_with_time_cells(tmp_path):
    workbook = Workbook()
    for row in (
        ("Name", "Start", "End"),
        ("Opening", 0, 12.5),
        (EXPECTED[1].name, time(0, 1, 30), time(1, 1, 40)),
    ):
        workbook.active.append(row)
    workbook.save(tmp_path / "parts.xlsx")
    assert read_segments(tmp_path / "parts.xlsx") == EXPECTED


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("A,5,2", "must end after"),
        ("A,x,2", "not a time"),
        ('A,0,"1,250"', "seconds or thousands"),
        (",0,1", "a name"),
        ("A,0,1:75", "seconds must be below 60"),
        ('A,0,"1\nB,1,2', "quote"),
    ],
)
def test_invalid_row_error_names_the_row(tmp_path, row, cause):
    (tmp_path / "parts.csv").write_text(f"name,start,end\nFine,0,1\n{row}\n")
    with pytest.raises(MienError, match=f"parts.csv, row 3: .*{cause}"):
        read_segments(tmp_path / "parts.csv")


def write_sheet(directory, *lines):
    path = directory / "parts.csv"
    path.write_text("\n".join(lines), encoding="utf-8")
    return path


@pytest.mark.parametrize("row", ["Total,0,2", "TOTAL:,,2", "Grand total,1,3", "Sum,,"])
def test_total_row_is_skipped(tmp_path, row):
    path = write_sheet(tmp_path, "name,start,end", "Total recall,0,2", row)
    assert read_segments(path) == [Segment("Total recall", 0, 2)]


@pytest.mark.parametrize("cell", ["a.b.mp4", "A.B", r"C:\clips\A.b.MP4", "clips/a.b.mp4"])
def test_video_column_selects_rows_by_file_name_or_stem(tmp_path, cell):
    path = write_sheet(tmp_path, "video,name,start,end", f"{cell},A,0,1", "a.mp4,B,50,60")
    expected = [Segment("A", 0, 1)]
    assert read_segments(path, "a.b.mp4") == expected
    assert fit_segments(read_segments(path), "a.b.mp4", 2) == (expected, [])
    assert asdict(read_segments(path)[0]) == {"name": "A", "start": 0, "end": 1}


def test_video_without_rows_gets_no_segments(tmp_path):
    path = write_sheet(tmp_path, "video,name,start,end", "a.mov,A,0,1")
    segments, (message,) = fit_segments(read_segments(path), "a.mp4", 2)
    assert segments == [] and "no row for a.mp4, only for a.mov" in message
    with pytest.raises(MienError, match=r"no row for a\.mp4"):
        read_segments(path, "a.mp4")


@pytest.mark.parametrize(
    ("cell", "cause"), [("", "row 3: 'video' is empty"), ("day2/a.mp4", "several values")]
)
def test_ambiguous_video_column_is_an_error(tmp_path, cell, cause):
    path = write_sheet(tmp_path, "video,name,start,end", "day1/a.mp4,A,0,1", f"{cell},B,0,1")
    with pytest.raises(MienError, match=cause):
        read_segments(path, "a.mp4")


def test_late_end_is_clipped_with_a_message():
    segments, (message,) = fit_segments([Segment("A", 0, 1), Segment("B", 1, 270)], "a.mp4", 2)
    assert segments == [Segment("A", 0, 1), Segment("B", 1, 2)]
    assert "'B' ends at 4:30.0, after the video's end at 0:02.0" in message


def test_minutes_stored_as_hours_are_named_as_the_cause(tmp_path):
    workbook = Workbook()
    workbook.active.append(["name", "start", "end"])
    workbook.active.append(["Closing", time(0, 1), time(0, 2)])
    workbook.save(tmp_path / "parts.xlsx")
    with pytest.raises(MienError, match=r"'Closing' starts at 1:00\.0.*spreadsheet.*0:00:01"):
        fit_segments(read_segments(tmp_path / "parts.xlsx"), "a.mp4", 2)
