"""RPC actions, called without a browser."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from annotate.photos import add_photo
from annotate.store import open_label_store
from emotion_core import Cancelled, MienError, Video
from emotion_core.media.frame import encode_jpeg
from emotion_core.results import export
from emotion_core.results.labels import Answer, Item
from emotion_core.results.library import Library
from mien import examples
from mien.server import api
from mien.server.analyses import open_analysis
from mien.server.context import RequestContext, Server
from mien.server.jobs import Job
from mien.ui import job_actions, video_tab, video_viewer
from tests.support.clips import write_clip


@pytest.fixture
def context(workspace):
    return RequestContext(Server(workspace, is_private=True), workspace, is_owner=True)


@pytest.fixture
def video(tmp_path):
    return Video(write_clip(tmp_path / "a.mp4", [examples.create_photo()] * 15))


def test_a_running_analysis_cannot_be_deleted(context, engine, video):
    def delete_running(*_):
        [analysis_id] = Library(context.workspace).list_analyses()
        with pytest.raises(MienError, match="being analysed"):
            video_tab.delete_analysis(context, analysis_id)

    analysis = engine.analyse_video(video, on_progress=delete_running)
    assert [frame["frame"] for frame in analysis.frames()] == list(range(15))
    video_tab.delete_analysis(context, analysis.directory.name)
    assert not analysis.directory.exists()


def test_an_output_directory_replaces_an_unfinished_analysis(context, engine, video, tmp_path):
    def cancel_run(*_):
        raise Cancelled

    with pytest.raises(Cancelled):
        engine.analyse_video(video, on_progress=cancel_run)
    engine.analyse_video(video, folder=tmp_path / "out")
    analysis_id = video_tab.add_path(context, str(tmp_path / "out"))["analysis"]
    assert {k: s.finished for k, s in Library(context.workspace).list_analyses().items()} == {
        analysis_id: True
    }


def test_a_clip_deleted_while_it_is_converted_leaves_no_copy(context, engine, video, monkeypatch):
    analysis_id, convert = engine.analyse_video(video).directory.name, video_viewer.create_playback

    def delete_then_convert(*arguments):
        video_tab.delete_analysis(context, analysis_id)
        return convert(*arguments)

    monkeypatch.setattr(video_viewer, "create_playback", delete_then_convert)
    job = context.server.jobs.get_job(
        context.workspace, video_viewer.prepare_playback(context, analysis_id)["key"]
    )
    assert job.ended.wait(60) and job.state == "cancelled"
    assert not Library(context.workspace).list_video_copies(video.digest)


def test_editing_people_updates_the_stored_items(context, engine, video):
    analysis_id = (analysis := engine.analyse_video(video)).directory.name
    face = next(face for face in next(analysis.frames())["faces"] if face["person"] == "Person 1")
    item = Item.from_face("frame", video.digest, 0.0, face["box"], [1.0] * 10, video.name)
    with open_label_store(context.workspace, write=True) as store:
        item_id = store.register_item(item).id
    for action, arguments, expected in (
        (video_viewer.rename_person, ("Person 1", "Ada"), "Ada"),
        (video_viewer.merge_people, ("Ada", "Person 2"), "Person 2"),
        (video_viewer.split_person, ([face["track"]], "Others"), "Others"),
    ):
        action(context, analysis_id, *arguments)
        with open_label_store(context.workspace) as store:
            assert store.get_item(item_id).person == expected


def test_a_photo_for_labelling_loses_its_non_faces(workspace, engine, tmp_path, monkeypatch):
    (path := tmp_path / "a.jpg").write_bytes(encode_jpeg(examples.create_photo()))
    assert add_photo(workspace, path, path.name, engine) == 2
    monkeypatch.setattr("emotion_core.pipeline.face_columns.MIN_FACE_PROBABILITY", 1.1)
    with pytest.raises(MienError, match="no face was found"):
        add_photo(workspace, path, path.name, engine)


def test_a_guest_cannot_read_the_hosts_personal_fit(context):
    guest = replace(context, is_owner=False, guest="somebody")
    for lane in ("personalise", "tables"):
        context.start_job(Job(lane, lane, "", lambda _: "result"))
    assert job_actions.get_job_status(guest, "tables") and job_actions.get_job_status(
        context, "personalise"
    )
    with pytest.raises(MienError, match="only the person who invited you"):
        job_actions.get_job_status(guest, "personalise")


def test_the_apis_summary_counts_labels_as_the_pages_does(context, engine, video):
    analysis_id = (analysis := engine.analyse_video(video)).directory.name

    def read_summary():
        return api._render_files(SimpleNamespace(context=context), analysis_id, ["summary.csv"])[
            "summary.csv"
        ]

    before, box = read_summary(), next(analysis.frames())["faces"][0]["box"]
    item = Item.from_face("event", video.digest, 0.0, box, [1.0] * 10, video.name)
    with open_label_store(context.workspace, write=True) as store:
        store.register_item(item)
        store.add_answer(Answer(item.id, "Ana", "fear", 0.0, 0.2, 0.4, "2026-03-31T14:05:00Z"))
    report_context = open_analysis(context, analysis_id).get_report_context()
    assert before != read_summary() == "".join(export.render_file(report_context, "summary.csv"))
