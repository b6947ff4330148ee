"""Detection of brief facial movements in raw video."""

from emotion_core.micro.spotting.records import (
    DEFAULT_STRENGTH,
    EVENT,
    MIN_STRENGTH,
    REGIONS,
    SPAN,
    SpottingResult,
)
from emotion_core.micro.spotting.spotter import Spotter

__all__ = [
    "DEFAULT_STRENGTH",
    "EVENT",
    "MIN_STRENGTH",
    "REGIONS",
    "SPAN",
    "Spotter",
    "SpottingResult",
]
