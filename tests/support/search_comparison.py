"""Comparing the default face search with a search of every frame."""

from collections import Counter

import numpy as np

from emotion_core import Settings
from emotion_core.faces.detections import compute_iou, match_detections

_MIN_IOU = 0.5


def compare_searches(engine, clip, workspace, end=30):
    """Count the full search's faces: all, `matched` by the default, and with the `same_label`."""
    full, default = (
        engine.analyse_video(
            clip, Settings(end=end, search_every_frame=is_full), workspace=workspace
        )
        for is_full in (True, False)
    )
    counts = Counter()
    for full_frame, default_frame in zip(full.frames(), default.frames(), strict=True):
        expected, actual = full_frame["faces"], default_frame["faces"]
        iou = compute_iou(_stack_boxes(expected), _stack_boxes(actual))
        counts["faces"] += len(expected)
        for row, column in zip(*match_detections(iou, _MIN_IOU), strict=True):
            counts["matched"] += 1
            counts["same_label"] += _get_top_label(expected[row]) == _get_top_label(actual[column])
    return counts


def _stack_boxes(faces):
    return np.array([face["box"] for face in faces], np.float32).reshape(-1, 4)


def _get_top_label(face):
    return max(face["scores"], key=face["scores"].get)
