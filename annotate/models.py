"""A workspace's retrained models, and which of them is active."""

import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock

from emotion_core.errors import MienError
from emotion_core.results.labels import Task
from emotion_core.storage.active_models import get_active_model, set_active_model
from emotion_core.storage.files import read_versioned_json, write_atomically
from emotion_core.storage.workspace import Workspace

FORMAT_VERSION = 1
REPORT_FILE = "retraining.json"
Kind = Literal["expression", "micro"]
KIND_BY_TASK: dict[Task, Kind] = {"frame": "expression", "event": "micro"}


def list_retrained_models(workspace: Workspace, kind: Kind) -> list[dict[str, Any]]:
    """Each model's name and report, newest first."""
    models, active_directory = [], get_active_model(workspace, kind)
    for _, directory in sorted(_list_directories(workspace, kind).items(), reverse=True):
        with suppress(MienError):  # deleted or damaged
            report = read_versioned_json(directory / REPORT_FILE, FORMAT_VERSION)
            models.append(
                report | {"name": directory.name, "in_use": directory == active_directory}
            )
    return models


def store_model(workspace: Workspace, kind: Kind, directory: Path) -> str:
    """Copy the model in `directory` into the workspace. Returns its name, which is never reused."""
    models_directory = workspace.root / "models"
    models_directory.mkdir(parents=True, exist_ok=True)
    with FileLock(models_directory / "lock"):
        number = max(_list_directories(workspace, kind), default=0) + 1
        target = models_directory / f"retrained-{kind}-{number}"
        files = filter(Path.is_file, directory.rglob("*"))
        # The report marks a complete model, so it is copied last.
        for path in sorted(files, key=lambda path: path.name == REPORT_FILE):
            with write_atomically(target / path.relative_to(directory)) as temporary_path:
                shutil.copyfile(path, temporary_path)
    return target.name


def activate_model(workspace: Workspace, kind: Kind, name: str | None) -> None:
    """`name=None` activates the shipped model."""
    set_active_model(workspace, kind, _find_directory(workspace, kind, name) if name else None)


def delete_model(workspace: Workspace, kind: Kind, name: str) -> None:
    directory = _find_directory(workspace, kind, name)
    if directory == get_active_model(workspace, kind):
        raise MienError(f"{name} is in use; choose another model first")
    shutil.rmtree(directory)
    directory.mkdir()  # reserves the number, which analyses refer to


def _list_directories(workspace: Workspace, kind: Kind) -> dict[int, Path]:
    """The model directories by number, including those of deleted models."""
    paths = workspace.root.glob("models/*")
    matches = ((re.fullmatch(rf"retrained-{kind}-(\d+)", path.name), path) for path in paths)
    return {int(match[1]): path for match, path in matches if match}


def _find_directory(workspace: Workspace, kind: Kind, name: str) -> Path:
    for directory in _list_directories(workspace, kind).values():
        if directory.name == name and (directory / REPORT_FILE).exists():
            return directory
    raise MienError(f"this workspace has no {kind} model named {name[:80]}")
