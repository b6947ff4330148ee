import os
import time

import pytest

from annotate.store import open_label_store
from emotion_core.errors import MienError
from mien.server.limits import Limits
from mien.server.quota import IDLE_TIMEOUT_S, DiskQuota
from tests.support.labelled import VIDEO, make_label, read_stored_labels, store_labels

MB = 10**6
VISITOR_LIMITS = Limits(workspace_bytes=5 * MB)


def add_clip(workspace, extra_idle_s):
    store_labels(workspace, [make_label(1)])
    directory = workspace.get_video_directory(VIDEO)
    directory.mkdir(parents=True)
    (directory / "edits.json").write_text("{}")
    (directory / "upload").write_bytes(bytes(2 * MB))
    os.utime(directory.parent, (time.time() - IDLE_TIMEOUT_S - extra_idle_s,) * 2)
    return workspace


def has_clip(workspace):
    return (workspace.get_video_directory(VIDEO) / "upload").exists()


@pytest.fixture
def workspaces(workspace):
    """The owner's and three visitors', in order of decreasing idle time."""
    visitors = [add_clip(workspace.get_visitor_workspace(str(n) * 32), 9 - n) for n in range(3)]
    return [add_clip(workspace, 99), *visitors]


def test_the_longest_idle_clip_is_evicted_and_labels_are_preserved(workspaces, tmp_path):
    owner, busy, older, newer = workspaces
    new_workspace = owner.get_visitor_workspace("f" * 32)
    quota = DiskQuota(owner, tmp_path / "uploads", 7 * MB, False, lambda: {busy})
    quota.ensure_capacity(new_workspace, VISITOR_LIMITS, 2 * MB)
    assert list(map(has_clip, workspaces)) == [True, True, False, True]
    with open_label_store(older) as store:
        assert store.get_image(store.list_labels()[0].image_name)
    assert older.get_edits_path(VIDEO).exists()

    with pytest.raises(MienError, match="taken by work in use"):
        quota.ensure_capacity(new_workspace, VISITOR_LIMITS, 5 * MB)
    with pytest.raises(MienError, match="your share of this server is 5 MB"):
        quota.ensure_capacity(busy, VISITOR_LIMITS, 3 * MB)
    quota.ensure_capacity(owner, Limits(), 50 * MB)
    assert has_clip(newer)


def test_a_recently_used_clip_is_not_evicted_after_a_restart(workspaces, tmp_path):
    DiskQuota(workspaces[0], tmp_path / "uploads", 99 * MB, False, set).record_use(workspaces[1])
    DiskQuota(workspaces[0], tmp_path / "uploads", 1, False, set).run_cleanup()
    assert list(map(has_clip, workspaces)) == [True, True, False, False]


@pytest.mark.parametrize("counts_owner", [False, True])
def test_the_owners_clips_are_evicted_only_if_counted(workspaces, tmp_path, counts_owner):
    DiskQuota(workspaces[0], tmp_path / "uploads", 1, counts_owner, set).run_cleanup()
    assert list(map(has_clip, workspaces)) == [not counts_owner, False, False, False]
    assert all(map(read_stored_labels, workspaces))


def test_reservations_count_and_only_stale_files_are_removed(workspace, tmp_path):
    quota = DiskQuota(workspace, tmp_path / "uploads", 99 * MB, False, set)
    uploader = tmp_path / "uploads" / "a"
    with quota.reserve_upload(uploader / "1", None, VISITOR_LIMITS, 3 * MB):
        quota.run_cleanup()
        (uploader / "1" / "clip").write_bytes(b"1")
        with pytest.raises(MienError, match="your share"):
            quota.ensure_capacity(None, VISITOR_LIMITS, 3 * MB, uploader)
    partial = workspace.get_video_directory(VIDEO) / ".0123abcd.playback.mp4"
    partial.parent.mkdir(parents=True)
    partial.touch()
    for expected_to_exist in (True, False):
        quota.run_cleanup()
        quota.remove_temporary_files()
        assert uploader.exists() == partial.exists() == expected_to_exist
        for path in filter(os.path.exists, (partial, uploader / "1", uploader / "1" / "clip")):
            os.utime(path, (0, 0))
