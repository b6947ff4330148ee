import base64
import time
from concurrent.futures import Executor, Future

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from emotion_core import MienError, Video, Workspace
from emotion_core.faces.detections import compute_iou
from emotion_core.media.frame import Frame, encode_jpeg
from emotion_core.pipeline.live import sessions
from emotion_core.pipeline.live.jpeg import decode_camera_frame
from emotion_core.pipeline.live.sessions import LiveSessionManager
from emotion_core.pipeline.live.smoothing import TemporalSmoother
from emotion_core.pipeline.live.stream import LiveStream
from mien import examples
from tests.support.live_camera import draw_brow_raise

LABELS = ("neutral", "happy")
BOX = np.array([100, 100, 80, 100], np.float32)
NEUTRAL, HAPPY, AMBIGUOUS = np.array([[1, 0], [0, 1], [0.52, 0.48]], np.float32)


class InlineExecutor(Executor):
    def submit(self, work, *arguments):
        future = Future()
        future.set_result(work(*arguments))
        return future


def encode_base64_jpeg(bgr):
    return base64.b64encode(encode_jpeg(bgr)).decode()


def smooth_labels(scores, rate=30):
    smoother, labels = TemporalSmoother(LABELS, 0, BOX, scores[0]), []
    for number, row in enumerate(scores):
        smoother.update(number / rate, BOX, row, True)
        labels.append(smoother.looks)
    return labels


@pytest.fixture
def manager(monkeypatch):
    monkeypatch.setattr(sessions, "_FRAME_TIMEOUT_S", 60)  # a loaded machine must drop nothing
    monkeypatch.setattr(sessions, "_IDLE_TIMEOUT_AT_LIMIT_S", 60)
    return LiveSessionManager()


def test_two_odd_frames_do_not_change_the_label():
    assert set(smooth_labels([NEUTRAL] * 10 + [HAPPY] * 2 + [NEUTRAL] * 10)) == {"neutral"}


@pytest.mark.parametrize("rate", [5, 10, 30, 60])
def test_a_real_change_shows_within_a_quarter_second_at_any_rate(rate):
    labels = smooth_labels([NEUTRAL] * rate + [HAPPY] * rate, rate)
    assert set(labels[rate + rate // 4 :]) == {"happy"}


def test_a_close_call_is_unclear_and_a_poor_view_is_not_measurable():
    assert smooth_labels([AMBIGUOUS]) == ["unclear"]
    smoother = TemporalSmoother(LABELS, 0, BOX, HAPPY)
    smoother.update(0, BOX, HAPPY, False)
    assert smoother.looks == "not measurable"


def test_a_box_ignores_jitter_and_follows_a_move():
    smoother = TemporalSmoother(LABELS, 0, BOX, HAPPY)
    smoother.update(1 / 30, BOX + 1, HAPPY, True)
    assert np.abs(smoother.xywh - BOX).max() < 0.25
    smoother.update(2 / 30, BOX + np.float32([20, 0, 0, 0]), HAPPY, True)
    assert smoother.xywh[0] == pytest.approx(120, abs=0.5)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.floats(1e-4, 5), st.floats(0, 1)), min_size=1, max_size=20))
def test_smoothed_scores_stay_scores(steps):
    smoother = TemporalSmoother(LABELS, 0, BOX, NEUTRAL)
    for step, score in steps:
        smoother.update(smoother.time + step, BOX, np.float32([score, 1 - score]), True)
        assert smoother.scores.min() >= -1e-6
        assert smoother.scores.sum() == pytest.approx(1, abs=1e-4)


def test_live_finds_the_faces_that_a_search_of_each_frame_finds(engine, example_clip):
    stream, tracks = LiveStream(engine, InlineExecutor()), set()
    for frame in list(Video(example_clip).frames(5, 8))[::3]:
        faces = stream.process_frame(frame).faces
        searched = np.float32([face.box for face in engine.analyse_image(frame)]).reshape(-1, 4)
        boxes = np.float32([face.box for face in faces]).reshape(-1, 4)
        assert len(faces) == (1 if frame.time < 6 else 0 if frame.time < 7 else 2)
        assert (compute_iou(boxes, searched).max(1, initial=0) > 0.7).all()
        tracks |= {face.track for face in faces}
    assert len(tracks) == 3


