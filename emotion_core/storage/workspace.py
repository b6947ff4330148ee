"""The directory that holds a user's analyses, edits, labels, models and uploaded videos."""

import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_data_path

from emotion_core.errors import MienError

_ID_PATTERN = re.compile(r"[0-9a-f]{16,32}")


@dataclass(frozen=True)
class Workspace:
    """`root` is the directory, which is created on the first write."""

    root: Path

    @classmethod
    def default(cls) -> "Workspace":
        """`MIEN_WORKSPACE`, or else the user's data directory."""
        from emotion_core.config import get_config  # `mien --help` must not import pydantic

        root = get_config().workspace
        return cls(Path(root).expanduser().resolve() if root else user_data_path("mien", False))

    def get_visitor_workspace(self, key: str) -> "Workspace":
        """The private workspace of one visitor to a server that runs on this one."""
        return Workspace(self.root / "visitors" / _validate_id(key))

    def list_visitor_workspaces(self) -> list["Workspace"]:
        directories = self.root.glob("visitors/*")
        return [Workspace(path) for path in directories if _ID_PATTERN.fullmatch(path.name)]

    def get_video_directory(self, digest: str) -> Path:
        """Holds what belongs to a video's content: edits, the upload and the playback copy."""
        return self.root / "videos" / _validate_id(digest)

    def get_edits_path(self, digest: str) -> Path:
        return self.get_video_directory(digest) / "edits.json"

    def get_analysis_directory(self, analysis_id: str) -> Path:
        return self.root / "analyses" / _validate_id(analysis_id)

    def derive_analysis_directory(self, *identity: object) -> Path:
        """The same video, settings and models get the same directory, so that a rerun resumes."""
        digest = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()
        return self.get_analysis_directory(digest[:16])


def _validate_id(name: str) -> str:
    if not _ID_PATTERN.fullmatch(name):
        raise MienError("no such analysis or video")
    return name
