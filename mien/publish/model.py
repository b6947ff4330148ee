"""Publishing a model: its weights, its config and a card, and no other file from its directory."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download

from annotate.models import REPORT_FILE
from emotion_core.caption.config import CaptionConfig
from emotion_core.caption.network import CaptionNet
from emotion_core.errors import MienError
from emotion_core.expression.classifier import load_expression_network
from emotion_core.faces.attributes import load_face_network
from emotion_core.faces.detector import load_detector_network
from emotion_core.faces.identity import load_identity_network
from emotion_core.inference.model_store import (
    EXTRA_FILES,
    MODEL_FILES,
    ModelSource,
    find_model,
    load_network,
)
from emotion_core.micro.extended import ExtendedMicroClassifier
from emotion_core.storage.active_models import get_active_model
from emotion_core.storage.personal_store import PersonalStore, find_personal_model
from emotion_core.storage.workspace import Workspace
from mien.publish.card import render_model_card, render_usage_section
from mien.publish.repos import RepoFiles, TargetRepo, translate_hub_errors
from mien.publish.scores import Scores, render_score_section

_SCORE_FILES = (REPORT_FILE, "scores.json", "evaluation.json")
_MAX_SCORE_FILE_BYTES = 2**20


def resolve_model(kind: str, model: str | None, workspace: Workspace) -> ModelSource:
    """Like `find_model`, but also search the workspace, whose active model is the default."""
    if model == "personal":
        personal_directory = find_personal_model(workspace)
        if not personal_directory:
            raise MienError("--model personal: this workspace has no personal model")
        return find_model(kind, personal_directory)
    if model and not Path(model).is_dir():
        retrained_directory = workspace.root / "models" / model
        if (retrained_directory / REPORT_FILE).is_file():
            return find_model(kind, retrained_directory)
    return find_model(kind, model or get_active_model(workspace, kind))


def load_scores(source: ModelSource, paths: Sequence[Path], workspace: Workspace) -> list[Scores]:
    """Read the score files in `paths`, else those that training saved with the model."""
    if not paths and source.directory == find_personal_model(workspace):
        report = PersonalStore(workspace).read_state()["report"]
        return [report] if report else []
    saved_paths = [source.directory / name for name in _SCORE_FILES]
    return [_read_scores(path, source) for path in paths or filter(Path.is_file, saved_paths)]


def is_shipped(kind: str, source: ModelSource) -> bool:
    return source.digest == find_model(kind, "shipped").digest


def collect_model_files(
    kind: str, source: ModelSource, repo_id: str, scores: Sequence[Scores]
) -> RepoFiles:
    """Return the files to upload. Raises `MienError` if the model does not load."""
    network, shipped = _load_network(kind, source), find_model(kind, "shipped")
    files: dict[str, Path | bytes] = {
        name: source.directory / name
        for name in MODEL_FILES + EXTRA_FILES
        if (source.directory / name).is_file()
    }
    config = _read_json_object(source.directory / "config.json")
    shipped_config = _read_json_object(shipped.directory / "config.json")
    if not set(config.get("subjects", ())) <= set(shipped_config.get("subjects", ())):
        # Subjects come from directory names, which may be people's names.
        files["config.json"] = json.dumps(config | {"subjects": []}, indent=2).encode()
    if is_shipped(kind, source) and not scores:
        card = (shipped.directory / "README.md").read_text("utf-8")
    else:
        sections = [render_score_section(entry, shipped.digest) for entry in scores]
        labels = network.config.labels if kind in ("expression", "micro") else ()
        card = render_model_card(kind, labels, sections)
    return files | {"README.md": (card + render_usage_section(kind, repo_id)).encode()}


def publish_model(kind: str, files: RepoFiles, target: TargetRepo) -> tuple[str, str]:
    """Return the repo's URL and the commit's hash."""
    if target.remote_paths and _fetch_remote_kind(target) != kind:
        raise MienError(f"{target.repo_id} holds something other than a Mien {kind} model")
    target.create_if_missing()
    return target.upload_files(files, is_managed=lambda path: path in EXTRA_FILES)


def _fetch_remote_kind(target: TargetRepo) -> object:
    if "config.json" not in target.remote_paths:
        return None
    with translate_hub_errors(target.repo_id):
        config_path = Path(hf_hub_download(target.repo_id, "config.json"))
    return _read_json_object(config_path).get("kind")


def _read_json_object(path: Path) -> dict[str, Any]:
    try:
        value = json.loads(path.read_bytes())
    except ValueError as error:
        raise MienError(f"{path}: not JSON ({error})") from error
    return value if isinstance(value, dict) else {}


def _read_scores(path: Path, source: ModelSource) -> Scores:
    scores = _read_json_object(path) if path.stat().st_size < _MAX_SCORE_FILE_BYTES else {}
    if not render_score_section(scores):
        raise MienError(f"{path}: holds no scores from `mien train` or `mien evaluate`")
    # "model" is a digest, except in the report of `mien personalize`, where it is a directory.
    if scores.get("model", source.digest) != source.digest and "general" not in scores:
        raise MienError(f"{path}: these scores were measured on another model")
    return scores


def _load_network(kind: str, source: ModelSource) -> Any:
    loaders = {
        "detector": load_detector_network,
        "face": load_face_network,
        "identity": load_identity_network,
        "expression": load_expression_network,
        "micro": lambda source: ExtendedMicroClassifier(source.directory).added,
        "caption": lambda source: load_network(source, kind, CaptionConfig, CaptionNet),
    }
    return loaders[kind](source)
