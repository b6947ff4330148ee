"""Semi-synthetic spotting benchmark, with warps applied to real clips.

python -m benchmarks.spotting DATA [SECTION...]
"""

import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np
import torch

from emotion_core import Video
from emotion_core.micro.spotting import DEFAULT_STRENGTH, MIN_STRENGTH, REGIONS
from emotion_core.micro.spotting.event_map import compute_event_map
from tests.support.face_warps import KINDS, apply_warps, schedule_warps
from tests.support.footage import FRAME_RATE, write_video
from tests.support.spotting_runs import (
    Clip,
    SpottingRun,
    classify_events,
    classify_smile_onsets,
    is_correct_category,
    load_engine,
    load_micro_classifier,
    observe_frames,
)
from tests.support.still_face import render_still_face

DURATION_RANGE_S = (0.2, 0.4)
EVENT_TIMES = ("onset", "apex", "offset")


def get_listener_clip(videos: Path) -> Clip:
    """Held out. The first 100 s, crying_laughing, stage_cuts and acted_* were used for tuning."""
    return Clip(videos / "conversation_200s.mp4", start=100)


def get_speaker_clips(videos: Path) -> list[Clip]:
    return [Clip(videos / f"{name}.mp4") for name in ("speech_glasses", "speech_vfr", "debate_cut")]


def format_fraction(hits: Sequence[bool]) -> str:
    return f"{np.mean(hits):.2f} ({sum(hits)}/{len(hits)})" if hits else "none"


def format_recall(
    runs: Sequence[SpottingRun], min_strength: float = DEFAULT_STRENGTH, kind: str | None = None
) -> str:
    matches = [
        pair
        for run in runs
        for pair in run.match_warps(min_strength)
        if kind in (None, pair[0].kind)
    ]
    matched_warps = {warp for warp, _ in matches}
    hits = [
        warp in matched_warps for run in runs for warp in run.warps if kind in (None, warp.kind)
    ]
    categories = classify_events(event for _, event in matches).category
    is_correct = list(map(is_correct_category, (warp for warp, _ in matches), categories))
    return f"recall {format_fraction(hits)}, right category {format_fraction(is_correct)}"


def format_false_positives(
    runs: Sequence[SpottingRun], min_strength: float = DEFAULT_STRENGTH
) -> str:
    count = sum(
        len(run.select_events(min_strength)) - len(run.match_warps(min_strength)) for run in runs
    )
    seconds = sum(run.sum_seconds() for run in runs)
    return f"{60 * count / max(seconds, 1e-9):.1f} others a minute ({count} in {seconds:.0f} s)"


def format_results(runs: Sequence[SpottingRun]) -> str:
    return f"{format_recall(runs)}, {format_false_positives(runs)}"


def print_summary(name: str, clips: Sequence[Clip], seed_count: int, temporary_clip: Path) -> None:
    clean = [clip.spot_with_warps(temporary_clip, None) for clip in clips]
    runs = [
        clip.spot_with_warps(temporary_clip, DURATION_RANGE_S, 100 * number + seed)
        for number, clip in enumerate(clips)
        for seed in range(seed_count)
    ]
    print(f"{name}: {format_results(runs)}; without warps {format_false_positives(clean)}")
    for kind in KINDS:
        print(f"  {kind}: {format_recall(runs, kind=kind)}")
    for strength in (MIN_STRENGTH, 1.5):
        recall, rate = format_recall(runs, strength), format_false_positives(clean, strength)
        print(f"  at strength {strength}: {recall}; without warps {rate}")
    pairs = [pair for run in runs for pair in run.match_warps()]
    for end in EVENT_TIMES:
        error = np.median([abs(event[end] - getattr(warp, end)) for warp, event in pairs])
        print(f"  median error of the {end}: {1000 * error:.0f} ms")
    speaking = sum(run.sum_seconds(speaking_only=True) for run in clean)
    print(f"  marked as speaking: {speaking / sum(run.sum_seconds() for run in clean):.0%}")


def measure_listening(videos: Path, temporary_clip: Path) -> None:
    print_summary("listening", [get_listener_clip(videos)], 3, temporary_clip)


def measure_speaking(videos: Path, temporary_clip: Path) -> None:
    print_summary("speaking", get_speaker_clips(videos), 9, temporary_clip)


def measure_durations(videos: Path, temporary_clip: Path) -> None:
    for ms in (80, 120, 200, 300, 400, 500):
        run = get_listener_clip(videos).spot_with_warps(temporary_clip, (ms / 1000, ms / 1000), ms)
        print(f"{ms} ms: {format_recall([run])}")


