"""`mien publish`, through the real client."""

import json
import shutil
import subprocess

import pytest
import yaml

from annotate.models import activate_model
from annotate.retraining import retrain_workspace
from annotate.splits import SplitScheme
from emotion_core.inference.model_store import find_model
from emotion_core.micro.extended import ExtendedMicroClassifier
from emotion_core.storage.personal_store import PersonalStore
from mien.publish import space_files
from tests.support.hub_server import (
    OTHER_USER_TOKEN,
    READ_TOKEN,
    TOKEN,
    hub,  # noqa: F401
)
from tests.support.paths import ROOT, SHIPPED_KINDS
from tests.support.stripes import store_striped_labels

# ruff: noqa: F811

BASE_FILES = {".gitattributes", "README.md", "config.json", "model.safetensors"}


def copy_shipped_model(kind, directory, **config):
    shutil.copytree(find_model(kind, "shipped").directory, directory)
    stored = json.loads((directory / "config.json").read_text())
    (directory / "config.json").write_text(json.dumps(stored | config))
    return directory


def parse_front_matter(readme):
    return yaml.safe_load(readme.split("---\n")[1])


def get_publish_error(mien, *arguments):
    status, stdout, stderr = mien("publish", *arguments)
    assert (status, stdout) == (1, "")
    return stderr.splitlines()[-1]


@pytest.mark.parametrize("kind", SHIPPED_KINDS)
def test_a_shipped_model_is_uploaded_privately_with_its_card(hub, mien, kind):
    status, stdout, _ = mien("publish", "model", kind, "owner/model")
    shipped, files = find_model(kind), hub.read_files("owner/model")
    assert status == 0 and hub.get_repo("owner/model").private and set(files) == BASE_FILES
    assert files["README.md"].startswith((shipped.directory / "README.md").read_bytes())
    assert find_model(kind, stdout.strip()).digest == shipped.digest


def test_an_active_model_keeps_its_labels_and_its_measured_scores(hub, mien, workspace):
    images = store_striped_labels(workspace, "event", 20)
    activate_model(workspace, "micro", name := retrain_workspace(workspace, "event", SplitScheme()))
    directory = workspace.root / "models" / name
    report = json.loads((directory / "retraining.json").read_text())
    assert mien("publish", "model", "micro", "owner/model")[0] == 0

    files = hub.read_files("owner/model")
    assert set(files) == BASE_FILES | {"added/config.json", "added/model.safetensors"}
    card = files["README.md"].decode()
    assert f"| All | 16 | 4 | {report['before']:.3f} | {report['after']:.3f} |" in card
    assert "Mien's shipped model" in card and "mien" in parse_front_matter(card)["tags"]
    assert (
        ExtendedMicroClassifier("owner/model").predict_scores(images)
        == ExtendedMicroClassifier(directory).predict_scores(images)
    ).all()
    assert mien("publish", "model", "micro", "owner/model", "--model", name, "--dry-run")[1] == card

    mien("publish", "model", "micro", "owner/model", "--model", "shipped")
    assert (
        set(hub.read_files("owner/model")) == BASE_FILES
    )  # a stale added/ head would be loaded too


def test_no_private_data_is_uploaded_with_a_model(hub, mien, tmp_path):
    directory = copy_shipped_model("micro", tmp_path / "secret-study", subjects=["secret-person"])
    for private_file in ("checkpoint.safetensors", "labels.csv", "trained_on.json", "README.md"):
        (directory / private_file).write_text("secret")
    scores = {
        "data": "secret-data",
        "notes": ["/home/secret"],
        "started_from": {"name": "secret-model", "digest": "0"},
        "category": {"uf1": 0.5, "samples": "secret", "datasets": {"secret-set": {"uf1": 0.5}}},
    }
    (directory / "scores.json").write_text(json.dumps(scores))
    assert (
        mien("publish", "model", "micro", "owner/model", "--model", directory, "--public")[0] == 0
    )
    assert (
        not hub.get_repo("owner/model").private and set(hub.read_files("owner/model")) == BASE_FILES
    )
    assert b"| 0.500 |" in hub.read_files("owner/model")["README.md"]
    assert not any(
        b"secret" in content for content in hub.get_repo("owner/model").list_all_content()
    )


