"""Merges backup parts into a workspace. A merge only adds, and is idempotent.

A part may come from a browser, so every record is validated.
"""

import gzip
import json
import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Base64Bytes, BaseModel, ConfigDict, Field, TypeAdapter

from annotate import invitations
from annotate.backup.parts import FORMAT_VERSION
from annotate.bundle import IMAGE_NAME_PATTERN
from annotate.store import LabelStore
from annotate.workspace_metadata import WorkspaceMetadata, merge_workspace_metadata
from emotion_core.errors import MienError
from emotion_core.results.edits import Edits, lock_edits
from emotion_core.results.labels import Answer, Item, Task
from emotion_core.storage.workspace import Workspace

_MAX_LINE_BYTES = 2**24
_PARSE_ERRORS = (OSError, EOFError, zlib.error, ValueError, LookupError, TypeError, RecursionError)
_Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
_ImageName = Annotated[str, Field(pattern=f"^{IMAGE_NAME_PATTERN.pattern}$")]


class _Settings(BaseModel):
    label_sets: dict[Task, list[str]] = {}
    edits: dict[_Digest, Edits] = {}
    invitation: invitations.Invitation | None = None
    workspace: WorkspaceMetadata | None = None


_RECORD_TYPES: dict[str, Any] = {
    "mien-backup": tuple[int],
    "item": tuple[Item],
    "answer": tuple[Annotated[str, Field(max_length=200)], Answer],
    "picture": tuple[_ImageName, str, Base64Bytes],
    "side": tuple[str, str, Literal["train", "test", "validation", "left_out"]],
    "settings": tuple[_Settings],
    "end": tuple[()],
}
_RECORD_VALIDATORS = {
    kind: TypeAdapter(record_type, config=ConfigDict(allow_inf_nan=False))
    for kind, record_type in _RECORD_TYPES.items()
}
# An item's id and source are used in paths, and its landmarks are parsed as numbers.
_ITEM_STRINGS_VALIDATOR = TypeAdapter[Any](
    tuple[
        Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")],
        _Digest,
        Annotated[str, Field(pattern=r"^(-?\d+\.\d+ ){9}-?\d+\.\d+$")],
    ]
)


def check_part(path: Path) -> None:
    """Raise MienError if the part at `path` cannot be read."""
    deque(_read_records(path, None), maxlen=0)


def merge_parts(
    workspace: Workspace,
    store: LabelStore,
    parts: Sequence[Path],
    max_mb: int | None = None,
    guest: str | None = None,
) -> None:
    """Merge `parts`, oldest first. On a conflict the workspace's value is used.

    A `guest`'s parts may add answers only under that guest's names, and no splits or settings.
    """
    local_log_size = store.get_log_size()
    local_ids: dict[str, str] = {}  # the workspace may know a face under another item id
    merged_operations, settings = set(), _Settings()
    for kind, values in (record for path in parts for record in _read_records(path, max_mb)):
        match kind, values:
            case "item", (item,):
                local_ids[item.id] = store.register_item(item).id
            case "answer", (operation_id, answer) if answer.item in local_ids:
                if guest:
                    invitations.claim_name(store, guest, answer.annotator)
                store.add_answer(answer._replace(item=local_ids[answer.item]), operation_id)
                merged_operations.add(operation_id)
            case "picture", (name, item_id, png) if item_id in local_ids:
                local_id = local_ids[item_id]
                store.save_image(name.replace(item_id, local_id), local_id, png)
            case "side", (item_id, scheme, split) if item_id in local_ids and not guest:
                row = local_ids[item_id], scheme, split
                store.query("INSERT OR IGNORE INTO sides VALUES (?, ?, ?)", row)
            case "settings", (latest,) if not guest:
                settings = latest
    _reappend_newer_answers(store, local_log_size, merged_operations)
    _apply_missing_settings(workspace, store, settings)


def _reappend_newer_answers(store: LabelStore, local_log_size: int, merged: set[str]) -> None:
    """The last log row is current, so move local answers after any older merged ones."""
    rows = store.query(
        """SELECT * FROM log own WHERE seq <= :own AND at > (
            SELECT max(at) FROM log WHERE seq > :own AND item = own.item
                AND annotator = own.annotator AND (how = 'settled') = (own.how = 'settled')
        ) ORDER BY seq""",
        {"own": local_log_size},
    ).fetchall()
    for sequence_number, operation_id, *answer in rows:
        if operation_id not in merged:
            store.query("DELETE FROM log WHERE seq = ?", (sequence_number,))
            store.add_answer(Answer._make(answer), operation_id)


def _apply_missing_settings(workspace: Workspace, store: LabelStore, settings: _Settings) -> None:
    configured_tasks = {task for (task,) in store.query("SELECT task FROM label_sets")}
    for task in settings.label_sets.keys() - configured_tasks:
        store.set_labels(task, settings.label_sets[task])
    if settings.invitation and not store.get_metadata(invitations.METADATA_KEY):
        store.set_metadata(invitations.METADATA_KEY, settings.invitation.model_dump())
    if settings.workspace:
        merge_workspace_metadata(store, settings.workspace)
    for digest, edits in settings.edits.items():
        path = workspace.get_edits_path(digest)
        with lock_edits(path):
            if not path.exists():
                edits.save(path)


def _read_records(path: Path, max_mb: int | None) -> Iterator[tuple[str, tuple[Any, ...]]]:
    """Yield (kind, values) from one part or from several concatenated ones."""
    kind, size = "", 0
    try:
        with gzip.open(path) as file:
            while line := file.readline(_MAX_LINE_BYTES if max_mb else -1):
                size += len(line)
                if max_mb and size > max_mb * 2**20:
                    raise MienError(f"the backup is over the limit of {max_mb} MB when unpacked")
                is_header = kind in ("", "end")
                kind, *values = json.loads(line)
                if is_header != (kind == "mien-backup"):
                    raise ValueError(kind)
                if is_header and values[0] > FORMAT_VERSION:
                    raise MienError("the backup was written by a newer Mien; upgrade to restore it")
                validated = _RECORD_VALIDATORS[kind].validate_python(values)
                if kind == "item":
                    item = validated[0]
                    _ITEM_STRINGS_VALIDATOR.validate_python((item.id, item.source, item.landmarks))
                yield kind, validated
        if kind != "end":
            raise EOFError
    except _PARSE_ERRORS as error:
        raise MienError("a part of the backup is damaged") from error
