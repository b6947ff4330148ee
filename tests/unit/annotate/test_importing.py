"""Importing exports."""

import csv
import re
import shutil

import pytest
from openpyxl import Workbook

from annotate.export import export_labels
from annotate.importing import import_labels
from annotate.splits import SplitScheme
from annotate.store import open_label_store
from emotion_core import MienError, Segment, Workspace
from emotion_core.results.edits import Edits
from emotion_core.results.reviews import load_reviews
from tests.support.labelled import (
    MIXED_LABELS,
    VIDEO,
    downgrade_export,
    edit_csv_rows,
    read_stored_labels,
    store_labels,
)
from tests.support.tables import read_csv_rows

SEGMENTS = [Segment("Opening", 0, 10), Segment("Questions", 10, 20)]


@pytest.fixture
def export(workspace, tmp_path):
    store_labels(workspace, MIXED_LABELS)
    Edits(segments=SEGMENTS).save(workspace.get_edits_path(VIDEO))
    export_labels(workspace, tmp_path / "export", SplitScheme())
    return tmp_path / "export"


@pytest.fixture
def other_workspace(tmp_path):
    return Workspace(tmp_path / "other")


@pytest.fixture(params=["same", "other"])
def target(request, workspace, other_workspace):
    return workspace if request.param == "same" else other_workspace


