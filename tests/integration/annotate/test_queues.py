"""The queue and its images, on real analyses."""

import shutil

import numpy as np
import pytest

from annotate.candidates import build_event_pool, build_frame_pool
from annotate.export import export_labels
from annotate.images import read_stills
from annotate.importing import import_labels
from annotate.png import decode_png
from annotate.queues import create_missed_event, list_recent_candidates, sample_candidates
from annotate.sampling import SamplingOptions
from annotate.splits import SplitScheme
from annotate.store import open_label_store
from emotion_core import Analysis, MienError, Settings, Video, Workspace
from emotion_core.faces.alignment import extract_face_crops
from emotion_core.results.labels import Answer
from emotion_core.results.library import Library
from emotion_core.results.reviews import load_reviews
from tests.support.tables import read_csv_rows


@pytest.fixture(scope="module")
def shared_analysis(engine, example_clip, tmp_path_factory):
    return engine.analyse_video(example_clip, workspace=Workspace(tmp_path_factory.mktemp("w")))


@pytest.fixture
def analysis(shared_analysis, workspace):
    shutil.copytree(shared_analysis.workspace.root, workspace.root)
    return Analysis(workspace.get_analysis_directory(shared_analysis.directory.name), workspace)


def list_candidates(
    analysis, excluded_ids=(), build_pool=build_frame_pool, annotator="Ana", **options
):
    return sample_candidates(
        analysis.workspace,
        build_pool(analysis),
        SamplingOptions(annotator, **options),
        excluded_ids,
        1000,
    )[0]


def list_ids(candidates):
    return [candidate.item.id for candidate in candidates]


def save_answers(analysis, candidates, label="happy", **fields):
    with open_label_store(analysis.workspace, write=True) as store:
        for candidate in candidates:
            store.add_answer(
                Answer(candidate.item.id, "Ana", label, *candidate.span, "2026-01-01")._replace(
                    **fields
                )
            )


def test_orders_and_filters(analysis):
    all_candidates = list_candidates(analysis, order="time", skip_duplicates=False)
    times = [candidate.item.time for candidate in all_candidates]
    assert times == sorted(times) and not [time for time in times if 6 <= time < 7]
    assert 5 < len(list_candidates(analysis)) < len(all_candidates) / 2
    margins = [
        np.diff(sorted(candidate.scores.values()))[-1] for candidate in list_candidates(analysis)
    ]
    assert margins == sorted(margins)
    assert {
        candidate.item.person for candidate in list_candidates(analysis, person="Person 2")
    } == {"Person 2"}
    analysis.hide("Person 2")
    assert {candidate.item.person for candidate in list_candidates(analysis)} == {"Person 1"}


def test_rare_classes_come_first(analysis):
    save_answers(
        analysis, list_candidates(analysis, order="time", skip_duplicates=False)[:30], "happy"
    )
    scores = list_candidates(analysis, order="rare", skip_duplicates=False)[0].scores
    assert max(scores, key=scores.get) != "happy"


def test_answered_and_excluded_items_and_runs_are_not_sampled(analysis):
    options = {"order": "time", "skip_duplicates": False}
    candidates = list_candidates(analysis, **options)
    assert [candidate.item.time for candidate in candidates[:5]] == [0, 0.2, 0.4, 0.6, 0.8]
    save_answers(analysis, candidates[:1], end=0.5)
    assert list_ids(
        list_candidates(analysis, excluded_ids=list_ids(candidates[3:4]), **options)
    ) == list_ids(candidates[4:])
    assert list_ids(list_candidates(analysis, annotator="Ben", **options)) == list_ids(candidates)


def test_random_sample_is_blind_and_independent_of_other_queues(analysis):
    sample = list_candidates(analysis, order="sample")
    assert not any(candidate.scores for candidate in sample)
    assert list_ids(list_candidates(analysis, order="sample", seed=1)) != list_ids(sample)
    save_answers(analysis, list_candidates(analysis))
    save_answers(analysis, sample[:3], how="sample")
    assert list_ids(list_candidates(analysis, order="sample")) == list_ids(sample[3:])


def test_labels_survive_a_rename_a_new_analysis_and_a_merge(
    analysis, engine, example_clip, tmp_path
):
    options = {"order": "time", "skip_duplicates": False}
    labelled = [
        candidate
        for candidate in list_candidates(analysis, **options)
        if 7 <= candidate.item.time < 8
    ]
    save_answers(analysis, labelled)
    renamed = shutil.copy(example_clip, tmp_path / "renamed.mp4")
    reanalysis = engine.analyse_video(renamed, Settings(6.5, 8.5, search_every_frame=True))
    Library(analysis.workspace).delete_analysis(analysis.directory.name)
    reanalysis.rename("Person 1", "Ada")
    reanalysis.merge("Person 2", "Ada")

    assert min(candidate.item.time for candidate in list_candidates(reanalysis, **options)) == 8
    export_labels(analysis.workspace, tmp_path / "out", SplitScheme())
    rows = read_csv_rows(tmp_path / "out" / "labels.csv")
    assert [(row["video"], row["person"]) for row in rows] == [("renamed.mp4", "Ada")] * 10
    reviews = load_reviews(analysis.workspace, Video(renamed).digest)
    assert None not in reanalysis.reader.find_tracks([(r.start, r.x, r.y) for r in reviews])


