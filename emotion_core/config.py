"""Every MIEN_* environment variable, with its type, default and description."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, SecretStr, ValidationError, ValidationInfo, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from emotion_core.errors import MienError

ENV_PREFIX = "MIEN_"


def _declare_model_field(network: str) -> Any:
    formats = "a directory, a Hub repo id as `owner/name[@revision]`, or `shipped`"
    return Field(default=None, description=f"The default {network}: {formats}.")


class Config(BaseSettings):
    """Field `quota_gb` is read from `MIEN_QUOTA_GB`, and so on. An empty variable is unset."""

    model_config = SettingsConfigDict(env_prefix=ENV_PREFIX, env_ignore_empty=True, frozen=True)

    workspace: Path | None = Field(
        default=None,
        description="The directory for analyses, uploads, edits and labels. The default is your"
        " user data directory, such as `~/.local/share/mien`.",
    )
    device: str = Field(
        default="auto",
        description="`cpu`, `cuda`, `cuda:INDEX` or `mps`. `auto` selects the first available of"
        " CUDA, MPS and the CPU.",
    )
    runtime: Literal["onnx", "torch"] = Field(
        default="onnx",
        description="The CPU inference backend: `onnx` is ONNX Runtime, and `torch` is PyTorch in"
        " float32. PyTorch is always used on a GPU, and where ONNX Runtime is not installed.",
    )
    models: Path | None = Field(
        default=None,
        description="A directory whose subdirectories `detector/`, `face/`, `identity/`,"
        " `expression/`, `micro/` and `caption/` replace the shipped models.",
    )
    detector_model: str | None = _declare_model_field("face detector")
    face_model: str | None = _declare_model_field("network for action units and head pose")
    identity_model: str | None = _declare_model_field("network that tells people apart")
    expression_model: str | None = _declare_model_field("expression network")
    micro_model: str | None = _declare_model_field("micro-expression network (HTNet)")
    caption_model: str | None = _declare_model_field("quick captioner")
    password: SecretStr | None = Field(
        default=None, description="A password for the server's page, its API and every file link."
    )
    backup: str | None = Field(
        default=None,
        description="Where the server backs up labels: a directory's absolute path, or a private"
        " Hub dataset as `owner/name`. The default is each visitor's browser.",
    )
    quota_gb: Annotated[float, Field(gt=0, le=1e9, allow_inf_nan=False)] | None = Field(
        default=None,
        description="The disk quota for all visitors together, in gigabytes. The default is 32.",
    )
    space_token: SecretStr | None = Field(
        default=None,
        description="The Hub token that `mien publish space --token` stores in the Space.",
    )

    @field_validator("*", mode="before")
    @classmethod
    def _normalize_text(cls, value: object, info: ValidationInfo) -> object:
        """Strip the whitespace that pasting into a Space's settings adds."""
        name = str(info.field_name)
        if not isinstance(value, str) or name in ("password", "workspace", "models"):
            return value
        text = value.strip().lower() if name in ("device", "runtime") else value.strip()
        return text or cls.model_fields[name].default


def get_config() -> Config:
    """Parse the current environment. Raises `MienError` for the first invalid variable."""
    try:
        return Config()
    except ValidationError as error:
        detail = error.errors()[0]
        variable = ENV_PREFIX + str(detail["loc"][0]).upper()
        reason = detail["msg"].replace("Input should", "must")
        # Not chained: pydantic's error could quote a secret.
        is_secret = variable in ("MIEN_PASSWORD", "MIEN_SPACE_TOKEN")
        value = "" if is_secret else f"={detail['input']}"
        raise MienError(f"{variable}{value}: {reason}") from None
