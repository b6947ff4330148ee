"""Writes backup parts, in the format that docs/formats.md describes.

A full part holds everything, and an incremental part the rows appended since the previous one.
After any other change, such as a deletion or a rename, a full part replaces all earlier parts.
"""

import base64
import gzip
import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from annotate import invitations, workspace_metadata
from annotate.store import LabelStore, open_label_store
from emotion_core.results.edits import Edits
from emotion_core.storage.workspace import Workspace

FORMAT_VERSION = 1
MAX_PARTS = 100  # at this count, a full part replaces them

_HISTORY_QUERY = """SELECT
    (SELECT json_group_array(json_array(id, name, person, shot, shot_start))
        FROM items WHERE rowid <= :items),
    (SELECT count(*) FROM log WHERE seq <= :log), (SELECT op FROM log WHERE seq = :log),
    (SELECT name FROM pictures WHERE rowid = :pictures),
    (SELECT json_group_array(item || scheme || side) FROM sides)"""
_ALL_ROWS = """WITH new_log AS (SELECT * FROM log WHERE seq > :log),
    new_pictures AS (SELECT * FROM pictures WHERE rowid > :pictures)"""
# An image is stored before its answer, so it is selected by its item as well as by its rowid.
_ANNOTATOR_ROWS = """WITH
    own_log AS (SELECT * FROM log WHERE annotator IN (SELECT value FROM json_each(:annotators))),
    new_log AS (SELECT * FROM own_log WHERE seq > :log),
    new_pictures AS (SELECT * FROM pictures WHERE item IN (SELECT item FROM new_log)
        OR (rowid > :pictures AND item IN (SELECT item FROM own_log)))"""
# Includes the items that new rows refer to, so that each part restores without the others.
_ITEMS_QUERY = """SELECT * FROM items WHERE (rowid > :items AND :annotators = 'null')
    OR id IN (SELECT item FROM new_log) OR id IN (SELECT item FROM new_pictures) ORDER BY rowid"""


class Cursor(NamedTuple):
    """A backup's position: the last rowid of each table, and digests of the mutable state."""

    items: int = 0
    log: int = 0
    pictures: int = 0
    history_digest: str = ""
    settings_digest: str = ""

    @property
    def is_empty(self) -> bool:
        return not (self.items or self.settings_digest)


class Part(NamedTuple):
    cursor: Cursor
    is_full: bool


def write_part(
    workspace: Workspace,
    path: Path,
    since: Cursor | None,
    force_full: bool = False,
    annotators: Sequence[str] | None = None,
) -> Part | None:
    """Write the changes after `since` to `path`, or return None if there are none.

    With `annotators`, the part holds only their answers, with those answers' items and images.
    """
    with open_label_store(workspace) as store:
        cursor = read_cursor(workspace, store)
        if cursor == since or (since is None and cursor.is_empty):
            return None
        if force_full or since is None or _hash_history(store, since) != since.history_digest:
            since = Cursor()
        with gzip.open(path, "wt", 3, encoding="ascii") as file:
            for record in _iter_records(workspace, store, since, cursor, annotators):
                print(json.dumps(record, separators=(",", ":")), file=file)
    return Part(cursor, is_full=since == Cursor())


def read_cursor(workspace: Workspace, store: LabelStore) -> Cursor:
    items, log, pictures = (
        store.query(f"SELECT coalesce(max(rowid), 0) FROM {table}").fetchone()[0]
        for table in ("items", "log", "pictures")
    )
    settings = _read_settings(workspace, store)
    history_digest = _hash_history(store, Cursor(items, log, pictures))
    settings_digest = _hash_json(settings) if any(settings.values()) else ""
    return Cursor(items, log, pictures, history_digest, settings_digest)


def _iter_records(
    workspace: Workspace,
    store: LabelStore,
    since: Cursor,
    cursor: Cursor,
    annotators: Sequence[str] | None,
) -> Iterator[list[Any]]:
    def select_rows(query: str) -> Iterator[Any]:
        views = _ALL_ROWS if annotators is None else _ANNOTATOR_ROWS
        parameters = since._asdict() | {"annotators": json.dumps(annotators)}
        return store.query(f"{views} {query}", parameters)

    yield ["mien-backup", FORMAT_VERSION]
    for item in select_rows(_ITEMS_QUERY):
        yield ["item", item]
    for _, operation_id, *answer in select_rows("SELECT * FROM new_log ORDER BY seq"):
        yield ["answer", operation_id, answer]
    for name, item, png in select_rows("SELECT * FROM new_pictures"):
        yield ["picture", name, item, base64.b64encode(png).decode()]
    if annotators is None and since == Cursor():
        yield from (["side", *row] for row in store.query("SELECT * FROM sides"))
    if annotators is None and cursor.settings_digest != since.settings_digest:
        yield ["settings", _read_settings(workspace, store)]
    yield ["end"]


def _read_settings(workspace: Workspace, store: LabelStore) -> dict[str, Any]:
    label_sets = store.query("SELECT * FROM label_sets ORDER BY task")
    edits_paths = sorted(workspace.root.glob("videos/*/edits.json"))
    return {
        "label_sets": {task: json.loads(labels) for task, labels in label_sets},
        "edits": {path.parent.name: asdict(Edits.load(path)) for path in edits_paths},
        "invitation": store.get_metadata(invitations.METADATA_KEY),
        "workspace": store.get_metadata(workspace_metadata.METADATA_KEY),
    }


def _hash_history(store: LabelStore, cursor: Cursor) -> str:
    """Digest the rows up to `cursor`. It changes with any update that is not an append."""
    return _hash_json(store.query(_HISTORY_QUERY, cursor._asdict()).fetchone())


def _hash_json(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]
