import subprocess
import sys
from dataclasses import replace
from itertools import pairwise

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from emotion_core import Video
from emotion_core.faces.detections import Detections
from emotion_core.media.frame import Frame
from emotion_core.micro.spotting import EVENT, REGIONS, SPAN, Spotter
from emotion_core.micro.spotting.actions import JAW, LIDS, POINTS, RESIDUAL, project_motion
from emotion_core.micro.spotting.peaks import Signals
from emotion_core.pipeline.batch import Observation
from tests.support.face_warps import KINDS, Warp, apply_warps
from tests.support.spotting_runs import (
    Clip,
    SpottingRun,
    classify_events,
    classify_smile_onsets,
    is_correct_category,
    load_micro_classifier,
)
from tests.support.still_face import render_still_face


def make_warp(kind, apex, length=0.3):
    return Warp(kind, apex - length / 2, apex, apex + length / 2)


def make_observations(seconds=3, warps=(), rate=25, times=None, **camera):
    """Observations of the still face, with detector-like landmark noise."""
    times = np.arange(round(seconds * rate)) / rate if times is None else times
    footage = list(render_still_face(times, **{"height": 120, **camera}))
    rng = np.random.default_rng(1)
    observations = []
    for frame, (_, face) in zip(apply_warps(footage, warps), footage, strict=True):
        noisy_landmarks = face.landmarks + rng.normal(0, 0.5, (1, 5, 2)).astype(np.float32)
        observations.append(
            Observation(frame, replace(face, landmarks=noisy_landmarks), None, None, tracks=[0])
        )
    return observations


def concatenate_results(parts):
    events, spans = zip(*((part.events, part.spans) for part in parts), strict=True)
    return SpottingRun(np.concatenate(events), np.concatenate(spans), ())


def spot_events(observations, crop=None):
    spotter = Spotter(crop)
    return concatenate_results([spotter.update(observations), spotter.finish()])


def transform_frames(observations, transform):
    return [
        replace(
            observation,
            frame=Frame(
                transform(observation.frame.picture, observation.frame.time), observation.frame.time
            ),
        )
        for observation in observations
    ]


@pytest.mark.parametrize(
    ("kind", "region"), list(zip(KINDS, ["brow", "brow", "mouth"], strict=True))
)
def test_movement_is_detected_timed_and_classified(kind, region):
    truth = make_warp(kind, 1.6)
    observations = make_observations(warps=[truth])
    (event,) = spot_events(observations, load_micro_classifier().crop).select_events()
    for end in ("onset", "apex", "offset"):
        assert event[end] == pytest.approx(getattr(truth, end), abs=0.08)
        assert event[end] in [observation.frame.time for observation in observations]
    assert REGIONS[event["region"]] == region
    assert is_correct_category(truth, classify_events([event]).category[0])
    assert event["flow"].max() == 255
    assert event["face_height"] == pytest.approx(120)
    assert abs(event["head_turn"]) < 15
    assert not event["speaking"]


@pytest.mark.parametrize(
    ("rate", "length"), [(10, 0.3), (24, 0.08), (24, 0.5), (60, 0.04), (200, 0.04), (200, 0.5)]
)
def test_durations_and_frame_rates(rate, length):
    (event,) = spot_events(
        make_observations(2, [make_warp("brow raise", 1, length)], rate)
    ).select_events()
    assert event["apex"] == pytest.approx(1, abs=0.06)
    assert event["offset"] - event["onset"] == pytest.approx(length, abs=0.13)
    assert not event["flow"].any()


def test_variable_frame_rate():
    times = 5000 + np.random.default_rng(0).uniform(0.02, 0.11, 50).cumsum()
    (event,) = spot_events(
        make_observations(warps=[make_warp("brow raise", 5001.5)], times=times)
    ).select_events()
    assert event["apex"] == pytest.approx(5001.5, abs=0.1)


def test_unilateral_movement_is_detected():
    one_sided = replace(make_warp("lip-corner pull", 1.6), sides=(0, 1.3))
    assert len(spot_events(make_observations(warps=[one_sided])).select_events()) == 1


