"""Named time ranges of a video, such as the opening or the questions."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from emotion_core.errors import MienError
from emotion_core.media.timestamps import format_time, parse_time
from emotion_core.storage.sheets import Row, read_table

WHOLE_SEGMENT = "all"  # summary.csv's name for the entire analysed range
MAX_SEGMENTS = 1000  # per video
MAX_NAME_LENGTH = 80

_REQUIRED_COLUMNS = {
    "name": ("segment", "segment name", "label", "title"),
    "start": ("start time", "start s", "begin", "begin time", "from"),
    "end": ("end time", "end s", "stop", "to"),
}
_OPTIONAL_COLUMNS = {"video": ("video name", "video file", "clip", "file", "file name")}
_TOTAL_PATTERN = re.compile(
    r"((grand |sub[- ]?)?total[se]?( (time|duration|length))?|sum|summe|gesamt|totaal"
    r"|合[计計]|합계)\s*(\(.*\))?:?",
    re.IGNORECASE,
)
_END_TOLERANCE_S = 0.05  # times are displayed in tenths of a second


@dataclass(frozen=True)
class Segment:
    name: str
    start: float  # seconds
    end: float
    # The sheet's `video` cell, set by `read_segments`. Not a field: never stored or compared.
    video = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", validate_name(self.name, reserved=WHOLE_SEGMENT))
        if not 0 <= self.start < self.end < math.inf:
            raise MienError(
                f"the segment '{self.name}' must end after it starts, at finite times >= 0;"
                f" got start={self.start:g}, end={self.end:g}"
            )


def validate_name(name: str, reserved: str) -> str:
    """Return `name` with each run of whitespace and control characters replaced by a space."""
    name = re.sub(r"[\s\x00-\x1f\x7f]+", " ", name).strip()
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise MienError(f"a name needs 1 to {MAX_NAME_LENGTH} characters, got {len(name)}")
    if name.casefold() == reserved.casefold():
        raise MienError(f"'{reserved}' is a name that Mien uses itself; choose another")
    return name


def read_segments(path: str | Path, video_name: str | None = None) -> list[Segment]:
    """Read a CSV or xlsx sheet with the columns name, start and end (seconds, m:ss or h:mm:ss).

    An optional `video` column assigns each row to a video, by file name or stem. With
    `video_name`, only that video's rows are returned, and there must be at least one.
    """
    path = Path(path)
    rows = read_table(path, _REQUIRED_COLUMNS, _OPTIONAL_COLUMNS, max_mb=5)
    rows = [row for row in rows if not _TOTAL_PATTERN.fullmatch(row["name"] or row["video"])]
    row_counts = Counter(row["video"] for row in rows)
    segment_count = max(row_counts.values(), default=0)
    if not 0 < segment_count <= MAX_SEGMENTS:
        raise MienError(
            f"{path.name}: {segment_count} segments; 1 to {MAX_SEGMENTS} can be imported"
        )
    segments = [_parse_row(row, requires_video=any(row_counts)) for row in rows]
    if video_name is None:
        return segments
    if selected := _select_segments(segments, video_name):
        return selected
    raise MienError(f"{path.name}: {_describe_mismatch(segments, video_name)}")


def fit_segments(
    segments: Iterable[Segment], video_name: str, duration: float
) -> tuple[list[Segment], list[str]]:
    """Select the segments of `video_name`, and clip their ends to `duration` seconds.

    Returns the segments and messages for the user. A start at or after `duration` is an error.
    """
    segments = list(segments)
    selected = _select_segments(segments, video_name)
    if segments and not selected:
        return [], [f"No segments were added: {_describe_mismatch(segments, video_name)}."]
    video_end = f"after the video's end at {format_time(duration)}"
    messages = []
    for segment in selected:
        if segment.start >= duration:
            cause = _explain_hours(segment.start, duration) or (
                "; check that the times belong to this video, and are in seconds, m:ss or h:mm:ss"
            )
            raise MienError(
                f"the segment '{segment.name}' starts at {format_time(segment.start)},"
                f" {video_end}{cause}"
            )
        if segment.end > duration + _END_TOLERANCE_S:
            messages.append(
                f"The segment '{segment.name}' ends at {format_time(segment.end)}, {video_end},"
                f" and was cut to it{_explain_hours(segment.end, duration)}."
            )
    fitted = [Segment(s.name, s.start, min(s.end, duration)) for s in selected]
    return fitted, messages


def _parse_row(row: Row, requires_video: bool) -> Segment:
    try:
        segment = Segment(row["name"], parse_time(row["start"]), parse_time(row["end"]))
    except MienError as error:
        raise MienError(f"{row.location}: {error}") from error
    if requires_video and not row["video"]:
        raise MienError(
            f"{row.location}: 'video' is empty; name the video in every row, or in none"
        )
    object.__setattr__(segment, "video", row["video"])
    return segment


def _normalize_path(text: str) -> PureWindowsPath:
    """Accept both path separators, and ignore case and macOS's decomposed accents."""
    return PureWindowsPath(unicodedata.normalize("NFC", text).casefold())


def _select_segments(segments: list[Segment], video_name: str) -> list[Segment]:
    video = _normalize_path(video_name)
    paths = {segment.video: _normalize_path(segment.video) for segment in segments if segment.video}
    matches = [text for text, path in paths.items() if path.name in (video.name, video.stem)]
    if len({paths[text].parent for text in matches}) > 1:
        raise MienError(
            f"the segments' 'video' column has several values that could mean {video_name}:"
            f" {', '.join(matches)}; give the videos distinct file names"
        )
    return [segment for segment in segments if not segment.video or segment.video in matches]


def _describe_mismatch(segments: list[Segment], video_name: str) -> str:
    names = list(dict.fromkeys(segment.video for segment in segments))
    listed = ", ".join(names[:5]) + (", …" if len(names) > 5 else "")
    return f"the 'video' column has no row for {video_name}, only for {listed}"


def _explain_hours(time: float, duration: float) -> str:
    """Return a hint if `time` is plausibly an m:ss value that a spreadsheet stored as h:mm."""
    if time % 60 or time / 60 > duration + 1:
        return ""
    minutes, seconds = divmod(round(time / 60), 60)
    return (
        f"; a spreadsheet reads {minutes}:{seconds:02} as hours and minutes,"
        f" so if minutes and seconds were meant, write 0:{minutes:02}:{seconds:02}"
    )
