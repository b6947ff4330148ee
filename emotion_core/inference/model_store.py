"""Resolving, loading and saving models. A model is a directory in the Hugging Face Hub's format."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safetensors import SafetensorError

from emotion_core.config import ENV_PREFIX, get_config
from emotion_core.errors import MienError
from emotion_core.storage.files import read_versioned_json, write_atomically, write_json

if TYPE_CHECKING:  # resolving a model does not import PyTorch
    from torch import nn

FORMAT_VERSION = 1
MODEL_KINDS = ("detector", "face", "identity", "expression", "micro", "caption")
MODEL_FILES = ("config.json", "model.safetensors")
EXTRA_FILES = tuple(f"added/{name}" for name in MODEL_FILES)  # a retrained HTNet's custom labels
_HUB_URL = "https://huggingface.co/"
_REPO_ID_PATTERN = re.compile(rf"(?:{_HUB_URL})?(\w[\w.-]*/\w[\w.-]*)/?(?:@(.+))?", re.ASCII)


@dataclass(frozen=True)
class ModelSource:
    """A model's origin, as recorded with every analysis."""

    name: str
    directory: Path
    commit: str | None = None  # set for a model from the Hub

    @property
    def location(self) -> str:
        """The repo id or the directory, for error messages."""
        return self.name if self.commit else str(self.directory)

    @cached_property
    def digest(self) -> str:
        try:
            content = b"".join((self.directory / name).read_bytes() for name in MODEL_FILES)
        except FileNotFoundError as error:
            file_name = Path(error.filename).name
            raise MienError(f"{self.location}: the model directory has no {file_name}") from error
        return hashlib.sha256(content).hexdigest()[:16]


# Hub models by the variable's value: a branch may move, but a running server keeps one commit.
_pinned_sources: dict[str, ModelSource] = {}


def get_models_directory() -> Path | None:
    """Return `MIEN_MODELS`, whose subdirectories replace the shipped models."""
    directory = get_config().models
    if directory and not directory.expanduser().is_dir():
        raise MienError(f"MIEN_MODELS={directory}: no such directory")
    return directory.expanduser() if directory else None


def get_model_variable(kind: str) -> str:
    """Return the name of the environment variable that selects the default model of `kind`."""
    return f"{ENV_PREFIX}{kind.upper()}_MODEL"


def find_model(kind: str, model: str | Path | None = None) -> ModelSource:
    """Resolve `model`: a directory, `owner/name[@revision]`, "shipped", or None for the default."""
    if model is None:
        return _find_default_model(kind)
    if model == "shipped":
        package_directory = Path(__file__).parent.parent
        wheel_directory = package_directory / "shipped"
        root = wheel_directory if wheel_directory.is_dir() else package_directory.parent / "models"
        return ModelSource("shipped", root / kind)
    directory = Path(model).expanduser()
    if directory.is_dir():
        return ModelSource(directory.resolve().name, directory)
    if isinstance(model, Path) or not _REPO_ID_PATTERN.fullmatch(model):
        raise MienError(f"{model}: no such model directory")

    from emotion_core.inference.hub import download_model

    repo_id, revision = split_repo_id(model)
    try:
        directory = download_model(repo_id, revision, MODEL_FILES, EXTRA_FILES)
    except MienError as error:
        raise MienError(f"{model}: not a local directory, and {error}") from error
    return ModelSource(model.removeprefix(_HUB_URL), directory, commit=directory.name)


def _find_default_model(kind: str) -> ModelSource:
    """Search `MIEN_<KIND>_MODEL`, then `MIEN_MODELS`, then the shipped models."""
    if model := getattr(get_config(), f"{kind}_model"):
        try:
            source = _pinned_sources.get(model) or find_model(kind, model)
        except MienError as error:
            raise MienError(f"{get_model_variable(kind)}={error}") from error
        return _pinned_sources.setdefault(model, source) if source.commit else source
    models_directory = get_models_directory()
    if models_directory and (models_directory / kind).is_dir():
        return ModelSource(f"MIEN_MODELS/{kind}", models_directory / kind)
    return find_model(kind, "shipped")


def split_repo_id(reference: str) -> tuple[str, str | None]:
    """Return the repo id and the revision of `owner/name[@revision]`, or of a repo's URL."""
    match = _REPO_ID_PATTERN.fullmatch(reference)
    if not match:
        raise MienError(f"{reference}: not a repo id; expected owner/name")
    return match[1], match[2]


def load_config[Config](source: ModelSource, kind: str, config_type: type[Config]) -> Config:
    """Read a model's config.json into the dataclass `config_type`."""
    stored = read_versioned_json(source.directory / "config.json", FORMAT_VERSION)
    if stored.get("kind") != kind:
        raise MienError(f"{source.location}: this is a model for {stored.get('kind')}, not {kind}")
    field_names = {field.name for field in fields(config_type)}  # type: ignore[arg-type]
    values = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in stored.items()
        if name in field_names
    }
    try:
        return config_type(**values)
    except (TypeError, ValueError) as error:
        raise MienError(f"{source.location}: config.json is damaged ({error})") from error


def load_network[Config, Network: "nn.Module"](
    source: ModelSource,
    kind: str,
    config_type: type[Config],
    build_network: Callable[[Config], Network],
) -> Network:
    """Build a network from its saved config and load its weights, on the CPU."""
    from safetensors.torch import load_file

    config = load_config(source, kind, config_type)
    try:
        network = build_network(config)
        network.load_state_dict(load_file(source.directory / "model.safetensors"))
    except (OSError, RuntimeError, SafetensorError, TypeError, ValueError) as error:
        message = f"{source.location}: the weights are damaged or do not fit config.json"
        raise MienError(message) from error
    return network.eval()


def save_network(directory: Path, kind: str, config: Any, network: "nn.Module") -> None:
    from safetensors.torch import save

    weights = {name: value.cpu().contiguous() for name, value in network.state_dict().items()}
    with write_atomically(directory / "model.safetensors") as temporary_path:
        temporary_path.write_bytes(save(weights))  # `save_file` would create it with mode 0600
    stored_config = {"format_version": FORMAT_VERSION, "kind": kind} | asdict(config)
    write_json(directory / "config.json", stored_config)
