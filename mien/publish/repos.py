"""Validating, creating and uploading to a Hub repo."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, get_token
from huggingface_hub.errors import RepositoryNotFoundError

from emotion_core import __version__
from emotion_core.errors import MienError
from emotion_core.inference.hub import SIGN_IN_HINT, describe_hub_error
from emotion_core.inference.model_store import split_repo_id

RepoFiles = Mapping[str, Path | bytes]  # keyed by the path in the repo


@contextmanager
def translate_hub_errors(subject: str) -> Iterator[None]:
    """Re-raise huggingface_hub's errors as a `MienError` that starts with `subject`."""
    try:
        yield
    except MienError:
        raise
    except Exception as error:  # the client's errors share no base class
        raise MienError(f"{subject}: {describe_hub_error(error, has_token=True)}") from error


@dataclass
class TargetRepo:
    """An upload's destination, which need not exist yet."""

    repo_id: str
    repo_type: Literal["model", "dataset", "space"]
    is_public: bool = False

    def __post_init__(self) -> None:
        self.repo_id, revision = split_repo_id(self.repo_id)
        if revision:
            raise MienError(f"{self.repo_id}: uploads go to the main branch; omit @{revision}")

    @cached_property
    def info(self) -> Any:
        """None if the repo does not exist. Raises if its visibility differs from `is_public`."""
        if not get_token():
            raise MienError(f"publishing requires a token with write access: {SIGN_IN_HINT}")
        with translate_hub_errors(self.repo_id):
            try:
                info = HfApi().repo_info(self.repo_id, repo_type=self.repo_type)
            except RepositoryNotFoundError:
                return None
        if self.is_public and info.private:
            raise MienError(
                f"{self.repo_id} is private; omit --public, or change its visibility in its"
                " settings, which makes its whole history public too"
            )
        if not self.is_public and not info.private:
            remedy = "choose a private one" if self.repo_type == "dataset" else "add --public"
            raise MienError(f"{self.repo_id} is public, so anyone could read the upload; {remedy}")
        return info

    @property
    def remote_paths(self) -> set[str]:
        """The repo's files, except those that the Hub adds to a new repo."""
        paths = {file.rfilename for file in self.info.siblings} if self.info else set()
        return paths - {".gitattributes", "README.md"}

    def create_if_missing(self, **options: Any) -> None:
        if not self.info:
            with translate_hub_errors(self.repo_id):
                HfApi().create_repo(
                    self.repo_id, repo_type=self.repo_type, private=not self.is_public, **options
                )

    def upload_files(self, files: RepoFiles, is_managed: Callable[[str], bool]) -> tuple[str, str]:
        """Add `files` and delete all other managed paths in one commit. Return (URL, commit)."""
        stale_paths = sorted(filter(is_managed, self.remote_paths - set(files)))
        with translate_hub_errors(self.repo_id):
            additions = [CommitOperationAdd(path, content) for path, content in files.items()]
            deletions = [CommitOperationDelete(path) for path in stale_paths]
            commit = HfApi().create_commit(
                self.repo_id,
                additions + deletions,
                commit_message=f"Upload with Mien {__version__}",
                repo_type=self.repo_type,
            )
        return str(commit.repo_url), commit.oid
