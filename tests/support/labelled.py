"""Synthetic labels and label files for tests and benchmarks."""

import csv
import json
from itertools import count
from pathlib import Path

import numpy as np

from annotate.png import encode_png
from annotate.store import open_label_store
from emotion_core.results.labels import Answer, Item, Label
from tests.support.tables import read_csv_rows

VIDEO = "ab" * 16
LANDMARKS = [130, 140, 170, 140, 150, 160, 135, 180, 165, 180]


def make_label(
    time, name="happy", by="Ana", *, task="frame", end=None, x=100, source=VIDEO, **fields
):
    """The label `name` by the annotator `by`. `fields` are those of `Item` and `Answer`."""
    item = Item.from_face(task, source, time, (x, 100, 100, 100), LANDMARKS, "debate.mp4")
    item = item._replace(**{key: fields.pop(key) for key in Item._fields if key in fields})
    end = time if end is None else end
    apex = time if task == "frame" else (time + end) / 2
    fields.setdefault("at", "2026-03-31T14:05:00Z")
    return Label(item, Answer(item.id, by, name, time, apex, end, **fields).validate_for(item))


# Every kind of answer, with text and numbers that spreadsheets mishandle.
MIXED_LABELS = [
    *(make_label(n * 7.033367, ["happy", "sad"][n % 2], person="Zoë") for n in range(12)),
    make_label(
        0, "happy", "=Ben() 👩‍🔧", person="Zoë", suggestion="sad", suggestion_shown=True, how="grid"
    ),
    make_label(
        1234.567, "smirk", end=1236.5, person="+Lee; Jr", x=-3.5, shot=4, shot_start=1200.25
    ),
    make_label(2, "not a face", how="sample"),
    make_label(3, "sad"),
    make_label(3, "fear", "Cy"),
    make_label(3, "fear", how="settled"),
    make_label(5, "surprise", task="event", end=5.4, units="1+26", person="Zoë"),
    make_label(6, "others", task="event", end=6.2, units="-12 half", person="Zoë"),
    make_label(8, "rejected", task="event", end=8.2, person="Zoë"),
]


def store_labels(workspace, labels, images=None):
    """Store `labels` with `images`, by default random ones."""
    rng = np.random.default_rng(0)
    with open_label_store(workspace, write=True) as store:
        for index, label in enumerate(labels):
            store.register_item(label.item)
            store.add_answer(label.answer)
            shape = (48, 48) if label.item.task == "frame" else (28, 28, 3)
            image = rng.integers(256, size=shape, dtype="u1") if images is None else images[index]
            store.save_image(label.image_name, label.item.id, encode_png(image))


def read_stored_labels(workspace):
    with open_label_store(workspace) as store:
        return store.list_labels()


def write_csv_rows(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def edit_csv_rows(path, predicate, **cells):
    """Set `cells` in each row for which `predicate` is true."""
    write_csv_rows(path, [row | cells if predicate(row) else row for row in read_csv_rows(path)])


def read_directory(directory):
    """The content of every file under `directory`, by relative path."""
    files = (path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in files}


def downgrade_export(directory):
    """Rewrite an export as release 0.1.0 wrote it: no checksums, owner or videos.json."""
    manifest = json.loads((directory / "export.json").read_text())
    del manifest["output"], manifest["workspace_id"]
    (directory / "export.json").write_text(json.dumps(manifest))
    (directory / "videos.json").unlink()
    for path in directory.glob("*.csv"):
        rows = read_csv_rows(path)
        if rows and "checksum" in rows[0]:
            write_csv_rows(
                path, [{k: v for k, v in row.items() if k != "checksum"} for row in rows]
            )
    return directory


def iter_interrupted_runs(monkeypatch, run):
    """Call `run` repeatedly, yielding after an interruption at each file operation in turn."""

    for limit in count():
        calls = count()

        def add_interruption(operation, calls=calls, limit=limit):
            def wrapper(*arguments, **keywords):
                if next(calls) >= limit:
                    raise KeyboardInterrupt
                return operation(*arguments, **keywords)

            return wrapper

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", add_interruption(Path.replace))
            patch.setattr(Path, "unlink", add_interruption(Path.unlink))
            try:
                run()
                return
            except KeyboardInterrupt:
                pass
        yield
