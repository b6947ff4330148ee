"""The fake Hub behaves as the real client expects, since other tests rely on it."""

from pathlib import Path

import huggingface_hub as client
import pytest
from huggingface_hub.errors import HfHubHTTPError, RepositoryNotFoundError

from tests.support.hub_server import (
    OTHER_USER_TOKEN,
    READ_TOKEN,
    hub,  # noqa: F401
)


def test_a_private_dataset_is_written_read_and_deleted(hub):  # noqa: F811
    repo = {"repo_id": "owner/labels", "repo_type": "dataset"}
    for _ in range(2):
        client.create_repo(**repo, private=True, exist_ok=True)
    for path, content in {"a/one.zip": b"first", "a/b/two.txt": b"second", "c.txt": b"c"}.items():
        client.upload_file(path_or_fileobj=content, path_in_repo=path, **repo)
    assert [entry.path for entry in client.list_repo_tree(path_in_repo="a", **repo)] == [
        "a/b",
        "a/one.zip",
    ]
    assert (Path(client.snapshot_download(**repo)) / "a" / "one.zip").read_bytes() == b"first"
    for token in (False, OTHER_USER_TOKEN):
        with pytest.raises(RepositoryNotFoundError):
            client.repo_info(**repo, token=token)
    with pytest.raises(HfHubHTTPError, match="403"):
        client.delete_file("c.txt", **repo, token=READ_TOKEN)

    stored = hub.get_repo("owner/labels", "dataset")
    client.delete_folder("a", **repo)
    assert set(hub.read_files("owner/labels", "dataset")) == {".gitattributes", "c.txt"}
    assert {b"first", b"second"} <= set(stored.list_all_content())
    client.super_squash_history(**repo)
    assert len(client.list_repo_commits(**repo)) == 1
    assert {b"first", b"second"} & set(stored.list_all_content()) == {b"first"}
    client.permanently_delete_lfs_files(lfs_files=client.list_lfs_files(**repo), **repo)
    assert b"first" not in stored.list_all_content()
