import json
import os
import subprocess
import sys
from contextlib import suppress
from itertools import count

import numpy as np
import pytest

from emotion_core import MienError, Workspace
from emotion_core.storage.personal_store import PersonalStore, find_personal_model

CROPS = np.arange(6 * 48 * 48).astype(np.uint8).reshape(6, 48, 48)


def save_model(store, name, **options):
    with store.replace_model({"name": name}, **options) as directory:
        directory.mkdir()
        for file_name in ("model.safetensors", "config.json"):
            (directory / file_name).write_text(name)


@pytest.fixture
def store(workspace):
    store = PersonalStore(workspace)
    for expression in ("neutral", "fear"):
        store.set_capture(expression, CROPS)
    save_model(store, "old", capture_names=["fear"])
    return store


def test_switching_off_keeps_the_model_and_reset_deletes_everything(store, workspace):
    assert store.find_enabled_model() == store.model_directory
    store.set_enabled(False)
    assert (store.find_enabled_model(), find_personal_model(workspace)) == (
        None,
        store.model_directory,
    )
    assert (store.read_captures()["fear"] == CROPS).all()
    store.reset()
    assert find_personal_model(workspace) is None
    assert all(path.suffix == ".lock" for path in workspace.root.rglob("*"))


def test_deleting_a_capture_deletes_only_a_model_that_depends_on_it(store):
    assert not store.delete_capture("neutral")
    assert store.find_enabled_model()
    (download := store.model_directory.with_suffix(".zip")).touch()
    assert store.delete_capture("fear")
    assert (store.find_model(), store.read_state()["report"], store.read_captures()) == (
        None,
        None,
        {},
    )
    assert not download.exists()


def test_first_release_state_depends_on_the_captures_stored_with_it(store):
    report = {"expressions": [{"expression": "fear"}, {"expression": "sad"}]}
    state = {"format_version": 1, "on": True, "report": report}
    (store.directory / "state.json").write_text(json.dumps(state))
    store.set_capture("sad", CROPS)
    assert not store.delete_capture("sad")
    assert store.delete_capture("fear")


@pytest.mark.parametrize(
    "modify", [lambda store: store.delete_capture("neutral"), lambda store: save_model(store, "up")]
)
def test_fit_that_is_outdated_by_a_concurrent_change_is_not_stored(store, modify):
    revision = store.get_revision()
    modify(store)
    with pytest.raises(MienError, match="changed during the fit"):
        save_model(store, "new", expected_revision=revision)
    assert store.read_state()["report"] != {"name": "new"}


def test_replacement_interrupted_at_any_step_leaves_one_complete_model(tmp_path, monkeypatch):
    def interrupt_after(function):
        def run_or_fail(*arguments, **options):
            if next(call_counter) >= allowed_count:  # every later call fails too, as after a kill
                raise KeyboardInterrupt
            return function(*arguments, **options)

        return run_or_fail

    outcomes = []
    for allowed_count in range(20):
        store, call_counter = PersonalStore(Workspace(tmp_path / str(allowed_count))), count()
        store.set_capture("fear", CROPS)
        save_model(store, "old")
        with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
            for name in ("rename", "replace", "rmdir"):
                patch.setattr(os, name, interrupt_after(getattr(os, name)))
            save_model(store, "new")
        reopened = PersonalStore(store.workspace)
        contents = [path.read_text() for path in reopened.find_enabled_model().iterdir()]
        assert contents == [reopened.read_state()["report"]["name"]] * 2
        assert list(reopened.read_captures()) == ["fear"]
        outcomes.append(contents[0])
    assert (outcomes[0], outcomes[-1]) == ("old", "new")


def test_module_does_not_import_torch():
    code = "import sys, emotion_core.storage.personal_store; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
