"""Writing results to a path that the user chose, without destroying anything there.

A file is replaced only if Mien wrote it for the same `owner` (one video, sheet or workspace) and
its checksum shows that it has not changed since, and only once the new result is complete.
"""

import hashlib
import json
import os
import shutil
import struct
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from emotion_core.errors import MienError
from emotion_core.storage.files import write_atomically, write_json

MANIFEST_KEY = "output"  # holds the owner and the checksums
LEGACY_DIRECTORY = "before-upgrade"
_STAGING_PREFIX = ".mien-staging-"
_SEAL_PREFIX = b"mien:"
_DIGEST_LENGTH = 32
_SEAL_LENGTH = len(_SEAL_PREFIX) + 2 * _DIGEST_LENGTH
_ADVICE = "move or delete it, or choose another output path"

Manifest = dict[str, Any]


@dataclass(frozen=True)
class OutputDirectory:
    """A set of files in `path`, described by the JSON file `manifest_name`.

    Manifests of release 0.1.0 have no checksums. Given one, `list_legacy_files` returns the names
    that it stands for, or None if it has another owner. Changes to those files cannot be
    detected, so they are moved to `LEGACY_DIRECTORY` instead of being replaced.
    """

    path: Path
    manifest_name: str
    owner: str
    list_legacy_files: Callable[[Manifest], Iterable[str] | None] = lambda manifest: None

    def read_manifest(self) -> Manifest | None:
        """The manifest of the latest write, even if it was interrupted, whatever its owner."""
        for path in (self._journal_path, self.path / self.manifest_name):
            if path.exists():
                with suppress(ValueError):
                    if isinstance(manifest := json.loads(path.read_bytes()), dict):
                        return manifest
                raise MienError(f"{path}: not written by Mien; {_ADVICE}")
        return None

    def is_current(self, manifest: Manifest) -> bool:
        """Whether the directory holds a complete result with this manifest."""
        stored = dict(self.read_manifest() or {})
        record = stored.pop(MANIFEST_KEY, {})
        return (
            stored == manifest
            and record.get("owner") == self.owner
            and not self._journal_path.exists()
            and all((self.path / name).is_file() for name in record["files"])
        )

    def check_replaceable(self, names: Iterable[str]) -> None:
        """Raise what `replace` would raise for these files, before any work is spent on them."""
        self._plan_replacement(dict.fromkeys(names, ""))

    @contextmanager
    def replace(self, manifest: Manifest) -> Iterator[Path]:
        """Yield an empty directory, whose files replace the previous set if the block succeeds.

        `manifest` is read after the block. Files outside both sets are never touched.
        """
        self.check_replaceable(())
        self.path.mkdir(parents=True, exist_ok=True)
        for abandoned in self.path.glob(f"{_STAGING_PREFIX}*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        with tempfile.TemporaryDirectory(prefix=_STAGING_PREFIX, dir=self.path) as staging:
            yield Path(staging)
            self._commit_files(Path(staging), manifest)

    @property
    def _journal_path(self) -> Path:
        """Stands in for the manifest while files are being swapped."""
        return self.path / f".{self.manifest_name}.journal"

    def _commit_files(self, staging: Path, manifest: Manifest) -> None:
        paths = sorted(path for path in staging.rglob("*") if path.is_file())
        checksums = {path.relative_to(staging).as_posix(): _hash_file(path) for path in paths}
        outdated, legacy = self._plan_replacement(checksums)
        self._copy_legacy_files(legacy)
        for path in paths:
            if path.parent == staging:  # subdirectories hold too many images to fsync each
                with path.open("rb+") as file:
                    os.fsync(file.fileno())
        record = {"owner": self.owner, "manifest": _hash_json(manifest), "files": checksums}
        write_json(self._journal_path, manifest | {MANIFEST_KEY: record | {"outdated": outdated}})
        # Remove every outdated file before adding any, so that a kill never leaves a mixed set.
        for name in (self.manifest_name, *outdated):
            (self.path / name).unlink(missing_ok=True)
        for name in checksums:
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (staging / name).replace(self.path / name)
        write_json(self.path / self.manifest_name, manifest | {MANIFEST_KEY: record})
        self._journal_path.unlink()

    def _plan_replacement(self, checksums: Mapping[str, str]) -> tuple[dict[str, str], set[str]]:
        """The checksums of the files to remove, and the names among them to keep a copy of."""
        if self.path.exists() and not self.path.is_dir():
            raise MienError(f"{self.path}: is a file, not a directory; {_ADVICE}")
        known, legacy = self._read_known_checksums()
        outdated = {}
        for name in sorted({*checksums, *known, *legacy}):
            path = self.path / name
            if ".." in Path(name).parts or Path(name).is_absolute() or not path.exists():
                continue
            checksum = _hash_file(path) if path.is_file() else None
            if checksum == checksums.get(name, ""):
                continue
            if checksum is None or (name not in legacy and checksum not in known.get(name, ())):
                cause = "changed since Mien wrote it" if name in known else "not written by Mien"
                raise MienError(f"{path}: {cause}; {_ADVICE}")
            outdated[name] = checksum
        return outdated, legacy & outdated.keys()

    def _read_known_checksums(self) -> tuple[dict[str, list[str]], set[str]]:
        """The acceptable checksums by file name, and the names that have none."""
        if (manifest := self.read_manifest()) is None:
            return {}, set()
        path = self.path / self.manifest_name
        if (record := manifest.pop(MANIFEST_KEY, None)) is None:
            with suppress(LookupError, TypeError):
                if (names := self.list_legacy_files(manifest)) is not None:
                    return {}, {self.manifest_name, *names}
        if not isinstance(record, dict) or record.get("owner") != self.owner:
            raise MienError(f"{path}: belongs to the results of another input; {_ADVICE}")
        if record.get("manifest") != _hash_json(manifest):
            raise MienError(f"{path}: changed since Mien wrote it; {_ADVICE}")
        known: dict[str, list[str]] = {}
        for name, checksum in (*record["files"].items(), *record.get("outdated", {}).items()):
            known.setdefault(name, []).append(checksum)
        return known, set()

    def _copy_legacy_files(self, names: Collection[str]) -> None:
        target, number = self.path / LEGACY_DIRECTORY, 1
        while target.exists():
            number += 1
            target = self.path / f"{LEGACY_DIRECTORY}-{number}"
        for name in names:
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(self.path / name, target / name)


@contextmanager
def write_sealed_file(path: Path, owner: str, is_zip: bool = False) -> Iterator[Path]:
    """Yield a temporary path for one MP4 or zip file, which replaces `path` on success.

    The file carries its owner and checksum at its end, as an MP4 `free` box or a zip comment.
    """
    check_sealed_file(path, owner)
    with write_atomically(path) as temporary_path:
        yield temporary_path
        with temporary_path.open("rb+") as file:
            if is_zip:
                file.seek(-2, os.SEEK_END)  # the length of the comment, which must be empty
                file.write(struct.pack("<H", _SEAL_LENGTH))
            else:
                file.seek(0, os.SEEK_END)
                file.write(struct.pack(">I4s", 8 + _SEAL_LENGTH, b"free"))
            size = file.tell()
            file.flush()
            file.write(_build_seal(temporary_path, owner, size))
        check_sealed_file(path, owner)


def check_sealed_file(path: Path, owner: str) -> None:
    """Raise unless `path` is absent, empty, or as `write_sealed_file` left it for this `owner`."""
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return
    size, seal = max(0, path.stat().st_size - _SEAL_LENGTH), b""
    if path.is_file():
        with path.open("rb") as file:
            file.seek(size)
            seal = file.read()
    if not seal.startswith(_SEAL_PREFIX):
        raise MienError(f"{path}: exists, and was not written by Mien or has changed; {_ADVICE}")
    if not seal.startswith(_SEAL_PREFIX + _hash_json(owner).encode()):
        raise MienError(f"{path}: belongs to the results of another input; {_ADVICE}")
    if seal != _build_seal(path, owner, size):
        raise MienError(f"{path}: changed since Mien wrote it; {_ADVICE}")


def _build_seal(path: Path, owner: str, size: int) -> bytes:
    return _SEAL_PREFIX + (_hash_json(owner) + _hash_file(path, size)).encode()


def _hash_file(path: Path, size: int | None = None) -> str:
    """The digest of the first `size` bytes, by default of all."""
    digest, remaining = hashlib.sha256(), path.stat().st_size if size is None else size
    with path.open("rb") as file:
        while block := file.read(min(remaining, 2**20)):
            digest.update(block)
            remaining -= len(block)
    return digest.hexdigest()[:_DIGEST_LENGTH]


def _hash_json(value: object) -> str:
    text = json.dumps(json.loads(json.dumps(value)), sort_keys=True)  # as it reads back
    return hashlib.sha256(text.encode()).hexdigest()[:_DIGEST_LENGTH]