@pytest.mark.parametrize(
    "slow",
    [
        make_warp("brow raise", 2, 1.0),
        make_warp("brow raise", 2, 2),
        Warp("brow raise", 1, 1.2, 60),
    ],
)
def test_slow_or_held_movement_is_ignored(slow):
    assert not len(spot_events(make_observations(4, [replace(slow, sides=(3, 3))])).select_events())


@pytest.mark.parametrize(
    "transform",
    [
        lambda image, time: image,
        lambda image, time: cv2.convertScaleAbs(image, alpha=0.6 if time % 1 < 0.2 else 1),
        lambda image, time: cv2.GaussianBlur(image, (0, 0), 0.3 + time % 1),
    ],
    ids=["shake and noise", "flicker", "sharp again at each keyframe"],
)
def test_still_face_has_no_events(transform):
    result = spot_events(transform_frames(make_observations(8), transform))
    assert not len(result.select_events())
    assert result.sum_seconds() == pytest.approx(8, abs=0.001)
    assert not result.sum_seconds(speaking_only=True)


def test_repeated_frames_neither_add_nor_hide_events():
    observations = make_observations(6, [make_warp("brow raise", 3)])
    images = [observations[i - (i % 3 == 2)].frame.picture for i in range(len(observations))]
    (event,) = spot_events(
        transform_frames(observations, lambda _, time: images[round(time * 25)])
    ).select_events()
    assert event["apex"] == pytest.approx(3, abs=0.1)


def turn_to_profile(face):
    landmarks = face.landmarks.copy()
    landmarks[:, 2, 0] += 45
    return replace(face, landmarks=landmarks)


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda face: Detections.empty(),
        lambda face: face.rescale(0.4),
        lambda face: face.rescale(1, (-110, 0)),
        lambda face: replace(face, landmarks=face.landmarks * 0 + 100),
        turn_to_profile,
    ],
    ids=["no face", "too small", "leaving the frame", "collapsed landmarks", "in profile"],
)
def test_unmeasurable_frames_leave_a_gap(corrupt):
    observations = make_observations(warps=[make_warp("brow raise", 1.5)])
    for observation in observations[25:50]:
        observation.faces = corrupt(observation.faces)
        observation.tracks = observation.tracks[: len(observation.faces)]
    result = spot_events(observations)
    assert not len(result.select_events())
    assert result.sum_seconds() == pytest.approx(2, abs=0.001)
    for observation in observations:
        covered = (result.spans["start"] <= observation.frame.time) & (
            observation.frame.time < result.spans["end"]
        )
        assert covered.sum() == (not 1 <= observation.frame.time < 2)


def test_tracking_failure_leaves_a_gap():
    rng = np.random.default_rng(0)

    def replace_with_noise(image, _):
        return cv2.resize(rng.integers(0, 255, (30, 30, 3), np.uint8), image.shape[:2])

    observations = make_observations(times=np.r_[np.arange(25), 24.5 + np.arange(50)] / 25)
    observations[25:50] = transform_frames(observations[25:50], replace_with_noise)
    result = spot_events(observations)
    assert not len(result.select_events())
    assert result.sum_seconds() == pytest.approx(1.98, abs=0.001)


def test_track_change_is_not_an_event():
    observations = make_observations(4, [make_warp("brow raise", 2), make_warp("brow raise", 3)])
    for observation in observations[50:]:
        observation.tracks = [1]
    result = spot_events(observations)
    assert result.select_events()["track"].tolist() == [1]
    assert result.spans["end"][result.spans["track"] == 0].max() == pytest.approx(2, abs=0.001)


@pytest.fixture(scope="module")
def two_track_clip():
    observations = make_observations(
        7, [make_warp(kind, 1 + 2 * i) for i, kind in enumerate(KINDS)]
    )
    for observation in observations[40:110]:
        observation.faces = Detections.concatenate([observation.faces, observation.faces])
        observation.tracks = [0, 7]
    return observations, spot_events(observations, load_micro_classifier().crop)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(breaks=st.sets(st.integers(0, 175), min_size=1, max_size=6))
