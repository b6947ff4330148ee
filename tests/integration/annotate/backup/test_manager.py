"""Backups to a directory and to a dataset repo, including their failures."""

import gzip
import json
import random
import shutil

import pytest

from annotate import invitations
from annotate.backup.backends import (
    BackupConfigurationError,
    DatasetBackend,
    DirectoryBackend,
    create_backup_backend,
)
from annotate.backup.manager import BackupManager
from annotate.backup.merging import merge_parts
from annotate.backup.parts import write_part
from annotate.store import open_label_store
from annotate.workspace_metadata import load_workspace_metadata, save_start_offsets
from emotion_core import Workspace
from emotion_core.errors import MienError
from emotion_core.results.edits import Edits, Identity
from emotion_core.results.label_database import get_labels_directory
from emotion_core.results.segments import Segment
from tests.support.hub_server import (
    READ_TOKEN,
    hub,  # noqa: F401
)
from tests.support.labelled import VIDEO, make_label, read_stored_labels, store_labels

ANA, BEN, REPO, OTHER_VIDEO = "a" * 32, "b" * 32, "owner/labels", "cd" * 16


class BackupServer:
    """A server's disk and its backups. A restart wipes the disk."""

    def __init__(self, root, create_backend):
        self.owner, self.create_backend = Workspace(root), create_backend
        self.ana, self.ben = (
            self.owner.get_visitor_workspace(ANA),
            self.owner.get_visitor_workspace(BEN),
        )
        self.restart()

    def restart(self, wiped=True):
        if wiped:
            shutil.rmtree(self.owner.root, ignore_errors=True)
        self.backend = self.create_backend()
        self.backups = BackupManager(self.owner, self.backend)
        self.backups.sync_backups()

    def save_labels(self, workspace, labels=()):
        store_labels(workspace, labels)
        self.backups.mark_changed(workspace)
        self.backups.sync_backups()
        return self.backups.get_status(workspace)

    def delete_workspace(self, workspace):
        with self.backups.delete_with_backup(workspace):
            shutil.rmtree(workspace.root, ignore_errors=True)


@pytest.fixture
def bucket(tmp_path):
    (tmp_path / "bucket").mkdir()
    return BackupServer(tmp_path / "disk", lambda: DirectoryBackend(tmp_path / "bucket"))


@pytest.fixture
def dataset(tmp_path, hub):  # noqa: F811
    server = BackupServer(tmp_path / "disk", lambda: DatasetBackend(REPO))
    server.hub = hub
    return server


@pytest.fixture(params=["bucket", "dataset"])
def server(request):
    return request.getfixturevalue(request.param)


def read_contents(workspace):
    with open_label_store(workspace) as store:
        tables = {
            table: sorted(store.query(f"SELECT * FROM {table}"))
            for table in ("items", "pictures", "sides", "annotators", "label_sets")
        }
        tables["log"] = [row[1:] for row in store.query("SELECT * FROM log ORDER BY seq")]
        tables["metadata"] = load_workspace_metadata(store)
        return tables, store.list_labels(), Edits.load(workspace.get_edits_path(VIDEO))


def test_everything_is_restored_after_a_wipe(server):
    store_labels(server.ana, [first := make_label(1), make_label(2, "fear", task="event", end=2.3)])
    with open_label_store(server.ana, write=True) as store:
        store.set_labels("frame", ["calm", "tense"])
        save_start_offsets(store, {VIDEO: 0.5})
        store.save_splits("scheme", {first.item.id: "test"})
    edits = Edits({"k": Identity("Ada")}, [(1.0, 2.0, 3.0, "k")], [Segment("Opening", 0, 5)], 2.0)
    edits.save(server.ana.get_edits_path(VIDEO))
    secret = invitations.create_invitation(server.ana)
    server.save_labels(server.ana)
    assert not server.save_labels(server.ana, [make_label(1, ""), make_label(3, by="Zoë")])[
        "isBehind"
    ]
    server.save_labels(server.owner, [make_label(9)])
    before, parts = (
        [read_contents(w) for w in (server.ana, server.owner)],
        server.backend.list_parts(),
    )

    server.restart()
    assert [read_contents(w) for w in (server.ana, server.owner)] == before
    assert invitations.is_valid_secret(server.ana, secret) and not server.ben.root.exists()
    server.save_labels(server.ana)
    assert server.backend.list_parts() == parts  # nothing is sent again


