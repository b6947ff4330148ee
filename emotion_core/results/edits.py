"""The user's changes to one video: who is who, its segments, and the sensitivity.

Edits belong to the video's content, not to an analysis. A person is pinned to times and positions
in the picture, so an edit holds for any later analysis that finds those faces.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

from filelock import FileLock

from emotion_core.errors import MienError
from emotion_core.results.segments import MAX_SEGMENTS, Segment
from emotion_core.storage.files import read_versioned_json, write_json

FORMAT_VERSION = 1
Pin = tuple[float, float, float, str]  # time, x, y, the person's key


@dataclass
class Identity:
    name: str
    hidden: bool = False


@dataclass
class Edits:
    people: dict[str, Identity] = field(default_factory=dict)
    pins: list[Pin] = field(default_factory=list)
    segments: list[Segment] = field(default_factory=list)
    least_strength: float | None = None  # of the events that count; None is the default
    # The segment names that came from `--segments`. None if no segment was ever saved here.
    sheet_segment_names: list[str] | None = None
    # For each pinned track: the time, x and y of its first pin, and the time of its last.
    pin_spans: list[tuple[float, float, float, float]] = field(default_factory=list)
    merged_keys: list[str] = field(default_factory=list)  # of people who were merged into others

    @classmethod
    def load(cls, path: Path) -> "Edits":
        if not path.exists():
            return cls()
        stored = read_versioned_json(path, FORMAT_VERSION)
        return cls(
            {key: Identity(**identity) for key, identity in stored["people"].items()},
            [tuple(pin) for pin in stored["pins"]],
            [Segment(**segment) for segment in stored["segments"]],
            stored["least_strength"],
            stored.get("sheet_segment_names"),
            [tuple(span) for span in stored.get("pin_spans", ())],
            stored.get("merged_keys", []),
        )

    def save(self, path: Path) -> None:
        write_json(path, {"format_version": FORMAT_VERSION, **asdict(self)})

    def set_segments(self, segments: Iterable[Segment]) -> None:
        unique = sorted(dict.fromkeys(segments), key=lambda segment: segment.start)
        if len(unique) > MAX_SEGMENTS:
            raise MienError(f"a video can have at most {MAX_SEGMENTS} segments, got {len(unique)}")
        self.segments, self.sheet_segment_names = unique, self.sheet_segment_names or []


@contextmanager
def lock_edits(path: Path) -> Iterator[None]:
    """Hold this while reading and rewriting an edits file, so that no concurrent edit is lost."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        yield
