import json
import shutil
import zipfile

import cv2
import numpy as np
import pytest
import torch
from safetensors.numpy import load, save

from emotion_core import Engine, MienError
from emotion_core.expression.anchors import load_average_faces
from emotion_core.expression.classifier import ExpressionClassifier
from emotion_core.expression.config import EXPRESSIONS
from emotion_core.inference.runtime import EXPORT_FILE
from emotion_core.storage.personal_store import PersonalStore, find_personal_model
from emotion_core.training.recipes.personal.archive import create_archive, install_archive
from emotion_core.training.recipes.personal.fit import fit_personal_model, split_capture
from emotion_core.training.recipes.personal.sources import match_sources, read_capture
from emotion_core.training.recipes.personal.update import update_personal_model


@pytest.fixture(scope="module")
def acted_crops(data, engine):
    sources = match_sources([str(data / "videos")], EXPRESSIONS)
    return {name: read_capture(sources[name], engine)[0] for name in ("neutral", "happy", "fear")}


@pytest.fixture(scope="module")
def captures(acted_crops):
    return {name: acted_crops[name] for name in ("neutral", "fear")}


@pytest.fixture(scope="module")
def fit_result(engine, captures):
    return fit_personal_model(engine.classifier, captures)


@pytest.fixture(scope="module")
def model_directory(fit_result, tmp_path_factory):
    directory = tmp_path_factory.mktemp("personal")
    fit_result.save(directory)
    return directory


def compute_recall(model, crops, label):
    return (model.predict_scores(crops).argmax(1) == model.labels.index(label)).mean()


def upload_model(directory, engine, workspace):
    archive, store = workspace.root.parent / "upload.zip", PersonalStore(workspace)
    create_archive(directory, archive)
    install_archive(archive, archive.name, engine.classifier, store)
    return store


@pytest.mark.parametrize("count", range(6, 101, 7))
def test_test_crops_follow_training_crops(count):
    train_rows, test_rows = split_capture(np.arange(count))
    assert len(test_rows) >= 2
    assert train_rows[-1] < test_rows[0]


def test_fit_halves_the_error_and_report_matches_saved_model(fit_result, model_directory, captures):
    report, model = fit_result.report, ExpressionClassifier(model_directory)
    assert (report.better, report.baseline, report.warnings) == (True, "general", [])
    assert 1 - report.after <= (1 - report.before) / 2
    for row in report.expressions:
        recall = compute_recall(model, split_capture(captures[row.expression])[1], row.expression)
        assert recall == pytest.approx(row.after, abs=0.08)


def test_test_crops_do_not_affect_the_weights(engine, fit_result, captures, acted_crops):
    altered = {name: crops.copy() for name, crops in captures.items()}
    for crops in altered.values():
        split_capture(crops)[1][:] = acted_crops["happy"][-1]
    other = fit_personal_model(engine.classifier, altered)
    assert torch.allclose(other.network.head.weight, fit_result.network.head.weight, atol=1e-4)
    assert not other.report.better


def test_uncaptured_expressions_are_preserved(engine, model_directory, acted_crops):
    personal = ExpressionClassifier(model_directory)
    for label, crops in (("happy", acted_crops["happy"]), ("angry", load_average_faces()["angry"])):
        general_recall = compute_recall(engine.classifier, crops, label)
        assert compute_recall(personal, crops, label) >= general_recall - 0.1


def test_neutral_is_preserved_without_a_neutral_capture(engine, acted_crops):
    captures = {name: acted_crops[name] for name in ("happy", "fear")}
    result = fit_personal_model(engine.classifier, captures)
    predictions = result.network(torch.from_numpy(acted_crops["neutral"])).argmax(1)
    assert (predictions == EXPRESSIONS.index("neutral")).float().mean() > 0.9
    assert "Capture neutral too" in result.report.warnings[-1]


def test_similar_captures_are_named_and_a_regression_rejects_a_higher_mean(engine, captures):
    neutral = captures["neutral"]
    # Neutral is tested on the frame that "sad" is trained and tested on.
    similar = {
        "neutral": neutral[[0] * 7 + [-1] * 3],
        "sad": neutral[[-1] * 10],
        "fear": captures["fear"],
    }
    report = fit_personal_model(engine.classifier, similar).report
    assert "look alike: neutral and sad." in report.warnings[-1]
    assert report.after > report.before
    assert report.expressions[0].before - report.expressions[0].after > 0.25
    assert not report.better
    assert "reads neutral much worse" in report.warnings[0]


def test_fit_is_compared_with_the_uploaded_model(
    engine, workspace, model_directory, fit_result, captures
):
    store = upload_model(model_directory, engine, workspace)
    store.set_capture("neutral", captures["neutral"])
    store.set_capture("fear", captures["fear"])
    revision = store.get_revision()
    report = update_personal_model(store, engine.classifier)
    assert (report.better, report.baseline) == (False, "personal")
    assert report.before == fit_result.report.after > fit_result.report.before
    assert store.get_revision() == revision
    assert not store.delete_capture("fear") and store.find_enabled_model()