@pytest.mark.parametrize("seed", range(4))
def test_any_sequence_of_changes_and_restarts_restores_exactly(bucket, seed, monkeypatch):
    monkeypatch.setattr("annotate.backup.manager.MAX_PARTS", 3)
    rng, ana = random.Random(seed), bucket.ana
    for _ in range(30):
        source, step = rng.choice([VIDEO, OTHER_VIDEO]), rng.random()
        at = f"2026-03-31T14:05:{rng.randrange(60):02}Z"  # clocks differ between browsers
        store_labels(
            ana,
            [make_label(rng.randrange(4), rng.choice(["sad", "fear", ""]), source=source, at=at)],
        )
        with open_label_store(ana, write=True) as store:
            if step < 0.15:
                store.delete_source(source)
            elif step < 0.3:
                store.update_item_metadata(
                    item._replace(person=str(step)) for item in store.list_items(source)
                )
        if rng.random() < 0.6:
            bucket.save_labels(ana)
            before = read_contents(ana)
            if rng.random() < 0.5:
                bucket.restart(wiped=rng.random() < 0.7)
            assert read_contents(ana) == before and len(bucket.backend.list_parts()) <= 3


def test_only_what_is_new_is_sent_and_no_database_reaches_the_bucket(bucket, tmp_path):
    bucket.save_labels(bucket.ana, [make_label(n) for n in range(50)])
    bucket.save_labels(bucket.ana, [make_label(60)])
    first, second = sorted(p for p in (tmp_path / "bucket").rglob("*") if p.is_file())
    assert second.name.endswith(".jsonl.gz") and second.stat().st_size < first.stat().st_size / 20


def test_labels_given_during_a_failed_restore_are_added_to_the_backup(server, monkeypatch):
    server.save_labels(server.ana, [make_label(1), make_label(2)])
    later = "2026-04-01T00:00:00Z"
    with monkeypatch.context() as patch:
        patch.setattr(type(server.backend), "fetch_part", raise_io_error)
        server.restart()
        assert server.backups.get_status(server.ana)[
            "restoreError"
        ] == "I/O" and not read_stored_labels(server.ana)
        server.save_labels(
            server.ana, [make_label(2, "sad", at=later), make_label(5, source=OTHER_VIDEO)]
        )
        with open_label_store(server.ana, write=True) as store:
            store.delete_source(OTHER_VIDEO)  # so that a whole part is written
        server.save_labels(server.ana)
    assert server.save_labels(server.ana)["restoreError"] is None
    for _ in range(2):
        assert [(i.time, a.label) for i, a in read_stored_labels(server.ana)] == [
            (1, "happy"),
            (2, "sad"),
        ]
        server.restart()


@pytest.mark.parametrize("damage", ["cut", "empty", "newer"])
def test_an_unreadable_part_is_preserved_and_the_others_are_restored(bucket, tmp_path, damage):
    for time in (1, 2, 3):
        bucket.save_labels(bucket.ana, [make_label(time)])
    path = bucket.backend.fetch_part(bucket.backend.list_parts()[1], tmp_path)
    original = path.read_bytes()
    damaged_content = {
        "cut": original[:-9],
        "empty": b"",
        "newer": gzip.compress(b'["mien-backup",2]\n'),
    }
    path.write_bytes(damaged_content[damage])
    bucket.restart()
    assert [item.time for item, _ in read_stored_labels(bucket.ana)] == [1, 3]
    with open_label_store(bucket.ana, write=True) as store:
        store.update_item_metadata(item._replace(person="Ada") for item in store.list_items())
    assert ("newer" if damage == "newer" else "damaged") in bucket.save_labels(bucket.ana)[
        "restoreError"
    ]
    assert path.read_bytes() == damaged_content[damage]
    path.write_bytes(original)
    bucket.save_labels(bucket.ana)
    assert len(read_stored_labels(bucket.ana)) == 3


def test_a_lost_store_does_not_empty_the_backup(bucket):
    bucket.save_labels(bucket.ana, [make_label(1)])
    shutil.rmtree(get_labels_directory(bucket.ana))
    bucket.save_labels(bucket.ana, [make_label(2)])
    bucket.restart()
    assert len(read_stored_labels(bucket.ana)) == 2


def test_a_server_that_stops_after_the_next_has_started_loses_nothing(bucket, tmp_path):
    bucket.save_labels(bucket.ana, [make_label(1)])
    successor = BackupServer(tmp_path / "next", bucket.create_backend)
    bucket.save_labels(bucket.ana, [make_label(2)])
    successor.save_labels(successor.ana, [make_label(3)])
    successor.restart()
    assert sorted(item.time for item, _ in read_stored_labels(successor.ana)) == [1, 2, 3]


