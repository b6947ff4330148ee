"""A panel: `static/<name>/index.html` and `index.js`, which calls Python actions by RPC."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakValueDictionary

import gradio as gr
from anyio import CapacityLimiter, Semaphore, to_thread
from pydantic import BaseModel, ConfigDict, Field, ValidationError, validate_call
from starlette.responses import JSONResponse, Response

from emotion_core.errors import MienError
from mien.server.browser_copy import needs_restore
from mien.server.context import STALE_PAGE_MESSAGE, InvalidInvitationError, Server
from mien.server.guests import GUEST_ACTIONS, HOST_ONLY_MESSAGE
from mien.server.jobs import describe_error
from mien.server.limits import MAX_MESSAGE_MB
from mien.server.routes import ROUTE_PREFIX, STATIC_DIRECTORY

# Takes a RequestContext and the page's keyword arguments, and returns a JSON value.
Action = Callable[..., Any]

MAX_PENDING_REQUESTS = 32  # from one visitor to one panel
_VALIDATION_CONFIG = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False)
# Each group of actions has its own thread limit, so that a camera frame or an answer never queues
# behind slow actions, and only a few whole photos or tables are in memory at once.
_LOW_LATENCY_GROUPS = {("save_answers", "score_frame", "answer_ping"): 40, ("get_job_status",): 100}
_SLOW_GROUPS = {
    ("analyse_upload", "analyse_example", "upload_photo"): 2,
    ("import_file", "import_segments", "upload_personal"): 2,
    ("add_upload", "add_example"): 2,
    ("delete_everything", "reset_personal"): 8,
}
_LIMITERS = {names: CapacityLimiter(n) for names, n in (_LOW_LATENCY_GROUPS | _SLOW_GROUPS).items()}
_DEFAULT_LIMITER, _THREADS_PER_VISITOR = CapacityLimiter(24), 6


@dataclass
class _ConcurrencyLimiter:
    """Limits one visitor's requests to one panel."""

    pending_count: int = 0
    semaphore: Semaphore = field(default_factory=lambda: Semaphore(_THREADS_PER_VISITOR))

    async def run_action(self, action: str, handler: Callable[[], Response]) -> Response:
        if self.pending_count >= MAX_PENDING_REQUESTS:
            raise MienError(f"you have {MAX_PENDING_REQUESTS} requests pending; wait for them")
        group = next((names for names in _LIMITERS if action in names), ())
        limiter = _LIMITERS.get(group, _DEFAULT_LIMITER)
        self.pending_count += 1
        try:
            async with nullcontext() if group in _LOW_LATENCY_GROUPS else self.semaphore:
                return await to_thread.run_sync(handler, limiter=limiter)
        finally:
            self.pending_count -= 1


class _RpcMessage(BaseModel):
    action: str
    arguments: dict[str, Any] = Field(alias="with")
    visitor: str | None = None
    invitation: str | None = None
    copy_id: str | None = Field(None, alias="copy")


def create_panel(server: Server, name: str, actions: Sequence[Action]) -> gr.HTML:
    handlers = {a.__name__: validate_call(config=_VALIDATION_CONFIG)(a) for a in actions}
    limiters = WeakValueDictionary[str | None, _ConcurrencyLimiter]()
    uses_footage = name in GUEST_ACTIONS

    def handle_message(message: _RpcMessage, request: gr.Request) -> Response:
        context = server.create_context(request, message.visitor)
        if uses_footage and message.invitation:
            context = context.accept_invitation(message.invitation)
        if context.guest and message.action not in GUEST_ACTIONS[name]:
            raise MienError(HOST_ONLY_MESSAGE)
        with server.open_workspace(context.workspace, uses_footage):
            if uses_footage and needs_restore(context, message.copy_id):
                return JSONResponse({"restore": True})
            reply = JSONResponse({"value": handlers[message.action](context, **message.arguments)})
        if context.guest:
            body = server.links.reissue_for_guests(bytes(reply.body).decode())
            return Response(body, media_type=reply.media_type)
        return reply

    async def call(payload: dict[str, Any], request: gr.Request) -> Response:
        """The page's `server.call`. Gradio discards its exceptions, so errors are returned."""
        try:
            message = _RpcMessage.model_validate(payload)
            if message.action not in handlers:
                raise MienError(STALE_PAGE_MESSAGE)
            limiter = limiters.setdefault(message.visitor, _ConcurrencyLimiter())
            return await limiter.run_action(
                message.action, lambda: handle_message(message, request)
            )
        except ValidationError as error:
            first = error.errors()[0]
            return JSONResponse({"error": f"{'.'.join(map(str, first['loc']))}: {first['msg']}"})
        except InvalidInvitationError as error:
            return JSONResponse({"error": str(error), "isRevoked": True})
        except Exception as error:
            return JSONResponse({"error": describe_error(error)})

    return gr.HTML(
        html_template=(STATIC_DIRECTORY / name / "index.html").read_text("utf-8"),
        js_on_load=(STATIC_DIRECTORY / "boot.js").read_text("utf-8"),
        server_functions=[call],
        apply_default_css=False,
        elem_id=f"mien-{name}",
        elem_classes="mien",
        scripts=f"{ROUTE_PREFIX}/static",
        panel=name,
        max_message_mb=MAX_MESSAGE_MB,
    )
