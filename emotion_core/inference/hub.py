"""Downloads from the Hugging Face Hub, request timeouts, and descriptions of the client's errors.

Importing this module adds a timeout to every request that huggingface_hub sends in this process,
so import it before any call to that library.
"""

import io
import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from huggingface_hub import (
    HfApi,
    constants,
    errors,
    get_session,
    get_token,
    hf_hub_download,
    set_client_factory,
    snapshot_download,
    try_to_load_from_cache,
)
from huggingface_hub.utils import disable_progress_bars, httpx
from tqdm import tqdm

from emotion_core.errors import Cancelled, MienError
from emotion_core.inference.progress import ProgressCallback

HUB_UNREACHABLE = "the Hugging Face Hub is out of reach"
SIGN_IN_HINT = "set HF_TOKEN or run `hf auth login`"

# Seconds without progress, not the duration of a transfer.
QUERY_TIMEOUT_S = 10.0
WRITE_TIMEOUT_S = 60.0  # the Hub validates a commit before it responds
MAX_TIMEOUT_S = 300.0  # caps HF_HUB_ETAG_TIMEOUT and HF_HUB_DOWNLOAD_TIMEOUT

_logger = logging.getLogger(__name__)


def _apply_timeout(request: Any) -> None:
    """Request hook. A client-wide default is not enough: most calls pass `timeout=None`."""
    default = QUERY_TIMEOUT_S if request.method in ("GET", "HEAD") else WRITE_TIMEOUT_S
    request.extensions["timeout"] = {
        phase: min(seconds or default, MAX_TIMEOUT_S)
        for phase, seconds in request.extensions["timeout"].items()
    }


def _install_timeout_hook() -> None:
    """Use a factory, since the library recreates its client after a fork or a connection error."""
    hooks = get_session().event_hooks
    hooks["request"].append(_apply_timeout)
    set_client_factory(lambda: httpx.Client(event_hooks=hooks, follow_redirects=True, timeout=None))


_install_timeout_hook()


def download_model(
    repo_id: str, revision: str | None, required_files: Sequence[str], optional_files: Sequence[str]
) -> Path:
    """Return a directory with these files from one commit. Its name is the commit's hash."""

    def download_snapshot(local_files_only: bool) -> Path:
        with disable_progress_bars():
            directory = snapshot_download(
                repo_id,
                revision=revision,
                allow_patterns=[*required_files, *optional_files],
                local_files_only=local_files_only,
            )
        return Path(directory)

    try:
        # `snapshot_download` alone would fall back to its cache even when access is denied.
        remote_files = HfApi().model_info(repo_id, revision=revision).siblings or []
        missing_files = set(required_files) - {file.rfilename for file in remote_files}
        if not missing_files:
            return download_snapshot(local_files_only=False)
    except Exception as error:  # the client's errors share no base class
        cause = describe_hub_error(error, has_token=bool(get_token()))
        if cause.startswith(HUB_UNREACHABLE):
            with suppress(errors.LocalEntryNotFoundError):
                cached = download_snapshot(local_files_only=True)
                if all((cached / name).is_file() for name in required_files):
                    message = "%s: %s; using the cached copy of commit %.7s"
                    _logger.warning(message, repo_id, cause, cached.name)
                    return cached
        raise MienError(cause) from error
    raise MienError(f"the repo has no {min(missing_files)}, so it is not a Mien model")


def download_file(
    repo_id: str, file_name: str, on_progress: ProgressCallback | None = None
) -> Path:
    """Return a cached file without any request, else download it. Progress is in bytes."""
    cached_path = try_to_load_from_cache(repo_id, file_name)
    if isinstance(cached_path, str):
        return Path(cached_path)
    try:
        # Fail after one timeout: the download retries for minutes. Any HTTP status is a response.
        with suppress(errors.HfHubHTTPError):
            HfApi().model_info(repo_id)
        progress_bar = _create_progress_bar_class(on_progress) if on_progress else None
        return Path(hf_hub_download(repo_id, file_name, tqdm_class=progress_bar))
    except Cancelled:
        raise
    except Exception as error:  # the client's errors share no base class
        cause = describe_hub_error(error, has_token=bool(get_token()))
        raise MienError(f"{repo_id} is needed, and could not be downloaded: {cause}") from error


def describe_hub_error(error: Exception, has_token: bool) -> str:
    """Return the cause of any huggingface_hub error and its remedy, as one line."""
    if isinstance(error, errors.HFValidationError):
        return "not a repo id; expected owner/name"
    if isinstance(error, errors.RevisionNotFoundError):
        return "the repo has no such branch, tag or commit"
    if isinstance(error, errors.GatedRepoError):
        return f"the repo is gated; request access on its page, then {SIGN_IN_HINT}"
    if isinstance(error, errors.RepositoryNotFoundError):
        if has_token:
            return "the Hub has no such repo, or the token's account may not see it"
        return f"the Hub has no such public repo; a private one needs a token: {SIGN_IN_HINT}"
    if isinstance(error, errors.HfHubHTTPError):
        status = error.response.status_code
        if status == 401 and has_token:
            return "the Hub rejected the token"
        if status == 401:
            return f"this needs a token: {SIGN_IN_HINT}"
        if status == 429 or status >= 500:
            return f"{HUB_UNREACHABLE} (HTTP {status})"
        return f"the Hub refused: {error.server_message or status}"
    if isinstance(error, httpx.TimeoutException):
        return f"{HUB_UNREACHABLE} (the request timed out)"
    if isinstance(error, OSError) and error.strerror:  # such as a full disk
        return error.strerror
    if isinstance(error, ValueError):  # such as a model card that fails validation
        return " ".join(str(error).split())
    if isinstance(error.__cause__, errors.HfHubHTTPError):
        return describe_hub_error(error.__cause__, has_token)
    return HUB_UNREACHABLE + (" (HF_HUB_OFFLINE is set)" if constants.is_offline_mode() else "")


def _create_progress_bar_class(on_progress: ProgressCallback) -> Any:
    class CallbackProgressBar(tqdm):
        def __init__(self, **options: Any) -> None:
            super().__init__(**options | {"file": io.StringIO(), "disable": False})

        def update(self, n: float | None = 1) -> None:
            super().update(n)
            on_progress(self.n, self.total or 0)

    return CallbackProgressBar
