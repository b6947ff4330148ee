"""The label database."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest

from annotate.photos import delete_source
from annotate.store import open_label_store
from emotion_core import MienError
from tests.support.labelled import VIDEO, make_label, read_stored_labels, store_labels


def test_reading_creates_no_file(workspace):
    assert read_stored_labels(workspace) == []
    assert not workspace.root.exists()


def test_last_answer_is_current_and_repeated_operation_is_ignored(workspace):
    item, happy = make_label(1.0)
    with open_label_store(workspace, write=True) as store:
        store.register_item(item)
        store.add_answer(happy, "first")
        store.add_answer(happy._replace(label="Sad", annotator=" ANA"), "second")
        store.add_answer(happy, "first")
        assert [(a.annotator, a.label) for _, a in store.list_labels()] == [("Ana", "sad")]
        store.add_answer(happy._replace(label=""), "third")
        assert store.list_labels() == []
        history = store.list_history(item.id, "ana")
    assert [answer.label for answer in history] == ["", "sad", "happy"]


def test_slightly_shifted_detection_is_the_same_item(workspace):
    with open_label_store(workspace, write=True) as store:
        first = store.register_item(make_label(1.0).item)
        assert store.register_item(make_label(1.0, x=108).item) == first
        assert store.register_item(make_label(1.0, x=210).item) != first
        assert store.register_item(make_label(1.04).item) != first


def test_concurrent_writers_lose_nothing(workspace):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda time: store_labels(workspace, [make_label(time)]), range(30)))
    assert sorted(item.time for item, _ in read_stored_labels(workspace)) == list(range(30))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"annotator": " "}, "annotator's name"),
        ({"end": 0.5}, "in that order"),
        ({"at": "31/03/2026"}, "not a date"),
        ({"units": "1\x00"}, "plain text"),
        ({"item": "other"}, "no longer in the workspace"),
    ],
)
def test_invalid_answer_rolls_back_its_transaction(workspace, fields, message):
    item, answer = make_label(1.0)
    with pytest.raises(MienError, match=message), open_label_store(workspace, write=True) as store:
        store.register_item(item)
        store.add_answer(answer)
        store.add_answer(answer._replace(**fields))
    assert read_stored_labels(workspace) == []


def test_newer_format_and_damaged_file_are_reported(workspace):
    store_labels(workspace, [make_label(1.0)])
    path = workspace.root / "labels" / "labels.sqlite"
    sqlite3.connect(path).execute("PRAGMA user_version = 99").connection.close()
    with pytest.raises(MienError, match="newer Mien"):
        read_stored_labels(workspace)
    path.write_bytes(b"not a database" * 100)
    with pytest.raises(MienError, match="cannot be read"):
        read_stored_labels(workspace)


def test_deleting_a_video_keeps_the_others(workspace):
    other = make_label(1.0, source="cd" * 16)
    store_labels(workspace, [make_label(1.0), other])
    delete_source(workspace, VIDEO)
    with open_label_store(workspace) as store:
        assert (store.list_labels(), store.list_image_names()) == ([other], {other.image_name})