def test_a_personal_models_card_escapes_its_labels(mien, workspace):
    labels = ["<img src=x>", "a|b\n# c", *"cdefgh"]
    row = {"expression": labels[1], "crops": 9, "before": 0.25, "after": 0.75}
    report = {"general": "0", "before": 0.25, "after": 0.75, "expressions": [row]}
    with PersonalStore(workspace).replace_model(report) as directory:
        copy_shipped_model("expression", directory, labels=labels)
    card = mien("publish", "model", "expression", "a/b", "--model", "personal", "--dry-run")[1]
    assert "Fitted to one person" in card and r"\<img src\=x\>" in card
    assert r"| a\|b \# c | 9 | 0.250 | 0.750 |" in card


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_scores_must_match_the_model(mien, tmp_path, encoding):
    directory, file = (
        copy_shipped_model("expression", tmp_path / "model", dropout=0.2),
        tmp_path / "scores.json",
    )
    command = ("model", "expression", "a/b", "--model", directory, "--dry-run")
    _, card, stderr = mien("publish", *command)
    assert "None were measured" in card and "--scores" in stderr

    scores = {"split": "test", "images": 3199, "accuracy": 0.884}
    file.write_text(
        json.dumps(scores | {"model": find_model("expression", directory).digest}), encoding
    )
    assert "| All | 3,199 | 0.884 |" in mien("publish", *command, "--scores", file)[1]
    file.write_text(json.dumps(scores | {"model": find_model("expression").digest}), encoding)
    assert "measured on another model" in get_publish_error(mien, *command, "--scores", file)
    file.write_text("[]", encoding)
    assert "holds no scores" in get_publish_error(mien, *command, "--scores", file)


def test_a_rejected_upload_changes_no_repo(hub, mien, monkeypatch, tmp_path):
    mien("publish", "model", "micro", "owner/micro")
    hub.api.create_repo("owner/public")
    (copy_shipped_model("micro", tmp_path / "truncated") / "model.safetensors").write_bytes(b"")
    before = {key: dict(repo.branches) for key, repo in hub.repos.items()}
    for arguments, cause in {
        ("micro", "owner/public"): "anyone could read the upload; add --public",
        ("micro", "owner/micro", "--public"): "whole history",
        ("expression", "owner/micro"): "other than a Mien expression model",
        ("micro", "owner/new", "--model", tmp_path / "truncated"): "damaged",
        ("caption", "owner/new", "--model", "owner/micro"): "for micro, not caption",
        ("micro", "other/new"): "rights",
        ("micro", "new"): "expected owner/name",
        ("micro", "owner/new@v1"): "omit @v1",
    }.items():
        assert cause in get_publish_error(mien, "model", *arguments)
    for token, cause in {"": "set HF_TOKEN", READ_TOKEN: "rights", "hf_old": "rejected"}.items():
        monkeypatch.setenv("HF_TOKEN", token)
        assert cause in get_publish_error(mien, "model", "micro", "owner/new")
    hub.stop()
    assert "out of reach" in get_publish_error(mien, "model", "micro", "owner/new")
    assert {key: repo.branches for key, repo in hub.repos.items()} == before


