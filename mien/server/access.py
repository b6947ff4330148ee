"""ASGI middleware that authenticates requests and restricts them to an allowlist of routes.

Gradio's other routes fetch URLs, run ffmpeg or serve any file in its cache. An allowlist also
blocks routes that a later Gradio release adds.
"""

import re

import anyio
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mien.server.limits import MAX_MESSAGE_MB
from mien.server.routes import RESTORE_ROUTE, UPLOAD_ROUTE

# The sign-in page needs these, and they serve no user data.
_PUBLIC_ROUTES = re.compile(
    r"/|/(assets|static|svelte)/.+|/(theme\.css|favicon\.ico|manifest\.json|robots\.txt|login/?)"
    r"|/gradio_api/(startup-events|app_id)"
)
_AUTHENTICATED_ROUTES = re.compile(
    r"/config/?|/gradio_api/(mien/.+|upload|component_server/?|info/?|openapi\.json"
    r"|queue/(join|data|status)|call/.+|heartbeat/[^/]+|cancel|reset/?)"
)
_RECEIVE_TIMEOUT_S = 60
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'",
    "Referrer-Policy": "same-origin",
}


class AccessMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        path = scope["path"].removeprefix(scope.get("root_path", "")) or "/"
        try:
            await _check_access(Request(scope), path)
            if path in (UPLOAD_ROUTE, RESTORE_ROUTE):  # these stream to disk, within their limits
                receive = _add_receive_timeout(receive)
            elif scope["method"] == "POST":
                body = await _read_body(Request(scope, _add_receive_timeout(receive)))
                receive = _replay_body(body, receive)
        except HTTPException as error:
            response = JSONResponse({"error": error.detail}, error.status_code)
            return await response(scope, receive, send)
        except ClientDisconnect:
            return None
        if path == "/":
            # Gradio derives the page's base URL from Host, which a proxy may have rewritten to an
            # internal address. This header makes it relative to the URL that the browser used.
            MutableHeaders(scope=scope)["X-Gradio-Server"] = "."
            send = _add_page_headers(send)
        return await self._app(scope, receive, send)


async def _check_access(request: Request, path: str) -> None:
    if _PUBLIC_ROUTES.fullmatch(path):
        return
    if not await request.app.is_authenticated(request):
        raise HTTPException(401, "sign in first")
    if not _AUTHENTICATED_ROUTES.fullmatch(path):
        raise HTTPException(404, "not found")


async def _read_body(request: Request) -> bytes:
    max_bytes, body = MAX_MESSAGE_MB * 2**20, bytearray()
    too_large = HTTPException(413, f"the message is over the limit of {MAX_MESSAGE_MB} MB")
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise too_large
    async for chunk in request.stream():
        body += chunk
        if len(body) > max_bytes:
            raise too_large
    return bytes(body)


def _add_receive_timeout(receive: Receive) -> Receive:
    """Disconnect a stalled client, which would otherwise hold memory or reserved disk space."""

    async def receive_with_timeout() -> Message:
        with anyio.move_on_after(_RECEIVE_TIMEOUT_S):
            return await receive()
        return {"type": "http.disconnect"}

    return receive_with_timeout


def _replay_body(body: bytes, receive: Receive) -> Receive:
    buffered = [{"type": "http.request", "body": body}]

    async def receive_buffered() -> Message:
        return buffered.pop() if buffered else await receive()

    return receive_buffered


def _add_page_headers(send: Send) -> Send:
    async def send_with_headers(message: Message) -> None:
        if message["type"] == "http.response.start":
            MutableHeaders(scope=message).update(_PAGE_HEADERS)
        await send(message)

    return send_with_headers
