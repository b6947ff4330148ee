"""In-memory caches of values that are slow to compute from a workspace's files."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from weakref import WeakSet

from cachetools import TTLCache

IDLE_TIMEOUT_S = 1800
_caches: "WeakSet[PathCache[Any]]" = WeakSet()


@dataclass
class _Entry:
    version: object
    value: Any = None
    is_loaded: bool = False
    lock: threading.Lock = field(default_factory=threading.Lock)


class PathCache[Value]:
    """An LRU cache of `size` values with an idle timeout. Each entry loads under its own lock."""

    def __init__(self, size: int) -> None:
        self._entries = TTLCache[tuple[Path, Hashable], _Entry](size, IDLE_TIMEOUT_S)
        self._lock = threading.Lock()
        _caches.add(self)

    def get(
        self, path: Path, version: object, load: Callable[[], Value], key: Hashable = None
    ) -> Value:
        """Return the value for (`path`, `key`), calling `load` if its `version` has changed."""
        with self._lock:
            entry = self._entries.get((path, key))
            if entry is None or entry.version != version:
                entry = _Entry(version)
            self._entries[path, key] = entry  # restarts the timeout
        with entry.lock:
            if not entry.is_loaded:
                entry.value, entry.is_loaded = load(), True
        return entry.value

    def invalidate_under(self, directory: Path) -> None:
        with self._lock:
            for path, key in list(self._entries):
                if path.is_relative_to(directory):
                    self._entries.pop((path, key), None)

    def evict_idle(self) -> None:
        with self._lock:
            self._entries.expire()


def invalidate_caches_under(directory: Path) -> None:
    for cache in list(_caches):
        cache.invalidate_under(directory)


def evict_idle_entries() -> None:
    for cache in list(_caches):
        cache.evict_idle()
