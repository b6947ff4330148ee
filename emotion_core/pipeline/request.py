"""The description of one video analysis, for any process that may run it."""

from dataclasses import dataclass, field
from pathlib import Path

from emotion_core.pipeline.settings import Settings
from emotion_core.storage.workspace import Workspace


@dataclass(frozen=True)
class AnalysisRequest:
    """Holds only plain values, so it pickles, and pydantic converts it to and from JSON."""

    video_path: Path
    settings: Settings = field(default_factory=Settings)
    workspace: Workspace = field(default_factory=Workspace.default)
    directory: Path | None = None  # for the result; by default, one in the workspace
    model: str | Path | None = None  # these three as for `Engine`
    micro_model: str | Path | None = None
    device: str | None = None
    video_name: str | None = None  # by default, the file's name
    video_digest: str | None = None  # if it is known, the file is not hashed again
