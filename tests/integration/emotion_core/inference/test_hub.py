"""Loading models from a fake Hub, through the real client."""

import shutil

import huggingface_hub
import numpy as np
import pytest

from annotate.backup.backends import DatasetBackend
from emotion_core import MienError
from emotion_core.expression.classifier import ExpressionClassifier
from emotion_core.inference import hub as hub_module
from emotion_core.inference import model_store
from emotion_core.inference.model_store import MODEL_FILES, find_model
from mien.publish.repos import TargetRepo
from tests.support.hub_server import (
    OTHER_USER_TOKEN,
    hub,  # noqa: F401
)
from tests.support.paths import SHIPPED_KINDS

# ruff: noqa: F811


@pytest.fixture(autouse=True)
def reset_pinned_sources(monkeypatch):
    monkeypatch.setattr(model_store, "_pinned_sources", {})


@pytest.fixture
def short_timeouts(monkeypatch):
    for name in ("QUERY_TIMEOUT_S", "WRITE_TIMEOUT_S"):
        monkeypatch.setattr(hub_module, name, 0.2)
    # A mirror's users raise these, which must not make a silent Hub block.
    for name in ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"):
        monkeypatch.setattr(huggingface_hub.constants, name, 1_500_000_000)


def upload_model(hub, repo_id, kind="expression", private=False, weights=None):
    """Commit the shipped model, optionally with other weights, and return the commit's hash."""
    hub.api.create_repo(repo_id, private=private, exist_ok=True)
    directory = hub.directory / "upload"
    shutil.rmtree(directory, ignore_errors=True)
    shutil.copytree(find_model(kind, "shipped").directory, directory)
    if weights:
        (directory / "model.safetensors").write_bytes(weights)
    return hub.api.upload_folder(repo_id=repo_id, folder_path=directory).oid


@pytest.mark.parametrize("kind", SHIPPED_KINDS)
def test_a_variable_selects_a_private_repo_or_a_directory(hub, monkeypatch, kind):
    shipped, commit = find_model(kind), upload_model(hub, "owner/model", kind, private=True)
    monkeypatch.setenv(f"MIEN_{kind.upper()}_MODEL", " owner/model\n")
    source = find_model(kind)
    assert (source.name, source.commit, source.digest) == ("owner/model", commit, shipped.digest)
    # The repo's ONNX export is not trusted: it is recreated from the weights.
    assert {path.name for path in source.directory.iterdir()} == set(MODEL_FILES)
    assert find_model(kind, "shipped") == shipped

    monkeypatch.setenv(f"MIEN_{kind.upper()}_MODEL", str(shipped.directory))
    assert (find_model(kind).name, find_model(kind).commit) == (kind, None)


def test_revisions_resolve_and_the_default_model_stays_pinned(hub, monkeypatch):
    first = upload_model(hub, "owner/model")
    hub.api.create_tag("owner/model", tag="v1")
    hub.api.create_branch("owner/model", branch="trial/a")
    monkeypatch.setenv("MIEN_EXPRESSION_MODEL", "https://huggingface.co/owner/model")
    assert find_model("expression").commit == first

    second = upload_model(hub, "owner/model", weights=b"other")
    assert find_model("expression").commit == first
    assert find_model("expression", "owner/model").commit == second
    for revision in ("v1", "trial/a", first):
        assert find_model("expression", f"owner/model@{revision}").commit == first
    revisions = {path.split("/")[4] for _, path in hub.requests if "/resolve/" in path}
    assert revisions == {first, second}  # never a branch name, which could move between files


def test_a_hub_model_scores_as_its_directory_does(hub, monkeypatch):
    upload_model(hub, "owner/model")
    monkeypatch.setenv("MIEN_EXPRESSION_MODEL", "owner/model")
    crops = np.random.default_rng(0).integers(256, size=(4, 48, 48), dtype="u1")
    classifier, expected = ExpressionClassifier(), ExpressionClassifier("shipped")
    assert classifier.source.name == "owner/model"
    assert classifier.predict_scores(crops) == pytest.approx(
        expected.predict_scores(crops), abs=0.02
    )


@pytest.mark.parametrize(
    ("model", "token", "cause"),
    [
        ("owner/none", None, "no such repo"),
        ("owner/private", OTHER_USER_TOKEN, "the token's account may not see it"),
        ("owner/private", "", "a private one needs a token: set HF_TOKEN"),
        ("owner/private", "hf_expired", "rejected the token"),
        ("owner/private@v9", None, "no such branch, tag or commit"),
        ("owner/gated", OTHER_USER_TOKEN, "gated"),
        ("owner/empty", None, "has no config.json"),
        ("owner/gated", None, "owner/gated: this is a model for micro, not expression"),
        ("/no/such/directory", None, "no such model directory"),
    ],
)
def test_each_failure_names_its_cause(hub, monkeypatch, mien, tmp_path, model, token, cause):
    upload_model(hub, "owner/private", private=True, weights=b"unused")
    upload_model(hub, "owner/gated", "micro", weights=b"unused")
    hub.api.update_repo_settings("owner/gated", gated="manual")
    hub.api.create_repo("owner/empty")
    if token is not None:
        monkeypatch.setenv("HF_TOKEN", token)
    monkeypatch.setenv("MIEN_EXPRESSION_MODEL", model)
    status, stdout, stderr = mien("image", tmp_path / "photo.jpg")
    assert (status, stdout) == (1, "")
    assert model in stderr.splitlines()[-1] and cause in stderr.splitlines()[-1]


@pytest.mark.parametrize("outage", [503, "silent", "connection refused"])
def test_an_outage_falls_back_to_the_cache_with_a_warning(hub, caplog, request, outage):
    commit = upload_model(hub, "owner/cached", weights=b"unused")
    upload_model(hub, "owner/new", weights=b"unused")
    find_model("expression", "owner/cached")
    request.getfixturevalue("short_timeouts")
    if outage == "connection refused":
        hub.stop()
    else:
        hub.outage = outage
    assert find_model("expression", "owner/cached").commit == commit
    assert f"cached copy of commit {commit[:7]}" in caplog.text
    with pytest.raises(MienError, match=r"owner/new: .* Hub is out of reach"):
        find_model("expression", "owner/new")


def test_the_cache_does_not_hide_a_deleted_repo(hub):
    upload_model(hub, "owner/model")
    find_model("expression", "owner/model")
    hub.api.delete_repo("owner/model")
    with pytest.raises(MienError, match="no such repo"):
        find_model("expression", "owner/model")


@pytest.mark.parametrize(
    "call_hub",
    [
        pytest.param(lambda: hub_module.download_file("owner/a", "config.json"), id="download"),
        pytest.param(lambda: TargetRepo("owner/a", "space").create_if_missing(), id="publish"),
        pytest.param(lambda: DatasetBackend("owner/a").list_parts(), id="backup"),
    ],
)
def test_a_silent_hub_times_out(hub, short_timeouts, call_hub):
    hub.outage = "silent"
    with pytest.raises(MienError, match=r"out of reach|cannot be reached"):
        call_hub()


def test_every_request_has_a_timeout_after_the_client_is_recreated(
    hub, short_timeouts, monkeypatch
):
    monkeypatch.setattr(hub_module, "MAX_TIMEOUT_S", 0.2)
    hub.outage = "silent"
    huggingface_hub.close_session()  # as after a fork or a connection error
    with pytest.raises(hub_module.httpx.ReadTimeout):
        hub.api.create_repo("owner/model")
    with pytest.raises(hub_module.httpx.ReadTimeout):
        hub.api.model_info("owner/model", timeout=1_500_000_000)
