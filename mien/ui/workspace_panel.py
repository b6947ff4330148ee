"""The Workspace dialog: disk usage, the backup's status, invitations and deleting one's data."""

import os
import shutil
from contextlib import nullcontext
from typing import Any

from annotate import invitations
from annotate.store import open_label_store
from emotion_core.errors import MienError
from emotion_core.storage.cache import invalidate_caches_under
from mien.server.context import RequestContext
from mien.server.limits import format_size
from mien.ui import live_tab
from mien.ui.panel import Action


def get_status(context: RequestContext) -> dict[str, Any]:
    backups = context.server.backups
    return {
        "directory": str(context.workspace.root) if context.is_owner else None,
        "backup": backups and backups.get_status(context.workspace),
        "isInviting": invitations.has_invitation(context.workspace),
        "space": os.environ.get("SPACE_ID"),
    }


def get_usage(context: RequestContext) -> dict[str, Any]:
    with open_label_store(context.workspace) as store:
        answer_count = sum(count for *_, count in store.count_answers())
    used_bytes = context.server.quota.measure_workspace(context.workspace)
    max_bytes = context.limits.workspace_bytes
    return {
        "answers": answer_count,
        "used": format_size(used_bytes) if used_bytes >= 10**5 else "0 MB",
        "share": None if context.is_owner else format_size(max_bytes),
        "fullness": used_bytes / max_bytes,
    }


def create_invitation(context: RequestContext) -> str:
    """Return a new invitation, which revokes the previous one."""
    _require_visitor(context)
    secret = invitations.create_invitation(context.workspace)
    _revoke_guest_links(context)
    return context.workspace.root.name + secret


def revoke_invitation(context: RequestContext) -> None:
    invitations.revoke_invitation(context.workspace)
    _revoke_guest_links(context)


def check_invitation(context: RequestContext, invitation: str) -> dict[str, Any] | None:
    """Return the host's backup status, or None if `invitation` is the visitor's own."""
    invited, backups = context.accept_invitation(invitation), context.server.backups
    return {"backup": backups and backups.get_status(invited.workspace)} if invited.guest else None


def delete_everything(context: RequestContext) -> None:
    _require_visitor(context)
    server, workspace = context.server, context.workspace
    with server.requests.lock_workspace(workspace):
        server.jobs.delete_jobs(workspace)
        live_tab.close_all_streams(workspace)
        server.links.revoke_under(workspace.root)
        with server.backups.delete_with_backup(workspace) if server.backups else nullcontext():
            for directory in (workspace.root, context.upload_directory):
                if directory.exists():
                    shutil.rmtree(directory)
            invalidate_caches_under(workspace.root)


def _revoke_guest_links(context: RequestContext) -> None:
    context.server.links.revoke_under(context.workspace.root, guests_only=True)
    context.server.mark_changed(context.workspace, urgent=True)


def _require_visitor(context: RequestContext) -> None:
    if context.is_owner:
        raise MienError("this is for visitors to a shared server; your workspace is a directory")


ACTIONS: list[Action] = [
    get_status,
    get_usage,
    create_invitation,
    revoke_invitation,
    check_invitation,
    delete_everything,
]
