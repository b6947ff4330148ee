"""On-disk cache of the finished folds and trials of a resumable run."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from emotion_core.errors import MienError
from emotion_core.storage.files import read_versioned_json, write_json

FORMAT_VERSION = 1


class ResultCache:
    def __init__(self, path: Path, identity: str) -> None:
        """`identity` hashes the data and the settings. A file with another one is refused."""
        self.path, self.identity = path, identity
        self.entries: dict[str, Any] = {}
        if path.exists():
            stored = read_versioned_json(path, FORMAT_VERSION)
            if stored.get("identity") != identity:
                raise MienError(
                    f"{path}: these results are of other data or settings; "
                    "repeat those to resume, or choose another output directory"
                )
            self.entries = stored["entries"]

    def get_or_compute(self, key: str, compute: Callable[[], Any]) -> Any:
        """Return the stored JSON value for `key`, computing and storing it if absent."""
        if key not in self.entries:
            self.entries[key] = compute()
            write_json(
                self.path,
                {
                    "format_version": FORMAT_VERSION,
                    "identity": self.identity,
                    "entries": self.entries,
                },
            )
        return self.entries[key]
