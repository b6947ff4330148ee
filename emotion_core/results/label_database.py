"""Read access to a workspace's label database. `annotate.store` adds the schema and the writes."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from emotion_core.errors import MienError
from emotion_core.results.labels import Answer, Item, Label, Task
from emotion_core.storage.workspace import Workspace

FORMAT_VERSION = 2
PHOTOS = "photos"  # as a `source` argument, selects every photo
ANSWER_COLUMNS = ", ".join(f'log."{name}"' for name in Answer._fields)
CURRENT_ANSWERS = "items JOIN standing ON standing.item = items.id JOIN log USING (seq)"

_LOCK_TIMEOUT_S = 60


def get_labels_directory(workspace: Workspace) -> Path:
    return workspace.root / "labels"


def get_database_path(workspace: Workspace) -> Path:
    return get_labels_directory(workspace) / "labels.sqlite"


@contextmanager
def open_transaction(path: Path, write: bool = False) -> Iterator[sqlite3.Connection]:
    """Open the existing database at `path`. Commits if the block succeeds, else rolls back."""
    uri = f"{path.absolute().as_uri()}?mode=rw"  # mode=ro would leave the WAL files behind
    try:
        with closing(sqlite3.connect(uri, timeout=_LOCK_TIMEOUT_S, uri=True)) as connection:
            version = connection.execute("PRAGMA user_version").fetchone()[0]
            if version > FORMAT_VERSION:
                raise MienError(f"{path}: written by a newer Mien (format {version}); upgrade")
            connection.executescript("PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield connection
            connection.commit()
    except sqlite3.DatabaseError as error:
        cause = f"{error}; is the disk full?" if "disk I/O" in str(error) else error
        raise MienError(f"{path.name}: the labels cannot be read or saved ({cause})") from error


class LabelReader:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.query = connection.execute

    def get_revision(self) -> tuple[int, str | None]:
        """A value that changes whenever any answer does."""
        last_operation = "SELECT op FROM log ORDER BY seq DESC LIMIT 1"
        return self.query(f"SELECT (SELECT count(*) FROM log), ({last_operation})").fetchone()

    def list_labels(self, source: str | None = None, task: Task | None = None) -> list[Label]:
        """Every annotator's current answers, oldest first."""
        where, parameters = build_where_clause(source, task)
        sql = f"SELECT items.*, {ANSWER_COLUMNS} FROM {CURRENT_ANSWERS} {where}"
        return [parse_label(row) for row in self.query(f"{sql} ORDER BY log.at, seq", parameters)]


def build_where_clause(
    source: str | None, task: Task | None = None, annotator: str | None = None
) -> tuple[str, tuple[object, ...]]:
    """The clause and its parameters. An argument that is None does not filter."""
    conditions = {
        "is_photo = ?": True if source == PHOTOS else None,
        "source = ?": None if source == PHOTOS else source,
        "task = ?": task,
        "NOT settles AND standing.annotator = ?": annotator,
    }
    active = {sql: value for sql, value in conditions.items() if value is not None}
    return f"WHERE {' AND '.join(active)}" if active else "", tuple(active.values())


def parse_label(row: Sequence[Any]) -> Label:
    """`row` holds the columns of `items`, then ANSWER_COLUMNS."""
    item_width = len(Item._fields)
    return Label(Item._make(row[:item_width]), Answer._make(row[item_width:]))