def test_results_are_independent_of_batching_and_resuming(two_track_clip, breaks):
    observations, expected = two_track_clip
    spotter, parts = Spotter(load_micro_classifier().crop), []
    for low, high in pairwise([0, *sorted(breaks), len(observations)]):
        parts.append(spotter.update(observations[low:high]))
        state, spotter = spotter.get_state(), Spotter(load_micro_classifier().crop)
        spotter.restore_state(state)
    resumed = concatenate_results([*parts, spotter.finish()])
    assert sorted(expected.select_events()["track"]) == [0, 0, 0, 7]
    assert resumed.events.tobytes() == expected.events.tobytes()
    assert resumed.spans.tobytes() == expected.spans.tobytes()


def test_memory_and_latency_are_bounded():
    spotter = Spotter(None)
    for observation in make_observations(6, rate=100, height=70):
        for span in spotter.update([observation]).spans:
            assert observation.frame.time - span["start"] < 2
        assert len(spotter.get_state()["time"]) < 170
    spotter.update(
        [Observation(Frame(observation.frame.picture, 7), Detections.empty(), None, None)]
    )
    assert not sum(array.nbytes for array in spotter.get_state().values())


def test_no_input_gives_empty_arrays():
    result = Spotter(None).finish()
    assert (result.events.dtype, result.spans.dtype) == (EVENT, SPAN)
    assert len(result.events) == len(result.spans) == 0


def test_reading_events_does_not_need_torch():
    code = "import sys, emotion_core.micro.spotting; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@settings(derandomize=True)
@given(st.lists(st.floats(-20, 20), min_size=6, max_size=6))
def test_signals_are_invariant_to_affine_motion(affine):
    motion = np.c_[POINTS, np.ones(len(POINTS))] @ np.reshape(affine, (3, 2))
    assert project_motion(motion) == pytest.approx(0, abs=1e-9)


TIMES = np.arange(100) / 25
PULSE = np.array([make_warp("brow raise", 2).get_activation(time) for time in TIMES])
SYLLABLES = 3 * np.sin(2 * np.pi * 4 * TIMES)
RAISED, LOWERED, CORNERS, CHIN = 0, 3, 7, 13


@pytest.mark.parametrize(
    ("active_signals", "regions", "speaking"),
    [
        ({LOWERED: PULSE}, ["brow"], False),
        ({LOWERED: PULSE, LIDS: 8 * PULSE}, [], False),  # a blink
        ({CORNERS: 2 * PULSE}, ["mouth"], False),
        ({CORNERS: 2 * PULSE, JAW: SYLLABLES}, [], True),
        ({CHIN: 8 * PULSE, JAW: SYLLABLES}, [], True),
        ({RAISED: 2 * PULSE, JAW: SYLLABLES}, ["brow"], True),
        ({JAW: 10 * PULSE.cumsum()}, [], False),  # the mouth only opens
    ],
)
def test_blinks_and_speech_suppress_peaks(active_signals, regions, speaking):
    values = np.zeros((len(TIMES), RESIDUAL + 1))
    for signal, values_over_time in active_signals.items():
        values[:, signal] = values_over_time
    signals = Signals(TIMES, values, np.full(len(TIMES), 200))
    assert [peak.region for peak in signals.find_peaks(0, 4) if peak.strength >= 1] == regions
    assert signals.is_speaking(2) == speaking


def test_strength_is_lower_for_small_faces():
    values = np.outer(PULSE, np.arange(RESIDUAL + 1) == RAISED)
    (small,), (large,), (huge,) = (
        Signals(TIMES, values, np.full(len(TIMES), height)).find_peaks(0, 4)
        for height in (60, 120, 600)
    )
    assert small.strength < 0.8 * large.strength
    assert large.strength == huge.strength


def test_real_speech_is_flagged_with_few_events(data):
    result = SpottingRun.from_frames(Video(data / "videos" / "speech_glasses.mp4").frames())
    assert result.sum_seconds(speaking_only=True) > 3  # of 4.9
    assert len(result.select_events()) <= 2


def test_warps_in_real_clip_are_detected(data, tmp_path):
    clip = Clip(data / "videos" / "conversation_200s.mp4", 20, 50)
    result = clip.spot_with_warps(tmp_path / "planted.mp4", (0.2, 0.4))
    assert len(result.match_warps()) >= 0.75 * len(result.warps) > 6
    assert len(result.select_events()) - len(result.match_warps()) <= 6


def test_real_smile_onset_is_positive(data):
    assert classify_smile_onsets(Clip(data / "videos" / "face_then_none_hevc.mov")) == ["positive"]
