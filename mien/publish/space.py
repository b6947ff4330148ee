"""Publishing the app as a Space, with its settings."""

from dataclasses import dataclass, field

from huggingface_hub import HfApi, SpaceHardware

from annotate.backup.backends import check_backup_repo_files
from emotion_core.errors import MienError
from emotion_core.inference.model_store import (
    find_model,
    get_model_variable,
    load_config,
    split_repo_id,
)
from mien.publish.repos import RepoFiles, TargetRepo, translate_hub_errors
from mien.publish.space_files import PACKAGES

_MANAGED_DIRECTORIES = tuple(f"{name}/" for name in (*PACKAGES, "models"))
_HARDWARE = {"zerogpu": SpaceHardware.ZERO_A10G} | {item.value: item for item in SpaceHardware}


@dataclass(frozen=True)
class SpaceSettings:
    """A setting that is None keeps the Space's current value."""

    hardware: str | None = None
    models: dict[str, str] = field(default_factory=dict)  # a repo id or "shipped", by kind
    backup: str | None = None  # a dataset repo id, or a directory on a mounted bucket
    quota_gb: float | None = None
    password: str | None = field(default=None, repr=False)
    token: str | None = field(default=None, repr=False)

    @property
    def variables(self) -> dict[str, str | None]:
        """Readable by anyone who can see the Space."""
        models = {get_model_variable(kind): model for kind, model in self.models.items()}
        quota = None if self.quota_gb is None else f"{self.quota_gb:g}"
        return {**models, "MIEN_BACKUP": self.backup, "MIEN_QUOTA_GB": quota}

    @property
    def secrets(self) -> dict[str, str | None]:
        return {"MIEN_PASSWORD": self.password, "HF_TOKEN": self.token}


@dataclass(frozen=True)
class _EmptyConfig:
    """Lets `load_config` validate only a model's kind and format version."""


def publish_space(files: RepoFiles, settings: SpaceSettings, target: TargetRepo) -> str:
    """Return the Space's URL. All validation happens before the Space is created."""
    api, repo_id = HfApi(), target.repo_id
    hardware = _HARDWARE.get((settings.hardware or "").lower())
    if settings.hardware and not hardware:
        raise MienError(f"--hardware {settings.hardware}: choose from {', '.join(_HARDWARE)}")
    if target.remote_paths and "mien/__init__.py" not in target.remote_paths:
        raise MienError(f"{repo_id} holds another app; choose a new name")
    with translate_hub_errors(repo_id):
        has_stored_token = bool(target.info) and "HF_TOKEN" in api.get_space_secrets(repo_id)
    for kind, model in settings.models.items():
        if model != "shipped":
            _validate_model(kind, model, settings.token, has_stored_token)
    if settings.backup and not settings.backup.startswith("/"):
        _prepare_backup(TargetRepo(settings.backup, "dataset"), settings.token, has_stored_token)

    # Apply the settings before the upload, so that the app never starts without its password.
    target.create_if_missing(space_sdk="gradio", space_hardware=hardware)
    with translate_hub_errors(repo_id):
        for key, value in settings.secrets.items():
            if value:
                api.add_space_secret(repo_id, key, value)
        for key, value in settings.variables.items():
            if value:
                api.add_space_variable(repo_id, key, value)
        if hardware and target.info:
            api.request_space_hardware(repo_id, hardware)
    if "packages.txt" in target.remote_paths:  # the owner may have added system packages to it
        files = {path: file for path, file in files.items() if path != "packages.txt"}
    url, _ = target.upload_files(files, lambda path: path.startswith(_MANAGED_DIRECTORIES))
    return url


def _validate_model(kind: str, model: str, token: str | None, has_stored_token: bool) -> None:
    try:
        repo_id, revision = split_repo_id(model)
    except MienError as error:
        raise MienError(f"{error}. For a directory, run `mien publish model` first") from error
    with translate_hub_errors(model):
        info = HfApi().model_info(repo_id, revision=revision)
    load_config(find_model(kind, f"{repo_id}@{info.sha}"), kind, _EmptyConfig)
    if token:
        with translate_hub_errors(f"{repo_id}, with the Space's token"):
            HfApi().auth_check(repo_id, token=token)
    elif (info.private or info.gated) and not has_stored_token:
        raise MienError(f"{repo_id} is private or gated, so the Space needs a token: add --token")


def _prepare_backup(backup: TargetRepo, token: str | None, has_stored_token: bool) -> None:
    if not token and not has_stored_token:
        raise MienError(f"the Space needs a token to write to {backup.repo_id}: add --token")
    check_backup_repo_files(backup.repo_id, backup.remote_paths)
    backup.create_if_missing()
    if token:
        with translate_hub_errors(f"{backup.repo_id}, with the Space's token"):
            HfApi().auth_check(backup.repo_id, repo_type="dataset", token=token, write=True)
