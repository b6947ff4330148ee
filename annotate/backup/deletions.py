"""The on-disk record of backup deletions, without which a restart would restore deleted data."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from emotion_core.storage.files import read_versioned_json, write_json

FORMAT_VERSION = 1


class DeletionLog:
    """Part names by workspace key, with one JSON file per key in `directory`."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self.parts: dict[str, set[str]] = {
            path.stem: set(read_versioned_json(path, FORMAT_VERSION)["parts"])
            for path in directory.glob("[!.]*.json")
        }

    def add_parts(self, key: str, names: Iterable[str]) -> None:
        self.parts.setdefault(key, set()).update(names)
        content = {"format_version": FORMAT_VERSION, "parts": sorted(self.parts[key])}
        with suppress(OSError):  # deleting must work on a full disk
            write_json(self._directory / f"{key}.json", content)

    def remove_key(self, key: str) -> None:
        (self._directory / f"{key}.json").unlink(missing_ok=True)
        self.parts.pop(key, None)
