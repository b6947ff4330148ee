"""A workspace's label database. schema.sql describes the tables."""

import json
import sqlite3
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from emotion_core.errors import MienError
from emotion_core.results.label_database import (
    ANSWER_COLUMNS,
    CURRENT_ANSWERS,
    PHOTOS,
    LabelReader,
    build_where_clause,
    get_database_path,
    open_transaction,
    parse_label,
)
from emotion_core.results.labels import (
    DEFAULT_LABELS,
    SAME_TIME_S,
    Answer,
    Item,
    Label,
    Task,
    validate_labels,
)
from emotion_core.storage.files import write_atomically
from emotion_core.storage.workspace import Workspace

_SCHEMA_PATH = Path(__file__).with_name("schema.sql")


class Span(NamedTuple):
    item_id: str
    time: float
    x: float  # of the face's centre
    y: float
    start: float
    end: float
    how: str = ""


@contextmanager
def open_label_store(workspace: Workspace, write: bool = False) -> Iterator["LabelStore"]:
    """One transaction, durable once the block exits. Without `write`, no file is created."""
    path = get_database_path(workspace)
    if write and not path.exists():
        _create_database(path)
    with open_transaction(path, write) if path.exists() else _open_empty(":memory:") as connection:
        yield LabelStore(connection)


