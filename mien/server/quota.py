"""The disk quota: rejects writes that would exceed it, and evicts idle workspaces' footage.

Labels, their crops and photos, names, segments and models are never evicted.
"""

import math
import os
import re
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from emotion_core.errors import MienError
from emotion_core.results.library import Library
from emotion_core.storage.cache import invalidate_caches_under
from emotion_core.storage.workspace import Workspace
from mien.server.limits import Limits, format_size

RESERVED_BYTES = 200 * 10**6  # unallocated, so that labels can always be saved
IDLE_TIMEOUT_S = 1800  # a workspace that was used more recently is never evicted
_STALE_TIMEOUT_S = 3600
_RESTORE_HEADROOM = 8  # times a restore's size: the upload, the database and its journal
_TEMPORARY_NAME = re.compile(r"\.[0-9a-f]{8}\..+")  # as write_atomically names its files
_LAST_USE_FILE = "last-use"  # its mtime carries the last use across a restart
_DISK_FULL_MESSAGE = "the server's disk is too full for this"


class DiskQuota:
    """`uploads` holds `<uploader>/<upload>/` until an action consumes the file.

    `list_busy` returns the workspaces that have an active job.
    """

    def __init__(
        self,
        owner: Workspace,
        uploads: Path,
        quota_bytes: int,
        counts_owner: bool,
        list_busy: Callable[[], set[Workspace]],
    ) -> None:
        self._owner, self._uploads, self._quota_bytes = owner, uploads, quota_bytes
        self._counts_owner, self._list_busy = counts_owner, list_busy
        self._reservations: dict[Path, int] = {}
        self._lock, self._usage_lock = threading.RLock(), threading.Lock()
        self._last_uses = {w: _read_last_use(w) for w in self._list_counted_workspaces()}

    def measure_workspace(self, workspace: Workspace) -> int:
        return _measure_size(workspace.root, exclude=workspace.root / "visitors")

    def record_use(self, workspace: Workspace) -> None:
        if self._is_counted(workspace):
            with self._usage_lock:
                self._last_uses[workspace] = time.time()
            with suppress(OSError):  # the workspace does not exist yet, or the disk is full
                (workspace.root / _LAST_USE_FILE).touch()

    def ensure_capacity(
        self, workspace: Workspace | None, limits: Limits, size: int, uploader: Path | None = None
    ) -> None:
        """Make `size` more bytes available, or raise. `uploader` holds the caller's uploads."""
        stored = self.measure_workspace(workspace) if workspace else 0
        with self._lock:
            used = stored + (self._measure_uploads(uploader) if uploader else 0)
            if used + size > limits.workspace_bytes:
                raise MienError(
                    f"your share of this server is {format_size(limits.workspace_bytes)}, and"
                    f" {format_size(used)} of it is in use; delete a clip first"
                )
            is_counted = self._counts_owner or math.isfinite(limits.workspace_bytes)
            if is_counted and workspace and stored:
                self._sizes[workspace] = stored
            if is_counted and not self._evict_for(size, protected=workspace):
                raise MienError("this server's disk quota is taken by work in use; try again later")
            if size + RESERVED_BYTES > self._measure_free_space():
                raise MienError(_DISK_FULL_MESSAGE)

    def check_restore_capacity(self, size: int) -> None:
        """Like saving labels, restoring them is exempt from the quota and may use the reserve."""
        if _RESTORE_HEADROOM * size > self._measure_free_space():
            raise MienError(_DISK_FULL_MESSAGE)

    @contextmanager
    def reserve_upload(
        self, directory: Path, workspace: Workspace | None, limits: Limits, size: int
    ) -> Iterator[None]:
        """Reserve `size` bytes for an upload to `directory`, which is removed on failure."""
        with self._lock:
            self.ensure_capacity(workspace, limits, size, directory.parent)
            self._uploads.mkdir(0o700, parents=True, exist_ok=True)
            directory.mkdir(parents=True)
            self._reservations[directory] = size
        try:
            yield
        except BaseException:
            shutil.rmtree(directory, ignore_errors=True)
            raise
        finally:
            del self._reservations[directory]

    def run_cleanup(self) -> None:
        """Remove stale uploads and enforce the quota, since results grow after their admission."""
        with self._lock:
            for directory in self._uploads.glob("*/*"):
                is_consumed = not any(path.is_file() for path in directory.rglob("*"))
                if directory not in self._reservations and (is_consumed or _is_stale(directory)):
                    shutil.rmtree(directory, ignore_errors=True)
            for uploader in self._uploads.glob("*"):
                with suppress(OSError):  # not empty
                    uploader.rmdir()
            self._evict_for(0)
            self._prune_deleted_workspaces()

    def remove_temporary_files(self) -> None:
        """Remove the partial files that a killed server left."""
        for workspace in (self._owner, *self._owner.list_visitor_workspaces()):
            for directory in ("videos", "analyses", "labels", "models", "personal"):
                for path in (workspace.root / directory).rglob(".*"):
                    if _TEMPORARY_NAME.fullmatch(path.name) and path.is_file() and _is_stale(path):
                        path.unlink(missing_ok=True)

    def _evict_for(self, size: int, protected: Workspace | None = None) -> bool:
        """Evict until `size` more bytes fit the quota. Evict nothing if that cannot succeed."""
        sizes, in_use = self._sizes, self._list_in_use()
        for workspace in filter(self._is_counted, in_use - {protected}):
            if workspace.root.exists():
                sizes[workspace] = self.measure_workspace(workspace)
        incoming = size + sum(map(self._measure_uploads, self._uploads.glob("*")))
        if sum(sizes.values()) + incoming > self._quota_bytes:
            self._prune_deleted_workspaces()
        excess = sum(sizes.values()) + incoming - self._quota_bytes
        required = max(excess, size + RESERVED_BYTES - self._measure_free_space())
        if required <= 0:
            return True
        idle = sorted(sizes.keys() - in_use - {protected}, key=_read_last_use)
        selected, freed = [], 0
        for workspace, paths in _iter_eviction_candidates(idle):
            if freed >= required:
                break
            selected.append((workspace, paths))
            freed += sum(map(_measure_size, paths))
        if size and freed < required:
            return excess <= 0
        for workspace, paths in selected:
            if workspace not in self._list_in_use():
                for path in paths:
                    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
                invalidate_caches_under(workspace.root)
                sizes[workspace] = self.measure_workspace(workspace)
        return freed >= excess

    @cached_property
    def _sizes(self) -> dict[Workspace, int]:
        return {w: self.measure_workspace(w) for w in self._list_counted_workspaces()}

    def _prune_deleted_workspaces(self) -> None:
        for workspace in [workspace for workspace in self._sizes if not workspace.root.exists()]:
            del self._sizes[workspace]

    def _list_in_use(self) -> set[Workspace]:
        cutoff = time.time() - IDLE_TIMEOUT_S
        with self._usage_lock:
            self._last_uses = {w: used for w, used in self._last_uses.items() if used > cutoff}
            return self._last_uses.keys() | self._list_busy()

    def _list_counted_workspaces(self) -> list[Workspace]:
        return list(filter(self._is_counted, (self._owner, *self._owner.list_visitor_workspaces())))

    def _is_counted(self, workspace: Workspace) -> bool:
        return self._counts_owner or workspace != self._owner

    def _measure_uploads(self, uploader: Path) -> int:
        return sum(self._reservations.get(d) or _measure_size(d) for d in uploader.glob("*"))

    def _measure_free_space(self) -> int:
        directories = (self._owner.root, self._uploads)
        existing = (next(p for p in (d, *d.parents) if p.exists()) for d in directories)
        return min(shutil.disk_usage(path).free for path in existing)


