"""Expression model configuration, stored as config.json beside the weights."""

from dataclasses import dataclass
from typing import Literal

EXPRESSIONS = ("neutral", "happy", "surprise", "sad", "angry", "disgust", "fear", "contempt")
# The adjective that follows "looks".
ADJECTIVES = dict(zip(EXPRESSIONS, EXPRESSIONS, strict=True)) | {
    "surprise": "surprised",
    "disgust": "disgusted",
    "fear": "afraid",
    "contempt": "contemptuous",
}
CROP_SIZE = 48


@dataclass(frozen=True)
class ExpressionConfig:
    labels: tuple[str, ...] = EXPRESSIONS
    widths: tuple[int, ...] = (64, 128, 256)  # channels per stage
    depths: tuple[int, ...] = (2, 2, 2)  # blocks per stage
    dropout: float = 0.1
    architecture: Literal["residual", "plain"] = "residual"
    hidden_units: int = 0  # width of the plain architecture's dense layer
    average_mirror: bool = False  # average with the mirrored crop at inference (twice the cost)
    personal_labels: tuple[str, ...] = ()  # those captured for a personal fit, if recorded
