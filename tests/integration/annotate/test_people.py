"""People's names through export, import and restore, on real analyses."""

import shutil

import pytest

from annotate.candidates import build_frame_pool
from annotate.export import export_labels
from annotate.importing import import_labels
from annotate.queues import sample_candidates
from annotate.sampling import SamplingOptions
from annotate.splits import SplitScheme
from annotate.store import open_label_store
from emotion_core import Analysis, Segment, Workspace
from emotion_core.results.labels import Answer
from tests.support.labelled import downgrade_export, edit_csv_rows
from tests.support.tables import read_csv_rows


@pytest.fixture(scope="module")
def shared_analysis(engine, example_clip, tmp_path_factory):
    return engine.analyse_video(example_clip, workspace=Workspace(tmp_path_factory.mktemp("w")))


@pytest.fixture
def add_analysis(shared_analysis):
    def copy_into(workspace):
        directory = workspace.get_analysis_directory(shared_analysis.directory.name)
        shutil.copytree(shared_analysis.directory, directory)
        return Analysis(directory, workspace)

    return copy_into


@pytest.fixture
def analysis(add_analysis, workspace):
    """Every third candidate frame is labelled."""
    analysis = add_analysis(workspace)
    options = SamplingOptions("Ana", "time", skip_duplicates=False)
    candidates, _ = sample_candidates(workspace, build_frame_pool(analysis), options, [], 1000)
    with open_label_store(workspace, write=True) as store:
        for candidate in candidates[::3]:
            store.add_answer(Answer(candidate.item.id, "Ana", "sad", *candidate.span, "2026-01-01"))
    return analysis


@pytest.fixture
def export(tmp_path):
    return tmp_path / "export"


def export_people(workspace, directory):
    export_labels(workspace, directory, SplitScheme())
    return {row["file"]: row["person"] for row in read_csv_rows(directory / "labels.csv")}


def list_tracks(analysis):
    return {person.name: person.tracks.tolist() for person in analysis.people}


@pytest.mark.parametrize("is_legacy", [False, True])
@pytest.mark.parametrize("is_analysed_first", [False, True])
def test_imported_names_apply_to_an_analysis(
    analysis, add_analysis, export, tmp_path, is_legacy, is_analysed_first
):
    analysis.rename("Person 2", "Bea")
    analysis.add_segments([Segment("Opening", 0, 5)])
    expected = export_people(analysis.workspace, export)
    if is_legacy:
        downgrade_export(export)
    other = Workspace(tmp_path / "other")
    other_analysis = add_analysis(other) if is_analysed_first else None
    import_labels(other, export)
    assert export_people(other, tmp_path / "again") == expected
    other_analysis = other_analysis or add_analysis(other)
    assert list_tracks(other_analysis) == list_tracks(analysis)
    assert other_analysis.segments == ([] if is_legacy else analysis.segments)


@pytest.mark.parametrize(
    "edit",
    [
        lambda analysis: analysis.rename("Person 1", "Ada"),
        lambda analysis: analysis.rename("Person 2", "Bea"),
        lambda analysis: analysis.merge("Person 2", "Person 1"),
        lambda analysis: analysis.split(analysis.people[0].tracks[:1], "Person 2"),
    ],
    ids=["rename first", "rename second", "merge", "move"],
)
def test_edit_is_exported_without_the_analysis(analysis, tmp_path, edit):
    before = export_people(analysis.workspace, tmp_path / "before")
    edit(analysis)
    restored = Workspace(tmp_path / "restored")
    shutil.copytree(
        analysis.workspace.root, restored.root, ignore=shutil.ignore_patterns("analyses")
    )
    expected = export_people(analysis.workspace, tmp_path / "expected")
    assert export_people(restored, tmp_path / "actual") == expected != before


def test_person_edited_in_every_row_is_renamed_once(analysis, export):
    tracks = list_tracks(analysis)["Person 1"]
    export_people(analysis.workspace, export)
    edit_csv_rows(export / "labels.csv", lambda row: row["person"] == "Person 1", person="Ada")
    assert import_labels(analysis.workspace, export)["changed"] > 0
    assert list_tracks(analysis)["Ada"] == tracks
    analysis.rename("Ada", "Adele")
    import_labels(analysis.workspace, export)
    assert list_tracks(analysis)["Adele"] == tracks


@pytest.mark.parametrize("name", ["Person 2", "Cy", "Others"])
def test_person_edited_in_one_row_moves_only_that_appearance(analysis, export, name):
    first_track, *other_tracks = list_tracks(analysis)["Person 1"]
    export_people(analysis.workspace, export)
    edit_csv_rows(export / "labels.csv", lambda row: row["time"] == "0.0", person=name)
    import_labels(analysis.workspace, export)
    tracks = list_tracks(analysis)
    assert first_track in tracks[name] and tracks["Person 1"] == other_tracks


def test_older_export_does_not_revert_a_rename(analysis, export):
    analysis.rename("Person 1", "Ada")
    export_people(analysis.workspace, export)
    analysis.rename("Ada", "Adele")
    assert import_labels(analysis.workspace, export)["kept with the person named here"] > 0
    assert list(list_tracks(analysis)) == ["Adele", "Person 2"]
