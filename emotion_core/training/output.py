"""The `--out` directory of the train, evaluate and personalize commands."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path

from emotion_core.errors import MienError
from emotion_core.inference.model_store import MODEL_FILES
from emotion_core.storage.outputs import OutputDirectory


def check_model_directory_unused(directory: Path, checkpoint: Path | None = None) -> None:
    """Refuse a `directory` with a model in it, unless the run resumes from `checkpoint`."""
    has_model = any((directory / name).exists() for name in MODEL_FILES)
    if has_model and not (checkpoint and checkpoint.exists()):
        raise MienError(f"{directory}: holds a model already; choose another directory")


def check_outputs(directory: Path, command: str, file_names: Iterable[str]) -> None:
    """Raise what `replace_outputs` would raise for `file_names`, before a long run starts."""
    _open_output_directory(directory, command).check_replaceable(file_names)


def replace_outputs(directory: Path, command: str) -> AbstractContextManager[Path]:
    """Yield a staging directory whose files replace the unmodified outputs of `command`.

    `command` is like "train-micro". Each has its own manifest, so two can share `directory`.
    """
    return _open_output_directory(directory, command).replace({"format_version": 1})


def _open_output_directory(directory: Path, command: str) -> OutputDirectory:
    return OutputDirectory(directory, f"mien-{command}.json", owner=command)
