"""The backup that a browser keeps in IndexedDB when the server has no `MIEN_BACKUP`.

A visitor's copy holds their workspace's labels, and a guest's copy the answers that they gave in
the host's workspace. The label store records each copy's id. A store without that id has been
wiped, and must merge the copy before the browser replaces any of it.
"""

import secrets
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field

from annotate.backup.merging import merge_parts
from annotate.backup.parts import MAX_PARTS, Cursor, write_part
from annotate.invitations import METADATA_KEY, Invitation
from annotate.store import open_label_store
from emotion_core.errors import MienError
from mien.server.context import RequestContext

CopyId = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]


class CopyState(BaseModel):
    """What the browser holds."""

    id: CopyId | None = None
    cursor: Cursor | None = None
    part_count: int = 0


def needs_restore(context: RequestContext, copy_id: str | None) -> bool:
    if not copy_id or context.is_owner:
        return False
    with open_label_store(context.workspace) as store:
        return store.get_metadata(_get_metadata_key(context)) != copy_id


def write_next_part(context: RequestContext, path: Path, state: CopyState) -> dict[str, Any]:
    """Write what the copy lacks to `path`, and return the browser's instructions."""
    if needs_restore(context, state.id):
        return {"restore": True}
    annotators = _list_guest_annotators(context) if context.guest else None
    if annotators == []:
        return {}
    since = state.cursor if state.id else None
    part = write_part(context.workspace, path, since, state.part_count >= MAX_PARTS, annotators)
    if part is None:
        return {}
    copy_id, key = state.id, _get_metadata_key(context)
    if copy_id is None:
        with open_label_store(context.workspace, write=True) as store:
            copy_id = store.get_metadata(key) or secrets.token_hex(16)
            store.set_metadata(key, copy_id)
    return {"id": copy_id, "cursor": part.cursor, "isFull": part.is_full}


def restore_copy(context: RequestContext, path: Path, copy_id: str) -> None:
    key, max_answers = _get_metadata_key(context), 2 * context.limits.answer_count
    with open_label_store(context.workspace, write=True) as store:
        if store.get_metadata(key) != copy_id:  # another tab may have restored it already
            merge_parts(context.workspace, store, [path], context.limits.restore_mb, context.guest)
            store.set_metadata(key, copy_id)
            if store.get_log_size() > max_answers:
                raise MienError(f"the copy is over the limit of {max_answers:,} answers")
    context.server.mark_changed(context.workspace, urgent=True)


def _get_metadata_key(context: RequestContext) -> str:
    return f"browser copy {context.guest}" if context.guest else "browser copy"


def _list_guest_annotators(context: RequestContext) -> list[str]:
    with open_label_store(context.workspace) as store:
        holders = Invitation(**store.get_metadata(METADATA_KEY) or {}).names
        return [n for n in store.list_annotators() if holders.get(n.casefold()) == context.guest]
