"""Flicker, jitter and lag of live results, and their agreement with an offline analysis.

python -m benchmarks.live_steadiness CLIP [--seconds 60]
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from emotion_core import Engine, Video
from emotion_core.media.shots import mark_cuts
from emotion_core.pipeline.decode_pass import observe_frames
from emotion_core.pipeline.live.smoothing import get_display_label
from emotion_core.pipeline.live.stream import LiveStream
from emotion_core.pipeline.measures import smooth_scores

_MAX_FLICKER_S = 0.2
_MAX_LAG_FRAMES = 15


def count_flickers(labels: list[str], times: np.ndarray) -> int:
    """Count the labels that are displayed for less than `_MAX_FLICKER_S`."""
    change_times = times[1:][np.array(labels[1:]) != np.array(labels[:-1])]
    return int((np.diff(change_times) < _MAX_FLICKER_S).sum())


def compute_jitter(boxes: list) -> float:
    """Return the mean absolute second difference of `boxes`, in pixels."""
    return float(np.abs(np.diff(boxes, 2, axis=0)).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clip", type=Path, help="a video with one face in every frame")
    parser.add_argument("--seconds", type=float, default=60)
    options = parser.parse_args()
    engine, video = Engine(), Video(options.clip)
    labels, stream = engine.classifier.labels, LiveStream(engine, ThreadPoolExecutor(1))
    frame_times, raw_labels, live_labels, raw_boxes, live_boxes = [], [], [], [], []
    start_time = time.process_time()
    for frame in video.frames(end=options.seconds):
        result = stream.process_frame(frame)
        frame_times.append(frame.time)
        raw_labels.append(get_display_label(labels, result.observation.scores[0]))
        raw_boxes.append(result.observation.faces.xywh[0])
        live_labels.append(result.faces[0].looks)
        live_boxes.append(result.faces[0].box)
    times = np.array(frame_times)
    frame_cpu_ms = 1000 * (time.process_time() - start_time) / len(times)

    batches = observe_frames(engine, mark_cuts(video.frames(end=options.seconds)))
    scores = np.array([observation.scores[0] for batch in batches for observation in batch])
    smoothed = smooth_scores(scores, times, np.zeros(len(times), int))
    offline_labels = np.array([get_display_label(labels, row) for row in smoothed])
    agreements = [
        np.mean(offline_labels[: len(times) - lag] == live_labels[lag:])
        for lag in range(_MAX_LAG_FRAMES)
    ]
    best_lag_s = np.argmax(agreements) * video.frame_interval

    print(f"{frame_cpu_ms:.1f} ms of CPU a frame, {len(times)} frames")
    for name, frame_labels, boxes in (
        ("Raw", raw_labels, raw_boxes),
        ("Displayed", live_labels, live_boxes),
    ):
        flicker_count, jitter = count_flickers(frame_labels, times), compute_jitter(boxes)
        print(f"{name}: {flicker_count} flickers, {jitter:.2f} px of box jitter")
    print(f"Mean box offset: {np.abs(np.array(raw_boxes) - live_boxes).mean():.1f} px")
    print(f"Agreement with the offline labels: {agreements[0]:.1%} of frames")
    print(f"Maximum agreement: {max(agreements):.1%}, at a lag of {best_lag_s:.2f} s")


if __name__ == "__main__":
    main()
