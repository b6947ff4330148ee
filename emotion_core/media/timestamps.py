"""Parsing and formatting of times within a video."""

import re

from emotion_core.errors import MienError

_TIME_PATTERN = re.compile(r"(?:(?:(\d{1,9}):)?(\d{1,9}):)?(\d+(?:[.,]\d*)?|[.,]\d+)\s*s?")
_THOUSANDS_PATTERN = re.compile(r"[1-9]\d{0,2},\d{3}")


def parse_time(text: str) -> float:
    """Parse `90`, `90,5`, `1:30` or `0:01:30.5` as seconds."""
    match = _TIME_PATTERN.fullmatch(text.strip())
    if not match:
        raise MienError(f"'{text}' is not a time; write seconds, m:ss or h:mm:ss")
    if _THOUSANDS_PATTERN.fullmatch(match[0]):
        raise MienError(f"'{text}' could be seconds or thousands; write it with a point or as m:ss")
    hours, minutes = int(match[1] or 0), int(match[2] or 0)
    seconds = float(match[3].replace(",", "."))
    if match[2] and seconds >= 60:
        raise MienError(f"'{text}' is not a time: the seconds must be below 60")
    if match[1] and minutes >= 60:
        raise MienError(f"'{text}' is not a time: the minutes in h:mm:ss must be below 60")
    return hours * 3600 + minutes * 60 + seconds


def format_time(seconds: float) -> str:
    """Format as `1:05.2`, or as `1:00:05.2` from one hour on."""
    minutes, tenths = divmod(round(max(seconds, 0) * 10), 600)
    hours, minutes = divmod(minutes, 60)
    return (f"{hours}:{minutes:02}" if hours else f"{minutes}") + f":{tenths / 10:04.1f}"
