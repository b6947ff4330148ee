"""Backup storage: a directory, such as a mounted bucket, or a private dataset repo.

A backend stores immutable files and no database, because a bucket may not support file locks.
"""

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol

from emotion_core.config import get_config
from emotion_core.errors import MienError

_PREFIX = "mien-backup"
_PART_NAME = re.compile(r"(owner|[0-9a-f]{32})/\d{8}-[0-9a-f]{8}\.jsonl\.gz")
_REPO_METADATA_FILES = (".gitattributes", "README.md")


class BackupConfigurationError(MienError):
    """`MIEN_BACKUP` is misconfigured, so a retry cannot succeed."""


class StorageBackend(Protocol):
    """Stores parts, each named `<workspace key>/<file name>`."""

    interval_s: float

    def list_parts(self) -> list[str]: ...

    def fetch_part(self, name: str, temporary_directory: Path) -> Path:
        """Return the part's local path, downloading it to `temporary_directory` if necessary."""

    def commit(self, added: Mapping[str, Path], deleted: Sequence[str]) -> None:
        """Write all of `added`, then remove `deleted` and any history of those parts."""


def create_backup_backend() -> StorageBackend | None:
    """Create the backend that `MIEN_BACKUP` names, if it is set."""
    if not (location := get_config().backup):
        return None
    directory = Path(location).expanduser()
    if directory.is_absolute() or location.startswith("."):
        return DirectoryBackend(directory.resolve())
    if re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", location):
        return DatasetBackend(location)
    raise BackupConfigurationError(
        f"MIEN_BACKUP={location}: expected a directory's full path, or a dataset as owner/name"
    )


def check_backup_repo_files(repo: str, files: Iterable[str]) -> None:
    if any(not f.startswith(f"{_PREFIX}/") and f not in _REPO_METADATA_FILES for f in files):
        raise BackupConfigurationError(
            f"MIEN_BACKUP={repo}: this dataset holds other files, whose history"
            " deleting a backup would erase; name a new one"
        )


class DirectoryBackend:
    interval_s = 10.0

    def __init__(self, mount: Path) -> None:
        self._mount, self._root = mount, mount / _PREFIX

    def list_parts(self) -> list[str]:
        # The mount point is never created: a failed mount must not look like an empty backup.
        if not self._mount.is_dir():
            raise BackupConfigurationError(f"MIEN_BACKUP={self._mount}: no such directory")
        self._root.mkdir(exist_ok=True)
        names = (
            f"{directory.name}/{file.name}"
            for directory in self._root.iterdir()
            if directory.is_dir()
            for file in directory.iterdir()  # unlike glob, raises if the directory is unreadable
        )
        return sorted(filter(_PART_NAME.fullmatch, names))

    def fetch_part(self, name: str, temporary_directory: Path) -> Path:
        return self._root / name

    def commit(self, added: Mapping[str, Path], deleted: Sequence[str]) -> None:
        for name, path in added.items():
            target = self._root / name
            target.parent.mkdir(exist_ok=True)
            # Not write_atomically: some mounts allow one sequential write and no reopening.
            partial = target.with_suffix(".unfinished")
            try:
                with path.open("rb") as source, partial.open("wb") as file:
                    shutil.copyfileobj(source, file)
                    file.flush()
                    os.fsync(file.fileno())
                partial.replace(target)
            finally:
                partial.unlink(missing_ok=True)
        for name in deleted:
            (self._root / name).unlink(missing_ok=True)
        for directory in {(self._root / name).parent for name in deleted}:
            for path in directory.glob("*.unfinished"):
                path.unlink()
            with suppress(OSError):  # not empty
                directory.rmdir()


class DatasetBackend:
    interval_s = 60.0  # the Hub rate-limits commits

    def __init__(self, repo: str) -> None:
        from huggingface_hub import HfApi, get_token

        import emotion_core.inference.hub  # noqa: F401 (sets a timeout on every Hub request)

        if not get_token():
            raise BackupConfigurationError(
                f"MIEN_BACKUP={repo}: set HF_TOKEN to a token that may write to it"
            )
        self._api, self._repo = HfApi(), repo

    def list_parts(self) -> list[str]:
        """Also verify, before each commit, that the repo is private and holds only backups."""
        with self._translate_errors():
            if not self._api.repo_exists(self._repo, repo_type="dataset"):
                self._api.create_repo(self._repo, repo_type="dataset", private=True)
            if not self._api.dataset_info(self._repo).private:
                raise BackupConfigurationError(
                    f"MIEN_BACKUP={self._repo}: this dataset is public; make it private"
                )
            files = self._list_files()
        check_backup_repo_files(self._repo, files)
        return sorted(filter(_PART_NAME.fullmatch, (f.removeprefix(f"{_PREFIX}/") for f in files)))

    def fetch_part(self, name: str, temporary_directory: Path) -> Path:
        """Bypass the Hub cache, in which a part would outlive its deletion."""
        with self._translate_errors():
            path = self._api.hf_hub_download(
                self._repo, f"{_PREFIX}/{name}", repo_type="dataset", local_dir=temporary_directory
            )
        return Path(path)

    def commit(self, added: Mapping[str, Path], deleted: Sequence[str]) -> None:
        from huggingface_hub import CommitOperationAdd, CommitOperationDelete

        with self._translate_errors():
            existing = self._list_files().intersection(f"{_PREFIX}/{name}" for name in deleted)
            operations: list[CommitOperationAdd | CommitOperationDelete] = [
                CommitOperationAdd(f"{_PREFIX}/{name}", path) for name, path in added.items()
            ]
            operations += map(CommitOperationDelete, existing)
            if operations:
                self._api.create_commit(
                    self._repo, operations, commit_message="Back up", repo_type="dataset"
                )
            if deleted:
                self._purge_history()

    def _purge_history(self) -> None:
        """Squash the commits, then delete the LFS objects, which are stored apart from them."""
        api, repo = self._api, self._repo
        api.super_squash_history(repo, repo_type="dataset", commit_message="Back up")
        stored = list(api.list_lfs_files(repo, repo_type="dataset"))
        tree = api.list_repo_tree(repo, repo_type="dataset", recursive=True)
        referenced = {lfs.sha256 for entry in tree if (lfs := getattr(entry, "lfs", None))}
        orphans = [
            file
            for file in stored
            if file.file_oid not in referenced and (file.filename or "").startswith(f"{_PREFIX}/")
        ]
        api.permanently_delete_lfs_files(repo, orphans, rewrite_history=False, repo_type="dataset")

    def _list_files(self) -> set[str]:
        return set(self._api.list_repo_files(self._repo, repo_type="dataset"))

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except MienError:
            raise
        except Exception as error:  # the client's errors share no base class
            status = getattr(getattr(error, "response", None), "status_code", None)
            if status in (401, 403):
                raise BackupConfigurationError(
                    f"MIEN_BACKUP={self._repo}: HF_TOKEN may not write to it"
                ) from error
            cause = f"answered with status {status}" if status else "cannot be reached"
            raise MienError(f"the Hub {cause}") from error