def test_an_outage_is_reported_and_retried(dataset):
    dataset.save_labels(dataset.ana, [make_label(1)])
    dataset.hub.outage = 400  # which the client does not retry for minutes
    dataset.restart()
    state = dataset.save_labels(dataset.ana, [make_label(2)])
    assert state["isBehind"] and "status 400" in state["error"]
    assert state["restoreError"] and dataset.backups.is_restore_pending(dataset.ana)
    dataset.hub.outage = None
    dataset.backups.sync_backups()
    assert not dataset.backups.is_restore_pending(dataset.ana)
    dataset.restart()
    assert len(read_stored_labels(dataset.ana)) == 2


def test_deleting_leaves_nothing_in_a_datasets_history(dataset):
    def read_history():
        contents = dataset.hub.get_repo(REPO, "dataset").list_all_content()
        return b"".join(gzip.decompress(c) for c in contents if c.startswith(b"\x1f\x8b"))

    dataset.save_labels(
        dataset.ben, [make_label(1, by="Ben"), make_label(1, by="Ben", source=OTHER_VIDEO)]
    )
    for time in (1, 2):
        dataset.save_labels(dataset.ana, [make_label(time)])
    assert dataset.hub.get_repo(REPO, "dataset").private and b'"Ana"' in read_history()
    dataset.hub.outage = 400
    with pytest.raises(MienError, match="not yet from its backup"):
        dataset.delete_workspace(dataset.ana)
    dataset.hub.outage = None
    dataset.backups.sync_backups()
    assert b'"Ana"' not in read_history() and not dataset.ana.root.exists()
    assert not list(dataset.hub.directory.rglob("*.gz"))

    with open_label_store(dataset.ben, write=True) as store:
        store.delete_source(OTHER_VIDEO)
    dataset.save_labels(dataset.ben)
    assert OTHER_VIDEO.encode() not in read_history()
    dataset.restart()
    assert len(read_stored_labels(dataset.ben)) == 1 and not dataset.ana.root.exists()


def raise_io_error(*_):
    raise OSError(5, "I/O")


def test_a_deletion_that_missed_the_backup_outlives_a_restart(server, monkeypatch):
    server.save_labels(server.ana, [make_label(1)])
    with monkeypatch.context() as patch, pytest.raises(MienError, match="not yet from its backup"):
        patch.setattr(type(server.backend), "list_parts", raise_io_error)
        server.delete_workspace(server.ana)
    store_labels(server.ana, [make_label(2)])
    for wiped in (False, False, True):
        server.restart(wiped)
        assert [item.time for item, _ in read_stored_labels(server.ana)] == [2]


def test_a_deletion_succeeds_on_a_full_bucket(bucket, monkeypatch):
    bucket.save_labels(bucket.ana, [make_label(1)])
    with monkeypatch.context() as patch, pytest.raises(MienError):
        patch.setattr(DirectoryBackend, "list_parts", raise_io_error)
        bucket.delete_workspace(bucket.ana)
    monkeypatch.setattr(shutil, "copyfileobj", raise_io_error)
    assert (
        bucket.save_labels(bucket.ben, [make_label(1)])["error"] and not bucket.backend.list_parts()
    )


def test_many_edits_do_not_make_a_backup_unreadable(bucket, monkeypatch):
    monkeypatch.setattr("annotate.backup.merging._MAX_LINE_BYTES", 10_000)
    pins = [(float(time), 2.0, 3.0, "k") for time in range(1000)]
    Edits({"k": Identity("Ada")}, pins).save(bucket.owner.get_edits_path(VIDEO))
    bucket.save_labels(bucket.owner, [make_label(1)])
    before = read_contents(bucket.owner)
    bucket.restart()
    assert read_contents(bucket.owner) == before


def test_a_dataset_that_turns_public_gets_nothing_more(dataset):
    dataset.hub.get_repo(REPO, "dataset").private = False
    assert dataset.save_labels(dataset.ana, [make_label(1)])["error"]
    assert list(dataset.hub.read_files(REPO, "dataset")) == [".gitattributes"]


