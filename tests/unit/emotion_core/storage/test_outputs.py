import json
import zipfile
from itertools import count
from pathlib import Path

import pytest

from emotion_core.errors import MienError
from emotion_core.storage.outputs import OutputDirectory, write_sealed_file


def write_set(path, files, owner="a", **options):
    with OutputDirectory(path, "set.json", owner, **options).replace({"n": len(files)}) as staging:
        for name, text in files.items():
            (staging / name).parent.mkdir(exist_ok=True)
            (staging / name).write_text(text)


def read_files(path):
    paths = (file for file in path.rglob("*.csv") if ".mien" not in str(file))
    return {file.relative_to(path).as_posix(): file.read_text() for file in paths}


def test_replace_removes_stale_files_and_keeps_foreign_ones(tmp_path):
    write_set(tmp_path, {"a.csv": "1", "sub/b.csv": "1"})
    (tmp_path / "mine.csv").write_text("mine")
    write_set(tmp_path, {"a.csv": "2"})
    assert read_files(tmp_path) == {"a.csv": "2", "mine.csv": "mine"}
    assert OutputDirectory(tmp_path, "set.json", "a").is_current({"n": 1})


@pytest.mark.parametrize(
    ("edited", "owner", "message"),
    [
        ("a.csv", "a", r"a\.csv: changed"),
        ("stale.csv", "a", r"stale\.csv: changed"),
        ("new.csv", "a", r"new\.csv: not written by Mien"),
        ("set.json", "a", r"set\.json: not written by Mien"),
        ("other.csv", "b", r"set\.json: belongs to"),
    ],
)
def test_replace_refuses_and_changes_nothing(tmp_path, edited, owner, message):
    write_set(tmp_path, {"a.csv": "1", "stale.csv": "1"})
    (tmp_path / edited).write_text("edited")
    expected = read_files(tmp_path)
    with pytest.raises(MienError, match=message):
        write_set(tmp_path, {"a.csv": "2", "new.csv": "2"}, owner)
    assert read_files(tmp_path) == expected


def test_interruption_at_any_step_never_mixes_two_sets(tmp_path, monkeypatch):
    old, new = {"a.csv": "1", "b.csv": "1", "c.csv": "1"}, {"a.csv": "2", "b.csv": "2"}

    def fail_at(method, steps, failing_step):
        def wrapper(*arguments, **options):
            if next(steps) >= failing_step:
                raise KeyboardInterrupt
            return method(*arguments, **options)

        return wrapper

    for failing_step in range(11):
        path, steps = tmp_path / str(failing_step), count()
        write_set(path, old)
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            for name in ("replace", "unlink"):
                patch.setattr(Path, name, fail_at(getattr(Path, name), steps, failing_step))
            write_set(path, new)
        files = read_files(path)
        assert len(set(files.values())) <= 1
        assert not (path / "set.json").exists() or files in (old, new)
        write_set(path, {"a.csv": "3"})
        assert read_files(path) == {"a.csv": "3"}


def test_files_without_checksums_are_preserved_as_copies(tmp_path):
    (tmp_path / "set.json").write_text(json.dumps({"format_version": 1}))
    (tmp_path / "a.csv").write_text("old")
    with pytest.raises(MienError, match="belongs to"):
        write_set(tmp_path, {"a.csv": "new"})
    write_set(tmp_path, {"a.csv": "new"}, list_legacy_files=lambda manifest: ["a.csv"])
    assert read_files(tmp_path) == {"a.csv": "new", "before-upgrade/a.csv": "old"}


def test_sealed_zip_is_replaced_only_while_unchanged(tmp_path):
    path = tmp_path / "a.zip"

    def write_zip(text, owner="a"):
        with write_sealed_file(path, owner, True) as target, zipfile.ZipFile(target, "w") as file:
            file.writestr("a.txt", text)

    write_zip("1")
    write_zip("2")
    with pytest.raises(MienError, match="belongs to"):
        write_zip("3", owner="b")
    with zipfile.ZipFile(path, "a") as file:
        assert file.read("a.txt") == b"2"
        file.writestr("notes.txt", "mine")
    with pytest.raises(MienError, match="changed"):
        write_zip("3")