def measure_sizes(videos: Path, temporary_clip: Path) -> None:
    clip = get_listener_clip(videos)
    for scale in (0.67, 0.45, 0.34, 0.25):
        runs = [clip.spot_with_warps(temporary_clip, DURATION_RANGE_S, s, scale) for s in (0, 1)]
        print(f"face of {np.median(runs[0].face_heights):.0f} px: {format_results(runs)}")


def measure_frame_rates(videos: Path, temporary_clip: Path) -> None:
    for rate in (24, 60, 200):
        for ms in (40, 300):
            warps = schedule_warps(0, 24, (ms / 1000, ms / 1000), rate)
            footage = render_still_face(np.arange(24 * rate) / rate, 120)
            run = SpottingRun.from_frames(apply_warps(footage, warps), warps)
            cost = f"{1000 * run.cpu_s / 24:.0f} ms of CPU a second"
            print(f"{rate} frames a second, {ms} ms: {format_results([run])}, {cost}")


def measure_still(videos: Path, temporary_clip: Path) -> None:
    for height, shake, noise in ((70, 1.0, 4.0), (120, 1.5, 6.0), (200, 1.0, 4.0)):
        footage = render_still_face(
            100 + np.arange(60 * FRAME_RATE) / FRAME_RATE, height, shake, noise
        )
        video = Video(write_video(temporary_clip, (frame.bgr() for frame, _ in footage)))
        rate = format_false_positives([SpottingRun.from_frames(video.frames())])
        print(f"still face of {height} px, shake {shake}, noise {noise}: {rate}")


def measure_flows(videos: Path, temporary_clip: Path) -> None:
    """Compare the events' DIS maps with TV-L1 (the training maps' method) on whole frames."""
    run = get_listener_clip(videos).spot_with_warps(temporary_clip, DURATION_RANGE_S)
    print(format_results([run]))
    warps, events = zip(*run.match_warps(), strict=True)
    times = {float(event[name]) for event in events for name in EVENT_TIMES}
    batches = observe_frames(Video(temporary_clip).frames())
    by_time = {item.frame.time: item for b in batches for item in b if item.frame.time in times}
    classifier, maps = load_micro_classifier(), []
    for event in events:
        onset, apex, offset = (by_time[event[name]] for name in EVENT_TIMES)
        endpoints = [(end.frame.grey, end.faces.landmarks[0]) for end in (onset, offset)]
        region = REGIONS[event["region"]]
        maps.append(compute_event_map(endpoints, apex.frame.grey, region, classifier.crop, "tvl1"))
    tvl1, dis = classifier.classify(np.array(maps)), classify_events(events)
    print(f"same category {format_fraction(list(tvl1.category_index == dis.category_index))}")
    print(f"same emotion {format_fraction(list(tvl1.emotion_index == dis.emotion_index))}")
    for name, categories in (("TV-L1", tvl1.category), ("DIS", dis.category)):
        is_correct = list(map(is_correct_category, warps, categories))
        print(f"{name}: right category {format_fraction(is_correct)}")


def measure_smiles(videos: Path, temporary_clip: Path) -> None:
    for name in ("conversation_200s.mp4", "face_then_none_hevc.mov", "crying_laughing.mp4"):
        hits = [category == "positive" for category in classify_smile_onsets(Clip(videos / name))]
        print(f"{name}: smile onsets positive {format_fraction(hits)}")


def measure_untouched(videos: Path, temporary_clip: Path) -> None:
    for path in sorted(videos.iterdir()):
        run = SpottingRun.from_frames(Video(path).frames())
        cost = 1000 * run.cpu_s / max(1, len(run.face_heights))
        counts = Counter(classify_events(run.select_events()).category)
        speaking_s = run.sum_seconds(speaking_only=True)
        print(
            f"{path.name}: {format_false_positives([run])}, {speaking_s:.0f} s speaking,"
            f" {dict(counts)}, {cost:.2f} ms of CPU a face and frame"
        )


SECTIONS: dict[str, Callable[[Path, Path], None]] = {
    section.__name__.removeprefix("measure_"): section
    for section in (
        measure_listening,
        measure_speaking,
        measure_durations,
        measure_sizes,
        measure_frame_rates,
        measure_still,
        measure_flows,
        measure_smiles,
        measure_untouched,
    )
}

if __name__ == "__main__":
    # Single-threaded, so that `time.thread_time` covers all of the spotter's work.
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    print(f"detector: {load_engine().detector.name}")
    with tempfile.TemporaryDirectory() as directory:
        for section in sys.argv[2:] or SECTIONS:
            SECTIONS[section](Path(sys.argv[1], "videos"), Path(directory, "copy.mp4"))