def test_a_space_gets_its_settings_before_its_files(hub, mien, monkeypatch):
    mien("publish", "model", "micro", "owner/micro")
    monkeypatch.setenv("MIEN_PASSWORD", "open sesame")
    monkeypatch.setenv("MIEN_SPACE_TOKEN", TOKEN)
    status, stdout, stderr = mien(
        *("publish", "space", "owner/app", "--hardware", "zerogpu", "--password", "--token"),
        *("--micro-model", "owner/micro", "--backup", "owner/labels", "--quota-gb", 20),
    )
    space, files = hub.get_repo("owner/app", "space"), hub.read_files("owner/app", "space")
    assert (status, stdout) == (0, f"{hub.url}/spaces/owner/app\n")
    assert (space.private, space.sdk, space.hardware) == (True, "gradio", "zero-a10g")
    assert space.secrets == {"MIEN_PASSWORD": "open sesame", "HF_TOKEN": TOKEN}
    assert space.variables == {
        "MIEN_MICRO_MODEL": "owner/micro",
        "MIEN_BACKUP": "owner/labels",
        "MIEN_QUOTA_GB": "20",
    }
    assert hub.get_repo("owner/labels", "dataset").private
    assert hub.requests[-1] == ("POST", "/api/spaces/owner/app/commit/main")
    assert not any(b"sesame" in text for text in [stderr.encode(), *files.values()])
    assert parse_front_matter(files["README.md"].decode())["app_file"] in files

    for path in ("mien/old.py", "packages.txt"):
        hub.api.upload_file(
            path_or_fileobj=b"#", path_in_repo=path, repo_id="owner/app", repo_type="space"
        )
    update_options = ("--hardware", "t4-small", "--micro-model", "owner/micro@main")
    assert mien("publish", "space", "owner/app", *update_options)[0] == 0
    assert set(hub.read_files("owner/app", "space")) == set(files)
    assert b"fonts-noto" in files["packages.txt"]
    assert hub.read_files("owner/app", "space")["packages.txt"] == b"#"
    assert (space.hardware, len(space.secrets), len(space.variables)) == ("t4-small", 2, 3)


def test_a_misconfigured_space_is_not_created(hub, mien, monkeypatch):
    mien("publish", "model", "micro", "owner/micro")
    hub.api.create_repo("owner/public", repo_type="dataset")
    nonempty_dataset = {"repo_id": "owner/used", "repo_type": "dataset"}
    hub.api.create_repo(**nonempty_dataset, private=True)
    hub.api.upload_file(path_or_fileobj=b"1", path_in_repo="data.csv", **nonempty_dataset)
    for token, arguments, cause in [
        ("", ("--micro-model", "owner/micro"), "needs a token: add --token"),
        (OTHER_USER_TOKEN, ("--micro-model", "owner/micro", "--token"), "with the Space's token"),
        ("", ("--caption-model", "owner/micro"), "for micro, not caption"),
        ("", ("--micro-model", "owner/micro@v9"), "no such branch"),
        ("", ("--micro-model", "./directory"), "`mien publish model` first"),
        ("", ("--backup", "owner/labels"), "add --token"),
        (TOKEN, ("--backup", "owner/public", "--token"), "choose a private one"),
        (TOKEN, ("--backup", "owner/used", "--token"), "holds other files"),
        (READ_TOKEN, ("--backup", "owner/labels", "--token"), "rights"),
        ("", ("--hardware", "big"), "choose from zerogpu, cpu-basic"),
    ]:
        monkeypatch.setenv("MIEN_SPACE_TOKEN", token)
        assert cause in get_publish_error(mien, "space", "owner/app", *arguments)
    assert ("space", "owner/app") not in hub.repos

    other_space = {"repo_id": "owner/app", "repo_type": "space"}
    hub.api.create_repo(**other_space, space_sdk="gradio", private=True)
    hub.api.upload_file(path_or_fileobj=b"#", path_in_repo="app.py", **other_space)
    assert "holds another app" in get_publish_error(mien, "space", "owner/app")


def test_a_space_contains_exactly_the_tracked_product_files(tmp_path, monkeypatch):
    def run_git(*arguments, cwd=tmp_path):
        return subprocess.check_output(["git", *arguments], cwd=cwd, text=True).split()

    expected = {"app.py", "LICENSE", "packages.txt", "README.md", "requirements.txt"}
    expected |= set(run_git("ls-files", *space_files.PACKAGES, "models", cwd=ROOT))
    for name in expected:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)
    private_files = (".env", "clip.mp4", "mien/.env", "mien/ws/labels.db", "mien/out/timeline.html")
    for name in private_files:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("private")
    run_git("init", "-q")
    run_git("add", ".")
    (tmp_path / "mien" / "my_token.py").write_text("private")
    monkeypatch.setattr(space_files, "_ROOT", tmp_path)
    files, untracked_paths = space_files.collect_space_files()
    assert (set(files), untracked_paths) == (expected, ["mien/my_token.py"])
