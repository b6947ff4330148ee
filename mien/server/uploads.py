"""Routes for payloads over the message limit: uploads, and the browser's copy of its labels.

The upload route replaces Gradio's, which serves each file to anyone under its content hash.
"""

import json
import secrets
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import anyio
from anyio import to_thread
from gradio.route_utils import upload_fn
from pydantic import TypeAdapter, ValidationError
from starlette.background import BackgroundTask
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import BaseRoute, Route

from emotion_core.errors import MienError
from emotion_core.storage.workspace import Workspace
from mien.server import browser_copy
from mien.server.context import (
    API_UPLOADER,
    STALE_PAGE_MESSAGE,
    RequestContext,
    Server,
    get_uploads_directory,
)
from mien.server.jobs import describe_error
from mien.server.limits import Limits, format_size
from mien.server.routes import RESTORE_ROUTE, ROUTE_PREFIX, UPLOAD_ROUTE

_VISITOR_HEADER, _INVITATION_HEADER = "x-mien-visitor", "x-mien-invitation"
_MULTIPART_OVERHEAD_BYTES = 4096
_restore_limiter = anyio.CapacityLimiter(2)
_Handler = Callable[[Server, Request], Awaitable[Response]]


def create_upload_routes(server: Server) -> list[BaseRoute]:
    handlers = {
        UPLOAD_ROUTE: (_receive_upload, 413),
        f"{ROUTE_PREFIX}/capacity": (_check_capacity, 413),
        f"{ROUTE_PREFIX}/copy": (_send_copy_part, 409),
        RESTORE_ROUTE: (_receive_copy, 409),
    }
    return [
        Route(path, partial(_handle_request, handler, error_status, server), methods=["POST"])
        for path, (handler, error_status) in handlers.items()
    ]


async def _handle_request(
    handler: _Handler, error_status: int, server: Server, request: Request
) -> Response:
    try:
        return await handler(server, request)
    except ValidationError:
        return JSONResponse({"error": STALE_PAGE_MESSAGE}, 400)
    except ClientDisconnect:
        return JSONResponse({"error": "the upload was interrupted"}, 400)
    except (MienError, OSError) as error:
        status = error_status if isinstance(error, MienError) else 507
        return JSONResponse({"error": describe_error(error)}, status)


async def _check_capacity(server: Server, request: Request) -> Response:
    """A preflight check, because a browser reads no response until it has sent the whole file."""
    size = _parse_size(request.query_params.get("bytes", ""))
    directory, workspace, limits = _identify_uploader(server, request, size)
    await to_thread.run_sync(server.quota.ensure_capacity, workspace, limits, size, directory)
    return JSONResponse({})


async def _receive_upload(server: Server, request: Request) -> Response:
    size = _get_content_length(request)
    uploader, workspace, limits = _identify_uploader(
        server, request, size - _MULTIPART_OVERHEAD_BYTES
    )
    directory = uploader / secrets.token_hex(16)
    with ExitStack() as stack:
        reservation = server.quota.reserve_upload(directory, workspace, limits, size)
        await to_thread.run_sync(stack.enter_context, reservation)
        try:
            return JSONResponse((await upload_fn(request, str(directory), size, None))[0])
        except (MultiPartException, TypeError, ValueError) as error:
            raise HTTPException(400, "the upload is not a valid multipart form") from error


async def _send_copy_part(server: Server, request: Request) -> Response:
    state = browser_copy.CopyState.model_validate_json(await request.body())

    def create_response() -> Response:
        context = _create_copy_context(server, request)
        with server.requests.track_request(context.workspace), ExitStack() as stack:
            path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "part")
            instructions = browser_copy.write_next_part(context, path, state)
            if "cursor" not in instructions:
                return JSONResponse(instructions)
            headers = {"X-Mien-Part": json.dumps(instructions)}
            cleanup = BackgroundTask(stack.pop_all().close)
            return FileResponse(path, headers=headers, background=cleanup)

    return await to_thread.run_sync(create_response)


async def _receive_copy(server: Server, request: Request) -> Response:
    """Restore a browser's copy. It bypasses the quota, so no other action can use the file."""
    copy_id = TypeAdapter(browser_copy.CopyId).validate_python(request.query_params.get("id"))
    context = await to_thread.run_sync(_create_copy_context, server, request)
    size = _get_content_length(request)
    if size > context.limits.restore_mb * 2**20:
        raise MienError(f"the copy is over the limit of {context.limits.restore_mb} MB")
    server.quota.check_restore_capacity(size)

    def merge_copy(path: Path) -> None:
        with server.open_workspace(context.workspace):
            browser_copy.restore_copy(context, path, copy_id)

    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "copy")
        async with await anyio.open_file(path, "wb") as file:
            async for chunk in request.stream():
                await file.write(chunk)
        await to_thread.run_sync(merge_copy, path, limiter=_restore_limiter)
    return JSONResponse({})


def _create_copy_context(server: Server, request: Request) -> RequestContext:
    context = server.create_context(request, request.headers.get(_VISITOR_HEADER))
    invitation = request.headers.get(_INVITATION_HEADER)
    return context.accept_invitation(invitation) if invitation else context


def _identify_uploader(
    server: Server, request: Request, size: int
) -> tuple[Path, Workspace | None, Limits]:
    """Return the upload directory, workspace and limits. An API client has no workspace."""
    limits = server.get_limits(server.is_owner(request))
    if size > limits.upload_bytes:
        limit = format_size(limits.upload_bytes)
        raise MienError(f"over this server's limit of {limit} for an upload")
    if _VISITOR_HEADER not in request.headers:
        return get_uploads_directory() / API_UPLOADER, None, limits
    context = server.create_context(request, request.headers[_VISITOR_HEADER])
    return context.upload_directory, context.workspace, limits


def _get_content_length(request: Request) -> int:
    if "transfer-encoding" in request.headers:
        raise HTTPException(411)
    return _parse_size(request.headers.get("content-length", ""))


def _parse_size(text: str) -> int:
    if not (text.isdecimal() and len(text) < 20):
        raise HTTPException(411)
    return int(text)