@pytest.mark.parametrize(
    ("personal_labels", "untested"),
    [(["neutral"], None), (["neutral", "sad"], "sad"), ([], "happy, surprise, sad")],
)
def test_better_fit_replaces_an_upload_only_if_it_covers_its_labels(
    engine, workspace, captures, tmp_path, personal_labels, untested
):
    directory = shutil.copytree(engine.classifier.source.directory, tmp_path / "upload")
    weights = load((directory / "model.safetensors").read_bytes())
    (directory / "model.safetensors").write_bytes(
        save(weights | {"head.weight": weights["head.weight"] * 2})
    )
    config = json.loads((directory / "config.json").read_text())
    (directory / "config.json").write_text(
        json.dumps(config | {"personal_labels": personal_labels})
    )
    store = upload_model(directory, engine, workspace)
    revision = store.get_revision()
    report = update_personal_model(store, engine.classifier, captures)
    assert report.after > report.before
    assert report.better == (store.get_revision() != revision) == (untested is None)
    assert untested is None or f"may read {untested}" in report.warnings[-1]


def test_archive_never_transfers_an_onnx_export(engine, model_directory, workspace, tmp_path):
    ExpressionClassifier(model_directory, "cpu")
    create_archive(model_directory, archive := tmp_path / "a.zip")
    with zipfile.ZipFile(archive, "a") as zip_file:
        assert EXPORT_FILE not in zip_file.namelist()
        zip_file.write(model_directory / EXPORT_FILE, EXPORT_FILE)
    install_archive(archive, "a.zip", engine.classifier, PersonalStore(workspace))
    assert not list(workspace.root.rglob(EXPORT_FILE))


def test_archive_rezipped_by_macos_installs(engine, model_directory, workspace, tmp_path):
    with zipfile.ZipFile(archive := tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as zip_file:
        for file in model_directory.iterdir():
            zip_file.write(file, f"my model/{file.name}")
            zip_file.writestr(f"__MACOSX/my model/._{file.name}", "resource fork")
    install_archive(archive, "a.zip", engine.classifier, PersonalStore(workspace))
    digests = {
        Engine(model).classifier.digest
        for model in (model_directory, find_personal_model(workspace))
    }
    assert len(digests) == 1


@pytest.mark.parametrize(
    ("config", "weights", "cause"),
    [
        ({"widths": [10**6] * 3}, bytes, "another kind of network"),
        ({"labels": ["same"] * 8}, bytes, "all different"),
        ({"labels": 8}, bytes, "do not fit"),
        ({"kind": "micro"}, bytes, "model for micro"),
        ({"format_version": 99}, bytes, "newer Mien"),
        ({"padding": "x" * 10**5}, bytes, "larger than the limit"),
        ({}, lambda content: content[:999], "damaged"),
        (
            {},
            lambda content: save(load(content) | {"head.bias": np.full(8, np.nan, "f4")}),
            "damaged",
        ),
    ],
)
def test_invalid_upload_keeps_the_current_model(
    engine, model_directory, workspace, tmp_path, config, weights, cause
):
    store, archive = PersonalStore(workspace), tmp_path / "a.zip"
    create_archive(model_directory, archive)
    install_archive(archive, "a.zip", engine.classifier, store)
    valid_weights = (model_directory / "model.safetensors").read_bytes()
    with zipfile.ZipFile(archive, "w") as zip_file:
        stored = json.loads((model_directory / "config.json").read_text())
        zip_file.writestr("config.json", json.dumps(stored | config))
        zip_file.writestr("model.safetensors", weights(valid_weights))
    with pytest.raises(MienError, match=f"^a.zip: .*{cause}"):
        install_archive(archive, "a.zip", engine.classifier, store)
    assert (store.find_enabled_model() / "model.safetensors").read_bytes() == valid_weights


def test_sources_are_matched_by_whole_words(tmp_path):
    for name in ("Me_Happiness 2.mov", "unhappy.mp4", "._sad.mp4", "sad or angry.mp4", "x=y.mp4"):
        (tmp_path / name).touch()
    sources = match_sources([str(tmp_path), f"Anger={tmp_path / 'x=y.mp4'}"], EXPRESSIONS)
    assert {k: p.name for k, p in sources.items()} == {
        "happy": "Me_Happiness 2.mov",
        "angry": "x=y.mp4",
    }
    for arguments, cause in (
        ([tmp_path / "unhappy.mp4"], "name it after"),
        ([tmp_path, tmp_path], "both for happy"),
        ([f"bored={tmp_path}"], "expressions are"),
        ([tmp_path / "fear.mp4"], "no such file"),
    ):
        with pytest.raises(MienError, match=cause):
            match_sources(list(map(str, arguments)), EXPRESSIONS)


def test_personalize_command(mien, data, engine, captures, workspace, tmp_path):
    (photos := tmp_path / "rest").mkdir()
    for number, crop in enumerate(captures["neutral"][::5]):
        cv2.imwrite(str(photos / f"{number}.png"), crop)
    assert (read_capture(photos, engine, cropped=True)[0] == captures["neutral"][::5]).all()
    command = ("personalize", f"neutral={photos}", "--cropped", data / "videos" / "acted_fear.mp4")
    first = json.loads(mien(*command)[1])
    assert first["model"] == str(PersonalStore(workspace).find_enabled_model())

    second = json.loads(mien(*command)[1])
    assert (second["model"], second["better"], second["before"]) == (None, False, first["after"])
    assert "holds a model already" in mien(*command, "--out", find_personal_model(workspace))[2]
    assert mien(*command, "--out", tmp_path / "copy")[0] == 0
    weights = (tmp_path / "copy" / "model.safetensors").read_bytes()
    assert weights == (find_personal_model(workspace) / "model.safetensors").read_bytes()


def test_clip_without_a_face_raises(data, engine):
    with pytest.raises(MienError, match="No face is in view"):
        read_capture(data / "videos" / "browser_recording_no_face.webm", engine)