def _iter_eviction_candidates(idle: list[Workspace]) -> Iterator[tuple[Workspace, list[Path]]]:
    """Yield every workspace's downloads and clips, and only then their analyses."""
    for workspace in idle:
        yield workspace, list(workspace.root.glob("analyses/*/downloads"))
        for directory in sorted(workspace.root.glob("videos/*"), key=_read_mtime):
            with suppress(MienError):  # not a directory that Mien created
                yield workspace, Library(workspace).list_video_copies(directory.name)
    for workspace in idle:
        for directory in sorted(workspace.root.glob("analyses/*/data"), key=_read_mtime):
            yield workspace, [directory]


def _measure_size(path: Path, exclude: Path | None = None) -> int:
    with suppress(OSError):  # deleted concurrently
        if not path.is_dir() or path.is_symlink():
            return path.lstat().st_size
        with os.scandir(path) as entries:
            children = (Path(entry.path) for entry in entries)
            return sum(_measure_size(child) for child in children if child != exclude)
    return 0


def _read_mtime(path: Path) -> float:
    with suppress(OSError):
        return path.stat().st_mtime
    return 0.0


def _read_last_use(workspace: Workspace) -> float:
    return max(_read_mtime(workspace.root / name) for name in (_LAST_USE_FILE, "videos"))


def _is_stale(path: Path) -> bool:
    return max(map(_read_mtime, [path, *path.rglob("*")])) < time.time() - _STALE_TIMEOUT_S