@pytest.mark.parametrize(
    ("setting", "token", "message"),
    [
        ("owner/public", None, "is public"),
        ("owner/used", None, "holds other files"),
        ("owner/new", "", "set HF_TOKEN"),
        ("owner/new", READ_TOKEN, "may not write"),
        ("/no/such/mount", None, "no such directory"),
        ("labels", None, "full path"),
    ],
)
def test_a_misconfigured_backend_fails_at_startup(
    hub,  # noqa: F811
    workspace,
    monkeypatch,
    setting,
    token,
    message,
):
    hub.api.create_repo("owner/public", repo_type="dataset")
    hub.api.create_repo("owner/used", repo_type="dataset", private=True)
    file = {"path_or_fileobj": b"1", "path_in_repo": "data.csv"}
    hub.api.upload_file(**file, repo_id="owner/used", repo_type="dataset")
    monkeypatch.setenv("MIEN_BACKUP", setting)
    if token is not None:
        monkeypatch.setenv("HF_TOKEN", token)
    with pytest.raises(BackupConfigurationError, match=message):
        BackupManager(workspace, create_backup_backend()).start()


@pytest.mark.parametrize("bad", [(VIDEO, "../../../secret"), ("crops/", "../"), ('["end"]\n', "")])
def test_an_invalid_browser_copy_is_refused(workspace, tmp_path, bad):
    store_labels(workspace, [make_label(1)])
    write_part(workspace, path := tmp_path / "part", None)
    path.write_bytes(
        gzip.compress(gzip.decompress(path.read_bytes()).decode().replace(*bad).encode())
    )
    other = workspace.get_visitor_workspace(ANA)
    with pytest.raises(MienError, match="damaged"), open_label_store(other, write=True) as store:
        merge_parts(other, store, [path])
    assert not read_stored_labels(other)


def test_a_part_of_format_1_still_restores(workspace, tmp_path):
    item = ["0" * 16, "frame", VIDEO, 1, 1, 1, 9, 9, " ".join(["1.00"] * 10), 0, "a.mp4", "", 1, 0]
    answer = ["0" * 16, "Ana", "sad", 1, 1, 1, "2026-03-31T14:05:00.000Z", "", "", 0, "queue"]
    records = [["mien-backup", 1], ["item", item], ["answer", "op", answer], ["end"]]
    (tmp_path / "part").write_bytes(gzip.compress("\n".join(map(json.dumps, records)).encode()))
    with open_label_store(workspace, write=True) as store:
        merge_parts(workspace, store, [tmp_path / "part"] * 2)
        assert store.get_log_size() == 1 and store.list_labels()[0].answer.label == "sad"


def test_an_emptied_directory_is_written_again_without_any_request(bucket, tmp_path):
    bucket.save_labels(bucket.ana, [make_label(1), make_label(2)])
    shutil.rmtree(tmp_path / "bucket" / "mien-backup")
    bucket.backups.sync_backups()
    bucket.restart()
    assert len(read_stored_labels(bucket.ana)) == 2


@pytest.mark.parametrize("leaves_mount_point", [False, True])
def test_a_deletion_is_not_confirmed_while_the_bucket_is_unmounted(
    bucket, tmp_path, leaves_mount_point
):
    bucket.save_labels(bucket.ana, [make_label(1)])
    mount = tmp_path / "bucket"
    mount.rename(tmp_path / "unmounted")
    if leaves_mount_point:
        mount.mkdir()
    for _ in range(2):
        with pytest.raises(MienError, match="deletion is not complete"):
            bucket.delete_workspace(bucket.ana)
        bucket.backups.sync_backups()
        assert bucket.backups.get_status(bucket.ana)["isDeleting"]

    shutil.rmtree(mount, ignore_errors=True)
    (tmp_path / "unmounted").rename(mount)
    bucket.restart(wiped=False)
    assert not bucket.backend.list_parts() and not read_stored_labels(bucket.ana)
    assert not bucket.backups.get_status(bucket.ana)["isDeleting"]


def test_a_guests_part_restores_only_their_own_answers(workspace, tmp_path):
    store_labels(workspace, [make_label(1), make_label(2, by="Ben")])
    first = write_part(workspace, tmp_path / "1", None, annotators=["Ben"])
    store_labels(workspace, [make_label(3), make_label(1, "sad", by="Ben")])
    assert not write_part(workspace, tmp_path / "2", first.cursor, annotators=["Ben"]).is_full
    write_part(workspace, tmp_path / "all", None)

    host = workspace.get_visitor_workspace(ANA)
    store_labels(host, [make_label(9)])
    with open_label_store(host, write=True) as store:
        merge_parts(host, store, [tmp_path / "1", tmp_path / "2"], guest="ben")
        labels = store.list_labels()
        assert all(store.get_image(label.image_name) for label in labels)
    answers = sorted((item.time, answer.annotator) for item, answer in labels)
    assert answers == [(1, "Ben"), (2, "Ben"), (9, "Ana")]
    with pytest.raises(MienError, match="somebody else"), open_label_store(host, True) as store:
        merge_parts(host, store, [tmp_path / "all"], guest="ben")
