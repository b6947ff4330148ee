"""Killing the server, and filling its disk, in the middle of work."""

import resource
import threading
from contextlib import contextmanager, suppress

import httpx
import pytest

from annotate.models import activate_model, list_retrained_models, store_model
from annotate.store import open_label_store
from emotion_core.errors import MienError
from mien import examples
from tests.support.clips import write_clip
from tests.support.labelled import make_label, read_stored_labels, store_labels
from tests.support.serving import AppProcess
from tests.support.visitors import (
    SPACE_ENVIRONMENT,
    SPLIT_FORM,
    RequestRefused,
    Visitor,
    wait_until,
)


@pytest.fixture(scope="module")
def space(tmp_path_factory):
    with AppProcess(tmp_path_factory.mktemp("space"), **SPACE_ENVIRONMENT) as running:
        yield running


@pytest.fixture(scope="module")
def long_clip(tmp_path_factory):
    path = tmp_path_factory.mktemp("clip") / "long.mp4"
    return write_clip(
        path, [examples.create_photo()] * 750, options={"preset": "ultrafast"}
    ).read_bytes()


@contextmanager
def limit_file_size(app, max_bytes):
    """Simulate a full disk without privileges: no file can grow past `max_bytes`."""
    if not hasattr(resource, "prlimit"):
        pytest.skip("needs Linux")
    previous = resource.prlimit(app.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(app.process.pid, resource.RLIMIT_FSIZE, (max_bytes, previous[1]))
    yield
    app.kill()
    app.start()


def read_answer_keys(visitor):
    with open_label_store(visitor.workspace) as store:
        assert store.query("PRAGMA integrity_check").fetchone() == ("ok",)
        assert all(store.get_image(label.image_name) for label in store.list_labels())
        return {(answer.item, answer.annotator) for _, answer in store.list_labels()}


def list_finished_flags(visitor):
    return [entry["finished"] for entry in visitor.call_action("video", "get_library")["analyses"]]


def store_training_labels(visitor):
    labels = [
        make_label(n * 20, ("happy", "sad")[n % 2], shot=n, shot_start=n * 20) for n in range(1000)
    ]
    store_labels(visitor.workspace, labels)


def test_a_kill_during_labelling_analysis_and_retraining(space, example_clip, long_clip):
    labeller, analyst, trainer, saved = Visitor(space), Visitor(space), Visitor(space), set()
    candidates = labeller.list_candidates(labeller.analyse_video(example_clip.read_bytes()), "Ana")[
        :20
    ]
    labeller.load_images(candidates)

    def answer_until_killed():
        with suppress(httpx.TransportError):
            for index in range(10**6):
                candidate, name = candidates[index % 20], f"Annotator {index // 20}"
                labeller.save_answer(candidate, name, "sad")
                saved.add((candidate["id"], name))

    store_training_labels(trainer)
    training = trainer.call_action("label", "start_retraining", task="frame", split=SPLIT_FORM)
    digest = analyst.add_video(long_clip)
    trainer.poll_job("label", training, until=lambda job: job["progress"] > 0)
    (labelling := threading.Thread(target=answer_until_killed)).start()
    wait_until(lambda: len(saved) > 5)
    analysis = analyst.call_action("video", "start_analysis", digest=digest)
    analyst.poll_job("video", analysis, until=lambda job: job["progress"] > 0)
    space.kill()
    labelling.join()
    space.start()

    assert (
        saved <= read_answer_keys(labeller) and len(read_stored_labels(trainer.workspace)) == 1000
    )
    assert trainer.call_action("label", "list_models", task="frame") == {
        "models": [],
        "running": None,
    }
    [entry] = analyst.call_action("video", "get_library")["analyses"]
    assert not entry["finished"] and not analyst.call_action("label", "list_sources")["analyses"]
    with pytest.raises(RequestRefused):
        analyst.call_action("video", "prepare_download", id=entry["id"], file="frames.csv")
    analyst.run_job("video", "resume_analysis", id=entry["id"])
    assert analyst.call_action("video", "get_overview", id=entry["id"])["frames"] == 750


def test_a_full_disk_loses_no_label_and_finishes_nothing(space, example_clip, long_clip):
    ana, trainer, saved = Visitor(space), Visitor(space), set()
    source, digest = ana.analyse_video(example_clip.read_bytes()), ana.add_video(long_clip)
    ana.load_images(candidates := ana.list_candidates(source, "Ana")[:20])
    store_labels(
        trainer.workspace, [make_label(n * 20, ("happy", "sad")[n % 2], shot=n) for n in range(10)]
    )
    max_bytes = (ana.workspace.root / "labels" / "labels.sqlite").stat().st_size

    with limit_file_size(space, max_bytes):
        with pytest.raises(RequestRefused, match="cannot be read or saved"):
            for index in range(10_000):
                ana.save_answer(
                    candidate := candidates[index % 20], name := f"Annotator {index // 20}", "sad"
                )
                saved.add((candidate["id"], name))
        for panel, action, arguments in (
            ("video", "start_analysis", {"digest": digest}),
            ("video", "prepare_download", {"id": source, "file": "timeline.html"}),
            ("video", "prepare_playback", {"id": source}),
        ):
            with pytest.raises(RequestRefused, match="too large"):
                ana.run_job(panel, action, **arguments)
        with pytest.raises(RequestRefused, match="too large"):
            trainer.run_job("label", "start_retraining", task="frame", split=SPLIT_FORM)
        with pytest.raises(RequestRefused, match="too large"):
            ana.upload_file(long_clip)

    assert saved and saved <= read_answer_keys(ana)
    assert sorted(list_finished_flags(ana)) == [False, True]
    assert not trainer.call_action("label", "list_models", task="frame")["models"]
    assert not [
        *ana.workspace.root.rglob("*timeline.html"),
        *ana.workspace.root.rglob("*playback*"),
    ]
    ana.save_answer(candidates[0], "Ana", "happy")


@pytest.mark.parametrize("failing_file", ["model.safetensors", "retraining.json"])
def test_a_model_that_was_half_copied_cannot_be_adopted(
    workspace, tmp_path, monkeypatch, failing_file
):
    (directory := tmp_path / "model").mkdir()
    for name in ("model.safetensors", "retraining.json", "trained_on.json"):
        (directory / name).write_text('{"format_version": 1}')

    def copy_file(source, target):
        target.write_bytes(source.read_bytes())
        if source.name == failing_file:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr("shutil.copyfile", copy_file)
    with pytest.raises(OSError, match="No space"):
        store_model(workspace, "expression", directory)
    assert not list_retrained_models(workspace, "expression")
    with pytest.raises(MienError, match="no expression model"):
        activate_model(workspace, "expression", "retrained-expression-1")
