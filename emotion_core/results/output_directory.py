"""Choosing the directory for a clip's results."""

import time
from contextlib import suppress
from pathlib import Path

from emotion_core.errors import MienError
from emotion_core.media.video import Video
from emotion_core.storage.analysis_store import DATA_DIRECTORY, AnalysisStore, read_state

_CLAIM_TIMEOUT_S = 1.0


def choose_output_directory(parent: Path, video: Video) -> Path:
    """`parent/<stem>`, or `parent/<stem>-<digest>` if that holds other files than this video's."""
    stem = video.path.stem.strip(". ") or "clip"
    candidates = (parent / stem, parent / f"{stem}-{video.digest[:8]}")
    for directory in filter(AnalysisStore.exists, candidates):
        if read_state(directory).video["digest"] == video.digest:
            return directory
    for directory in candidates:
        if _is_unused(directory) and _claim_directory(directory, video.digest):
            return directory
    raise MienError(f"{video.name}: {candidates[0]} and {candidates[1]} both hold other files")


def _is_unused(directory: Path) -> bool:
    if not directory.is_dir():
        return not directory.exists()
    names = (DATA_DIRECTORY, "lock", "claim", "pending")
    return all(path.name in names for path in directory.rglob("*"))


def _claim_directory(directory: Path, digest: str) -> bool:
    """Two machines may choose one name at once. Creating a file is atomic even where locks fail."""
    path = directory / DATA_DIRECTORY / "claim"
    path.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError), path.open("x") as file:
        file.write(digest)
    if not path.read_text():  # its creator is about to write, or was killed first
        time.sleep(_CLAIM_TIMEOUT_S)
        with path.open("a") as file:
            file.write(digest)
    return path.read_text().startswith(digest)
