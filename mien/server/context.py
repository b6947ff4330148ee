"""The state that all requests share, and the workspace that each request may access."""

import hashlib
import ipaddress
import logging
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import gradio as gr
from gradio.utils import get_upload_folder
from starlette.requests import Request

from annotate.backup.backends import StorageBackend
from annotate.backup.manager import BackupManager
from annotate.invitations import is_valid_secret
from emotion_core.errors import MienError
from emotion_core.storage.active_models import get_active_model
from emotion_core.storage.cache import PathCache, evict_idle_entries
from emotion_core.storage.workspace import Workspace
from mien.server.jobs import Job, JobManager
from mien.server.limits import Limits, read_quota
from mien.server.quota import DiskQuota
from mien.server.request_tracker import RequestTracker
from mien.server.routes import FileLinks

if TYPE_CHECKING:
    from emotion_core.engine import Engine

API_UPLOADER = "api"
STALE_PAGE_MESSAGE = "this page is out of date; reload it"
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")
# Exports are exempt, so that labels can be taken out of a full workspace.
_QUOTA_CHECKED_LANES = ("analysis", "playback", "overlay", "retraining")
_CLEANUP_INTERVAL_S = 60


class InvalidInvitationError(MienError):
    """The invitation was revoked, or the host's workspace is not on this server."""


def is_loopback(host: str | None) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address((host or "").strip("[]")).is_loopback
    return host == "localhost"


def get_uploads_directory() -> Path:
    """Inside Gradio's cache, as its API requires. AccessMiddleware serves no file from it."""
    return Path(get_upload_folder()).resolve() / "mien-uploads"


class Server:
    def __init__(
        self, workspace: Workspace, is_private: bool, backup: StorageBackend | None = None
    ) -> None:
        self.workspace = workspace
        self.is_private = is_private  # listening on loopback only
        self.requests = RequestTracker()
        self.jobs = JobManager(is_shared=not is_private)
        self.links = FileLinks(self._record_download)
        self.backups = backup and BackupManager(workspace, backup)
        quota_bytes, is_configured = read_quota()
        self._visitor_limits = Limits.for_visitors(quota_bytes)
        self.quota = DiskQuota(
            workspace,
            get_uploads_directory(),
            quota_bytes,
            counts_owner=is_configured and is_private,
            list_busy=self.jobs.list_busy_workspaces,
        )
        self._default_engine: Engine | None = None
        self._custom_engines = PathCache["Engine"](8)
        self._engine_lock = threading.Lock()

    def get_engine(self, model: Path | None = None, micro_model: Path | None = None) -> "Engine":
        """Return the engine for these model directories, where None is the default model."""
        from emotion_core.engine import Engine

        with self._engine_lock:
            default = self._default_engine = self._default_engine or Engine()
            detector = default.detector
        directories = [directory for directory in (model, micro_model) if directory]
        if not directories:
            return default

        def load_engine() -> Engine:
            engine = Engine(model, micro_model)
            engine.detector = detector
            return engine

        weights = (directory / "model.safetensors" for directory in directories)
        mtimes = tuple(path.stat().st_mtime_ns if path.exists() else 0 for path in weights)
        return self._custom_engines.get(directories[0], mtimes, load_engine, (model, micro_model))

    def preload_models(self) -> None:
        with suppress(MienError):  # the footer reports it
            self.get_engine().describe_models()

    def run_cleanup_loop(self) -> None:
        for minute in count():
            try:
                if minute % 60 == 0:
                    self.quota.remove_temporary_files()
                self.quota.run_cleanup()
                evict_idle_entries()
            except Exception:
                logging.getLogger("mien").exception("The cleanup failed")
            time.sleep(_CLEANUP_INTERVAL_S)

    def is_owner(self, request: gr.Request | Request) -> bool:
        """Whether `request` is a same-origin request from this machine, through no proxy."""
        headers = request.headers
        host_url = f"//{headers.get('host', '')}"
        return (
            self.is_private
            and is_loopback(urlsplit(host_url).hostname)
            and urlsplit(headers.get("origin", host_url)).netloc == headers.get("host")
            and not any(header in headers for header in _PROXY_HEADERS)
        )

    def create_context(self, request: gr.Request | Request, secret: object) -> "RequestContext":
        """The owner gets the root workspace, and a visitor the one that `secret` identifies."""
        if self.is_owner(request):
            return RequestContext(self, self.workspace, is_owner=True)
        if not isinstance(secret, str) or not re.fullmatch(r"[0-9a-f]{32}", secret):
            raise MienError(STALE_PAGE_MESSAGE)
        key = hashlib.sha256(secret.encode()).hexdigest()[:32]
        return RequestContext(self, self.workspace.get_visitor_workspace(key), is_owner=False)

    def get_limits(self, is_owner: bool) -> Limits:
        return Limits() if is_owner else self._visitor_limits

    @contextmanager
    def open_workspace(self, workspace: Workspace, uses_footage: bool = False) -> Iterator[None]:
        """Wrap one action. One that `uses_footage` defers eviction, and schedules a backup."""
        with self.requests.track_request(workspace):
            if self.backups:
                self.backups.restore_workspace(workspace)
            if uses_footage:
                self.quota.record_use(workspace)
            try:
                yield
            finally:
                if uses_footage:
                    self.mark_changed(workspace)

    def mark_changed(self, workspace: Workspace, urgent: bool = False) -> None:
        if self.backups and workspace.root.exists():
            self.backups.mark_changed(workspace, urgent)

    def _record_download(self, path: Path) -> None:
        visitors = self.workspace.root / "visitors"
        root = next((p for p in path.parents if p.parent == visitors), self.workspace.root)
        self.quota.record_use(Workspace(root))


