"""What to analyse in a video."""

import math
from dataclasses import dataclass
from typing import Any

from emotion_core.errors import MienError


@dataclass(frozen=True)
class Settings:
    start: float = 0.0  # seconds
    end: float | None = None
    ignore: tuple[tuple[float, float, float, float], ...] = ()  # x, y, width, height in pixels
    search_every_frame: bool = False  # slower; the default follows faces between searches
    events: bool = True  # look for brief movements

    def __post_init__(self) -> None:
        if not 0 <= self.start < math.inf:
            raise MienError(f"start must be finite and >= 0, got {self.start:g}")
        if self.end is not None and not self.start < self.end < math.inf:
            raise MienError(
                f"end must be finite and after the start, got start={self.start:g},"
                f" end={self.end:g}"
            )
        for region in self.ignore:
            if len(region) != 4 or not all(map(math.isfinite, region)) or min(region[2:]) <= 0:
                raise MienError(
                    f"ignore takes regions as x,y,width,height with sides above 0, got {region}"
                )

    def to_json(self) -> dict[str, Any]:
        return {
            "start": float(self.start),
            "end": None if self.end is None else float(self.end),
            "ignore": [[float(value) for value in region] for region in self.ignore],
            "search_every_frame": self.search_every_frame,
            "events": self.events,
        }