def test_a_new_face_is_detected_while_another_face_is_followed(engine):
    both, stream = examples.create_photo(), LiveStream(engine, InlineExecutor())
    single_face = both.copy()
    single_face[:, 384:] = 90
    pictures = [single_face] * 2 + [both] * 16 + [single_face]
    faces_by_frame = [
        stream.process_frame(Frame(p, number / 10)).faces for number, p in enumerate(pictures)
    ]
    assert [len(faces_by_frame[i]) for i in (0, -2, -1)] == [1, 2, 1]
    assert faces_by_frame[0][0].track == faces_by_frame[-1][0].track


def test_a_brief_brow_raise_is_marked_at_its_time(engine):
    stream, movements = LiveStream(engine, InlineExecutor()), []
    for number, picture in enumerate(draw_brow_raise(seconds=4.5, apex=2)):
        movements += stream.process_frame(Frame(picture, number / 30)).movements
    assert [(m.region, m.apex) for m in movements] == [("brow", pytest.approx(2, abs=0.1))]


@pytest.mark.parametrize(
    ("jpeg", "cause"),
    [
        ("A" * 800_000, "512 kB"),
        (encode_base64_jpeg(np.zeros((8, 1281, 3), np.uint8)), "1280 pixels"),
        ("", "not a JPEG"),
        ("not base64 é", "not a JPEG"),
        (base64.b64encode(b"GIF89a" + bytes(60)).decode(), "not a JPEG"),
    ],
    ids=range(5),
)
def test_bad_frames_are_refused(jpeg, cause):
    with pytest.raises(MienError, match=cause):
        decode_camera_frame(jpeg, 0)


def test_the_picture_may_change_size_midstream(manager, engine, workspace):
    session = manager.find_session(workspace, manager.open_session(workspace, engine))
    photo = examples.create_photo()
    pictures = (photo, photo[:, :384], photo[:1, :1], photo)
    counts = [
        len(manager.score_frame(session, encode_base64_jpeg(p), t / 30).faces)
        for t, p in enumerate(pictures)
    ]
    assert counts == [2, 1, 0, 2]


def test_an_out_of_order_frame_is_dropped_and_nothing_is_written(manager, engine, workspace):
    session = manager.find_session(workspace, manager.open_session(workspace, engine))
    jpeg = encode_base64_jpeg(examples.create_photo())
    assert [bool(manager.score_frame(session, jpeg, t)) for t in (2, 1, 2, 3)] == [1, 0, 0, 1]
    assert not workspace.root.exists()


def test_a_busy_server_drops_a_frame_rather_than_queue_it(engine, workspace):
    manager = LiveSessionManager()
    session = manager.find_session(workspace, manager.open_session(workspace, engine))
    with session.lock:
        assert manager.score_frame(session, encode_base64_jpeg(examples.create_photo()), 1) is None


def test_a_stream_belongs_to_its_workspace(manager, engine, workspace, tmp_path):
    key, other = manager.open_session(workspace, engine), Workspace(tmp_path / "other")
    assert manager.find_session(other, key) is None
    assert manager.open_session(other, engine, key) != key
    manager.close_session(other, key)
    assert manager.open_session(workspace, engine, key) == key
    manager.close_session(workspace, key)
    assert manager.find_session(workspace, key) is None


def test_sessions_are_limited_and_idle_ones_expire_first(manager, engine, workspace, tmp_path):
    keys = [
        manager.open_session(workspace, engine) for _ in range(sessions.MAX_SESSIONS_PER_WORKSPACE)
    ]
    with pytest.raises(MienError, match="stop one"):
        manager.open_session(workspace, engine)
    for number in range(sessions.MAX_SESSIONS - len(keys)):
        manager.open_session(Workspace(tmp_path / str(number)), engine)
    with pytest.raises(MienError, match="try again later"):
        manager.open_session(Workspace(tmp_path), engine)
    manager.find_session(workspace, keys[0]).last_used -= 100
    assert manager.open_session(Workspace(tmp_path), engine)
    assert manager.find_session(workspace, keys[0]) is None


def test_an_abandoned_session_expires(engine, workspace):
    manager = LiveSessionManager(idle_timeout_s=0.2)
    manager.open_session(workspace, engine)
    deadline = time.monotonic() + 60
    while len(manager) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not len(manager)
