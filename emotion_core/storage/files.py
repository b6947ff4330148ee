"""Atomic file writes, and JSON files with a format version."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from emotion_core.errors import MienError


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which is fsynced and renamed to `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(value, indent=2) + "\n", encoding="utf-8")


def read_versioned_json(path: Path, version: int) -> dict[str, Any]:
    """Read a JSON object whose `format_version` is at most `version`."""
    try:
        stored: dict[str, Any] = json.loads(path.read_bytes())
        stored_version = int(stored["format_version"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise MienError(f"{path}: missing, damaged or not written by Mien") from error
    if stored_version > version:
        raise MienError(
            f"{path}: written by a newer Mien (format {stored_version}); upgrade to open it"
        )
    return stored