@dataclass(frozen=True)
class RequestContext:
    server: Server
    workspace: Workspace
    is_owner: bool
    guest: str | None = None  # the guest's id, if `workspace` belongs to their host

    @property
    def engine(self) -> "Engine":
        """The engine with this workspace's active models."""
        return self.server.get_engine(
            get_active_model(self.workspace, "expression"),
            get_active_model(self.workspace, "micro"),
        )

    @property
    def limits(self) -> Limits:
        return self.server.get_limits(self.is_owner)

    @property
    def upload_directory(self) -> Path:
        return get_uploads_directory() / ("owner" if self.is_owner else self.workspace.root.name)

    def accept_invitation(self, invitation: str) -> "RequestContext":
        """Return this visitor's context in the workspace that `invitation` grants access to."""
        if re.fullmatch(r"[0-9a-f]{64}", invitation):
            host = self.server.workspace.get_visitor_workspace(invitation[:32])
            with self.server.open_workspace(host):
                if is_valid_secret(host, invitation[32:]):
                    guest = hashlib.sha256(self.workspace.root.name.encode()).hexdigest()[:16]
                    context = replace(self, workspace=host, is_owner=False, guest=guest)
                    return self if host == self.workspace else context
            if not host.root.exists():
                raise InvalidInvitationError(
                    "this invitation is no longer valid, because the host's workspace is not on"
                    " the server; if its disk was wiped, it returns when the host opens Mien"
                )
        raise InvalidInvitationError("this invitation is no longer valid; ask for a new link")

    def start_job(self, job: Job) -> dict[str, Any]:
        """Queue `job`, and return the status with which the page polls it."""
        if job.lane in _QUOTA_CHECKED_LANES:
            self.server.quota.ensure_capacity(self.workspace, self.limits, 0)
        job.guest = self.guest
        return self.server.jobs.get_status(self.server.jobs.submit_job(self.workspace, job))

    def resolve_upload(self, path: str) -> Path:
        """Accept only this visitor's uploads, and API uploads, whose random paths are secret."""
        directories = self.upload_directory, get_uploads_directory() / API_UPLOADER
        with suppress(OSError, ValueError):
            file = Path(path).resolve()
            if any(map(file.is_relative_to, directories)) and file.is_file():
                return file
        raise MienError("the upload did not arrive; try again")

    @contextmanager
    def consume_upload(self, path: str) -> Iterator[Path]:
        """Yield the uploaded file, and delete it after the block."""
        upload = self.resolve_upload(path)
        try:
            yield upload
        finally:
            upload.unlink(missing_ok=True)
