"""A workspace's personal model and the captures that it is fitted on. Imports no torch."""

import hashlib
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save

from emotion_core.errors import MienError
from emotion_core.storage.files import read_versioned_json, write_atomically, write_json
from emotion_core.storage.workspace import Workspace

FORMAT_VERSION = 1
_MODEL_DIRECTORY = "personal-model"
_STATE_FILE, _CAPTURES_FILE = "state.json", f"captures-v{FORMAT_VERSION}.safetensors"
_EMPTY_STATE: dict[str, Any] = {"on": False, "report": None, "captures": []}

# Each expression's (n, 48, 48) grey crops, in capture order.
Captures = dict[str, NDArray[np.uint8]]


def find_personal_model(workspace: Workspace) -> Path | None:
    """The personal model's directory, if there is one, whether or not it is switched on."""
    return PersonalStore(workspace).find_model()


class PersonalStore:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.directory = workspace.root / "personal"
        self.model_directory = self.directory / _MODEL_DIRECTORY
        self._staging = workspace.root / "personal.staging"
        self._committed = workspace.root / "personal.committed"
        self._lock = FileLock(workspace.root / "personal.lock")

    def find_model(self) -> Path | None:
        self._apply_commit()
        return self.model_directory if (self.model_directory / "config.json").exists() else None

    def read_state(self) -> dict[str, Any]:
        """Read the model's metadata.

        `on`: whether Live uses it. `report`: its fit's report, or None for an upload.
        `captures`: the names of the stored captures that it was fitted on.
        """
        self._apply_commit()
        if not (path := self.directory / _STATE_FILE).exists():
            return dict(_EMPTY_STATE)
        state = read_versioned_json(path, FORMAT_VERSION)
        if "captures" not in state and state["report"]:  # written by release 0.1.0
            names = [row["expression"] for row in state["report"]["expressions"]]
            state["captures"] = sorted(self.read_captures().keys() & names)
        return _EMPTY_STATE | state

    def get_revision(self) -> str:
        """A value that changes whenever the model or a capture does."""
        self._apply_commit()
        paths = (self.model_directory / "model.safetensors", self.directory / _CAPTURES_FILE)
        content = b"".join(path.read_bytes() for path in paths if path.exists())
        return hashlib.sha256(content).hexdigest()

    def find_enabled_model(self) -> Path | None:
        return self.find_model() if self.read_state()["on"] else None

    def set_enabled(self, on: bool) -> None:
        with self._lock:
            if not self.find_model():
                raise MienError("there is no personal model yet")
            _write_state(self.directory, self.read_state() | {"on": on})

    @contextmanager
    def replace_model(
        self,
        report: dict[str, Any] | None,
        capture_names: Collection[str] = (),
        expected_revision: str | None = None,
        on: bool = True,
    ) -> Iterator[Path]:
        """Yield a path to save a model to. It replaces the current one if the block succeeds."""
        with self._begin_transaction() as staging:
            if expected_revision not in (None, self.get_revision()):
                raise MienError("the personal model or a capture changed during the fit; fit again")
            _remove_directory(staging / _MODEL_DIRECTORY)
            yield staging / _MODEL_DIRECTORY
            _write_state(staging, {"on": on, "report": report, "captures": sorted(capture_names)})

    def read_captures(self) -> Captures:
        self._apply_commit()
        path = self.directory / _CAPTURES_FILE
        try:  # not memory-mapped, since Windows cannot replace a mapped file
            return load(path.read_bytes()) if path.exists() else {}
        except SafetensorError as error:
            raise MienError("the captured crops are damaged; reset, then capture again") from error

    def set_capture(self, expression: str, crops: NDArray[np.uint8]) -> None:
        """Store the crops of `expression`, replacing any earlier ones."""
        with self._lock:
            _write_state(
                self.directory, self.read_state()
            )  # before an old state's `captures` changes
            _write_captures(self.directory, self.read_captures() | {expression: crops})

    def delete_capture(self, expression: str) -> bool:
        """Delete a capture, and the model if it depends on it. Return whether it did."""
        with self._begin_transaction() as staging:
            state, captures = self.read_state(), self.read_captures()
            captures.pop(expression, None)
            _write_captures(staging, captures)
            if expression not in state["captures"]:
                return False
            _remove_directory(staging / _MODEL_DIRECTORY)
            _write_state(staging, _EMPTY_STATE)
            return True

    def reset(self) -> None:
        """Delete the model and the captures."""
        with self._lock:
            for directory in (self._committed, self._staging, self.directory):
                _remove_directory(directory)

    @contextmanager
    def _begin_transaction(self) -> Iterator[Path]:
        """Yield a copy of `directory`, which one rename commits if the block succeeds."""
        with self._lock:
            self._apply_commit()
            _remove_directory(self._staging)
            self.directory.mkdir(exist_ok=True)
            try:
                # Leaves out temporary files, and downloads of the outgoing model.
                ignore = shutil.ignore_patterns(".*", "*.zip")
                yield shutil.copytree(self.directory, self._staging, ignore=ignore)
                self._staging.rename(self._committed)
            finally:
                _remove_directory(self._staging)
            self._apply_commit()

    def _apply_commit(self) -> None:
        """Move a committed transaction into `directory`. Also recovers from a crash."""
        if self._committed.exists():
            with self._lock:
                if self._committed.exists():
                    _remove_directory(self.directory)
                    self._committed.rename(self.directory)


def _write_state(directory: Path, state: dict[str, Any]) -> None:
    write_json(directory / _STATE_FILE, state | {"format_version": FORMAT_VERSION})


def _write_captures(directory: Path, captures: Captures) -> None:
    with write_atomically(directory / _CAPTURES_FILE) as temporary_path:
        temporary_path.touch(0o600)
        temporary_path.write_bytes(save(captures))


def _remove_directory(directory: Path) -> None:
    if directory.exists():
        shutil.rmtree(directory)
