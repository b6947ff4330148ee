"""What an export needs besides the labels, stored in the label database and in its backups."""

import hashlib
from collections.abc import Mapping
from typing import Annotated

from pydantic import BaseModel, Field

from annotate.store import LabelStore

METADATA_KEY = "workspace"
Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
StartOffset = Annotated[float, Field(gt=-1e6, lt=1e6)]


class WorkspaceMetadata(BaseModel):
    id: Digest | None = None  # marks the exports that this workspace may replace
    start_offsets: dict[Digest, StartOffset] = {}  # `Video.start_offset`, by video digest


def load_workspace_metadata(store: LabelStore) -> WorkspaceMetadata:
    return WorkspaceMetadata(**store.get_metadata(METADATA_KEY) or {})


def merge_workspace_metadata(store: LabelStore, other: WorkspaceMetadata) -> None:
    """Store the values of `other` that `store` lacks."""
    stored = load_workspace_metadata(store)
    merged = WorkspaceMetadata(
        id=stored.id or other.id, start_offsets=other.start_offsets | stored.start_offsets
    )
    if merged != stored:
        store.set_metadata(METADATA_KEY, merged.model_dump())


def save_start_offsets(store: LabelStore, start_offsets: Mapping[str, float]) -> None:
    merge_workspace_metadata(store, WorkspaceMetadata(start_offsets=dict(start_offsets)))


def ensure_workspace_id(store: LabelStore) -> str:
    """Derived from the first answer's key, so that a backup without an id restores the same one."""
    first_operation = store.query("SELECT op FROM log ORDER BY seq LIMIT 1").fetchone()
    derived_id = hashlib.sha256(repr(first_operation).encode()).hexdigest()[:32]
    merge_workspace_metadata(store, WorkspaceMetadata(id=derived_id))
    return load_workspace_metadata(store).id or derived_id
