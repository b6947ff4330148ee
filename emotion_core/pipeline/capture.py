"""Capturing crops of one person who holds one expression."""

from dataclasses import dataclass, field

import numpy as np

from emotion_core.media.frame import Pixels
from emotion_core.pipeline.batch import Observation
from emotion_core.pipeline.measures import is_measurable

TARGET_CROP_COUNT, TARGET_DURATION_S = 50, 5.0
MIN_CROP_COUNT = 6  # enough for a training and a test split
_MIN_LIVE_CROP_COUNT = 20  # at low frame rates, a capture continues until it has this many
_MIN_FACE_HEIGHT = 60  # pixels
_MIN_BRIGHTNESS = 45  # the crop's 95th percentile, which depends less on skin tone than the mean
# a second face this tall, relative to the largest, makes the subject ambiguous
_AMBIGUOUS_HEIGHT_RATIO = 0.7

ADVICE = {
    "missing": "No face is in view. Look at the camera.",
    "crowded": "More than one face is in view.",
    "small": "The face is too small. Move closer.",
    "dark": "The face is too dark. Turn toward a light.",
    "turned": "The face is turned away or covered.",
}


def select_usable_crop(observation: Observation) -> Pixels | str:
    """Return the largest face's crop, or the `ADVICE` key of the reason for rejection."""
    if not len(observation.faces):
        return "missing"
    heights = observation.faces.xywh[:, 3]
    row = int(heights.argmax())
    if (heights > _AMBIGUOUS_HEIGHT_RATIO * heights[row]).sum() > 1:
        return "crowded"
    if heights[row] < _MIN_FACE_HEIGHT:
        return "small"
    if np.percentile(observation.crops[row], 95) < _MIN_BRIGHTNESS:
        return "dark"
    return observation.crops[row] if is_measurable(observation.columns)[row] else "turned"


@dataclass
class Capture:
    """Collects ten crops per second from a camera. The timer pauses while the face is unusable."""

    expression: str
    crops: list[Pixels] = field(default_factory=list)
    _elapsed_s: float = 0.0
    _last_usable_time: float | None = None

    @property
    def progress(self) -> float:
        time_fraction = min(
            self._elapsed_s / TARGET_DURATION_S, len(self.crops) / _MIN_LIVE_CROP_COUNT
        )
        return min(1.0, max(time_fraction, len(self.crops) / TARGET_CROP_COUNT))

    def add_observation(self, observation: Observation) -> None:
        crop = select_usable_crop(observation)
        if self.progress >= 1 or isinstance(crop, str):
            self._last_usable_time = None
            return
        if self._last_usable_time is not None:
            self._elapsed_s += observation.frame.time - self._last_usable_time
        self._last_usable_time = observation.frame.time
        if self._elapsed_s >= len(self.crops) * TARGET_DURATION_S / TARGET_CROP_COUNT:
            self.crops.append(crop)