def read_cells(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def write_cells(path, rows, encoding="utf-8", **dialect):
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


def is_number(cell):
    return re.fullmatch(r"-?\d+(\.\d+)?", cell)


def save_as_german_csv(rows, directory):
    localized = [
        [c.replace(".", ",").replace("1234,", "1.234,") if is_number(c) else c for c in row]
        for row in rows
    ]
    titled = [["Debatte, Teil 1"], [], *localized]
    return write_cells(directory / "a.csv", titled, "utf-8-sig", delimiter=";")


def save_as_unicode_text(rows, directory):
    return write_cells(directory / "a.txt", rows, "utf-16", delimiter="\t")


def save_in_upper_case(rows, directory):
    case_sensitive = {
        rows[0].index(column) for column in ("video", "person", "annotator", "action_units")
    }
    upper = [
        [c if i in case_sensitive else c.upper() for i, c in enumerate(row)] for row in rows[1:]
    ]
    return write_cells(directory / "a.csv", [[title.title() for title in rows[0]], *upper])


def save_as_xlsx(rows, directory):
    workbook = Workbook()
    for row in rows:
        workbook.active.append([float(cell) if is_number(cell) else cell or None for cell in row])
    workbook.save(directory / "a.xlsx")
    return directory / "a.xlsx"


def edit_tables(export, names, time, **cells):
    for name in names:
        edit_csv_rows(export / f"{name}.csv", lambda row: float(row["time"]) == time, **cells)


def get_final_label(workspace, time):
    return next(r.label for r in load_reviews(workspace, VIDEO) if r.item_time == time)


def list_people(workspace, time):
    return {item.person for item, _ in read_stored_labels(workspace) if item.time == time}


@pytest.mark.parametrize(
    "save", [save_as_german_csv, save_as_unicode_text, save_in_upper_case, save_as_xlsx]
)
def test_labels_survive_a_spreadsheet(export, other_workspace, save):
    import_labels(other_workspace, save(read_cells(export / "labels.csv"), export.parent))
    assert set(read_stored_labels(other_workspace)) == set(MIXED_LABELS)


@pytest.mark.parametrize("is_legacy", [False, True])
def test_zip_round_trip_keeps_images_and_splits(export, other_workspace, tmp_path, is_legacy):
    paths = [export / "train.csv", export / "test.csv", *export.glob("*/*.png")]
    expected = {path.relative_to(export): path.read_bytes() for path in paths}
    if is_legacy:
        downgrade_export(export)
    archive = tmp_path / shutil.make_archive(tmp_path / "zipped", "zip", tmp_path, "export")
    assert import_labels(other_workspace, archive)["added"] == len(MIXED_LABELS)
    assert import_labels(other_workspace, archive)["already here"] == len(MIXED_LABELS)
    export_labels(other_workspace, tmp_path / "again", SplitScheme())
    assert {name: (tmp_path / "again" / name).read_bytes() for name in expected} == expected
    with open_label_store(other_workspace) as store:
        assert "smirk" in store.get_label_set("frame")


def test_segments_are_imported_without_reverting_a_corrected_one(export, other_workspace):
    path = other_workspace.get_edits_path(VIDEO)
    import_labels(other_workspace, export)
    assert Edits.load(path).segments == SEGMENTS
    corrected = [Segment("Opening", 0, 8), Segment("Q and A", 10, 20)]
    Edits(segments=corrected).save(path)
    import_labels(other_workspace, export)
    assert Edits.load(path).segments == corrected


def test_edited_row_changes_its_label_unless_the_workspace_changed_it_later(workspace, export):
    item, answer = label = MIXED_LABELS[1]
    store_labels(workspace, [label._replace(answer=answer._replace(at="2026-04-01"))])
    edit_csv_rows(export / "labels.csv", lambda row: row["label"] == "sad", label="angry")
    counts = import_labels(workspace, export / "labels.csv")
    assert (counts["changed"], counts["older than the one here"]) == (6, 1)
    assert get_final_label(workspace, item.time) == "sad"


@pytest.mark.parametrize("is_legacy", [False, True])
@pytest.mark.parametrize("tables", [["labels"], ["train", "test"], ["labels", "train", "test"]])
def test_edited_label_is_imported_and_older_export_does_not_revert_it(
    export, target, tmp_path, tables, is_legacy
):
    if is_legacy:
        downgrade_export(export)
    original = shutil.copytree(export, tmp_path / "original")
    time = MIXED_LABELS[1].item.time
    if is_legacy and len(tables) != 2:
        import_labels(target, original)
    for label in ("angry", "fear"):
        edit_tables(export, tables, time, label=label)
        for path in (export, original, export):
            import_labels(target, path)
            assert get_final_label(target, time) == label


def test_label_edited_in_a_split_overrides_agreeing_annotators(export, target):
    edit_tables(export, ["train", "test"], 0, label="angry")
    import_labels(target, export)
    assert get_final_label(target, 0) == "angry"
    own_answers = [a for item, a in read_stored_labels(target) if item.time == 0 and not a.settles]
    assert [answer.label for answer in own_answers] == ["happy", "happy"]


def test_conflicting_edits_in_two_tables_are_refused(export, workspace):
    time = MIXED_LABELS[1].item.time
    edit_tables(export, ["labels"], time, label="angry")
    edit_tables(export, ["train", "test"], time, label="fear")
    with pytest.raises(MienError, match=r"the same face and annotator as labels\.csv"):
        import_labels(workspace, export)


@pytest.mark.parametrize("tables", [["labels"], ["train", "test"]])
def test_edited_person_is_imported_without_an_analysis(export, target, tmp_path, tables):
    original = shutil.copytree(export, tmp_path / "original")
    time = MIXED_LABELS[6].item.time
    edit_tables(export, tables, time, person="Bea")
    for path in (export, original):
        import_labels(target, path)
        export_labels(target, tmp_path / "again", SplitScheme())
        rows = read_csv_rows(tmp_path / "again" / "labels.csv")
        assert [float(row["time"]) for row in rows if row["person"] == "Bea"] == [time]
    assert list_people(target, MIXED_LABELS[5].item.time) == {"Zoë"}


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("label", "hapy", "'hapy' is not one of"),
        ("label", "", "the label is empty"),
        ("time", "soon", "time is 'soon'"),
        ("time", "6.5", "changed or rounded"),
        ("width", "1,234", "mix decimal points and commas"),
        ("end", "nan", "end is 'nan'"),
        ("end", "0", "in that order"),
        ("labelled_at", "01/02/2026", "not a date"),
        ("source_id", "1.2E+31", "source_id"),
        ("task", "clip", "not one of frame, event"),
    ],
)
def test_invalid_row_is_named_and_nothing_is_imported(
    export, other_workspace, column, value, message
):
    rows = read_cells(export / "labels.csv")
    rows[-2][rows[0].index(column)] = value
    with pytest.raises(MienError, match=rf"bad\.csv, row {len(rows) - 1}: .*{message}"):
        import_labels(other_workspace, write_cells(export / "bad.csv", rows))
    assert read_stored_labels(other_workspace) == []


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (MIXED_LABELS[0].image_name, r"row 2: crops/.*damaged"),
        ("videos.json", r"videos\.json: damaged"),
        ("export.json", r"export\.json: damaged"),
    ],
)
def test_damaged_file_is_named(export, other_workspace, name, message):
    (export / name).write_bytes(b"damaged")
    with pytest.raises(MienError, match=message):
        import_labels(other_workspace, export)


def test_truncated_zip_is_named(workspace, tmp_path):
    (archive := tmp_path / "cut.zip").write_bytes(b"PK\x03\x04")
    with pytest.raises(MienError, match=r"cut\.zip: not a zip"):
        import_labels(workspace, archive)
