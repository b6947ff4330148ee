from functools import cache

import cv2
import numpy as np
import pytest

from emotion_core import Video
from emotion_core.media.frame import Frame
from emotion_core.media.shots import CUT_RUN_UP_S, mark_cuts


@cache
def draw_scene(seed):
    coarse = np.random.default_rng(seed).integers(30, 220, (9, 16, 1), np.uint8).repeat(3, axis=2)
    return cv2.resize(coarse, (256, 144), interpolation=cv2.INTER_CUBIC)


def draw_shot(seed, frame_count, speed=1):
    """A scene that pans by `speed` pixels per frame."""
    return [np.roll(draw_scene(seed), speed * index, axis=1) for index in range(frame_count)]


def blend_frames(pictures, level, weights):
    pairs = zip(pictures, weights, strict=True)
    return [np.uint8(picture * (1.0 - weight) + level * weight) for picture, weight in pairs]


def draw_fade(level, fade_frames, blank_frames):
    weights = np.linspace(0, 1, fade_frames + 1)[1:]
    first, second = draw_shot(0, 30 + fade_frames), draw_shot(1, 30 + fade_frames)
    return (
        first[:30]
        + blend_frames(first[30:], level, weights)
        + [np.full_like(first[0], level)] * blank_frames
        + blend_frames(second[:fade_frames], level, 1 - weights)
        + second[fade_frames:]
    )


def find_cuts(pictures, rate=25, first_index=0):
    frames = [Frame(picture, index / rate, index) for index, picture in enumerate(pictures)]
    return [frame.index for frame, is_cut in mark_cuts(frames[first_index:]) if is_cut]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("debate_cut.mp4", [16]),
        ("debate_multicam.mp4", [17, 96, 193, 333, 419, 535, 678]),  # 535 is a fade through white
        ("stage_cuts.mp4", [20, 82, 211]),
        ("crying_laughing.mp4", []),
        ("rotated_phone.mp4", []),
        ("face_then_none_hevc.mov", [72, 73]),
    ],
)
def test_cuts_in_real_clips(data, name, expected):
    frames = Video(data / "videos" / name).frames()
    assert [frame.index for frame, is_cut in mark_cuts(frames) if is_cut] == expected


@pytest.mark.parametrize("level", [0, 255])
@pytest.mark.parametrize(("fade_frames", "blank_frames"), [(3, 0), (12, 0), (12, 100), (75, 5)])
def test_fade_is_one_cut(level, fade_frames, blank_frames):
    (cut,) = find_cuts(draw_fade(level, fade_frames, blank_frames))
    assert 30 + fade_frames // 2 <= cut <= 30 + fade_frames


@pytest.mark.parametrize("weights", [[0.4], [1], [1, 1], [0.5, 1, 0.5], [1, 0.6, 0.3, 0.1]])
def test_flash_is_not_a_cut(weights):
    pictures = draw_shot(0, 40)
    flash = slice(20, 20 + len(weights))
    pictures[flash] = blend_frames(pictures[flash], 255, weights)
    assert find_cuts(pictures + draw_shot(1, 10)) == [40]


@pytest.mark.parametrize("rate", [0.5, 1, 2])
def test_cuts_at_low_frame_rates(rate):
    pictures = draw_shot(0, 5, speed=8) + draw_shot(1, 2, speed=8) + draw_shot(2, 6, speed=8)
    pictures[10] = np.full_like(pictures[10], 255)  # a flash
    assert find_cuts(pictures, rate) == [5, 7]


@pytest.mark.parametrize("rate", [0.5, 1, 5, 25])
def test_run_up_reproduces_the_cuts_of_a_full_run(rate):
    pictures = draw_shot(2, 9) + draw_fade(0, 40, 5) + draw_shot(3, 4) + draw_fade(255, 4, 0)
    cuts = find_cuts(pictures, rate)
    assert len(cuts) >= 3
    for resume_index in {cut - distance for cut in cuts for distance in (-1, 0, 1, 2, 9)}:
        first_index = max(0, resume_index - int(CUT_RUN_UP_S * rate))
        resumed = find_cuts(pictures, rate, first_index)
        assert [c for c in resumed if c > resume_index] == [c for c in cuts if c > resume_index]
