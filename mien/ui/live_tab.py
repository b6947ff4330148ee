"""The Live tab: scores camera frames, and records the captures for `personal_actions`."""

import threading
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from emotion_core.errors import MienError
from emotion_core.expression.palette import build_palette
from emotion_core.storage.personal_store import PersonalStore
from emotion_core.storage.schemas import describe_signals
from emotion_core.storage.sheets import escape_formula
from emotion_core.storage.workspace import Workspace
from mien.server.context import RequestContext
from mien.ui import job_actions, personal_actions
from mien.ui.face_fields import list_face_fields

if TYPE_CHECKING:
    from emotion_core.pipeline.live.sessions import LiveSession, LiveSessionManager

_manager_lock = threading.Lock()


@cache
def _create_manager() -> "LiveSessionManager":
    from emotion_core.pipeline.live.sessions import LiveSessionManager

    return LiveSessionManager()


def _get_manager() -> "LiveSessionManager":
    with _manager_lock:
        return _create_manager()


def close_all_streams(workspace: Workspace) -> None:
    if _create_manager.cache_info().currsize:
        _get_manager().close_sessions(workspace)


def answer_ping(context: RequestContext) -> None:
    """Do nothing, so that the page can measure the round-trip time."""


def open_stream(context: RequestContext, stream: str = "") -> dict[str, Any]:
    """Open a session, or switch the open session `stream` to the active model."""
    personal = PersonalStore(context.workspace).find_enabled_model()
    engine = context.server.get_engine(personal) if personal else context.engine
    labels = engine.classifier.labels
    return {
        "stream": _get_manager().open_session(context.workspace, engine, stream),
        "name": "personal" if personal else "general",
        "labels": labels,
        "cells": [escape_formula(label) for label in labels],
        "palette": build_palette(labels),
        "signals": describe_signals(list_face_fields(engine)),
    }


def close_stream(context: RequestContext, stream: str) -> None:
    _get_manager().close_session(context.workspace, stream)


def score_frame(
    context: RequestContext,
    stream: str,
    jpeg: str,
    time: Annotated[float, Field(ge=0, le=1e8)],
    guided: bool = False,
) -> dict[str, Any]:
    """With `guided`, add advice on the framing and the progress of the current capture."""
    if (session := _get_manager().find_session(context.workspace, stream)) is None:
        return {"expired": True}
    if (result := _get_manager().score_frame(session, jpeg, time)) is None:
        return {"dropped": True}
    reply: dict[str, Any] = {
        "faces": [vars(face) for face in result.faces],
        "movements": [vars(movement) for movement in result.movements],
    }
    if guided:
        from emotion_core.pipeline.capture import ADVICE, select_usable_crop

        crop, capture = select_usable_crop(result.observation), session.capture
        reply["advice"] = ADVICE[crop] if isinstance(crop, str) else None
        reply["capture"] = capture and {
            "expression": capture.expression,
            "progress": capture.progress,
        }
    return reply


def begin_capture(context: RequestContext, stream: str, expression: str) -> None:
    from emotion_core.pipeline.capture import Capture

    if expression not in context.engine.classifier.labels:
        raise MienError(f"the model has no expression called '{expression}'")
    _get_session(context, stream).capture = Capture(expression)


def end_capture(context: RequestContext, stream: str, keep: bool) -> None:
    """With `keep`, write the crops to disk, provided that the capture is complete."""
    import numpy as np

    session = _get_session(context, stream)
    capture, session.capture = session.capture, None
    if keep:
        if capture is None or capture.progress < 1:
            raise MienError("the capture was interrupted; take it again")
        PersonalStore(context.workspace).set_capture(capture.expression, np.stack(capture.crops))


def _get_session(context: RequestContext, stream: str) -> "LiveSession":
    if (session := _get_manager().find_session(context.workspace, stream)) is None:
        raise MienError("the camera stopped; start it again")
    return session


ACTIONS = [
    answer_ping,
    open_stream,
    close_stream,
    score_frame,
    begin_capture,
    end_capture,
    *personal_actions.ACTIONS,
    *job_actions.ACTIONS,
]