def _create_database(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            with write_atomically(path) as temporary_path, _open_empty(temporary_path):
                pass


@contextmanager
def _open_empty(path: Path | str) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript(_SCHEMA_PATH.read_text("utf-8"))
            yield connection
    except sqlite3.DatabaseError as error:
        raise MienError(f"the labels cannot be saved ({error}); is the disk full?") from error


class LabelStore(LabelReader):
    def __init__(self, connection: sqlite3.Connection) -> None:
        super().__init__(connection)
        self._execute_many = connection.executemany

    def register_item(self, item: Item) -> Item:
        """Insert `item`, or return the stored item for the same face from another analysis."""
        rows = self.query(
            "SELECT * FROM items WHERE source = ? AND task = ? AND time BETWEEN ? AND ?",
            (item.source, item.task, item.time - SAME_TIME_S, item.time + SAME_TIME_S),
        )
        for stored in sorted(map(Item._make, rows), key=lambda stored: stored.id != item.id):
            coincides = stored.contains_point(*item.centre) and item.contains_point(*stored.centre)
            if stored.id == item.id or coincides:
                return stored
        self.query(f"INSERT INTO items VALUES ({_format_placeholders(item)})", item)
        return item

    def get_item(self, item_id: str) -> Item:
        if row := self.query("SELECT * FROM items WHERE id = ?", (item_id,)).fetchone():
            return Item._make(row)
        raise MienError(f"face {item_id[:16]} is no longer in the workspace; reload the page")

    def list_items(self, source: str | None = None, task: Task | None = None) -> list[Item]:
        where, parameters = build_where_clause(source, task)
        rows = self.query(f"SELECT * FROM items {where} ORDER BY rowid", parameters)
        return [Item._make(row) for row in rows]

    def count_items(self, source: str) -> int:
        where, parameters = build_where_clause(source)
        return self._query_value(f"SELECT count(*) FROM items {where}", *parameters)

    def update_item_metadata(self, items: Iterable[Item]) -> None:
        self._execute_many(
            "UPDATE items SET name = ?, person = ?, shot = ?, shot_start = ? WHERE id = ?",
            ((item.name, item.person, item.shot, item.shot_start, item.id) for item in items),
        )

    def add_answer(self, answer: Answer, op: str | None = None) -> None:
        """Append `answer` to the log. `op` is an idempotency key: a repeated one is ignored."""
        answer = answer.validate_for(self.get_item(answer.item))
        name = self.resolve_annotator(answer.annotator)
        self.query("INSERT OR IGNORE INTO annotators VALUES (?, ?)", (name.casefold(), name))
        self.query(
            f"INSERT INTO log VALUES (NULL, ?, {_format_placeholders(answer)})"
            " ON CONFLICT (op) DO NOTHING",
            (op or uuid.uuid4().hex, *answer._replace(annotator=name)),
        )

    def get_log_size(self) -> int:
        """The last sequence number, an upper bound of the row count."""
        return self._query_value("SELECT coalesce(max(seq), 0) FROM log")

    def resolve_annotator(self, name: str) -> str:
        """The first spelling of `name` that was stored, ignoring case and whitespace."""
        name = " ".join(name.split())
        sql = "SELECT name FROM annotators WHERE folded = ?"
        return self._query_value(sql, name.casefold()) or name

    def list_annotators(self) -> list[str]:
        return [name for (name,) in self.query("SELECT name FROM annotators ORDER BY folded")]

    def list_spans(self, source: str, task: Task, annotator: str) -> list[Span]:
        """The positions and times of `annotator`'s answers. Much faster than `list_labels`."""
        where, parameters = build_where_clause(source, task, self.resolve_annotator(annotator))
        columns = 'id, time, x + width / 2, y + height / 2, start, "end", how'
        rows = self.query(f"SELECT {columns} FROM {CURRENT_ANSWERS} {where}", parameters)
        return [Span._make(row) for row in rows]

    def list_recent_labels(
        self, source: str, task: Task, annotator: str, count: int
    ) -> list[Label]:
        """The last `count` current answers of `annotator`, oldest first."""
        where, parameters = build_where_clause(source, task, self.resolve_annotator(annotator))
        sql = f"SELECT items.*, {ANSWER_COLUMNS} FROM {CURRENT_ANSWERS} {where}"
        rows = self.query(f"{sql} ORDER BY log.at DESC, seq DESC LIMIT ?", (*parameters, count))
        return [parse_label(row) for row in rows][::-1]

    def list_history(self, item_id: str, annotator: str, settles: bool = False) -> list[Answer]:
        """The answers (with `settles`, the settlements) of `annotator`, newest first."""
        sql = (
            f"SELECT {ANSWER_COLUMNS} FROM log WHERE item = ? AND annotator = ?"
            " AND (how = 'settled') = ? ORDER BY seq DESC"
        )
        rows = self.query(sql, (item_id, self.resolve_annotator(annotator), settles))
        return [Answer._make(row) for row in rows]

    def count_annotators(self, item_id: str) -> int:
        sql = "SELECT count(*) FROM standing WHERE item = ? AND NOT settles"
        return self._query_value(sql, item_id)

    def count_answers(
        self, source: str | None = None, task: Task | None = None, annotator: str | None = None
    ) -> list[tuple[str, str, int]]:
        """Rows of (person, label, count of current answers)."""
        annotator = annotator and self.resolve_annotator(annotator)
        where, parameters = build_where_clause(source, task, annotator)
        sql = f"SELECT person, label, count(*) FROM {CURRENT_ANSWERS} {where} GROUP BY 1, 2"
        return self.query(sql, parameters).fetchall()

    def list_sources(self) -> list[tuple[str, str, int]]:
        """Rows of (digest or PHOTOS, name, count of current answers)."""
        return self.query(
            "SELECT CASE WHEN is_photo THEN ? ELSE source END, max(name), count(item)"
            " FROM items LEFT JOIN standing ON item = id GROUP BY 1 ORDER BY 2",
            (PHOTOS,),
        ).fetchall()

    def delete_source(self, source: str) -> None:
        """Delete the items of `source`, with their answers and images."""
        where, parameters = build_where_clause(source)
        self.query("PRAGMA secure_delete = ON")
        self.query(f"DELETE FROM items {where}", parameters)

    def save_image(self, name: str, item_id: str, png: bytes) -> None:
        """Never replaces an image: the first one is what the annotator saw."""
        self.query("INSERT OR IGNORE INTO pictures VALUES (?, ?, ?)", (name, item_id, png))

    def get_image(self, name: str) -> bytes | None:
        return self._query_value("SELECT png FROM pictures WHERE name = ?", name)

    def list_image_names(self) -> set[str]:
        return {name for (name,) in self.query("SELECT name FROM pictures")}

    def get_splits(self, scheme: str) -> dict[str, str]:
        """The saved split name of each item id, under the key `scheme`."""
        return dict(self.query("SELECT item, side FROM sides WHERE scheme = ?", (scheme,)))

    def save_splits(self, scheme: str, splits: Mapping[str, str]) -> None:
        rows = ((item_id, scheme, split) for item_id, split in splits.items())
        self._execute_many("INSERT OR REPLACE INTO sides VALUES (?, ?, ?)", rows)

    def get_label_set(self, task: Task) -> list[str]:
        stored = self._query_value("SELECT labels FROM label_sets WHERE task = ?", task)
        return json.loads(stored) if stored else list(DEFAULT_LABELS[task])

    def set_labels(self, task: Task, labels: Sequence[str]) -> None:
        """Replace the label set of `task`. Existing answers keep their labels."""
        row = task, json.dumps(validate_labels(labels))
        self.query("INSERT OR REPLACE INTO label_sets VALUES (?, ?)", row)

    def get_metadata(self, name: str) -> Any:
        return json.loads(
            self._query_value("SELECT value FROM notes WHERE name = ?", name) or "null"
        )

    def set_metadata(self, name: str, value: object) -> None:
        self.query("INSERT OR REPLACE INTO notes VALUES (?, ?)", (name, json.dumps(value)))

    def _query_value(self, sql: str, *parameters: object) -> Any:
        """The first column of the first row, or None without a row."""
        row = self.query(sql, parameters).fetchone()
        return row[0] if row else None


def _format_placeholders(values: Sequence[object]) -> str:
    return ", ".join("?" * len(values))
