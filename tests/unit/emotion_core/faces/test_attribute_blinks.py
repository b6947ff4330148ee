import numpy as np
import pytest

from emotion_core.faces.attribute_blinks import detect_blinks


def make_closure(times, peaks, resting=0.1, seed=0):
    pulses = sum(0.45 * np.exp(-(((times - peak) / 0.07) ** 2)) for peak in peaks)
    return resting + pulses + np.random.default_rng(seed).normal(0, 0.01, len(times))


@pytest.mark.parametrize("frame_rate", [15, 25, 60, 120])
@pytest.mark.parametrize("resting", [0.02, 0.4])
def test_each_blink_is_found_once_at_any_frame_rate_and_resting_level(frame_rate, resting):
    times, peaks = np.arange(0, 6, 1 / frame_rate), [1, 3, 3.45]
    blinks = detect_blinks(times, make_closure(times, peaks, resting))
    assert [blink.peak for blink in blinks] == pytest.approx(peaks, abs=0.04)
    assert all(blink.start < blink.peak < blink.end < blink.start + 0.35 for blink in blinks)


def test_a_long_downward_look_is_not_a_blink():
    times = np.arange(0, 6, 0.04)
    assert detect_blinks(times, make_closure(times, []) + 0.4 * ((times > 2) & (times < 4))) == []


def test_blinks_are_detected_in_measured_time_only():
    times = np.arange(0, 20.01, 0.04)
    closure = np.where(times <= 10, make_closure(times, [2, 5, 15]), np.nan)
    assert [blink.peak for blink in detect_blinks(times, closure)] == pytest.approx([2, 5], abs=0.1)


@pytest.mark.parametrize("times", [np.arange(0, 60, 0.2), np.zeros(0)])
def test_sparse_or_absent_frames_have_no_blinks(times):
    assert detect_blinks(times, make_closure(times, [0.5])) == []
