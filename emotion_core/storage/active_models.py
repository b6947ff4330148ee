"""Which models a workspace uses in place of the default ones."""

from pathlib import Path

from filelock import FileLock

from emotion_core.storage.files import read_versioned_json, write_json
from emotion_core.storage.workspace import Workspace

FORMAT_VERSION = 1
_FILE_NAME = "adopted.json"


def get_active_model(workspace: Workspace, kind: str) -> Path | None:
    """The directory of the adopted model of this kind, or None for the default."""
    relative_path = _read_active_models(workspace).get(kind)
    return workspace.root / relative_path if relative_path else None


def set_active_model(workspace: Workspace, kind: str, directory: Path | None) -> None:
    """Use a model from inside the workspace from now on. None restores the default."""
    workspace.root.mkdir(parents=True, exist_ok=True)
    with FileLock(workspace.root / "adopted.lock"):
        models = _read_active_models(workspace)
        models[kind] = directory.relative_to(workspace.root).as_posix() if directory else None
        write_json(
            workspace.root / _FILE_NAME, {"format_version": FORMAT_VERSION, "models": models}
        )


def _read_active_models(workspace: Workspace) -> dict[str, str | None]:
    path = workspace.root / _FILE_NAME
    return read_versioned_json(path, FORMAT_VERSION)["models"] if path.exists() else {}
