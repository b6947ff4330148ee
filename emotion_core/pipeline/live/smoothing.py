"""Causal smoothing of one face's box, scores and label."""

import math
from collections.abc import Sequence

from emotion_core.expression.palette import UNCLEAR, UNMEASURED
from emotion_core.faces.detections import Floats
from emotion_core.pipeline.measures import is_close_call

_SCORE_TIME_CONSTANT_S, _BOX_TIME_CONSTANT_S = 0.08, 0.2
_BOX_JITTER = 0.03  # in face heights; a box with a larger error converges faster
_LABEL_DELAY_S = 0.13


class TemporalSmoother:
    def __init__(self, labels: Sequence[str], time: float, xywh: Floats, scores: Floats) -> None:
        self.labels, self.time, self.xywh, self.scores = labels, time, xywh, scores
        self.looks = ""
        self._agreement_time = -math.inf  # when the label last matched the scores

    def update(self, time: float, xywh: Floats, scores: Floats, measurable: bool) -> None:
        step, self.time = time - self.time, time
        error = float(abs(xywh - self.xywh).max() / max(xywh[3], 1)) / _BOX_JITTER
        self.xywh = _decay_toward(self.xywh, xywh, step * (1 + error**2) / _BOX_TIME_CONSTANT_S)
        self.scores = _decay_toward(self.scores, scores, step / _SCORE_TIME_CONSTANT_S)
        label = get_display_label(self.labels, self.scores) if measurable else UNMEASURED
        if label == self.looks or time - self._agreement_time > _LABEL_DELAY_S:
            self.looks, self._agreement_time = label, time


def get_display_label(labels: Sequence[str], scores: Floats) -> str:
    return UNCLEAR if is_close_call(scores) else labels[int(scores.argmax())]


def _decay_toward(old: Floats, new: Floats, time_constants: float) -> Floats:
    return new + (old - new) * math.exp(-time_constants)
