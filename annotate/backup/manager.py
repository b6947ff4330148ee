"""Synchronises a server's workspaces with their backups.

A part is never overwritten, and is replaced only after the label store's manifest lists it as
merged. A failed restore therefore cannot remove anything from the backup.
"""

import logging
import secrets
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from annotate.backup.backends import BackupConfigurationError, StorageBackend
from annotate.backup.deletions import DeletionLog
from annotate.backup.merging import check_part, merge_parts
from annotate.backup.parts import MAX_PARTS, Cursor, read_cursor, write_part
from annotate.store import LabelStore, open_label_store
from emotion_core.errors import MienError
from emotion_core.storage.workspace import Workspace

_METADATA_KEY, _OWNER_KEY = "backup", "owner"
_LOCK_COUNT = 64
_logger = logging.getLogger("mien")


class _Manifest(NamedTuple):
    parts: list[str]  # the parts that the label store has written or merged
    cursor: Cursor | None


class _Update(NamedTuple):
    added_part: str
    replaced_parts: list[str]
    manifest: _Manifest


class BackupManager:
    """All state is indexed by workspace key: "owner", or a visitor's directory name."""

    def __init__(self, owner: Workspace, backend: StorageBackend) -> None:
        self._owner, self._backend = owner, backend
        self._sync_lock, self._sync_requested = threading.RLock(), threading.Event()
        self._restore_locks = [threading.Lock() for _ in range(_LOCK_COUNT)]
        self._remote: dict[str, list[str]] = {}  # the backend's parts, as last seen
        self._has_listed = False
        self._missing: dict[str, set[str]] = defaultdict(set)  # parts that disappeared from it
        self._unrestored: dict[str, list[str]] = {}
        self._unfetched: set[str] = set()
        self._dirty = set(map(self._get_key, (owner, *owner.list_visitor_workspaces())))
        self._saving: set[str] = set()
        self._deletions = DeletionLog(owner.root / "erasing")
        # An unmounted bucket looks empty. Deleted parts that it hid are removed if they reappear.
        self._tombstones = DeletionLog(owner.root / "tombstones")
        self._unconfirmed_deletions: set[str] = set()
        self._sync_error: str | None = None
        self._restore_errors: dict[str, str] = {}
        self._save_errors: dict[str, str] = {}

    def start(self) -> None:
        """Start the sync thread. A configuration error is raised; an outage is retried."""
        try:
            self._refresh_listing()
        except BackupConfigurationError:
            raise
        except (MienError, OSError) as error:
            self._sync_error = _report_error(error)
        threading.Thread(target=self._run_sync_loop, daemon=True).start()

    def mark_changed(self, workspace: Workspace, urgent: bool = False) -> None:
        self._dirty.add(self._get_key(workspace))
        if urgent:
            self._sync_requested.set()

    def restore_workspace(self, workspace: Workspace) -> None:
        """Merge the listed parts that `workspace` lacks. Errors go to its status."""
        key = self._get_key(workspace)
        if key not in self._unrestored:
            return
        with self._restore_locks[hash(key) % _LOCK_COUNT]:
            if not (names := self._unrestored.get(key)):
                return
            error: Exception | None
            try:
                error = self._merge_new_parts(workspace, names)
                self._unfetched.discard(key)
            except Exception as fetch_error:
                error = fetch_error
                self._unfetched.add(key)
            if error:
                self._restore_errors[key] = _report_error(error)
            else:
                self._restore_errors.pop(key, None)
            if self._unrestored[key] is names:  # otherwise a later sync has listed more parts
                del self._unrestored[key]

    def is_restore_pending(self, workspace: Workspace) -> bool:
        """Whether an unreachable backup may hold labels that `workspace` lacks."""
        return not self._has_listed or self._get_key(workspace) in self._unfetched

    def get_status(self, workspace: Workspace) -> dict[str, Any]:
        key = self._get_key(workspace)
        return {
            "intervalSeconds": self._backend.interval_s,
            "isBehind": key in self._dirty or key in self._saving,
            "isDeleting": key in self._deletions.parts or key in self._unconfirmed_deletions,
            "error": self._sync_error or self._save_errors.get(key),
            "restoreError": self._restore_errors.get(key) if self._has_listed else self._sync_error,
        }

    def sync_backups(self) -> None:
        """Merge new parts, finish pending deletions, then upload the changed workspaces."""
        with self._sync_lock:
            try:
                self._refresh_listing()
                for key in list(self._unrestored):
                    self.restore_workspace(self._get_workspace(key))
                for key in list(self._deletions.parts):  # first, as saving may need the space
                    with self._isolate_errors(key):
                        self._delete_backup(key)
                self._save_dirty_workspaces()
                self._sync_error = None
            except Exception as error:
                self._sync_error = _report_error(error)

    @contextmanager
    def delete_with_backup(self, workspace: Workspace) -> Iterator[None]:
        """Delete the backup of `workspace` after the block, which deletes its local files.

        Raises MienError unless the backend confirms it. Later syncs then retry.
        """
        key = self._get_key(workspace)
        with self._sync_lock, self._restore_locks[hash(key) % _LOCK_COUNT]:
            known_parts = set(self._remote.get(key, ()))
            with suppress(MienError), open_label_store(workspace) as store:
                known_parts.update(_read_manifest(store).parts)
            self._deletions.add_parts(key, known_parts | self._missing.pop(key, set()))
            self._unfetched.discard(key)
            for state in (self._unrestored, self._restore_errors, self._save_errors):
                state.pop(key, None)
            yield
            try:
                self._refresh_listing()
                if known_parts and key not in self._remote:
                    self._unconfirmed_deletions.add(key)
                self._delete_backup(key)
                if key in self._unconfirmed_deletions:
                    raise MienError("your files are missing from it, so it may be unmounted")
            except (MienError, OSError) as error:
                self._sync_requested.set()
                raise MienError(
                    "the deletion is not complete: your data was removed from this server's disk,"
                    f" but not yet from its backup ({_report_error(error)}); try again later"
                ) from error

    def _run_sync_loop(self) -> None:
        """Sync even when idle, since the backend may lose parts at any time."""
        while True:
            self.sync_backups()
            time.sleep(self._backend.interval_s / 6)
            self._sync_requested.wait(self._backend.interval_s * 5 / 6)
            self._sync_requested.clear()

    def _refresh_listing(self) -> None:
        remote = defaultdict(list)
        for name in self._backend.list_parts():
            remote[name.partition("/")[0]].append(name)
        for key, tombstones in list(self._tombstones.parts.items()):
            if reappeared := tombstones.intersection(remote.get(key, ())):
                self._backend.commit({}, sorted(reappeared))
                remote[key] = [name for name in remote[key] if name not in reappeared]
                self._unconfirmed_deletions.discard(key)
        for key, names in self._remote.items():
            if not set(names).issubset(remote.get(key, ())):
                self._dirty.add(key)
        for key, names in remote.items():
            needs_restore = names != self._remote.get(key) or key in self._restore_errors
            if names and needs_restore and key not in self._deletions.parts:
                self._unrestored[key] = names
        self._remote, self._has_listed = dict(remote), True

    def _delete_backup(self, key: str) -> None:
        listed = set(self._remote.get(key, ()))
        self._deletions.add_parts(key, listed)
        # Includes unlisted parts: a failed attempt may have left them in a repo's history.
        if names := self._deletions.parts[key]:
            self._backend.commit({}, sorted(names))
        if names - listed:
            self._tombstones.add_parts(key, names - listed)
        self._deletions.remove_key(key)
        self._remote.pop(key, None)
        self._dirty.add(key)  # the visitor may have labelled again since

    def _merge_new_parts(self, workspace: Workspace, names: list[str]) -> MienError | None:
        """Return the error of a part that was unreadable and skipped, if any."""
        with open_label_store(workspace) as store:
            merged_parts = _read_manifest(store).parts
        readable, skipped_error = {}, None
        with tempfile.TemporaryDirectory() as directory:
            for name in (name for name in names if name not in merged_parts):
                path = self._backend.fetch_part(name, Path(directory))
                try:
                    check_part(path)
                    readable[name] = path
                except MienError as error:
                    skipped_error = error
            if readable:
                with open_label_store(workspace, write=True) as store:
                    parts, cursor = _read_manifest(store)
                    was_empty = not parts and read_cursor(workspace, store).is_empty
                    merge_parts(workspace, store, list(readable.values()))
                    if was_empty:
                        cursor = read_cursor(workspace, store)
                    manifest = _Manifest(parts + list(readable), cursor)
                    store.set_metadata(_METADATA_KEY, manifest._asdict())
        return skipped_error

    def _save_dirty_workspaces(self) -> None:
        self._saving = set(self._dirty) - self._deletions.parts.keys()
        self._dirty -= self._saving
        try:
            with tempfile.TemporaryDirectory() as directory:
                updates = {}
                for key in self._saving:
                    with self._isolate_errors(key):
                        if update := self._prepare_update(key, Path(directory, key)):
                            updates[key] = update
                if updates:
                    self._backend.commit(
                        {u.added_part: Path(directory, key) for key, u in updates.items()},
                        [name for u in updates.values() for name in u.replaced_parts],
                    )
            for key, update in updates.items():
                with self._isolate_errors(key):
                    self._record_update(key, update)
        except Exception:
            self._dirty |= self._saving
            raise
        finally:
            self._saving = set()

    def _prepare_update(self, key: str, path: Path) -> _Update | None:
        workspace, listed = self._get_workspace(key), self._remote.get(key, [])
        with open_label_store(workspace) as store:
            parts, cursor = _read_manifest(store)
        if missing := set(parts).difference(listed):  # an emptied or different backend
            self._missing[key] |= missing
            cursor = Cursor()
        if not (part := write_part(workspace, path, cursor, len(parts) >= MAX_PARTS)):
            return None
        number = max((int(name.partition("/")[2][:8]) for name in listed), default=0) + 1
        name = f"{key}/{number:08}-{secrets.token_hex(4)}.jsonl.gz"
        replaced, retained = (parts, []) if part.is_full else ([], parts)
        return _Update(name, replaced, _Manifest([*retained, name], part.cursor))

    def _record_update(self, key: str, update: _Update) -> None:
        with open_label_store(self._get_workspace(key), write=True) as store:
            store.set_metadata(_METADATA_KEY, update.manifest._asdict())
        retained = set(self._remote.get(key, ())).difference(update.replaced_parts)
        self._remote[key] = sorted(retained | {update.added_part})

    @contextmanager
    def _isolate_errors(self, key: str) -> Iterator[None]:
        """Record an error against one workspace, so that the others are still backed up."""
        try:
            yield
            self._save_errors.pop(key, None)
        except Exception as error:
            self._save_errors[key] = _report_error(error)
            self._dirty.add(key)

    def _get_key(self, workspace: Workspace) -> str:
        return _OWNER_KEY if workspace == self._owner else workspace.root.name

    def _get_workspace(self, key: str) -> Workspace:
        return self._owner if key == _OWNER_KEY else self._owner.get_visitor_workspace(key)


def _read_manifest(store: LabelStore) -> _Manifest:
    stored = store.get_metadata(_METADATA_KEY) or {"parts": [], "cursor": None}
    return _Manifest(stored["parts"], stored["cursor"] and Cursor(*stored["cursor"]))


def _report_error(error: Exception) -> str:
    """Log `error`, and return a description that is safe to show to a visitor."""
    is_expected = isinstance(error, MienError | OSError)
    _logger.warning("Backup: %s", error, exc_info=None if is_expected else error)
    if isinstance(error, BackupConfigurationError):
        return "the server's backup is missing or misconfigured"
    if isinstance(error, MienError):
        return str(error)
    return getattr(error, "strerror", None) or "the server's log has the cause"
