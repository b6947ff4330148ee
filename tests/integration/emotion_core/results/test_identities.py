import shutil

import numpy as np
import pytest

from emotion_core import Analysis, MienError, Segment, Settings, Workspace
from tests.support.tables import get_screen_times, read_csv_rows


def map_tracks_to_names(analysis):
    return {track: person.name for person in analysis.people for track in person.tracks.tolist()}


def test_edits_hold_for_another_analysis_of_a_renamed_copy(
    engine, analysis, example_clip, tmp_path
):
    analysis.rename("Person 1", "Ada")
    analysis.hide("Person 2")
    copy = shutil.copy(example_clip, tmp_path / "other name.mp4")
    later = engine.analyse_video(copy, Settings(start=10, search_every_frame=True))
    assert {(p.name, p.hidden) for p in later.people} == {("Ada", False), ("Person 2", True)}
    assert get_screen_times(later) == {"Ada": 2}
    later.rename("Ada", "Bea")
    assert get_screen_times(analysis) == {"Bea": 8.52}  # also outside the later one's range


@pytest.mark.parametrize(("start", "end"), [(0, 0.5), (0.5, 1.2), (2.2, 3), (3, 3.5)])
def test_moved_appearance_holds_in_any_part_of_it(engine, analysis, example_clip, start, end):
    analysis.rename("Person 2", "Ada")
    analysis.split([0], to="Ada")
    part = engine.analyse_video(example_clip, Settings(start, end, events=False))
    assert [person.name for person in part.people] == ["Ada"]


def test_pins_of_the_previous_shot_do_not_name_the_next(engine, analysis, example_clip):
    analysis.rename("Person 1", "Ada")
    part = engine.analyse_video(example_clip, Settings(3.6, 4.5, events=False))
    assert [person.name for person in part.people] == ["Person 1"]


def test_merge_and_split(analysis):
    first, second = (person.tracks.tolist() for person in analysis.people)
    analysis.merge("Person 2", into="Person 1")
    assert get_screen_times(analysis) == {"Person 1": 11}  # side by side, the time counts once
    analysis.split(second)
    assert [person.tracks.tolist() for person in analysis.people] == [first, second]
    analysis.split(first[:1], to="Others")
    assert get_screen_times(analysis) == {"Person 2": 7.48, "Person 1": 5, "Others": 3.52}
    analysis.split(first[:1], to="Person 1")
    assert get_screen_times(analysis) == {"Person 1": 8.52, "Person 2": 7.48}


@pytest.mark.parametrize("seed", range(5))
def test_random_edits_match_a_model_and_outlast_exported_copies(analysis, tmp_path, seed):
    analysis = Analysis(shutil.copytree(analysis.directory, tmp_path / "result"))
    rng, expected = np.random.default_rng(seed), map_tracks_to_names(analysis)
    for step in range(12):
        track, other = rng.choice(list(expected), 2).tolist()
        name, target, action = expected[track], expected[other], rng.integers(3)
        if action == 0:
            analysis.rename(name, target := f"Name {step}")
        elif action == 1:
            analysis.merge(name, target)
        else:
            analysis.split([track], target if name != target else None)
            name, expected[track] = None, map_tracks_to_names(analysis)[track]
        expected = {t: target if n == name else n for t, n in expected.items()}
        assert map_tracks_to_names(analysis) == expected
        if step % 4 == 1:
            analysis.export(analysis.directory)


@pytest.mark.parametrize("name", ["", "  ", "person 2", "others", "x" * 81])
def test_invalid_name_is_refused_and_changes_nothing(analysis, name):
    with pytest.raises(MienError):
        analysis.rename("Person 1", name)
    assert [person.name for person in analysis.people] == ["Person 1", "Person 2"]


@pytest.mark.parametrize("edit", ["strength", "name", "hide"])
def test_another_workspace_keeps_the_names_in_a_result_directory(analysis, tmp_path, edit):
    directory = shutil.copytree(analysis.directory, tmp_path / "result")
    in_other_workspace = Analysis(analysis.directory, Workspace(tmp_path / "other"))
    if edit == "strength":
        in_other_workspace.set_least_strength(2)
    elif edit == "name":
        in_other_workspace.rename("Person 2", "Bea")
    else:
        in_other_workspace.hide("Person 1", False)
    analysis.rename("Person 1", "Ada")
    analysis.add_segments([Segment("Opening", 0, 2)])
    for workspace in (analysis.workspace, in_other_workspace.workspace):
        Analysis(directory, workspace).export(directory)
    expected = ["Ada", "Bea" if edit == "name" else "Person 2"]
    assert [row["person"] for row in read_csv_rows(directory / "people.csv")] == expected
    reopened = Analysis(directory, Workspace(tmp_path / "third"))
    assert [person.name for person in reopened.people] == expected
    assert reopened.segments == [Segment("Opening", 0, 2)]


def test_removed_segment_does_not_return_from_the_exported_copy(analysis, tmp_path):
    analysis = Analysis(shutil.copytree(analysis.directory, tmp_path / "result"))
    analysis.add_segments([Segment("Opening", 0, 2)])
    analysis.export(analysis.directory)
    analysis.remove_segment(Segment("Opening", 0, 2))
    assert analysis.segments == []


def test_segments_must_fit_the_video(analysis):
    with pytest.raises(MienError, match=r"starts at 1:30:00\.0, after the video's end"):
        analysis.add_segments([Segment("Fine", 0, 1), Segment("Typed as 1:30", 5400, 6000)])
    assert analysis.segments == []
    with pytest.warns(UserWarning, match="was cut"):
        analysis.add_segments([Segment("Late", 10, 270)])
    assert analysis.segments == [Segment("Late", 10, 12)]
