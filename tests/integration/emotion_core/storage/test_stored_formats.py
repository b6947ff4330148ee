"""What a release stored must open whole. Never regenerate the directories in tests/stored/."""

import json
import shutil

import pytest

from annotate.backup.merging import merge_parts
from annotate.importing import import_labels
from annotate.store import open_label_store
from emotion_core import Analysis, Engine, MienError, Settings, Workspace
from emotion_core.results.library import Library
from emotion_core.storage.active_models import get_active_model
from emotion_core.storage.personal_store import PersonalStore, find_personal_model
from tests.support.labelled import read_stored_labels
from tests.support.paths import ROOT
from tests.support.tables import read_csv_rows, read_top_level_files

STORED = ROOT / "tests" / "stored" / "0.1.0"
FINISHED_ID, UNFINISHED_ID = "51cbd2f995c24eec", "9a6dfdc7db55e1cc"


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(STORED, tmp_path / "stored")


@pytest.fixture
def old_workspace(stored):
    return Workspace(stored / "workspace")


def assert_same_figures(analysis, directory):
    analysis.export(directory)
    for name in ("frames.csv", "events.csv", "people.csv", "summary.csv"):
        expected = read_csv_rows(STORED / "results" / "example" / name)
        rows = [row for row in read_csv_rows(directory / name) if row.get("source") != "reviewer"]
        assert expected and [{key: row[key] for key in expected[0]} for row in rows] == expected


@pytest.mark.parametrize("path", [f"workspace/analyses/{FINISHED_ID}", "results/example"])
def test_analysis_migrates_without_the_video(stored, old_workspace, tmp_path, path):
    (stored / "example.mp4").unlink()
    for attempt in range(2):
        analysis = Analysis(stored / path, old_workspace)
        assert_same_figures(analysis, tmp_path / str(attempt))
    assert not list((stored / path).rglob("*.bin"))
    assert all(person.thumbnail.startswith(b"\xff\xd8") for person in analysis.people)
    assert analysis.events()[0].flow.shape == (28, 28, 3) and analysis.events()[0].flow.any()


def test_analysis_with_exported_edits_migrates(tmp_path):
    directory = shutil.copytree(STORED.with_name("analysis-v1"), tmp_path / "old")
    Analysis(directory).export(tmp_path / "new")
    for name in ("summary.csv", "events.csv"):
        expected, rows = read_csv_rows(directory / name), read_csv_rows(tmp_path / "new" / name)
        assert expected and [{key: row[key] for key in expected[0]} for row in rows] == expected


def test_read_only_analysis_opens(stored, old_workspace, tmp_path, monkeypatch):
    def refuse_lock(path):
        raise PermissionError(path)

    monkeypatch.setattr("emotion_core.storage.analysis_store.FileLock", refuse_lock)
    data_directory = stored / "results" / "example" / "data"
    expected = read_top_level_files(data_directory)
    assert_same_figures(Analysis(data_directory.parent, old_workspace), tmp_path / "out")
    assert read_top_level_files(data_directory) == expected


def test_truncated_analysis_is_refused_and_left_as_it_is(stored):
    path = stored / "results" / "example" / "data" / "events.bin"
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(MienError, match=r"events\.bin: missing or damaged"):
        Analysis(path.parents[1])
    assert path.with_name("faces.bin").exists()


def test_unfinished_analysis_is_listed_and_can_be_completed(engine, stored, old_workspace):
    state = Library(old_workspace).list_analyses()[UNFINISHED_ID]
    directory = old_workspace.get_analysis_directory(UNFINISHED_ID)
    assert not state.finished and state.reached > 2
    with pytest.raises(MienError, match="not finished"):
        Analysis(directory, old_workspace)
    analysis = engine.analyse_video(
        stored / "example.mp4",
        Settings(**state.settings),
        workspace=old_workspace,
        folder=directory,
    )
    assert len(list(analysis.frames())) == 115 and analysis.people[0].name == "Zoë"


def test_rerun_on_an_old_result_keeps_its_names_and_files(mien, stored):
    directory = stored / "results" / "example"
    (directory / "summary.csv").write_text("edited")
    assert mien("video", stored / "example.mp4", "--out", directory.parent)[0] == 0
    assert (directory / "before-upgrade" / "summary.csv").read_text() == "edited"
    row = read_csv_rows(directory / "summary.csv")[-1]
    assert row["segment"] == "Questions"
    assert read_csv_rows(directory / "people.csv")[0]["person"] == "Zoë"


def test_models_give_the_scores_that_they_gave(old_workspace):
    expected = json.loads((STORED / "model_scores.json").read_text())
    crops = PersonalStore(old_workspace).read_captures()["neutral"][:1]
    directories = {
        "retrained": get_active_model(old_workspace, "expression"),
        "personal": find_personal_model(old_workspace),
    }
    for kind, directory in directories.items():
        scores = Engine(directory).classifier.predict_scores(crops)[0]
        assert scores == pytest.approx(expected[kind], abs=0.02)


@pytest.mark.parametrize("source", ["export", "backup"])
def test_export_and_backup_restore_every_label(stored, old_workspace, workspace, source):
    if source == "export":
        import_labels(workspace, stored / "labels.zip")
    else:
        with open_label_store(workspace, write=True) as store:
            merge_parts(workspace, store, list(stored.glob("backup/**/*.gz")))
    expected = read_stored_labels(old_workspace)
    assert len(expected) == 16 and sorted(read_stored_labels(workspace)) == sorted(expected)


def test_split_keeps_its_sides(mien, stored):
    arguments = ("labels", "split", stored / "sheet.csv", "--label", "label")
    assert mien(*arguments, "--out", stored / "split")[0] == 0
    assert read_csv_rows(stored / "split/test.csv") == read_csv_rows(STORED / "split/test.csv")


def test_later_format_is_refused(stored):
    path = stored / "results" / "example" / "data" / "state.json"
    path.write_text(path.read_text().replace('"format_version": 1', '"format_version": 99'))
    with pytest.raises(MienError, match="newer Mien"):
        Analysis(path.parents[1])