def test_exported_crop_is_from_the_displayed_frame_at_a_variable_frame_rate(
    engine, data, workspace, tmp_path
):
    clip = shutil.copy(data / "videos" / "speech_vfr.mp4", tmp_path)
    analysis = engine.analyse_video(clip, Settings(2, 5))
    candidates = list_candidates(analysis, order="sample")[:6]
    stills = read_stills(workspace, [candidate.item for candidate in candidates], budget_s=600)
    frames = {frame.time: frame for frame in Video(clip).frames(0, 5)}
    save_answers(analysis, candidates)
    (tmp_path / "speech_vfr.mp4").unlink()
    export_labels(workspace, tmp_path / "out", SplitScheme())
    for item in (candidate.item for candidate in candidates):
        png = (tmp_path / "out" / (name := f"crops/{item.id}.png")).read_bytes()
        assert png == stills[item.id].crop
        assert (
            decode_png(png, name) == extract_face_crops(frames[item.time], item.face, 48)[0]
        ).all()
    with pytest.raises(MienError, match="moved or changed"):
        read_stills(workspace, [candidates[0].item], budget_s=1)


def test_images_of_a_single_table_are_regenerated_from_the_video(analysis, example_clip, tmp_path):
    save_answers(analysis, list_candidates(analysis)[:4])
    save_answers(analysis, [create_missed_event(analysis, "Person 1", 2.0)], "others")
    export_labels(analysis.workspace, first := tmp_path / "first", SplitScheme())
    Library(other := Workspace(tmp_path / "other")).add_video(Video(example_clip))
    import_labels(other, shutil.copy(first / "labels.csv", tmp_path / "alone.csv"))
    export_labels(other, second := tmp_path / "second", SplitScheme())
    images = [{p.name: p.read_bytes() for p in out.glob("*/*.png")} for out in (first, second)]
    assert images[0] == images[1] and len(images[0]) == 5


def test_moved_event_gets_a_new_flow_map_and_is_not_sampled_again(analysis, tmp_path):
    first, *rest = list_candidates(analysis, build_pool=build_event_pool, order="time")
    event = analysis.events()[0]
    assert first.span == [event.onset, event.apex, event.offset]
    save_answers(analysis, [first], "surprise", start=event.onset - 0.08)
    assert list_ids(
        list_candidates(analysis, build_pool=build_event_pool, order="time")
    ) == list_ids(rest)
    export_labels(analysis.workspace, tmp_path / "out", SplitScheme())
    [row] = read_csv_rows(tmp_path / "out" / "train.csv")
    assert (
        decode_png((tmp_path / "out" / row["file"]).read_bytes(), row["file"]) != event.flow
    ).any()


@pytest.mark.parametrize("build_pool", [build_frame_pool, build_event_pool])
def test_range_without_faces_has_no_candidates(engine, example_clip, build_pool):
    empty = engine.analyse_video(example_clip, Settings(6.2, 6.6))
    assert [
        list_candidates(empty, build_pool=build_pool, order=order) for order in ("rare", "sample")
    ] == [[], []]


@pytest.mark.parametrize(
    ("person", "time", "message"),
    [
        ("Person 2", 1.0, r"Person 2 is not on screen at 0:01\.0"),
        ("Person 2", 3.2, "Person 2 is not on screen"),  # 0.3 s before their shot
        ("", 6.5, "nobody is on screen"),
        ("", 9.0, "Person 1 and Person 2 are on screen"),
        ("Person 1", 12.5, "outside the analysed range"),
    ],
)
def test_missed_event_is_refused_rather_than_moved(analysis, person, time, message):
    with pytest.raises(MienError, match=message):
        create_missed_event(analysis, person, time)


def test_missed_event_without_a_person_goes_to_the_one_on_screen(analysis):
    event = create_missed_event(analysis, "", 5.0)
    assert (event.item.person, event.span[1]) == ("Person 2", pytest.approx(5.0))


def test_undo_in_a_new_round_skips_answers_that_were_undone(analysis):
    def get_undo_label():
        [recent] = list_recent_candidates(analysis.workspace, build_frame_pool(analysis), "Ana", 20)
        return recent.undo_answer and recent.undo_answer.label

    candidates = list_candidates(analysis)[:1]
    save_answers(analysis, candidates, "happy", at="2026-01-01")
    save_answers(analysis, candidates, "sad", at="2026-01-02")
    assert get_undo_label() == "happy"
    save_answers(analysis, candidates, "happy", at="2026-01-01")  # what undo sends
    assert get_undo_label() is None
