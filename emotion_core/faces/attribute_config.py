"""The face network's input, outputs and architecture. Saved beside the weights as config.json."""

from dataclasses import dataclass
from typing import Literal

MODEL_KIND = "face"
CROP_SIZE = 64
CROP_SPAN = 1.1  # in FER2013 crops; the margin keeps the jaw and a profile's nose in view
MOBILE_DEPTHS = (5, 7, 3)  # blocks per stage in MobileFaceNet

# The network's output columns, all in the crop's frame.
AXES_COLUMNS = slice(0, 6)  # the head's forward and up vectors
FACE_COLUMN = 6  # logit
OCCLUDED_COLUMN = 7  # logit
ORIENTATION_COLUMNS = slice(8, 12)  # logits of 0 to 3 clockwise quarter turns
GAZE_COLUMNS = slice(12, 14)  # the eyes in the head: right and up, from -1 to 1
ACTION_UNIT_COLUMNS = slice(14, None)  # logits

ACTION_UNIT_NAMES = {
    "AU01": "inner brow raiser",
    "AU02": "outer brow raiser",
    "AU04": "brow lowerer",
    "AU05": "upper lid raiser",
    "AU07": "lid tightener",
    "AU10": "upper lip raiser",
    "AU12": "lip corner puller",
    "AU16": "lower lip depressor",
    "AU17": "chin raiser",
    "AU18": "lip pucker",
    "AU24": "lip presser",
    "AU25": "lips part",
    "AU26": "jaw drop",
    "AU45": "blink",
}


@dataclass(frozen=True)
class FaceConfig:
    action_units: tuple[str, ...] = tuple(ACTION_UNIT_NAMES)
    architecture: Literal["residual", "mobile"] = "residual"  # "mobile" has MobileFaceNet's widths
    stem_width: int = 16
    widths: tuple[int, ...] = (48, 96, 160)  # channels per stage; each halves the resolution
    depths: tuple[int, ...] = (1, 1, 1)  # residual blocks per stage
    feature_count: int = 256

    @property
    def output_count(self) -> int:
        return ACTION_UNIT_COLUMNS.start + len(self.action_units)
