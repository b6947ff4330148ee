"""Splitting any sheet."""

import csv
import json

import pytest

from annotate.sheet_split import split_sheet
from annotate.stratification import SplitRatios
from emotion_core import MienError
from tests.support.labelled import iter_interrupted_runs, read_directory, write_csv_rows
from tests.support.tables import read_csv_rows


def make_rows(count, first_id=0):
    ids = range(first_id, first_id + count)
    return [{"id": str(n), "label": "ab"[n % 2], "sub": f"0{n // 10}", "au": "1+26"} for n in ids]


@pytest.fixture
def output(tmp_path):
    return tmp_path / "output"


@pytest.fixture
def split_rows(tmp_path, output):
    """Splits rows into `output`, and returns the ids in test.csv."""

    def split_rows(rows, groups=(), name="sheet.csv", **ratios):
        split_sheet(
            write_csv_rows(tmp_path / name, rows), "Label", groups, output, SplitRatios(**ratios)
        )
        return {row["id"] for row in read_csv_rows(output / "test.csv")}

    return split_rows


def test_rerun_on_a_longer_sheet_keeps_rows_and_groups_in_their_split(split_rows, output):
    first_ids = split_rows(make_rows(60), ["sub"])
    second_ids = split_rows(rows := make_rows(200), ["sub"])
    train, test = read_csv_rows(output / "train.csv"), read_csv_rows(output / "test.csv")
    assert sorted(train + test, key=lambda row: int(row["id"])) == rows
    assert not {row["sub"] for row in train} & {row["sub"] for row in test}
    assert first_ids < second_ids and len(second_ids) == 40


@pytest.mark.parametrize("is_legacy", [False, True])
def test_reordered_sheet_with_a_new_column_keeps_its_splits(split_rows, output, is_legacy):
    expected = split_rows(rows := make_rows(100))
    if is_legacy:
        manifest = json.loads((output / "split.json").read_text())
        del manifest["output"], manifest["rows"], manifest["columns"]
        (output / "split.json").write_text(json.dumps(manifest))
    reordered = [{"extra": "x", **dict(reversed(row.items()))} for row in reversed(rows)]
    assert split_rows(reordered, name="reordered.csv") == expected
    assert split_rows(reordered[50:] + reordered[:50]) == expected


def test_corrected_label_keeps_its_split(split_rows):
    expected = split_rows(rows := make_rows(100))
    corrected = [row | {"label": "c"} if row["id"] in expected else row for row in rows]
    assert split_rows(corrected) == expected


@pytest.mark.parametrize("groups", [[], ["sub"]])
def test_another_sheets_split_is_not_replaced(split_rows, output, groups):
    split_rows(rows := make_rows(100), groups)
    before = read_directory(output)
    with pytest.raises(MienError, match=r"split\.json: .*another sheet .*0 of its 100 rows"):
        split_rows([row | {"au": "4"} for row in rows], groups)
    with pytest.raises(MienError, match="lacks its column 'au'"):
        split_rows([{key: row[key] for key in ("id", "label", "sub")} for row in rows], groups)
    assert read_directory(output) == before


def test_seed_changes_the_test_split_of_equal_groups(split_rows):
    test_sets = [frozenset(split_rows(make_rows(100), ["sub"], seed=seed)) for seed in range(5)]
    assert len(set(test_sets)) >= 4 and {len(ids) for ids in test_sets} == {20}


def test_added_or_edited_table_is_neither_deleted_nor_replaced(split_rows, output):
    split_rows(make_rows(50), validation=0.2)
    split_rows(make_rows(50))
    assert not (output / "validation.csv").exists()
    (output / "validation.csv").write_text("mine")
    split_rows(make_rows(60))
    with pytest.raises(MienError, match=r"validation\.csv: not written by Mien"):
        split_rows(make_rows(60), validation=0.2)
    (output / "test.csv").write_text("edited")
    with pytest.raises(MienError, match=r"test\.csv: changed"):
        split_rows(make_rows(60))
    assert (output / "validation.csv").read_text() == "mine"


def test_interrupted_rewrite_never_leaves_a_row_in_both_splits(split_rows, output, monkeypatch):
    rows, interruption_count = make_rows(100), 0
    expected = split_rows(rows)
    for _ in iter_interrupted_runs(monkeypatch, lambda: split_rows(rows, seed=1)):
        interruption_count += 1
        ids = [row["id"] for path in output.glob("t*.csv") for row in read_csv_rows(path)]
        assert len(ids) == len(set(ids))
        assert len(ids) == 100 or not (output / "split.json").exists()
        assert split_rows(rows) == expected
    assert interruption_count > 5


def test_values_are_preserved_and_formulas_escaped(tmp_path, output):
    lines = ["Debate 1", "", "Label;when;au;", "Joy;-1,5;-;", "joy ;007;=1+1;", "sad;2;@x;"]
    (path := tmp_path / "sheet.csv").write_text("\r\n".join(lines), encoding="utf-8-sig")
    balance = split_sheet(path, "label", [], output, SplitRatios())
    assert balance["classes"] == {"joy": {"train": 1, "test": 1}, "sad": {"train": 1, "test": 0}}
    with (output / "train.csv").open() as train:
        assert list(csv.reader(train))[1:] == [["Joy", "-1,5", "-", ""], ["sad", "2", "'@x", ""]]
    assert read_csv_rows(output / "test.csv")[0]["au"] == "'=1+1"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,label\n1,x\n2,\n", "row 3: 'label' is empty"),
        ("a,b\n1,2\n", "no header row with the columns label"),
        ("a,label\n", "no rows"),
        ("label\n" + "\n".join(map(str, range(300))), "the right column"),
    ],
    ids=["empty label", "no header", "no rows", "too many labels"],
)
def test_invalid_sheet_is_reported_and_nothing_is_written(tmp_path, output, text, message):
    (path := tmp_path / "sheet.csv").write_text(text)
    with pytest.raises(MienError, match=message):
        split_sheet(path, "label", [], output, SplitRatios())
    assert not output.exists()


def test_users_train_csv_is_not_replaced(tmp_path):
    path = write_csv_rows(tmp_path / "train.csv", make_rows(10))
    with pytest.raises(MienError, match="would replace it"):
        split_sheet(path, "label", [], tmp_path, SplitRatios())
    other_path = write_csv_rows(tmp_path / "other.csv", make_rows(10))
    with pytest.raises(MienError, match="not written by Mien"):
        split_sheet(other_path, "label", [], tmp_path, SplitRatios())
