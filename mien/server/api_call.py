"""The lifecycle of one web API call: its upload, its job, its errors and its cleanup."""

import asyncio
import secrets
import shutil
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gradio as gr
from gradio.context import LocalContext
from pydantic import TypeAdapter, ValidationError

from emotion_core.errors import Cancelled, MienError
from emotion_core.storage.cache import invalidate_caches_under
from mien.server.context import RequestContext, Server
from mien.server.jobs import Job, describe_error

_POLL_INTERVAL_S, _POLLS_PER_PROGRESS_UPDATE = 0.02, 25


@dataclass
class ApiCall:
    context: RequestContext
    upload: Path
    job: Job | None = None

    async def wait_for_result(self, status: dict[str, Any]) -> Any:
        """Poll on the event loop, leaving the worker threads to the page's requests."""
        jobs, progress = self.context.server.jobs, gr.Progress()
        job = self.job = jobs.get_job(self.context.workspace, status["key"])
        event = _get_blocks()._queue.event_ids_to_events.get(LocalContext.event_id.get())
        poll_count = 0
        while job.is_active and (event is None or event.alive):
            if poll_count % _POLLS_PER_PROGRESS_UPDATE == 0:
                position = jobs.get_status(job)["ahead"] if job.state == "waiting" else 0
                progress(job.progress, f"Waiting, with {position} ahead" if position else "Working")
            poll_count += 1
            await asyncio.sleep(_POLL_INTERVAL_S)
        if job.state != "done":
            raise MienError(job.error) if job.error else Cancelled("the job was cancelled")
        return job.result

    def clean_up(self) -> None:
        """Delete the call's data, except that the owner's workspace keeps an analysed video."""
        self.upload.unlink(missing_ok=True)
        if self.job:
            self.job.cancel()
            self.job.ended.wait()
        if not self.context.is_owner:
            shutil.rmtree(self.context.workspace.root, ignore_errors=True)
            invalidate_caches_under(self.context.workspace.root)
            if self.job:
                self.job.result = None


@asynccontextmanager
async def open_call(server: Server, request: gr.Request, file: object) -> AsyncIterator[ApiCall]:
    """Any caller but the owner gets a temporary workspace, under an undisclosed secret."""
    call = None
    try:
        context = server.create_context(request, secrets.token_hex(16))
        call = ApiCall(context, _resolve_file_argument(context, file))
        yield call
    except Exception as error:
        raise gr.Error(describe_error(error), print_exception=False) from None
    finally:
        # Gradio would keep each result in the caller's session, for its deep links.
        sessions = _get_blocks().state_holder
        with sessions.lock:
            sessions.session_data.pop(request.session_hash, None)
            sessions.time_last_used.pop(request.session_hash, None)
        if call:
            await asyncio.shield(asyncio.to_thread(call.clean_up))


def validate_argument(name: str, expected_type: Any, value: object) -> Any:
    """Gradio does not validate an endpoint's arguments."""
    try:
        return TypeAdapter(expected_type).validate_python(value)
    except ValidationError as error:
        raise MienError(f"{name}: {error.errors()[0]['msg']}") from error


def disable_file_fetching(inputs: Iterable[Any]) -> None:
    """Stop Gradio from downloading or copying any file that an argument names."""

    async def return_path(path: str) -> str:
        return path

    for block in inputs:
        block.async_move_resource_to_block_cache = return_path


def _resolve_file_argument(context: RequestContext, file: object) -> Path:
    path = file.get("path") if isinstance(file, dict) else None
    if not isinstance(path, str) or path.startswith(("http://", "https://")):
        raise MienError("send the file itself, with handle_file(path): this server opens no URL")
    return context.resolve_upload(path)


def _get_blocks() -> Any:
    return LocalContext.blocks.get()
