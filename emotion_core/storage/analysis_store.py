"""An analysis on disk: Parquet tables in `data/`, and the `state.json` that lists them.

A table's file name holds its stage's fingerprint, so a new result is written beside the previous
one, and replaces it when `state.json` is renamed. Until then its state is in `data/pending/`.
"""

import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from emotion_core.errors import MienError
from emotion_core.storage.files import read_versioned_json, write_json
from emotion_core.storage.migrations import migrate_analysis
from emotion_core.storage.tables import ParquetTable

FORMAT_VERSION = 2
DATA_DIRECTORY, PENDING_DIRECTORY, STATE_FILE = "data", "pending", "state.json"


@dataclass
class AnalysisState:
    video: dict[str, Any]  # name, path, digest, width, height, duration
    settings: dict[str, Any]
    models: dict[str, Any]
    labels: list[str]
    created: str
    fingerprints: dict[str, str] = field(default_factory=dict)  # by stage; none from format 1
    files: dict[str, str] = field(default_factory=dict)  # by table
    face_tables: list[str] = field(default_factory=list)  # those with one row per detection
    counts: dict[str, int] = field(default_factory=dict)  # rows by table
    reached: float = 0.0  # seconds into the video
    notes: list[str] = field(default_factory=list)
    finished: bool = False

    @property
    def identity(self) -> tuple[object, ...]:
        """The key that distinguishes the analyses in a workspace."""
        return self.video["digest"], self.settings, self.models

    @classmethod
    def load(cls, path: Path) -> "AnalysisState":
        """Read any released format. Without migration, format 1 lists no tables."""
        stored = read_versioned_json(path, FORMAT_VERSION)
        try:
            return cls(**{f.name: stored[f.name] for f in fields(cls) if f.name in stored})
        except TypeError as error:
            raise MienError(f"{path}: damaged") from error

    def save(self, path: Path) -> None:
        write_json(path, {"format_version": FORMAT_VERSION, **asdict(self)})


def find_state_path(directory: Path) -> Path | None:
    """The finished result's state if there is one, otherwise that of an unfinished run."""
    data_directory = directory / DATA_DIRECTORY
    paths = (data_directory / STATE_FILE, data_directory / PENDING_DIRECTORY / STATE_FILE)
    return next((path for path in paths if path.is_file()), None)


def read_state(directory: Path) -> AnalysisState:
    if not (path := find_state_path(directory)):
        raise MienError(f"{directory}: not a directory that `mien video` wrote")
    return AnalysisState.load(path)


@contextmanager
def lock_directory(directory: Path, message: str) -> Iterator[None]:
    """Exclude other writers of the analysis in `directory`, or raise `message` at once."""
    (directory / DATA_DIRECTORY).mkdir(parents=True, exist_ok=True)
    lock = FileLock(directory / DATA_DIRECTORY / "lock", blocking=False)
    try:
        lock.acquire()
    except Timeout as error:
        raise MienError(message) from error
    try:
        yield
    finally:
        lock.release()


class AnalysisStore:
    def __init__(self, data_directory: Path, state: AnalysisState) -> None:
        self.data_directory, self.state = data_directory, state
        self._tables: dict[str, ParquetTable] = {}

    @staticmethod
    def exists(directory: Path) -> bool:
        return find_state_path(directory) is not None

    @classmethod
    def open(cls, directory: Path) -> "AnalysisStore":
        """Open an analysis, migrating it first if it is finished and in format 1."""
        store = cls(directory / DATA_DIRECTORY, read_state(directory))
        if store.state.finished and not store.state.files:
            try:
                with FileLock(store.data_directory / "migration.lock"):
                    store.state = read_state(directory)  # another process may have migrated it
                    if not store.state.files:
                        store._migrate_tables(store.data_directory)
            except OSError:  # a read-only or full disk
                source, store.data_directory = store.data_directory, Path(tempfile.mkdtemp())
                weakref.finalize(store, shutil.rmtree, store.data_directory)
                store._migrate_tables(source)
        return store

    def get_table(self, name: str) -> ParquetTable:
        if name not in self._tables:
            self._tables[name] = ParquetTable(self.data_directory / self.state.files[name])
        return self._tables[name]

    def commit(self) -> None:
        """Make `state` the finished result, then delete every file that it does not list."""
        self.state.counts = {name: len(self.get_table(name)) for name in self.state.files}
        self.state.finished = True
        self.state.save(self.data_directory / STATE_FILE)
        shutil.rmtree(self.data_directory / PENDING_DIRECTORY, ignore_errors=True)
        for pattern in ("*.parquet", "*.bin", "checkpoint-*.safetensors"):
            for path in self.data_directory.glob(pattern):
                if path.name not in self.state.files.values():
                    path.unlink(missing_ok=True)

    def _migrate_tables(self, source: Path) -> None:
        state = self.state
        state.files, state.face_tables = migrate_analysis(
            source, self.data_directory, state.counts, len(state.labels)
        )
        self.commit()
